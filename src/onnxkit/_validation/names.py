"""Rules for the names of values: what is read too early, never defined, or never read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from onnxkit._graph import (
    Body,
    Dataflow,
    Node,
    Place,
    Scope,
    defined_names,
    describe_body,
    describe_cycle,
    first_same_call,
    initializer_names,
    knots,
    shortest_cycle,
)
from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, ModelProto
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._validation.findings import Report, Speller
from onnxkit._wording import counted, printable, quoted, suggestion

GIVEN = -1
"""The position of inputs and initializers, which come before every node."""


class Miss(NamedTuple):
    """A read of a name that was not defined at that point."""

    name: str
    origin: Namespace
    position: int
    """The node that reads it, or for an output, the number of nodes plus its own index."""

    @property
    def is_output(self) -> bool:
        return self.position >= len(self.origin.body.node)


class Namespace(Scope):
    """A scope whose names may be at fault. A node sees only what comes before it, here and further out."""

    def __init__(
        self,
        body: Body,
        model: ModelProto | None = None,
        holder: Node | None = None,
        step: str = "",
        arguments: Mapping[str, AttributeProto] | None = None,
    ) -> None:
        super().__init__(body, model, holder, step, arguments)
        self.children = {}  # The walk adds each as it meets it, which spares a search for them.
        self.position = holder.index if holder else 0
        """From where in the parent this body sees it."""
        self.links = Dataflow(body, captures=False).links
        self.calls = first_same_call(body)
        self.given: dict[str, None] = {}
        """The inputs and initializers."""
        self.misses: list[tuple[int, Miss]] = []
        """Those of this body and of the ones in it, each with the position here of its node."""
        if self.parent:
            self.parent.adopt(self, self.position)

        # The rest keeps the consequences of a fault from being reported as faults.
        self.wanted: set[str] = set()
        """Values that have a use which the body's own edges do not show."""
        self.lost_names: list[int] = []
        """The positions of definitions that lack their name, so that nothing can read them."""
        self.redefining_nodes: set[int | str] = set()
        """The positions and names of nodes that define a value again, perhaps in place of their own."""
        self.missing: set[str] = set()
        """In the outermost scope, the undefined names that have been dealt with."""
        self.lost_read: int | None = None
        """The last position that should read some value which it does not name."""

    def adopt(self, child: Namespace, position: int) -> None:
        child.parent, child.position = self, position
        self.children.setdefault(position, {})[child.step] = child

    @property
    def title(self) -> str:
        noun = "Function" if isinstance(self.body, FunctionProto) else "Graph"
        return f"{noun} {quoted(self.body.name)}" if self.body.name else f"The {noun.lower()}"

    @cached_property
    def definitions(self) -> dict[str, int]:
        """The position of the first definition of each name. Only a faulty body needs all of them."""
        positions = dict.fromkeys(self.given, GIVEN)
        for position, outputs in enumerate(self.links.writes()):
            for name in filter(None, outputs):
                positions.setdefault(name, position)
        return positions

    def defined_at(self, name: str) -> int | None:
        if name in self.given:
            return GIVEN
        return self.definitions.get(name) if self.redefining_nodes else self.links.writer_of(name)

    def seen_from(self, position: int) -> Iterator[tuple[Namespace, int]]:
        """This scope and those around it, each with the position from which it is seen."""
        for scope in self.outward():
            yield scope, position
            position = scope.position

    def outer_owner(self, name: str) -> Namespace | None:
        """The scope around this one that defines a name in time."""
        scope = self
        while scope.parent is not None:
            defined_at = scope.parent.defined_at(name)
            if defined_at is not None and defined_at < scope.position:
                return scope.parent
            scope = scope.parent
        return None

    def sees(self, name: str) -> bool:
        return any(scope.defined_at(name) is not None for scope in self.outward())

    def is_excused(self, name: str) -> bool:
        """Whether an error that has been reported explains why a name is undefined."""
        return name in self.top.missing or any(scope.lost_names for scope in self.outward())

    def want(self, name: str) -> None:
        for scope in self.outward():
            scope.wanted.add(name)

    def guess(self, name: str, position: int, speller: Speller) -> tuple[bool, str]:
        """Whether an undefined name is surely a misspelling, and the words that suggest another."""
        nearest_first = (
            other
            for scope, seen_from in self.seen_from(position)
            for other, defined_at in reversed(scope.definitions.items())
            if defined_at < seen_from
        )
        candidates = speller.afford(nearest_first)
        slips = [candidate for candidate in candidates if _is_slip(name, candidate)]
        for slip in slips:
            self.want(slip)
        if not slips:
            self.lose_read(position)
        return bool(slips), suggestion(name, slips or candidates)

    def lose_read(self, position: int) -> None:
        for scope, seen_from in self.seen_from(position):
            scope.lost_read = max(seen_from, scope.lost_read or 0)


def _is_slip(written: str, meant: str) -> bool:
    """Whether one name is surely a misspelling of the other, and not its sibling in a numbered series."""
    shorter, longer = sorted((printable(written).lower(), printable(meant).lower()), key=len)
    if len(longer) < 4 or (len(longer) - len(shorter) > 1 and not longer.startswith(shorter)):
        return False
    start = _shared_length(shorter, longer)
    end = _shared_length(shorter[start:][::-1], longer[start:][::-1])
    removed, added = shorter[start : len(shorter) - end], longer[start : len(longer) - end]
    if not (removed + added).strip("0123456789_"):
        return shorter == longer
    is_swap = len(added) == 2 and added == removed[::-1]
    has_suffix = start == len(shorter) >= 4
    return len(added) == 1 or is_swap or has_suffix


def _shared_length(shorter: str, longer: str) -> int:
    return next((index for index, char in enumerate(shorter) if char != longer[index]), len(shorter))


# Values that are defined too late


def check_order(scope: Namespace, report: Report) -> None:
    """Take the misses that the body's later nodes define out of `scope.misses`, and report them."""
    misses, scope.misses = scope.misses, []
    early: list[tuple[int, Miss]] = []
    for position, miss in misses:
        is_early = scope.defined_at(miss.name) is not None and not miss.is_output
        (early if is_early else scope.misses).append((position, miss))
    if not early:
        return

    knot_of = _report_cycles(scope, early, report)
    unsorted = [
        miss
        for position, miss in early
        if position not in knot_of or knot_of[position] != knot_of.get(scope.definitions[miss.name])
    ]
    if unsorted:
        # One sort cures them all, so they are one finding.
        first = unsorted[0]
        reader = first.origin.node(first.position)
        around = "" if first.origin is scope else " of a graph around it"
        where = f"node[{scope.definitions[first.name]}]{around}"
        more = f" That is the first of {counted(len(unsorted), 'such read')}." if unsorted[1:] else ""
        message = f"{reader} reads {quoted(first.name)} before {where} defines it.{more}"
        report.add(codes.OUT_OF_ORDER, reader.place, f"{message} The nodes need sorting.")


def _report_cycles(scope: Namespace, early: list[tuple[int, Miss]], report: Report) -> dict[int, int]:
    """Return the first node of its knot for each node that is in one."""
    reads = [list(names) for names in scope.flow.reads]
    for position, miss in early:
        reads[position].append(miss.name)  # A default graph reads too, and is no part of the node.
    feeds: list[dict[int, str]] = [{} for _ in reads]
    for reader, names in enumerate(reads):
        for name in names:
            if (producer := scope.definitions.get(name, GIVEN)) != GIVEN:
                feeds[producer][reader] = name

    knot_of: dict[int, int] = {}
    for knot in sorted(knots(feeds), key=min):
        first = min(knot)
        knot_of.update(dict.fromkeys(knot, first))
        cycle = shortest_cycle(first, knot, feeds)
        values = [feeds[source][target] for source, target in zip(cycle, [*cycle[1:], first], strict=True)]
        node, route = scope.node(first), describe_cycle([quoted(name) for name in values])
        report.add(codes.CYCLE, node.place, f"{node} depends on its own result, in a cycle: {route}.")
        scope.lose_read(max(knot))
    return knot_of


# Values that no scope around the reader defines, at any point


def check_undefined(tops: list[Namespace], report: Report) -> None:
    """Report the misses that the walks have left, each name of each walk once."""
    if not any(top.misses for top in tops):
        return
    # Functions are left out, since they share names by chance.
    graphs = (scope.body for top in tops for scope in top.walk() if isinstance(scope.body, GraphProto))
    homes = {name: graph for graph in graphs for name in defined_names(graph)}
    for top in tops:
        by_name: dict[str, list[Miss]] = {}
        for _, miss in top.misses:
            by_name.setdefault(miss.name, []).append(miss)
        top.missing.update(by_name)
        for name, misses in by_name.items():
            if _follows_lost_name(misses[0]):
                continue
            is_elsewhere, cause = _explain(misses[0], homes, report.speller)
            for miss in misses:
                kind, place, subject = _describe(miss, is_elsewhere)
                report.add(kind, place, f"{subject} {quoted(name)}, {cause}", group=(top, name))


def _follows_lost_name(miss: Miss) -> bool:
    """Whether a definition whose fault has been reported was probably meant to have this name."""
    # Exporters name a value after its node, as in "/layer/Add_output_0".
    producer = printable(miss.name).rpartition("_output_")[0]
    for scope, position in miss.origin.seen_from(miss.position):
        if producer and producer in scope.redefining_nodes:
            return True
        if scope.lost_names and scope.lost_names[0] < position:
            del scope.lost_names[0]
            return True
        if min(position, len(scope.body.node)) - 1 in scope.redefining_nodes:
            return True
    return False


def _explain(miss: Miss, homes: Mapping[str, Body], speller: Speller) -> tuple[bool, str]:
    """Whether the name is one of another graph, and the words that say what is wrong."""
    name, scope = miss.name, miss.origin
    if scope.parent and scope.parent.sees(name):
        scope.parent.want(name)
        scope.lose_read(miss.position)
        return True, "which belongs to a graph around it. Pass it through an Identity node."
    is_misspelt, hint = scope.guess(name, miss.position, speller)
    if not is_misspelt and name in homes:
        return True, f"which only {describe_body(homes[name])} defines, out of its sight."
    return False, f"which nothing defines.{hint}"


def _describe(miss: Miss, is_elsewhere: bool) -> tuple[Kind, Place, str]:
    scope = miss.origin
    if not miss.is_output:
        node = scope.node(miss.position)
        return codes.OUT_OF_SCOPE if is_elsewhere else codes.UNDEFINED_VALUE, node.place, f"{node} reads"
    if isinstance(scope.body, FunctionProto):
        kind = codes.FUNCTION_OUTPUT_OUT_OF_SCOPE if is_elsewhere else codes.UNDEFINED_FUNCTION_OUTPUT
        return kind, scope.place(), f"{scope.title} has the output"
    kind = codes.OUTPUT_OUT_OF_SCOPE if is_elsewhere else codes.UNDEFINED_OUTPUT
    return kind, scope.place("output", miss.position - len(scope.body.node)), f"{scope.title} has the output"


# Values that no output needs


def check_liveness(scope: Namespace, report: Report) -> None:
    """What an error has cut off is not reported again."""
    wanted = scope.wanted.union(scope.outputs)
    _report_dead_nodes(scope, wanted, report)
    if not isinstance(scope.body, GraphProto) or scope.lost_read is not None:
        return

    def is_unused(name: str, field: str, index: int) -> bool:
        is_used = name in wanted or scope.links.is_read(name)
        return not is_used and not report.is_broken(scope.place(field, index))

    dense = len(scope.body.initializer)
    for position, name in enumerate(initializer_names(scope.body)):
        item = ("initializer", position) if position < dense else ("sparse_initializer", position - dense)
        if is_unused(name, *item):
            report.add(
                codes.UNUSED_INITIALIZER, scope.place(*item), f"Initializer {quoted(name)} is never read."
            )
        wanted.add(name)
    if scope.is_main:  # The inputs of a subgraph are fixed by its operator.
        for index, value in enumerate(scope.body.input):
            if is_unused(value.name, "input", index):
                message = f"Input {quoted(value.name)} is never read."
                report.add(codes.UNUSED_INPUT, scope.place("input", index), message)


def _report_dead_nodes(scope: Namespace, wanted: set[str], report: Report) -> None:
    """Each dead end is one finding, whatever leads up to it."""
    # A node with no outputs can only be there for its effect.
    ends = [node for node in map(scope.node, scope.links.unread(wanted)) if any(node.outputs)]
    if not ends:
        return
    flow = scope.flow
    _, accounted = flow.upstream(scope.outputs)
    for node in ends:
        feeders, met = flow.upstream(flow.reads[node.index], given=accounted)
        accounted |= met
        if node.index >= (scope.lost_read or 0) and not report.is_broken(node.place):
            more = f" That leaves {counted(len(feeders), 'node')} before it dead too." if feeders else ""
            report.add(codes.DEAD_NODE, node.place, f"{node} is dead: no output needs it.{more}")
