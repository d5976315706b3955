"""One line about a message of any size, for `repr`."""

from collections.abc import Iterator
from typing import Any

from onnxkit._wire import Field, Message, bytes_length, present_fields
from onnxkit._wording import counted

_TEXT_LIMIT = 80
_LIST_LIMIT = 8

# The `onnx` package outlines these three with just these fields, and programs print and compare that.
_CHOSEN_FIELDS = {
    "ModelProto": (
        "ir_version",
        "opset_import",
        "domain",
        "producer_name",
        "producer_version",
        "graph",
        "functions",
    ),
    "GraphProto": ("name", "input", "output", "initializer", "node", "value_info"),
    "FunctionProto": ("name", "domain", "overload", "opset_import", "input", "output", "attribute", "node"),
}
_PLURALS = {"input": "inputs", "output": "outputs", "initializer": "initializers", "node": "nodes"}


def is_always_outlined(message: Message) -> bool:
    return type(message).__name__ in _CHOSEN_FIELDS


def outline(message: Message, levels: int = 2) -> str:
    if not levels:
        parts = ["…"]
    elif is_always_outlined(message):
        parts = list(_chosen_parts(message))
    else:
        parts = [f"{field.name}={_brief(message, field, levels)}" for field in present_fields(message)]
    return f"{type(message).__qualname__}({', '.join(parts)})"


def _chosen_parts(message: Message) -> Iterator[str]:
    for name in _CHOSEN_FIELDS[type(message).__name__]:
        value = getattr(message, name)
        if name == "name":
            yield _clipped(value)
        elif name == "opset_import" and value:
            versions = {opset.domain: opset.version for opset in value[: _LIST_LIMIT * 8]}
            yield f"{name}={_clipped(versions, _TEXT_LIMIT * 3)}"
        elif name in (*_PLURALS, "value_info", "functions") and value:
            yield f"{name}=<{len(value)} {_PLURALS.get(name, name)}>"
        elif value or name == "ir_version":
            yield f"{name}={_brief(message, message._fields[name], 2)}"


def _brief(message: Message, field: Field[Any], levels: int) -> str:
    if field.kind == "bytes" and not field.repeated:
        return f"<{bytes_length(message, field.name):,} bytes>"
    value = getattr(message, field.name)
    if field.repeated and (field.kind in ("message", "bytes") or len(value) > _LIST_LIMIT):
        return f"<{counted(len(value), 'item')}>"
    return outline(value, levels - 1) if isinstance(value, Message) else _clipped(value)


def _clipped(value: object, limit: int = _TEXT_LIMIT) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
