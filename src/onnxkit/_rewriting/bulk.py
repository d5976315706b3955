"""Steps that take a whole body at once, and so need no `Workspace`, whose index costs more than they do.

None is inferred or checked, and a `Scope` of the body is out of date after each. Renaming in bulk is
in `substitution`.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from onnxkit._graph import (
    Body,
    CycleError,
    Scope,
    annotated_names,
    defined_names,
    describe_body,
    initializer_names,
)
from onnxkit._proto import GraphProto, NodeProto
from onnxkit._rewriting.lists import drop_indices, drop_named, forget, keep_where
from onnxkit._rewriting.substitution import Renames, rename_nested, substitute
from onnxkit._wire import find_all
from onnxkit._wording import listed
from onnxkit.errors import EditError


class Unneeded(NamedTuple):
    """The part of one body that some values do not depend on."""

    nodes: list[int]
    initializers: set[str]
    values: set[str]
    """All that goes with those two."""


def needed_by(scope: Scope, roots: Iterable[str], given: Container[str] = ()) -> tuple[set[int], set[str]]:
    """The nodes and values that `roots` depend on when those in `given` are at hand.

    A tensor that stays also needs the parameters that its quantization annotation names.
    """
    body, flow = scope.body, scope.flow
    own = body.quantization_annotation if isinstance(body, GraphProto) else ()
    parameters = [(entry.tensor_name, annotated_names(entry)) for entry in own]
    for holder in map(scope.node, scope.children):
        if names := annotated_names(holder.proto):
            parameters += [(output, names) for output in holder.outputs]
    while True:
        nodes, values = flow.upstream(roots, given)
        present = values.union(*(flow.outputs[index] for index in nodes)) if parameters else values
        more = {name for tensor, names in parameters if tensor in present for name in names} - values
        if not more:
            return nodes, values
        roots = values | more


def all_but(scope: Scope, nodes: Container[int], values: set[str]) -> Unneeded:
    outputs = scope.flow.outputs
    others = [index for index in range(len(outputs)) if index not in nodes]
    initializers = set(initializer_names(scope.body)) - values
    return Unneeded(others, initializers, initializers.union(*map(outputs.__getitem__, others)) - {""})


def remove(body: Body, unneeded: Unneeded) -> None:
    """Remove nodes and initializers, with all that the body says of their values."""
    drop_indices(body.node, unneeded.nodes)
    if isinstance(body, GraphProto) and (names := unneeded.initializers):
        drop_named(body.input, names)
        drop_named(body.initializer, names)
        keep_where(body.sparse_initializer, lambda sparse: sparse.values.name not in names)
    if unneeded.values:
        forget(body, unneeded.values)


def running_order(scope: Scope) -> Sequence[int]:
    """`scope.order`, with a cycle as the refusal of an edit."""
    try:
        return scope.order
    except CycleError as error:
        flow, cycle = scope.flow, set(error.vertices)
        read = (name for index in sorted(cycle) for name in flow.reads[index])
        raise no_order(scope.body, (name for name in read if flow.producer.get(name) in cycle)) from None


def no_order(body: Body, cycle: Iterable[str]) -> EditError:
    values = listed(dict.fromkeys(cycle))
    return EditError(f"The nodes of {describe_body(body)} have no order: there is a cycle through {values}.")


def fit_names(
    body: Body, bound: Renames, name_value: Callable[[str], str], name_node: Callable[[str], str]
) -> None:
    """Rename, at every depth, a copy of a body whose nodes are to move into another.

    Args:
        body: A function or a branch.
        bound: The values that stand for values of the host.
        name_value: Gives each other value a name that is free in the host.
        name_node: Does so for each node that has a name.
    """
    own = sorted(defined_names(body) - bound.keys(), key=str)
    renames = {name: new for name in own if (new := name_value(name)) != name}
    rename_nested(body, name_value)
    substitute(body, {**bound, **renames})
    for node in find_all(body, NodeProto, "name"):
        if node.name and (new := name_node(node.name)) != node.name:
            node.name = new


def splice(body: Body, replacements: Mapping[int, Sequence[NodeProto]]) -> None:
    """Put copies of some nodes in the place of each of some others."""
    for index in sorted(replacements, reverse=True):
        body.node[index : index + 1] = replacements[index]
