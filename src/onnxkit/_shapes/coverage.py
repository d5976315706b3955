"""`infer`, and its account of how much is known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from onnxkit._graph import FunctionKey, local_functions, select_names, select_nodes
from onnxkit._proto import ModelProto, require_message
from onnxkit._shapes.analysis import analyze, suggest_assumptions
from onnxkit._shapes.annotate import annotate
from onnxkit._shapes.expr import UNKNOWN, Expr, symbol, symbols_of
from onnxkit._shapes.faults import FaultKind
from onnxkit._shapes.inputs import input_symbols, require_symbols, spell_assumption
from onnxkit._shapes.protos import is_writable
from onnxkit._shapes.registry import has_rule
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.values import Value
from onnxkit._wire import rows
from onnxkit._wording import printable, quoted, suggestion
from onnxkit.errors import EditError, InferenceError

if TYPE_CHECKING:
    from onnxkit._storage import StrPath

_USUAL_BOUND = 16384


@dataclass(frozen=True)
class Fault:
    """One contradiction. What follows from it is left unknown, and is not reported again.

    The kinds are:

    - `type`: an input's type breaks the operator's constraints.
    - `shape`: shapes, constant inputs and attribute values cannot agree.
    - `declared`: the type that the model states for a value contradicts the inferred one.
    - `tolerated`: the node breaks the specification, but onnxruntime runs it.
    - `signature`: an input or attribute is missing or of the wrong sort.
    - `import`: the node's domain has no opset import.
    - `recursion`: a function calls itself, directly or not.
    """

    path: str
    """The node or declaration, as in `graph.node[41].attribute[0].g.node[2]`."""
    kind: FaultKind
    message: str
    """A sentence that names the node or value, to follow the path."""

    def __str__(self) -> str:
        return f"{self.path} {self.message}"


@dataclass(frozen=True)
class Loss:
    """The place where a full shape is first missing."""

    path: str
    node: str
    value: str
    type: str
    """What is known of the value, as in `float32[batch, ?]`."""
    reason: str


@dataclass(frozen=True)
class Shown:
    """A value that was asked for."""

    name: str
    type: str
    """As in `float32[batch, 3]`."""
    path: str
    """Of the node or the input that defines it."""


@dataclass(frozen=True)
class Coverage:
    """How much inference found out about the outputs of the nodes of all graphs."""

    values: int
    typed: int
    shaped: int
    """How many have a type, and a number or an expression for each dimension."""
    new_symbols: list[str]
    """The names that were made up for sizes that depend on data."""
    first_loss: Loss | None
    faults: list[Fault]
    suggestions: list[str]
    """Assumptions that would shorten long formulas or replace new symbols, if they hold of your inputs."""
    shown: list[Shown]


def infer(
    model: ModelProto,
    *,
    model_path: StrPath | None = None,
    dims: Mapping[str, int] | None = None,
    assume: Iterable[str] = (),
    show: Iterable[str] = (),
) -> Coverage:
    """Write the type and shape of every value into the model, in place, and say how much is known.

    An unknown operator or a faulty node leaves its outputs unknown, and the rest goes on. A declared
    type that contradicts the inferred one is replaced. Both are reported, not raised.

    Args:
        model: The model to annotate. Its inputs stay as they are.
        model_path: Its file, if it was loaded without its external data: small constants are then
            read from the data files as they are needed.
        dims: Sizes to assume for some of the inputs' symbols.
        assume: Facts to assume of those symbols, such as `"past + seq <= 1024"`.
        show: Patterns for the values to list: their names, or their nodes' names, operators or modules.
    """
    require_message(model, ModelProto)
    require_symbols(dims or {}, input_symbols(model.graph))
    assume, show = ([texts] if isinstance(texts, str) else list(texts) for texts in (assume, show))
    analyze_with = partial(analyze, model, model_path=model_path, sizes=dims)
    analysis = analyze_with(assume=assume)
    coverage = _measure(analysis, local_functions(model), show)
    for guess in (_bounds_for_casts, _nothing_empty) if coverage.new_symbols or coverage.first_loss else ():
        bounds = guess(analysis)
        if bounds and _open_sizes(analyze_with(assume=[*assume, *bounds])) < _open_sizes(analysis):
            coverage.suggestions.extend(bound for bound in bounds if bound not in coverage.suggestions)
    annotate(analysis)
    analysis.graph.release()
    return coverage


def _measure(analysis: Analysis, functions: Container[FunctionKey], patterns: list[str]) -> Coverage:
    counts: Counter[Value] = Counter()
    for scope in analysis.graph.walk(calls=False, dead=False):
        values = scope.values
        counts.update(
            values[name] for (outputs,) in rows(scope.body.node, "output") for name in outputs if name
        )
    sizes = dict.fromkeys(dim for value in counts for dim in value.dims or ())
    names = dict.fromkeys(name for dim in sizes for name in sorted(symbols_of(dim)))
    shaped = sum(count for value, count in counts.items() if value.is_complete)
    return Coverage(
        values=counts.total(),
        typed=sum(count for value, count in counts.items() if is_writable(value)),
        shaped=shaped,
        new_symbols=[name for name in names if name in analysis.new_symbols],
        first_loss=None if shaped == counts.total() else _first_loss(analysis.graph, functions),
        faults=[Fault(fault.path, fault.kind, fault.message) for fault in analysis.faults],
        suggestions=suggest_assumptions(analysis, sizes),
        shown=_shown(analysis.graph, patterns) if patterns else [],
    )


def _bounds_for_casts(analysis: Analysis) -> list[str]:
    """Assumptions under which the sizes that a Cast has lost would fit int32 or float32."""
    lost: set[str] = set()
    for scope in analysis.graph.walk(dead=False):
        for node in scope.nodes("Cast"):
            before, after = scope[node.input()].data or (), scope[node.output()].data or ()
            for size, result in zip(before, after, strict=False):
                lost |= size.symbols if isinstance(size, Expr) and result is UNKNOWN else set()
    names = sorted(lost & analysis.input_symbols)
    usable = [name for name in names if not analysis.facts.at_most(_USUAL_BOUND, symbol(name))]
    return [spell_assumption(symbol(name), "<=", _USUAL_BOUND) for name in usable]


def _nothing_empty(analysis: Analysis) -> list[str]:
    """Assumptions under which a Reshape that has made up a size would have no 0 in its target."""
    asked: set[str] = set()
    for scope in analysis.graph.walk(dead=False):
        for node in scope.nodes("Reshape"):
            if any(symbols_of(dim) & analysis.new_symbols for dim in scope[node.output()].dims or ()):
                asked.update(*map(symbols_of, scope[node.input(1)].data or ()))
    sizes = map(symbol, sorted(asked & analysis.input_symbols))
    facts = analysis.facts
    usable = [size for size in sizes if not facts.at_most(1, size) and not facts.at_most(size, 0)]
    return [spell_assumption(size, ">=", 1) for size in usable]


def _open_sizes(analysis: Analysis) -> int:
    """How many sizes are no formula of the inputs' symbols."""
    shapes = (value.dims or (UNKNOWN,) for scope in analysis.graph.walk() for value in scope.values.values())
    return sum(
        dim is UNKNOWN or not symbols_of(dim) <= analysis.input_symbols for dims in shapes for dim in dims
    )


def _first_loss(scope: TypedScope, functions: Container[FunctionKey]) -> Loss | None:
    for index in scope.inferred_order:
        lost = next(
            (name for name in scope.flow.outputs[index] if name and not scope[name].is_complete), None
        )
        inner = [body for body in scope.children.get(index, {}).values() if not body.is_dead]
        if lost is not None and index in scope.calls:
            inner.append(scope.calls[index])
        for body in inner:
            if loss := _first_loss(body, functions):
                return loss
        if lost is not None:
            node = scope.node(index)
            return Loss(str(node.place), str(node), lost, str(scope[lost]), _reason(scope, index, functions))
    return None


def _reason(scope: TypedScope, index: int, functions: Container[FunctionKey]) -> str:
    node = scope.node(index)
    if any(fault.place == node.place and fault.kind != "tolerated" for fault in scope.faults):
        return "the node is faulty"
    if index not in scope.calls and not has_rule(node.op_type, node.domain):
        is_call = node.callee in functions
        return "the calls are too many or too deep" if is_call else "there is no rule for the operator"
    for name in filter(None, node.inputs):
        if not scope[name].is_complete:
            return f"its input {quoted(name)} is {scope[name]}"
    return "it cannot be worked out before the model runs"


def _shown(main: TypedScope, patterns: list[str]) -> list[Shown]:
    scopes = list(main.walk(calls=False))
    defined = [(scope, *entry) for scope in scopes for entry in _definitions(scope)]
    names = [printable(name) for _, name, _, _ in defined]
    picked: set[int] = set()
    for pattern in map(printable, patterns):
        matching = set(select_names(pattern, names))
        places = set()
        with suppress(EditError):
            places = {node.place for node in select_nodes(scopes, [pattern])}
        found = [
            position
            for position, (scope, _, field, index) in enumerate(defined)
            if names[position] in matching or scope.place(field, index) in places
        ]
        if not found:
            hint = suggestion(pattern, names)
            raise InferenceError(f"No value, node, operator or module matches {quoted(pattern)}.{hint}")
        picked.update(found)
    return [
        Shown(name, str(scope[name]), str(scope.place(field, index)))
        for scope, name, field, index in map(defined.__getitem__, sorted(picked))
    ]


def _definitions(scope: TypedScope) -> Iterator[tuple[str, str, int]]:
    yield from ((name, "input", index) for name, index in scope.inputs.items())
    for index in scope.inferred_order:
        yield from ((name, "node", index) for name in scope.flow.outputs[index] if name)
