"""What is done to the numbers of one tensor. Each is read in slabs, on all cores, and none is kept."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple, TypeVar

from onnxkit._editing.shrink import _rounding
from onnxkit._proto import TensorProto
from onnxkit._rewriting import Tensor, computed_together, from_bytes
from onnxkit._tensors import DTYPES, Array, ElementType, np

_T = TypeVar("_T")

_SLAB = 1 << 18  # Elements: they fit a core's cache.
_FEWEST_ROWS = 64  # Of a slab. In a transposed matrix, they are a few whole cache lines.
_SCALE_SPREAD = 1024  # A channel that is so much weaker than another is lost in a layer's 8-bit result.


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
    """A type of codes. Less their zero point, they stand for multiples of a scale."""

    dtype: int
    trials: tuple[float, ...]
    """A scale below 1 clips the largest weights, and holds the others more finely."""


INTEGERS = {
    "int8": Integer(TensorProto.INT8, (1.0,)),
    "int4": Integer(TensorProto.INT4, (1.0, 0.92)),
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
        return np.asarray(np.array([(0, 0, 0), *found], np.float64).max(axis=0))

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
        _in_slabs(lambda part: convert(_as_float32(flat[part], "C"), halves[part]), flat.size, _SLAB)
        return halves

    return from_bytes(Tensor.computed(TensorProto.UINT16, [tensor.size], narrow, tensor), dtype, tensor.shape)


class Layout(NamedTuple):
    """Which weights share a scale, as DequantizeLinear says it."""

    axis: int
    block_size: int = 0
    """So many neighbours along the axis do. With 0, all that have one place on it."""
    is_symmetric: bool = False
    """Whether every zero point is 0."""
    is_for_biases: bool = False
    """Whether biases are to share the scales. None is then so small that its bias would overflow."""
    paired_axis: int | None = None
    """The axis along which an integer kernel sums, if its neighbours must add up to 128 at most.

    Processors with AVX2 and no VNNI add two products of uint8 and int8 in 16 bits, and saturate.
    """

    def scales_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if not self.block_size:
            return (shape[self.axis],)
        return (*shape[: self.axis], -(-shape[self.axis] // self.block_size), *shape[self.axis + 1 :])


def quantized(
    tensor: Tensor, order: tuple[int, ...], integer: Integer, layout: Layout, scale_type: int
) -> list[Tensor]:
    """The codes, scales and zero points of a tensor whose axes are first put in `order`."""
    shape = tuple(tensor.shape[axis] for axis in order)
    element = DTYPES[integer.dtype]
    few = layout.scales_shape(shape)

    def compute(array: Array) -> tuple[Array, Array, Array]:
        codes, scales, zero_points = _quantize(array.transpose(order), integer, layout, scale_type)
        return _packed(codes, element), scales, _packed(zero_points, element)

    many_bytes, few_bytes = ((TensorProto.UINT8, [element.byte_size(math.prod(s))]) for s in (shape, few))
    codes, scales, zero_points = computed_together(
        [many_bytes, (scale_type, few), few_bytes], compute, tensor
    )
    return [from_bytes(codes, element.code, shape), scales, from_bytes(zero_points, element.code, few)]


def _packed(codes: Array, element: ElementType) -> Array:
    flat: Array = codes.ravel().view(np.uint8)
    if not element.is_packed:
        return flat
    packed = np.empty(element.byte_size(flat.size), np.uint8)
    _rounding.pack_nibbles(flat, packed)
    return packed


def packed_for_runtime(
    tensor: Tensor, order: tuple[int, ...], integer: Integer, layout: Layout, scale_type: int
) -> list[Tensor]:
    """The same as MatMulNBits takes it: unsigned, and each row in whole blocks and whole bytes."""
    rows, blocks = layout.scales_shape(tuple(tensor.shape[axis] for axis in order))
    element = DTYPES[integer.dtype]

    def packed(codes: Array, size: int) -> Array:
        whole = np.pad(codes.view(np.uint8), [(0, 0), (0, size * 8 // element.bits - codes.shape[1])])
        whole += 1 << (element.bits - 1)
        return _packed(whole, element).reshape(rows, size)

    def compute(array: Array) -> tuple[Array, Array, Array]:
        codes, scales, zero_points = _quantize(array.transpose(order), integer, layout, scale_type)
        return (
            packed(codes, blocks * block_bytes).reshape(rows, blocks, -1),
            scales,
            packed(zero_points, row_bytes),
        )

    block_bytes, row_bytes = element.byte_size(layout.block_size), element.byte_size(blocks)
    shapes = (rows, blocks, block_bytes), (rows, blocks), (rows, row_bytes)
    types = TensorProto.UINT8, scale_type, TensorProto.UINT8
    return computed_together(list(zip(types, shapes, strict=True)), compute, tensor)


def _quantize(array: Array, integer: Integer, layout: Layout, scale_type: int) -> tuple[Array, Array, Array]:
    """The loop sees a matrix in whose rows the weights of one scale lie side by side."""
    place = -1 if layout.block_size else 0
    axes, places = [layout.axis], [place]
    if layout.paired_axis not in (None, layout.axis):  # A convolution's kernel has the channels last.
        axes, places = [layout.axis, layout.paired_axis], [place, -1]
    moved = np.moveaxis(array, axes, places)
    weights = moved.reshape(-1, moved.shape[-1]) if layout.block_size else moved.reshape(len(moved), -1)
    rows, columns = weights.shape
    block_size = layout.block_size or columns
    # A matrix is written the way round in which it will be saved.
    is_turned = array.ndim == 2 and layout.axis != place % 2
    codes = np.empty(weights.shape, np.int8, "F" if is_turned else "C")
    scales = np.empty((rows, -(-columns // block_size)), np.float32)
    zero_points = np.empty(scales.shape, np.int8)
    high = 2 ** (DTYPES[integer.dtype].bits - 1) - 1
    # Integer kernels may overflow on -128 times -128, and int4 cannot spare a code.
    low = -high if layout.is_symmetric and integer.dtype == TensorProto.INT8 else -high - 1
    is_paired = layout.paired_axis is not None
    grid = (block_size, low, high, layout.is_symmetric, is_paired, np.array(integer.trials, np.float32))
    spare_bits, least = _SCALES[scale_type]
    if layout.is_for_biases and not spare_bits:
        least = max(least, _extent(_as_float32(weights)).largest / high / _SCALE_SPREAD)

    def quantize(part: slice) -> None:
        slab = _as_float32(weights[part])
        _rounding.quantize(slab, codes[part], scales[part], zero_points[part], *grid, spare_bits, least)

    def in_place(found: Array) -> Array:
        if not layout.block_size:
            return found.reshape(-1)
        return np.moveaxis(found.reshape(*moved.shape[:-1], -1), place, layout.axis)

    _in_slabs(quantize, rows, max(_SLAB // columns // _FEWEST_ROWS, 1) * _FEWEST_ROWS)
    codes = np.moveaxis(codes.reshape(moved.shape), places, axes)
    return codes, in_place(scales).astype(DTYPES[scale_type].dtype, copy=False), in_place(zero_points)


def _as_float32(array: Array, *requirements: Literal["C"]) -> Array:
    """Weights lie at any offset of their file, and the loops need them aligned."""
    return np.require(array, np.float32, ["A", *requirements])


def _in_slabs(work: Callable[[slice], _T], count: int, step: int) -> list[_T]:
    slabs = [slice(start, start + step) for start in range(0, count, step)]
    if len(slabs) < 2:
        return list(map(work, slabs))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, slabs))
