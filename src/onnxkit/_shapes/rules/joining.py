"""Operators that join, split, repeat or pad tensors."""

from onnxkit._shapes.contents import concatenate, fixed, holding, select, stretch
from onnxkit._shapes.expr import INT64_MAX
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
    normal_axes,
    normal_axis,
    require,
    rule,
    shape_of_rank,
    total,
    with_dim,
)
from onnxkit._shapes.values import INTEGERS
from onnxkit.errors import InferenceError


@rule("Concat")
def concat(*parts: Value, axis: int = 1) -> Value:
    ranked = [part.dims for part in parts if part.dims is not None]
    if not ranked:
        return Value()
    axis = normal_axis(axis, len(ranked[0]))
    shape = list(ranked[0])
    length: Dim = 0 if len(ranked) == len(parts) else UNKNOWN
    for dims in ranked:
        fits = len(dims) == len(shape)
        if fits:
            length, shape[axis] = length + dims[axis], dims[axis]
            if tuple(shape) == dims:
                continue
        if not fits or any(map(differ, shape, dims)):
            raise InferenceError(
                f"cannot join {format_shape(ranked[0])} and {format_shape(dims)} along axis {axis}"
            )
        shape = list(agree_shapes(tuple(shape), dims, "the shapes"))
    shape[axis] = length
    result = Value(0, tuple(shape))
    if parts[0].is_small and any(part.data for part in parts) and all(part.is_small for part in parts):
        return holding(result, lambda: concatenate(parts, axis))
    return result


@rule("Split")
def split_(
    x: Value, split: Value | None, *, axis: int = 0, num_outputs: int | None = None, node: Node
) -> Outputs:
    count = node.output_count
    if node.version >= 18:
        require((split is None) != (num_outputs is None), "expected either the input split or num_outputs")
    if num_outputs is not None and count > num_outputs:
        raise InferenceError(f"has {count} outputs, but num_outputs is {num_outputs}")
    axis = normal_axis(axis, x.rank)
    whole = x.shape[axis]
    if split is not None:
        agree(shape_of_rank(split, 1, "split")[0], count, "the numbers of sizes and of outputs")
        sizes = node.sizes(split) if split.is_small else tuple(node.new_symbol() for _ in range(count))
        agree(total(sizes), whole, "the sum of split and the size of the axis")
        node.needs_equal(total(sizes), whole)
    elif num_outputs is None:
        if isinstance(whole, int) and whole % count != 0:
            raise InferenceError(f"cannot split {whole} into {count} equal parts")
        sizes = (whole // count,) * count
    else:
        chunk = ceil_div(whole, num_outputs)
        sizes = (*[chunk] * (count - 1), whole - chunk * (count - 1) if count == num_outputs else chunk)
    return list(cut(x, axis, sizes))


def cut(x: Value, axis: int, sizes: Shape) -> list[Value]:
    """Consecutive parts of `x` along an axis."""
    parts = [Value(x.dtype, with_dim(x.shape, axis, size)) for size in sizes]
    if x.data is None or not all(isinstance(size, int) and size >= 0 for size in sizes):
        return parts
    start = 0
    for index, size in enumerate(fixed(sizes)):
        parts[index] = parts[index]._replace(data=tuple(select(x, {axis: range(start, start + size)})))
        start += size
    return parts


@rule("Expand")
def expand(x: Value, shape: Value, *, node: Node) -> Value:
    shape_of_rank(shape, 1, "a shape")
    sizes = node.broadcast(x.shape, shape.elements)
    read = (1,) * (len(sizes) - len(shape.elements)) + shape.elements
    dims = tuple(
        node.or_new_symbol(size) if dim is UNKNOWN else size for size, dim in zip(sizes, read, strict=True)
    )
    return holding(Value(dims=dims), lambda: stretch(x, dims), x)


@rule("Tile")
def tile_one_axis(x: Value, tiles: Value, axis: Value) -> Shape:
    if not (isinstance(tiles.item, int) and isinstance(axis.item, int)):
        return (UNKNOWN,) * x.rank
    return with_dim(x.shape, axis.item, x.shape[normal_axis(axis.item, x.rank)] * tiles.item)


@rule("Tile", since=6)
def tile(x: Value, repeats: Value, *, node: Node) -> Value:
    [count] = shape_of_rank(repeats, 1, "repeats")
    shape = (UNKNOWN,) * len(repeats.elements) if x.dims is None else x.dims
    agree(count, len(shape), "the number of repeats and the rank")
    factors = node.sizes(repeats._replace(dims=(len(shape),)))
    dims = tuple(dim * factor for dim, factor in zip(shape, factors, strict=True))
    return holding(Value(dims=dims), lambda: stretch(x, dims), x)


@rule("Pad")
def pad_first_version(x: Value, paddings: Value, *, node: Node) -> Value:
    return pad(x, paddings, None, None, mode="", node=node)


@rule("Pad", since=2)
def pad(x: Value, pads: Value, fill: Value | None, axes: Value | None, *, mode: str, node: Node) -> Value:
    if axes is not None and axes.constant is None:
        return Value(dims=tuple(node.new_symbol() for _ in x.shape))
    padded = range(x.rank) if axes is None else normal_axes(axes.ints, x.rank)
    agree(shape_of_rank(pads, 1, "pads")[0], 2 * len(padded), "the number of pads and twice that of the axes")
    amounts = pads._replace(dims=(2 * len(padded),)).elements
    shape = list(x.shape)
    for axis, before, after in zip(padded, amounts, amounts[len(padded) :], strict=False):
        require(not at_most(INT64_MAX + 1, before + after), "has pads whose sum overflows")
        shape[axis] = node.new_symbol() if before + after is UNKNOWN else shape[axis] + before + after
    result = Value(dims=tuple(shape))
    is_list = x.rank == 1 and x.dtype in INTEGERS
    if mode != "constant" or not is_list or not pads.constant or min(pads.ints) < 0:
        return result
    filler = 0 if fill is None else fill.item
    return holding(result, lambda: (*[filler] * pads.ints[0], *x.elements, *[filler] * pads.ints[1]), x)


@rule("CenterCropPad")
def center_crop_pad(x: Value, shape: Value, *, axes: tuple[int, ...] | None = None, node: Node) -> Shape:
    changed = range(x.rank) if axes is None else normal_axes(axes, x.rank)
    agree(shape_of_rank(shape, 1, "a shape")[0], len(changed), "the numbers of sizes and of axes")
    sizes = dict(zip(changed, node.sizes(shape._replace(dims=(len(changed),))), strict=True))
    if any(isinstance(size, int) and size < 0 for size in sizes.values()):
        node.tolerate(f"has a negative size in its shape {format_shape(sizes.values())}")
    # The specification has no negative size. onnxruntime crops to nothing, or to less than it says.
    exact = {axis: size if node.is_natural(size) else node.new_symbol() for axis, size in sizes.items()}
    return tuple(exact.get(axis, dim) for axis, dim in enumerate(x.shape))
