"""Reads of a value that is defined later: a cycle, or else only a wrong order."""

from onnxkit._graph import Dataflow, describe_cycle, describe_node, knots, shortest_cycle
from onnxkit._validation import codes
from onnxkit._validation.namespace import Miss, Namespace
from onnxkit._validation.report import Report
from onnxkit._wording import counted, quoted


def check_order(scope: Namespace, report: Report) -> None:
    """Take the misses that the body's later nodes define out of `scope.misses`, and report them."""
    misses, scope.misses = scope.misses, []
    early: list[tuple[int, Miss]] = []
    for position, miss in misses:
        is_early = miss.name in scope.defined and not miss.is_output
        (early if is_early else scope.misses).append((position, miss))
    if not early:
        return
    scope.wanted.update(miss.name for _, miss in early)

    knot_of = _report_cycles(scope, early, report)
    unsorted = [
        (position, miss)
        for position, miss in early
        if position not in knot_of or knot_of[position] != knot_of.get(scope.defined[miss.name])
    ]
    if unsorted:
        # One sort cures them all, so they are one finding.
        first = unsorted[0][1]
        reader = first.origin.body.node[first.position]
        where = f"node[{scope.defined[first.name]}]" + (
            "" if first.origin is scope else " of a graph around it"
        )
        more = f" That is the first of {counted(len(unsorted), 'such read')}." if unsorted[1:] else ""
        message = f"{describe_node(reader)} reads {quoted(first.name)} before {where} defines it.{more}"
        report.add(codes.OUT_OF_ORDER, reader, f"{message} The nodes need sorting.")


def _report_cycles(scope: Namespace, early: list[tuple[int, Miss]], report: Report) -> dict[int, int]:
    """Return the first node of its knot for each node that is in one."""
    flow = Dataflow(scope.body)
    reads = [list(names) for names in flow.reads]
    for position, miss in early:
        reads[position].append(miss.name)  # A default graph reads too, and is no part of the node.
    feeds: list[dict[int, str]] = [{} for _ in reads]
    for reader, names in enumerate(reads):
        for name in names:
            if (producer := scope.defined.get(name, -1)) >= 0:
                feeds[producer][reader] = name

    knot_of: dict[int, int] = {}
    for knot in sorted(knots(feeds), key=min):
        first = min(knot)
        knot_of.update(dict.fromkeys(knot, first))
        cycle = shortest_cycle(first, knot, feeds)
        values = [feeds[source][target] for source, target in zip(cycle, [*cycle[1:], first], strict=True)]
        node = scope.body.node[first]
        route = describe_cycle([quoted(name) for name in values])
        report.add(
            codes.CYCLE, node, f"{describe_node(node)} depends on its own result, in a cycle: {route}."
        )
        scope.lose_read(max(knot))
    return knot_of
