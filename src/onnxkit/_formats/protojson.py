"""Protobuf's JSON mapping, driven by the field table.

Google's `json_format` is not used, because it changes values: it cannot read the largest float,
which it writes itself, and it drops whatever is not base64 from a bytes field without a word.
"""

import base64
import json
import math
import re
from decimal import Decimal
from typing import Any, TypeVar

from google.protobuf import json_format

from onnxkit._formats.floats import narrow, shorten_float32
from onnxkit._formats.losses import Unspellable, refuse_unknown_fields, require_utf8, spell_double
from onnxkit._formats.reading import TOO_DEEP, abridged, decode_text, describe_value, near_miss, pointing_at
from onnxkit._wire import MAX_DEPTH, Field, Message, present_fields
from onnxkit.errors import ParseError

_M = TypeVar("_M", bound=Message)
_SYNTAX_FAULTS = {
    "Extra data": "expected the end of the text",
    "Invalid control character at": "expected an escape such as \\n, found a control character",
    "Unterminated string starting at": "expected this string to end",
}
_CAPITAL = re.compile("[A-Z]")
_PUNCTUATION = re.compile(r"[\s,:]*")
_NAME = "JSON"
_NOT_FINITE = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}
_LARGEST_FLOAT32 = float.fromhex("0x1.fffffep127")


class JsonError(ParseError, json_format.ParseError):
    """Also Google's error, because that is what code written for `onnx` catches."""


class _Members(list[tuple[str, Any]]):
    """A JSON object. A dict would hide a key that occurs twice."""


class _Misfit(Exception):
    """Valid JSON that does not fit the message, with the indexes that lead to it from the top."""

    def __init__(self, problem: str, *steps: int) -> None:
        self.problem = problem
        self.steps = list(steps)


def from_text(serialized: bytes | str, message_class: type[_M]) -> _M:
    text = decode_text(serialized, JsonError)
    message = message_class()
    try:
        _fill(message, _DECODER.decode(text), depth=0)
    except json.JSONDecodeError as error:
        problem = _SYNTAX_FAULTS.get(error.msg) or error.msg.replace("Expecting", "expected")
        raise JsonError(pointing_at(text, error.pos, f"{problem}.")) from None
    except _Misfit as misfit:
        raise JsonError(pointing_at(text, _offset(text, misfit.steps), misfit.problem)) from None
    except RecursionError:
        raise JsonError(f"The text is refused: {TOO_DEEP}") from None
    return message


def _read_integer(digits: str) -> int | float:
    """Keep the sign of `-0`, and don't let `int` refuse thousands of digits without a position."""
    return float(digits) if digits == "-0" or len(digits) > 30 else int(digits)


_DECODER = json.JSONDecoder(object_pairs_hook=_Members, parse_int=_read_integer, parse_constant=Decimal)


def _fill(message: Message, members: Any, depth: int) -> None:
    class_name = type(message).__qualname__
    if not isinstance(members, _Members):
        raise _Misfit(f"expected an object for {class_name}, found {_describe(members)}.")
    if depth > MAX_DEPTH:
        raise _Misfit(TOO_DEEP)
    given = set()
    for index, (key, content) in enumerate(members):
        field = message._fields.get(key) or _find_in_camel_case(message, key)
        if field is None:
            hint = near_miss(key, message._fields)
            raise _Misfit(f"expected a field of {class_name}, found {abridged(key)}.{hint}", 2 * index)
        if content is None:
            continue
        slot = field.oneof or field.name
        if slot in given:
            raise _Misfit(f'expected only one "{slot}" in {class_name}, found another.', 2 * index)
        given.add(slot)
        try:
            (_extend if field.repeated else _assign)(message, field, content, depth)
        except _Misfit as misfit:
            misfit.steps.insert(0, 2 * index + 1)
            raise


def _find_in_camel_case(message: Message, key: str) -> Field[Any] | None:
    return message._fields.get(_CAPITAL.sub(lambda match: f"_{match[0].lower()}", key))


def _assign(message: Message, field: Field[Any], content: Any, depth: int) -> None:
    if field.kind == "message":
        child = getattr(message, field.name)
        child.SetInParent()
        _fill(child, content, depth + 1)
        return
    try:
        setattr(message, field.name, _from_value(field, content))
    except (TypeError, ValueError, ArithmeticError):
        raise _wrong_value(field, content) from None


def _extend(message: Message, field: Field[Any], content: Any, depth: int) -> None:
    if type(content) is not list:
        raise _Misfit(f'expected a list for "{field.name}", found {_describe(content)}.')
    items = getattr(message, field.name)
    for index, item in enumerate(content):
        try:
            if field.kind == "message":
                _fill(items.add(), item, depth + 1)
            else:
                items.append(_from_value(field, item))
        except _Misfit as misfit:
            misfit.steps.insert(0, index)
            raise
        except (TypeError, ValueError, ArithmeticError):
            raise _wrong_value(field, item, index) from None


def _from_value(field: Field[Any], value: Any) -> Any:
    """Convert a scalar. The field itself then checks its type and range."""
    if isinstance(value, bool | list):
        raise TypeError
    match field.kind:
        case "string":
            return value
        case "bytes":
            unpadded = str.rstrip(value, "=")
            return base64.b64decode(unpadded + "=" * (-len(unpadded) % 4), altchars="-_", validate=True)
        case "float" | "double":
            number = float(value) if field.kind == "double" else narrow(float(value))
            if math.isinf(number) and str(value) not in ("Infinity", "-Infinity"):
                raise OverflowError
            return number
        case "enum" if isinstance(value, str) and value.isidentifier():
            return field.enum.Value(value)
    if isinstance(value, int):
        return value
    exact = Decimal(value)  # Integers also come as "12", 12.0 and "1.2e1".
    if not exact.copy_abs() < 2**64 or exact != int(exact):
        raise ValueError
    return int(exact)


def _wrong_value(field: Field[Any], value: Any, *steps: int) -> _Misfit:
    encoding = " in base64" if field.kind == "bytes" else ""
    return _Misfit(f"expected {describe_value(field)}{encoding}, found {_describe(value)}.", *steps)


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return "an object" if isinstance(value, _Members) else "a list"
    return abridged(value) if isinstance(value, str) else json.dumps(value, default=float)


def _offset(text: str, steps: list[int]) -> int:
    """Find a value again in valid JSON. A step counts the keys and values to pass inside a bracket."""

    def next_value(offset: int) -> int:
        return match.end() if (match := _PUNCTUATION.match(text, offset)) else offset

    offset = next_value(0)
    for step in steps:
        offset = next_value(offset + 1)
        for _ in range(step):
            offset = next_value(_DECODER.raw_decode(text, offset)[1])
    return offset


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
