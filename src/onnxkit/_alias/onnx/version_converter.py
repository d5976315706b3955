"""`version_converter`, whose result in `onnx` also has the inferred shapes of all values."""

from onnxkit import shape_inference, version_converter
from onnxkit._proto import ModelProto
from onnxkit.errors import ConvertError

__all__ = ["ConvertError", "convert_version"]


def convert_version(model: ModelProto, target_version: int) -> ModelProto:
    """A copy of the model at another opset of the default domain, with `value_info`."""
    return shape_inference.infer_shapes(version_converter.convert_version(model, target_version))
