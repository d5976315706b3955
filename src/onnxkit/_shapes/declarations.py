"""The types that a model states for its values, and how far they are believed."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from onnxkit._proto import TypeProto, ValueInfoProto
from onnxkit._shapes.dims import substitute
from onnxkit._shapes.expr import UNKNOWN, Dim, Expr, symbol, symbols_of
from onnxkit._shapes.faults import Fault, TypeMismatch
from onnxkit._shapes.merging import reconcile
from onnxkit._shapes.node import GENERATED_NAME, PLACEHOLDER
from onnxkit._shapes.parsing import parse_dim
from onnxkit._shapes.type_protos import read_type
from onnxkit._shapes.values import Value
from onnxkit._wire import RepeatedMessages, rows
from onnxkit._wording import quoted
from onnxkit.errors import InferenceError


class Conflict(NamedTuple):
    """A declaration that contradicts inference."""

    name: str
    stated: Value
    found: Value
    of_type: bool
    """False when only the shapes differ."""

    def fault(self, path: str, producer: str | None = None) -> Fault:
        name = quoted(self.name)
        if producer is None:
            return Fault(path, "declared", f"Value {name} is {self.found}, but is declared {self.stated}")
        return Fault(path, "declared", f"{producer} gives {self.found}, but {name} is declared {self.stated}")


@dataclass
class Declarations:
    sizes: Mapping[str, int]
    overrule: bool
    """Whether a declaration stands against an inferred expression or a contradiction, as in `onnx`."""
    input_symbols: set[str] = field(default_factory=set)
    _types: dict[tuple[Hashable, bool], Value] = field(default_factory=dict)
    _merged: dict[tuple[Value, Value], Value] = field(default_factory=dict)

    def read(self, entries: RepeatedMessages[ValueInfoProto], *, named: bool) -> Iterator[tuple[str, Value]]:
        """Each entry's name and type. Unless `named`, symbols are dropped: a function's differ by call."""
        for index, (name, key) in enumerate(rows(entries, "name", "type")):
            value = self._types.get((key, named))
            if value is None:
                value = read_type(entries[index].type, self._read_name if named else lambda _: UNKNOWN)
                self._types[key, named] = value
            yield name, value

    def read_input(self, proto: TypeProto) -> Value:
        """The type of an input of the model, whose every name is a symbol, however it is spelt."""

        def read_name(name: str) -> Dim:
            self.input_symbols.add(name)
            return self.sizes.get(name, symbol(name))

        return read_type(proto, read_name)

    def _read_name(self, text: str) -> Dim:
        if text in self.input_symbols:
            return self.sizes.get(text, symbol(text))
        if GENERATED_NAME.search(text) or (PLACEHOLDER.search(text) and not self.overrule):
            return UNKNOWN
        # A formula has our own spelling, or the inputs' symbols: otherwise "batch-size" is a name.
        dim = parse_dim(text)
        is_of_inputs = not self.overrule and dim is not UNKNOWN and symbols_of(dim) <= self.input_symbols
        is_formula = isinstance(dim, Expr) and (str(dim) == text or is_of_inputs)
        return substitute(dim if is_formula else symbol(text), self.sizes)

    def merge(self, name: str, found: Value, stated: Value) -> tuple[Value, Conflict | None]:
        merged = self._merged.get((found, stated))
        if merged is None:
            try:
                merged = self._merged[found, stated] = reconcile(found, stated, self._choose)
            except InferenceError as error:
                conflict = Conflict(name, stated, found, isinstance(error, TypeMismatch))
                return stated if self.overrule else found, conflict
        return merged, None

    def _choose(self, found: Dim, stated: Dim) -> Dim:
        if self.overrule:
            return stated
        if symbols_of(found) <= self.input_symbols:
            return found
        # What was found rests on data, so a number, or the user's own name for it, says more.
        is_bare = isinstance(found, Expr) and found.atom is not None and found.atom.kind == "symbol"
        return stated if isinstance(stated, int) or is_bare else found
