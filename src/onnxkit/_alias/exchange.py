"""Messages to and from the real `onnx` package, as bytes."""

import functools
import importlib
from typing import Any

from onnxkit import _proto
from onnxkit._proto import PROTOBUF_LIMIT, Message
from onnxkit._wording import human_size
from onnxkit.errors import EncodeError, MissingDependencyError


def to_onnx(message: Message) -> Any:
    """A copy of one of our messages, as the `onnx` package's class of the same name."""
    if not isinstance(message, Message):
        raise TypeError(f"to_onnx() takes one of onnxkit's messages, found {type(message).__name__}.")
    try:
        onnx = importlib.import_module("onnx")
    except ModuleNotFoundError as error:
        raise MissingDependencyError("to_onnx() needs the onnx package: pip install onnx") from error
    if (size := message.ByteSize()) > PROTOBUF_LIMIT:
        raise EncodeError(
            f"The message has {human_size(size)}, and the onnx package stops at 2 GiB. "
            "Save it with save_as_external_data=True, and load that."
        )
    return _class_named(onnx, type(message).__qualname__).FromString(message.SerializeToString())


def from_onnx(message: Any) -> Any:
    """A copy of one of the `onnx` package's messages, as our class of the same name."""
    package, _, name = getattr(getattr(message, "DESCRIPTOR", None), "full_name", "").partition(".")
    if package != "onnx" or not hasattr(message, "SerializeToString"):
        raise TypeError(f"from_onnx() takes a message of the onnx package, found {type(message).__name__}.")
    return _class_named(_proto, name).FromString(message.SerializeToString())


def _class_named(module: object, qualified_name: str) -> Any:
    return functools.reduce(getattr, qualified_name.split("."), module)
