"""Warnings about what no output needs. What an error has cut off is not reported again."""

from collections.abc import Container

from onnxkit._graph import Dataflow, describe_node, initializer_names, output_names
from onnxkit._proto import GraphProto
from onnxkit._validation import codes
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.report import Report
from onnxkit._wire import path_of
from onnxkit._wording import counted, quoted


def check_liveness(scope: Namespace, report: Report, broken: Container[str], *, main: bool) -> None:
    """`broken` holds the paths of the parts that have errors."""
    body, flow = scope.body, Dataflow(scope.body)
    used = scope.wanted.union(output_names(body), *flow.reads)
    used.discard("")
    _report_dead_nodes(scope, flow, used, report, broken)
    if isinstance(body, GraphProto) and scope.lost_read is None:
        _report_unused_values(body, used, report, broken, main)


def _report_dead_nodes(
    scope: Namespace, flow: Dataflow, used: set[str], report: Report, broken: Container[str]
) -> None:
    """Each dead end is one finding, whatever leads up to it."""
    # A node with no outputs can only be there for its effect.
    ends = [index for index, outputs in enumerate(flow.outputs) if any(outputs) and used.isdisjoint(outputs)]
    if not ends:
        return
    prefix = path_of(scope.body)
    _, accounted = flow.upstream(output_names(scope.body))
    for index in ends:
        feeders, met = flow.upstream(flow.reads[index], given=accounted)
        accounted |= met
        if index >= (scope.lost_read or 0) and f"{prefix}.node[{index}]" not in broken:
            node = scope.body.node[index]
            more = f" That leaves {counted(len(feeders), 'node')} before it dead too." if feeders else ""
            report.add(codes.DEAD_NODE, node, f"{describe_node(node)} is dead: no output needs it.{more}")


def _report_unused_values(
    graph: GraphProto, used: set[str], report: Report, broken: Container[str], main: bool
) -> None:
    initializers = initializer_names(graph)
    if not used.issuperset(initializers):
        for name, tensor in zip(initializers, [*graph.initializer, *graph.sparse_initializer], strict=True):
            if name not in used and path_of(tensor) not in broken:
                report.add(codes.UNUSED_INITIALIZER, tensor, f"Initializer {quoted(name)} is never read.")
            used.add(name)
    if main:  # The inputs of a subgraph are fixed by its operator.
        for value in graph.input:
            if value.name not in used and path_of(value) not in broken:
                report.add(codes.UNUSED_INPUT, value, f"Input {quoted(value.name)} is never read.")
