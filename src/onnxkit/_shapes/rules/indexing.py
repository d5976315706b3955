"""Operators that pick or place elements by index, by range or by condition."""

from onnxkit._shapes.contents import fixed, holding, select
from onnxkit._shapes.expr import terms_of
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Outputs,
    Shape,
    Value,
    agree,
    agree_shapes,
    at_most,
    ceil_div,
    differ,
    format_shape,
    maximum,
    minimum,
    normal_axes,
    normal_axis,
    require,
    rule,
    shape_of_min_rank,
    shape_of_rank,
    with_dim,
)
from onnxkit._shapes.rules.operands import require_choice
from onnxkit._tensors import DTYPES
from onnxkit.errors import InferenceError

_FAR = 2**62
"""Exporters write "to the end" as the largest or the smallest integer, or nearly so."""
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)
"""onnxruntime reads these as "to the end" on an axis of any length, and in either direction."""


@rule("Gather")
def gather(x: Value, indices: Value, *, axis: int, node: Node) -> Value:
    axis = normal_axis(axis, x.rank)
    result = Value(dims=(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if not isinstance(x.shape[axis], int) and indices.constant:
        node.needs_at_most(max(max(indices.ints) + 1, -min(indices.ints)), x.shape[axis])
    if x.data is None or indices.constant is None:
        return result
    positions = _positions(indices.ints, fixed(x.shape)[axis])
    return holding(result, lambda: select(x, {axis: positions}))


@rule("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int, node: Node) -> Value:
    if x.dims is None:
        return Value(dims=indices.dims)
    normal_axis(axis, x.rank)
    shape = shape_of_rank(indices, x.rank, "indices")
    return gather(x, indices, axis=0, node=node) if x.rank == 1 and indices.dims else Value(dims=shape)


@rule("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Shape | None:
    *outer, depth = shape_of_min_rank(indices, 1, "indices")
    if not 0 <= batch_dims < min(x.rank, indices.rank):
        raise InferenceError(f"has batch_dims {batch_dims}, which is out of range")
    if not isinstance(depth, int):
        return None
    if not 0 < depth <= x.rank - batch_dims:
        raise InferenceError(f"cannot index {depth} axes of {format_shape(x.shape[batch_dims:])}")
    return (*outer, *x.shape[batch_dims + depth :])


@rule("Scatter", "ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none", node: Node
) -> Value:
    normal_axis(axis, x.rank)
    places = shape_of_rank(indices, x.rank, "indices")
    agree_shapes(places, shape_of_rank(updates, x.rank, "updates"), "the shapes of indices and updates")
    return _updated(node, x, indices, updates, reduction)


@rule("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none", node: Node) -> Value:
    if x.dims is not None and indices.dims is not None and updates.dims is not None:
        expected = None if indices.dims[-1:] == (0,) else gather_nd(x, indices)
        if expected is not None:
            agree_shapes(updates.dims, expected, "the shapes of the updates and of what they replace")
    return _updated(node, x, indices, updates, reduction)


def _updated(node: Node, x: Value, indices: Value, updates: Value, reduction: str) -> Value:
    if node.version >= 29:  # Before, runtimes take any other reduction for "none".
        require_choice(reduction, ("none", "add", "mul", "max", "min", "mean"), "reduction")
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
        if not -size <= index < size:
            raise InferenceError(f"has index {index}, which is out of range for a size of {size}")
    return [index % size for index in indices]


@rule("TensorScatter")
def tensor_scatter(cache: Value, update: Value, indices: Value | None, *, axis: int) -> Shape:
    axis = normal_axis(axis, cache.rank)
    require(axis > 0, "cannot write along the batch axis")
    written = shape_of_rank(update, cache.rank, "an update")
    is_too_long = at_most(cache.shape[axis] + 1, written[axis])
    if is_too_long or any(map(differ, with_dim(written, axis, UNKNOWN), cache.shape)):
        raise InferenceError(
            f"cannot write {format_shape(written)} into {format_shape(cache.shape)} along axis {axis}"
        )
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


@rule("Slice")
def slice_(
    x: Value, starts: Value, ends: Value, axes: Value | None, steps: Value | None, *, node: Node
) -> Value:
    count: Dim = UNKNOWN
    for name, bounds in (("starts", starts), ("ends", ends), ("axes", axes), ("steps", steps)):
        if bounds is not None:
            count = agree(
                count, shape_of_rank(bounds, 1, name)[0], "the lengths of starts, ends, axes and steps"
            )
    if axes is not None and axes.constant is not None:
        sliced = normal_axes(axes.ints, x.rank)
    elif axes is None and isinstance(count, int):
        sliced = normal_axes(range(min(count, x.rank + 1)), x.rank)
    else:
        return Value(dims=tuple(node.new_symbol() for _ in x.shape))

    def listed(bounds: Value | None) -> tuple[Dim, ...]:
        return (1,) * len(sliced) if bounds is None else bounds._replace(dims=(len(sliced),)).elements

    shape, picks = list(x.shape), {}
    for axis, start, end, step in zip(sliced, listed(starts), listed(ends), listed(steps), strict=True):
        require(step != 0, "has a step of 0")
        # Backwards, the specification takes nothing up to an open end, and onnxruntime all.
        if UNKNOWN in (start, end) or not isinstance(step, int) or (step < 0 and end in _OPEN_ENDS):
            shape[axis] = node.new_symbol()
            continue
        first, length = _extent(node, shape[axis], start, end, step)
        shape[axis] = length
        if x.data is not None and isinstance(first, int) and isinstance(length, int):
            picks[axis] = range(first, first + length * step, step)
    result = Value(dims=tuple(shape))
    return holding(result, lambda: select(x, picks), x) if len(picks) == len(sliced) else result


def _extent(node: Node, size: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim]:
    """The first position of a slice, and its length."""
    if step > 0:
        first = _position(node, size, start)
        span = (size if end in _OPEN_ENDS else _position(node, size, end)) - first
    else:
        # Backwards, the places between elements serve as bounds: index i starts at place i + 1.
        after = _position(node, size, start, shift=1)
        after = after if after == size else maximum(after, minimum(size, 1))
        first, span = after - 1, after - _position(node, size, end, shift=1)
    return first, ceil_div(span if span == size or node.is_natural(span) else maximum(span, 0), abs(step))


def _position(node: Node, size: Dim, index: Dim, shift: int = 0) -> Dim:
    """Where an index falls, plus `shift`, clamped to the range from 0 to `size`."""
    if isinstance(index, int) and not isinstance(size, int) and abs(index) >= _FAR:
        return size if index > 0 else 0
    if node.is_natural(index) or _is_natural_given(index, size):
        return 0 if index + shift == 0 else minimum(index + shift, size)
    if _is_natural_given(index, size - 1):  # On an empty axis the sign makes no difference.
        return minimum(maximum(index + shift, 0), size)
    from_end = size if index + shift == 0 else maximum(size + index + shift, 0)
    if node.at_most(index, -1):
        return from_end
    if node.is_natural(-index):  # x[-n:] counts from the end, unless n is 0.
        at_zero = minimum(shift, size)
        return at_zero + (from_end - at_zero) * minimum(-index, 1)
    is_negative = minimum(maximum(-index, 0), 1)
    return minimum(maximum(index + shift + size * is_negative, 0), size)


def _is_natural_given(index: Dim, natural: Dim) -> bool:
    """Whether `index >= 0` follows from `natural >= 0`, as `n - 1 >= 0` does from `2*n - 1 >= 0`."""
    scales = {1, *map(abs, terms_of(natural).values())}
    return not isinstance(index, int) and any(at_most(natural - scale + 1, scale * index) for scale in scales)
