"""Rules for training graphs and their bindings."""

from collections.abc import Collection, Iterable

from onnxkit._graph import initializer_names, output_names
from onnxkit._proto import ModelProto, StringStringEntryProto
from onnxkit._validation import codes
from onnxkit._validation.bodies import walk_graph
from onnxkit._validation.context import Context
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.report import Report
from onnxkit._wire import present_fields
from onnxkit._wording import quoted


def check_training(model: ModelProto, main: Namespace, context: Context) -> list[Namespace]:
    """Check each training step, and return the scopes of its graphs."""
    report = context.report
    scopes = []
    updated: set[str] = set()
    for step in model.training_info:
        # The algorithm runs as a continuation of the main graph.
        algorithm = Namespace(step.algorithm, main, len(model.graph.node))
        for graph, scope in (
            (step.initialization, Namespace(step.initialization)),
            (step.algorithm, algorithm),
        ):
            if present_fields(graph):
                walk_graph(graph, scope, context)
                scopes.append(scope)
        algorithm.misses = [
            (position, miss) for position, miss in algorithm.misses if miss.name not in main.defined
        ]
        main.wanted.update(output_names(step.algorithm))
        for value in step.initialization.input:
            message = f"The initialization graph has the input {quoted(value.name)}, but may have none."
            report.add(codes.INVALID_TRAINING, value, message)

        variables = dict.fromkeys(initializer_names(model.graph) + initializer_names(step.algorithm))
        initial = dict.fromkeys(output_names(step.initialization))
        results = dict.fromkeys(output_names(step.algorithm) + output_names(model.graph))
        _check_bindings(step.initialization_binding, variables, initial, set(), report)
        _check_bindings(step.update_binding, variables, results, updated, report)
        bound = [binding.key for binding in (*step.initialization_binding, *step.update_binding)]
        main.wanted.update(bound)
        algorithm.wanted.update(bound)
    return scopes


def _check_bindings(
    bindings: Iterable[StringStringEntryProto],
    variables: Collection[str],
    outputs: Collection[str],
    assigned: set[str],
    report: Report,
) -> None:
    for binding in bindings:
        key, value = binding.key, binding.value
        if key not in variables:
            fault = "an initializer of neither the main graph nor the algorithm." + report.speller.hint(
                key, variables
            )
            report.add(
                codes.INVALID_TRAINING, binding, f"A binding assigns to {quoted(key)}, which is {fault}"
            )
        elif key in assigned:
            report.add(codes.INVALID_TRAINING, binding, f"More than one binding assigns to {quoted(key)}.")
        assigned.add(key)
        if value not in outputs:
            message = (
                f"The binding of {quoted(key)} takes {quoted(value)}, which is not an output of its step."
            )
            report.add(codes.INVALID_TRAINING, binding, message + report.speller.hint(value, outputs))
