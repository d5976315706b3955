"""The real values of a quantized weight, a piece at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from onnxkit._proto import TensorProto
from onnxkit._reports.quantization.links import FP4, Link, Packing
from onnxkit._reports.quantization.tracing import origin
from onnxkit._reports.subject import stored_tensor
from onnxkit._shapes import TypedScope
from onnxkit._tensors import CHUNK, DTYPES, Array, data_fault, element_chunks, np, tensor_bytes, to_array

_FP4 = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_NF4 = (
    *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
)
# What the codes of MatMulBnb4 stand for. Its matrix is one long row, packed high bits first.
_CODEBOOKS = {"fp4": (*_FP4, *(-value for value in _FP4)), "nf4": _NF4}


class _Grid(NamedTuple):
    """A scale or a zero point, spread over a weight."""

    tensor: TensorProto
    counts: tuple[int, ...]
    """How many there are along each axis of the weight."""
    packed_bits: int = 0


@dataclass(frozen=True)
class Dequantizer:
    """A weight with its stored parameters. Make one with `of`, which sees that they fit together."""

    shape: tuple[int, ...]
    """That of the real values."""
    _codes: TensorProto
    _layout: _Layout
    _scales: tuple[_Grid, ...]
    _zero_point: _Grid | None
    _groups: TensorProto | None

    @classmethod
    def of(cls, link: Link, scope: TypedScope, axis: int | None, block_size: int) -> Dequantizer | None:
        """None unless the weight and its parameters are stored, in a known layout."""
        packing = link.packing
        groups = packing.groups if packing else ""
        names = {*link.names, groups} - {""}
        found = {name: tensor for name in names if (tensor := _numbers(scope, name)) is not None}
        if not link.scale or found.keys() != names or (packing and not (packing.bits and packing.shape)):
            return None
        codes = found[link.name]
        shape = (packing and packing.shape) or tuple(codes.dims)
        if packing and packing.type in _CODEBOOKS:
            layout = _Layout((math.prod(shape),), 0, block_size, packing)
        else:
            layout = _Layout(shape, axis, block_size, packing)
        if not layout.holds(codes, found.get(groups)):
            return None
        scales = [layout.grid(found[name]) for name in (link.scale, link.second_scale) if name]
        zero_point = layout.zero_grid(found[link.zero_point]) if link.zero_point else None
        if None in scales or (link.zero_point and zero_point is None):
            return None
        return cls(shape, codes, layout, tuple(filter(None, scales)), zero_point, found.get(groups))

    def chunks(self) -> Iterator[Array]:
        """The real values, flat, as float64."""
        layout, zero_point = self._layout, self._zero_point
        groups = None if self._groups is None else to_array(self._groups).ravel()
        scales = [(grid, _scale_values(grid.tensor)) for grid in self._scales]
        zeros = np.array([layout.default_zero]) if zero_point is None else to_array(zero_point.tensor).ravel()
        for number, codes in enumerate(self._code_chunks()):
            positions = np.arange(number * CHUNK, number * CHUNK + len(codes))
            at = layout.indices(zero_point.counts if zero_point else (), positions, groups)
            if zero_point and zero_point.packed_bits:
                zero = _unpack(zeros, at, zero_point.counts, zero_point.packed_bits)
            else:
                zero = zeros[at]
            values = codes.astype(np.float64) - zero.astype(np.float64)
            for grid, scale in scales:
                values *= scale[layout.indices(grid.counts, positions, groups)].astype(np.float64)
            yield values

    def _code_chunks(self) -> Iterator[Array]:
        shape, packing = self._layout.shape, self._layout.packing
        if packing is None:
            yield from element_chunks(self._codes)
            return
        data, count = np.frombuffer(tensor_bytes(self._codes), np.uint8), math.prod(shape)
        for start in range(0, count, CHUNK):
            positions = np.arange(start, min(start + CHUNK, count))
            if packing.type in _CODEBOOKS:
                yield np.array(_CODEBOOKS[packing.type])[_unpack(data, positions ^ 1, (2 * len(data),), 4)]
            else:
                codes = _unpack(data, positions, shape, packing.bits)
                yield codes.view(DTYPES[TensorProto.FLOAT4E2M1].dtype) if packing.type == FP4 else codes


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    axis: int | None
    block_size: int
    packing: Packing | None

    @property
    def default_zero(self) -> int:
        return 1 << (self.packing.bits - 1) if self.packing and self.packing.type.startswith("uint") else 0

    def holds(self, codes: TensorProto, groups: TensorProto | None) -> bool:
        """Whether the layout makes sense, and there are codes for all of it."""
        if self.block_size < 0 or not (self.axis is None or 0 <= self.axis < len(self.shape)):
            return False
        if self.packing is None:
            return True
        if min(self.shape) <= 0 or DTYPES[codes.data_type].bits != 8:
            return False
        if groups is not None:
            numbers = to_array(groups).ravel()
            if numbers.dtype.kind != "i" or len(numbers) < self.shape[-1]:
                return False
            if not 0 <= numbers.min() <= numbers.max() < self._counts()[-1]:
                return False
        row_bytes, spare = divmod(math.prod(codes.dims), math.prod(self.shape[:-1]))
        return not spare and row_bytes * 8 >= self.shape[-1] * self.packing.bits

    def grid(self, tensor: TensorProto) -> _Grid | None:
        """None if the tensor has no place for each of its elements."""
        shape, dims, usual = self.shape, tuple(tensor.dims), self._counts()
        # Each matrix of a stack may have its own, as each direction of an LSTM and each expert has.
        choices = [(), usual, (*shape[:1], *usual[1:]), shape[:1]]
        fits = (count in (1, size, self._blocks(size)) for count, size in zip(dims, shape, strict=False))
        if len(dims) == len(shape) and self.block_size and all(fits):
            choices.insert(0, dims)
        return next(
            (_Grid(tensor, counts) for counts in choices if math.prod(counts) == math.prod(dims)), None
        )

    def zero_grid(self, tensor: TensorProto) -> _Grid | None:
        if self.packing is None or self.packing.bits == 8 or tensor.data_type != TensorProto.UINT8:
            return self.grid(tensor)
        counts = self._counts() if self.block_size else self.shape[:-1]
        size = math.prod(counts[:-1]) * -(-math.prod(counts[-1:]) * self.packing.bits // 8)
        return _Grid(tensor, counts, self.packing.bits) if counts and math.prod(tensor.dims) == size else None

    def indices(self, counts: tuple[int, ...], positions: Array, groups: Array | None) -> Array:
        """The flat index in a grid for each flat position in the weight."""
        indices: Array = np.zeros(1, np.int64)
        for axis, (count, size) in enumerate(zip(counts, self.shape, strict=False)):
            if count > 1:
                steps = positions // math.prod(self.shape[axis + 1 :])
                along = steps - steps // size * size  # Far faster than NumPy's `%`.
                if count != size:
                    along = along // self.block_size if groups is None else groups[along]
                indices = indices * count + along
        return indices

    def _blocks(self, size: int) -> int:
        return -(-size // (self.block_size or 1))

    def _counts(self) -> tuple[int, ...]:
        """The parameters along each axis, as QuantizeLinear has them."""
        return tuple(
            self._blocks(size) if axis == self.axis else size if self.block_size else 1
            for axis, size in enumerate(self.shape)
        )


def _numbers(scope: TypedScope, name: str) -> TensorProto | None:
    stored = stored_tensor(scope, origin(scope, name))
    if not isinstance(stored, TensorProto) or data_fault(stored) or stored.HasField("segment"):
        return None
    return stored if DTYPES[stored.data_type].kind in ("int", "uint", "float") else None


def _scale_values(tensor: TensorProto) -> Array:
    """Scales that are stored as plain bytes are those of NVFP4."""
    values = to_array(tensor).ravel()
    return values.view(DTYPES[TensorProto.FLOAT8E4M3FN].dtype) if values.dtype == np.uint8 else values


def _unpack(data: Array, positions: Array, shape: tuple[int, ...], bits: int) -> Array:
    """The codes at some flat positions of a shape, each of whose rows starts a byte."""
    rows = positions // shape[-1]
    offsets = (positions - rows * shape[-1]) * bits
    at = rows * (len(data) // math.prod(shape[:-1])) + (offsets >> 3)
    words = data[at]
    if 8 % bits:  # A code may go on in the next byte.
        words = words | data.take(at + 1, mode="clip").astype(np.uint16) << 8
    codes: Array = (words >> (offsets & 7)) & ((1 << bits) - 1)
    return codes.astype(np.uint8)
