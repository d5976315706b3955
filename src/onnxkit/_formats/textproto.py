"""Protobuf's text format, driven by the field table.

Google's `text_format` is not used: its printer changes NaNs, and its parser needs gigabytes of
memory for a tensor of some megabytes.
"""

import re
from typing import Any, TypeVar

from google.protobuf import text_encoding, text_format

from onnxkit._formats.floats import shorten_float32
from onnxkit._formats.losses import Unspellable, refuse_unknown_fields, require_utf8, spell_double
from onnxkit._formats.reading import TOO_DEEP, Cursor, decode_text, describe_value, near_miss, token_pattern
from onnxkit._wire import MAX_DEPTH, Field, Message, present_fields
from onnxkit.errors import ParseError

_M = TypeVar("_M", bound=Message)

_NAME = "Textproto"
_CLOSING = {"{": "}", "<": ">"}
_OCTAL = re.compile(r"-?0[0-7]+")
# The escapes that Python's codec reads otherwise or not at all, and `\\`, to keep the search in step.
_UNUSUAL_ESCAPE = re.compile(rb"""\\(?=[^0-3abfnrtv'"])([4-7][0-7]{0,2}|x[0-9a-fA-F]{1,2}|u.{4}|U.{8}|.)""")


class TextprotoError(ParseError, text_format.ParseError):
    """Also Google's error, because that is what code written for `onnx` catches."""


class _Tokens(Cursor):
    QUOTES = ('"', "'")
    STRING = "|".join(rf"{quote}(?:[^{quote}\\\n]++|\\.)*+{quote}" for quote in QUOTES)
    TOKEN = token_pattern(rf"""[-+]? [\w.]++ (?: (?<=[eE]) [-+] \w++ )? | {STRING} | ["'] .*""")
    ERROR = TextprotoError


def from_text(serialized: bytes | str, message_class: type[_M]) -> _M:
    tokens = _Tokens(decode_text(serialized, TextprotoError))
    message = message_class()
    _read_fields(tokens, message, closing="", depth=0)
    return message


def _read_fields(tokens: _Tokens, message: Message, closing: str, depth: int) -> None:
    """Read up to the closing bracket, or at the top to the end."""
    fields, given = message._fields, set()
    while tokens.next != closing:
        field = fields.get(tokens.next)
        if field is None:
            expected = f"a field of {type(message).__qualname__}" + (f' or "{closing}"' if closing else "")
            raise tokens.unexpected(expected, near_miss(tokens.next, fields))
        if not field.repeated:
            slot = field.oneof or field.name
            if slot in given:
                raise tokens.error(
                    f'expected only one "{slot}" in {type(message).__qualname__}, found another.'
                )
            given.add(slot)
        tokens.take()
        if not tokens.accept(":") and field.kind != "message":
            raise tokens.unexpected('":"')
        for _ in tokens.items("[", "]") if field.repeated and tokens.next == "[" else (None,):
            if field.kind == "message":
                _read_child(tokens, message, field, depth + 1)
            else:
                _read_scalar(tokens, message, field)
        if tokens.next in (",", ";"):
            tokens.take()


def _read_child(tokens: _Tokens, message: Message, field: Field[Any], depth: int) -> None:
    if tokens.next not in _CLOSING:
        raise tokens.unexpected('"{"')
    if depth > MAX_DEPTH:
        raise tokens.error(TOO_DEEP)
    content = getattr(message, field.name)
    child = content.add() if field.repeated else content
    child.SetInParent()
    _read_fields(tokens, child, _CLOSING[tokens.take()], depth)
    tokens.take()


def _read_scalar(tokens: _Tokens, message: Message, field: Field[Any]) -> None:
    try:
        value = _read_string(tokens) if field.kind in ("string", "bytes") else _to_number(tokens.next, field)
        if field.repeated:
            getattr(message, field.name).append(value)
        else:
            setattr(message, field.name, value)
    except ValueError:
        raise tokens.unexpected(describe_value(field)) from None
    tokens.take()


def _to_number(token: str, field: Field[Any]) -> int | float:
    if field.kind in ("float", "double"):
        return float(token if token.lower().endswith("inf") else token.lower().removesuffix("f"))
    if field.enum and token.isidentifier():
        return int(field.enum.Value(token))
    return int(token, 8 if _OCTAL.fullmatch(token) else 0)


def _read_string(tokens: _Tokens) -> bytes:
    """Join the strings that stand side by side. The last stays next, for an error to point at."""
    pieces = []
    while tokens.next.startswith(tokens.QUOTES):
        try:
            pieces.append(_unescape(tokens.next[1:-1].encode()))
        except (ValueError, OverflowError):
            raise tokens.unexpected("a string with valid escapes") from None
        if not tokens.after_next.startswith(tokens.QUOTES):
            return b"".join(pieces)
        tokens.take()
    raise ValueError


def _unescape(escaped: bytes) -> bytes:
    if b"\\" not in escaped:
        return escaped
    return _UNUSUAL_ESCAPE.sub(_as_octal, escaped).decode("unicode_escape").encode("latin-1")


def _as_octal(match: re.Match[bytes]) -> bytes:
    escape = match[1]
    if escape in (b"\\", b"?"):
        meant = escape
    elif escape.startswith((b"u", b"U")):
        meant = chr(int(escape[1:], 16)).encode()
    else:
        meant = bytes([int(escape[1:], 16) if escape.startswith(b"x") else int(escape, 8)])
    return b"".join(b"\\%03o" % byte for byte in meant)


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
