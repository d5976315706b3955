"""Where inside a model a difference, a NaN or an overflow comes from."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from onnxkit._graph import Node
from onnxkit._reports.diff import match_values
from onnxkit._running.measuring import Gap, faults_in, gap_between, kind_of
from onnxkit._running.runner import Runner
from onnxkit._running.tracing import Tracer


@dataclass(frozen=True)
class Origin:
    """The node that first gives a NaN or an infinity."""

    node: str
    """Its name, or else that of its first output."""
    op_type: str
    value: str
    model: str | None = None
    """"A" or "B", where two are compared."""


@dataclass(frozen=True)
class Layer:
    """A value of A's main graph, compared with its partner in B."""

    node: str
    """The name of the node that gives the value, or else that of its first output."""
    op_type: str
    value: str
    other_value: str
    """What B calls it."""
    max_error: float | None
    relative_error: float | None
    cosine: float | None
    added_error: float
    """How much larger the relative error is than that of the values that it is made from."""
    reason: str | None
    """Why the values differ whatever the tolerance."""


class Faults:
    """Notes which values of one run hold a NaN or an infinity."""

    def __init__(self, runner: Runner, label: str | None = None) -> None:
        self.runner, self.label = runner, label
        self.found: dict[str, set[str]] = {}
        """In the order in which they were computed."""

    def watch(self, values: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        for name, value in values:
            if kinds := faults_in(value):
                self.found[name] = kinds
            yield name, value

    def origin(self, kind: str, ends: Iterable[str], harmless: Iterable[str] = ()) -> Origin | None:
        """The first value with a "nan" or an "overflow" from which such values lead to one of `ends`."""
        faulty = self.found.keys() - harmless
        chain = _upstream(self.runner, ends, faulty.__contains__)
        name = next((name for name, kinds in self.found.items() if name in chain and kind in kinds), None)
        if name is None:
            return None
        node = _producer(self.runner, name)
        return Origin(node.label, node.op_type, name, self.label)


def trace_faults(runner: Runner, feeds: Mapping[str, Any], label: str | None = None) -> Faults:
    faults = Faults(runner, label)
    for _ in faults.watch(Tracer(runner).values(feeds)):
        pass
    return faults


class Comparison:
    """Runs two models side by side, and measures every value that has a partner."""

    def __init__(
        self,
        a: Runner,
        b: Runner,
        feeds: tuple[Mapping[str, Any], Mapping[str, Any]],
        outputs: Mapping[str, str],
    ) -> None:
        self.a, self.b = a, b
        self.faults = Faults(a, "A"), Faults(b, "B")
        matched, computed = {**match_values(a.model, b.model), **outputs}, set(b.computed)
        namesakes = set(_namesakes(b, matched))
        matched |= {name: name for name in namesakes - outputs.keys()}
        self.partners = {name: matched[name] for name in a.computed if matched.get(name) in computed}
        self.gaps: dict[str, Gap] = {}
        first = self.faults[0].watch(Tracer(a).values(feeds[0]))
        second = self.faults[1].watch(Tracer(b, [*self.partners.values(), *b.computed]).values(feeds[1]))
        for name, x, y in _side_by_side(first, second, self.partners):
            # The matcher may pair a float with its quantized form.
            if kind_of(x) == kind_of(y):
                gap = gap_between(x, y)
                if gap.relative_error is not None or name not in namesakes:
                    self.gaps[name] = gap

    def layers(self) -> list[Layer]:
        """In the order of A's nodes."""
        flow = self.a.scope.flow
        errors: dict[str, float] = {}
        layers = []
        for name in self.a.computed:
            errors[name] = before = max(
                (errors.get(n, 0.0) for n in flow.reads[flow.producer[name]]), default=0.0
            )
            if (gap := self.gaps.get(name)) is not None:
                node, errors[name] = _producer(self.a, name), gap.size
                added = gap.size - before if gap.size > before else 0.0
                figures = gap.max_error, gap.relative_error, gap.cosine, added, gap.reason or None
                layers.append(Layer(node.label, node.op_type, name, self.partners[name], *figures))
        return layers

    def suspects(self, outputs: Iterable[str], tolerance: float) -> set[str]:
        """The values from which a difference leads to the outputs without passing one that agrees.

        That leaves out what differs and does no harm, such as the two sides of a folded scale.
        """
        return _upstream(self.a, outputs, lambda n: n not in self.gaps or self.gaps[n].exceeds(tolerance))

    def origin(self, kind: str, suspects: set[str]) -> Origin | None:
        """Where a "nan" or an "overflow" that only one of the models has comes from."""
        ends = [name for name in suspects if name in self.gaps and self.gaps[name].reason]
        shared = [name for name, gap in self.gaps.items() if not gap.reason]
        first, second = self.faults
        in_second = second.origin(
            kind, map(self.partners.__getitem__, ends), map(self.partners.__getitem__, shared)
        )
        return in_second or first.origin(kind, ends, shared)

    def random_causes(self, name: str) -> list[Node]:
        """The random nodes that go into a value of A, or its partner, after the last values that agree."""
        causes = []
        for runner, end, measured in (
            (self.a, name, set(self.gaps)),
            (self.b, self.partners[name], {self.partners[value] for value in self.gaps}),
        ):
            between = _upstream(runner, [end], (set(runner.computed) - measured | {end}).__contains__)
            nodes = [_producer(runner, value) for value in between]
            causes += [random for random in runner.random_nodes if any(_runs(n, random) for n in nodes)]
        return causes


def _namesakes(b: Runner, matched: Mapping[str, str]) -> Iterator[str]:
    """A quantizer replaces a node by several, of which the first may match, and the last has its value."""
    flow = b.scope.flow
    for name in set(b.computed).difference(matched.values()):
        if name not in matched or matched[name] in flow.reads[flow.producer[name]]:
            yield name


def _runs(node: Node, inner: Node) -> bool:
    """Whether a node of the main graph is the other, holds it, or may call it."""
    if inner.scope.function is not None:
        return node.schema is None
    *_, outermost = inner.place.outward()
    return outermost.index == node.index


def _producer(runner: Runner, name: str) -> Node:
    return runner.scope.node(runner.scope.flow.producer[name])


def _upstream(runner: Runner, ends: Iterable[str], passes: Callable[[str], bool]) -> set[str]:
    """The computed values that pass a test, and lead to `ends` through such values alone."""
    flow = runner.scope.flow
    found: set[str] = set()
    pending = list(ends)
    while pending:
        name = pending.pop()
        if name not in found and name in flow.producer and passes(name):
            found.add(name)
            pending += flow.reads[flow.producer[name]]
    return found


def _side_by_side(
    first: Iterator[tuple[str, Any]], second: Iterator[tuple[str, Any]], partners: Mapping[str, str]
) -> Iterator[tuple[str, Any, Any]]:
    """Each value of the first run with its partner. The second run goes no further ahead than it must."""
    awaited = Counter(partners.values())
    early: dict[str, Any] = {}
    for name, value in first:
        if (partner := partners.get(name)) is None:
            continue
        while partner not in early and (item := next(second, None)):
            if awaited[item[0]]:
                early[item[0]] = item[1]
        if partner in early:
            awaited[partner] -= 1
            yield name, value, early[partner] if awaited[partner] else early.pop(partner)
    for _ in second:  # Its faults are still to be noted.
        pass
