"""A tensor's elements a piece at a time, so that one of any size needs little memory."""

from collections.abc import Iterator

from onnxkit._proto import TensorProto
from onnxkit._storage.streaming import data_chunks
from onnxkit._tensors import Array, array_from_bytes, element_count, element_type

PIECE = 1 << 16
"""Elements at a time. It divides the length of the chunks of `data_chunks`, and fits a cache."""


def byte_pieces(tensor: TensorProto) -> Iterator[memoryview]:
    """The data of a sound, numeric tensor in the layout of `raw_data`."""
    step = element_type(tensor.data_type).byte_size(PIECE)
    for chunk in data_chunks(tensor):
        data = chunk.cast("B") if chunk else chunk
        yield from (data[start : start + step] for start in range(0, len(data), step))


def pieces(tensor: TensorProto) -> Iterator[Array]:
    """The elements of a sound, numeric tensor, flat."""
    remaining = element_count(tensor)
    for data in byte_pieces(tensor):
        yield array_from_bytes(TensorProto(data_type=tensor.data_type, dims=[min(PIECE, remaining)]), data)
        remaining -= PIECE


def array_pieces(array: Array) -> Iterator[Array]:
    """The elements of an array in row-major order, whatever its strides."""
    return (array.flat[start : start + PIECE] for start in range(0, array.size, PIECE))
