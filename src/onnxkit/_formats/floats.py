"""32-bit floats to and from decimal text, exactly. Python itself has only 64-bit ones."""

import functools
import math
from array import array

from onnxkit._tensors import Array, np

_EXPONENTS = range(-45, 39)


def narrow(value: float) -> float:
    """The nearest 32-bit float, which is infinite for a value out of range."""
    return array("f", (value,))[0]


def _is_tie(value: float) -> bool:
    """Whether a double lies exactly halfway between two 32-bit floats."""
    other = 2 * value - narrow(value)
    return other != value and math.isfinite(other) and narrow(other) == other


def read_float32(text: str) -> float:
    value = float(text)
    if _is_tie(value):
        from decimal import Decimal

        # Rounding to a double first may have made the tie, so the digits decide.
        if side := Decimal(text).compare(Decimal(value)):
            value = math.nextafter(value, math.inf * int(side))
    return narrow(value)


def write_float32(value: float) -> str:
    """A short spelling of a finite value, right whether or not the reader goes through a double."""
    for digits in (6, 7, 8):
        text = f"{value:.{digits}g}"
        if narrow(float(text)) == value and not _is_tie(float(text)):
            return text
    return f"{value:.9g}"


def shorten_float32(value: float) -> float:
    """The double that `repr` spells as briefly as the 32-bit float allows."""
    return float(write_float32(value)) if math.isfinite(value) else value


def write_float32s(values: Array) -> str:
    """Spell an array of finite values with commas between, many times as fast as formatting each.

    Every number gets nine digits, which always suffice, and so 16 characters. These are
    looked up four at a time: `-1.2`, `3456`, `789e`, `-02,`.
    """
    heads, middles, tails, endings, scales = _spelling_tables()
    sizes = np.abs(values).astype(np.float64)
    decades = np.floor(np.log10(np.where(sizes == 0, 1, sizes))).astype(np.intp) - _EXPONENTS.start
    digits = np.rint(sizes * scales[decades]).astype(np.uint32)
    carried = digits == 10**9
    digits[carried] = 10**8
    decades += carried
    quarters = (
        heads[digits // 10**7 + 100 * np.signbit(values)],
        middles[digits // 1000 % 10_000],
        tails[digits % 1000],
        endings[decades],
    )
    return np.stack(quarters, axis=1).tobytes()[:-1].decode()


@functools.cache
def _spelling_tables() -> tuple[Array, ...]:
    quarters = (
        [f"{sign}{number // 10}.{number % 10}" for sign in " -" for number in range(100)],
        [f"{number:04}" for number in range(10_000)],
        [f"{number:03}e" for number in range(1000)],
        [f"{exponent:+03}," for exponent in _EXPONENTS],
    )
    tables = [np.frombuffer("".join(texts).encode(), np.uint32) for texts in quarters]
    return *tables, np.array([10.0 ** (8 - exponent) for exponent in _EXPONENTS])
