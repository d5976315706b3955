"""Two nodes of a kind that one can stand for."""

from __future__ import annotations

from collections.abc import Sequence

from onnxkit._editing.simplify.common import (
    END,
    RESHAPING,
    ints,
    is_positive,
    listed_ints,
    same_shape,
    simplest,
)
from onnxkit._editing.simplify.sizes import constant_target
from onnxkit._proto import TensorProto
from onnxkit._rewriting import EditableNode, Replacement, op, rule
from onnxkit._tensors import DTYPES, np

_AXES_ARE_INPUTS = 13
_RESHAPE_TAKES_INPUT = 5


@rule(op.Transpose(op.Transpose("x").named("inner").shared()))
def merge_transposes(node: EditableNode, x: str, inner: EditableNode) -> None:
    """Two Transposes become one."""
    rank = len(node["perm"] or inner["perm"] or node.value().shape)
    first, second = (other["perm"] or range(rank)[::-1] for other in (inner, node))
    if rank and sorted(first) == sorted(second):
        node.become("Transpose", x, perm=[first[axis] for axis in second])


@rule(op(*RESHAPING))
def merge_reshapes(node: EditableNode) -> Replacement:
    """A chain of Reshape, Flatten, Squeeze and Unsqueeze becomes one node."""
    inner = node.source()
    if not (inner and inner.is_op(*RESHAPING) and node.opset >= _RESHAPE_TAKES_INPUT):
        return None
    x, given = inner.input(), inner.value().dims
    if same_shape(node, given, node.result().dims):
        return x
    if node.is_op("Unsqueeze") and inner.is_op("Unsqueeze"):
        first, second = _axes(inner, inner.result().rank), _axes(node, node.result().rank)
        places = [axis for axis in range(node.result().rank) if axis not in second]
        _set_axes(node, x, sorted([*second, *(places[axis] for axis in first)]))
    elif node.is_op("Squeeze") and inner.is_op("Squeeze"):
        first, second = _axes(inner, inner.value().rank), _axes(node, node.value().rank)
        places = [axis for axis in range(inner.value().rank) if axis not in first]
        if first and second:
            _set_axes(node, x, sorted([*first, *(places[axis] for axis in second)]))
    elif node.is_op("Reshape") and _copies_nothing_else(node, inner):
        node.set_input(0, x)
    elif len(inner.readers()) == 1 and (target := constant_target(node, given)) is not None:
        node.become("Reshape", x, ints(target))
    return None


def _axes(node: EditableNode, rank: int) -> list[int]:
    return [axis % rank for axis in listed_ints(node, "axes", 1) or ()]


def _set_axes(node: EditableNode, x: str, axes: Sequence[int]) -> None:
    if node.opset >= _AXES_ARE_INPUTS:
        node.become(node.op_type, x, ints(axes))
    else:
        node.become(node.op_type, x, axes=axes)


def _copies_nothing_else(node: EditableNode, inner: EditableNode) -> bool:
    """Whether each 0 that the target may hold stands for the same size with the inner node as without."""
    if node["allowzero"]:
        return True
    between, given = (simplest(node, value.dims or ()) for value in (node.value(), inner.value()))
    return all(
        size == -1
        or is_positive(node, size)
        or (axis < len(given) and same_shape(node, between[axis : axis + 1], given[axis : axis + 1]))
        for axis, size in enumerate(node.value(1).elements)
    )


@rule(op.Slice)
def merge_slices(node: EditableNode) -> None:
    """Two Slices with constant bounds become one."""
    inner = node.source()
    if not (inner and inner.is_op("Slice") and len(inner.readers()) == 1 and len(node.inputs) > 2):
        return
    merged = _cuts(inner)
    for axis, (start, end, step) in _cuts(node).items():
        if axis in merged:
            offset, limit, stride = merged[axis]
            if min(offset, limit, start, end) < 0 or (step, stride) != (1, 1):
                return
            start, end = min(offset + start, END), min(offset + end, limit)
        merged[axis] = start, end, step
    starts, ends, steps = zip(*merged.values(), strict=True)
    node.set_inputs([inner.input(), ints(starts), ints(ends), ints(merged), ints(steps)])


def _cuts(node: EditableNode) -> dict[int, tuple[int, int, int]]:
    starts, ends = node.value(1).ints, node.value(2).ints
    axes = node.value(3).ints if node.input(3) else range(len(starts))
    steps = node.value(4).ints if node.input(4) else [1] * len(starts)
    rank = node.result().rank
    return {axis % rank: cut for axis, cut in zip(axes, zip(starts, ends, steps, strict=True), strict=True)}


@rule(op.Cast(op.Cast("x").named("inner").shared()))
def merge_casts(node: EditableNode, x: str, inner: EditableNode) -> None:
    """Two Casts become one, if the first loses nothing."""
    codes = inner.value().dtype, inner.result().dtype, node.result().dtype
    if codes[0] == codes[2] == TensorProto.BFLOAT16 and codes[1] in (TensorProto.FLOAT, TensorProto.DOUBLE):
        node.set_input(0, x)
    elif all(code and DTYPES[code].module == "numpy" and code != TensorProto.STRING for code in codes):
        source, middle, target = (DTYPES[code].dtype for code in codes)
        is_exact = np.can_cast(source, middle) and (source.itemsize, middle.kind) != (8, "f")
        # An integer that does not fit wraps round, but what a float does then is undefined.
        changes_rules = source.kind != "f" and middle.kind == "f" and target.kind in "iu" and target != source
        if is_exact and not changes_rules:
            node.set_input(0, x)


@rule(op.Concat)
def merge_concats(node: EditableNode) -> None:
    """A Concat takes in the Concats along its axis that only it reads."""
    # Only the last of a chain does so, or each would copy the inputs of all before it.
    if any(_takes_in(reader, node) for reader in node.readers()[:1]):
        return
    inputs: list[str] = []
    pending = [(node, position) for position in reversed(range(len(node.inputs)))]
    while pending:
        reader, position = pending.pop()
        inner = reader.source(position)
        if inner and _takes_in(reader, inner):
            pending += [(inner, position) for position in reversed(range(len(inner.inputs)))]
        else:
            inputs.append(reader.inputs[position])
    node.set_inputs(inputs)


def _takes_in(node: EditableNode, inner: EditableNode) -> bool:
    if not (node.is_op("Concat") and inner.is_op("Concat") and node.scope is inner.scope):
        return False
    name = inner.output()
    is_own = inner.readers() == [node] and not inner.scope.is_kept(name) and node.inputs.count(name) == 1
    return is_own and not (node.is_pinned or inner.is_pinned) and _is_same_axis(node, inner)


def _is_same_axis(node: EditableNode, inner: EditableNode) -> bool:
    first, second, dims = node["axis"], inner["axis"], node.result().dims
    return first == second or bool(dims and None not in (first, second) and (first - second) % len(dims) == 0)


@rule(op.Neg(op.Neg("x").shared()), op.Not(op.Not("x").shared()))
def cancel_opposites(node: EditableNode, x: str) -> Replacement:
    """Two Negs or two Nots go."""
    return x


@rule(op("Relu", "Abs", "Floor", "Ceil", "Round", "Sign"))
def merge_repeats(node: EditableNode) -> Replacement:
    """A second Relu, Abs or the like goes."""
    inner = node.source()
    return node.input() if inner and inner.is_op(node.op_type) else None


@rule(op.Where(op.Not("condition"), "x", "y"))
def merge_not_into_where(node: EditableNode, condition: str, x: str, y: str) -> None:
    """A Where takes in a Not by changing its sides."""
    node.set_inputs([condition, y, x])


@rule(op("SequenceAt", "ConcatFromSequence"))
def skip_sequences(node: EditableNode) -> Replacement:
    """What is taken from a sequence that was just put together comes from its tensors."""
    inner = node.source()
    if not (inner and inner.is_op("SequenceConstruct")):
        return None
    if node.op_type == "SequenceAt":
        position = node.value(1).ints[0]
        return inner.inputs[position] if -len(inner.inputs) <= position < len(inner.inputs) else None
    if not node["new_axis"]:
        node.become("Concat", *inner.inputs, axis=node["axis"])
    return None
