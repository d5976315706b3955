"""Removing what no output depends on."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from onnxkit._editing.imports import callees, drop_unused_imports
from onnxkit._graph import (
    Body,
    Dataflow,
    FunctionKey,
    annotated_names,
    bound_names,
    defined_names,
    function_key,
    initializer_names,
    input_names,
    local_functions,
    nodes_with_subgraphs,
    output_names,
    scopes,
    training_reads,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import GraphProto, Message, ModelProto, require_message
from onnxkit._rewriting import drop_named, forget, keep_indices, keep_named, keep_where


@dataclass(frozen=True)
class Pruned:
    """How many of each were removed. What was inside a removed function is not counted."""

    nodes: int
    initializers: int
    functions: int
    imports: int


class Needed(NamedTuple):
    """The part of one body that some values depend on."""

    nodes: set[int]
    values: set[str]


def prune(model: ModelProto) -> Pruned:
    """Remove dead nodes and initializers at every depth, then unused functions and opset imports.

    The model keeps its inputs and outputs, and all that its training graphs read.
    """
    require_message(model, ModelProto)
    functions = drop_unused_functions(model)
    nodes = initializers = 0
    # Inner graphs go first, since a dead node there may be all that reads an outer value.
    for body in reversed([scope.body for scope in scopes(model)]):
        roots = output_names(body)
        if body is model.graph:
            roots += training_reads(model)
            if model.ir_version >= CONSTANTS_ARE_INPUTS_BELOW:
                roots += input_names(body)
        elif isinstance(body, GraphProto):
            roots += input_names(body) + bound_names(model)
        needed = needed_by(body, roots)
        if isinstance(body, GraphProto):
            dead = set(initializer_names(body)) - needed.values
            initializers += len(dead)
            drop_named(body.input, dead)
        nodes += keep_needed(body, needed)
    functions += drop_unused_functions(model)
    return Pruned(nodes, initializers, functions, drop_unused_imports(model))


def needed_by(body: Body, roots: Iterable[str], given: Container[str] = ()) -> Needed:
    """What `roots` depend on when the values in `given` are at hand.

    A tensor that stays also needs the parameters that its quantization annotation names.
    """
    flow = Dataflow(body)
    for index, node in nodes_with_subgraphs(body).items():
        flow.reads[index] += tuple(annotated_names(node))
    annotations = body.quantization_annotation if isinstance(body, GraphProto) else []
    parameters = [(annotation.tensor_name, annotated_names(annotation)) for annotation in annotations]
    while True:
        nodes, values = flow.upstream(roots, given)
        present = values.union(*(flow.outputs[index] for index in nodes)) if parameters else values
        more = {name for tensor, names in parameters if tensor in present for name in names} - values
        if not more:
            return Needed(nodes, values)
        roots = values | more


def keep_needed(body: Body, needed: Needed) -> int:
    """Remove the other nodes and initializers, and return how many nodes they were."""
    before = defined_names(body)
    removed = keep_indices(body.node, needed.nodes)
    if isinstance(body, GraphProto):
        keep_named(body.initializer, needed.values)
        keep_where(body.sparse_initializer, lambda sparse: sparse.values.name in needed.values)
    forget(body, before - defined_names(body))
    return removed


def drop_unused_functions(model: ModelProto) -> int:
    functions = local_functions(model)
    if not functions:
        return 0
    used: set[FunctionKey] = set()
    pending: list[Message] = [model.graph, *model.training_info]
    while pending:
        found = (callees(pending.pop()) & functions.keys()) - used
        used |= found
        pending += [functions[key] for key in found]
    return keep_where(model.functions, lambda function: function_key(function) in used)
