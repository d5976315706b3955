"""Writes messages as indented JSON. `json.dumps` takes three times as long once it has to indent."""

import base64
import json
from typing import Any

from onnxkit._formats.floats import shorten_float32
from onnxkit._formats.losses import Unspellable, refuse_unknown_fields, require_utf8, spell_double
from onnxkit._wire import Field, Message, present_fields

_NAME = "JSON"
_NOT_FINITE = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}
_LARGEST_FLOAT32 = float.fromhex("0x1.fffffep127")


def to_text(message: Message) -> str:
    refuse_unknown_fields(message, _NAME)
    return _write_object(message, "\n")


def _write_object(message: Message, new_line: str) -> str:
    inner = f"{new_line}  "
    members = []
    for field in present_fields(message):
        try:
            members.append(f'"{field.name}": {_write_field(field, getattr(message, field.name), inner)}')
        except Unspellable as value:
            raise value.at(_NAME, message, field.name) from None
    return f"{{{inner}{f',{inner}'.join(members)}{new_line}}}" if members else "{}"


def _write_field(field: Field[Any], content: Any, new_line: str) -> str:
    if not field.repeated:
        return _write_value(field, content, new_line)
    inner = f"{new_line}  "
    items = f",{inner}".join([_write_value(field, item, inner) for item in content])
    return f"[{inner}{items}{new_line}]"


def _write_value(field: Field[Any], value: Any, new_line: str) -> str:
    match field.kind:
        case "message":
            return _write_object(value, new_line)
        case "string":
            return json.dumps(require_utf8(value))
        case "int32":
            return str(value)
        case "int64" | "uint64":
            return f'"{value}"'
        case "bytes":
            return f'"{base64.b64encode(value).decode()}"'
        case "enum":
            return f'"{field.enum.Name(value)}"'
        # The short spelling of the largest float is a little larger still, and `onnx` refuses it.
        case "float" if abs(value) < _LARGEST_FLOAT32:
            value = shorten_float32(value)
    number = spell_double(value)
    if number == "-nan":
        raise Unspellable("the sign of a NaN")
    return _NOT_FINITE.get(number, number)
