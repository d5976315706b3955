"""Rules for local functions: their imports, signatures and defaults, and how they call each other."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from onnxkit._graph import attribute_graphs, callee_key, describe_cycle, function_key, knots, shortest_cycle
from onnxkit._operators import find_schema
from onnxkit._proto import AttributeProto, FunctionProto, ModelProto, NodeProto
from onnxkit._validation import codes
from onnxkit._validation.findings import Context, Report
from onnxkit._validation.graph import walk_function, walk_graph
from onnxkit._validation.model import read_imports
from onnxkit._validation.names import Namespace
from onnxkit._validation.nodes import check_attribute, describe_domain, referred_attributes
from onnxkit._wire import find_all, rows
from onnxkit._wording import printable, quoted


def check_functions(model: ModelProto, context: Context) -> list[Namespace]:
    """Check each function, and return the scope of each."""
    functions, shared = list(model.functions), dict(context.opsets)
    scopes = [
        Namespace(function, model, step=f"functions[{index}]") for index, function in enumerate(functions)
    ]
    for function, scope in zip(functions, scopes, strict=True):
        check_function(function, scope, shared, context)
    _check_calls(functions, scopes, context.report)
    return scopes


def check_function(
    function: FunctionProto, scope: Namespace, shared: dict[str, int | None], context: Context
) -> None:
    """`shared` has the model's imports. The first function to import another domain adds it."""
    report = context.report
    opsets = read_imports(function, scope, report)
    if [domain for domain, version in opsets.items() if shared.setdefault(domain, version) != version]:
        _check_compatible(function, scope, opsets, shared, report)
    if not function.name:
        report.add(codes.EMPTY_FIELD, scope.place(), "The function has no name.")
    if not function.HasField("domain"):
        report.add(codes.MISSING_FIELD, scope.place(), f"{scope.title} has no domain.")
    attributes = [*function.attribute, *(default.name for default in function.attribute_proto)]
    for noun, names in (("output", function.output), ("attribute", attributes)):
        for name in _repeated(names):
            message = f"{scope.title} has the {noun} {quoted(name)} more than once."
            report.add(codes.INVALID_FUNCTION, scope.place(), message)
            scope.lose_read(len(function.node))

    context = context._replace(opsets=opsets, function=function)
    parameters: dict[str, AttributeProto | None] = dict.fromkeys(function.attribute)
    for index, default in enumerate(function.attribute_proto):
        place = scope.place("attribute_proto", index)
        sound = check_attribute(default, scope.title, place, None, context, declared=True)
        parameters[default.name] = default if sound else None
    walk_function(function, scope, context._replace(parameters=parameters))
    if function.attribute_proto:
        _walk_unused_defaults(function, context)


def _check_compatible(
    function: FunctionProto,
    scope: Namespace,
    own: Mapping[str, int | None],
    shared: Mapping[str, int | None],
    report: Report,
) -> None:
    """A function may import another version than its model, if its operators are the same in both."""
    direct = set(rows(function.node, "domain", "op_type"))
    calls = dict.fromkeys((node.domain, node.op_type) for node in find_all(function, NodeProto))
    for domain, op_type in calls:
        version, other = own.get(domain), shared.get(domain)
        if version is None or other is None:
            continue
        schema = find_schema(op_type, version, domain)
        if schema is not None and schema is not find_schema(op_type, other, domain):
            message = (
                f"Function {quoted(function.name)} imports version {version} of {describe_domain(domain)} "
                f"and the model has {other}, but {printable(op_type)} differs between the two."
            )
            kind = codes.FUNCTION_DIFFERS if (domain, op_type) in direct else codes.FUNCTION_SUBGRAPH_DIFFERS
            report.add(kind, scope.place(), message, group=(domain, version))


def _check_calls(functions: Sequence[FunctionProto], scopes: Sequence[Namespace], report: Report) -> None:
    """No two functions have one name, and none calls itself."""
    positions: dict[object, int] = {}
    for position, function in enumerate(functions):
        first = positions.setdefault(function_key(function), position)
        if first != position:
            message = (
                f"Function {quoted(function.name)} has the domain, name and overload of functions[{first}]."
            )
            report.add(codes.INVALID_FUNCTION, scopes[position].place(), message)
    calls = [
        {positions[key] for key in map(callee_key, find_all(function, NodeProto)) if key in positions}
        for function in functions
    ]
    for knot in knots(calls):
        names = [quoted(functions[position].name) for position in shortest_cycle(min(knot), knot, calls)]
        message = f"Function {names[0]} calls itself: {describe_cycle(names)}."
        report.add(codes.RECURSIVE_FUNCTION, scopes[min(knot)].place(), message)


def _walk_unused_defaults(function: FunctionProto, context: Context) -> None:
    """The others are walked where they are referred to. These have no place, so they may read anything."""
    referred = set(referred_attributes(function))
    for default in function.attribute_proto:
        if default.name not in referred:
            for graph in attribute_graphs(default):
                walk_graph(graph, Namespace(graph), context)


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
