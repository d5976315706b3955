"""A cursor over tokens, which the parsers of textproto and of the ONNX syntax build on."""

import itertools
import re
from collections.abc import Iterator
from typing import ClassVar

from onnxkit._formats.source import abridged, pointing_at
from onnxkit.errors import ParseError

_END = ""
_OPEN_STRING = "<open string>"
_DESCRIPTIONS = {_END: "the end of the text", _OPEN_STRING: "a string that never ends"}


def token_pattern(alternatives: str) -> re.Pattern[str]:
    """Match one token after any spaces and `#` comments. A character that starts none stands alone."""
    return re.compile(
        rf"\s*+ (?: \# [^\n]*+ \s*+ )*+ ( {alternatives} | . | \Z )", re.ASCII | re.DOTALL | re.VERBOSE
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
