"""Sparse tensors to and from dense arrays."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from onnxkit._proto import SparseTensorProto, TensorProto
from onnxkit._tensors.arrays import from_array, little_endian, to_array
from onnxkit._tensors.dtypes import element_type_of
from onnxkit._tensors.late import Array, np
from onnxkit._tensors.sizes import count_of, describe
from onnxkit.errors import TensorError

Reader: TypeAlias = Callable[[TensorProto], Array]
"""Turns a tensor into an array. Higher layers pass one that can reach data files."""


def to_dense(sparse: SparseTensorProto, read: Reader = to_array) -> Array:
    """The full array, with zeros or empty strings where the sparse tensor has no value."""
    name, shape = sparse.values.name, tuple(sparse.dims)
    count = count_of(shape, name)
    values = read(sparse.values)
    indices = read(sparse.indices) if sparse.HasField("indices") else np.zeros(0, np.int64)
    if fault := _layout_fault(values, indices, shape) or _range_fault(indices, shape, count):
        raise TensorError(f"{describe(name)} {fault}.")

    positions = indices.astype(np.int64, copy=False)
    if positions.ndim == 2:
        positions = _linear(positions, shape)
    ordered = np.sort(positions)
    if (repeats := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise TensorError(f"{describe(name)} has more than one value for element {repeats[0]}.")

    dense = np.full(count, "", object) if values.dtype.hasobject else np.zeros(count, values.dtype)
    dense[positions] = values
    return dense.reshape(shape)


def from_dense(
    array: Array, /, name: str | None = None, *, layout: Literal["linear", "coordinates"] = "linear"
) -> SparseTensorProto:
    """A sparse tensor of the elements that are not zero, or not empty strings. -0.0 is kept.

    With the "linear" layout an index is one number, the place in the flattened array. With
    "coordinates" it is a row with one number for each axis.
    """
    if layout not in ("linear", "coordinates"):
        raise ValueError(f'layout must be "linear" or "coordinates", not {layout!r}.')
    array = np.asarray(array)
    elements = little_endian(array).ravel()
    kept = _differs_from_default(elements)
    indices = np.flatnonzero(kept) if layout == "linear" else np.argwhere(kept.reshape(array.shape))
    return SparseTensorProto(
        values=from_array(elements[kept], name),
        indices=from_array(indices.astype(np.int64)),
        dims=array.shape,
    )


def _differs_from_default(elements: Array) -> Array:
    if element_type_of(elements.dtype).kind == "string":
        return np.array([item not in ("", b"") for item in elements.tolist()], bool)
    width = min(elements.itemsize, 8)
    words = elements.view(f"u{width}").reshape(len(elements), elements.itemsize // width)
    return np.asarray(words.any(axis=1))


def _layout_fault(values: Array, indices: Array, shape: tuple[int, ...]) -> str | None:
    if values.ndim != 1:
        return f"has sparse values of shape {list(values.shape)}, which is not flat"
    if indices.dtype.kind not in "iu":
        return f"has sparse indices of type {indices.dtype}, which are not integers"
    linear, coordinates = [len(values)], [len(values), len(shape)]
    if list(indices.shape) not in (linear, coordinates):
        return f"has sparse indices of shape {list(indices.shape)}, and needs {linear} or {coordinates}"
    return None


def _range_fault(indices: Array, shape: tuple[int, ...], count: int) -> str | None:
    limits = np.array(shape if indices.ndim == 2 else count, np.int64)
    outside = np.argwhere((indices < 0) | (indices >= limits))
    if not len(outside):
        return None
    return f"has the sparse index {indices[outside[0, 0]].tolist()}, which is outside its shape {list(shape)}"


def _linear(coordinates: Array, shape: tuple[int, ...]) -> Array:
    positions = np.zeros(len(coordinates), np.int64)
    for axis, size in enumerate(shape):
        positions *= size
        positions += coordinates[:, axis]
    return positions
