"""Writes what inference found into the model's `value_info` and outputs."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import cache

from onnxkit._proto import GraphProto, TypeProto, ValueInfoProto
from onnxkit._shapes.node import is_made_up
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.type_protos import is_writable, to_type_proto, write_type
from onnxkit._shapes.values import Value
from onnxkit._wire import RepeatedMessages, rows


def annotate(analysis: Analysis) -> None:
    """Record an analysis in the model that it was made of. Function bodies, which differ by call, stay."""

    def is_own_name(name: str) -> bool:
        """A name that the author chose for a size of an output is part of the model's interface."""
        if is_made_up(name):
            return False
        return analysis.input_symbols.isdisjoint([name, *re.findall(r"\w+", name)])

    for scope in analysis.graph.walk(calls=False):
        graph = scope.body
        if not isinstance(graph, GraphProto):
            continue
        is_main = scope is analysis.graph
        _update(graph.output, scope.outputs, is_own_name if is_main else None)
        if not is_main:
            _update(graph.input, [scope[entry.name] for entry in graph.input])
        _add_value_info(scope, graph)


def _add_value_info(scope: TypedScope, graph: GraphProto) -> None:
    listed = [name for (name,) in rows(graph.value_info, "name")]
    _update(graph.value_info, map(scope.values.get, listed))
    recorded = set(listed)
    for entries in (graph.input, graph.output, graph.initializer):
        recorded.update(name for (name,) in rows(entries, "name"))
    recorded.update(sparse.values.name for sparse in graph.sparse_initializer)

    @cache
    def type_of(value: Value) -> TypeProto | None:
        # A type that is decoded from bytes is copied by sharing them.
        return TypeProto.FromString(to_type_proto(value).SerializeToString()) if is_writable(value) else None

    add = graph.value_info.add
    for name, value in scope.values.items():
        # A name that is not UTF-8 reads as bytes, and cannot be written again.
        if name not in recorded and (proto := type_of(value)) is not None and isinstance(name, str):
            add(name=name, type=proto)


def _update(
    entries: RepeatedMessages[ValueInfoProto],
    values: Iterable[Value | None],
    keep_name: Callable[[str], bool] | None = None,
) -> None:
    unchanged: set[tuple[Hashable, Value]] = set()
    keys = [key for (key,) in rows(entries, "type")]
    for index, (key, value) in enumerate(zip(keys, values, strict=False)):
        if value is None or (key, value) in unchanged or not is_writable(value):
            continue
        proto = entries[index].type
        before = proto.SerializeToString()
        write_type(value, proto, keep_name)
        if proto.SerializeToString() == before:
            unchanged.add((key, value))
