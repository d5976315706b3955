"""Nests the items of each body, so that no level has more boxes than can be read."""

from collections.abc import Callable
from itertools import accumulate, pairwise

from onnxkit._shapes import total
from onnxkit._viewer.scene import Item, Scene

_MOST_BOXES = 150
_PART_SIZE = 50
_MOST_ENDS = 12
_FEWEST_SET_ASIDE = 3
_ENDS = ("input", "output")


def fold(scene: Scene) -> None:
    flat = _reachable(scene.root)
    _drop_strangers(flat)
    for item in flat:
        item.is_inlined = _is_drawn_in_readers(item)
    for holder in [item for item in flat if item.children]:
        _fold_body(holder)
    scene.items = _reachable(scene.root)
    for item in scene.items:
        for child in item.children:
            child.parent = item
    inlined = [item for item in flat if item.is_inlined]
    for item in inlined:
        readers = item.outputs[0][1].readers
        item.parent = readers[0]
        for reader in readers:
            reader.marks |= item.marks
    _add_up(scene.items)
    scene.items += inlined


def _reachable(root: Item) -> list[Item]:
    """The tree, and then the body of each function that it calls."""
    items = list(root.walk())
    seen = {item for item in items if item.kind == "function"}
    for item in items:  # The list grows on the way.
        if item.callee and item.callee not in seen:
            seen.add(item.callee)
            item.callee.parent = item
            items += item.callee.walk()
    return items


def _drop_strangers(items: list[Item]) -> None:
    """Items that were grafted from another model may still be tied to others that were not."""
    present = set(items)
    for item in items:
        if not all(signal.producer in present for _, signal in item.inputs):
            item.inputs = [slot for slot in item.inputs if slot[1].producer in present]
        for _, signal in item.outputs:
            signal.readers = [reader for reader in dict.fromkeys(signal.readers) if reader in present]


def _is_drawn_in_readers(item: Item) -> bool:
    if len(item.outputs) != 1 or item.outputs[0][1].stored is None or item.inputs or item.children:
        return False
    readers = item.outputs[0][1].readers
    return bool(readers) and all(reader.kind == "node" for reader in readers)


def _fold_body(holder: Item) -> None:
    drawn = [item for item in holder.children if not item.is_inlined]
    inner = _in_order([item for item in drawn if item.kind not in _ENDS])
    folder = _Folder(inner)
    inputs, outputs = (folder.ends([item for item in drawn if item.kind == kind]) for kind in _ENDS)
    middle = folder.nest(inner, 0)
    if len(middle) == 1 and middle[0].kind == "module":  # A scope around everything tells nothing.
        middle = middle[0].children
    holder.children = [*inputs, *middle, *outputs]


def _in_order(items: list[Item]) -> list[Item]:
    """The order of the file, except that what only prepares constants goes just before its first reader."""
    items.sort(key=lambda item: item.position)
    fixed: dict[Item, None] = {}
    for item in items:
        if all(signal.producer.is_inlined or signal.producer in fixed for _, signal in item.inputs):
            fixed[item] = None
    for item in reversed(fixed):
        readers = [reader for _, signal in item.outputs for reader in signal.readers if reader.kind == "node"]
        item.position = max(item.position, min((reader.position - 1e-3 for reader in readers), default=0))
    items.sort(key=lambda item: item.position)
    for position, item in enumerate(items):
        item.position = position
    return items


class _Folder:
    def __init__(self, items: list[Item]) -> None:
        self._arithmetic = _shape_arithmetic(items)
        self._crossing = _crossing_values(items)

    def ends(self, items: list[Item]) -> list[Item]:
        """The inputs or the outputs, in a box of their own when they are many."""
        if len(items) <= _MOST_ENDS:
            return items
        return [Item("part", f"{items[0].kind}s", children=_split(items, lambda _: 0))]

    def nest(self, items: list[Item], depth: int) -> list[Item]:
        """The boxes for items that share their first `depth` scopes."""
        scopes: dict[str, list[Item]] = {}
        boxes: list[Item] = []
        for item in items:
            if len(item.module) > depth:
                scopes.setdefault(item.module[depth], []).append(item)
            else:
                boxes.append(item)
        aside = [item for item in boxes if item in self._arithmetic]
        if len(aside) < _FEWEST_SET_ASIDE:
            aside = []
        elif aside:
            boxes = [item for item in boxes if item not in self._arithmetic]
        boxes += (self._module(members, depth) for members in scopes.values())
        boxes = _split(sorted(boxes, key=lambda item: item.position), self._cost_of_cut)
        if aside:
            children = _split(aside, self._cost_of_cut)
            boxes.append(Item("arithmetic", "shape arithmetic", children=children))
        return boxes

    def _module(self, members: list[Item], depth: int) -> Item:
        first = members[0]
        if len(members) == 1:
            first.caption = "/".join(first.module[depth:])
            return first
        title, children = first.module[depth], self.nest(members, depth + 1)
        if len(children) == 1 and children[0].kind == "module":
            children[0].title = f"{title}/{children[0].title}"
            return children[0]
        name = "/" + "/".join(first.module[: depth + 1])
        return Item("module", title, name, position=first.position, children=children)

    def _cost_of_cut(self, item: Item) -> int:
        return self._crossing[int(item.position)]


def _shape_arithmetic(items: list[Item]) -> set[Item]:
    """The nodes that only work out sizes. Their readers show the result, so they can stand aside."""
    found: set[Item] = set()
    for item in items:
        if item.kind != "node" or item.children or item.callee or not item.outputs:
            continue
        sources = (signal.producer for _, signal in item.inputs)
        if item.title in ("Shape", "Size") or (
            all(signal.is_static for _, signal in item.outputs)
            and all(source.is_inlined or source in found for source in sources)
        ):
            if all(reader.kind == "node" for _, signal in item.outputs for reader in signal.readers):
                found.add(item)
    return found


def _crossing_values(items: list[Item]) -> list[int]:
    """For each position, how many values are made before it and read from it on."""
    steps = [0] * (len(items) + 1)
    members = set(items)
    for start, item in enumerate(items):
        for _, signal in item.outputs:
            end = max((int(reader.position) for reader in signal.readers if reader in members), default=0)
            if end > start:
                steps[start + 1] += 1
                steps[end + 1] -= 1
    return list(accumulate(steps))


def _split(boxes: list[Item], cost_of_cut: Callable[[Item], int]) -> list[Item]:
    """Cut a long run of boxes into parts, at the places that the fewest values cross."""
    if len(boxes) <= _MOST_BOXES:
        return boxes
    labels = [
        (box.caption or box.name.rpartition("/")[2]) if box.kind == "node" else box.title for box in boxes
    ]
    spans = [(index, index) for index in range(len(boxes))]
    while len(boxes) > _PART_SIZE * 3 // 2:
        cuts = list(pairwise(_cuts([cost_of_cut(box) for box in boxes])))
        spans = [(spans[start][0], spans[end - 1][1]) for start, end in cuts]
        boxes = [
            Item(
                "part", _part_title(labels, *span), position=boxes[start].position, children=boxes[start:end]
            )
            for (start, end), span in zip(cuts, spans, strict=True)
        ]
    return boxes


def _cuts(costs: list[int]) -> list[int]:
    cuts, slack = [0], _PART_SIZE // 2
    while len(costs) - cuts[-1] > _PART_SIZE + slack:
        ideal = cuts[-1] + _PART_SIZE
        candidates = range(ideal - slack, min(ideal + slack, len(costs) - slack))
        cuts.append(min((costs[at], abs(at - ideal), at) for at in candidates)[2])
    return [*cuts, len(costs)]


def _part_title(labels: list[str], first: int, last: int) -> str:
    if labels[first] and labels[last]:
        return f"{labels[first]} … {labels[last]}"
    return f"nodes {first + 1:,} to {last + 1:,}"


def _add_up(items: list[Item]) -> None:
    """Give each group the sums of what it holds. A node's own figures already include its bodies."""
    for item in reversed(items):
        if item.callee:
            item.marks |= item.callee.marks
        item.nodes += sum(
            signal.producer.nodes
            for signal in {signal for _, signal in item.inputs if signal.producer.is_inlined}
            if signal.producer.parent is item
        )
        if not item.children:
            continue
        item.marks = item.marks.union(*(child.marks for child in item.children))
        own = [child for child in item.children if child.mark != "added"]
        item.nodes += sum(child.nodes for child in own)
        if item.kind != "node":
            item.parameters = sum(child.parameters for child in own)
            item.macs = total(child.macs for child in own if child.macs != 0)
            item.is_undercounted = any(child.is_undercounted for child in own)
            if len({child.mark for child in item.children}) == 1 and item.children[0].mark != "changed":
                item.mark = item.children[0].mark
