"""`ReferenceEvaluator`, with onnxruntime's kernels in place of the Python ones of `onnx`."""

from onnxkit._alias.onnx.reference.evaluator import ReferenceEvaluator

__all__ = ["ReferenceEvaluator"]
