"""The narrow types: packing them into bytes, and the casts that ONNX defines and NumPy does not have."""

import importlib
import math
from typing import Any

from onnxkit._proto import TensorProto
from onnxkit._tensors.dtypes import DTYPES, Array, DType, ElementType, element_type_of, np

_E8M0_BIAS = 127
_E8M0_NAN = 255


def saturate_cast(x: Array, dtype: DType) -> Array:
    """Cast to an integer or float type. A value out of its range becomes the nearest limit.

    Floats that become integers are rounded half to even, and NaN becomes 0.
    """
    element = element_type_of(np.dtype(dtype))
    if element.kind in ("int", "uint"):
        return _saturate_to_integers(np.asarray(x), element)
    if element.kind != "float":
        raise ValueError(f"Cannot saturate to {element.name}, which has no range.")
    limits = importlib.import_module(element.module).finfo(element.dtype)
    return np.clip(np.asarray(x, np.float64), float(limits.min), float(limits.max)).astype(dtype)


def to_float8e8m0(x: Array, saturate: bool = True, round_mode: str = "up") -> Array:
    """Round magnitudes "up", "down" or to the "nearest" power of two, as `float8_e8m0fnu`.

    The type has no sign, zero or infinity. What is too small becomes 2**-127, and what is not finite
    becomes NaN. So does what is too large, unless `saturate` holds it at 2**127.
    """
    if round_mode not in ("up", "down", "nearest"):
        raise ValueError(f'round_mode must be "up", "down" or "nearest", not {round_mode!r}.')
    x = np.asarray(x)
    if x.dtype.type is not np.float64:
        x = x.astype(np.float32, copy=False)
    with np.errstate(invalid="ignore"):
        fraction, exponent = np.frexp(np.abs(x))  # The fraction is in [0.5, 1).
    codes = exponent + (_E8M0_BIAS - 1)
    if round_mode != "down":
        codes += fraction > 0.5 if round_mode == "up" else fraction >= 0.75
    codes = np.clip(codes, 0, _E8M0_NAN - 1 if saturate else _E8M0_NAN)
    codes = np.select([x == 0, ~np.isfinite(x)], [0, _E8M0_NAN], codes)
    rounded: Array = codes.astype(np.uint8).view(DTYPES[TensorProto.FLOAT8E8M0].dtype)
    return rounded


def cast_values(values: Any, element: ElementType) -> Array:
    """A new flat array of the element's dtype. Float8 types saturate, as the Cast operator does."""
    if element.kind == "float" and element.bits == 8:
        values = np.asarray(values)
        if values.dtype != element.dtype:
            is_e8m0 = element.code == TensorProto.FLOAT8E8M0
            values = to_float8e8m0(values) if is_e8m0 else saturate_cast(values, element.dtype)
    return np.array(values, element.dtype, order="C").ravel()


def _saturate_to_integers(x: Array, element: ElementType) -> Array:
    lowest = -(1 << element.bits - 1) if element.kind == "int" else 0
    highest = lowest + (1 << element.bits) - 1
    if x.dtype.kind in "iu":
        source = np.iinfo(x.dtype)
        return np.clip(x, max(lowest, source.min), min(highest, source.max)).astype(element.dtype)
    rounded = np.rint(np.nan_to_num(x.astype(np.float64)))
    # The largest 64-bit integers have no float, so they are filled in after the cast.
    too_high = rounded >= float(highest)
    inside = np.where(too_high, 0, np.maximum(rounded, float(lowest))).astype(element.dtype)
    inside[too_high] = highest
    return inside


def group_size(bits: int) -> int:
    """The fewest elements of this width that fill whole bytes."""
    return 8 // math.gcd(bits, 8)


# Elements of 2, 4 and 6 bits are packed low bits first. Unpacked, at one byte an element, a group is
# one 16- or 32-bit word, so a few shifts of an array of words close or open the gaps in every group.


def pack(codes: Array, bits: int) -> Array:
    """Pack the low `bits` of each byte of a flat array. Zeros fill the last byte."""
    padded = np.zeros(len(codes) + -len(codes) % group_size(bits), np.uint8)
    np.bitwise_and(codes, (1 << bits) - 1, out=padded[: len(codes)])
    words: Array = padded.view(np.uint16 if bits == 4 else np.uint32)
    if bits == 6:
        words = (words & 0x003F003F) | (words >> 2 & 0x0FC00FC0)
        words = (words & 0x00000FFF) | (words >> 4 & 0x00FFF000)
        low_three_bytes = np.ndarray(len(words), "V3", words, strides=(4,))
        return low_three_bytes.copy().view(np.uint8)[: (len(codes) * 6 + 7) // 8]
    words |= words >> (8 - bits)
    if bits == 2:
        words |= words >> 12
    return words.astype(np.uint8)


def unpack(packed: Array, bits: int, count: int) -> Array:
    """The first `count` elements of packed bytes, each in the low bits of a byte."""
    if bits == 6:
        # Words that start three bytes apart. The masks drop the fourth byte of each.
        padded = np.concatenate([packed, np.zeros(4, np.uint8)])
        words: Array = np.ndarray((count + 3) // 4, np.uint32, padded, strides=(3,)).copy()
        words = (words & 0x00000FFF) | (words << 4 & 0x0FFF0000)
        words = (words & 0x003F003F) | (words << 2 & 0x3F003F00)
    elif bits == 4:
        words = packed.astype(np.uint16)
        words |= words << 4
        words &= 0x0F0F
    else:
        words = packed.astype(np.uint32)
        words |= words << 12
        words |= words << 6
        words &= 0x03030303
    return words.view(np.uint8)[:count]
