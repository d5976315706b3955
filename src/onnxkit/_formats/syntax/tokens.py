"""The words of the syntax, and the reading of the smallest things: names, strings and numbers."""

import math
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._formats.floats import read_float32
from onnxkit._formats.reading import KIND_NAMES, TOO_DEEP, Cursor, token_pattern
from onnxkit._proto import AttributeProto, TensorProto
from onnxkit._wire import MAX_DEPTH

FORMAT_NAME = "The ONNX text syntax"

ELEMENT_TYPES: dict[str, int] = {name.lower(): code for name, code in TensorProto.DataType.items()}
TYPE_WORDS = frozenset({*ELEMENT_TYPES, "seq", "map", "optional", "sparse_tensor", "opaque"})
FLOAT_WORDS = frozenset({"inf", "infinity", "nan"})
"""These are read in any letter case."""

MODEL_HEADER = (
    "ir_version",
    "opset_import",
    "producer_name",
    "producer_version",
    "domain",
    "model_version",
    "doc_string",
    "metadata_props",
)
FUNCTION_HEADER = ("domain", "overload", "opset_import", "doc_string")

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_NAME_STARTS = frozenset(string.ascii_letters + "_")
_RANGES = {"int32": range(-(2**31), 2**31), "int64": range(-(2**63), 2**63), "uint64": range(2**64)}


class AttributeKind(NamedTuple):
    word: str
    """As it stands after the colon in `axes: ints = [0, 1]`."""
    code: int
    field: str
    item: str
    """The word for each item of a list. For a single value, the same as `word`."""

    @property
    def is_list(self) -> bool:
        return self.word != self.item


_KIND_WORDS = {code: AttributeProto.AttributeType.Name(code).lower() for code in ATTRIBUTE_FIELDS}
ATTRIBUTE_KINDS = {
    word: AttributeKind(word, code, ATTRIBUTE_FIELDS[code], word.removesuffix("s"))
    for code, word in _KIND_WORDS.items()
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


class Tokens(Cursor):
    QUOTES = ('"',)
    STRING = r'"(?:[^"\\]++|\\.)*+"'
    TOKEN = token_pattern(
        rf"""
          [A-Za-z_] \w*+
        | [(),\[\]]
        | {STRING}
        | -? \d++ \.? \d*+ (?: [eE] [-+]? \d++ )?
        | - [A-Za-z] \w*+                                     # -inf
        | \{{ (?= \s*+ -? (?: \d | (?: inf | nan ) \s*+ , ) )
          [-+.,\deEinfa\s]{{1000,}}+ \}}                        # A long list of numbers is one token.
        | =>
        | " .*
        """
    )

    _depth = 0
    runs: Iterator[bytes] = iter(())
    """What the markers stand for, in a text that has been through `cut_runs`."""

    def run(self, marker: str) -> bytes | None:
        """Read what a marker stands for, if that is next."""
        if self.next == marker and (run := next(self.runs, None)):
            self.take()
            return run
        return None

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
        return self.integer(kind) if kind in _RANGES else self._float(kind)

    def integer(self, kind: str = "int64") -> int:
        # `int` raises on thousands of digits.
        if not (is_integer(self.next) and len(self.next) < 100 and int(self.next) in _RANGES[kind]):
            raise self.unexpected(KIND_NAMES[kind])
        return int(self.take())

    def _float(self, kind: str) -> float:
        if not is_number(self.next):
            raise self.unexpected("a number")
        value = read_float32(self.next) if kind == "float" else float(self.next)
        if math.isinf(value) and not self.next[-1].isalpha():
            raise self.unexpected(KIND_NAMES[kind])
        self.take()
        return value

    def inside(self) -> "Tokens":
        """The single tokens of the long list that is next, after its opening brace. Slow: for errors."""
        offset = self._offset()
        return Tokens(self._text, (offset + 1, offset + len(self.next)))

    @contextmanager
    def nested(self, levels: int) -> Iterator[None]:
        """Go some levels of messages down."""
        self._depth += levels
        if self._depth > MAX_DEPTH:
            raise self.error(TOO_DEEP)
        yield
        self._depth -= levels


def _unquote(token: str) -> str:
    """A backslash makes the next character literal. There are no escapes such as `\\n`."""
    return _ESCAPE.sub(r"\1", token[1:-1]) if "\\" in token else token[1:-1]
