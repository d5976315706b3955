"""Holding what a body declares of its values to what is proved of them."""

from collections.abc import Callable, Container, Hashable, Iterator, Set

from onnxkit._graph import Scope
from onnxkit._proto import GraphProto, ValueInfoProto
from onnxkit._rewriting.lists import drop_indices
from onnxkit._shapes import (
    UNKNOWN,
    Dim,
    Value,
    is_long,
    map_dims,
    parse_dim,
    read_type,
    same_type,
    symbols_of,
    without_data,
    write_type,
)
from onnxkit._wire import RepeatedMessages, rows


def correct_declarations(
    scope: Scope,
    proved: Callable[[str], Value],
    given: Set[str],
    *,
    only: Container[str] | None = None,
    doubted: Container[str] = (),
) -> None:
    """An untrue `value_info` goes. An output, or an input of a subgraph, gets the type that it has.

    Args:
        scope: The body, without its subgraphs.
        proved: Gives what follows of a value from the model's inputs.
        given: The symbols of those inputs.
        only: The values to look at. By default, all.
        doubted: The values of which a size that is not proved counts as untrue too.
    """
    verdicts: dict[Hashable, bool] = {}

    def known(name: str, stated: Value) -> Value:
        found = proved(name)
        if name in doubted and found.dims is None and stated.dims:
            return found._replace(dims=(UNKNOWN,) * len(stated.dims))
        return found

    def untrue(entries: RepeatedMessages[ValueInfoProto]) -> Iterator[int]:
        for index, (name, declared) in enumerate(rows(entries, "name", "type")):
            if only is None or name in only:
                key = declared, proved(name), name in doubted
                if key not in verdicts:
                    stated = read_type(entries[index].type)
                    verdicts[key] = _contradicts(known(name, stated), stated, given, name in doubted)
                if verdicts[key]:
                    yield index

    body = scope.body
    drop_indices(body.value_info, list(untrue(body.value_info)))
    if isinstance(body, GraphProto):
        for entries in (body.output, body.input) if scope.parent else (body.output,):
            for entry in [entries[index] for index in untrue(entries)]:
                stated = read_type(entry.type)
                found = for_interface(known(entry.name, stated), given)
                if not same_type(found._replace(dtype=0), stated):
                    entry.ClearField("type")
                write_type(found, entry.type, lambda name: not symbols_of(parse_dim(name)) <= given)


def for_interface(value: Value, given: Set[str]) -> Value:
    """What an input or output may say of a value: numbers, and short formulas of the `given` symbols."""
    return map_dims(
        without_data(value), lambda dim: dim if symbols_of(dim) <= given and not is_long(dim) else UNKNOWN
    )


def _contradicts(found: Value, stated: Value, given: Set[str], doubts: bool) -> bool:
    """What rests on data, or bears a name of the author's own, can be neither proved nor refuted."""
    if not same_type(found, stated):
        return True
    if found.element and stated.element:
        return _contradicts(found.element, stated.element, given, doubts)
    if found.dims is None or stated.dims is None:
        return False

    def is_plain(dim: Dim) -> bool:
        return isinstance(dim, int) or str(dim) in given

    def differ(size: Dim, claim: Dim) -> bool:
        if str(size) == str(claim) or claim is UNKNOWN:
            return False
        if not is_plain(claim):
            return doubts and symbols_of(parse_dim(str(claim))) <= given
        is_proved = size is not UNKNOWN and symbols_of(size) <= given
        return doubts or (is_proved and (isinstance(claim, int) or is_plain(size)))

    return len(found.dims) != len(stated.dims) or any(map(differ, found.dims, stated.dims))
