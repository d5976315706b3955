"""The data of a page, as plain lists and dictionaries. `assets/model.js` declares the same shapes.

Items and signals refer to each other by index. What repeats, such as types and the layouts of like
modules, is kept once in a table. A key whose value is empty is left out.
"""

import sys
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from onnxkit._reports.summary import summary_of
from onnxkit._shapes import evaluate
from onnxkit._viewer import phrases
from onnxkit._viewer.faces import Face, face_of, label_width, outlet_label, port_face, size_of
from onnxkit._viewer.layout import Cell, Link, lay_out
from onnxkit._viewer.scene import Item, Note, Rows, Scene, Sections, Signal
from onnxkit._viewer.weights import describe_weights
from onnxkit._viewer.wiring import Box, Crossings, Port, Wire, find_crossings, wire_up
from onnxkit._wording import human_size, printable

_MOST_OUTLETS = 3
_LAST_PART_OF_NAME = "/"  # With this for a caption, like nodes share a face.
_Entry = TypeVar("_Entry", bound=Hashable)


class _Table(dict[_Entry, int], Generic[_Entry]):
    """Numbers its keys in the order of first use."""

    def __missing__(self, entry: _Entry) -> int:
        self[entry] = len(self)
        return self[entry]


def export(scene: Scene) -> dict[str, Any]:
    return _Exporter(scene).export()


class _Exporter:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.ids = {item: index for index, item in enumerate(scene.items)}
        signals = (signal for item in scene.items for _, signal in item.outputs)
        self.signals = {signal: index for index, signal in enumerate(signals)}
        self.weights = describe_weights([s for s in self.signals if s.held and not s.literal])
        self.texts = _Table[str]()
        self.faces = _Table[Face]()
        self.details = _Table[tuple[tuple[str, ...], tuple[str, ...], Sections]]()
        self.layouts = _Table[tuple[tuple[Cell, ...], tuple[Link, ...]]]()
        self.sizes: dict[Face, tuple[int, int]] = {}

    def export(self) -> dict[str, Any]:
        scene = self.scene
        about, *others = _about_model(scene)
        scene.root.sections = about, *scene.root.sections, *others
        faces = {item: face_of(item, scene.example_sizes) for item in scene.items}
        views = {
            self.ids[holder]: self._view(holder, crossings, faces)
            for holder, crossings in find_crossings(scene).items()
        }
        return {
            "items": [self._item(item, face) for item, face in faces.items()],
            "signals": [self._signal(signal) for signal in self.signals],
            "views": views,
            "findings": [self._note(note) for note in scene.findings],
            "differences": [self._note(note) for note in scene.differences],
            "other": scene.other_title,
            "example": phrases.sizes(scene.example_sizes),
            "texts": list(self.texts),
            "faces": list(self.faces),
            "details": list(self.details),
            "layouts": [lay_out(*shape) for shape in self.layouts],
        }

    def _item(self, item: Item, face: Face) -> dict[str, Any]:
        sections = item.sections
        if item.attributes:
            sections = (("Attributes", item.attributes), *sections)
        if totals := self._totals(item):
            sections = (*sections, ("Cost", totals)) if item.kind == "node" else (("Cost", totals), *sections)
        labels = tuple(label for label, _ in item.inputs), tuple(label for label, _ in item.outputs)
        optional = {
            "name": item.name,
            "in": [self.signals[signal] for _, signal in item.inputs],
            "out": [self.signals[signal] for _, signal in item.outputs],
            "callee": item.callee and self.ids[item.callee],
            "inlined": item.is_inlined,
            "captures": [self.signals[signal] for signal in item.captures],
            "figures": self._figures(item),
            "mark": item.mark,
            "marks": sorted(item.marks),
        }
        if face.caption and face.caption == item.name.rpartition("/")[2]:
            face = face._replace(caption=_LAST_PART_OF_NAME)
        return {
            "up": self.ids[item.parent] if item.parent else -1,
            "face": self.faces[face],
            "more": self.details[*labels, sections],
            **{key: value for key, value in optional.items() if value},
        }

    def _totals(self, item: Item) -> Rows:
        rows = [("nodes", f"{item.nodes:,}")] if item.children and item.nodes else []
        if item.parameters and item.kind != "weight":
            rows.append(("parameters", f"{item.parameters:,}"))
        if item.macs != 0 or item.is_undercounted:
            rows += phrases.cost_rows(item, self.scene.example_sizes)
        rows += ((name, phrases.measured(name, value)) for name, value in item.measures if name == "time")
        return tuple(rows)

    def _figures(self, item: Item) -> dict[str, tuple[float, str]]:
        """What the page ranks and colours by, as a number and as text."""
        figures: dict[str, tuple[float, str]] = {
            name: (value, phrases.measured(name, value)) for name, value in item.measures
        }
        if item.parameters:
            figures["parameters"] = item.parameters, phrases.rounded(item.parameters)
        if item.macs != 0 and (count := evaluate(item.macs, self.scene.example_sizes)):
            figures["MACs"] = count, phrases.cost(item, self.scene.example_sizes)
        # JSON has no infinity.
        return {name: (min(value, sys.float_info.max), text) for name, (value, text) in figures.items()}

    def _signal(self, signal: Signal) -> dict[str, Any]:
        entry: dict[str, Any] = {"type": self.texts[signal.type]}
        if (stem := signal.producer.name) and signal.name.startswith(stem):
            entry["suffix"] = self.texts[signal.name[len(stem) :]]
        else:
            entry["name"] = signal.name
        if signal.literal:
            entry["literal"] = signal.literal
        elif signal.held:
            entry["weight"] = self.weights[signal]
        if signal.quantization:
            entry["quantization"] = signal.quantization
        return entry

    def _note(self, note: Note) -> dict[str, Any]:
        items = [self.ids[item] for item in note.items if item in self.ids]
        return {"mark": note.mark, "title": note.title, "text": note.text, "items": items}

    def _view(self, holder: Item, crossings: Crossings, faces: dict[Item, Face]) -> dict[str, Any]:
        """The children come first among the boxes, in the order of `items`, and then the ports."""
        boxes, wires = wire_up(holder, crossings)
        outlets, outlet_of = _outlets(wires)
        index = {box: at for at, box in enumerate(boxes)}
        cells, labels, ports = [], [], []
        for box in boxes:
            face = port_face(box) if isinstance(box, Port) else faces[box]
            if face not in self.sizes:
                self.sizes[face] = size_of(face)
            texts = outlets.get(box, [])
            is_minor = isinstance(box, Port) and box.is_stub
            cells.append(Cell(*self.sizes[face], tuple(map(label_width, texts)), is_minor))
            labels += [self.texts[text] for text in texts]
            if isinstance(box, Port):
                ports.append([self.faces[face], *map(self.ids.__getitem__, dict.fromkeys(box.far_ends))])
        links = (Link(index[w.source], at, index[w.target]) for w, at in zip(wires, outlet_of, strict=True))
        return {
            "layout": self.layouts[tuple(cells), tuple(links)],
            "ports": ports,
            "labels": labels,
            "wires": [[self.signals[signal] for signal in wire.signals] for wire in wires],
        }


def _outlets(wires: list[Wire]) -> tuple[dict[Box, list[str]], list[int]]:
    """The labels below each box, and the one under which each wire leaves. Like types share one."""
    texts = [outlet_label(wire.signals) for wire in wires]
    distinct: dict[Box, _Table[str]] = {}
    chosen = [
        distinct.setdefault(wire.source, _Table())[text] for wire, text in zip(wires, texts, strict=True)
    ]
    outlets = {box: list(table) for box, table in distinct.items()}
    crowded: dict[Box, list[Signal]] = {}
    for at, wire in enumerate(wires):
        if len(outlets[wire.source]) > _MOST_OUTLETS:
            crowded.setdefault(wire.source, []).extend(wire.signals)
            chosen[at] = 0
    return outlets | {box: [outlet_label(signals)] for box, signals in crowded.items()}, chosen


def _about_model(scene: Scene) -> Sections:
    summary = summary_of(scene.opened)
    opsets = (f"{printable(domain) or 'ai.onnx'} {version}" for domain, version in summary.opsets.items())
    facts = {
        "producer": f"{printable(summary.producer_name)} {printable(summary.producer_version)}".strip(),
        "IR version": str(summary.ir_version),
        "opsets": "\n".join(opsets),
        "weights": human_size(summary.weight_bytes),
        "description": phrases.shortened(summary.doc_string),
    }
    metadata = tuple((printable(key), phrases.shortened(text)) for key, text in summary.metadata.items())
    return (
        ("Model", tuple((key, text) for key, text in facts.items() if text)),
        ("Metadata", metadata),
        ("Operators", tuple((printable(name), f"{count:,}") for name, count in summary.operators.items())),
    )
