"""Living with the `onnx` package: standing in for it, or exchanging messages with it.

The `onnx` subpackage holds what exists only so that code written for `onnx` finds it.
"""

from onnxkit._alias.exchange import from_onnx, to_onnx
from onnxkit._alias.finder import install_as_onnx

__all__ = ["from_onnx", "install_as_onnx", "to_onnx"]
