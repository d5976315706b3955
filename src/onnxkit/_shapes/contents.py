"""Moves the elements of small tensors about, as NumPy would, but with expressions among them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from onnxkit._shapes.dims import Shape
from onnxkit._shapes.values import Value


def fixed(shape: Shape) -> tuple[int, ...]:
    """The shape of a value that `is_small`, or has contents."""
    return cast(tuple[int, ...], shape)


def holding(result: Value, compute: Callable[[], Iterable[Any]], *sources: Value) -> Value:
    """`result` with the contents that `compute` gives, if it is small and those of all sources are known."""
    if any(source.data is None for source in sources) or not result.is_small:
        return result
    return result._replace(data=tuple(compute()))


def select(value: Value, picks: Mapping[int, Sequence[int]], order: Sequence[int] | None = None) -> list[Any]:
    """The elements at the positions picked for some axes, the others whole, with the axes in `order`."""
    shape, elements = fixed(value.shape), value.elements
    strides = [1] * len(shape)
    for axis in reversed(range(1, len(shape))):
        strides[axis - 1] = strides[axis] * shape[axis]
    offsets = [0]
    for axis in range(len(shape)) if order is None else order:
        positions = picks.get(axis, range(shape[axis]))
        offsets = [offset + position * strides[axis] for offset in offsets for position in positions]
    return [elements[offset] for offset in offsets]


def stretch(value: Value, shape: Shape) -> Sequence[Any]:
    """The elements, broadcast or tiled to `shape`."""
    if value.dims == shape:
        return value.elements
    own = (1,) * (len(shape) - value.rank) + fixed(value.shape)
    picks = {axis: [i % own[axis] for i in range(size)] for axis, size in enumerate(fixed(shape))}
    return select(value._replace(dims=own), picks)


def concatenate(parts: Sequence[Value], axis: int) -> list[Any]:
    rows = math.prod(fixed(parts[0].shape)[:axis])
    joined: list[Any] = []
    for row in range(rows):
        for part in parts:
            width = len(part.elements) // rows
            joined += part.elements[row * width : (row + 1) * width]
    return joined
