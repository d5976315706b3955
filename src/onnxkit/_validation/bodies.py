"""The walk over graphs and function bodies, which checks each node and each definition once."""

from collections.abc import Iterator
from dataclasses import replace

from onnxkit._graph import attribute_graphs, describe_node, subgraphs
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import FunctionProto, GraphProto, Message, NodeProto
from onnxkit._validation import codes
from onnxkit._validation.context import Context
from onnxkit._validation.declarations import check_declaration
from onnxkit._validation.namespace import GIVEN, Miss, Namespace
from onnxkit._validation.nodes import check_node
from onnxkit._validation.order import check_order
from onnxkit._validation.sparse import check_sparse_tensor
from onnxkit._validation.tensors import check_tensor
from onnxkit._wire import rows
from onnxkit._wording import quoted


def walk_graph(graph: GraphProto, scope: Namespace, context: Context, *, main: bool = False) -> None:
    """Check a graph. The reads that it cannot satisfy are left in `scope.misses`."""
    if not graph.name:
        context.report.add(codes.EMPTY_FIELD, graph, "The graph has no name.")
    _define_inputs(graph, scope, context, main)
    _define_initializers(graph, scope, context)
    _walk_nodes(scope, context)
    for index, value in enumerate(graph.output):
        if value.name:
            check_declaration(value, "Output", context, complete=main)
            _read_output(value.name, index, scope)
        else:
            context.report.add(codes.EMPTY_FIELD, value, f"{scope.title} has an output with no name.")
            scope.lose_read(len(graph.node))
    _check_value_infos(graph, context)


def walk_function(function: FunctionProto, scope: Namespace, context: Context) -> None:
    """Check a function's body, as `walk_graph` does a graph."""
    for name in function.input:
        if name in scope.defined:
            message = f"{scope.title} has the input {quoted(name)} more than once."
            context.report.add(codes.DUPLICATE_VALUE, function, message)
            scope.lost_names.append(GIVEN)
        scope.defined[name] = GIVEN
    scope.defined.pop("", None)
    _walk_nodes(scope, context)
    for index, name in enumerate(function.output):
        _read_output(name, index, scope)
    _check_value_infos(function, context)


def walk_subgraph(graph: GraphProto, parent: Namespace, holder: int, context: Context) -> None:
    scope = Namespace(graph, parent, holder)
    walk_graph(graph, scope, context)
    parent.misses += [(holder, miss) for _, miss in scope.misses]


def _define_inputs(graph: GraphProto, scope: Namespace, context: Context, main: bool) -> None:
    for value in graph.input:
        if _define_given(value.name, "input", value, scope, context):
            check_declaration(value, "Input", context, complete=main)


def _define_initializers(graph: GraphProto, scope: Namespace, context: Context) -> None:
    inputs = set(scope.defined)

    def define(name: str, place: Message) -> None:
        if name in inputs:
            inputs.remove(name)  # One initializer may give an input its default.
        else:
            _define_given(name, "initializer", place, scope, context)

    # A thorough check lists these with all else that is newer than the IR version.
    must_be_inputs = context.ir_version < CONSTANTS_ARE_INPUTS_BELOW and not context.thorough
    for tensor in graph.initializer:
        if must_be_inputs and tensor.name not in inputs:
            fault = f"is not a graph input, as it must be before IR version {CONSTANTS_ARE_INPUTS_BELOW}"
            context.report.add(
                codes.NEWER_THAN_IR.rejected(), tensor, f"Initializer {quoted(tensor.name)} {fault}."
            )
        define(tensor.name, tensor)
        check_tensor(tensor, context)
    for sparse in graph.sparse_initializer:
        if sparse.HasField("values"):
            define(sparse.values.name, sparse)
        else:
            scope.lost_names.append(GIVEN)
        check_sparse_tensor(sparse, context)


def _define_given(name: str, noun: str, place: Message, scope: Namespace, context: Context) -> bool:
    """Return whether the name is a new one."""
    if not name:
        context.report.add(codes.EMPTY_FIELD, place, f"{scope.title} has an {noun} with no name.")
        scope.lost_names.append(GIVEN)
        return False
    if name in scope.defined:
        message = f"{scope.title} has more than one {noun} named {quoted(name)}."
        context.report.add(codes.DUPLICATE_VALUE, place, message)
        return False
    if owner := scope.outer_owner(name):
        message = f"The {noun} {quoted(name)} hides a value of the same name in a graph around it."
        context.report.add(codes.TOLERATED, place, message)
        owner.wanted.add(name)
    scope.defined[name] = GIVEN
    return True


def _walk_nodes(scope: Namespace, context: Context) -> None:
    # This loop is the time of a check, so it opens a node only for a call that is new or at fault.
    defined, sound_calls, nested = scope.defined, context.sound_calls, scope.parent is not None
    table = rows(scope.body.node, "input", "output", "op_type", "domain", "overload", "attribute")
    for position, (inputs, outputs, op_type, domain, overload, attributes) in enumerate(table):
        call: object = (op_type, domain, overload, attributes, len(inputs), len(outputs))
        if "" in inputs or "" in outputs:
            call = (call, *map(bool, inputs + outputs))
        for name in inputs:
            if name not in defined and name:
                scope.read_outer(name, position)
        if call not in sound_calls and _check_call(scope, position, context):
            sound_calls.add(call)
        for name in outputs:
            if name in defined or (nested and scope.outer_owner(name)):
                _report_redefinition(name, position, scope, context)
            elif name:
                defined[name] = position
    if scope.misses:
        check_order(scope, context.report)


def _check_call(scope: Namespace, position: int, context: Context) -> bool:
    """Return whether an equal node would need no second look."""
    node, report = scope.body.node[position], context.report
    faults_before, errors_before = report.size, report.errors
    if not check_node(node, context):
        scope.lose_read(position)
    at_fault = report.size > faults_before
    if report.errors > errors_before and not any(node.output):
        scope.lost_names.append(position)
    graphs = list(_graphs_of(node, context))
    for graph, inner_context in graphs:
        walk_subgraph(graph, scope, position, inner_context)
    return not at_fault and not graphs


def _graphs_of(node: NodeProto, context: Context) -> Iterator[tuple[GraphProto, Context]]:
    """The node's own graphs, and the defaults that its references stand for."""
    for graph in subgraphs(node):
        yield graph, context.nested
    if context.parameters:
        for attribute in node.attribute:
            default = context.parameters.get(attribute.ref_attr_name)
            if attribute.ref_attr_name and default is not None:
                for graph in attribute_graphs(default):
                    yield graph, replace(context.nested, parameters=None)


def _report_redefinition(name: str, position: int, scope: Namespace, context: Context) -> None:
    node = scope.body.node[position]
    earlier = scope.defined.get(name)
    if earlier is None:
        first = "a graph around it"
        scope.defined[name] = position
    elif earlier == GIVEN:
        first = "an input or initializer"
    else:
        first = "the same node" if earlier == position else f"node[{earlier}]"
    message = f"{describe_node(node)} defines {quoted(name)}, which {first} already defines."
    context.report.add(codes.DUPLICATE_VALUE, node, message)
    scope.redefining_nodes.update((position, node.name))


def _read_output(name: str, index: int, scope: Namespace) -> None:
    if name not in scope.defined:
        position = len(scope.body.node) + index
        scope.misses.append((position, Miss(name, scope, position)))


def _check_value_infos(body: GraphProto | FunctionProto, context: Context) -> None:
    sound_types: set[object] = set()
    for index, (declared,) in enumerate(rows(body.value_info, "type")):
        if declared not in sound_types:
            faults_before = context.report.size
            check_declaration(body.value_info[index], "Value", context, complete=False)
            if context.report.size == faults_before:
                sound_types.add(declared)
