"""What a page is about: a tree of items, and the values that flow between them."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from onnxkit._graph import ModulePath, Stored
from onnxkit._reports.subject import Opened
from onnxkit._shapes import Dim

Kind: TypeAlias = Literal[
    "node", "input", "output", "weight", "missing", "graph", "function", "module", "part", "arithmetic"
]
Mark: TypeAlias = Literal["error", "warning", "added", "removed", "changed"]
Rows: TypeAlias = tuple[tuple[str, str], ...]
Sections: TypeAlias = tuple[tuple[str, Rows], ...]


@dataclass(eq=False, slots=True)
class Signal:
    """A value of a graph. An input, a weight and an undefined name each have an item for a producer."""

    name: str
    type: str
    producer: Item
    literal: str = ""
    """The contents, when they are a few numbers or sizes that are known before a run."""
    is_static: bool = False
    """Whether the contents follow from constants and shapes alone."""
    stored: Stored | None = None
    model_path: str | None = None
    """The file beside which external data lies."""
    quantization: Rows = ()
    readers: list[Item] = field(default_factory=list)


Slots: TypeAlias = list[tuple[str, Signal]]
"""Inputs or outputs, each under the name that the operator's schema gives it."""


@dataclass(eq=False, slots=True)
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
    attributes: Rows = ()
    sections: Sections = ()
    """More for the side panel, under headings."""
    nodes: int = 0
    parameters: int = 0
    macs: Dim = 0
    is_undercounted: bool = False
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


class Level(NamedTuple):
    """A graph or a function's body. Until it is folded, all its items are children of `holder`."""

    holder: Item
    signals: MutableMapping[str, Signal]
    nodes: list[Item]


class Note(NamedTuple):
    """A finding or a difference."""

    mark: Mark
    title: str
    text: str
    item: Item | None


@dataclass
class Scene:
    opened: Opened
    root: Item
    levels: dict[str, list[Level]] = field(default_factory=dict)
    """By path. A function has a level for each way in which it is called."""
    places: dict[str, Item] = field(default_factory=dict)
    """By path, the items that are no nodes."""
    findings: list[Note] = field(default_factory=list)
    differences: list[Note] = field(default_factory=list)
    other_title: str | None = None
    items: list[Item] = field(default_factory=list)
    """Everything that the page has, parents first. Folding fills it."""
