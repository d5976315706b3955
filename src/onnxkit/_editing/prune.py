"""Tidying a model: removing what no output depends on, and putting the nodes in order."""

from dataclasses import dataclass

from onnxkit._editing.imports import callees, drop_unused_imports
from onnxkit._graph import (
    FreshNames,
    FunctionKey,
    bound_names,
    defined_names,
    function_key,
    local_functions,
    scopes,
    training_reads,
    value_names,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import Message, ModelProto, require_message
from onnxkit._rewriting import all_but, keep_where, needed_by, remove, rename_nested, reorder, running_order


@dataclass(frozen=True)
class Pruned:
    """How many of each were removed. What was inside a removed function is not counted."""

    nodes: int
    initializers: int
    functions: int
    imports: int


def prune(model: ModelProto) -> Pruned:
    """Remove dead nodes and initializers at every depth, then unused functions and opset imports.

    The model keeps its inputs and outputs, and all that its training graphs read.
    """
    require_message(model, ModelProto)
    functions = drop_unused_functions(model)
    nodes = initializers = 0
    trained = bound_names(model)
    # Inner graphs go first, since a dead node there may be all that reads an outer value.
    for scope in reversed(list(scopes(model))):
        lists_constants = scope.is_main and model.ir_version < CONSTANTS_ARE_INPUTS_BELOW
        roots = [*scope.outputs, *(() if lists_constants else scope.inputs)]
        roots += training_reads(model) if scope.is_main else () if scope.function else trained
        unneeded = all_but(scope, *needed_by(scope, roots))
        remove(scope.body, unneeded)
        nodes += len(unneeded.nodes)
        initializers += len(unneeded.initializers)
    functions += drop_unused_functions(model) if nodes else 0
    return Pruned(nodes, initializers, functions, drop_unused_imports(model))


def drop_unused_functions(model: ModelProto) -> int:
    functions = local_functions(model)
    used: set[FunctionKey] = set()
    pending: list[Message] = [model.graph, *model.training_info] if functions else []
    while pending:
        found = {key for key in callees(pending.pop()) if key in functions} - used
        used |= found
        pending += [functions[key] for key in found]
    return keep_where(model.functions, lambda function: function_key(function) in used)


def sort(model: ModelProto) -> None:
    """Put the nodes of every graph and function in an order in which they can run.

    A node moves only if it comes too late, and then to just before the first node that needs it.
    """
    require_message(model, ModelProto)
    orders = [(scope.body, running_order(scope)) for scope in scopes(model) if not scope.flow.is_sorted]
    fresh = FreshNames(value_names(model) if orders else ())
    for body, order in orders:
        reorder(body.node, order)
        # A subgraph may reuse a name that is defined after it, which may now come before it.
        rename_nested(body, fresh.make, only=defined_names(body))
