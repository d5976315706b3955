"""`ReferenceEvaluator`, with onnxruntime's kernels in place of the Python ones of `onnx`."""

from onnxkit._alias.onnx.reference.reference_evaluator import ReferenceEvaluator
