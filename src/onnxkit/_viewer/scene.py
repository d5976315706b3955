"""What a page is about: a tree of items, and the values that flow between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from onnxkit._graph import ModulePath, Place, Stored
from onnxkit._reports.quantization import Dequantizer
from onnxkit._reports.subject import Opened, Weight
from onnxkit._shapes import Dim

Kind: TypeAlias = Literal[
    "node", "input", "output", "weight", "missing", "graph", "function", "module", "part", "aside"
]
Mark: TypeAlias = Literal["error", "warning", "added", "removed", "changed"]
Measure: TypeAlias = Literal["error", "added error", "time"]
Rows: TypeAlias = tuple[tuple[str, str], ...]
Sections: TypeAlias = tuple[tuple[str, Rows], ...]


class Held(NamedTuple):
    """A tensor of the file."""

    tensor: Stored
    weight: Weight
    """Its real type and shape, also if its bytes hold packed codes."""
    is_packed: bool
    dequantizer: Dequantizer | None
    """For a packed one whose layout is known."""


@dataclass(eq=False, repr=False, slots=True)
class Signal:
    """A value of a graph. An input, a weight and an undefined name each have an item for a producer."""

    name: str
    type: str
    producer: Item
    literal: str = ""
    """The contents, when they are a few numbers or sizes that are known before a run."""
    is_static: bool = False
    """Whether the contents follow from constants and shapes alone."""
    held: Held | None = None
    """A constant, or the default of an input."""
    quantization: Rows = ()
    readers: list[Item] = field(default_factory=list)

    @property
    def is_constant(self) -> bool:
        return self.held is not None and self.producer.kind != "input"


Slots: TypeAlias = list[tuple[str, Signal]]
"""Inputs or outputs, each under the name that the operator's schema or the called function gives it."""


@dataclass(eq=False, repr=False, slots=True)
class Item:
    """A node, the end of a graph, or a group of items."""

    kind: Kind
    title: str
    name: str = ""
    caption: str = ""
    module: ModulePath = ()
    position: float = 0
    """Its place in the order of its body."""
    inputs: Slots = field(default_factory=list)
    outputs: Slots = field(default_factory=list)
    captures: tuple[Signal, ...] = ()
    """The outer values that are read in its subgraphs."""
    attributes: Rows = ()
    sections: Sections = ()
    """More for the side panel, under headings."""
    nodes: int = 0
    parameters: int = 0
    macs: Dim = 0
    is_undercounted: bool = False
    measures: tuple[tuple[Measure, float], ...] = ()
    """What a run showed."""
    mark: Mark | None = None
    """What a comparison says of the item itself."""
    marks: frozenset[Mark] = frozenset()
    """All marks on the item and on what it holds."""
    parent: Item | None = None
    children: list[Item] = field(default_factory=list)
    callee: Item | None = None
    is_inlined: bool = False
    """A constant has no box. It is a row in each reader, the first of which is its parent."""

    def read(self, label: str, signal: Signal) -> None:
        self.inputs.append((label, signal))
        signal.readers.append(self)

    def walk(self) -> Iterator[Item]:
        """This item and its descendants, parents first."""
        pending = [self]
        while pending:
            item = pending.pop()
            yield item
            pending += reversed(item.children)


@dataclass(eq=False)
class Level:
    """A graph or a function's body. Until it is folded, all its items are children of `holder`."""

    holder: Item
    signals: dict[str, Signal] = field(default_factory=dict)
    nodes: list[Item] = field(default_factory=list)
    ends: dict[tuple[str, int | None], Item] = field(default_factory=dict)
    """The inputs, outputs and initializers, by the field and the index of their place."""

    def item_at(self, place: Place) -> Item:
        if place.field == "node" and place.index is not None:
            return self.nodes[place.index]
        return self.ends.get((place.field, place.index), self.holder)


class Note(NamedTuple):
    """A finding or a difference."""

    mark: Mark
    title: str
    text: str
    items: list[Item]


@dataclass
class Scene:
    opened: Opened
    root: Item
    levels: dict[str, list[Level]] = field(default_factory=dict)
    """By the path of their scope. A function has a level for each way in which it is called."""
    example_sizes: dict[str, int] = field(default_factory=dict)
    """For the symbols that are left in costs, so that costs can be compared."""
    findings: list[Note] = field(default_factory=list)
    differences: list[Note] = field(default_factory=list)
    other_title: str | None = None
    items: list[Item] = field(default_factory=list)
    """Everything that the page has, parents first. Folding fills it."""

    def items_at(self, place: Place | None) -> list[Item]:
        """The innermost item around a place, in each level that has it. Never the whole model."""
        for outer in place.outward() if place else ():
            if outer.scope and (levels := self.levels.get(outer.scope.path)):
                return [item for level in levels if (item := level.item_at(outer)) is not self.root]
        return []


def reachable(root: Item) -> list[Item]:
    """The tree, and then the body of each function that it calls, which becomes its first call's."""
    items = list(root.walk())
    seen = {item for item in items if item.kind == "function"}
    for item in items:  # The list grows on the way.
        if item.callee and item.callee not in seen:
            seen.add(item.callee)
            item.callee.parent = item
            items += item.callee.walk()
    return items
