"""Rules for training graphs and their bindings."""

from collections.abc import Iterable
from typing import NamedTuple

from onnxkit._graph import initializer_names, output_names
from onnxkit._proto import StringStringEntryProto, TrainingInfoProto
from onnxkit._validation import codes
from onnxkit._validation.bodies import walk_graph
from onnxkit._validation.context import Context
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.report import Report
from onnxkit._wire import present_fields
from onnxkit._wording import quoted


class Step(NamedTuple):
    """A `TrainingInfoProto` with the scopes of its graphs."""

    info: TrainingInfoProto
    initialization: Namespace
    algorithm: Namespace


def walk_step(info: TrainingInfoProto, main: Namespace, context: Context) -> Step:
    """The algorithm continues the main graph, so its misses join those of `main`."""
    end = len(main.body.node)
    step = Step(info, Namespace(info.initialization), Namespace(info.algorithm, main, end))
    if present_fields(info.initialization):
        walk_graph(info.initialization, step.initialization, context)
    if present_fields(info.algorithm):
        walk_graph(info.algorithm, step.algorithm, context)
    main.misses += [(end, miss) for _, miss in step.algorithm.misses if miss.name not in main.defined]
    main.wanted.update(output_names(info.algorithm))
    for value in info.initialization.input:
        message = f"The initialization graph has the input {quoted(value.name)}, but may have none."
        context.report.add(codes.INVALID_TRAINING, value, message, group=step.initialization)
    return step


def check_bindings(steps: Iterable[Step], main: Namespace, report: Report) -> None:
    updated: set[str] = set()
    for info, initialization, algorithm in steps:
        variables = dict.fromkeys(initializer_names(main.body) + initializer_names(info.algorithm))
        _check_keys(info.initialization_binding, variables, set(), algorithm, report)
        _check_keys(info.update_binding, variables, updated, algorithm, report)
        _check_values(info.initialization_binding, [initialization], report)
        _check_values(info.update_binding, [algorithm, main], report)


def _check_keys(
    bindings: Iterable[StringStringEntryProto],
    variables: dict[str, None],
    assigned: set[str],
    algorithm: Namespace,
    report: Report,
) -> None:
    for binding in bindings:
        key = binding.key
        if key not in variables and not algorithm.is_excused(key):
            fault = "which is an initializer of neither the main graph nor the algorithm"
            message = f"A binding assigns to {quoted(key)}, {fault}.{report.speller.hint(key, variables)}"
            report.add(codes.INVALID_TRAINING, binding, message, group=("key", key))
            algorithm.lose_read(0)
        elif key in assigned:
            report.add(codes.INVALID_TRAINING, binding, f"More than one binding assigns to {quoted(key)}.")
        assigned.add(key)
        algorithm.want(key)


def _check_values(
    bindings: Iterable[StringStringEntryProto], sources: list[Namespace], report: Report
) -> None:
    outputs = dict.fromkeys(name for scope in sources for name in output_names(scope.body))
    if not all(map(sources[0].sees, outputs)):
        return  # An output is at fault, and may be the one that is meant.
    for binding in bindings:
        value = binding.value
        if value not in outputs:
            fault = f"takes {quoted(value)}, which is not an output of its step"
            message = f"The binding of {quoted(binding.key)} {fault}.{report.speller.hint(value, outputs)}"
            report.add(codes.INVALID_TRAINING, binding, message, group=("value", value))
            sources[0].want(value)
