"""Findings, differences from another model and measurements, put on the items that they concern."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING

from onnxkit._reports.diff import Change, Comparison, NodeChange, Site, TensorChange
from onnxkit._reports.diff.matching import Matching
from onnxkit._shapes import evaluate, format_shape
from onnxkit._viewer.phrases import measured, shortened
from onnxkit._viewer.scene import Item, Level, Mark, Note, Scene, Signal, reachable
from onnxkit._wording import printable

if TYPE_CHECKING:
    from onnxkit._running import Layer, Run
    from onnxkit._validation.findings import Entry


def mark_findings(scene: Scene, findings: Iterable[Entry]) -> None:
    scene.findings = [
        _note(kind.severity, kind.code, message, scene.items_at(place)) for kind, place, message in findings
    ]


def _note(mark: Mark, title: str, text: str, items: list[Item]) -> Note:
    for item in items:
        _mark(item, mark)
    return Note(mark, printable(title), shortened(text), items)


def _mark(item: Item, mark: Mark) -> None:
    """What is added or removed takes all that it holds with it."""
    for inner in item.walk() if mark in ("added", "removed") else [item]:
        inner.marks |= {mark}
        if mark not in ("error", "warning") and inner.mark in (None, "changed"):
            inner.mark = mark


# Measurements


def mark_times(scene: Scene, run: Run) -> None:
    for node in run.profile.nodes if run.profile else ():
        _main_level(scene).nodes[node.index].measures += (("time", node.seconds),)
    shapes = ((printable(value.name), value.type + format_shape(value.shape or ())) for value in run.inputs)
    scene.root.sections += (("Timed on", tuple(shapes)),)


def mark_errors(scene: Scene, layers: Iterable[Layer]) -> None:
    """A node with several outputs has the errors of its worst."""
    signals = _main_level(scene).signals
    for layer in sorted(layers, key=lambda layer: -_size(layer.relative_error)):
        item = signals[layer.value].producer
        if "error" not in dict(item.measures):
            item.measures += (("error", _size(layer.relative_error)), ("added error", layer.added_error))
            facts = {
                "compared with": printable(layer.other_value),
                "relative error": measured("error", _size(layer.relative_error)),
                "added here": measured("added error", layer.added_error),
                "largest error": "" if layer.max_error is None else f"{layer.max_error:.3g}",
                "cosine": "" if layer.cosine is None else f"{layer.cosine:.6g}",
                "reason": printable(layer.reason or ""),
            }
            item.sections = (("Error", tuple(fact for fact in facts.items() if fact[1])), *item.sections)


def _main_level(scene: Scene) -> Level:
    return scene.levels["graph"][0]


def _size(error: float | None) -> float:
    """What cannot be set side by side is as bad as can be."""
    return math.inf if error is None else error


# Differences


def mark_differences(scene: Scene, other: Scene, found: Comparison) -> None:
    """Mark what the other model removes and changes, and graft what it adds into the scene.

    What matters most comes first: the interface, the weights by their error, then the nodes by their cost.
    """

    def items(site: Site[object]) -> list[Item]:
        return scene.items_at(site.before) if site.before else other.items_at(site.after)

    def cost(site: Site[NodeChange]) -> int:
        sizes = other.example_sizes | scene.example_sizes
        return max((evaluate(item.macs, sizes) or 0 for item in items(site)), default=0)

    notes = [_fact_note(site.what, items(site)) for site in found.interface]
    for tensor, before, after in sorted(found.tensors, key=lambda site: -_size(site.what.relative_error)):
        both = scene.items_at(before) + other.items_at(after)
        notes.append(_note("changed", tensor.name, _describe(tensor), both))
    for site in sorted(found.nodes, key=lambda site: (site.what.kind != "changed", -cost(site))):
        title = f"{printable(site.what.op_type)} {printable(site.what.name)}"
        notes.append(_note(site.what.kind, title, "\n".join(site.what.details), items(site)))
    notes += (_note("removed", site.what, "", items(site)) for site in found.removed_tensors)
    notes += (_note("added", site.what, "", items(site)) for site in found.added_tensors)
    notes += (_fact_note(site.what, items(site)) for site in found.version_changes + found.metadata)
    scene.differences, scene.other_title = notes, other.root.title
    _graft(scene, other, found.matchings)


def _fact_note(change: Change, items: list[Item]) -> Note:
    before, after = (printable(str(side)) for side in (change.before, change.after))
    if change.before is None:
        return _note("added", change.subject, after, items)
    if change.after is None:
        return _note("removed", change.subject, before, items)
    return _note("changed", change.subject, f"{before} → {after}", items)


def _describe(tensor: TensorChange) -> str:
    errors = {"relative error": tensor.relative_error, "largest error": tensor.max_error}
    lines = [", ".join(f"{name} {error:.3g}" for name, error in errors.items() if error is not None)]
    if tensor.before != tensor.after:
        lines.append(f"{tensor.before} → {tensor.after}")
    return "\n".join(filter(None, lines))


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
        partners = _partners(ours, theirs, matching)
        _mark_lost_ends(ours, set(partners.values()), matching)
        position = 0.0
        for item in theirs.holder.children:
            if partner := partners.get(item):
                position = partner.position + 0.5
                _read_added(partner, item)
            elif item.kind != "function" and _is_new(item, counterparts):
                item.position = position
                grafted.append(item)
                ours.holder.children.append(item)
    _rewire(grafted, counterparts)
    _redirect_calls(scene, other, matchings)
    _graft_functions(scene, other)


def _counterparts(ours: Level, theirs: Level, matching: Matching) -> Iterator[tuple[Signal, Signal]]:
    """Our value for each of theirs that has one. Constants may differ, so added nodes bring their own."""
    for name, their_name in matching.values.items():
        signal = theirs.signals.get(their_name)
        if signal and not signal.is_constant and name in ours.signals and signal.producer.mark != "added":
            yield signal, ours.signals[name]


def _partners(ours: Level, theirs: Level, matching: Matching) -> dict[Item, Item]:
    """Our node or output for each of theirs that has one. A renamed output of the model is drawn twice."""
    partners = {theirs.nodes[b]: ours.nodes[a] for a, b in matching.nodes.items()}
    outputs = {item.name: item for item in ours.ends.values() if item.kind == "output"}
    by_their_name = {printable(new): outputs[printable(old)] for old, new in matching.outputs}
    for item in theirs.ends.values():
        if item.kind == "output" and item.mark != "added" and item.name in by_their_name:
            partners[item] = by_their_name[item.name]
    return partners


def _mark_lost_ends(ours: Level, partnered: set[Item], matching: Matching) -> None:
    """Of a subgraph or a function, a comparison only counts the inputs and outputs."""
    kept = {item.name for item in partnered if item.kind == "output"}
    lost = [item for item in ours.ends.values() if item.kind == "output" and item.name not in kept]
    lost += (ours.ends["input", at] for name, at in matching.a.inputs.items() if name not in matching.values)
    for item in lost:
        _mark(item, "removed")


def _is_new(item: Item, counterparts: Mapping[Signal, Signal]) -> bool:
    is_end = item.kind in ("input", "output", "missing")
    if is_end and not any(signal in counterparts for _, signal in item.outputs):
        _mark(item, "added")
    return item.mark == "added" or any(
        signal.is_constant and any(reader.mark == "added" for reader in signal.readers)
        for _, signal in item.outputs
    )


def _read_added(ours: Item, theirs: Item) -> None:
    for label, signal in theirs.inputs:
        if signal.producer.mark == "added":
            ours.read(label, signal)
    ours.captures += tuple(signal for signal in theirs.captures if signal.producer.mark == "added")


def _rewire(grafted: list[Item], counterparts: Mapping[Signal, Signal]) -> None:
    """Have the grafted items read our values. Folding drops what still leads to the other model."""
    for item in chain.from_iterable(top.walk() for top in grafted):
        item.captures = tuple(counterparts.get(signal, signal) for signal in item.captures)
        slots, item.inputs = item.inputs, []
        for label, signal in slots:
            if signal in counterparts:
                item.read(label, counterparts[signal])
            else:
                item.inputs.append((label, signal))


def _redirect_calls(scene: Scene, other: Scene, matchings: list[Matching]) -> None:
    """An added call of a function that both models have opens ours, which has the changes of both."""
    bodies = {
        theirs.holder: ours[min(at, len(ours) - 1)].holder
        for matching in matchings
        if (ours := scene.levels.get(matching.a.path))
        for at, theirs in enumerate(other.levels.get(matching.b.path, ()))
    }
    for level in chain.from_iterable(other.levels.values()):
        for item in level.nodes:
            item.callee = item.callee and bodies.get(item.callee, item.callee)


def _graft_functions(scene: Scene, other: Scene) -> None:
    """An added function that no added node calls gets a box in the main graph."""
    present = set(reachable(scene.root))
    for levels in other.levels.values():
        first, *_ = holders = [level.holder for level in levels]
        if first.kind == "function" and first.mark == "added" and present.isdisjoint(holders):
            first.position = len(scene.root.children)
            scene.root.children.append(first)
