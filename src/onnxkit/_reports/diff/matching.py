"""Pairs the nodes and values of two bodies: by names, and then by structure. Each pass takes linear time."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from itertools import islice

from onnxkit._reports.diff.sides import Side

# How far the search looks past nodes that only the second body has, such as a Quantize and a Dequantize.
_DETOUR_LENGTH = 3
_DETOUR_WIDTH = 4


class Matching:
    """`by_name` is for a main graph, whose inputs and outputs go by name. All others go by position."""

    def __init__(self, a: Side, b: Side, outer: Matching | None = None, *, by_name: bool = False) -> None:
        self.a, self.b, self.outer = a, b, outer
        self.nodes: dict[int, int] = {}
        self.values: dict[str, str] = {}
        self.taken: set[str] = set()
        """The values of the second body that have a partner."""
        self.outputs = _pair_ports(a.outputs, b.outputs, by_name)
        for old, new in _pair_ports(a.inputs, b.inputs, by_name):
            self.pair_values(old, new)

        # From the surest evidence to the weakest. Exporters number their values, so that after
        # one insertion a name alone may lead to another node.
        passes: list[Callable[[], None]] = [
            lambda: self._by_name(self._read_alike),
            lambda: self._by_name(self._are_read_alike),
            lambda: self._from_outputs(self._are_equal),
            lambda: self._from_inputs(exact=True),
            lambda: self._by_name(self._are_one_operator),
            lambda: self._from_outputs(self._are_one_operator),
            lambda: self._from_inputs(exact=False),
            lambda: self._by_name(self._share_an_input),
            lambda: self._from_outputs(self._share_an_input),
        ]
        for match_more in passes:
            if a.unmatched and b.unmatched:
                match_more()

    def image(self, name: str) -> str | None:
        """What the second body calls a value that the first can see. None if it has no such value."""
        if name in self.values:
            return self.values[name]
        if name in self.a.defined:
            return None
        found = name if self.outer is None else self.outer.image(name)
        return None if found in self.b.defined else found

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
        computed = (name for name in self.a.flow.reads[i] if name and name not in self.a.constants)
        return not set(self.b.flow.reads[j]).isdisjoint(map(self.image, computed))

    def _by_name(self, accept: Callable[[int, int], bool]) -> None:
        for i in list(self.a.unmatched):
            for name in self.a.flow.outputs[i]:
                j = self.b.unmatched_producer(name)
                if j is not None and accept(i, j):
                    self._pair_nodes(i, j)
                    break

    def _from_outputs(self, accept: Callable[[int, int], bool]) -> None:
        """Partners read partners: go upstream from the outputs and from every pair."""
        pending = deque(self.outputs)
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

    def _from_inputs(self, *, exact: bool) -> None:
        """Go downstream, and pair the nodes that apply one operator to paired values."""
        a, b = self.a, self.b
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        readers: defaultdict[str | None, deque[int]] = defaultdict(deque)
        for j in b.unmatched:
            names = tuple(None if name in b.constants else name for name in b.flow.reads[j])
            waiting[b.operators[j], names, b.attributes[j] if exact else None].append(j)
            for name in dict.fromkeys(names):
                readers[name].append(j)

        # A node that finds no partner may have been removed: its readers then read its input.
        stand_ins: dict[str, str] = {}
        for i in list(a.unmatched):
            images = {name: stand_ins.get(name) or self.image(name) for name in a.flow.reads[i]}
            reads = tuple(None if name in a.constants else images[name] for name in a.flow.reads[i])
            is_placed = all(image is not None or name in a.constants for name, image in images.items())
            choices = [reads] if exact else self._detours(reads, readers)
            keys = ((a.operators[i], choice, a.attributes[i] if exact else None) for choice in choices)
            partner = next((j for key in keys for j in self._free(waiting.get(key), 1)), None)
            if is_placed and partner is not None:
                self._pair_nodes(i, partner)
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
