"""Writes what inference found into the model's `value_info` and outputs."""

import re
from collections.abc import Callable, Hashable, Iterable, Set
from functools import partial

from onnxkit._graph import initializer_names, input_names, output_names
from onnxkit._proto import GraphProto, TypeProto, ValueInfoProto
from onnxkit._shapes._loops import make_entries
from onnxkit._shapes.expr import UNKNOWN, Dim
from onnxkit._shapes.hidden_faults import withhold_shapes
from onnxkit._shapes.inputs import is_long
from onnxkit._shapes.node import is_made_up
from onnxkit._shapes.protos import is_writable, type_maker, write_type
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.values import Value, map_dims, without_data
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
