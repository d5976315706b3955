"""The loops over every weight. They release the GIL, and write into arrays that the caller gives."""

from onnxkit._tensors import Array

def to_float16(numbers: Array, halves: Array) -> None:
    """Round flat float32 numbers to the nearest float16, and store the bits as uint16."""

def to_bfloat16(numbers: Array, halves: Array) -> None:
    """The same for bfloat16."""

def pack_nibbles(codes: Array, packed: Array) -> None:
    """Put the low four bits of two flat uint8 codes in one, the first in the low half."""

def quantize(
    weights: Array,
    codes: Array,
    scales: Array,
    zero_points: Array,
    block_size: int,
    low: int,
    high: int,
    is_symmetric: bool,
    is_paired: bool,
    trials: Array,
    spare_bits: int,
    least_scale: float,
) -> None:
    """Give each block of each row the scale, and the codes from `low` to `high`, with the least error.

    Args:
        weights: A finite float32 matrix, with any strides.
        codes: An int8 matrix of the same shape.
        scales: A float32 matrix with a column for each block.
        zero_points: The same in int8, for the code that stands for 0. It is 0 if `is_symmetric`.
        is_paired: Whether the symmetric codes of columns `2i` and `2i + 1` may add up to `high + 1` at most.
        trials: The scales to try, as float32 multiples of the one that clips nothing.
        spare_bits: How many of a scale's lowest bits must be 0, so that a narrower type holds it.
        least_scale: The smallest scale. With `spare_bits`, each is a multiple of it.
    """
