"""What a layout is asked for, and the rows that it works on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple


class Cell(NamedTuple):
    """A box, with the labels that are written below it."""

    width: int
    height: int
    outlets: tuple[int, ...]
    """The width of each label. Wires leave through them."""
    is_minor: bool = False
    """A box that should not push the main line aside."""


class Link(NamedTuple):
    source: int
    outlet: int
    target: int


@dataclass(eq=False)
class Spot:
    """A place in a row: that of a cell, or the lane of a wire that passes."""

    cell: int | None
    row: int
    hint: float
    """Where it would be if all boxes had one size."""
    width: float = 0
    is_minor: bool = False
    x: float = 0
    """Of its centre."""
    above: list[Spot] = field(default_factory=list)
    below: list[Spot] = field(default_factory=list)
