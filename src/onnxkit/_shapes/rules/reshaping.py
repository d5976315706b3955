"""Operators that read a shape, or give the same elements another."""

from functools import lru_cache

from onnxkit._proto import TensorProto
from onnxkit._shapes.contents import holding, select
from onnxkit._shapes.dims import stands_in_for
from onnxkit._shapes.expr import INT64_MAX, Expr, exact_quotient
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Output,
    Shape,
    Undetermined,
    Value,
    differ,
    format_shape,
    maximum,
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

_LONGEST_CHOICE = 60
"""Each Reshape may double a formula that chooses between a size and a copy. A longer one gets a name."""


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
    _check_target(x, wanted, allowzero)
    if allowzero and 0 in wanted and -1 in wanted:
        node.tolerate(f"has the target {format_shape(wanted)}, but allowzero forbids 0 with -1")
    has_rest = -1 in wanted
    target = [
        UNKNOWN if entry == -1 else _target_size(node, x, axis, entry, allowzero, may_be_rest=not has_rest)
        for axis, entry in enumerate(wanted)
    ]
    if has_rest:
        _fill_rest(node, x, wanted, target, allowzero)
    else:
        _fit_to_count(node, x, wanted, target)
    return _reshaped(x, tuple(target))


def _check_target(x: Value, wanted: Shape, allowzero: int) -> None:
    if wanted.count(-1) > 1:
        raise _misfit(x, wanted, ": only one size may be -1")
    if any(isinstance(entry, int) and entry < -1 for entry in wanted):
        raise _misfit(x, wanted, ": a size is negative")
    if allowzero and 0 in wanted and x.dims is not None and differ(x.size, 0):
        raise _misfit(x, wanted, ": with allowzero, 0 is a size")
    if not allowzero and x.dims is not None and 0 in wanted[x.rank :]:
        raise _misfit(x, wanted, f": there is no axis {wanted.index(0, x.rank)} for 0 to copy")


def _misfit(x: Value, wanted: Shape, cause: str = "") -> InferenceError:
    given = "?" if x.dims is None else format_shape(x.dims)
    return InferenceError(f"cannot reshape {given} to {format_shape(wanted)}{cause}")


def _target_size(node: Node, x: Value, axis: int, entry: Dim, allowzero: int, *, may_be_rest: bool) -> Dim:
    """The size that an entry of the target asks for. One that is computed may come to 0 or -1 too."""
    if isinstance(entry, int):
        if entry or allowzero:
            return entry
        return UNKNOWN if x.dims is None else x.dims[axis]
    if entry is UNKNOWN or (may_be_rest and not node.is_natural(entry)):
        return UNKNOWN
    node.needs_at_most(0, entry)
    if allowzero or node.at_most(1, entry):
        return entry
    if x.dims is None:
        return UNKNOWN
    if axis >= x.rank:
        node.needs_at_most(1, entry)  # There is nothing to copy.
        return entry
    copied = x.dims[axis]
    if copied == entry or node.at_most(copied, entry) or exact_quotient(copied, entry) is not None:
        return entry  # Where that is 0, so is what it copies.
    size = entry + copied * (1 - minimum(entry, 1))
    return size if len(str(size)) <= _LONGEST_CHOICE else UNKNOWN


def _fit_to_count(node: Node, x: Value, wanted: Shape, target: list[Dim]) -> None:
    """A size that is not plainly the one asked for follows from the others, unless they may be 0."""
    doubtful = [at for at, entry in enumerate(wanted) if entry is UNKNOWN or entry not in (0, target[at])]
    if len(doubtful) == 1 and all(
        node.at_most(1, size) for at, size in enumerate(target) if at not in doubtful
    ):
        [axis] = doubtful
        if (size := _remaining_size(x, wanted, target, axis)) is not UNKNOWN:
            target[axis] = size
    for axis in doubtful:
        target[axis] = node.or_new_symbol(target[axis])
    if x.dims is not None:
        before, after = x.size, product(target)
        if isinstance(before, int) and isinstance(after, int) and before != after:
            raise _misfit(x, wanted)
        if len(doubtful) <= 1:  # A product of choices proves little, and slowly.
            node.needs_equal(before, after)


def _fill_rest(node: Node, x: Value, wanted: Shape, target: list[Dim], allowzero: int) -> None:
    """Work out the size for the -1."""
    rest = wanted.index(-1)
    for axis, entry in enumerate(wanted):
        if isinstance(entry, Expr):
            target[axis] = node.or_new_symbol(target[axis])
        if axis != rest and not allowzero:
            node.needs_at_most(1, target[axis])  # Beside a 0, any size would do.
    others = target[:rest] + target[rest + 1 :]
    if allowzero and x.dims is not None and not all(node.at_most(1, other) for other in others):
        target[rest] = node.or_new_symbol(_rest_beside_zero(node, x.dims, others))
        return
    # Where one of the input's own sizes is asked for, and is 0 and so copies another, no element is left.
    own = {
        axis: entry
        for axis, entry in enumerate(wanted)
        if entry not in (0, UNKNOWN, target[axis]) and entry in (x.dims or ()) and wanted.count(entry) == 1
    }
    size = _remaining_size(x, wanted, [own.get(axis, size) for axis, size in enumerate(target)], rest)
    size *= product(minimum(entry, 1) for entry in own.values())
    target[rest] = node.or_new_symbol(size) if UNKNOWN in wanted else size


def _rest_beside_zero(node: Node, given: Shape, others: list[Dim]) -> Dim:
    """The size for a -1 beside what may be 0. There onnxruntime divides as if each 0 were 1."""
    if 0 in others:
        return product(maximum(size, 1) for size in given) // product(maximum(size, 1) for size in others)
    left, divisor = list(given), []
    for size in others:
        twin = next((own for own in left if stands_in_for(own, size)), None)
        if twin is not None:
            left.remove(twin)
        elif node.at_most(1, size):
            divisor.append(size)
        else:
            return UNKNOWN
    doubtful = [at for at, size in enumerate(left) if not node.at_most(1, size)]
    if len(doubtful) > 1:
        return UNKNOWN
    for at in doubtful:
        left[at] = maximum(left[at], 1 - product(size for size in others if not node.at_most(1, size)))
    return product(left) // product(divisor)


def _remaining_size(x: Value, wanted: Shape, target: list[Dim], axis: int) -> Dim:
    """The number of elements over the other sizes, none of which is 0. Equal sizes cancel first."""
    if x.dims is None:
        return UNKNOWN
    copied = {at for at, entry in enumerate(wanted) if entry == 0 and target[at] is UNKNOWN}
    have = [size for at, size in enumerate(x.dims) if at not in copied]
    divisor: Dim = 1
    for at, size in enumerate(target):
        if at != axis and at not in copied:
            if size in have and size not in (0, UNKNOWN):
                have.remove(size)
            else:
                divisor *= size
    count = product(have)
    if isinstance(x.size, int) and x.size and isinstance(divisor, int) and divisor and count % divisor != 0:
        raise _misfit(x, wanted)
    return count // divisor


@rule("Flatten")
def flatten(x: Value, *, axis: int) -> Value:
    if x.dims is None:
        return Value(dims=(1 if axis == 0 else UNKNOWN, UNKNOWN))
    if not -x.rank <= axis <= x.rank:
        raise InferenceError(f"has axis {axis}, which is out of range for rank {x.rank}")
    return _reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@rule("Squeeze")
def squeeze(x: Value, axes: Value | None, *, node: Node) -> Value:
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
        node.needs_equal(x.shape[axis], 1)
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
def transpose(x: Value, *, perm: tuple[int, ...] | None = None) -> Output:
    order = perm or tuple(reversed(range(x.rank)))
    shape = (UNKNOWN,) * len(order) if x.dims is None else x.dims
    if not _is_permutation(order, len(shape)):
        raise InferenceError(f"cannot put the axes of {format_shape(shape)} in the order {list(order)}")
    moved = tuple([shape[axis] for axis in order])
    return moved if x.data is None else holding(Value(dims=moved), lambda: select(x, {}, order))


@lru_cache(maxsize=256)
def _is_permutation(order: tuple[int, ...], rank: int) -> bool:
    return sorted(order) == list(range(rank))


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
