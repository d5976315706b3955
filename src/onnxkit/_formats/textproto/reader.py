"""Fills messages from textproto."""

import re
from typing import Any, TypeVar

from google.protobuf import text_format

from onnxkit._formats.cursor import Cursor, token_pattern
from onnxkit._formats.source import TOO_DEEP, decode_text, describe_value, near_miss
from onnxkit._wire import MAX_DEPTH, Field, Message
from onnxkit.errors import ParseError

_M = TypeVar("_M", bound=Message)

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
