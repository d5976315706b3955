"""Writes messages as textproto, in the layout that Google's printer has."""

from typing import Any

from google.protobuf import text_encoding

from onnxkit._formats.floats import shorten_float32
from onnxkit._formats.losses import Unspellable, refuse_unknown_fields, require_utf8, spell_double
from onnxkit._wire import Field, Message, present_fields

_NAME = "Textproto"


def to_text(message: Message) -> str:
    refuse_unknown_fields(message, _NAME)
    lines: list[str] = []
    _write_fields(message, "", lines)
    return "".join(lines)


def _write_fields(message: Message, indent: str, lines: list[str]) -> None:
    for field in present_fields(message):
        content = getattr(message, field.name)
        for value in content if field.repeated else (content,):
            if field.kind == "message":
                lines.append(f"{indent}{field.name} {{\n")
                _write_fields(value, f"{indent}  ", lines)
                lines.append(f"{indent}}}\n")
                continue
            try:
                lines.append(f"{indent}{field.name}: {_spell(field, value)}\n")
            except Unspellable as unspellable:
                raise unspellable.at(_NAME, message, field.name) from None


def _spell(field: Field[Any], value: Any) -> str:
    match field.kind:
        case "string":
            return f'"{text_encoding.CEscape(require_utf8(value).encode(), as_utf8=True)}"'
        case "bytes":
            return f'"{text_encoding.CEscape(value, as_utf8=False)}"'
        case "float":
            return spell_double(shorten_float32(value))
        case "double":
            return spell_double(value)
    return str(field.enum.Name(value) if field.enum else value)
