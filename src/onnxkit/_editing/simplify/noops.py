"""Nodes that hand on an input as it is, and branches that are known."""

from __future__ import annotations

import copy

from onnxkit._editing.simplify.common import (
    FULL_BROADCASTING,
    RESHAPING,
    is_filled_with,
    keeps_shape,
    listed_ints,
    onward_reads,
)
from onnxkit._graph import FreshNames, output_names
from onnxkit._proto import GraphProto
from onnxkit._rewriting import (
    Block,
    EditableNode,
    Replacement,
    Tensor,
    Workspace,
    constant,
    fit_names,
    op,
    rule,
)
from onnxkit._tensors import DTYPES

# For each operator, the number that leaves the other input as it is, and the positions that it may have.
_NEUTRAL = {
    "Add": (0, (1, 0)),
    "Sub": (0, (1,)),
    "Mul": (1, (1, 0)),
    "Div": (1, (1,)),
    "Pow": (1, (1,)),
    "And": (True, (1, 0)),
    "Or": (False, (1, 0)),
    "Xor": (False, (1, 0)),
}
_DROPOUT_TAKES_MODE = 7
_SCALED = op.Mul(op.Div("x", op.Sqrt), constant())
_NORM_WEIGHTS = _SCALED, op.Add(_SCALED, constant())


@rule(op.Identity("x"), op("Concat", "Sum", "Min", "Max", "Mean")("x"))
def remove_identities(node: EditableNode, x: str) -> Replacement:
    """An Identity goes, and so does an operator of any number of inputs that has one."""
    return x


@rule(op(*RESHAPING, "Expand", "Tile", "Split", "Transpose", "Slice", "Pad"))
def remove_idle_moves(node: EditableNode) -> Replacement:
    """A Reshape, Transpose, Slice, Pad or the like goes, if every element stays where it is."""
    match node.op_type:
        case "Transpose" if _brings_in_codes(node):
            is_idle = False
        case "Transpose":
            perm = node["perm"]
            is_idle = node.value().rank < 2 if perm is None else perm == tuple(range(len(perm)))
        case "Pad":
            pads = listed_ints(node, "pads", 1)
            is_idle = pads is not None and not any(pads)
        case "Slice":
            is_idle = keeps_shape(node) and (not node.input(4) or min(node.value(4).ints, default=1) > 0)
        case _:
            is_idle = len(node.outputs) == 1 and keeps_shape(node)
    return node.input() if is_idle else None


def _brings_in_codes(node: EditableNode) -> bool:
    """onnxruntime refuses a subgraph that dequantizes a layer's weight straight from an outer graph."""
    is_outer = node.constant() is not None and not node.scope.defines(node.input())
    return is_outer and any(reader.is_op("DequantizeLinear") for reader in node.readers())


@rule(op.Dropout)
def remove_dropout(node: EditableNode) -> Replacement:
    """A Dropout goes, unless it may be training or its mask is read."""
    is_training = node.value(2).constant != (0,) if node.input(2) else False
    return None if is_training or (node.opset < _DROPOUT_TAKES_MODE and not node["is_test"]) else node.input()


@rule(op("Cast", "CastLike"))
def remove_idle_casts(node: EditableNode) -> Replacement:
    """A Cast to the type that a value has goes, and a CastLike to a known type becomes a Cast."""
    dtype = node.result().dtype
    # A Cast between equal 8-bit floats may still saturate an infinity.
    if dtype and node.value().dtype == dtype and not DTYPES[dtype].name.startswith("float8"):
        return node.input()
    if dtype and node.op_type == "CastLike":
        node.become("Cast", node.input(), to=dtype, saturate=node["saturate"], round_mode=node["round_mode"])
    return None


@rule(op(*_NEUTRAL))
def remove_neutral_arithmetic(node: EditableNode) -> Replacement:
    """Adding 0, multiplying by 1 and the like go, unless they broadcast."""
    number, positions = _NEUTRAL[node.op_type]
    for position in positions if node.opset >= FULL_BROADCASTING - 1 else ():
        tensor = node.constant(position)
        if tensor and is_filled_with(tensor, number) and (not tensor.rank or keeps_shape(node, 1 - position)):
            # -0 + 0 is 0, and 1 / -0 is not 1 / 0.
            is_float_zero = number == 0 and DTYPES[tensor.dtype].kind == "float"
            if is_float_zero and any(_sees_sign_of_zero(*read) for read in onward_reads(node)):
                return None
            return None if tensor.rank and _ends_norm(node) else node.input(1 - position)
    return None


def _ends_norm(node: EditableNode) -> bool:
    """A runtime fuses a spelt-out norm only if it has its scale and its bias."""
    return any(next(pattern.matches(node), None) is not None for pattern in _NORM_WEIGHTS)


def _sees_sign_of_zero(node: EditableNode, name: str) -> bool:
    if node.op_type == "Pow":
        exponent = node.constant(1)
        return node.input() == name and not (exponent and (exponent.array >= 0).all())
    return node.op_type in ("Reciprocal", "BitCast") or (node.op_type == "Div" and node.input(1) == name)


@rule(op.Where("condition", "x", "y"))
def remove_decided_where(node: EditableNode) -> Replacement:
    """A Where goes, if its condition is the same everywhere."""
    condition = node.constant()
    chosen = 1 if is_filled_with(condition, True) else 2 if is_filled_with(condition, False) else 0
    return node.input(chosen) if chosen and keeps_shape(node, chosen) else None


@rule(op.Concat)
def remove_empty_parts(node: EditableNode) -> None:
    """A Concat loses the inputs that add nothing."""
    axis = node["axis"]
    shapes = [node.value(position).dims for position in range(len(node.inputs))]
    if axis is not None and node.result().dims is not None:
        kept = [name for name, dims in zip(node.inputs, shapes, strict=True) if not dims or dims[axis] != 0]
        if kept:
            node.set_inputs(kept)


@rule(op.If)
def remove_unused_results(node: EditableNode) -> None:
    """An If loses the outputs that nothing reads, so that its branches need not compute them."""
    kept = [position for position in range(len(node.outputs)) if node.is_needed(position)]
    branches = [branch.body for branch in node.graphs.values()]
    if len(kept) in (0, len(node.outputs)) or [len(b.output) for b in branches] != [len(node.outputs)] * 2:
        return
    with node.scope.changing(node, graphs=True):
        for branch in branches:
            for position in reversed(range(len(node.outputs))):
                if not node.is_needed(position):
                    del branch.output[position]
    node.set_outputs([node.outputs[position] for position in kept])


@rule(op.If)
def lift_known_branch(node: EditableNode) -> None:
    """An If whose condition is known becomes the nodes of its branch."""
    condition = node.value().constant
    branch = node.graphs.get("then_branch" if condition and condition[0] else "else_branch")
    if condition is None or len(condition) != 1 or branch is None:
        return
    branch.settle()
    graph, scope = copy.copy(branch.body), node.scope
    assert isinstance(graph, GraphProto)
    tensors = [Tensor.held_in(tensor) for tensor in graph.initializer]
    if graph.input or graph.quantization_annotation or graph.sparse_initializer or None in tensors:
        return
    fresh, node_names = scope.block.names, _names_of_nodes(scope)
    fit_names(graph, {}, lambda name: fresh.make(name) if scope.owner(name) else name, node_names.make)
    for stored in graph.initializer:
        scope.add_constant(stored.name, Tensor(stored), node.rank)
    for proto in graph.node:
        scope.adopt(proto, node.rank)
    node.replace_with(*output_names(graph))


def _names_of_nodes(scope: Workspace) -> FreshNames:
    known = scope.block.once_a_sweep(_node_names)
    if scope not in known:
        known[scope] = FreshNames(node.proto.name for node in scope.nodes())
    return known[scope]


def _node_names(block: Block) -> dict[Workspace, FreshNames]:
    return {}
