"""Random field values and messages, built with the `onnx` package."""

import math

from google.protobuf.descriptor import FieldDescriptor

INTEGERS = [0, 1, -1, 2, 7, 127, 128, 300, 2**31 - 1, -(2**31), 2**31, 2**63 - 1, -(2**63), 2**64 - 1]
FLOATS = [0.0, -0.0, 1.5, 0.1, math.inf, -math.inf, math.nan, 1e50, 5e-324, 3]
STRINGS = ["", "a", "name", "héllo ☃", "x" * 17, "long " * 300, "nul\0"]
BYTES = [b"", b"a", b"\xff\x00", b"0123456789abcdefg", bytes(range(256)) * 20]
LIMITS = {
    FieldDescriptor.TYPE_INT32: range(-(2**31), 2**31),
    FieldDescriptor.TYPE_INT64: range(-(2**63), 2**63),
    FieldDescriptor.TYPE_UINT64: range(2**64),
}


def scalar(rng, field):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    if field.type in LIMITS:
        return rng.choice([number for number in INTEGERS if number in LIMITS[field.type]])
    return rng.choice({field.TYPE_STRING: STRINGS, field.TYPE_BYTES: BYTES}.get(field.type, FLOATS))


def fields(rng, descriptor, depth=3):
    """Keyword arguments that either package's constructor takes."""
    chosen = {}
    for field in rng.sample(list(descriptor.fields), rng.randint(0, min(5, len(descriptor.fields)))):
        if not field.message_type:
            count = rng.choice([0, 1, 2, 3, 5, 70] if field.type != field.TYPE_BYTES else [0, 1, 2])
            values = [scalar(rng, field) for _ in range(count + 1)]
        elif depth:
            values = [fields(rng, field.message_type, depth - 1) for _ in range(rng.randint(1, 4))]
        else:
            continue
        chosen[field.name] = values[1:] if field.is_repeated else values[0]
    return chosen


def varint(number):
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def record(number, payload):
    """A length-delimited field."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload
