"""The field table as plain data: what each message holds, and since which IR version."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from onnxkit._operators import field_ir_version
from onnxkit._proto import (
    DeviceConfigurationProto,
    Message,
    ModelProto,
    NodeDeviceConfigurationProto,
    OperatorSetProto,
    SequenceProto,
)
from onnxkit._wire import Field
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import SchemaError

ROOTS = (ModelProto, SequenceProto)

_NAME_REFERENCES: dict[tuple[type[Message], str], type[Message]] = {
    (NodeDeviceConfigurationProto, "configuration_id"): DeviceConfigurationProto,
}


@dataclass(frozen=True)
class FieldInfo:
    """One field of a message."""

    number: int
    name: str
    type: str
    """A scalar type such as `int64`, or the name of an enum or a message."""
    repeated: bool
    oneof: str | None
    """The group of which only one field can be set."""
    ir_version: int
    """The version that brought the field."""
    refers_to: str | None
    """For a string that holds the name of another message, that message's class."""


@dataclass(frozen=True)
class MessageInfo:
    """One class of message."""

    name: str
    summary: str
    fields: tuple[FieldInfo, ...]


@dataclass(frozen=True)
class Edge:
    """The fields by which one message leads to another."""

    label: str
    target: type[Message]
    by_name: bool


def describe(message: type[Message] | str | None = None) -> list[MessageInfo]:
    """List the fields of every message, or of one and of the messages declared inside it.

    Raises:
        SchemaError: No message has that name.
    """
    classes = _all_classes()
    if message is not None:
        prefix = f"{find_class(message).__qualname__}."
        classes = [cls for cls in classes if f"{cls.__qualname__}.".startswith(prefix)]
    return [_describe_class(cls) for cls in classes]


def find_class(message: type[Message] | str) -> type[Message]:
    """The class of a name such as `TensorProto`, `tensor` or `TypeProto.Map`."""
    if not isinstance(message, str):
        return message
    classes = _all_classes()
    by_name = {cls.__name__.lower(): cls for cls in classes}
    by_name |= {cls.__qualname__.lower(): cls for cls in classes}
    wanted = message.lower().removeprefix("onnx.")
    if found := by_name.get(f"{wanted}proto") or by_name.get(wanted):
        return found
    hint = suggestion(message, [cls.__qualname__ for cls in classes])
    raise SchemaError(f"ONNX has no message {quoted(message)}.{hint}")


def edges_from(cls: type[Message]) -> list[Edge]:
    """One edge for each class that `cls` holds or names, in the order of the field numbers."""
    names: dict[tuple[type[Message], bool], list[str]] = {}
    for field in cls._fields.values():
        if target := field.message_type or _NAME_REFERENCES.get((cls, field.name)):
            names.setdefault((target, field.message_type is None), []).append(field.name)
    return [Edge(", ".join(fields), target, by_name) for (target, by_name), fields in names.items()]


def reachable(roots: Iterable[type[Message]]) -> list[type[Message]]:
    """The roots, each followed by the classes that it can hold at any depth, nearest first."""
    found: list[type[Message]] = []
    for root in roots:
        queue = [root]
        for cls in queue:
            if cls not in found:
                found.append(cls)
                queue += [edge.target for edge in edges_from(cls) if not edge.by_name]
    return found


def _all_classes() -> list[type[Message]]:
    return reachable((*ROOTS, OperatorSetProto))


def _describe_class(cls: type[Message]) -> MessageInfo:
    summary = " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())
    fields = tuple(_describe_field(cls, field) for field in cls._fields.values())
    return MessageInfo(cls.__qualname__, summary, fields)


def _describe_field(cls: type[Message], field: Field[Any]) -> FieldInfo:
    type_name: str = field.kind
    if field.message_type:
        type_name = field.message_type.__qualname__
    elif field.kind == "enum":
        type_name = field.enum.DESCRIPTOR.name
    named = _NAME_REFERENCES.get((cls, field.name))
    return FieldInfo(
        number=field.number,
        name=field.name,
        type=type_name,
        repeated=field.repeated,
        oneof=field.oneof,
        ir_version=field_ir_version(cls, field.name),
        refers_to=named.__qualname__ if named else None,
    )
