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
_REDUCTIONS = tuple(
    f"Reduce{name}"
    for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
)
_LONGEST_SEQUENCE = 256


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
    return [axis % max(rank, 1) for axis in listed_ints(node, "axes", 1) or ()]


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


@rule(op.Concat)
def cancel_split(node: EditableNode) -> Replacement:
    """A Concat goes, if it puts the parts of a Split together as they were."""
    inner = node.source()
    if inner and inner.is_op("Split") and inner.outputs == node.inputs and _is_same_axis(node, inner):
        return inner.input()
    return None


@rule(op("Squeeze", "Unsqueeze"))
def merge_into_reduction(node: EditableNode) -> None:
    """A reduction keeps its axes or drops them, in place of the Unsqueeze or the Squeeze after it."""
    inner, keeps = node.source(), int(node.op_type == "Unsqueeze")
    if not (inner and inner.is_op(*_REDUCTIONS) and inner["keepdims"] != keeps and not inner.is_pinned):
        return
    if len(inner.readers()) == 1 and not inner.scope.is_kept(inner.output()):
        rank = inner.value().rank
        if (axes := _axes(inner, rank)) and sorted(axes) == sorted(_axes(node, rank)):
            node.absorb(inner, *inner.inputs, keepdims=keeps)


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


@rule(op.SequenceInsert(op("SequenceEmpty", "SequenceConstruct").named("inner"), "x"))
def merge_appends(node: EditableNode, inner: EditableNode, x: str) -> None:
    """A sequence that is built by appending is put together at once."""
    if len(inner.inputs) < _LONGEST_SEQUENCE:
        node.become("SequenceConstruct", *inner.inputs, x)


@rule(op.SplitToSequence)
def split_without_sequence(node: EditableNode) -> None:
    """A SplitToSequence whose parts are only picked by their numbers becomes a Split."""
    if node.scope.is_kept(node.output()) or not all(
        reader.is_op("SequenceAt") and reader.constant(1) and not reader.is_pinned
        for reader in node.readers()
    ):
        return
    axis, sizes = node["axis"], _sizes_of_parts(node)
    # onnxruntime heeds `keepdims` beside a scalar `split`, and the specification does not.
    if not sizes or (node.input(1) and not node["keepdims"]):
        return
    drops_axis = not node["keepdims"]
    parts = [node.fresh_name("Split") for _ in sizes]
    if node.opset >= _AXES_ARE_INPUTS:
        node.add("Split", [node.input(), ints(sizes)], parts, {"axis": axis})
    else:
        node.add("Split", [node.input()], parts, {"axis": axis, "split": sizes})
    if drops_axis and node.opset >= _AXES_ARE_INPUTS:
        parts = [node.before("Squeeze", part, ints([axis])) for part in parts]
    elif drops_axis:
        parts = [node.before("Squeeze", part, axes=[axis]) for part in parts]
    node.become("SequenceConstruct", *parts)


def _sizes_of_parts(node: EditableNode) -> list[int]:
    """Empty unless they are fixed, and few."""
    if node.input(1) and node.value(1).rank:
        return list(node.value(1).ints)
    total, step = node.value().shape[node["axis"]], node.value(1).ints[0] if node.input(1) else 1
    if not isinstance(total, int) or total > step * _LONGEST_SEQUENCE or step < 1:
        return []
    return [min(step, total - start) for start in range(0, total, step)]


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
