"""What the parsers share: a file's text, a cursor over its tokens, and errors that point into it."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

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
_END = ""
_OPEN_STRING = "<open string>"
_DESCRIPTIONS = {_END: "the end of the text", _OPEN_STRING: "a string that never ends"}


def decode_text(serialized: bytes | str, error_class: type[ParseError] = ParseError) -> str:
    """The text of a file, without the byte order mark and line ends of other systems."""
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
    elif "\n" not in text:
        text = text.replace("\r", "\n")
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


def token_pattern(alternatives: str) -> re.Pattern[str]:
    """Match one token after any spaces and `#` comments. A character that starts none stands alone."""
    return re.compile(
        rf"\s*+ (?: \# [^\n\r]*+ \s*+ )*+ ( {alternatives} | . | \Z )", re.ASCII | re.DOTALL | re.VERBOSE
    )


class Cursor:
    """`next` is the token to be read, and is empty at the end.

    Positions are not kept: finding one again for an error is cheaper than recording them all.
    """

    TOKEN: ClassVar[re.Pattern[str]]
    """From `token_pattern`. A string that never ends must match as all the rest of the text."""
    STRING: ClassVar[str]
    QUOTES: ClassVar[tuple[str, ...]]
    ERROR: ClassVar[type[ParseError]] = ParseError

    def __init__(self, text: str, span: tuple[int, int] | None = None) -> None:
        self._text = text
        self._span = span or (0, len(text))
        self._tokens: list[str] = self.TOKEN.findall(text, *self._span)
        last = max(self._tokens.index(_END) - 1, 0)
        token = self._tokens[last]
        if token.startswith(self.QUOTES) and not re.fullmatch(self.STRING, token, re.DOTALL):
            self._tokens[last] = _OPEN_STRING
        self._tokens.append(_END)
        self._index = 0
        self.next = self._tokens[0]

    @property
    def after_next(self) -> str:
        return self._tokens[self._index + 1]

    def take(self) -> str:
        token = self.next
        self._index += 1
        self.next = self._tokens[self._index]
        return token

    def accept(self, symbol: str) -> bool:
        """Pass over `symbol`, if it is next."""
        if self.next != symbol:
            return False
        self._index += 1
        self.next = self._tokens[self._index]
        return True

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected(f'"{symbol}"')

    def expect_end(self) -> None:
        if self.next != _END:
            raise self.unexpected(_DESCRIPTIONS[_END])

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Step through a bracketed list with commas, stopping before each item for the caller to read."""
        self.expect(opening)
        if self.accept(closing):
            return
        yield
        while self.accept(","):
            yield
        if not self.accept(closing):
            raise self.unexpected(f'"," or "{closing}"')

    def unexpected(self, expected: str, hint: str = "") -> ParseError:
        token = self.next
        found = f"the string {abridged(token[1:-1])}" if token.startswith(self.QUOTES) else abridged(token)
        return self.error(f"expected {expected}, found {_DESCRIPTIONS.get(token, found)}.{hint}")

    def error(self, problem: str) -> ParseError:
        return self.ERROR(pointing_at(self._text, self._offset(), problem))

    def _offset(self) -> int:
        matches = self.TOKEN.finditer(self._text, *self._span)
        return next(itertools.islice(matches, self._index, None)).start(1)
