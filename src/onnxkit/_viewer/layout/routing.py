"""From rows to coordinates: the boxes, the labels below them, and the course of each wire."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from onnxkit._viewer.layout.cells import Cell, Link, Spot
from onnxkit._viewer.layout.ordering import order
from onnxkit._viewer.layout.spacing import space_out

_LABEL_DROP, _LABEL_HEIGHT, _LABEL_GAP = 7, 15, 8
_ARROW = 8
_LEAST_BAND, _MOST_BAND = 8, 64
_INLET_GAP, _CORNER = 16, 16
_PIECE_GAP = 48


def lay_out(cells: Sequence[Cell], links: Sequence[Link]) -> dict[str, Any]:
    """Boxes and labels as `[x, y, width, height]`, and each wire as `[source, target, x, y, x, y, …]`."""
    pieces = [_Piece(rows, cells) for rows in order(len(cells), links)]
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

    def __init__(self, rows: list[list[Spot]], cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.everything = [spot for row in rows for spot in row]
        self.spots = {spot.cell: spot for spot in self.everything if spot.cell is not None}
        self.heights = [0] * len(rows)
        for at, spot in self.spots.items():
            cell = cells[at]
            spot.width, spot.is_minor = max(_box_width(cell), _labels_width(cell)), cell.is_minor
            strip = _LABEL_DROP + _LABEL_HEIGHT if any(cell.outlets) else _LABEL_DROP
            self.heights[spot.row] = max(self.heights[spot.row], cell.height + strip)
        space_out(rows)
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

    def lanes(self, link: Link) -> list[Spot]:
        """The spots that a wire passes, and last that of its target."""
        return self._lanes[link.source, link.target]

    def course(self, link: Link, x: float, passed: list[Spot], end_x: float) -> list[float]:
        row = self.spots[link.source].row
        points = [x, self.tops[row] + self.cells[link.source].height]
        for spot in passed:
            next_x = spot.x if spot.cell is None else end_x
            if next_x != x:
                bottom = self.tops[spot.row - 1] + self.heights[spot.row - 1]
                points += [x, bottom, next_x, self.tops[spot.row] - _ARROW]
                x = next_x
        return [*points, x, self.tops[passed[-1].row]]


def _follow(spot: Spot) -> list[Spot]:
    passed = [spot]
    while passed[-1].cell is None:
        passed.append(passed[-1].below[0])
    return passed


def _band(row: list[Spot]) -> int:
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
