"""Writes what inference found into the model's `value_info` and outputs."""

import re
from collections.abc import Callable, Hashable, Iterable, Set
from functools import partial

from onnxkit._graph import initializer_names, input_names, output_names
from onnxkit._proto import GraphProto, TypeProto, ValueInfoProto
from onnxkit._shapes._loops import make_entries
from onnxkit._shapes.expr import UNKNOWN, Dim
from onnxkit._shapes.inputs import is_long
from onnxkit._shapes.node import is_made_up
from onnxkit._shapes.protos import is_writable, type_maker, write_type
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.values import Value, map_dims, type_only, without_data
from onnxkit._wire import Maker, RepeatedMessages, rows

_make_entry = Maker(ValueInfoProto, "name", "type")


def annotate(analysis: Analysis, spell: Callable[[Dim], Dim] = lambda dim: dim) -> None:
    """Record an analysis in the model that it was made of. Function bodies, which differ by call, stay.

    `spell` gives what to write for an expression. The analysis loses the shapes that are withheld.
    """

    def for_interface(value: Value) -> Value:
        return map_dims(without_data(value), lambda dim: UNKNOWN if is_long(short := spell(dim)) else short)

    type_of, is_own = type_maker(spell), partial(is_own_name, given=analysis.input_symbols)
    withhold_shapes(analysis.graph)
    for scope in analysis.graph.walk(calls=False):
        graph = scope.body
        if isinstance(graph, GraphProto):
            _add_value_info(scope, graph, spell, type_of)
            _update(graph.output, scope.results, for_interface, None if scope.parent else is_own)
            if scope.parent:
                _update(graph.input, [scope[entry.name] for entry in graph.input], for_interface)


def is_own_name(name: str, given: Set[str]) -> bool:
    """Whether the author chose a name for a size, as against a formula of the `given` symbols."""
    return not is_made_up(name) and given.isdisjoint([name, *re.findall(r"\w+", name)])


def _add_value_info(
    scope: TypedScope,
    graph: GraphProto,
    spell: Callable[[Dim], Dim],
    type_of: Callable[[Value], TypeProto | None],
) -> None:
    def spelt(value: Value) -> Value:
        return map_dims(without_data(value), spell)

    listed = [name for (name,) in rows(graph.value_info, "name")]
    _update(graph.value_info, map(scope.values.get, listed), spelt)
    recorded = {*listed, *input_names(graph), *output_names(graph), *initializer_names(graph)}
    graph.value_info.extend(make_entries(scope.values, recorded, type_of, _make_entry))


def _update(
    entries: RepeatedMessages[ValueInfoProto],
    values: Iterable[Value | None],
    spelt: Callable[[Value], Value],
    keep_name: Callable[[str], bool] | None = None,
) -> None:
    unchanged: set[tuple[Hashable, Value]] = set()
    keys = [key for (key,) in rows(entries, "type")]
    for index, (key, value) in enumerate(zip(keys, values, strict=False)):
        if value is None or (key, value) in unchanged or not is_writable(value):
            continue
        proto = entries[index].type
        before = proto.SerializeToString()
        write_type(spelt(value), proto, keep_name)
        if proto.SerializeToString() == before:
            unchanged.add((key, value))


def withhold_shapes(main: TypedScope) -> None:
    """Leave only the types of the values that lead to a fault in a model that may well run.

    onnxruntime refuses to load a model in which it can see the fault, even in a branch that never runs.
    """
    risky: dict[TypedScope, set[int]] = {}
    for scope in main.walk(calls=False):
        if nodes := _risky_nodes(scope, main, risky):
            _withhold_upstream(scope, nodes)


def _risky_nodes(scope: TypedScope, main: TypedScope, known: dict[TypedScope, set[int]]) -> set[int]:
    if scope not in known:
        kinds = ("tolerated",) if scope is main else ("tolerated", "shape")
        inner = partial(_risky_nodes, main=main, known=known)
        known[scope] = {
            *(fault.place.index or 0 for fault in scope.faults if fault.kind in kinds),
            *(index for index, body in scope.calls.items() if inner(body)),
            *(index for index, held in scope.children.items() if any(map(inner, held.values()))),
        }
    return known[scope]


def _withhold_upstream(scope: TypedScope, risky: set[int]) -> None:
    sources, names = scope.flow.upstream(name for index in risky for name in scope.flow.reads[index])
    scope.values.update({name: type_only(scope[name]) for name in names if name in scope.values})
    results = zip(output_names(scope.body), scope.results, strict=False)
    scope.results = [type_only(value) if name in names else value for name, value in results]
    for index in sources & scope.children.keys():
        for inner in scope.children[index].values():
            for below in inner.walk(calls=False):
                below.values.clear()
                below.results = []
