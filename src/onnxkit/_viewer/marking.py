"""The checker's findings, and the differences from another model, put on the items that they concern."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

from onnxkit._graph import Place
from onnxkit._reports.diff import Diff, TensorChange, diff_and_matchings
from onnxkit._reports.diff.matching import Matching
from onnxkit._reports.subject import Source, open_source
from onnxkit._validation import check_loaded
from onnxkit._viewer.phrases import shortened
from onnxkit._viewer.reading import read_scene
from onnxkit._viewer.scene import Item, Level, Mark, Note, Scene, Signal
from onnxkit._wording import printable

_NODE_PATH = re.compile(r"(.*)\.node\[(\d+)\]")


def mark_findings(scene: Scene) -> None:
    for kind, place, message in check_loaded(scene.opened.model, scene.opened.path):
        _note(scene.findings, kind.severity, kind.code, message, _items_around(scene, place))


def _items_around(scene: Scene, place: Place) -> list[Item]:
    """The innermost item around a place. A node of a function has one for each way it is called."""
    for scope, field, index, _ in place.outward():
        if (path := str(Place(scope, field, index))) in scene.places:
            return [scene.places[path]]
        if scope and field == "node" and index is not None and scope.path in scene.levels:
            return [level.nodes[index] for level in scene.levels[scope.path]]
        if scope and scope.path in scene.places:
            return [scene.places[scope.path]]
    return []


def _items_at(scene: Scene, path: str) -> list[Item]:
    """The innermost item around a path. A node of a function has one for each way it is called."""
    while path:
        if path in scene.places:
            return [scene.places[path]]
        if (match := _NODE_PATH.fullmatch(path)) and match[1] in scene.levels:
            return [level.nodes[int(match[2])] for level in scene.levels[match[1]]]
        path = path.rpartition(".")[0]
    return []


def _note(notes: list[Note], mark: Mark, title: str, text: str, items: list[Item]) -> None:
    notes.append(Note(mark, printable(title), shortened(text), next(iter(items), None)))
    for item in items:
        item.marks |= {mark}
        if mark not in ("error", "warning"):
            item.mark = mark


def mark_differences(scene: Scene, source: Source, other_source: Source, dims: Mapping[str, int]) -> None:
    """Mark what the other model removes and changes, and graft what it adds into the scene."""
    other = read_scene(open_source(other_source), dims)
    found, matchings = diff_and_matchings(source, other_source)
    scene.other_title = other.root.title
    notes = scene.differences
    for change in (*found.interface, *found.versions, *found.metadata):
        before, after = (printable(str(side)) for side in (change.before, change.after))
        if change.before is None:
            _note(notes, "added", change.subject, after, [])
        elif change.after is None:
            _note(notes, "removed", change.subject, before, [])
        else:
            _note(notes, "changed", change.subject, f"{before} → {after}", [])
    for node in found.nodes:
        items = _items_at(scene, node.before) if node.before else _items_at(other, node.after or "")
        title = f"{printable(node.op_type)} {printable(node.name)}"
        _note(notes, node.kind, title, "\n".join(node.details), items)
    _mark_weights(scene, other, found)
    _graft(scene, other, matchings)


def _mark_weights(scene: Scene, other: Scene, found: Diff) -> None:
    ours, theirs = _constants(scene), _constants(other)
    for tensor in found.tensors:
        _note(scene.differences, "changed", tensor.name, _describe(tensor), ours.get(tensor.name, []))
    for name in found.removed_tensors:
        _note(scene.differences, "removed", name, "", ours.get(name, []))
    for name in found.added_tensors:
        _note(scene.differences, "added", name, "", theirs.get(name, []))


def _constants(scene: Scene) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = {}
    for level in chain.from_iterable(scene.levels.values()):
        for name, signal in level.signals.items():
            if signal.stored is not None:
                found.setdefault(name, []).append(signal.producer)
    return found


def _describe(tensor: TensorChange) -> str:
    facts = [f"{tensor.before} → {tensor.after}"] if tensor.before != tensor.after else []
    if tensor.max_error is not None:
        facts.append(f"largest error {tensor.max_error:.3g}")
    if tensor.relative_error is not None:
        facts.append(f"relative error {tensor.relative_error:.3g}")
    return ", ".join(facts)


def _graft(scene: Scene, other: Scene, matchings: list[Matching]) -> None:
    pairs = [
        (ours, theirs, matching)
        for matching in matchings
        for ours, theirs in zip(
            scene.levels.get(matching.a.path, ()), other.levels.get(matching.b.path, ()), strict=False
        )
    ]
    counterparts = dict(chain.from_iterable(_counterparts(*pair) for pair in pairs))
    grafted: list[Item] = []
    for ours, theirs, matching in pairs:
        partners = {theirs.nodes[b]: ours.nodes[a] for a, b in matching.nodes.items()}
        ends = {item.name: item for item in ours.holder.children if item.kind == "output"}
        position = 0.0
        for item in theirs.holder.children:
            partner = ends.pop(item.name, None) if item.kind == "output" else partners.get(item)
            if partner:
                position = partner.position + 0.5
                _read_added(partner, item)
            elif _is_new(item, counterparts):
                item.position = position
                grafted.append(item)
                ours.holder.children.append(item)
    _rewire(grafted, counterparts)


def _counterparts(ours: Level, theirs: Level, matching: Matching) -> Iterator[tuple[Signal, Signal]]:
    """Our value for each of theirs that has one. Constants may differ, so added nodes bring their own."""
    for name, their_name in matching.values.items():
        signal = theirs.signals.get(their_name)
        if signal and signal.stored is None and name in ours.signals and signal.producer.mark != "added":
            yield signal, ours.signals[name]


def _is_new(item: Item, counterparts: Mapping[Signal, Signal]) -> bool:
    if item.mark == "added":
        return True
    is_end = item.kind in ("input", "output", "missing")
    if is_end and not any(signal in counterparts for _, signal in item.outputs):
        item.mark, item.marks = "added", frozenset({"added"})
        return True
    return any(
        signal.stored is not None and any(reader.mark == "added" for reader in signal.readers)
        for _, signal in item.outputs
    )


def _read_added(ours: Item, theirs: Item) -> None:
    for label, signal in theirs.inputs:
        if signal.producer.mark == "added":
            ours.read(label, signal)


def _rewire(grafted: list[Item], counterparts: Mapping[Signal, Signal]) -> None:
    """Have the grafted items read our values. Folding drops what still leads to the other model."""
    for item in chain.from_iterable(top.walk() for top in grafted):
        slots, item.inputs = item.inputs, []
        for label, signal in slots:
            if signal in counterparts:
                item.read(label, counterparts[signal])
            else:
                item.inputs.append((label, signal))
