"""`onnx.shape_inference`, on the engine of `onnxkit.infer`."""

from onnxkit._shapes.context import GraphInferencer, InferenceContext
from onnxkit._shapes.onnx_api import (
    infer_function_output_types,
    infer_node_outputs,
    infer_shapes,
    infer_shapes_path,
)
from onnxkit.errors import InferenceError

__all__ = [
    "GraphInferencer",
    "InferenceContext",
    "InferenceError",
    "infer_function_output_types",
    "infer_node_outputs",
    "infer_shapes",
    "infer_shapes_path",
]
