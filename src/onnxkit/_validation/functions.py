"""Rules for local functions: their signatures, their defaults, and how they call each other."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from onnxkit._graph import attribute_graphs, callee_key, describe_cycle, function_key, knots, shortest_cycle
from onnxkit._proto import AttributeProto, FunctionProto, NodeProto
from onnxkit._validation import codes
from onnxkit._validation.attributes import check_attribute, referred_attributes
from onnxkit._validation.bodies import walk_function, walk_graph
from onnxkit._validation.context import Context
from onnxkit._validation.imports import check_compatible, read_imports
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.report import Report
from onnxkit._wire import find_all
from onnxkit._wording import quoted


def check_functions(functions: Sequence[FunctionProto], context: Context) -> list[Namespace]:
    """Check each function, and return the scope of each."""
    shared = dict(context.opsets)
    scopes = []
    for function in functions:
        opsets = read_imports(function, context.report)
        shared = opsets | shared  # The first function to import a domain speaks for the model.
        if context.options.opset_compatibility:
            check_compatible(function, opsets, shared, context.report)
        scopes.append(_check_function(function, replace(context, opsets=opsets, function=function)))
    return scopes


def check_calls(functions: Sequence[FunctionProto], report: Report) -> None:
    """No two functions have one name, and none calls itself."""
    positions: dict[object, int] = {}
    for position, function in enumerate(functions):
        first = positions.setdefault(function_key(function), position)
        if first != position:
            message = (
                f"Function {quoted(function.name)} has the domain, name and overload of functions[{first}]."
            )
            report.add(codes.INVALID_FUNCTION, function, message)
    calls = [
        {positions[key] for key in map(callee_key, find_all(function, NodeProto)) if key in positions}
        for function in functions
    ]
    for knot in knots(calls):
        cycle = [functions[position] for position in shortest_cycle(min(knot), knot, calls)]
        route = describe_cycle([quoted(function.name) for function in cycle])
        report.add(
            codes.RECURSIVE_FUNCTION, cycle[0], f"Function {quoted(cycle[0].name)} calls itself: {route}."
        )


def _check_function(function: FunctionProto, context: Context) -> Namespace:
    scope, report = Namespace(function), context.report
    if not function.name:
        report.add(codes.EMPTY_FIELD, function, "The function has no name.")
    if not function.HasField("domain"):
        report.add(codes.MISSING_FIELD, function, f"{scope.title} has no domain.")
    attributes = [*function.attribute, *(default.name for default in function.attribute_proto)]
    for noun, names in (("output", function.output), ("attribute", attributes)):
        for name in _repeated(names):
            message = f"{scope.title} has the {noun} {quoted(name)} more than once."
            report.add(codes.INVALID_FUNCTION, function, message)
            scope.lose_read(len(function.node))

    parameters: dict[str, AttributeProto | None] = dict.fromkeys(function.attribute)
    for default in function.attribute_proto:
        sound = check_attribute(default, scope.title, default, context, expected=True)
        parameters[default.name] = default if sound else None
    walk_function(function, scope, replace(context, parameters=parameters))
    _walk_unused_defaults(function, context)
    return scope


def _walk_unused_defaults(function: FunctionProto, context: Context) -> None:
    """The others are walked where they are referred to. These have no place, so they may read anything."""
    referred = set(referred_attributes(function))
    for default in function.attribute_proto:
        if default.name not in referred:
            for graph in attribute_graphs(default):
                walk_graph(graph, Namespace(graph), context)


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
