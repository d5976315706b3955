"""The types that a model states for its values, and how far they are believed."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from onnxkit._graph import values_of
from onnxkit._proto import GraphProto, ValueInfoProto
from onnxkit._shapes.dims import parse_dim, substitute
from onnxkit._shapes.expr import UNKNOWN, Dim, Expr, symbol, symbols_of
from onnxkit._shapes.faults import PlacedFault, TypeMismatch
from onnxkit._shapes.node import is_made_up
from onnxkit._shapes.protos import read_type, tensor_value
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import NOTHING, Value, same_type, type_only, without_data
from onnxkit._wire import RepeatedMessages, rows
from onnxkit._wording import quoted
from onnxkit.errors import InferenceError

if TYPE_CHECKING:
    from onnxkit._storage import StrPath


def reconcile(inferred: Value, declared: Value, choose: Callable[[Dim, Dim], Dim]) -> Value:
    """Add what a model declares of a value to what was inferred. `choose` settles two symbolic sizes.

    Raises `TypeMismatch` for contradicting types, and `InferenceError` for contradicting shapes.
    """
    if inferred.kind == "unknown" or declared.kind == "unknown":
        return declared if inferred.kind == "unknown" else inferred
    if not same_type(inferred, declared):
        raise TypeMismatch
    merged = inferred._replace(dtype=inferred.dtype or declared.dtype)
    if inferred.element is not None and declared.element is not None:
        return merged._replace(element=reconcile(inferred.element, declared.element, choose))
    if inferred.dims is None or declared.dims is None:
        return merged._replace(dims=declared.dims if inferred.dims is None else inferred.dims)
    if len(inferred.dims) != len(declared.dims):
        raise InferenceError

    def settle(found: Dim, stated: Dim) -> Dim:
        if isinstance(found, int) and isinstance(stated, int) and found != stated:
            raise InferenceError
        if isinstance(found, int) or stated is UNKNOWN:
            return found
        return stated if found is UNKNOWN else choose(found, stated)

    return merged._replace(dims=tuple(map(settle, inferred.dims, declared.dims)))


class Conflict(NamedTuple):
    """A declaration that contradicts inference."""

    name: str
    stated: Value
    found: Value
    of_type: bool
    """False when only the shapes differ."""


class Declarations:
    """Fills the gaps of inference with what is declared, and lets inference win against it."""

    believes_defaults = False
    """Whether an initializer that a caller may override counts as a constant."""
    checks_passed_outputs = True
    """Whether an output that is also an input or an initializer can contradict it."""

    def __init__(self, input_symbols: frozenset[str], sizes: Mapping[str, Dim] | None = None) -> None:
        self.input_symbols = input_symbols
        self.sizes = sizes or {}
        """What the caller has put in the place of some of those."""
        self._types: dict[tuple[Hashable, bool], Value] = {}
        self._merged: dict[tuple[Value, Value], Value] = {}

    def read(self, entries: RepeatedMessages[ValueInfoProto], *, named: bool) -> Iterator[tuple[str, Value]]:
        """Each entry's name and type. Unless `named`, symbols are dropped: a function's differ by call."""
        for index, (name, key) in enumerate(rows(entries, "name", "type")):
            value = self._types.get((key, named))
            if value is None:
                value = read_type(entries[index].type, self._read_name if named else lambda _: UNKNOWN)
                value = self._types[key, named] = self.believed(value)
            yield name, value

    def merge(self, name: str, found: Value, stated: Value) -> tuple[Value, Conflict | None]:
        merged = self._merged.get((found, stated))
        if merged is None:
            try:
                merged = self._merged[found, stated] = reconcile(found, stated, self.choose)
            except InferenceError as error:
                return self.settle(Conflict(name, stated, found, isinstance(error, TypeMismatch)))
        return merged, None

    def believed(self, stated: Value) -> Value:
        return stated

    def settle(self, conflict: Conflict) -> tuple[Value, Conflict | None]:
        """The value to go on with, and the conflict if it is to be reported."""
        return conflict.found, conflict

    def choose(self, found: Dim, stated: Dim) -> Dim:
        """Between an inferred expression and a declared size."""
        if symbols_of(found) <= self.input_symbols:
            return found
        # What was found rests on data, so a number, or the user's own name for it, says more.
        is_bare = isinstance(found, Expr) and found.atom is not None and found.atom.kind == "symbol"
        return stated if isinstance(stated, int) or is_bare else found

    def meaning(self, text: str) -> Dim:
        """Of a `dim_param` that is none of the inputs'."""
        if is_made_up(text):
            return UNKNOWN
        # A formula has our own spelling, or the inputs' symbols: otherwise "batch-size" is a name.
        dim = parse_dim(text)
        is_formula = isinstance(dim, Expr) and dim is not UNKNOWN
        return (
            dim
            if is_formula and (str(dim) == text or symbols_of(dim) <= self.input_symbols)
            else symbol(text)
        )

    def _read_name(self, text: str) -> Dim:
        return substitute(symbol(text) if text in self.input_symbols else self.meaning(text), self.sizes)


class Disbelieved(Declarations):
    """Takes no shape from a declaration. Its type fills a gap, since no runtime loads a wrong one."""

    def believed(self, stated: Value) -> Value:
        return type_only(stated)

    def settle(self, conflict: Conflict) -> tuple[Value, Conflict | None]:
        return conflict.found, None


class Boundary:
    """The values of a scope that no node gives, and what it declares of those that nodes do.

    The steps are in their order. A function's body needs none but `report_conflicts`.
    """

    def __init__(
        self, scope: TypedScope, declarations: Declarations, skipped: Mapping[str, Container[int | None]]
    ) -> None:
        self._scope = scope
        self._graph = cast(GraphProto, scope.body)
        self._declarations = declarations
        self._skipped = skipped
        self.stated: dict[str, list[Value]] = {}
        """What `value_info` and the outputs say of the names that the nodes define."""
        self._conflicts: dict[int, list[Conflict]] = {}

    def skipped(self, field_name: str) -> Container[int | None]:
        return self._skipped.get(field_name, ())

    def bind_initializers(self, model_path: StrPath | None) -> None:
        scope = self._scope
        for field_name in ("initializer", "sparse_initializer"):
            skipped = self.skipped(field_name)
            for index, tensor in enumerate(getattr(self._graph, field_name)):
                scope.values[values_of(tensor).name] = (
                    NOTHING if index in skipped else tensor_value(tensor, model_path)
                )
        if scope.parent is None and not self._declarations.believes_defaults:
            scope.values.update({name: without_data(scope[name]) for name in scope.overridable})

    def bind_inputs(self, given: Sequence[Value], carried: bool) -> None:
        """Inputs beyond those that are given have their declared types."""
        values = self._scope.values
        for index, name, declared in self._declared("input"):
            if index >= len(given):
                values.setdefault(name, declared)
            elif self._scope.parent is None:
                self._bind_model_input(index, name, given[index])
            else:
                stated = type_only(declared) if carried and given[index].kind != "unknown" else declared
                values[name] = self._met(name, given[index], stated, "input", index)

    def _bind_model_input(self, index: int, name: str, value: Value) -> None:
        scope = self._scope
        if index in self.skipped("input"):
            value = NOTHING
        if name in scope.values:
            count = len(scope.faults)
            merged = self._met(name, scope[name], value, "input", index)
            if len(scope.faults) > count:
                value = NOTHING  # There is no telling which of the two is right.
            elif self._declarations.believes_defaults or name not in scope.overridable:
                value = merged
            elif value.kind == "unknown":
                value = type_only(merged)
        scope.values[name] = value

    def read_declarations(self, carried: bool) -> None:
        values = self._scope.values
        for field_name in ("output", "value_info"):
            for index, name, declared in self._declared(field_name):
                if name not in values:
                    # Exporters declare a sequence that grows in a loop with the shape of its first item.
                    grows = carried and declared.kind == "sequence"
                    if declared.kind != "unknown":
                        self.stated.setdefault(name, []).append(type_only(declared) if grows else declared)
                elif field_name == "value_info":
                    values[name] = self._met(name, values[name], declared, field_name, index)

    def meet(self, index: int, name: str, value: Value) -> Value:
        """Add what is `stated` to an output of the node of this index."""
        for declared in self.stated[name]:
            value, conflict = self._declarations.merge(name, value, declared)
            if conflict:
                self._conflicts.setdefault(index, []).append(conflict)
                break
        return value

    def report_conflicts(self) -> None:
        """Each once, where it starts: it upsets every declaration downstream, as far as one that agrees."""
        scope = self._scope
        upset: dict[str, set[bool]] = {}
        for index in scope.inferred_order if self._conflicts else ():
            inherited = {aspect for name in scope.flow.reads[index] for aspect in upset.get(name, ())}
            if inherited:
                upset.update(
                    (name, inherited) for name in scope.flow.outputs[index] if name not in self.stated
                )
            for name, stated, found, of_type in self._conflicts.get(index, ()):
                upset[name] = inherited | {of_type}
                if of_type not in inherited:
                    message = f"{scope.node(index)} gives {found}, but {quoted(name)} is declared {stated}"
                    scope.faults.append(PlacedFault(scope.place("node", index), "declared", message))

    def collect_outputs(self) -> None:
        scope = self._scope
        for index, name, declared in self._declared("output"):
            value = scope[name]
            # An output that no node of this graph gives has yet to meet its declaration.
            if name not in scope.values or name not in self.stated:
                is_checked = self._declarations.checks_passed_outputs
                value = self._met(name, value, declared, "output" if is_checked else None, index)
            scope.results.append(value)

    def _declared(self, field_name: str) -> Iterator[tuple[int, str, Value]]:
        skipped = self.skipped(field_name)
        entries = self._declarations.read(
            getattr(self._graph, field_name), named=self._scope.function is None
        )
        for index, (name, declared) in enumerate(entries):
            yield index, name, NOTHING if index in skipped else declared

    def _met(self, name: str, value: Value, declared: Value, field_name: str | None, index: int) -> Value:
        merged, conflict = self._declarations.merge(name, value, declared)
        if conflict and field_name:
            message = f"Value {quoted(name)} is {value}, but is declared {declared}"
            self._scope.faults.append(PlacedFault(self._scope.place(field_name, index), "declared", message))
        return merged
