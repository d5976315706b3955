"""The horizontal place of each spot, for the real widths, with the order of each row kept."""

from bisect import bisect_left
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise

from onnxkit._viewer.layout.cells import Spot

_BOX_GAP, _LANE_GAP = 24, 14
_ROUNDS = 24


@dataclass(eq=False)
class _Column:
    """Spots of successive rows that share one x, so that the wire through them is straight."""

    x: float = 0
    left: dict["_Column", float] = field(default_factory=dict)
    """The neighbours, each with the least distance between the centres."""
    right: dict["_Column", float] = field(default_factory=dict)
    tied: list["_Column"] = field(default_factory=list)


def space_out(rows: list[list[Spot]]) -> None:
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


def _columns(rows: list[list[Spot]]) -> dict[Spot, _Column]:
    """Between each two rows, straighten the wires that matter most and do not cross each other."""
    depth = _path_lengths(rows, "above")
    height = _path_lengths(rows[::-1], "below")

    def importance(step: tuple[Spot, Spot]) -> tuple[int, int, float]:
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


def _path_lengths(rows: list[list[Spot]], side: str) -> dict[Spot, int]:
    """The most boxes on any path that leads to each spot from one side."""
    lengths: dict[Spot, int] = {}
    for row in rows:
        for spot in row:
            longest = max((lengths[other] for other in getattr(spot, side)), default=0)
            lengths[spot] = longest + (spot.cell is not None)
    return lengths
