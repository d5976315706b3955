"""What an open item shows: its children, the ports by which values enter and leave, and the wires."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from onnxkit._viewer.scene import Item, Scene, Signal

_MOST_PORTS = 12
_LONGEST_WIRE = 24  # In rows. A residual connection around an attention block is shorter.
_WIDELY_SHARED = 4
_LONGEST_SHARED_WIRE = 1


@dataclass(eq=False)
class Port:
    """Stands for the far end of some values: outside the open item, or past a wire too long to draw."""

    side: Literal["from", "to"]
    signals: list[Signal]
    far_ends: list[Item]
    """The producers of the values, or all their readers that it stands for."""
    is_stub: bool = False


Box: TypeAlias = Item | Port


class Wire(NamedTuple):
    source: Box
    target: Box
    signals: list[Signal]


class _Crossing(NamedTuple):
    """A value on its way between two children of an item. None is the outside."""

    source: Item | None
    target: Item | None
    signal: Signal


Crossings: TypeAlias = dict[_Crossing, list[Item]]
"""Each with the readers that it leads to."""


def find_crossings(scene: Scene) -> dict[Item, Crossings]:
    """For each item that opens, the values that pass between its children, or in or out of it."""
    found: dict[Item, Crossings] = {item: {} for item in scene.items if item.children}
    lineages: dict[Item, tuple[Item, ...]] = {scene.root: (scene.root,)}
    asides: dict[Item, int] = {}
    for item in scene.items:
        if item.parent and not item.is_inlined:
            lineages[item] = (item,) if item.kind == "function" else (*lineages[item.parent], item)
            if item.kind == "aside" or item.parent in asides:
                asides[item] = asides.get(item.parent, len(lineages[item]) - 1)
    for item, above in lineages.items():
        for _, signal in item.outputs:
            for reader in signal.readers:
                below = lineages[reader]
                shared = _shared_length(above, below)
                if asides.get(item, 0) >= shared or asides.get(reader, 0) >= shared:
                    # What stands aside has ports, and no wires outside its box.
                    leaving = above[asides.get(item, len(above)) :]
                    entering = below[asides.get(reader, len(below)) :]
                else:
                    leaving, entering = above[shared:], below[shared:]
                    crossing = _Crossing(leaving[0], entering[0], signal)
                    found[above[shared - 1]].setdefault(crossing, []).append(reader)
                for outer, inner in pairwise(leaving):
                    found[outer].setdefault(_Crossing(inner, None, signal), []).append(reader)
                for outer, inner in pairwise(entering):
                    found[outer].setdefault(_Crossing(None, inner, signal), []).append(reader)
    return found


def _aside(item: Item) -> Item | None:
    parent = item.parent
    while parent and parent.kind == "part":
        parent = parent.parent
    return parent if parent and parent.kind == "aside" else None


def is_row_of(reader: Item, signal: Signal) -> bool:
    """Whether a reader shows the value as a row, instead of having a wire to it."""
    return signal.producer.is_inlined or _aside(signal.producer) not in (None, _aside(reader))


def _shared_length(a: tuple[Item, ...], b: tuple[Item, ...]) -> int:
    """How many ancestors two items share. A node that reads itself is not its own ancestor."""
    length, most = 1, min(len(a), len(b)) - 1
    while length < most and a[length] is b[length]:
        length += 1
    return length


def wire_up(holder: Item, crossings: Crossings) -> tuple[list[Box], list[Wire]]:
    """The boxes and wires of an open item. The wires form no cycle."""
    entries = _ports("from", {key: far for key, far in crossings.items() if key.source is None})
    exits = _ports("to", {key: far for key, far in crossings.items() if key.target is None})
    joined: dict[tuple[Box, Box], Wire] = {}
    readers: dict[tuple[Box, Box], list[Item]] = {}
    for crossing, far in crossings.items():
        ends = crossing.source or entries[crossing], crossing.target or exits[crossing]
        joined.setdefault(ends, Wire(*ends, [])).signals.append(crossing.signal)
        readers.setdefault(ends, []).extend(far)
    boxes: list[Box] = [*dict.fromkeys(entries.values()), *holder.children, *dict.fromkeys(exits.values())]

    wires, cut = _set_apart_long_wires(boxes, list(joined.values()))
    arrivals: dict[Box, list[Signal]] = {}
    departures: dict[Box, Port] = {}
    for source, target, signals in cut:
        arrivals.setdefault(target, []).extend(signals)
        if isinstance(source, Item):
            stub = departures.setdefault(source, Port("to", [], [], is_stub=True))
            stub.far_ends += readers[source, target]
            stub.signals += signals
        else:
            source.is_stub = True
    for target, signals in arrivals.items():
        stub = Port("from", _distinct(signals), [signal.producer for signal in signals], is_stub=True)
        wires.append(Wire(stub, target, stub.signals))
    for source, stub in departures.items():
        stub.signals = _distinct(stub.signals)
        wires.append(Wire(source, stub, stub.signals))
    ports = dict.fromkeys(end for wire in wires for end in wire[:2] if isinstance(end, Port))
    return [*holder.children, *ports], wires


def _distinct(signals: Iterable[Signal]) -> list[Signal]:
    return list(dict.fromkeys(signals))


def _ports(side: Literal["from", "to"], crossings: Crossings) -> dict[_Crossing, Port]:
    """A port for each value, or, when they are many, for each child that has any."""
    is_crowded = len({crossing.signal for crossing in crossings}) > _MOST_PORTS
    ports: dict[object, Port] = {}
    chosen = {}
    for crossing, readers in crossings.items():
        key = (crossing.source or crossing.target) if is_crowded else crossing.signal
        port = chosen[crossing] = ports.setdefault(key, Port(side, [], []))
        port.far_ends += [crossing.signal.producer] if side == "from" else readers
        if is_crowded or not port.signals:
            port.signals.append(crossing.signal)
    return chosen


def _set_apart_long_wires(boxes: list[Box], wires: list[Wire]) -> tuple[list[Wire], list[Wire]]:
    """The wires to draw, and those that are too long or would close a cycle."""
    rows = _rows(boxes, wires)
    fan_out = Counter(wire.signals[0] for wire in wires)
    drawn: list[Wire] = []
    cut: list[Wire] = []
    for wire in wires:
        length = rows[wire.target] - rows[wire.source]
        is_shared = fan_out[wire.signals[0]] > _WIDELY_SHARED
        fits = 0 < length <= (_LONGEST_SHARED_WIRE if is_shared else _LONGEST_WIRE)
        is_exit = isinstance(wire.target, Port)
        (drawn if fits or is_exit else cut).append(wire)
    return drawn, cut


def _rows(boxes: list[Box], wires: list[Wire]) -> dict[Box, int]:
    """A rough row for each box. Folding makes cycles; each is broken at its earliest box."""
    index = {box: at for at, box in enumerate(boxes)}
    targets: list[list[int]] = [[] for _ in boxes]
    waiting = [0] * len(boxes)
    for source, target, _ in wires:
        if source is not target:
            targets[index[source]].append(index[target])
            waiting[index[target]] += 1
    sources = list(waiting)
    ready = [at for at, count in enumerate(waiting) if not count]
    rows, order = [0] * len(boxes), dict[int, None]()
    remaining = (at for at in range(len(boxes)) if at not in order)
    while len(order) < len(boxes):
        at = heapq.heappop(ready) if ready else next(remaining)
        order[at] = None
        targets[at] = [target_at for target_at in targets[at] if target_at not in order]
        for target_at in targets[at]:
            rows[target_at] = max(rows[target_at], rows[at] + 1)
            waiting[target_at] -= 1
            if not waiting[target_at]:
                heapq.heappush(ready, target_at)
    for at in reversed(order):
        if len(targets[at]) >= max(sources[at], 1):
            rows[at] = min(rows[target_at] for target_at in targets[at]) - 1
    return dict(zip(boxes, rows, strict=True))
