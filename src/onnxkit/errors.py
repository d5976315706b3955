"""The exceptions that onnxkit raises. All derive from `OnnxkitError`."""

from google.protobuf import message as _protobuf

__all__ = [
    "ConvertError",
    "DecodeError",
    "EditError",
    "EncodeError",
    "ExternalDataError",
    "FileChangedError",
    "InferenceError",
    "MissingDependencyError",
    "OnnxkitError",
    "ParseError",
    "RunError",
    "SchemaError",
    "TensorError",
    "ValidationError",
]


class OnnxkitError(Exception):
    """A fault in a model, a file or a request. The message names the place and the cause."""


class DecodeError(OnnxkitError, _protobuf.DecodeError):
    """The bytes are not the message that was asked for."""

    truncated: bool = False
    """The input ends too early, and is sound as far as it goes."""
    detail: str = ""
    """The place and the cause alone, for binary input."""


class EncodeError(OnnxkitError, _protobuf.EncodeError, ValueError):
    """The message cannot be written in the format that was asked for."""


class ParseError(DecodeError):
    """The text breaks the syntax of its format."""


class TensorError(OnnxkitError, ValueError):
    """A tensor's type, dimensions and data do not fit together."""


class FileChangedError(OnnxkitError, OSError):
    """A mapped file was rewritten in place while a model still depended on it."""


class ValidationError(OnnxkitError):
    """The model breaks a rule of the ONNX specification."""

    code: str | None = None
    """The code that the `onnx` package gives this kind of fault, if it has one."""


class ExternalDataError(ValidationError, ValueError):
    """A tensor's data file is missing, damaged or in a place that is not allowed."""


class SchemaError(OnnxkitError):
    """An operator schema does not exist, or cannot be registered."""


class InferenceError(OnnxkitError):
    """Types or shapes contradict each other."""


class EditError(OnnxkitError, ValueError):
    """An edit was refused, and the model is as it was."""


class ConvertError(EditError, RuntimeError):
    """The model cannot be brought to the opset or IR version that was asked for."""


class RunError(OnnxkitError, RuntimeError):
    """A model does not load or run in onnxruntime, or its inputs do not fit it or cannot be guessed."""


class MissingDependencyError(OnnxkitError, ImportError):
    """An optional package or program is needed and is not installed."""
