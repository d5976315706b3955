"""The lowest precision of each layer that keeps the outputs within an error.

The errors of different layers are nearly independent, so their squares add up. Each is measured alone,
and the steps up in precision are ranked by the error that they remove for a byte. How many of those steps
are needed is then measured on the whole model.
"""

from __future__ import annotations

import bisect
import copy
import heapq
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from onnxkit._editing.shrink import HALVES, Key, Ranges, Record, Shrinker
from onnxkit._proto import ModelProto
from onnxkit._running import Inputs, Request, Runner, Trial, converted, relative_error, trials
from onnxkit._shapes import input_values
from onnxkit._shrinking.ranges import measure_ranges
from onnxkit._tensors import Array, np
from onnxkit.errors import EditError, RunError

Levels: TypeAlias = Mapping[Key, int]
"""Each layer's place on its ladder."""

_GENERATED_SETS = 16
_RANKING_SETS = 4
_HELD_BACK = 4  # One set in so many.
_RUINED = 1e3  # The error that stands for NaN, or for another shape.


class Outcome(NamedTuple):
    record: Record
    error: float | None
    unseen_error: float | None


def shrink_by_running(shrinker: Shrinker, inputs: Inputs | None, max_error: float | None) -> Outcome:
    """Convert the shrinker's model."""
    request = shrinker.request
    needs_ranges = request.activations or (request.to in HALVES and not request.weights_only)
    sets = _input_sets(shrinker.model, inputs, split=max_error is not None)
    if max_error is None:
        seen, unseen = (sets, []) if needs_ranges else ([], sets)
    else:
        count = len(sets) - max(len(sets) // _HELD_BACK, len(sets) > 1)
        seen, unseen = sets[:count], sets[count:]
    search = _Search(shrinker, measure_ranges(shrinker.model, seen) if needs_ranges else {})
    levels: Levels = dict.fromkeys(shrinker.ladders, 0)
    if max_error is not None:
        levels = search.within(max_error, seen)
    errors = search.errors(levels, unseen)
    # A set on which the limit does not hold joins the search, and so no longer counts as unseen.
    while max_error is not None and max(errors, default=0) > max_error:
        seen.append(unseen.pop(errors.index(max(errors))))
        search.ranges = measure_ranges(shrinker.model, seen) if needs_ranges else {}
        levels = search.within(max_error, seen)
        errors = search.errors(levels, unseen)
    error = max(search.errors(levels, seen), default=None)
    record = shrinker.apply(shrinker.model, search.types(levels), search.ranges)
    return Outcome(record, error, max(errors, default=None))


def _input_sets(model: ModelProto, inputs: Inputs | None, *, split: bool) -> list[Trial]:
    runner = Runner(model)
    sets = [trial for trial in trials(runner, Request(inputs), _GENERATED_SETS) if not trial.is_superseded]
    if split and len(sets) == 1 and len(parts := list(_batches(model, sets[0]))) > 1:
        try:
            return list(trials(runner, Request(parts)))
        except RunError:
            return sets  # The first axis is no batch after all.
    return sets


def _batches(model: ModelProto, trial: Trial) -> Iterator[dict[str, Array]]:
    """The parts of a lone input set along a first axis that is open and equally long in all inputs."""
    ports = input_values(model.graph)
    if all(ports[name].kind == "tensor" and ports[name].dims for name in trial.feeds):
        lengths = {len(array) for array in trial.feeds.values()}
        if len(lengths) == 1 and not any(isinstance(ports[name].shape[0], int) for name in trial.feeds):
            count = min(*lengths, _GENERATED_SETS)
            parts = {name: np.array_split(array, count or 1) for name, array in trial.feeds.items()}
            yield from ({name: parts[name][number] for name in parts} for number in range(count))


class _Search:
    def __init__(self, shrinker: Shrinker, ranges: Ranges) -> None:
        self._shrinker, self.ranges = shrinker, ranges
        self._ladders = shrinker.ladders
        self._highest = {key: len(ladder) - 1 for key, ladder in self._ladders.items()}
        self._raises: list[tuple[Key, int]] | None = None

    def types(self, levels: Levels) -> dict[Key, str]:
        return {key: name for key, level in levels.items() if (name := self._ladders[key][level].type)}

    def errors(self, levels: Levels, sets: Sequence[Trial]) -> list[float]:
        """On each set, the worse of the model as it is written and as onnxruntime rewrites it.

        The kernels that it makes of quantized weights round the activations too.
        """
        if not sets:
            return []
        model = self._built(levels)
        ways = [False] if self._shrinker.request.to in HALVES else [False, True]
        found = [_errors(Runner(model, "the result", optimize=way), sets) for way in ways]
        return [max(errors) for errors in zip(*found, strict=True)]

    def within(self, max_error: float, sets: Sequence[Trial]) -> Levels:
        def fits(levels: Levels) -> bool:
            return _expected_worst(self.errors(levels, sets)) <= max_error

        if fits(lowest := dict.fromkeys(self._ladders, 0)):
            return lowest
        raises = self._ranked_raises(sets[:_RANKING_SETS])
        count = bisect.bisect_left(
            range(len(raises) + 1), True, lo=1, key=lambda n: fits(lowest | dict(raises[:n]))
        )
        levels = lowest | dict(raises[:count])
        if count >= len(raises) and (count > len(raises) or levels == self._highest):
            raise self._refusal(max_error, lowest | dict(raises[:-1]), sets)
        # The last step may have been a large one, and have made small ones before it needless.
        while count > 1 and raises[count - 2][0] != raises[count - 1][0]:
            fewer = [*raises[: count - 2], raises[count - 1]]
            if not fits(lowest | dict(fewer)):
                break
            raises, count = fewer, count - 1
        return lowest | dict(raises[:count])

    def _refusal(self, max_error: float, levels: Levels, sets: Sequence[Trial]) -> EditError:
        least = _expected_worst(self.errors(levels, sets))
        found = f"must be expected to reach {least:.2g}" if least < _RUINED else "is NaN, or in another shape"
        return EditError(
            f"The error cannot be kept within {max_error:g}. "
            f"With only the least sensitive layer made smaller, it {found}."
        )

    def _ranked_raises(self, sets: Sequence[Trial]) -> list[tuple[Key, int]]:
        """Each step of each layer up its ladder, the most rewarding first."""
        if self._raises is None:
            floor = self._square(self._highest, sets)
            ranked = [list(self._steps_of(key, floor, sets)) for key in self._ladders]
            self._raises = [(key, level) for _, key, level in heapq.merge(*ranked, key=lambda step: -step[0])]
        return self._raises

    def _steps_of(self, key: Key, floor: float, sets: Sequence[Trial]) -> Iterator[tuple[float, Key, int]]:
        ladder = self._ladders[key]
        squares = [
            max(self._square(self._highest | {key: level}, sets) - floor, 0)
            for level in range(len(ladder) - 1)
        ] + [0]
        level = 0
        while level < len(ladder) - 1:
            # Where the next type is as bad as this one, the step goes past it.
            gain, higher = max(
                (
                    (squares[level] - squares[other]) / max(ladder[other].bytes - ladder[level].bytes, 1),
                    -other,
                )
                for other in range(level + 1, len(ladder))
            )
            level = -higher
            yield gain, key, level

    def _square(self, levels: Levels, sets: Sequence[Trial]) -> float:
        errors = _errors(Runner(self._built(levels), "the result", lend=True), sets)
        return statistics.fmean(min(error, _RUINED) ** 2 for error in errors)

    def _built(self, levels: Levels) -> ModelProto:
        model = copy.copy(self._shrinker.model)
        self._shrinker.apply(model, self.types(levels), self.ranges)
        return model


def _errors(runner: Runner, sets: Sequence[Trial]) -> list[float]:
    ports = input_values(runner.model.graph)
    runner.load()
    errors = []
    for trial in sets:
        try:
            outputs = runner.run({name: converted(value, ports[name]) for name, value in trial.feeds.items()})
        except RunError:  # A rounded value may have become a size or an index.
            errors.append(math.inf)
        else:
            errors.append(relative_error(trial.outputs, outputs))
    return errors


def _expected_worst(errors: Sequence[float]) -> float:
    """The worst of some errors, with room for inputs like these that were not tried."""
    worst = max(errors)
    if len(errors) < 3 or worst >= _RUINED:
        return worst * 1.25
    return max(worst * 1.05, statistics.fmean(errors) + 3 * statistics.stdev(errors))
