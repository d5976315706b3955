"""Places boxes of given sizes in rows, from top to bottom, and routes the wires between them.

fast-sugiyama gives the row of each box and the order within each row. The rest is done here, for the
real sizes. A wire runs straight down through a row, in a lane of its own, and bends only in the empty
band between two rows. So no wire can meet a box.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import fast_sugiyama

_BOX_GAP, _LANE_GAP, _PIECE_GAP = 24, 14, 48
_LABEL_DROP, _LABEL_HEIGHT, _LABEL_GAP = 7, 15, 8
_ARROW = 8
_LEAST_BAND, _MOST_BAND = 8, 64
_INLET_GAP, _CORNER = 16, 16
_ROUNDS = 24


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
class _Spot:
    """A place in a row: that of a cell, or the lane of a wire that passes."""

    cell: int | None
    row: int
    hint: float
    """Where it would be if all boxes had one size."""
    width: float = 0
    is_minor: bool = False
    x: float = 0
    """Of its centre."""
    above: list[_Spot] = field(default_factory=list)
    below: list[_Spot] = field(default_factory=list)


def lay_out(cells: Sequence[Cell], links: Sequence[Link]) -> dict[str, Any]:
    """Boxes and labels as `[x, y, width, height]`, and each wire as `[source, target, x, y, x, y, …]`."""
    pieces = [_Piece(_order(piece), cells) for piece in _pieces(len(cells), links)]
    pieces.sort(key=lambda piece: (-len(piece.spots), min(piece.spots)))
    width, height = _pack(pieces)
    piece_of = {cell: piece for piece in pieces for cell in piece.spots}
    lanes = [piece_of[link.source].lanes(link) for link in links]

    # Labels and arrowheads are ordered by where their wires go, so that the wires need not cross.
    headings: dict[tuple[int, int], float] = {}
    for link, passed in zip(links, lanes, strict=True):
        headings[link.source, link.outlet] = passed[0].x
    outlets = [
        _outlet_places(cell, piece_of[at].spots[at].x, [headings[at, n] for n in range(len(cell.outlets))])
        for at, cell in enumerate(cells)
    ]
    arrivals: dict[int, dict[int, float]] = {}
    for at, (link, passed) in enumerate(zip(links, lanes, strict=True)):
        x = passed[-2].x if len(passed) > 1 else outlets[link.source][link.outlet]
        arrivals.setdefault(link.target, {})[at] = x
    inlets: dict[int, float] = {}
    for target, origins in arrivals.items():
        inlets |= _inlet_places(_box_width(cells[target]), piece_of[target].spots[target].x, origins)

    boxes, labels = [], []
    for at, cell in enumerate(cells):
        spot, box_width = piece_of[at].spots[at], _box_width(cell)
        top = piece_of[at].tops[spot.row]
        boxes.append(_whole(spot.x - box_width / 2, top, box_width, cell.height))
        for x, size in zip(outlets[at], cell.outlets, strict=True):
            labels.append(_whole(x - size / 2, top + cell.height + _LABEL_DROP, size, _LABEL_HEIGHT))
    wires = []
    for at, (link, passed) in enumerate(zip(links, lanes, strict=True)):
        points = piece_of[link.source].course(link, outlets[link.source][link.outlet], passed, inlets[at])
        wires.append(_whole(link.source, link.target, *points))
    return {"size": _whole(width, height), "boxes": boxes, "labels": labels, "wires": wires}


class _Piece:
    """A connected part of the drawing."""

    def __init__(self, rows: list[list[_Spot]], cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.everything = [spot for row in rows for spot in row]
        self.spots = {spot.cell: spot for spot in self.everything if spot.cell is not None}
        self.heights = [0] * len(rows)
        for at, spot in self.spots.items():
            cell = cells[at]
            spot.width, spot.is_minor = max(_box_width(cell), _labels_width(cell)), cell.is_minor
            strip = _LABEL_DROP + _LABEL_HEIGHT if any(cell.outlets) else _LABEL_DROP
            self.heights[spot.row] = max(self.heights[spot.row], cell.height + strip)
        _space_out(rows)
        steps = (height + _band(row) + _ARROW for row, height in zip(rows[:-1], self.heights, strict=False))
        self.tops = list(accumulate(steps, initial=0.0))
        self.left = min(spot.x - spot.width / 2 for spot in self.everything)
        self.width = max(spot.x + spot.width / 2 for spot in self.everything) - self.left
        self.height = self.tops[-1] + self.heights[-1]
        self._lanes = {
            (at, passed[-1].cell): passed
            for at, spot in self.spots.items()
            for passed in map(_follow, spot.below)
        }

    def move_to(self, x: float, y: float) -> None:
        for spot in self.everything:
            spot.x += round(x - self.left)
        self.tops = [top + y for top in self.tops]

    def lanes(self, link: Link) -> list[_Spot]:
        """The spots that a wire passes, and last that of its target."""
        return self._lanes[link.source, link.target]

    def course(self, link: Link, x: float, passed: list[_Spot], end_x: float) -> list[float]:
        row = self.spots[link.source].row
        points = [x, self.tops[row] + self.cells[link.source].height]
        for spot in passed:
            next_x = spot.x if spot.cell is None else end_x
            if next_x != x:
                bottom = self.tops[spot.row - 1] + self.heights[spot.row - 1]
                points += [x, bottom, next_x, self.tops[spot.row] - _ARROW]
                x = next_x
        return [*points, x, self.tops[passed[-1].row]]


def _follow(spot: _Spot) -> list[_Spot]:
    passed = [spot]
    while passed[-1].cell is None:
        passed.append(passed[-1].below[0])
    return passed


def _band(row: list[_Spot]) -> int:
    """The room for bends below a row. A wire that goes far to the side needs more."""
    reach = max(abs(spot.x - lower.x) for spot in row for lower in spot.below or [spot])
    return min(_LEAST_BAND + round(1.8 * math.sqrt(reach)), _MOST_BAND)


def _labels_width(cell: Cell) -> int:
    return sum(cell.outlets) + _LABEL_GAP * (len(cell.outlets) - 1)


def _box_width(cell: Cell) -> int:
    """A box is widened to reach over all its outlets."""
    if len(cell.outlets) < 2:
        return cell.width
    return max(cell.width, _labels_width(cell) - min(cell.outlets) + 2 * _CORNER)


def _outlet_places(cell: Cell, centre: float, headings: list[float]) -> list[float]:
    places = [centre] * len(headings)
    x = centre - _labels_width(cell) / 2
    for outlet in sorted(range(len(headings)), key=headings.__getitem__):
        places[outlet] = x + cell.outlets[outlet] / 2
        x += cell.outlets[outlet] + _LABEL_GAP
    return places


def _inlet_places(width: int, centre: float, origins: dict[int, float]) -> dict[int, float]:
    """Where the wires from `origins` meet a box: straight below them where there is room."""
    low, high = centre - width / 2 + _CORNER, centre + width / 2 - _CORNER
    if len(origins) == 1:
        return {wire: x if low <= x <= high else centre for wire, x in origins.items()}
    wires = sorted(origins, key=origins.__getitem__)
    gap = min(_INLET_GAP, (high - low) / (len(wires) - 1))
    places, least = {}, low
    for at, wire in enumerate(wires):
        places[wire] = min(max(origins[wire], least), high - gap * (len(wires) - 1 - at))
        least = places[wire] + gap
    return places


def _pack(pieces: list[_Piece]) -> tuple[float, float]:
    """Put the pieces on shelves, and give the size of the whole."""
    area = sum((piece.width + _PIECE_GAP) * (piece.height + _PIECE_GAP) for piece in pieces)
    limit = max(math.sqrt(1.6 * area), pieces[0].width + 300, 900)
    x = y = width = height = 0.0
    for piece in pieces:
        if x and x + piece.width > limit:
            x, y = 0, height + _PIECE_GAP
        piece.move_to(x, y)
        width, height = max(width, x + piece.width), max(height, y + piece.height)
        x += piece.width + _PIECE_GAP
    return width, height


def _whole(*numbers: float) -> list[int]:
    return [round(number) for number in numbers]


# The rows, and the order within each


def _pieces(count: int, links: Sequence[Link]) -> Iterator[dict[int, list[int]]]:
    """Each connected piece of a graph of `count` cells: its cells, with the targets of each."""
    targets: list[list[int]] = [[] for _ in range(count)]
    sources: list[list[int]] = [[] for _ in range(count)]
    for source, target in dict.fromkeys((link.source, link.target) for link in links):
        targets[source].append(target)
        sources[target].append(source)
    seen: set[int] = set()
    for first in range(count):
        if first not in seen:
            seen.add(first)
            members = [first]
            for cell in members:  # The list grows on the way.
                fresh = {*targets[cell], *sources[cell]} - seen
                seen |= fresh
                members += fresh
            yield {cell: targets[cell] for cell in sorted(members)}


def _order(piece: dict[int, list[int]]) -> list[list[_Spot]]:
    """The rows of a connected, acyclic graph."""
    cells = list(piece)
    if len(cells) == 1:
        return [[_Spot(cells[0], 0, 0)]]
    # The library numbers a piece's lanes from the count of its cells on. Were it given several pieces,
    # or numbers with gaps, a lane would get the number of a cell.
    number = {cell: at for at, cell in enumerate(cells)}
    edges = [(number[source], number[target]) for source in cells for target in piece[source]]
    ((positions, _, _, steps),) = fast_sugiyama.from_edges(edges, dummy_vertices=True)
    heights = {y: row for row, y in enumerate(sorted({y for _, (_, y) in positions}, reverse=True))}
    spots = {
        at: _Spot(cells[int(at)] if int(at) < len(cells) else None, heights[y], x) for at, (x, y) in positions
    }
    for upper, lower in steps or ():
        spots[upper].below.append(spots[lower])
        spots[lower].above.append(spots[upper])
    rows: list[list[_Spot]] = [[] for _ in heights]
    for spot in sorted(spots.values(), key=lambda spot: spot.hint):
        rows[spot.row].append(spot)
    return rows


# The place of each spot across, for the real widths, with the order of each row kept


@dataclass(eq=False)
class _Column:
    """Spots of successive rows that share one x, so that the wire through them is straight."""

    x: float = 0
    left: dict[_Column, float] = field(default_factory=dict)
    """The neighbours, each with the least distance between the centres."""
    right: dict[_Column, float] = field(default_factory=dict)
    tied: list[_Column] = field(default_factory=list)


def _space_out(rows: list[list[_Spot]]) -> None:
    column_of = _columns(rows)
    for row in rows:
        for a, b in pairwise(row):
            gap = _LANE_GAP if a.cell is None or b.cell is None else _BOX_GAP
            left, right = column_of[a], column_of[b]
            distance = max(left.right.get(right, 0), (a.width + b.width) / 2 + gap)
            left.right[right] = right.left[left] = distance
    for spot, column in column_of.items():
        column.tied += [
            column_of[other] for other in spot.above + spot.below if column_of[other] is not column
        ]

    columns = list(TopologicalSorter({column: column.left for column in column_of.values()}).static_order())
    for column in columns:
        column.x = max((other.x + distance for other, distance in column.left.items()), default=0)
    for _ in range(_ROUNDS):
        columns.reverse()
        if max(map(_settle, columns)) < 0.5:
            break
    for spot, column in column_of.items():
        spot.x = round(column.x)


def _settle(column: _Column) -> float:
    """Move towards the columns that wires tie this one to, as far as its neighbours allow."""
    before = column.x
    x = sum(other.x for other in column.tied) / len(column.tied) if column.tied else before
    for other, distance in column.left.items():
        x = max(x, other.x + distance)
    for other, distance in column.right.items():
        x = min(x, other.x - distance)
    column.x = x
    return abs(x - before)


def _columns(rows: list[list[_Spot]]) -> dict[_Spot, _Column]:
    """Between each two rows, straighten the wires that matter most and do not cross each other."""
    depth = _path_lengths(rows, "above")
    height = _path_lengths(rows[::-1], "below")

    def importance(step: tuple[_Spot, _Spot]) -> tuple[int, int, float]:
        upper, lower = step
        lanes = (upper.cell is None) + (lower.cell is None)
        kind = -1 if upper.is_minor or lower.is_minor else (1, 0, 2)[lanes]
        return kind, depth[upper] + height[lower], -abs(upper.hint - lower.hint)

    column_of = {spot: _Column() for spot in rows[0]}
    for upper_row, lower_row in pairwise(rows):
        place = {spot: at for row in (upper_row, lower_row) for at, spot in enumerate(row)}
        straight = [(-1, -1), (len(upper_row), len(lower_row))]
        steps = [(upper, lower) for upper in upper_row for lower in upper.below]
        for upper, lower in sorted(steps, key=importance, reverse=True):
            step = place[upper], place[lower]
            at = bisect_left(straight, step)
            (a, b), (c, d) = straight[at - 1 : at + 1]
            if a < step[0] < c and b < step[1] < d:
                straight.insert(at, step)
                column_of[lower] = column_of[upper]
        column_of |= {spot: _Column() for spot in lower_row if spot not in column_of}
    return column_of


def _path_lengths(rows: list[list[_Spot]], side: str) -> dict[_Spot, int]:
    """The most boxes on any path that leads to each spot from one side."""
    lengths: dict[_Spot, int] = {}
    for row in rows:
        for spot in row:
            longest = max((lengths[other] for other in getattr(spot, side)), default=0)
            lengths[spot] = longest + (spot.cell is not None)
    return lengths
