"""Whether two models compute the same."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from onnxkit._graph import describe_node
from onnxkit._proto import TensorProto
from onnxkit._reports.subject import Source
from onnxkit._running.inputs import Inputs, Request, Shapes, Trial, converted, required_ports, trials
from onnxkit._running.locating import Comparison, Layer, Origin, trace_faults
from onnxkit._running.measuring import (
    Gap,
    arrays_in,
    contents_of,
    gap_between,
    incomparable,
    type_text,
    worst,
)
from onnxkit._running.runner import Runner
from onnxkit._running.session import Values, needs_older_opset
from onnxkit._shapes import input_values
from onnxkit._storage import unmaps_files
from onnxkit._wording import counted, printable, quoted
from onnxkit.errors import RunError

# By the coarsest of these types that either model has: some hundred roundings of it, or a few of a half.
_TOLERANCES = {
    TensorProto.BFLOAT16: 5e-2,
    TensorProto.FLOAT16: 1e-2,
    TensorProto.FLOAT: 1e-4,
    TensorProto.DOUBLE: 1e-9,
}


@dataclass(frozen=True)
class OutputError:
    """One output of A against B's. Each figure is the worst over the input sets."""

    name: str
    agree: bool
    max_error: float | None
    """The largest absolute difference. None where the elements cannot be set side by side."""
    relative_error: float | None
    """The Euclidean norm of the differences over that of A's output."""
    cosine: float | None
    reason: str | None
    """Why it differs whatever the tolerance: its type or shape, a NaN, unequal integers."""


@dataclass(frozen=True)
class Difference:
    """The first node of A whose value differs from its partner in B, and leads to an output that does."""

    node: str
    op_type: str
    value: str
    other_value: str
    """What B calls the value."""
    relative_error: float | None
    cause: Literal["values", "random"]
    reason: str | None


@dataclass(frozen=True)
class Verification:
    """What `verify` finds."""

    agree: bool
    tolerance: float
    inputs: tuple[str, ...]
    """Where each input set came from."""
    outputs: tuple[OutputError, ...]
    reasons: tuple[str, ...]
    """Why the models differ, apart from their outputs' values: they take other inputs, or B does not run."""
    notes: tuple[str, ...]
    """What limits the verdict, such as an output that is all zeros."""
    first_difference: Difference | None = None
    first_nan: Origin | None = None
    first_overflow: Origin | None = None
    layers: tuple[Layer, ...] = ()
    """The values that differ and lead to an output that does. Those that add the most error come first."""


@unmaps_files
def verify(
    a: Source,
    b: Source,
    inputs: Inputs | None = None,
    *,
    tolerance: float | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Shapes | None = None,
    assume: Sequence[str] = (),
    seed: int = 0,
    renames: Mapping[str, str] | None = None,
    ignore_types: bool = False,
) -> Verification:
    """Run two models, or two models' files, on the same inputs, and say whether and where they differ.

    `inputs`, `dims`, `shapes`, `assume` and `seed` are as for `make_inputs`, under A's names. `RunError`
    is raised if either model does not load, or if A does not run.

    Args:
        tolerance: The largest relative error of a float output. By default it is 1e-4, and follows the
            coarsest float type of the two models. Other outputs must be equal.
        renames: B's names for inputs and outputs of A. Others are paired by name, then by position.
        ignore_types: Whether inputs and outputs may have another width in B, such as float16 for float32.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError(f"The tolerance must be a finite number of at least 0, not {tolerance}.")
    pair = _Pair(Runner(a, "A"), Runner(b, "B"), renames or {}, ignore_types)
    tolerance = pair.default_tolerance() if tolerance is None else tolerance
    results = list(pair.results(Request(inputs, dims, shapes, assume, seed, pair.narrower), tolerance))
    outputs = tuple(_output_error(name, results, tolerance) for name in pair.a.scope.outputs)
    reasons = [*pair.reasons, *[result.failure for result in results if result.failure][:1]]
    notes = [*pair.notes, *_weak_outputs(results)]
    agree = not reasons and all(output.agree for output in outputs)
    try:
        found = pair.locate(results, outputs, tolerance) if not agree else {}
    except RunError as error:
        found = {}
        notes.append(f"The search for the first difference failed. {error}")
    labels = tuple(result.label for result in results)
    return Verification(agree, tolerance, labels, outputs, tuple(reasons), tuple(notes), **found)


@unmaps_files
def compare_layers(
    a: Source,
    b: Source,
    inputs: Inputs | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Shapes | None = None,
    assume: Sequence[str] = (),
    seed: int = 0,
) -> list[Layer]:
    """The error of every value of A's main graph that has a partner in B, in order, on the first input set.

    The arguments are those of `verify`.
    """
    pair = _Pair(Runner(a, "A"), Runner(b, "B"), {}, ignore_types=True)
    found = trials(pair.a, Request(inputs, dims, shapes, assume, seed, pair.narrower))
    return pair.compare(next(trial.feeds for trial in found if not trial.is_superseded)).layers()


_State = Literal["informative", "all NaN", "all infinite", "all zeros", "empty"]


@dataclass
class _Result:
    """Of one input set. Its inputs are kept only if they may be needed to look inside."""

    label: str
    feeds: Values | None = None
    gaps: dict[str, Gap] = field(default_factory=dict)
    states: dict[str, _State] = field(default_factory=dict)
    with_nan: set[str] = field(default_factory=set)
    failure: str = ""


class _Pair:
    """Two models, with their inputs and outputs paired."""

    def __init__(self, a: Runner, b: Runner, renames: Mapping[str, str], ignore_types: bool) -> None:
        self.a, self.b, self._ignore_types = a, b, ignore_types
        a.draw_like(b)
        b.draw_like(a)
        self.reasons: list[str] = []
        self.notes: list[str] = []
        self._ports = input_values(b.model.graph)
        self._inputs = {name: renames.get(name, name) for name in a.scope.overridable}
        self._inputs = {old: new for old, new in self._inputs.items() if new in self._ports}
        self._inputs |= _paired(list(required_ports(a)), list(required_ports(b)), renames, list(self._ports))
        self._outputs = _paired(list(a.scope.outputs), list(b.scope.outputs), renames, list(b.scope.outputs))
        self.narrower = {old: self._ports[new] for old, new in self._inputs.items()}
        self._check_inputs()
        self._check_outputs()
        for kind, pairs in (("input", self._inputs), ("output", self._outputs)):
            renamed = ((old, new) for old, new in pairs.items() if new != renames.get(old, old))
            self.notes += [f"B calls {kind} {quoted(old)} {quoted(new)}." for old, new in renamed]
        if random := a.random_nodes or b.random_nodes:
            kinds = ", ".join(sorted({printable(node.op_type) for node in random}))
            self.notes.append(f"Random operators ({kinds}) were given the same seeds in both models.")
        for label, runner in (("A", a), ("B", b)):
            if needs_older_opset(runner.model):
                self.notes.append(f"{label} has a newer opset than onnxruntime, and was converted to run.")

    def default_tolerance(self) -> float:
        types = self.a.element_types | self.b.element_types
        return next(
            (limit for code, limit in _TOLERANCES.items() if code in types), _TOLERANCES[TensorProto.FLOAT]
        )

    def results(self, request: Request, tolerance: float) -> Iterator[_Result]:
        self.b.load()
        kept = -1.0
        for trial in trials(self.a, request):
            result = self._judge(trial)
            badness = max((_badness(gap, tolerance) for gap in result.gaps.values()), default=0.0)
            if badness > kept:
                result.feeds, kept = trial.feeds, badness
            yield result

    def compare(self, feeds: Values) -> Comparison:
        self.a.unload()
        self.b.unload()
        return Comparison(self.a, self.b, (feeds, self._feeds_of_b(feeds)), self._outputs)

    def locate(
        self, results: list[_Result], outputs: Sequence[OutputError], tolerance: float
    ) -> dict[str, Any]:
        """The fields of a `Verification` that say where the models part, on the worst input set."""
        result, feeds = next((r, r.feeds) for r in reversed(results) if r.feeds is not None)
        ends = [name for name, gap in result.gaps.items() if gap.exceeds(tolerance) and name in self._outputs]
        if result.failure:
            return {}
        if not ends:
            undefined = [o.name for o in outputs if not o.agree and o.name in result.with_nan]
            if not undefined:
                return {}
            faults = trace_faults(self.a, feeds, "A")
            return {f"first_{kind}": faults.origin(kind, undefined) for kind in ("nan", "overflow")}
        comparison = self.compare(feeds)
        suspects = comparison.suspects(ends, tolerance)
        layers = [layer for layer in comparison.layers() if layer.value in suspects]
        return {
            "first_difference": _difference(comparison, layers[0]) if layers else None,
            "first_nan": comparison.origin("nan", suspects),
            "first_overflow": comparison.origin("overflow", suspects),
            "layers": tuple(sorted(layers, key=lambda layer: -layer.added_error)),
        }

    def _check_inputs(self) -> None:
        for name, port in required_ports(self.a).items():
            if name not in self._inputs:
                self.notes.append(f"B does not take the input {quoted(name)}.")
                continue
            other = self.narrower[name]
            if other.dtype != port.dtype and not self._ignore_types:
                self.reasons.append(f"The input {quoted(name)} is {port} in A and {other} in B.")
            elif sum(isinstance(d, int) for d in other.dims or ()) > sum(
                isinstance(d, int) for d in port.dims or ()
            ):
                self.notes.append(f"B takes {quoted(name)} only as {other}, and A as {port}.")
        if extra := [name for name in required_ports(self.b) if name not in self._inputs.values()]:
            self.reasons.append(f"Only B needs the input {', '.join(map(quoted, extra))}.")

    def _check_outputs(self) -> None:
        if not self.a.scope.outputs:
            self.reasons.append("A has no outputs to compare.")
        if extra := [name for name in self.b.scope.outputs if name not in self._outputs.values()]:
            self.notes.append(f"Only B gives {counted(len(extra), 'output')}, such as {quoted(extra[0])}.")
        if len(self._outputs) == len(self.a.scope.outputs):
            for old, new in self._outputs.items():
                if (before := self.a.scope.outputs[old]) != (after := self.b.scope.outputs[new]):
                    self.reasons.append(f"{quoted(old)} is output {before} of A and output {after} of B.")
                    break

    def _feeds_of_b(self, feeds: Values) -> Values:
        pairs = ((old, new) for old, new in self._inputs.items() if old in feeds)
        return {new: converted(feeds[old], self._ports[new]) for old, new in pairs}

    def _judge(self, trial: Trial) -> _Result:
        result = _Result(trial.label)
        try:
            found = self.b.run(self._feeds_of_b(trial.feeds))
        except RunError as error:
            result.failure = f"With inputs {trial.label.removeprefix('input ')}, {error}"
            result.gaps = dict.fromkeys(trial.outputs, incomparable("B does not run"))
            return result
        for name, value in trial.outputs.items():
            result.gaps[name] = self._gap(value, found, self._outputs.get(name))
            contents = contents_of(value)
            if contents.nans:
                result.with_nan.add(name)
            if not contents.elements:
                result.states[name] = "empty"
            elif contents.nans == contents.elements:
                result.states[name] = "all NaN"
            elif contents.infinities == contents.elements:
                result.states[name] = "all infinite"
            else:
                is_zero = contents.minimum == contents.maximum == 0 and not contents.infinities
                result.states[name] = "all zeros" if is_zero else "informative"
        return result

    def _gap(self, value: Any, found: Values, name: str | None) -> Gap:
        if name is None:
            return incomparable("B has no such output")
        gap = gap_between(value, found[name])
        if not (gap.reason or self._ignore_types):
            for x, y in zip(arrays_in(value), arrays_in(found[name]), strict=True):
                if x.dtype != y.dtype:
                    return gap._replace(reason=f"{type_text(x)} against {type_text(y)}")
        return gap


def _paired(old: list[str], new: list[str], renames: Mapping[str, str], known: list[str]) -> dict[str, str]:
    """By name among those that are `known`, and the rest by position if as many are left on each side."""
    pairs = {name: renames.get(name, name) for name in old if renames.get(name, name) in known}
    left, right = (
        [name for name in old if name not in pairs],
        [name for name in new if name not in pairs.values()],
    )
    pairs.update(zip(left, right, strict=True) if len(left) == len(right) else ())
    return {name: pairs[name] for name in old if name in pairs}


def _badness(gap: Gap, tolerance: float) -> float:
    return 1 + gap.size if gap.exceeds(tolerance) else 0.0


def _output_error(name: str, results: list[_Result], tolerance: float) -> OutputError:
    gap = worst(result.gaps[name] for result in results)
    states = {result.states.get(name) for result in results} - {"empty"}
    if states == {"all NaN"} and not gap.reason:
        gap = incomparable("it is all NaN in both models, so nothing can be compared")
    figures = gap.max_error, gap.relative_error, gap.cosine
    return OutputError(name, not gap.exceeds(tolerance), *figures, gap.reason or None)


def _weak_outputs(results: list[_Result]) -> Iterator[str]:
    for name in results[0].gaps:
        states = {result.states.get(name) for result in results}
        if states <= {"all infinite", "all zeros", "empty"}:
            yield f"A's {quoted(name)} is {min(map(str, states))} on these inputs, which shows little."
        elif "informative" in states and all(name in r.with_nan and not r.gaps[name].reason for r in results):
            yield f"{quoted(name)} has NaN in the same places in both models. `onnxkit run` finds its origin."


def _difference(comparison: Comparison, layer: Layer) -> Difference:
    place = layer.node, layer.op_type, layer.value, layer.other_value, layer.relative_error
    if random := comparison.random_causes(layer.value):
        reason = f"{describe_node(random[0].proto)} is random, and draws other numbers in each model"
        return Difference(*place, "random", reason)
    return Difference(*place, "values", layer.reason)
