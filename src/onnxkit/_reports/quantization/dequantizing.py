"""The real values of a quantized weight, a piece at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from onnxkit._proto import TensorProto
from onnxkit._reports.quantization.links import Link
from onnxkit._reports.stored import Stored
from onnxkit._tensors import CHUNK, DTYPES, Array, data_fault, element_chunks, np, tensor_bytes, to_array

_PACKED_BITS = {"uint2": 2, "uint4": 4, "uint8": 8}


@dataclass(frozen=True)
class Dequantizer:
    """A weight with its stored parameters. Make one with `of`, which sees that they fit together."""

    shape: tuple[int, ...]
    """That of the real values."""
    _tensor: TensorProto
    _scales: tuple[TensorProto, ...]
    _zero_point: TensorProto | None
    _axis: int | None
    _block_size: int
    _packed_bits: int = 0

    @classmethod
    def of(
        cls, link: Link, layout: tuple[int | None, int], stored: Mapping[str, Stored]
    ) -> Dequantizer | None:
        """None unless the weight and its parameters are constants of a known layout."""
        names = list(filter(None, link.names))
        found = {name: tensor for name in names if (tensor := _sound(stored.get(name))) is not None}
        if not link.scale or found.keys() != set(names) or (link.packed_type and not link.matrix):
            return None
        tensor = found[link.name]
        scales = tuple(found[name] for name in (link.scale, link.second_scale) if name)
        bits = _PACKED_BITS.get(link.packed_type, 0)
        shape = link.matrix or tuple(tensor.dims)
        result = cls(shape, tensor, scales, found.get(link.zero_point), *layout, bits)
        fits = result._fits_packed() if link.packed_type else result._fits()
        return result if fits else None

    def pieces(self) -> Iterator[Array]:
        """The real values, flat, as float64."""
        if self._packed_bits:
            yield from self._unpacked_pieces()
            return
        scales = [to_array(scale).ravel() for scale in self._scales]
        zero_point = np.zeros(1) if self._zero_point is None else to_array(self._zero_point).ravel()
        for number, codes in enumerate(element_chunks(self._tensor)):
            which = self._parameter_indices(number * CHUNK, len(codes))
            values = codes.astype(np.float64) - _take(zero_point, which)
            for scale in scales:
                values *= _take(scale, which)
            yield values

    def _parameter_shape(self) -> tuple[int, ...]:
        axis, shape = self._axis, self.shape
        if axis is None:
            return ()
        if self._block_size:
            return (*shape[:axis], -(-shape[axis] // self._block_size), *shape[axis + 1 :])
        # Each matrix of a stack may have its own parameters, as each direction of an LSTM has.
        is_stacked = len(shape) == 3 and list(self._scales[0].dims) == [shape[0], shape[axis]]
        return tuple(size if at == axis or (is_stacked and at == 0) else 1 for at, size in enumerate(shape))

    def _parameter_indices(self, start: int, count: int) -> Array | None:
        if self._axis is None:
            return None
        indices = np.zeros(count, np.int64)
        for axis, size in enumerate(self._parameter_shape()):
            if size > 1:
                coordinates = _coordinates(start, count, math.prod(self.shape[axis + 1 :]), self.shape[axis])
                block_size = self._block_size if axis == self._axis and self._block_size else 1
                indices = indices * size + coordinates // block_size
        return indices

    def _fits(self) -> bool:
        if self._block_size < 0 or not (self._axis is None or 0 <= self._axis < len(self.shape)):
            return False
        counts = 1, math.prod(self._parameter_shape())
        given = [*self._scales, *filter(None, [self._zero_point])]
        return all(math.prod(parameter.dims) in counts for parameter in given)

    def _fits_packed(self) -> bool:
        if not self._packed_bits or self._block_size <= 0 or len(self.shape) != 2 or min(self.shape) <= 0:
            return False
        rows, columns = self.shape
        blocks = -(-columns // self._block_size)
        row_bytes, spare = divmod(len(tensor_bytes(self._tensor)), rows)
        zero_point = self._zero_point
        if zero_point is not None:
            is_packed = zero_point.data_type == TensorProto.UINT8
            per_row = -(-blocks * self._packed_bits // 8) if is_packed else blocks
            if math.prod(zero_point.dims) != rows * per_row:
                return False
        holds_all = not spare and row_bytes * 8 >= columns * self._packed_bits
        return holds_all and math.prod(self._scales[0].dims) == rows * blocks

    def _unpacked_pieces(self) -> Iterator[Array]:
        (rows, columns), bits = self.shape, self._packed_bits
        data = np.frombuffer(tensor_bytes(self._tensor), np.uint8).reshape(rows, -1)
        scales = to_array(self._scales[0]).reshape(rows, -1)
        zero_points = None if self._zero_point is None else to_array(self._zero_point).reshape(rows, -1)
        for start in range(0, rows * columns, CHUNK):
            row, column = np.divmod(np.arange(start, min(start + CHUNK, rows * columns)), columns)
            block = column // self._block_size
            if zero_points is None:
                zero = np.array(1 << (bits - 1))
            elif zero_points.dtype == np.uint8:
                zero = _packed_at(zero_points, row, block, bits)
            else:
                zero = zero_points[row, block]
            codes = _packed_at(data, row, column, bits).astype(np.float64)
            yield (codes - zero.astype(np.float64)) * scales[row, block].astype(np.float64)


def _sound(stored: Stored | None) -> TensorProto | None:
    if not isinstance(stored, TensorProto) or data_fault(stored) or stored.HasField("segment"):
        return None
    return stored if DTYPES[stored.data_type].kind in ("int", "uint", "float") else None


def _coordinates(start: int, count: int, stride: int, size: int) -> Array:
    """The index along one axis of `count` elements in a row. NumPy's `//` is far faster than its `%`."""
    steps = np.arange(start, start + count) // stride
    coordinates: Array = steps - steps // size * size
    return coordinates


def _take(parameters: Array, indices: Array | None) -> Array:
    return (parameters[:1] if indices is None or len(parameters) == 1 else parameters[indices]).astype(
        np.float64
    )


def _packed_at(data: Array, row: Array, column: Array, bits: int) -> Array:
    byte, shift = np.divmod(column * bits, 8)
    codes: Array = (data[row, byte] >> shift) & ((1 << bits) - 1)
    return codes
