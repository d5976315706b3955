"""Nests the items of each body, so that no level has more boxes than can be read."""

from itertools import accumulate, groupby, pairwise

from onnxkit._graph import lineage, module_name
from onnxkit._shapes import total
from onnxkit._viewer.scene import Item, Measure, Scene, reachable

_MOST_ENDS = 12
_FEWEST_SET_ASIDE = 3
_ENDS = ("input", "output")
_MOST_BOXES = 150
_PART_SIZE = 50
_SLACK = _PART_SIZE // 2
_MOST_BOXES_WITH_MODULES = 40
_SHORTEST_RUN = 6


def fold(scene: Scene) -> None:
    flat = reachable(scene.root)
    _drop_strangers(flat)
    inlined = list(filter(_is_drawn_in_readers, flat))
    for item in inlined:
        item.is_inlined = True
        readers = item.outputs[0][1].readers
        item.parent = readers[0]
        for reader in readers:
            reader.marks |= item.marks
            if item.mark == "changed":
                reader.mark = reader.mark or "changed"
    for holder in [item for item in flat if item.children]:
        _fold_body(holder)
    scene.items = reachable(scene.root)
    for item in scene.items:
        for child in item.children:
            child.parent = item
    _add_up(scene.items)
    scene.items += inlined


def _drop_strangers(items: list[Item]) -> None:
    """Items that were grafted from another model may still be tied to others that were not."""
    present = set(items)
    for item in items:
        if not all(signal.producer in present for _, signal in item.inputs):
            item.inputs = [slot for slot in item.inputs if slot[1].producer in present]
        if item.captures:
            item.captures = tuple(s for s in dict.fromkeys(item.captures) if s.producer in present)
        for _, signal in item.outputs:
            signal.readers = [reader for reader in dict.fromkeys(signal.readers) if reader in present]


def _is_drawn_in_readers(item: Item) -> bool:
    if len(item.outputs) != 1 or not item.outputs[0][1].is_constant or item.inputs or item.children:
        return False
    return bool(item.outputs[0][1].readers) and _only_nodes_read(item)


def _only_nodes_read(item: Item) -> bool:
    return all(reader.kind == "node" for _, signal in item.outputs for reader in signal.readers)


def _fold_body(holder: Item) -> None:
    constants = [item for item in holder.children if item.is_inlined and item.nodes]
    drawn = [item for item in holder.children if not item.is_inlined]
    inner = _in_order([item for item in drawn if item.kind not in _ENDS])
    folder = _Folder(inner)
    inputs, outputs = ([item for item in drawn if item.kind == kind] for kind in _ENDS)
    for end in *inputs, *outputs:
        end.position = 0
    middle = folder.nest(inner, 0)
    if len(middle) == 1 and middle[0].kind == "module":  # A scope around everything tells nothing.
        del folder.modules[middle[0].name]
        middle = middle[0].children
    holder.children = [*folder.inputs(inputs), *middle, *folder.ends(outputs)]

    # A Constant node has no box, and still counts in its own module, which need not be its reader's.
    own = set(inner)
    for item in constants:
        if item.parent in own and (item.parent.mark == "added" or item.parent.module == item.module):
            item.parent.nodes += item.mark != "added" or item.parent.mark == "added"
        elif item.mark != "added":
            around = (folder.modules.get(module_name(path)) for path in reversed(lineage(item.module)))
            next(filter(None, around), holder).nodes += 1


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
        self._split = _Splitter(items).split
        self.modules: dict[str, Item] = {}
        """Those that have a box, by name."""

    def inputs(self, items: list[Item]) -> list[Item]:
        """Some exporters make every weight an input. So many stand aside, and are rows in their readers."""
        defaults = dict.fromkeys(item for item in items if item.outputs[0][1].held and _only_nodes_read(item))
        if len(defaults) <= _MOST_ENDS:
            return self.ends(items)
        aside = Item("aside", "inputs with defaults", children=self._split(list(defaults)))
        return [*self.ends([item for item in items if item not in defaults]), aside]

    def ends(self, items: list[Item]) -> list[Item]:
        """The inputs or the outputs, in a box of their own when they are many."""
        if len(items) <= _MOST_ENDS:
            return items
        return [Item("part", f"{items[0].kind}s", children=self._split(items))]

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
        else:
            boxes = [item for item in boxes if item not in self._arithmetic]
        boxes += (self._module(members, depth) for members in scopes.values())
        boxes = self._split(sorted(boxes, key=lambda item: item.position))
        if aside:
            boxes.append(Item("aside", "shape arithmetic", children=self._split(aside)))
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
        name = module_name(first.module[: depth + 1])
        self.modules[name] = Item("module", title, name, position=first.position, children=children)
        return self.modules[name]


def _shape_arithmetic(items: list[Item]) -> set[Item]:
    """The nodes that only work out sizes. Their readers show the result, so they can stand aside."""
    found: set[Item] = set()
    for item in items:
        if item.kind != "node" or item.children or item.callee or not item.outputs:
            continue
        signals = [signal for _, signal in item.outputs]
        sources = (signal.producer for _, signal in item.inputs)
        is_known = item.title in ("Shape", "Size") or (
            all(signal.is_static for signal in signals)
            and all(source.is_inlined or source in found for source in sources)
        )
        if is_known and _only_nodes_read(item):
            found.add(item)
    return found


def _add_up(items: list[Item]) -> None:
    """Give each group the sums of what it holds. A node's own figures already include its bodies."""
    for item in reversed(items):
        if item.callee:
            item.marks |= item.callee.marks
        if not item.children:
            continue
        item.marks = item.marks.union(*(child.marks for child in item.children))
        if item.kind != "node" and item.parent and len(marks := {child.mark for child in item.children}) == 1:
            item.mark = item.mark or next(iter(marks - {"changed"}), None)
        # The figures are those of the first model, and of what its main graph runs.
        own = [child for child in item.children if child.mark != "added" or item.mark == "added"]
        own = [child for child in own if child.kind != "function"]
        item.nodes += sum(child.nodes for child in own)
        if item.kind != "node":
            item.parameters = sum(child.parameters for child in own)
            item.macs = total(child.macs for child in own if child.macs != 0)
            item.is_undercounted = any(child.is_undercounted for child in own)
            item.measures = _measures_of(own)


def _measures_of(parts: list[Item]) -> tuple[tuple[Measure, float], ...]:
    """Times add up, and of errors the largest counts."""
    found: dict[Measure, list[float]] = {}
    for part in parts:
        for measure, value in part.measures:
            found.setdefault(measure, []).append(value)
    return tuple((measure, (sum if measure == "time" else max)(values)) for measure, values in found.items())


class _Splitter:
    """Cuts a level that has too many boxes into parts, at the places that the fewest values cross.

    It serves one body, whose `items` are given in the order of their positions.
    """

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
