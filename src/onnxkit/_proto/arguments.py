"""Refusing an argument of the wrong class, which is most often a message of the `onnx` package."""

from onnxkit._proto.base import Message


def describe_class(value: object) -> str:
    """The class of a wrong argument, with the cure if it is the other package's message."""
    name = type(value).__name__
    if hasattr(value, "SerializeToString") and not isinstance(value, Message):
        return f"the onnx package's {name}. Convert it with onnxkit.from_onnx()"
    return name


def require_message(value: object, *classes: type[Message]) -> None:
    if not isinstance(value, classes):
        expected = " or ".join(cls.__name__ for cls in classes)
        raise TypeError(f"Expected onnxkit's {expected}, found {describe_class(value)}.")
