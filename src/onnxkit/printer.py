"""Write messages in the ONNX text syntax."""

from onnxkit._formats.syntax import to_text

__all__ = ["to_text"]
