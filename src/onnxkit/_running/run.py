"""One model, run once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxkit._reports.subject import Source
from onnxkit._running.inputs import Inputs, Request, Shapes, trials
from onnxkit._running.locating import Origin, trace_faults
from onnxkit._running.measuring import contents_of, type_text
from onnxkit._running.profile import Profile, profile_of
from onnxkit._running.runner import Runner
from onnxkit._running.tracing import Tracer
from onnxkit._storage import unmaps_files
from onnxkit._tensors import element_type_of, np
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import RunError


@dataclass(frozen=True)
class ValueSummary:
    """An input or an output. The range and the mean are those of its finite numbers."""

    name: str
    type: str
    """The element type of a tensor, or such as `sequence of 4`."""
    shape: tuple[int, ...] | None
    minimum: float | None
    maximum: float | None
    mean: float | None
    nans: int
    infinities: int


@dataclass(frozen=True)
class Run:
    """What `run` finds."""

    values: dict[str, Any]
    """The outputs by name: an array for a tensor, a list for a sequence and a dict for a map."""
    source: str
    """Where the inputs came from."""
    inputs: tuple[ValueSummary, ...]
    outputs: tuple[ValueSummary, ...]
    first_nan: Origin | None
    """Where the NaNs of the outputs come from."""
    first_overflow: Origin | None
    """Where the infinities come from that are in the outputs, or that lead to their NaNs."""
    profile: Profile | None


@unmaps_files
def run(
    model: Source,
    inputs: Inputs | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Shapes | None = None,
    assume: Sequence[str] = (),
    seed: int = 0,
    profile: bool = False,
) -> Run:
    """Run a model, or a model's file, on its first input set. With `profile`, time each node too.

    The other arguments are those of `make_inputs`.
    """
    runner = Runner(model)
    found = trials(runner, Request(inputs, dims, shapes, assume, seed))
    trial = next(trial for trial in found if not trial.is_superseded)
    runner.unload()
    outputs = _summaries(trial.outputs)
    nan = overflow = None
    if faulty := [output.name for output in outputs if output.nans or output.infinities]:
        faults = trace_faults(runner, trial.feeds)
        nan, overflow = faults.origin("nan", faulty), faults.origin("overflow", faulty)
    times = profile_of(runner, trial.feeds) if profile else None
    return Run(trial.outputs, trial.label, _summaries(trial.feeds), outputs, nan, overflow, times)


@unmaps_files
def trace(
    model: Source, inputs: Mapping[str, Any], names: Iterable[str] | None = None
) -> Iterator[tuple[str, Any]]:
    """The name and value of all that the main graph's nodes compute, or of `names` alone.

    The model runs a piece at a time as the iterator advances, so memory holds only what is still needed.
    `inputs` is one whole set, such as `make_inputs` gives. Constant nodes are left out.
    """
    runner = Runner(model)
    wanted = runner.computed if names is None else list(names)
    for name in sorted(set(wanted).difference(runner.computed)):
        hint = suggestion(name, runner.computed)
        raise RunError(f"No node of the main graph of {runner.name} computes {quoted(name)}.{hint}")
    return Tracer(runner, wanted).values(inputs)


def _summaries(values: Mapping[str, Any]) -> tuple[ValueSummary, ...]:
    return tuple(_summary(name, value) for name, value in values.items())


def _summary(name: str, value: Any) -> ValueSummary:
    is_tensor, found = isinstance(value, np.ndarray), contents_of(value)
    kind, shape = (element_type_of(value.dtype).name, value.shape) if is_tensor else (type_text(value), None)
    return ValueSummary(
        name, kind, shape, found.minimum, found.maximum, found.mean, found.nans, found.infinities
    )
