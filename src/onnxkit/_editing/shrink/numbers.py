"""What is done to the numbers of one tensor. Each is read in slabs, on all cores, and none is kept."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from onnxkit._editing.shrink import _rounding
from onnxkit._proto import TensorProto
from onnxkit._rewriting import Tensor, computed_together
from onnxkit._tensors import DTYPES, Array, np

_T = TypeVar("_T")

_SLAB = 1 << 18  # Elements: they fit a core's cache.
_FEWEST_ROWS = 64  # Of a slab. In a transposed matrix, they are a few whole cache lines.


class Half(NamedTuple):
    """A 16-bit float type."""

    dtype: int
    largest: float
    smallest: float
    """The least number that has all digits."""


HALVES = {
    "float16": Half(TensorProto.FLOAT16, 65504.0, 2.0**-14),
    "bfloat16": Half(TensorProto.BFLOAT16, 3.38e38, 2.0**-126),
}


class Integer(NamedTuple):
    """A type of codes, which stand for multiples of a scale."""

    dtype: int
    low: int
    high: int
    trials: tuple[float, ...]
    """A scale below 1 clips the largest weights, and holds the others more finely."""


INTEGERS = {
    "int8": Integer(TensorProto.INT8, -127, 127, (1.0, 0.99)),
    "int4": Integer(TensorProto.INT4, -8, 7, (1.07, 1.0, 0.93, 0.86, 0.79)),
}

# For each type of scales: the bits that it has less than float32, and its smallest step.
_SCALES = {
    TensorProto.FLOAT: (0, 2.0**-126),
    TensorProto.FLOAT16: (13, 2.0**-24),
    TensorProto.BFLOAT16: (16, 2.0**-126),
}
FLOATS = frozenset(_SCALES)
"""The types that can be made smaller."""


class Extent(NamedTuple):
    largest: float
    """The greatest finite magnitude."""
    has_nan: bool
    has_infinity: bool


def extent_of(tensor: Tensor) -> Extent:
    def measure(array: Array) -> Array:
        flat = array.reshape(-1)
        found = _in_slabs(lambda part: _extent(_as_float32(flat[part])), flat.size, _SLAB)
        return np.array([(0, 0, 0), *found], np.float64).max(axis=0)

    largest, has_nan, has_infinity = Tensor.computed(TensorProto.DOUBLE, [3], measure, tensor).array
    return Extent(float(largest), bool(has_nan), bool(has_infinity))


def _extent(numbers: Array) -> Extent:
    low, high = float(numbers.min()), float(numbers.max())
    if math.isfinite(low) and math.isfinite(high):
        return Extent(max(-low, high), False, False)
    largest = np.abs(numbers[np.isfinite(numbers)]).max(initial=0)
    return Extent(largest, math.isnan(low), bool(np.isinf(numbers).any()))


def narrowed(tensor: Tensor, dtype: int) -> Tensor:
    """A float32 tensor in a 16-bit type."""
    convert = _rounding.to_float16 if dtype == TensorProto.FLOAT16 else _rounding.to_bfloat16

    def narrow(array: Array) -> Array:
        flat, halves = array.reshape(-1), np.empty(array.size, np.uint16)
        _in_slabs(lambda part: convert(_as_float32(flat[part]), halves[part]), flat.size, _SLAB)
        return halves.view(DTYPES[dtype].dtype).reshape(array.shape)

    return Tensor.computed(dtype, tensor.shape, narrow, tensor)


class Layout(NamedTuple):
    """Which weights share a scale, as DequantizeLinear says it."""

    axis: int
    block_size: int = 0
    """So many neighbours along the axis do. With 0, all that have one place on it."""

    def scales_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if not self.block_size:
            return (shape[self.axis],)
        return (*shape[: self.axis], -(-shape[self.axis] // self.block_size), *shape[self.axis + 1 :])


def quantized(
    tensor: Tensor, order: tuple[int, ...], integer: Integer, layout: Layout, scale_type: int
) -> list[Tensor]:
    """The codes and the scales of a tensor whose axes are first put in `order`."""
    shape = tuple(tensor.shape[axis] for axis in order)

    def compute(array: Array) -> tuple[Array, Array]:
        codes, scales = _quantize(array.transpose(order), integer, layout, scale_type)
        if DTYPES[integer.dtype].is_packed:
            codes &= 0x0F
        return codes.view(DTYPES[integer.dtype].dtype), scales

    headers = [(integer.dtype, shape), (scale_type, layout.scales_shape(shape))]
    return computed_together(headers, compute, tensor)


def packed_for_runtime(
    tensor: Tensor, order: tuple[int, ...], integer: Integer, block_size: int, scale_type: int
) -> list[Tensor]:
    """As MatMulNBits takes a matrix: each row in whole blocks of bytes, with unsigned codes."""
    rows, columns = (tensor.shape[axis] for axis in order)
    bits, blocks = DTYPES[integer.dtype].bits, -(-columns // block_size)

    def compute(array: Array) -> tuple[Array, Array]:
        codes, scales = _quantize(array.transpose(order), integer, Layout(1, block_size), scale_type)
        whole = np.pad(codes.view(np.uint8), [(0, 0), (0, blocks * block_size - columns)])
        whole += 1 << (bits - 1)
        packed = whole if bits == 8 else whole[:, ::2] | whole[:, 1::2] << 4
        return packed.reshape(rows, blocks, -1), scales

    headers = [(TensorProto.UINT8, (rows, blocks, block_size * bits // 8)), (scale_type, (rows, blocks))]
    return computed_together(headers, compute, tensor)


def _quantize(array: Array, integer: Integer, layout: Layout, scale_type: int) -> tuple[Array, Array]:
    """The loop sees a matrix in whose rows the weights of one scale lie side by side."""
    place = -1 if layout.block_size else 0
    moved = np.moveaxis(array, layout.axis, place)
    weights = moved.reshape(-1, moved.shape[-1]) if layout.block_size else moved.reshape(len(moved), -1)
    rows, columns = weights.shape
    block_size = layout.block_size or columns
    # A matrix is written the way round in which it will be saved.
    is_turned = array.ndim == 2 and layout.axis != place % 2
    codes = np.empty(weights.shape, np.int8, "F" if is_turned else "C")
    scales = np.empty((rows, -(-columns // block_size)), np.float32)
    grid = (block_size, integer.low, integer.high, np.array(integer.trials, np.float32), *_SCALES[scale_type])

    def quantize(part: slice) -> None:
        _rounding.quantize(_as_float32(weights[part], "A"), codes[part], scales[part], *grid)

    _in_slabs(quantize, rows, max(_SLAB // columns // _FEWEST_ROWS, 1) * _FEWEST_ROWS)
    if layout.block_size:
        scales = np.moveaxis(scales.reshape(*moved.shape[:-1], -1), place, layout.axis)
    scales = scales.reshape(layout.scales_shape(array.shape)).astype(DTYPES[scale_type].dtype, copy=False)
    return np.moveaxis(codes.reshape(moved.shape), place, layout.axis), scales


def _as_float32(array: Array, layout: str = "C") -> Array:
    """Weights lie at any offset of their file, and the loops need them aligned."""
    result: Array = np.require(array, np.float32, ["A", layout])  # type: ignore[call-overload]
    return result


def _in_slabs(work: Callable[[slice], _T], count: int, step: int) -> list[_T]:
    slabs = [slice(start, start + step) for start in range(0, count, step)]
    if len(slabs) < 2:
        return list(map(work, slabs))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, slabs))
