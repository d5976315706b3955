"""The text that a parser reads, and errors that point into it."""

from collections.abc import Iterable
from typing import Any

from onnxkit._wire import MAX_DEPTH, Field
from onnxkit._wording import printable, quoted, suggestion
from onnxkit.errors import ParseError

TOO_DEEP = f"messages are nested more than {MAX_DEPTH} deep."
KIND_NAMES = {
    "int32": "a 32-bit integer",
    "int64": "a 64-bit integer",
    "uint64": "an unsigned 64-bit integer",
    "float": "a 32-bit float",
    "double": "a 64-bit float",
    "string": "a string of UTF-8 text",
    "bytes": "a string",
}

_CONTEXT = 40


def decode_text(serialized: bytes | str, error_class: type[ParseError] = ParseError) -> str:
    """The text of a file, without the byte order mark and line ends that Windows adds."""
    try:
        text = serialized if isinstance(serialized, str) else str(serialized, "utf-8")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        found = f"the byte 0x{error.object[error.start]:02x}"
        raise error_class(f"{position(before, len(before))}: expected UTF-8 text, found {found}.") from None
    # The ONNX syntax keeps line breaks inside strings as they are. Where bare ones occur too,
    # the file was not converted, and a carriage return is part of a value.
    if "\r" in text and text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")
    return text.removeprefix("\ufeff")


def position(text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}"


def pointing_at(text: str, offset: int, problem: str) -> str:
    """An error message: the line and column, the problem, and the text there with a mark under it."""
    before = printable(text[max(offset - _CONTEXT, 0) : offset].rpartition("\n")[2].lstrip().expandtabs(1))
    after = printable(text[offset : offset + _CONTEXT].partition("\n")[0].rstrip().expandtabs(1))
    excerpt = f"\n  {before}{after}\n  {' ' * len(before)}^" if before or after else ""
    return f"{position(text, offset)}: {problem}{excerpt}"


def abridged(text: str) -> str:
    """Quote a piece of the input, which may be megabytes long."""
    return quoted(text if len(text) <= _CONTEXT else f"{text[:_CONTEXT]}…")


def near_miss(found: str, words: Iterable[str]) -> str:
    """` Did you mean "x"?`, or nothing."""
    return suggestion(found[:_CONTEXT], words)


def describe_value(field: Field[Any]) -> str:
    """What a scalar field takes: `a 64-bit integer for "ir_version"`."""
    kind = KIND_NAMES.get(field.kind) or f"one of {', '.join(field.enum.keys())}"
    return f'{kind} for "{field.name}"'
