"""Protobuf's text format. Google's parser reads it; its printer is not used, as it changes NaNs."""

import re
from typing import Any, TypeVar, cast

from google.protobuf import text_encoding, text_format

from onnxkit._formats.floats import shorten_float32
from onnxkit._formats.losses import Unspellable, refuse_unknown_fields, require_utf8, spell_double
from onnxkit._formats.source import TOO_DEEP, decode_text, pointing_at
from onnxkit._proto.descriptors import protobuf_class
from onnxkit._wire import Field, Message, decode, present_fields
from onnxkit._wording import printable
from onnxkit.errors import DecodeError, ParseError

_M = TypeVar("_M", bound=Message)
_NAME = "Textproto"
_LONGEST_PROBLEM = 200
# The messages of Google's parser that don't say what it expected.
_REWORDINGS = {
    r'Message type "onnx\.(.+)" has no field named (".*")\.': r"expected a field of \1, found \2.",
    r'Enum type "onnx\.(.+)" has no value (?:named|with number) (.*)\.': r"expected a value of \1, found \2.",
    r"Couldn't parse integer: (.*)": r'expected an integer, found "\1".',
    r"Couldn't parse float: (.*)": r'expected a number, found "\1".',
}


class TextprotoError(ParseError, text_format.ParseError):
    """Also Google's error, because that is what code written for `onnx` catches."""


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


def from_text(serialized: bytes | str, message_class: type[_M]) -> _M:
    text = decode_text(serialized, TextprotoError)
    try:
        twin = text_format.Parse(text, protobuf_class(cast(type, message_class))())
        return decode(message_class, twin.SerializeToString())
    except text_format.ParseError as error:
        raise TextprotoError(_reworded(error, text)) from None
    except (RecursionError, DecodeError):
        raise TextprotoError(f"The text is refused: {TOO_DEEP}") from None


def _reworded(error: text_format.ParseError, text: str) -> str:
    """Google's message in the form of our others, without its copy of the line, which may be huge."""
    line_number, column = error.GetLine(), error.GetColumn()
    if line_number is None:
        return printable(str(error)[:_LONGEST_PROBLEM])
    *before, line = text.split("\n")[:line_number]
    problem = re.sub(r"^[\d:]+ : ", "", str(error)).removeprefix(f"'{line}': ").removeprefix("'': ")
    problem = problem[:_LONGEST_PROBLEM]
    for theirs, ours in _REWORDINGS.items():
        problem = re.sub(theirs, ours, problem)
    offset = sum(map(len, before)) + len(before) + min((column or 1) - 1, len(line))
    return pointing_at(text, offset, printable(problem[:1].lower() + problem[1:]))
