"""A constant as rules see it: large ones are computed only when they are read or saved."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from onnxkit._graph import Stored
from onnxkit._proto import TensorProto
from onnxkit._tensors import (
    DTYPES,
    Array,
    data_fault,
    element_type_of,
    from_array,
    is_lazy,
    lazy_tensor,
    lazy_tensors,
    np,
    to_array,
)
from onnxkit._wire import release_pages, view_bytes

SMALL = 4096
"""A result of up to this many elements is computed at once."""

_MOST_STEPS = 32  # A tensor that reads its source twice, which does so too, would take exponential time.
_TILE = 64  # Rows at a time: a transposition by whole columns misses the cache at each element.


class Tensor:
    """A constant that never changes. What is derived from a large one holds no memory until it is read.

    Args:
        source: A `TensorProto` that holds its data, or what NumPy makes an array of.
    """

    __slots__ = ("_array", "_proto", "_steps", "dtype", "shape")

    def __init__(self, source: TensorProto | Array | Sequence[Any] | float) -> None:
        self._steps = 0
        self._array: Array | None = None
        self._proto: TensorProto | None = None
        if isinstance(source, TensorProto):
            self._proto = copy.copy(source)  # It shares the data, and outlasts any change to the model.
            self.dtype: int = source.data_type
            self.shape: tuple[int, ...] = tuple(source.dims)
        else:
            self._array = np.array(source)
            self._array.flags.writeable = False
            self.dtype, self.shape = element_type_of(self._array.dtype).code, self._array.shape

    @classmethod
    def held_in(cls, stored: Stored | None) -> Tensor | None:
        """None unless the data is at hand and whole. A sparse tensor would grow, and so is none."""
        if not isinstance(stored, TensorProto) or stored.data_location or stored.HasField("segment"):
            return None
        return None if data_fault(stored) else cls(stored)

    @classmethod
    def computed(
        cls, dtype: int, shape: Iterable[int], function: Callable[..., Any], *sources: Tensor
    ) -> Tensor:
        """`function` of the sources' arrays. It must give this type and shape, and never vary."""

        def compute() -> Array:
            return _results(lambda *arrays: [function(*arrays)], sources)[0]

        dims = tuple(shape)
        steps = 1 + sum(source._steps for source in sources)
        if math.prod(dims) <= SMALL or steps > _MOST_STEPS or dtype == TensorProto.STRING:
            return cls(compute())
        tensor = cls(lazy_tensor("", dtype, dims, compute))
        tensor._steps = steps
        return tensor

    def __repr__(self) -> str:
        return f"Tensor({DTYPES[self.dtype].name}{list(self.shape)})"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the data in a file, or 0 for strings."""
        return DTYPES[self.dtype].byte_size(self.size)

    @property
    def array(self) -> Array:
        """The elements, not to be changed. A large tensor is read or computed again each time."""
        if self._array is not None:
            return self._array
        assert self._proto is not None
        array = to_array(self._proto)
        if array.size <= SMALL:
            self._array = array
        return array

    @property
    def item(self) -> Any:
        """The only element, or None if there is not just one."""
        return self.array.item() if self.size == 1 else None

    @property
    def is_lazy(self) -> bool:
        """Whether reading it computes it."""
        return self._proto is not None and is_lazy(self._proto)

    @property
    def fingerprint(self) -> Hashable:
        """Equal for equal tensors of numbers. It has all the data of a small one, and a little of others."""
        flat = self.array.reshape(-1)
        data = flat if flat.size <= SMALL else np.concatenate([flat[:64], flat[flat.size // 2 :][:64]])
        self._release()
        return self.dtype, self.shape, data.tobytes()

    def to_proto(self, name: str = "") -> TensorProto:
        """A message that shares the data, or the computation."""
        proto = from_array(self.array) if self._proto is None else copy.copy(self._proto)
        proto.name = name
        return proto

    def map(self, function: Callable[..., Any], *others: Tensor) -> Tensor:
        """`function` of this tensor's array and the others', with this element type and shape."""
        dtype = DTYPES[self.dtype].dtype

        def in_type(*arrays: Array) -> Array:
            return np.asarray(function(*arrays)).astype(dtype, copy=False)

        return self.computed(self.dtype, self.shape, in_type, self, *others)

    def transpose(self, perm: Sequence[int] | None = None) -> Tensor:
        """With the axes in the order of `perm`, by default reversed."""
        axes = tuple(reversed(range(self.rank)) if perm is None else perm)
        if sorted(axes) != list(range(self.rank)):
            raise ValueError(f"{list(axes)} is no order of the axes of {self}.")
        shape = [self.shape[axis] for axis in axes]
        return self.computed(self.dtype, shape, lambda array: array.transpose(axes), self)

    def reshape(self, shape: Iterable[int]) -> Tensor:
        """With the same elements in another shape. No data is read."""
        dims = tuple(shape)
        if math.prod(dims) != self.size or min(dims, default=0) < 0:
            raise ValueError(f"{self} cannot take the shape {list(dims)}.")
        if self._proto is None:
            return Tensor(self.array.reshape(dims))
        return self._as(self.dtype, dims)

    def astype(self, dtype: int) -> Tensor:
        """With the elements converted as NumPy does it, to a `TensorProto.DataType`."""
        target = DTYPES[dtype].dtype
        return self.computed(dtype, self.shape, lambda array: array.astype(target), self)

    def _as(self, dtype: int, shape: tuple[int, ...]) -> Tensor:
        proto = self.to_proto()
        proto.data_type, proto.dims[:] = dtype, shape
        tensor = Tensor(proto)
        tensor._steps = self._steps
        return tensor

    def _release(self) -> None:
        if self._array is None and self._proto is not None and not is_lazy(self._proto):
            release_pages(view_bytes(self._proto, "raw_data"))


def computed_together(
    headers: Sequence[tuple[int, Sequence[int]]], function: Callable[..., Sequence[Array]], *sources: Tensor
) -> list[Tensor]:
    """`Tensor.computed` for a function of several results, each with its element type and shape."""
    if all(math.prod(shape) <= SMALL for _, shape in headers):
        return [Tensor(array) for array in _results(function, sources)]
    named = [("", dtype, shape) for dtype, shape in headers]
    tensors = [Tensor(proto) for proto in lazy_tensors(named, lambda: _results(function, sources))]
    for tensor in tensors:
        tensor._steps = 1 + sum(source._steps for source in sources)
    return tensors


def from_bytes(data: Tensor, dtype: int, shape: tuple[int, ...]) -> Tensor:
    """A computed tensor's `raw_data` as another type. It spares the slow import of ml_dtypes."""
    return data._as(dtype, shape)


def _results(function: Callable[..., Sequence[Any]], sources: Sequence[Tensor]) -> list[Array]:
    with np.errstate(all="ignore"):
        results = [_in_rows(np.asarray(result)) for result in function(*(source.array for source in sources))]
    for source in sources:
        source._release()
    return results


def _in_rows(array: Array) -> Array:
    """In row-major order. A view of a mapped weight would read its pages again after they were given back."""
    if array.flags.c_contiguous or array.ndim != 2 or array.size <= SMALL:
        return np.asarray(array, order="C")
    result = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[1], _TILE):
        result[:, start : start + _TILE] = array[:, start : start + _TILE]
    return result
