"""A stable topological sort."""

from collections.abc import Iterator

from onnxkit._editing.lists import reorder
from onnxkit._editing.names import FreshNames, value_names
from onnxkit._editing.refusals import listed
from onnxkit._editing.substitution import rename_nested
from onnxkit._graph import Body, Dataflow, defined_names, describe_body, scopes
from onnxkit._proto import ModelProto, require_message
from onnxkit.errors import EditError


def sort(model: ModelProto) -> None:
    """Put the nodes of every graph and function in an order in which they can run.

    A node moves only if it comes too late, and then to just before the first node that needs it.
    """
    require_message(model, ModelProto)
    orders = [(scope.body, running_order(scope.body)) for scope in scopes(model)]
    moved = [(body, order) for body, order in orders if order]
    if moved:
        fresh = FreshNames(value_names(model))
        for body, order in moved:
            reorder(body.node, order)
            # A subgraph may reuse a name that is defined after it, which may now come before it.
            rename_nested(body, fresh.make, only=defined_names(body))


def running_order(body: Body) -> list[int] | None:
    """The indices of the nodes in a stable topological order, or None if they are in one."""
    flow = Dataflow(body)
    producer = flow.producer
    if all(producer.get(name, -1) < index for index, names in enumerate(flow.reads) for name in names):
        return None

    def needs(index: int) -> Iterator[int]:
        return iter(sorted(producer[name] for name in flow.reads[index] if name in producer))

    placed: dict[int, None] = {}
    waiting: dict[int, Iterator[int]] = {}  # Each node here needs the next one.
    for first in range(len(flow.reads)):
        waiting[first] = needs(first)
        while waiting:
            index = next(reversed(waiting))
            needed = next((other for other in waiting[index] if other not in placed), None)
            if needed is None:
                placed[waiting.popitem()[0]] = None
            elif needed in waiting:
                raise _cycle_error(body, flow, list(waiting), needed)
            else:
                waiting[needed] = needs(needed)
    return list(placed)


def _cycle_error(body: Body, flow: Dataflow, chain: list[int], start: int) -> EditError:
    cycle = set(chain[chain.index(start) :])
    read = (name for index in sorted(cycle) for name in flow.reads[index])
    values = dict.fromkeys(name for name in read if flow.producer.get(name) in cycle)
    return EditError(
        f"The nodes of {describe_body(body)} have no order: there is a cycle through {listed(values)}."
    )
