"""A tensor's data a piece at a time, so that one of any size needs little memory.

Pages of a mapped file are given back as they are passed. A lazy tensor is computed once, whole.
"""

import copy
from collections.abc import Iterator

from onnxkit._proto import TensorProto
from onnxkit._tensors.arrays import array_from_bytes, tensor_bytes
from onnxkit._tensors.dtypes import DTYPES, Array
from onnxkit._tensors.sizes import data_fault, element_count, raw_size, require_length, type_of
from onnxkit._wire import adopt_numbers, iter_numbers, release_pages, view_bytes

CHUNK = 1 << 16
"""Elements at a time, for arithmetic: they fit a cache."""

_RESIDENT = 8 << 20  # How much of a mapped file is read before its pages are given back.
_MAPPED_AROUND = 2 << 20  # Touching a page may map this much of what lies before it.
_SAMPLE_RUNS = 16  # Runs, because each place that is touched costs a read from the disk.


def byte_chunks(tensor: TensorProto, length: int = 16 * CHUNK) -> Iterator[memoryview]:
    """The data that a tensor holds, in the layout of `raw_data`. It may be marked as external.

    Each piece but the last has `length` elements, a multiple of 8 so that packed types fill whole
    bytes. `raw_data` is handed over unchecked, so that the types of a newer ONNX can be moved.
    """
    if not raw_size(tensor):
        return _typed_chunks(tensor, length)
    element = DTYPES.get(tensor.data_type)
    step = element.byte_size(length) if element and element.bits else length
    return _slices(view_bytes(tensor, "raw_data"), step)


def element_chunks(tensor: TensorProto) -> Iterator[Array]:
    """The elements of a numeric tensor, flat, `CHUNK` at a time."""
    element, count = type_of(tensor), element_count(tensor)
    if size := raw_size(tensor):
        require_length(tensor, "raw_data", size, element.byte_size(count))
    for index, data in enumerate(byte_chunks(tensor, CHUNK)):
        yield _flat_array(tensor, data, min(CHUNK, count - index * CHUNK))


def array_chunks(array: Array) -> Iterator[Array]:
    """The elements of an array in row-major order, whatever its strides, cut as `element_chunks` cuts."""
    return (array.flat[start : start + CHUNK] for start in range(0, array.size, CHUNK))


def sample_elements(tensor: TensorProto) -> Array:
    """Up to `CHUNK` elements of a numeric tensor, in runs that are spread evenly over it."""
    element, count, data = type_of(tensor), element_count(tensor), tensor_bytes(tensor)
    if count <= CHUNK:
        return _flat_array(tensor, data, count)
    run = CHUNK // _SAMPLE_RUNS
    # A run starts at a multiple of 8 elements, where every packed type starts a byte.
    step = element.byte_size((count - run) // (_SAMPLE_RUNS - 1) // 8 * 8)
    runs = b"".join(data[index * step :][: element.byte_size(run)] for index in range(_SAMPLE_RUNS))
    release_pages(data)
    return _flat_array(tensor, runs, CHUNK)


def _flat_array(tensor: TensorProto, data: bytes | memoryview, count: int) -> Array:
    return array_from_bytes(TensorProto(data_type=tensor.data_type, dims=[count]), data)


def _slices(data: memoryview, step: int) -> Iterator[memoryview]:
    stride = max(_RESIDENT // step, 1) * step
    for first in range(0, len(data), stride):
        try:
            for start in range(first, min(first + stride, len(data)), step):
                yield data[start : start + step]
        finally:
            release_pages(data[max(first - _MAPPED_AROUND, 0) : first + stride])


def _typed_chunks(tensor: TensorProto, length: int) -> Iterator[memoryview]:
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor = copy.copy(tensor)
        tensor.ClearField("data_location")
    element, count = type_of(tensor), element_count(tensor)
    if count <= length or element.kind == "string" or data_fault(tensor):
        if data := tensor_bytes(tensor):  # It raises the error for the last two.
            yield data
        return
    # Decoded entries take up to eight times the room of their varints.
    for index, numbers in enumerate(
        iter_numbers(getattr(tensor, element.field), element.entry_count(length))
    ):
        part = TensorProto(data_type=element.code, dims=[min(length, count - index * length)])
        adopt_numbers(getattr(part, element.field), numbers)
        yield tensor_bytes(part)
