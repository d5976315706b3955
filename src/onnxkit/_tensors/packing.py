"""Elements of 2, 4 and 6 bits, packed low bits first.

A group is the fewest elements that fill whole bytes. Unpacked, at one byte an element, it is one
16- or 32-bit word, so shifting and masking words moves an element of every group at once.
"""

import math

from onnxkit._tensors.late import Array, np


def group_size(bits: int) -> int:
    """The fewest elements of this width that fill whole bytes."""
    return 8 // math.gcd(bits, 8)


def pack(codes: Array, bits: int) -> Array:
    """Pack the low `bits` of each byte of a flat, contiguous array. Zeros fill the last byte."""
    group, mask = group_size(bits), (1 << bits) - 1
    spread = _padded(codes, group).view(f"<u{group}")
    words: Array = spread & mask
    for place in range(1, group):
        moved = spread >> (8 - bits) * place
        moved &= mask << bits * place
        words |= moved
    if bits != 6:
        return words.astype(np.uint8)
    return np.take(words.view(np.uint8).reshape(-1, 4), (0, 1, 2), axis=1).ravel()[
        : (len(codes) * 6 + 7) // 8
    ]


def unpack(packed: Array, bits: int, count: int) -> Array:
    """The first `count` elements of packed bytes, each in the low bits of a byte."""
    group, mask = group_size(bits), (1 << bits) - 1
    if bits == 6:
        # Words that start three bytes apart. The masks drop the fourth byte of each.
        padded = np.concatenate([packed, np.zeros(4, np.uint8)])
        packed = np.ndarray((count + 3) // 4, "<u4", padded, strides=(3,))
    words = packed.astype(f"<u{group}")
    spread = words & mask
    for place in range(1, group):
        words <<= 8 - bits
        spread |= words & (mask << 8 * place)
    codes: Array = spread.view(np.uint8)[:count]
    return codes


def _padded(codes: Array, group: int) -> Array:
    missing = -len(codes) % group
    return np.concatenate([codes, np.zeros(missing, np.uint8)]) if missing else codes
