"""Cuts a level that has too many boxes into parts, at the places that the fewest values cross."""

from itertools import accumulate, groupby, pairwise

from onnxkit._viewer.scene import Item

_MOST_BOXES = 150
_PART_SIZE = 50
_SLACK = _PART_SIZE // 2
_MOST_BOXES_WITH_MODULES = 40
_SHORTEST_RUN = 6


class Splitter:
    """For the boxes of one body, whose `items` are given in the order of their positions."""

    def __init__(self, items: list[Item]) -> None:
        steps = [0] * (len(items) + 1)
        members = set(items)
        for start, item in enumerate(items):
            for _, signal in item.outputs:
                end = max((int(reader.position) for reader in signal.readers if reader in members), default=0)
                if end > start:
                    steps[start + 1] += 1
                    steps[end + 1] -= 1
        self._crossing = list(accumulate(steps))

    def split(self, boxes: list[Item]) -> list[Item]:
        if len(boxes) > _MOST_BOXES_WITH_MODULES and any(box.kind == "module" for box in boxes):
            boxes = self._gather_loose_nodes(boxes)
        return self._divide(boxes)

    def _gather_loose_nodes(self, boxes: list[Item]) -> list[Item]:
        """Fold each long run of nodes, so that the modules between them stand out."""
        gathered: list[Item] = []
        for is_module, group in groupby(boxes, lambda box: box.kind == "module"):
            run = list(group)
            if is_module or len(run) < _SHORTEST_RUN:
                gathered += run
            else:
                gathered += self._divide(run) if len(run) > _MOST_BOXES else [_part(run)]
        return gathered

    def _divide(self, boxes: list[Item]) -> list[Item]:
        if len(boxes) > _MOST_BOXES:
            while len(boxes) > _PART_SIZE + _SLACK:
                boxes = [_part(boxes[start:end]) for start, end in pairwise(self._cuts(boxes))]
        return boxes

    def _cuts(self, boxes: list[Item]) -> list[int]:
        costs = [self._crossing[int(box.position)] for box in boxes]
        cuts = [0]
        while len(boxes) - cuts[-1] > _PART_SIZE + _SLACK:
            ideal = cuts[-1] + _PART_SIZE
            candidates = range(ideal - _SLACK, min(ideal + _SLACK, len(boxes) - _SLACK))
            cuts.append(min((costs[at], abs(at - ideal), at) for at in candidates)[2])
        return [*cuts, len(boxes)]


def _part(boxes: list[Item]) -> Item:
    title = f"{_label(boxes[0], 0)} … {_label(boxes[-1], -1)}"
    return Item("part", title, position=boxes[0].position, children=boxes)


def _label(box: Item, end: int) -> str:
    """The name of what comes first (0) or last (-1) in a box."""
    while box.kind == "part":
        box = box.children[end]
    if box.kind != "node":
        return box.title
    return box.caption or box.name.rpartition("/")[2] or f"{box.title} {int(box.position) + 1}"
