"""Operators that read a shape, or give the same elements another."""

from onnxkit._proto import TensorProto
from onnxkit._shapes.contents import holding, select
from onnxkit._shapes.expr import INT64_MAX, Expr, exact_quotient
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Shape,
    Undetermined,
    Value,
    differ,
    format_shape,
    minimum,
    normal_axes,
    normal_axis,
    product,
    require,
    rule,
    shape_of_rank,
    vector,
)
from onnxkit.errors import InferenceError


@rule("Shape")
def shape_(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    if x.dims is None:
        return Value(dims=(UNKNOWN,))
    return vector(TensorProto.INT64, x.dims[start:end])


@rule("Size")
def size(x: Value) -> Value:
    return Value(dims=(), data=None if x.dims is None else (x.size,))


@rule("Reshape")
def reshape(x: Value, shape: Value | None, *, allowzero: int = 0, node: Node) -> Value:
    if shape is None:
        raise Undetermined
    shape_of_rank(shape, 1, "a shape")
    wanted = shape.elements
    complaint = f"cannot reshape {'?' if x.dims is None else format_shape(x.dims)} to {format_shape(wanted)}"
    if wanted.count(-1) > 1:
        raise InferenceError(f"{complaint}: only one size may be -1")
    if any(isinstance(dim, int) and dim < -1 for dim in wanted):
        raise InferenceError(f"{complaint}: a size is negative")
    if allowzero and 0 in wanted and (-1 in wanted):
        raise InferenceError(f"{complaint}: allowzero forbids 0 with -1")

    target = list(wanted)
    copied = [] if allowzero else [axis for axis, dim in enumerate(wanted) if dim == 0]
    for axis in copied:
        if x.dims is not None and axis >= x.rank:
            raise InferenceError(f"{complaint}: there is no axis {axis} for 0 to copy")
        target[axis] = UNKNOWN if x.dims is None else x.dims[axis]

    # One size that is not given follows from the others, whether it is -1 or is not known.
    missing = [axis for axis, dim in enumerate(wanted) if dim is UNKNOWN]
    missing += [axis for axis, dim in enumerate(wanted) if dim == -1]
    if not allowzero:
        _allow_for_zeros(node, x, target, copied, is_whole=not missing)
    if missing:
        *free, last = missing
        for axis in free:
            target[axis] = node.new_symbol()
        rest = [dim for axis, dim in enumerate(target) if axis != last and axis not in copied]
        # Without a -1, one of the free sizes may be 0, and then nothing follows.
        size = UNKNOWN if free and -1 not in wanted else _remaining_size(x, rest, copied, complaint)
        target[last] = node.or_new_symbol(size) if UNKNOWN in wanted else size
    elif x.dims is not None:
        counts = x.size, product(target)
        require(not all(isinstance(n, int) for n in counts) or not differ(*counts), complaint)
    return _reshaped(x, tuple(target))


def _allow_for_zeros(node: Node, x: Value, target: list[Dim], copied: list[int], *, is_whole: bool) -> None:
    """Correct the computed sizes, such as `n//8`, that may come to the 0 that means "copy"."""
    if x.dims is None:
        return

    def may_copy(axis: int, dim: Dim) -> bool:
        if not isinstance(dim, Expr) or dim is UNKNOWN or axis >= x.rank or dim in x.shape:
            return False
        return not node.is_positive(dim) and exact_quotient(x.size, dim) is None

    doubtful = [axis for axis, dim in enumerate(target) if may_copy(axis, dim)]
    if is_whole and len(doubtful) == 1 and x.size is not UNKNOWN:
        [axis] = doubtful
        others = [dim for other, dim in enumerate(target) if other != axis and other not in copied]
        target[axis] = _remaining_size(x, others, copied, "has sizes that do not fit its input")
        return
    windows = {dim // width for dim in x.shape for width in target} if is_whole and doubtful else set()
    for axis in doubtful:
        dim = target[axis]
        if dim not in windows:
            may_be_rest = -1 not in target and not node.is_natural(dim)
            target[axis] = UNKNOWN if may_be_rest else dim + x.shape[axis] * (1 - minimum(dim, 1))


def _remaining_size(x: Value, others: list[Dim], copied: list[int], complaint: str) -> Dim:
    """Divide the number of elements by the other sizes. Those that both shapes have cancel first."""
    if x.dims is None:
        return UNKNOWN
    have = [dim for axis, dim in enumerate(x.dims) if axis not in copied]
    for dim in others[:]:
        if dim in have and dim not in (0, UNKNOWN):
            have.remove(dim)
            others.remove(dim)
    count, divisor = product(have), product(others)
    if divisor == 0:
        return UNKNOWN
    if isinstance(x.size, int) and x.size and isinstance(count, int) and isinstance(divisor, int):
        require(count % divisor == 0, complaint)
    return count // divisor


@rule("Flatten")
def flatten(x: Value, *, axis: int) -> Value:
    if x.dims is None:
        return Value(dims=(1 if axis == 0 else UNKNOWN, UNKNOWN))
    if not -x.rank <= axis <= x.rank:
        raise InferenceError(f"has axis {axis}, which is out of range for rank {x.rank}")
    return _reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@rule("Squeeze")
def squeeze(x: Value, axes: Value | None) -> Value:
    if axes is None or axes.constant == ():
        if not all(dim == 1 or differ(dim, 1) for dim in x.shape):
            raise Undetermined
        return _reshaped(x, tuple(dim for dim in x.shape if dim != 1))
    if axes.constant is None:
        if len(axes.elements) > x.rank:
            raise InferenceError(f"has more axes to remove than {format_shape(x.shape)}")
        return Value(dims=(UNKNOWN,) * (x.rank - len(axes.elements)))
    dropped = {normal_axis(axis, x.rank) for axis in axes.ints}
    for axis in dropped:
        if differ(x.shape[axis], 1):
            raise InferenceError(f"cannot remove axis {axis} of {format_shape(x.shape)}: it is not 1")
    return _reshaped(x, tuple(dim for axis, dim in enumerate(x.shape) if axis not in dropped))


@rule("Unsqueeze")
def unsqueeze(x: Value, axes: Value) -> Value:
    rank = x.rank + len(axes.elements)
    if axes.constant is None:
        return Value(dims=(UNKNOWN,) * rank)
    shape = list(x.shape)
    for axis in sorted(normal_axes(axes.ints, rank)):
        shape.insert(axis, 1)
    return _reshaped(x, tuple(shape))


@rule("Transpose")
def transpose(x: Value, *, perm: tuple[int, ...] | None = None) -> Value:
    order = perm or tuple(reversed(range(x.rank)))
    shape = (UNKNOWN,) * len(order) if x.dims is None else x.dims
    is_permutation = sorted(order) == list(range(len(shape)))
    if not is_permutation:
        raise InferenceError(f"cannot put the axes of {format_shape(shape)} in the order {list(order)}")
    return holding(Value(dims=tuple(shape[axis] for axis in order)), lambda: select(x, {}, order), x)


@rule("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int) -> Shape:
    batch, channels, height, width = shape_of_rank(x, 4, "an input")
    depth = _in_blocks(channels, blocksize * abs(blocksize), "the channels")
    return batch, depth, height * blocksize, width * blocksize


@rule("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int) -> Shape:
    batch, channels, height, width = shape_of_rank(x, 4, "an input")
    rows, columns = _in_blocks(height, blocksize, "the height"), _in_blocks(width, blocksize, "the width")
    return batch, channels * blocksize * blocksize, rows, columns


def _in_blocks(dim: Dim, block: int, name: str) -> Dim:
    require(block > 0, "expected a positive blocksize")
    require(block <= INT64_MAX, "has a blocksize that is too large")
    if isinstance(dim, int) and dim % block != 0:
        raise InferenceError(f"cannot divide {name}, {dim}, into blocks of {block}")
    return dim // block


def _reshaped(x: Value, shape: Shape) -> Value:
    return holding(Value(dims=shape), lambda: x.elements, x)
