"""A stable topological sort."""

from onnxkit._graph import (
    Body,
    CycleError,
    Dataflow,
    FreshNames,
    defined_names,
    describe_body,
    scopes,
    stable_order,
    value_names,
)
from onnxkit._proto import ModelProto, require_message
from onnxkit._rewriting import rename_nested, reorder
from onnxkit._wording import listed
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
    try:
        return None if flow.is_sorted else stable_order(flow.needs)
    except CycleError as error:
        cycle = set(error.vertices)
        read = (name for index in sorted(cycle) for name in flow.reads[index])
        values = dict.fromkeys(name for name in read if flow.producer.get(name) in cycle)
        raise EditError(
            f"The nodes of {describe_body(body)} have no order: there is a cycle through {listed(values)}."
        ) from None
