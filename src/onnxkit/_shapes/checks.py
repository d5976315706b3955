"""The steps that rules share. Each raises `InferenceError` on a certain contradiction, and only then."""

from collections.abc import Iterable
from itertools import zip_longest

from onnxkit._shapes.dims import Shape, broadcast_dim, differ, format_shape
from onnxkit._shapes.expr import UNKNOWN, Dim
from onnxkit._shapes.values import Value
from onnxkit._wording import printable
from onnxkit.errors import InferenceError


def require(condition: object, complaint: str) -> None:
    """Report a contradiction. The complaint follows the node's name: "expected ..., found ..."."""
    if not condition:
        raise InferenceError(complaint)


def normal_axis(axis: int, rank: int, name: str = "axis") -> int:
    """Count a negative axis from the end."""
    if not -rank <= axis < rank:
        raise InferenceError(f"has {name} {axis}, which is out of range for rank {rank}")
    return axis % rank


def normal_axes(axes: Iterable[int], rank: int) -> list[int]:
    """Count negative axes from the end. No axis may come twice."""
    given = list(axes)
    normal = [normal_axis(axis, rank) for axis in given]
    if len(set(normal)) != len(normal):
        raise InferenceError(f"names an axis twice in {given}")
    return normal


def shape_of_rank(value: Value, rank: int, name: str) -> Shape:
    """The shape of an input that must have this rank, even when the model does not say so."""
    if value.dims is None:
        return (UNKNOWN,) * rank
    if len(value.dims) != rank:
        raise InferenceError(f"expected {name} of rank {rank}, found {format_shape(value.dims)}")
    return value.dims


def shape_of_min_rank(value: Value, rank: int, name: str) -> Shape:
    if value.rank < rank:
        raise InferenceError(f"expected {name} of rank {rank} or more, found {format_shape(value.shape)}")
    return value.shape


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    """`shape` with the size of one axis replaced."""
    axis = normal_axis(axis, len(shape))
    return (*shape[:axis], dim, *shape[axis + 1 :])


def agree(left: Dim, right: Dim, what: str) -> Dim:
    """The more telling of two sizes that must be equal. `what` is plural: "the inner dimensions"."""
    if differ(left, right):
        raise InferenceError(printable(f"expected {what} to be equal, found {left} and {right}"))
    return _more_telling(left, right)


def agree_shapes(left: Shape, right: Shape, what: str) -> Shape:
    if len(left) != len(right) or any(map(differ, left, right)):
        raise InferenceError(
            f"expected {what} to be equal, found {format_shape(left)} and {format_shape(right)}"
        )
    return tuple(map(_more_telling, left, right))


def _more_telling(left: Dim, right: Dim) -> Dim:
    return right if isinstance(right, int) or left is UNKNOWN else left


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcasting."""
    if len(set(shapes)) == 1:
        return shapes[0]
    result = []
    for dims in zip_longest(*map(reversed, shapes), fillvalue=1):
        size: Dim = 1
        for dim in dims:
            if isinstance(dim, int) and isinstance(size, int) and dim != size and 1 not in (dim, size):
                raise InferenceError(f"cannot broadcast {' with '.join(map(format_shape, shapes))}")
            size = broadcast_dim(size, dim)
        result.append(size)
    return tuple(reversed(result))


def require_broadcast_to(value: Value | None, target: Shape, name: str) -> None:
    """Check an input, if present, that must broadcast to `target` without enlarging it."""
    if value is None or value.dims is None:
        return
    pairs = zip(reversed(value.dims), reversed(target), strict=False)
    if value.rank > len(target) or any(differ(dim, 1) and differ(dim, size) for dim, size in pairs):
        raise InferenceError(f"cannot broadcast {name} {format_shape(value.dims)} to {format_shape(target)}")
