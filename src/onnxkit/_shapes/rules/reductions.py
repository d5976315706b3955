"""Operators that reduce, rank or accumulate along axes."""

from functools import reduce
from itertools import accumulate

from onnxkit._shapes import contents
from onnxkit._shapes.rules import (
    UNKNOWN,
    Node,
    Outputs,
    Shape,
    Value,
    agree,
    at_most,
    differ,
    format_shape,
    normal_axis,
    rule,
    shape_of_min_rank,
    with_dim,
)
from onnxkit._shapes.values import INTEGERS
from onnxkit.errors import InferenceError

_STEPS = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMin": "Min", "ReduceMax": "Max"}


@rule(*_STEPS, "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceSumSquare")
def reduction(
    x: Value, axes: Value | None, *, keepdims: int, noop_with_empty_axes: int = 0, node: Node
) -> Value:
    if axes is not None and axes.constant is None:
        if keepdims:
            return Value(dims=tuple(1 if dim == 1 else UNKNOWN for dim in x.shape))
        if len(axes.elements) > x.rank:
            raise InferenceError(f"has more axes to reduce than {format_shape(x.shape)}")
        return Value(dims=(UNKNOWN,) * (x.rank - len(axes.elements)))
    if axes is not None and axes.ints:
        reduced = {normal_axis(axis, x.rank) for axis in axes.ints}
    elif noop_with_empty_axes:
        return Value(dims=x.dims)
    elif x.dims is None and not keepdims:
        return Value(dims=())
    else:
        reduced = set(range(x.rank))
    result = Value(dims=_reduced(x.shape, reduced, keepdims))
    if not (x.data and result.size == 1 and node.op_type in _STEPS and x.dtype in INTEGERS):
        return result
    element = reduce(contents.operation(node, _STEPS[node.op_type], x.dtype), x.data)
    return result._replace(data=(contents.through_double(node, element),))


@rule("ArgMax", "ArgMin")
def arg_reduction(x: Value, *, axis: int, keepdims: int) -> Shape:
    return _reduced(x.shape, {normal_axis(axis, x.rank)}, keepdims)


def _reduced(shape: Shape, axes: set[int], keepdims: int) -> Shape:
    return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape) if keepdims or axis not in axes)


@rule("TopK")
def top_k(x: Value, k: Value, *, axis: int, node: Node) -> Outputs:
    if k.dims is not None and node.version >= 10 and (k.rank != 1 or differ(k.size, 1)):
        raise InferenceError(f"expected K of shape [1], found {format_shape(k.dims)}")
    size = x.shape[normal_axis(axis, x.rank)]
    if at_most(size + 1, k.item):
        raise InferenceError(f"cannot take the top {k.item} of {size}")
    node.needs_at_most(k.item, size)
    if k.item == 0:
        node.tolerate("has a K of 0, where the specification asks for a positive one")
    return [with_dim(x.shape, axis, node.or_new_symbol(k.item))] * 2


@rule("CumSum", "CumProd")
def cumulative(x: Value, axis: Value, *, exclusive: int, reverse: int, node: Node) -> Value:
    if isinstance(axis.item, int):
        normal_axis(axis.item, x.rank)
    if x.data is None or x.rank != 1 or exclusive or reverse or x.dtype not in INTEGERS:
        return Value(dims=x.dims)
    step = contents.operation(node, "Add" if node.op_type == "CumSum" else "Mul", x.dtype)
    return Value(dims=x.dims, data=tuple(accumulate(x.data, step)))


@rule("Det")
def determinant(x: Value) -> Shape:
    *batch, rows, columns = shape_of_min_rank(x, 2, "an input")
    agree(rows, columns, "the last two sizes")
    return tuple(batch)
