"""Pairs the nodes and values of two bodies: by names, and then by structure. Each pass takes linear time."""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice, starmap

from onnxkit._graph import (
    Place,
    Scope,
    Stored,
    canonical_domain,
    input_names,
    output_names,
    values_of,
)
from onnxkit._reports.diff.values import is_numeric
from onnxkit._storage import is_external
from onnxkit._tensors import CHUNK, byte_chunks, is_lazy
from onnxkit._wire import rows

_MOST_SOURCES = 64
_FINGERPRINT = 64
_SMALLEST_WEIGHT = 4
# How far the search looks past nodes that only the second body has, such as a Quantize and a Dequantize.
_DETOUR_LENGTH = 3
_DETOUR_WIDTH = 4


@lru_cache(maxsize=1024)
def _operator(op_type: str, domain: str, overload: str) -> tuple[str, str, str]:
    """One tuple for all the nodes of an operator."""
    return op_type, canonical_domain(domain), overload


class Side(Scope):
    """One of the two bodies under comparison. A Constant node is a weight here, and not a node."""

    @cached_property
    def constants(self) -> dict[str, Stored]:
        return self.stored()

    @cached_property
    def operators(self) -> list[tuple[str, str, str]]:
        return list(starmap(_operator, rows(self.body.node, "op_type", "domain", "overload")))

    @cached_property
    def attributes(self) -> list[Hashable]:
        """For each node, a key that is equal only where the attributes are."""
        return [key for (key,) in rows(self.body.node, "attribute")]

    @cached_property
    def names(self) -> list[str]:
        return [name for (name,) in rows(self.body.node, "name")]

    @cached_property
    def unmatched(self) -> dict[int, None]:
        """The nodes that have no partner yet, in order."""
        weights = {node.index for node in self.nodes("Constant") if node.output() in self.constants}
        return dict.fromkeys(index for index in range(len(self.operators)) if index not in weights)

    def place_of(self, constant: str) -> Place:
        return self._constant_places[constant]

    @cached_property
    def _constant_places(self) -> dict[str, Place]:
        places = {
            values_of(tensor).name: self.place(field, index)
            for field in ("initializer", "sparse_initializer")
            for index, tensor in enumerate(getattr(self.body, field, ()))
        }
        return places | {node.output(): node.place for node in self.nodes("Constant")}

    def unmatched_producer(self, name: str) -> int | None:
        index = self.flow.producer.get(name)
        return index if index in self.unmatched else None

    def operands(self, index: int) -> tuple[str | None, ...]:
        """What a node reads, with None for each constant."""
        return tuple(None if name in self.constants else name for name in self.flow.reads[index])

    @cached_property
    def weights(self) -> set[str]:
        """The constants that are large enough to mark a place. Axes and factors recur all over a graph."""
        return {name for name, tensor in self.constants.items() if math.prod(tensor.dims) >= _SMALLEST_WEIGHT}

    def fingerprint(self, name: str) -> Hashable:
        """Tells most constants apart, and reads only the start of each. A lazy one is not computed."""
        tensor = values_of(self.constants[name])
        is_readable = is_numeric(tensor) and not (is_external(tensor) or is_lazy(tensor))
        start = (
            bytes(next(byte_chunks(tensor, CHUNK), memoryview(b""))[:_FINGERPRINT]) if is_readable else name
        )
        return tensor.data_type, tuple(tensor.dims), start

    def sources(self, name: str) -> list[str]:
        """A value, and the nearest that it is made from by nodes with no partner."""
        found = [name]
        for value in found:
            side = self.owner(value) or self
            index = side.unmatched_producer(value)
            if index is not None and len(found) < _MOST_SOURCES:
                found += [
                    read for read in side.flow.reads[index][:_MOST_SOURCES] if read and read not in found
                ]
        return found


class Matching:
    """The inputs and outputs of main graphs go by name. All others go by position."""

    def __init__(self, a: Side, b: Side, outer: Matching | None = None) -> None:
        self.a, self.b, self.outer = a, b, outer
        self.nodes: dict[int, int] = {}
        self.values: dict[str, str] = {}
        self.taken: set[str] = set()
        """The values of the second body that have a partner."""
        self.outputs = _pair_ports(output_names(a.body), output_names(b.body), a.is_main)
        for old, new in _pair_ports(input_names(a.body), input_names(b.body), a.is_main):
            self.pair_values(old, new)

        # From the surest evidence to the weakest. Exporters number their values, so that after
        # one insertion a name alone may lead to another node. The outputs count for less than the
        # inputs: when the last layer is dropped, another node takes the output's name.
        passes: list[Callable[[], None]] = [
            lambda: self._by_name(self._read_alike),
            self._by_node_name,
            lambda: self._by_name(self._are_read_alike),
            lambda: self._by_weights(Side.fingerprint),
            lambda: self._by_weights(lambda side, name: (name, tuple(side.constants[name].dims))),
            lambda: self._upstream(self._are_equal),
            lambda: self._downstream(exact=True, twins=False),
            lambda: self._upstream(self._are_equal, self.outputs),
            lambda: self._by_weights(lambda side, name: tuple(side.constants[name].dims)),
            lambda: self._downstream(exact=True),
            lambda: self._by_name(self._are_one_operator),
            lambda: self._upstream(self._are_one_operator, self.outputs),
            lambda: self._downstream(exact=False),
            lambda: self._by_name(self._share_an_input),
            lambda: self._upstream(self._share_an_input, self.outputs),
        ]
        for match_more in passes:
            if a.unmatched and b.unmatched:
                match_more()

    def image(self, name: str) -> str | None:
        """What the second body calls a value that the first can see. None if it has no such value."""
        if name in self.values:
            return self.values[name]
        if name and self.a.defines(name):
            return None
        found = name if self.outer is None else self.outer.image(name)
        return None if found and self.b.defines(found) else found

    def pair_values(self, old: str, new: str) -> None:
        if old and new and old not in self.values and new not in self.taken:
            self.values[old] = new
            self.taken.add(new)

    def _pair_nodes(self, i: int, j: int) -> None:
        self.nodes[i] = j
        del self.a.unmatched[i], self.b.unmatched[j]
        old, new = self.a.flow.outputs[i], self.b.flow.outputs[j]
        if len(old) != len(new):
            for name in set(old).intersection(new):
                self.pair_values(name, name)
        for pair in zip(old, new, strict=False):
            self.pair_values(*pair)

    def _are_one_operator(self, i: int, j: int) -> bool:
        return self.a.operators[i] == self.b.operators[j]

    def _are_equal(self, i: int, j: int) -> bool:
        return self._are_one_operator(i, j) and self.a.attributes[i] == self.b.attributes[j]

    def _read_alike(self, i: int, j: int) -> bool:
        return self._are_one_operator(i, j) and self.a.flow.reads[i] == self.b.flow.reads[j]

    def _are_read_alike(self, i: int, j: int) -> bool:
        """Whether the first reader of their result has the same operator and outputs on both sides."""
        reader = _first_reader(self.a, i)
        return self._are_one_operator(i, j) and reader is not None and reader == _first_reader(self.b, j)

    def _share_an_input(self, i: int, j: int) -> bool:
        computed = filter(None, self.a.operands(i))
        return not set(self.b.flow.reads[j]).isdisjoint(map(self.image, computed))

    def _by_name(self, accept: Callable[[int, int], bool]) -> None:
        for i in list(self.a.unmatched):
            for name in self.a.flow.outputs[i]:
                j = self.b.unmatched_producer(name)
                if j is not None and accept(i, j):
                    self._pair_nodes(i, j)
                    break

    def _by_node_name(self) -> None:
        """Pair the nodes that have one name and one operator, and read computed values of the same names."""
        a, b = self.a, self.b
        named = {(b.names[j], b.operators[j], b.operands(j)): j for j in b.unmatched if b.names[j]}
        for i in list(a.unmatched) if named else ():
            j = named.pop((a.names[i], a.operators[i], a.operands(i)), None)
            if j is not None:
                self._pair_nodes(i, j)

    def _by_weights(self, identify: Callable[[Side, str], Hashable]) -> None:
        """Pair the nodes that are alone in their bodies in applying one operator to the same weights."""

        def by_key(side: Side) -> dict[Hashable, int | None]:
            found: dict[Hashable, int | None] = {}
            for index in side.unmatched:
                if weights := [
                    identify(side, name) for name in side.flow.reads[index] if name in side.weights
                ]:
                    key = side.operators[index], *weights
                    found[key] = None if key in found else index
            return found

        theirs = by_key(self.b)
        for key, i in by_key(self.a).items():
            if i is not None and (j := theirs.get(key)) is not None:
                self._pair_nodes(i, j)

    def _upstream(self, accept: Callable[[int, int], bool], ends: Iterable[tuple[str, str]] = ()) -> None:
        """Partners read partners: go upstream from `ends` and from every pair."""
        pending = deque(ends)
        for i, j in self.nodes.items():
            pending += self.slots(i, j)
        while pending:
            old, new = pending.popleft()
            first, second = self.a.unmatched_producer(old), self.b.unmatched_producer(new)
            if first is not None and second is not None and accept(first, second):
                self._pair_nodes(first, second)
                pending += self.slots(first, second)

    def slots(self, i: int, j: int) -> Iterator[tuple[str, str]]:
        """The values that two nodes read in the same positions, unless their operators differ."""
        if self._are_one_operator(i, j):
            yield from zip(self.a.flow.reads[i], self.b.flow.reads[j], strict=False)

    def _downstream(self, *, exact: bool, twins: bool = True) -> None:
        """Go downstream, and pair the nodes that apply one operator to paired values.

        Unless the pass is `exact`, attributes may differ, and it looks past nodes that only one body has.
        Without `twins`, it leaves the nodes that only their readers can tell apart.
        """
        a, b = self.a, self.b
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        readers: defaultdict[str | None, deque[int]] = defaultdict(deque)
        for j in b.unmatched:
            waiting[b.operators[j], b.operands(j), b.attributes[j] if exact else None].append(j)
            for name in dict.fromkeys(b.operands(j)):
                readers[name].append(j)
        alike = Counter((a.operators[i], a.operands(i)) for i in a.unmatched if not twins)

        # A node that finds no partner may have been removed: its readers then read its input.
        stand_ins: dict[str, str] = {}
        for i in list(a.unmatched):
            operands = a.operands(i)
            reads = tuple(
                None if name is None else stand_ins.get(name) or self.image(name) for name in operands
            )
            choices = [reads] if exact else self._detours(reads, readers)
            keys = ((a.operators[i], choice, a.attributes[i] if exact else None) for choice in choices)
            partners = next(filter(None, (self._free(waiting.get(key), 2) for key in keys)), [])
            is_clear = twins or len(partners) == alike[a.operators[i], operands] == 1
            if partners and is_clear and reads.count(None) == operands.count(None):
                self._pair_nodes(i, partners[0])
            elif not exact and (source := next(filter(None, reads), None)):
                stand_ins.update(dict.fromkeys(filter(None, a.flow.outputs[i]), source))

    def _detours(
        self, reads: tuple[str | None, ...], readers: dict[str | None, deque[int]]
    ) -> Iterator[tuple[str | None, ...]]:
        """The inputs as they are, and then with one of them taken from further downstream."""
        yield reads
        for position, name in enumerate(reads[:_DETOUR_WIDTH]):
            level = [name] if name else []
            for _ in range(_DETOUR_LENGTH):
                nodes = [j for value in level for j in self._free(readers.get(value), _DETOUR_WIDTH)]
                level = [output for j in nodes[:_DETOUR_WIDTH] for output in self.b.flow.outputs[j][:1]]
                yield from ((*reads[:position], value, *reads[position + 1 :]) for value in level)

    def _free(self, queue: deque[int] | None, most: int) -> list[int]:
        while queue and queue[0] not in self.b.unmatched:
            queue.popleft()
        return [j for j in islice(queue or (), most) if j in self.b.unmatched]


def _pair_ports(old: list[str], new: list[str], by_name: bool) -> list[tuple[str, str]]:
    shared = set(old).intersection(new) if by_name else set()
    others = ([name for name in names if name not in shared] for names in (old, new))
    return [*((name, name) for name in old if name in shared), *zip(*others, strict=False)]


def _first_reader(side: Side, index: int) -> Hashable:
    reader = next((i for name in side.flow.outputs[index] for i in side.flow.consumers.get(name, ())), None)
    return None if reader is None else (side.operators[reader], side.flow.outputs[reader])
