"""Writes what inference found into the model's `value_info` and outputs."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import cache

from onnxkit._graph import initializer_names, input_names, output_names
from onnxkit._proto import GraphProto, TypeProto, ValueInfoProto
from onnxkit._shapes.expr import UNKNOWN, Dim
from onnxkit._shapes.inputs import is_long
from onnxkit._shapes.merging import map_dims, type_only
from onnxkit._shapes.node import is_made_up
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.type_protos import is_writable, type_maker, write_type
from onnxkit._shapes.values import Value, without_data
from onnxkit._wire import Maker, RepeatedMessages, rows

_make_entry = Maker(ValueInfoProto, "name", "type")


def annotate(analysis: Analysis, spell: Callable[[Dim], Dim] = lambda dim: dim) -> None:
    """Record an analysis in the model that it was made of. Function bodies, which differ by call, stay.

    `spell` gives what to write for an expression.
    """

    def is_own_name(name: str) -> bool:
        """A name that the author chose for a size of an output is part of the model's interface."""
        if is_made_up(name):
            return False
        return analysis.input_symbols.isdisjoint([name, *re.findall(r"\w+", name)])

    def for_interface(value: Value) -> Value:
        return map_dims(without_data(value), lambda dim: UNKNOWN if is_long(short := spell(dim)) else short)

    type_of = type_maker(spell)
    _withhold_shapes(analysis.graph, cache(_may_be_refused))
    for scope in analysis.graph.walk(calls=False):
        graph = scope.body
        if isinstance(graph, GraphProto):
            _add_value_info(scope, graph, spell, type_of)
            _update(graph.output, scope.results, for_interface, None if scope.parent else is_own_name)
            if scope.parent:
                _update(graph.input, [scope[entry.name] for entry in graph.input], for_interface)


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
    types = map(type_of, scope.values.values())
    # A name that is not UTF-8 reads as bytes, and cannot be written again.
    graph.value_info.extend(
        _make_entry(name, proto)
        for name, proto in zip(scope.values, types, strict=True)
        if proto is not None and name not in recorded and isinstance(name, str)
    )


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


def _faulty_nodes(scope: TypedScope) -> set[int]:
    """Those of a model that may well run: in a branch or a function, or with a fault that is tolerated."""
    kinds = ("tolerated",) if scope.is_main else ("tolerated", "shape")
    return {fault.place.index or 0 for fault in scope.faults if fault.kind in kinds}


def _may_be_refused(scope: TypedScope) -> bool:
    return any(map(_faulty_nodes, scope.walk()))


def _withhold_shapes(scope: TypedScope, may_be_refused: Callable[[TypedScope], bool]) -> None:
    """Leave only the types of the values that lead to such a node.

    onnxruntime refuses to load a model in which it can see the fault, even in a branch that never runs.
    """
    risky = _faulty_nodes(scope) | {index for index, body in scope.calls.items() if may_be_refused(body)}
    for index, held in scope.children.items():
        for inner in filter(may_be_refused, held.values()):
            risky.add(index)
            _withhold_shapes(inner, may_be_refused)
    if not risky:
        return
    sources, names = scope.flow.upstream(name for index in risky for name in scope.flow.reads[index])
    scope.values.update({name: type_only(scope[name]) for name in names if name in scope.values})
    outputs = output_names(scope.body)
    scope.results = [
        type_only(v) if name in names else v for name, v in zip(outputs, scope.results, strict=True)
    ]
    for index in sources & scope.children.keys():
        for inner in scope.children[index].values():
            for below in inner.walk(calls=False):
                below.values.clear()
                below.results = []
