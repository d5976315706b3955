"""Operators that pick or place elements by index or by condition."""

from onnxkit._shapes.contents import fixed, holding, select
from onnxkit._shapes.rules import (
    UNKNOWN,
    Node,
    Outputs,
    Shape,
    Value,
    agree,
    agree_shapes,
    at_most,
    differ,
    format_shape,
    normal_axis,
    require,
    rule,
    shape_of_min_rank,
    shape_of_rank,
    with_dim,
)
from onnxkit._tensors import DTYPES
from onnxkit._wording import quoted
from onnxkit.errors import InferenceError

_REDUCTIONS = ("none", "add", "mul", "max", "min", "mean")


@rule("Gather")
def gather(x: Value, indices: Value, *, axis: int) -> Value:
    axis = normal_axis(axis, x.rank)
    result = Value(dims=(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if x.data is None or indices.constant is None:
        return result
    positions = _positions(indices.ints, fixed(x.shape)[axis])
    return holding(result, lambda: select(x, {axis: positions}))


@rule("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int) -> Value:
    if x.dims is None:
        return Value(dims=indices.dims)
    normal_axis(axis, x.rank)
    shape = shape_of_rank(indices, x.rank, "indices")
    return gather(x, indices, axis=0) if x.rank == 1 and indices.dims else Value(dims=shape)


@rule("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Shape | None:
    *outer, depth = shape_of_min_rank(indices, 1, "indices")
    require(
        0 <= batch_dims < min(x.rank, indices.rank), f"has batch_dims {batch_dims}, which is out of range"
    )
    if not isinstance(depth, int):
        return None
    complaint = f"cannot index {depth} axes of {format_shape(x.shape[batch_dims:])}"
    require(0 < depth <= x.rank - batch_dims, complaint)
    return (*outer, *x.shape[batch_dims + depth :])


@rule("Scatter", "ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Value:
    normal_axis(axis, x.rank)
    places = shape_of_rank(indices, x.rank, "indices")
    agree_shapes(places, shape_of_rank(updates, x.rank, "updates"), "the shapes of indices and updates")
    return _updated(x, indices, updates, reduction)


@rule("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    if x.dims is not None and indices.dims is not None and updates.dims is not None:
        expected = None if indices.dims[-1:] == (0,) else gather_nd(x, indices)
        if expected is not None:
            agree_shapes(updates.dims, expected, "the shapes of the updates and of what they replace")
    return _updated(x, indices, updates, reduction)


def _updated(x: Value, indices: Value, updates: Value, reduction: str) -> Value:
    require(reduction in _REDUCTIONS, f"has the unknown reduction {quoted(reduction)}")
    if reduction == "mean" and x.dtype in DTYPES and DTYPES[x.dtype].kind in ("bool", "string", "complex"):
        raise InferenceError(f"cannot take the mean of {DTYPES[x.dtype].name} elements")
    # An assignment into a list is followed, since that is how exporters write `shape[i] = n`.
    result = Value(dims=x.shape)
    if x.rank != 1 or x.data is None or indices.constant is None or reduction != "none":
        return result
    if not updates.is_small or len(updates.elements) != len(indices.ints):
        return result
    changes = dict(zip(_positions(indices.ints, len(x.data)), updates.elements, strict=True))
    return result._replace(data=tuple(changes.get(index, old) for index, old in enumerate(x.data)))


def _positions(indices: tuple[int, ...], size: int) -> list[int]:
    for index in indices:
        require(-size <= index < size, f"has index {index}, which is out of range for a size of {size}")
    return [index % size for index in indices]


@rule("TensorScatter")
def tensor_scatter(cache: Value, update: Value, indices: Value | None, *, axis: int) -> Shape:
    axis = normal_axis(axis, cache.rank)
    require(axis > 0, "cannot write along the batch axis")
    written = shape_of_rank(update, cache.rank, "an update")
    complaint = f"cannot write {format_shape(written)} into {format_shape(cache.shape)} along axis {axis}"
    require(not any(map(differ, with_dim(written, axis, UNKNOWN), cache.shape)), complaint)
    require(not at_most(cache.shape[axis] + 1, written[axis]), complaint)
    if indices is not None:
        agree(shape_of_rank(indices, 1, "write_indices")[0], cache.shape[0], "the batch sizes")
    return cache.shape


@rule("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value) -> Shape:
    shape_of_rank(lengths, 1, "sequence_lens")
    return shape_of_min_rank(x, 2, "an input")


@rule("NonZero")
def non_zero(x: Value, *, node: Node) -> Value:
    if x.dims == ():
        return Value(dims=(UNKNOWN, node.new_symbol()))  # NumPy gives no row, and onnxruntime one.
    if x.constant is None:
        return Value(dims=(UNKNOWN if x.dims is None else x.rank, node.new_symbol()))
    found = tuple(index for index, element in enumerate(x.constant) if element)
    return Value(dims=(x.rank, len(found)), data=found if x.rank == 1 else None)


@rule("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None, node: Node) -> Shape:
    shape_of_rank(condition, 1, "a condition")
    if axis is None:
        x, axis = Value(dims=(UNKNOWN if x.dims is None else x.size,)), 0
    size = x.shape[normal_axis(axis, x.rank)]
    if condition.constant is None or not isinstance(size, int):
        return with_dim(x.shape, axis, node.new_symbol())
    return with_dim(x.shape, axis, sum(condition.ints[:size]))


@rule("Unique")
def unique(x: Value, *, axis: int | None = None, node: Node) -> Outputs:
    count = node.new_symbol()
    if x.dims is None:
        return [(count,) if axis is None else None, (count,), (UNKNOWN,), (count,)]
    if axis is None:
        return [(count,), (count,), (x.size,), (count,)]
    return [with_dim(x.dims, axis, count), (count,), (x.dims[axis],), (count,)]


@rule("NonMaxSuppression")
def non_max_suppression(*, node: Node) -> Shape:
    return node.new_symbol(), 3
