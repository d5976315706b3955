"""The one walk over graphs and function bodies, which checks each call and each definition once."""

from collections.abc import Iterator
from operator import itemgetter
from typing import cast

from onnxkit._graph import Node, Place, attribute_graphs
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import FunctionProto, GraphProto
from onnxkit._validation import codes
from onnxkit._validation.findings import Context, Report
from onnxkit._validation.names import GIVEN, Miss, Namespace, check_order
from onnxkit._validation.nodes import check_node
from onnxkit._validation.tensors import check_declaration, check_sparse_tensor, check_tensor
from onnxkit._wire import first_alike, path_of, repeats
from onnxkit._wording import quoted


def walk_graph(graph: GraphProto, scope: Namespace, context: Context, *, main: bool = False) -> None:
    """Check a graph. The reads that it cannot satisfy are left in `scope.misses`."""
    if not graph.name:
        context.report.add(codes.EMPTY_FIELD, scope.place(), "The graph has no name.")
    for index, value in enumerate(graph.input):
        place = scope.place("input", index)
        if _define_given(value.name, "input", place, scope, context.report):
            check_declaration(value, "Input", place, context, complete=main)
    _define_initializers(graph, scope, context)
    _walk_nodes(scope, context)
    for index, value in enumerate(graph.output):
        place = scope.place("output", index)
        if value.name:
            check_declaration(value, "Output", place, context, complete=main)
            _read_output(value.name, index, scope)
        else:
            context.report.add(codes.EMPTY_FIELD, place, f"{scope.title} has an output with no name.")
            scope.lose_read(len(graph.node))
    _check_value_infos(scope, context)


def walk_function(function: FunctionProto, scope: Namespace, context: Context) -> None:
    """Check a function's body, as `walk_graph` does a graph."""
    for name in function.input:
        if name in scope.given:
            message = f"{scope.title} has the input {quoted(name)} more than once."
            context.report.add(codes.DUPLICATE_VALUE, scope.place(), message)
            scope.lost_names.append(GIVEN)
        scope.given[name] = None
    scope.given.pop("", None)
    _walk_nodes(scope, context)
    for index, name in enumerate(function.output):
        _read_output(name, index, scope)
    _check_value_infos(scope, context)


def check_node_names(scope: Namespace, report: Report) -> None:
    """onnxruntime refuses two nodes of one name, but it turns Constant nodes into initializers first."""
    namesakes: dict[int, list[int]] = {}
    for first, position in repeats(scope.body.node, "name"):
        namesakes.setdefault(first, [first]).append(position)
    for positions in namesakes.values():
        nodes = sorted(map(scope.node, positions), key=lambda node: node.is_op("Constant"))
        for node in nodes[1:]:
            if not report.is_broken(node.place):
                message = f"{node} has the same name as node[{nodes[0].index}]."
                if node.is_op("Constant"):
                    report.add(codes.TOLERATED, node.place, message, group="names of constants")
                else:
                    report.add(codes.DUPLICATE_NODE_NAME, node.place, message, group=nodes[0])


def _define_initializers(graph: GraphProto, scope: Namespace, context: Context) -> None:
    inputs = set(scope.given)

    def define(name: str, place: Place) -> None:
        if name in inputs:
            inputs.remove(name)  # One initializer may give an input its default.
        else:
            _define_given(name, "initializer", place, scope, context.report)

    # A thorough check lists these with all else that is newer than the IR version.
    must_be_inputs = context.ir_version < CONSTANTS_ARE_INPUTS_BELOW and not context.thorough
    for index, tensor in enumerate(graph.initializer):
        place = scope.place("initializer", index)
        if must_be_inputs and tensor.name not in inputs:
            fault = f"is not a graph input, as it must be before IR version {CONSTANTS_ARE_INPUTS_BELOW}"
            message = f"Initializer {quoted(tensor.name)} {fault}."
            context.report.add(codes.INITIALIZER_IS_NO_INPUT, place, message)
        define(tensor.name, place)
        check_tensor(tensor, place, context)
    for index, sparse in enumerate(graph.sparse_initializer):
        place = scope.place("sparse_initializer", index)
        if sparse.HasField("values"):
            define(sparse.values.name, place)
        else:
            scope.lost_names.append(GIVEN)
        check_sparse_tensor(sparse, place, context)


def _define_given(name: str, noun: str, place: Place, scope: Namespace, report: Report) -> bool:
    """Return whether the name is a new one."""
    if not name:
        report.add(codes.EMPTY_FIELD, place, f"{scope.title} has an {noun} with no name.")
        scope.lost_names.append(GIVEN)
        return False
    if name in scope.given:
        report.add(
            codes.DUPLICATE_VALUE, place, f"{scope.title} has more than one {noun} named {quoted(name)}."
        )
        return False
    if owner := scope.outer_owner(name):
        message = f"The {noun} {quoted(name)} hides a value of the same name in a graph around it."
        report.add(codes.TOLERATED, place, message)
        owner.wanted.add(name)
    scope.given[name] = None
    return True


def _walk_nodes(scope: Namespace, context: Context) -> None:
    """The links and the calls are compiled indexes, so only a node that is new or at fault is opened."""
    for position, name in scope.links.early_reads(scope.given):
        if owner := scope.outer_owner(name):
            owner.wanted.add(name)
        else:
            scope.misses.append((position, Miss(name, scope, position)))
    _check_definitions(scope, context.report)

    unique = {first for first in dict.fromkeys(scope.calls) if not _check_call(scope, first, context)}
    if unique:
        for position, first in enumerate(scope.calls):
            if first in unique and first != position:
                _check_call(scope, position, context)
    scope.lost_names.sort()
    if scope.misses:
        scope.misses.sort(key=itemgetter(0))
        check_order(scope, context.report)


def _check_definitions(scope: Namespace, report: Report) -> None:
    def report_again(position: int, name: str, first: str) -> None:
        node = scope.node(position)
        message = f"{node} defines {quoted(name)}, which {first} already defines."
        report.add(codes.DUPLICATE_VALUE, node.place, message)
        scope.redefining_nodes.update((position, node.proto.name))

    if scope.parent:
        for name, position in scope.definitions.items():
            if position != GIVEN and scope.outer_owner(name):
                report_again(position, name, "a graph around it")
    for position, name in scope.links.second_writes(scope.given):
        earlier = scope.definitions[name]
        words = {GIVEN: "an input or initializer", position: "the same node"}
        report_again(position, name, words.get(earlier, f"node[{earlier}]"))


def _check_call(scope: Namespace, position: int, context: Context) -> bool:
    """Return whether a node that makes the same call needs no look of its own."""
    node, report = scope.node(position), context.report
    faults_before, errors_before = report.size, report.errors
    if not check_node(node.proto, node.place, context):
        scope.lose_read(position)
    at_fault = report.size > faults_before
    if report.errors > errors_before and not any(node.outputs):
        scope.lost_names.append(position)
    for inner, inner_context in _graphs_of(node, scope, context):
        walk_graph(cast("GraphProto", inner.body), inner, inner_context)
        scope.misses += [(position, miss) for _, miss in inner.misses]
        scope.wanted.update(miss.name for _, miss in inner.misses)
    return not at_fault and position not in scope.children


def _graphs_of(node: Node, scope: Namespace, context: Context) -> Iterator[tuple[Namespace, Context]]:
    """The node's own graphs, and the defaults that its references stand for."""
    for inner in scope.held_by(node).values():
        yield inner, context.nested
    if context.parameters:
        for attribute in node.proto.attribute:
            default = context.parameters.get(attribute.ref_attr_name)
            if attribute.ref_attr_name and default is not None:
                for graph in attribute_graphs(default):
                    inner = Namespace(graph, scope.model, node, path_of(graph))
                    inner.path = inner.step  # A default stands in the function, whichever node uses it.
                    yield inner, context.nested._replace(parameters=None)


def _read_output(name: str, index: int, scope: Namespace) -> None:
    if scope.defined_at(name) is None:
        position = len(scope.body.node) + index
        scope.misses.append((position, Miss(name, scope, position)))


def _check_value_infos(scope: Namespace, context: Context) -> None:
    declarations, faulty = scope.body.value_info, set()
    for index, first in enumerate(first_alike(declarations, "type")):
        if first == index or first in faulty:
            faults_before = context.report.size
            place = scope.place("value_info", index)
            check_declaration(declarations[index], "Value", place, context, complete=False)
            if context.report.size > faults_before:
                faulty.add(index)
