"""Elements of 2, 4 and 6 bits, packed low bits first.

A group is the fewest elements that fill whole bytes. Unpacked, at one byte an element, it is one
16- or 32-bit word, so a few shifts of an array of words close or open the gaps in every group.
"""

import math

from onnxkit._tensors.late import Array, np


def group_size(bits: int) -> int:
    """The fewest elements of this width that fill whole bytes."""
    return 8 // math.gcd(bits, 8)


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
