"""Tensors whose data is computed each time it is read or saved, and never kept.

A lazy tensor is an ordinary `TensorProto`, so a pass over any amount of weights takes the memory of
one. Its function must always give the same values, and so may read only what cannot change: a
`copy.copy` of a tensor costs nothing. Holding the original would also keep its whole model alive.
"""

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, TypeAlias

from onnxkit._proto import TensorProto
from onnxkit._tensors.arrays import little_endian, raw_layout
from onnxkit._tensors.dtypes import Array, DType, ElementType, element_type, element_type_of, np
from onnxkit._tensors.sizes import count_of, describe
from onnxkit._wire import defer_bytes, is_deferred
from onnxkit.errors import TensorError

ElementTypeLike: TypeAlias = "int | DType | type"


def lazy_tensor(
    name: str, dtype: ElementTypeLike, dims: Iterable[int], compute: Callable[[], Array]
) -> TensorProto:
    """A tensor that holds `compute()`, which must give an array of just this type and shape.

    `dtype` is a `TensorProto.DataType` value or a NumPy dtype.
    """
    element = element_type(dtype) if isinstance(dtype, int) else element_type_of(np.dtype(dtype))
    if element.kind == "string":
        raise TensorError(f"{describe(name)} cannot be lazy, since the size of strings is not known ahead.")
    shape = tuple(dims)
    tensor = TensorProto(dims=shape, data_type=element.code, name=name or None)
    size = element.byte_size(count_of(shape, name))
    defer_bytes(tensor, "raw_data", size, functools.partial(_computed_bytes, name, element, shape, compute))
    return tensor


def lazy_tensors(
    headers: Iterable[tuple[str, ElementTypeLike, Iterable[int]]], compute: Callable[[], Sequence[Array]]
) -> list[TensorProto]:
    """A tensor for each `(name, dtype, dims)`, from one computation: quantized values and their scales.

    Reading them one after the other, in any order, computes them once.
    """
    computation = _SharedComputation(compute)
    return [
        lazy_tensor(*header, functools.partial(computation.take, index))
        for index, header in enumerate(headers)
    ]


def is_lazy(tensor: TensorProto) -> bool:
    """Whether reading the tensor's data computes it."""
    return is_deferred(tensor, "raw_data")


def _computed_bytes(
    name: str, element: ElementType, shape: tuple[int, ...], compute: Callable[[], Array]
) -> bytes | memoryview:
    array = np.asarray(compute())
    found = element_type_of(array.dtype)
    if found is not element or array.shape != shape:
        raise TensorError(
            f"{describe(name)} is {element.name} {list(shape)}, "
            f"but was computed as {found.name} {list(array.shape)}."
        )
    if element.is_packed:
        return raw_layout(array, element)
    return little_endian(array).ravel().view(np.uint8).data


class _SharedComputation:
    """Keeps the results that are not yet read, but only until another computation runs."""

    _latest: ClassVar["weakref.ref[_SharedComputation] | None"] = None

    def __init__(self, compute: Callable[[], Sequence[Array]]) -> None:
        self._compute = compute
        self._unread: dict[int, Array] = {}

    def take(self, index: int) -> Array:
        if (array := self._unread.pop(index, None)) is not None:
            return array
        self._become_latest()
        results = dict(enumerate(self._compute()))
        array = results.pop(index)
        self._become_latest()  # again, since computing may have read other lazy tensors
        self._unread = results
        return array

    def _become_latest(self) -> None:
        if self._latest and (latest := self._latest()):
            latest._unread = {}
        _SharedComputation._latest = weakref.ref(self)
