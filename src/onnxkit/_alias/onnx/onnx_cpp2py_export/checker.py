"""The classes of `checker` that `onnx` keeps in its compiled module."""

from onnxkit._validation.as_onnx import CheckerContext, LexicalScopeContext
from onnxkit.errors import ValidationError

__all__ = ["CheckerContext", "LexicalScopeContext", "ValidationError"]
