"""The release of `onnx` that the alias stands in for."""

from onnxkit._alias.finder import ONNX_VERSION

version = ONNX_VERSION
git_version = ""
