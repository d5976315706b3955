"""The base of the message classes: the parts of protobuf's API that need no speed."""

import importlib
from typing import TYPE_CHECKING, Any, ClassVar, Self

from onnxkit import _wire
from onnxkit._proto.outline import is_always_outlined, outline
from onnxkit.errors import OnnxkitError

if TYPE_CHECKING:
    _ProtobufMessage = object  # its stubs describe Google's implementation, not ours
else:
    from google.protobuf.message import Message as _ProtobufMessage

PROTOBUF_LIMIT = 2**31 - 1
"""The largest message that Google's runtimes read, and so `onnx` and onnxruntime."""

_REPR_BYTES = 1024


def descriptors() -> Any:
    """Puts off protobuf's runtime, which takes longer to import than all of onnxkit."""
    return importlib.import_module("onnxkit._proto.descriptors")


class _LazyDescriptor:
    """The `DESCRIPTOR` of a message class."""

    def __get__(self, instance: object, owner: type) -> Any:
        return descriptors().protobuf_class(owner).DESCRIPTOR if hasattr(owner, "_fields") else None


class _MessageClass(type):
    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> "_MessageClass":
        if any(hasattr(base, "_fields") for base in bases):
            raise TypeError("a message class cannot be subclassed")
        cls: Any = super().__new__(mcs, name, bases, {**namespace, "__slots__": ()})
        if fields := {key: value for key, value in namespace.items() if isinstance(value, _wire.Field)}:
            _wire.declare(cls, fields)
            for field in fields.values():
                setattr(cls, f"{field.name.upper()}_FIELD_NUMBER", field.number)
            # Pickles name the public module, so that they outlive a change of our layout.
            cls.__module__ = "onnxkit"
        declared: _MessageClass = cls
        return declared

    if TYPE_CHECKING:

        def __getattr__(cls, field_number_constant: str) -> int: ...


class Message(_wire.Message, _ProtobufMessage, metaclass=_MessageClass):
    """A message of the ONNX data model, with protobuf's Python API."""

    DESCRIPTOR: ClassVar[Any] = _LazyDescriptor()

    def ListFields(self) -> list[tuple[Any, Any]]:
        """The descriptor and the value of each field that is set or not empty, by number."""
        by_name = self.DESCRIPTOR.fields_by_name
        return [(by_name[field.name], getattr(self, field.name)) for field in _wire.present_fields(self)]

    def IsInitialized(self, errors: object = None) -> bool:
        """Always true, since ONNX declares no field as required."""
        return True

    def FindInitializationErrors(self) -> list[str]:
        return []

    def SerializePartialToString(self, *, deterministic: bool | None = None) -> bytes:
        return self.SerializeToString()

    def replace(self, /, **fields: Any) -> Self:
        """A copy with some fields replaced, or cleared by `None`. Weights are shared, not copied."""
        changed = self.__copy__()
        for name in fields:
            changed.ClearField(name)
        _wire.Message.__init__(changed, **fields)
        return changed

    __replace__ = replace
    __dir__ = object.__dir__

    def __reduce__(self) -> tuple[Any, ...]:
        # The state is protobuf's, so that under the alias the pickles of `onnx` load too.
        return type(self), (), self.__getstate__()

    def __str__(self) -> str:
        text: str = descriptors().textproto(self)
        return text

    def __repr__(self) -> str:
        """Textproto, as protobuf gives, for what is small and is not a graph; otherwise one line."""
        try:
            return outline(self) if is_always_outlined(self) or self.ByteSize() > _REPR_BYTES else str(self)
        except OnnxkitError as error:  # it is too deep, or its file has changed
            return f"<{type(self).__qualname__}: {error}>"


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
