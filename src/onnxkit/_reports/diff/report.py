"""The comparison of two models, which tests each pair that matching found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from onnxkit._graph import (
    FunctionKey,
    Node,
    Place,
    attribute_graphs,
    bind_attributes,
    function_key,
    values_of,
)
from onnxkit._proto import (
    Message,
    ModelProto,
    TensorProto,
)
from onnxkit._reports.diff import facts
from onnxkit._reports.diff.matching import Matching, Side
from onnxkit._reports.diff.results import Change, Diff, NodeChange, TensorChange
from onnxkit._reports.diff.values import changed_attributes
from onnxkit._reports.diff.weights import Version, compare_weights, pair_weights
from onnxkit._reports.subject import Source, open_source
from onnxkit._storage import external_tensors, unmaps_files
from onnxkit._tensors import describe
from onnxkit._wire import present_fields, rows
from onnxkit._wording import printable, quoted
from onnxkit.errors import TensorError

_NOTES = ("doc_string", "metadata_props", "device_configurations")
_What = TypeVar("_What", covariant=True)


class Site(NamedTuple, Generic[_What]):
    """A difference, with its place in each model that has one for it."""

    what: _What
    before: Place | None = None
    after: Place | None = None


@unmaps_files
def diff(a: Source, b: Source) -> Diff:
    """Compare the meaning of two models, or of two models' files.

    How weights are stored, the order of nodes, `value_info`, and the names of nodes and of inner
    values make no difference. Weights are read a piece at a time.
    """
    found = compare(a, b)
    differences = (
        _plain(found.interface),
        _plain(found.version_changes),
        _plain(found.metadata),
        _plain(found.nodes),
        _plain(found.tensors),
        _plain(found.added_tensors),
        _plain(found.removed_tensors),
    )
    return Diff(not any(differences), *differences, found.renamed_values, found.renamed_nodes)


def _plain(sites: list[Site[_What]]) -> tuple[_What, ...]:
    return tuple(site.what for site in sites)


def compare(a: Source, b: Source) -> "Comparison":
    """What `diff` finds, with places as data and with the partners of nodes and values."""
    versions = _open(a), _open(b)
    old, new = (version.opened.model for version in versions)
    found = Comparison(versions)
    main = found.add(Side(old.graph, old), Side(new.graph, new))
    for before, after in zip(old.training_info, new.training_info, strict=False):
        found.add_graphs(main, Side(before.initialization, old), Side(after.initialization, new))
        found.add_graphs(main, Side(before.algorithm, old), Side(after.algorithm, new))
    new_functions = _functions(new)
    for key, function in _functions(old).items():
        if key in new_functions:
            found.add_functions(facts.function_name(key), function, new_functions[key])

    interface = facts.changes(facts.interface(old), facts.interface(new))
    interface += facts.changes(facts.port_order(old, new), facts.port_order(new, old))
    places = [facts.interface_places(model) if interface else {} for model in (old, new)]
    found.interface[:0] = (Site(c, places[0].get(c.subject), places[1].get(c.subject)) for c in interface)
    found.version_changes += map(Site, facts.changes(facts.versions(old), facts.versions(new)))
    found.metadata[:0] = map(Site, facts.changes(facts.metadata(old), facts.metadata(new)))
    return found


def match_values(a: ModelProto, b: ModelProto) -> dict[str, str]:
    """What `b` calls each input and computed value of the main graph of `a`, in the order of its nodes.

    A value with no partner is left out. Partners stand in the same place, and need not be equal.
    """
    first, second = Side(a.graph, a), Side(b.graph, b)
    partners = Matching(first, second).values
    names = (*first.inputs, *first.flow.producer)
    return {name: partners[name] for name in names if name in partners}


def _open(source: Source) -> Version:
    opened = open_source(source, with_data=True)
    if unloaded := external_tensors(opened.model):
        raise TensorError(
            f"{describe(unloaded[0].name)} is in a data file. Load it, or pass the model's path."
        )
    return Version(opened)


def _functions(model: ModelProto) -> dict[FunctionKey, Side]:
    return {
        function_key(f): Side(f, model, step=f"functions[{index}]") for index, f in enumerate(model.functions)
    }


@dataclass
class Comparison:
    """Collects the differences of pairs of bodies."""

    versions: tuple[Version, Version]
    interface: list[Site[Change]] = field(default_factory=list)
    version_changes: list[Site[Change]] = field(default_factory=list)
    metadata: list[Site[Change]] = field(default_factory=list)
    nodes: list[Site[NodeChange]] = field(default_factory=list)
    tensors: list[Site[TensorChange]] = field(default_factory=list)
    added_tensors: list[Site[str]] = field(default_factory=list)
    removed_tensors: list[Site[str]] = field(default_factory=list)
    renamed_values: int = 0
    renamed_nodes: int = 0
    matchings: list[Matching] = field(default_factory=list)
    """Of each pair of bodies, the main graphs first."""

    def add(self, a: Side, b: Side, outer: Matching | None = None) -> Matching:
        matching = Matching(a, b, outer)
        self.matchings.append(matching)
        pair_weights(matching, self.versions)
        self._compare_weights(matching)
        self._compare_nodes(matching)
        for old, new in matching.outputs:
            if not _is_same_source(matching, old, new):
                change = Change(f"source of output {quoted(old)}", _source(a, old), _source(b, new))
                places = a.place("output", a.outputs[old]), b.place("output", b.outputs[new])
                self.interface.append(Site(change, *places))
        self.renamed_values += sum(old != new for old, new in matching.values.items())
        return matching

    def add_graphs(self, outer: Matching, a: Side, b: Side) -> None:
        """Compare two graphs that can see the values of `outer`."""
        before, after = (f"{len(side.body.input)} in, {len(side.body.output)} out" for side in (a, b))
        if before != after:
            self.interface.append(Site(Change(a.path, before, after), a.place(), b.place()))
        self.add(a, b, outer)

    def add_functions(self, name: str, a: Side, b: Side) -> None:
        matching = self.add(a, b)
        old, new = (
            bind_attributes(side.function.attribute_proto if side.function else (), None) for side in (a, b)
        )
        for attribute, before, after in changed_attributes(old, new, {}, {}):
            change = Change(f"{name}: default of {quoted(attribute)}", before, after)
            self.interface.append(Site(change, a.place(), b.place()))
        for attribute in (attribute for attribute in old if attribute in new):
            for first, second in zip(
                attribute_graphs(old[attribute]), attribute_graphs(new[attribute]), strict=False
            ):
                self.add_graphs(matching, Side(first, a.model), Side(second, b.model))

    def _compare_weights(self, matching: Matching) -> None:
        a, b = matching.a, matching.b
        added = dict(b.constants)
        for old, first in a.constants.items():
            new = matching.values.get(old) if old else ""
            if new is None or new not in added:
                self.removed_tensors.append(Site(old, a.place_of(old)))
                continue
            if change := compare_weights(matching, self.versions, old, new):
                self.tensors.append(Site(change, a.place_of(old), b.place_of(new)))
            before, after = (_tensor_notes(values_of(tensor)) for tensor in (first, added.pop(new)))
            if before != after:
                notes = Change(f"notes on {quoted(old)}", before or None, after or None)
                self.metadata.append(Site(notes, a.place_of(old), b.place_of(new)))
        self.added_tensors += (Site(name, None, b.place_of(name)) for name in added)

    def _compare_nodes(self, matching: Matching) -> None:
        a, b = matching.a, matching.b
        self.nodes += (_lone_node("removed", a, index) for index in a.unmatched)
        self.nodes += (_lone_node("added", b, index) for index in b.unmatched)
        old_notes, new_notes = _notes(a), _notes(b)
        for i, j in sorted(matching.nodes.items()):
            self.renamed_nodes += a.names[i] != b.names[j]
            # Nearly every pair is settled here, without opening either node.
            if (
                i not in a.children
                and a.operators[i] == b.operators[j]
                and a.attributes[i] == b.attributes[j]
                and old_notes.get(i) == new_notes.get(j)
                and tuple(map(matching.image, a.flow.reads[i])) == b.flow.reads[j]
                and tuple(map(matching.image, a.flow.outputs[i])) == b.flow.outputs[j]
            ):
                continue
            self._compare_pair(matching, i, j)

    def _compare_pair(self, matching: Matching, i: int, j: int) -> None:
        a, b = matching.a, matching.b
        old, new = a.node(i), b.node(j)
        if a.operators[i] != b.operators[j]:
            details = [f"operator: {_operator(a, i)} → {_operator(b, j)}"]
        else:
            attributes = changed_attributes(old.attributes, new.attributes, _defaults(old), _defaults(new))
            details = [
                *_edge_changes(matching, old, new),
                *(f"{printable(name)}: {before} → {after}" for name, before, after in attributes),
                *(
                    f"{name} changed"
                    for name in _NOTES
                    if _content(getattr(old.proto, name)) != _content(getattr(new.proto, name))
                ),
            ]
        if details:
            paths = str(old.place), str(new.place)
            change = NodeChange("changed", old.label, old.op_type, *paths, tuple(details))
            self.nodes.append(Site(change, old.place, new.place))
        for name, graph in a.children.get(i, {}).items():
            if other := b.children.get(j, {}).get(name):
                self.add_graphs(matching, graph, other)


def _notes(side: Side) -> dict[int, tuple[Any, ...]]:
    return {index: notes for index, notes in enumerate(rows(side.body.node, *_NOTES)) if any(notes)}


def _edge_changes(matching: Matching, old: Node, new: Node) -> Iterator[str]:
    for position, (first, second) in enumerate(zip_longest(old.inputs, new.inputs, fillvalue="")):
        if not _is_same_source(matching, first, second):
            yield f"input {position}: {_name(first)} → {_name(second)}"
    outputs = list(zip_longest(old.outputs, new.outputs, fillvalue=""))
    # A Split cuts as many parts as it has outputs, even if some have no name.
    is_recut = old.op_type == "Split" and len(old.outputs) != len(new.outputs)
    if is_recut or any(matching.image(first) != second for first, second in outputs):
        before, after = (", ".join(map(_name, node.outputs)) for node in (old, new))
        yield f"outputs: {before} → {after}"


def _is_same_source(matching: Matching, old: str, new: str) -> bool:
    """Whether two values are partners, or differ only by what is reported as added or removed."""
    if matching.image(old) == new:
        return True
    if old == new and _has_no_partner(matching, old):
        return True
    return not set(matching.b.sources(new)).isdisjoint(map(matching.image, matching.a.sources(old)))


def _has_no_partner(matching: Matching, name: str) -> bool:
    if name and matching.a.defines(name):
        return name not in matching.values
    return matching.outer is not None and _has_no_partner(matching.outer, name)


def _lone_node(kind: Literal["added", "removed"], side: Side, index: int) -> Site[NodeChange]:
    node = side.node(index)
    if kind == "removed":
        return Site(NodeChange(kind, node.label, node.op_type, str(node.place), None), node.place)
    return Site(NodeChange(kind, node.label, node.op_type, None, str(node.place)), None, node.place)


def _defaults(node: Node) -> Mapping[str, Any]:
    return schema.defaults if (schema := node.schema) else {}


def _operator(side: Side, index: int) -> str:
    op_type, domain, overload = map(printable, side.operators[index])
    return f"{domain}{'.' if domain else ''}{op_type}{':' if overload else ''}{overload}"


def _source(side: Side, name: str) -> str:
    index = side.flow.producer.get(name)
    if index is None:
        return _name(name)
    return f"{_operator(side, index)} of {', '.join(map(_name, side.flow.reads[index]))}"


def _name(name: str) -> str:
    return quoted(name) if name else "none"


def _tensor_notes(tensor: TensorProto) -> str:
    entries = sorted(
        f"{quoted(key)}={quoted(value)}" for key, value in rows(tensor.metadata_props, "key", "value")
    )
    return " ".join(filter(None, [printable(tensor.doc_string), *entries]))


def _content(value: Any) -> Any:
    """A field as plain data, in which a zero and an absent number are alike, as proto3 writes them."""
    if isinstance(value, Message):
        contents = ((field.name, _content(getattr(value, field.name))) for field in present_fields(value))
        return {name: content for name, content in contents if content}
    return value if isinstance(value, str | bytes | int) else list(map(_content, value))
