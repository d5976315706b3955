"""Cuts the text into tokens, and reads the smallest things: names, strings and numbers."""

import itertools
import math
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager

from onnxkit._formats.floats import read_float32
from onnxkit._formats.source import TOO_DEEP, abridged, pointing_at
from onnxkit._formats.syntax.vocabulary import FLOAT_WORDS
from onnxkit._wire import MAX_DEPTH
from onnxkit.errors import ParseError

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(
    rf"""
    \s*+ (?: \# [^\n]*+ \s*+ )*+
    (   [A-Za-z_] \w*+
      | [(),\[\]]
      | {_STRING}
      | -? \d++ \.? \d*+ (?: [eE] [-+]? \d++ )?
      | - [A-Za-z] \w*+                                         # -inf
      | \{{ (?= \s*+ -? (?: \d | (?: inf | nan ) \s*+ , ) )
        [-+.,\deEinfa\s]{{1000,}}+ \}}                          # A long list of numbers is one token.
      | =>
      | " .*                                                    # A string that never ends.
      | .
      | \Z
    )""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_NAME_STARTS = frozenset(string.ascii_letters + "_")
_END = ""
_OPEN_STRING = "<open string>"
_DESCRIPTIONS = {_END: "the end of the text", _OPEN_STRING: "a string that never ends"}
_INTEGERS = {
    "int32": ("a 32-bit integer", range(-(2**31), 2**31)),
    "int64": ("a 64-bit integer", range(-(2**63), 2**63)),
    "uint64": ("an unsigned 64-bit integer", range(2**64)),
}


def is_word(token: str) -> bool:
    return token[:1] in _NAME_STARTS


def is_string(token: str) -> bool:
    return token[:1] == '"'


def is_name(token: str) -> bool:
    return is_word(token) or is_string(token)


def is_integer(token: str) -> bool:
    return token.isascii() and token.removeprefix("-").isdigit()


def is_number(token: str) -> bool:
    unsigned = token.removeprefix("-")
    return "0" <= unsigned[:1] <= "9" or unsigned.lower() in FLOAT_WORDS


def is_long_list(token: str) -> bool:
    return token[:1] == "{" and len(token) > 1


class Tokens:
    """A cursor over the tokens. `next` is the one to be read, and is empty at the end.

    Positions are not kept: finding one again for an error is cheaper than recording them all.
    """

    __slots__ = ("_depth", "_index", "_span", "_text", "_tokens", "next")

    def __init__(self, text: str, span: tuple[int, int] | None = None) -> None:
        self._text = text
        self._span = span or (0, len(text))
        self._tokens: list[str] = _TOKEN.findall(text, *self._span)
        last = max(self._tokens.index(_END) - 1, 0)
        if is_string(self._tokens[last]) and not re.fullmatch(_STRING, self._tokens[last], re.DOTALL):
            self._tokens[last] = _OPEN_STRING
        self._tokens.append(_END)
        self._index = 0
        self._depth = 0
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

    def name(self, what: str = "a name") -> str:
        """Read a word, or any name in quotes."""
        return self.take() if self.next[:1] in _NAME_STARTS else self.string(what)

    def names(self) -> list[str]:
        """Read a node's inputs or outputs, where nothing before a comma stands for an omitted one."""
        # Most tokens pass through here, so this loop makes no calls for a plain word.
        tokens, index, names = self._tokens, self._index, []
        while True:
            token = tokens[index]
            if token[:1] in _NAME_STARTS:
                names.append(token)
                index += 1
            elif is_string(token):
                names.append(_unquote(token))
                index += 1
            elif token == ",":
                names.append("")
            if tokens[index] != ",":
                self._index, self.next = index, tokens[index]
                return names
            index += 1

    def string(self, what: str = "a string") -> str:
        if not is_string(self.next):
            raise self.unexpected(what)
        return _unquote(self.take())

    def number(self, kind: str = "int64") -> int | float:
        """Read a number for a field of the given kind."""
        return self.integer(kind) if kind in _INTEGERS else self._float(kind)

    def integer(self, kind: str = "int64") -> int:
        what, allowed = _INTEGERS[kind]
        # `int` raises on thousands of digits.
        if not (is_integer(self.next) and len(self.next) < 100 and int(self.next) in allowed):
            raise self.unexpected(what)
        return int(self.take())

    def _float(self, kind: str) -> float:
        if not is_number(self.next):
            raise self.unexpected("a number")
        value = read_float32(self.next) if kind == "float" else float(self.next)
        if math.isinf(value) and not self.next[-1].isalpha():
            raise self.unexpected(f"a number that a {kind} can hold")
        self.take()
        return value

    def inside_long_list(self) -> "Tokens":
        """The single tokens of the long list that is next, from after its opening brace."""
        start = self._offset()
        return Tokens(self._text, (start + 1, start + len(self.next)))

    @contextmanager
    def nested(self, levels: int) -> Iterator[None]:
        """Go some levels of messages down."""
        self._depth += levels
        if self._depth > MAX_DEPTH:
            raise self.error(TOO_DEEP)
        yield
        self._depth -= levels

    def unexpected(self, expected: str, hint: str = "") -> ParseError:
        token = self.next
        found = f"the string {abridged(token[1:-1])}" if is_string(token) else abridged(token)
        return self.error(f"expected {expected}, found {_DESCRIPTIONS.get(token, found)}.{hint}")

    def error(self, problem: str) -> ParseError:
        return ParseError(pointing_at(self._text, self._offset(), problem))

    def _offset(self) -> int:
        matches = _TOKEN.finditer(self._text, *self._span)
        return next(itertools.islice(matches, self._index, None)).start(1)


def _unquote(token: str) -> str:
    """A backslash makes the next character literal. There are no escapes such as `\\n`."""
    return _ESCAPE.sub(r"\1", token[1:-1]) if "\\" in token else token[1:-1]
