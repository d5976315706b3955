"""Sparse tensors: whether they are valid, and to and from dense arrays.

A fault is a phrase that follows the tensor's name. `strict` adds what the specification demands
although the tensor has a meaning without it: a shape with elements, and ascending int64 indices.
"""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from onnxkit._proto import SparseTensorProto, TensorProto
from onnxkit._tensors.arrays import from_array, little_endian, to_array
from onnxkit._tensors.dtypes import DTYPES, Array, element_type_of, np
from onnxkit._tensors.sizes import count_of, describe
from onnxkit._wording import counted
from onnxkit.errors import TensorError

_BEYOND_INT64 = 2**63

Reader: TypeAlias = Callable[[TensorProto], Array]
"""Turns a tensor into an array. Higher layers pass one that can reach data files."""


def to_dense(sparse: SparseTensorProto, read: Reader = to_array) -> Array:
    """The full array, with zeros or empty strings where the sparse tensor has no value."""
    name, shape = sparse.values.name, tuple(sparse.dims)
    count = count_of(shape, name)
    values = read(sparse.values)
    indices = read(sparse.indices) if sparse.HasField("indices") else np.zeros(0, np.int64)
    if fault := layout_fault(sparse) or index_fault(indices, shape):
        raise TensorError(f"{describe(name)} {fault}.")

    positions = indices.astype(np.int64, copy=False)
    if positions.ndim == 2:
        positions = _linear(positions, shape)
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


def layout_fault(sparse: SparseTensorProto, *, strict: bool = False) -> str | None:
    """What is wrong with the shapes and types of the parts, each of which is sound. Reads no data."""
    shape, indices = list(sparse.dims), sparse.indices
    if strict and min(shape, default=0) < 1:
        return f"has the shape {shape}, but needs one or more dimensions, all positive"
    if len(sparse.values.dims) != 1:
        return f"has values of shape {list(sparse.values.dims)}, but they must have one dimension"
    count = sparse.values.dims[0]
    if not sparse.HasField("indices"):
        return f"has {counted(count, 'value')} and no indices" if count else None
    element = DTYPES[indices.data_type]
    if element.kind not in ("int", "uint"):
        return f"has indices of type {element.name}, which are not integers"
    if strict and element.code != TensorProto.INT64:
        return f"has indices of type {element.name}, but they must be int64"
    linear, coordinates = [count], [count, len(shape)]
    if list(indices.dims) not in (linear, coordinates):
        return f"has indices of shape {list(indices.dims)}, but its values need {linear} or {coordinates}"
    if indices.HasField("segment") or (not strict and sparse.values.HasField("segment")):
        return "has only a segment of its values or indices"
    if count > _size(shape):
        return f"has {counted(count, 'value')}, more than its shape {shape} has elements"
    return None


def index_fault(indices: Array, shape: Sequence[int], *, strict: bool = False) -> str | None:
    """What is wrong with the indices of a tensor whose layout is sound."""
    if not indices.size:
        return None
    table = indices.reshape(len(indices), -1).astype(np.int64, copy=False)
    highest = np.array([limit - 1 for limit in (shape if indices.ndim == 2 else [_size(shape)])], np.int64)
    outside = ((table < 0) | (table > highest)).any(axis=1)
    if outside.any():
        return f"has the index {indices[outside.argmax()].tolist()}, which is outside its shape {list(shape)}"

    if not strict:
        order = np.lexsort(table.T[::-1])
        table, indices = table[order], indices[order]
    steps = np.diff(table, axis=0)
    unordered = steps[np.arange(len(steps)), (steps != 0).argmax(axis=1)] <= 0
    if not unordered.any():
        return None
    earlier, later = indices[unordered.argmax() :][:2].tolist()
    if strict:
        return f"has the index {later} after {earlier}, but indices must ascend with no repeats"
    return f"has more than one value for element {later}"


def _size(shape: Sequence[int]) -> int:
    """The number of elements, as far as an index can count."""
    size = 1
    for length in shape:
        size = min(size * length, _BEYOND_INT64)
    return size


def _linear(coordinates: Array, shape: tuple[int, ...]) -> Array:
    positions = np.zeros(len(coordinates), np.int64)
    for axis, size in enumerate(shape):
        positions *= size
        positions += coordinates[:, axis]
    return positions
