"""Sample texts, and round trips through the text formats."""

import random
import re

import onnx

import onnxkit
from onnxkit import serialization

TEXT_FORMATS = ("textproto", "json", "onnxtxt")

EVERY_CONSTRUCT = r"""
<
   ir_version: 10,
   opset_import: ["" : 21, "my.ops" : 1],
   producer_name: "tests", producer_version: "1", domain: "d", model_version: 3,
   doc_string: "two
lines, a \"quote\", a \\ and an é",
   metadata_props: ["key": "value"]
>
# A comment.
"main graph" (float[N, ?, "a b", 3] x, bool flag, int64[] any, untyped, float[2] given = {1, 2},
              seq(map(string, optional(sparse_tensor(double[2])))) nested, opaque(my.ops, Handle) handle)
    => (float[N] y)
    <float[2, 2] w = {1.5, -0.0, inf, 1e-45}, string[2] words = {"a", ""}, float[N] "/t:0",
     uint64 big = {18446744073709551615}, float[8] far = ["location": "far.bin", "offset": "0"]>
{
    ["first/node"] "/t:0", , z = my.ops.Mix:v2 <i = -1, f = 2.5e-3, s = "x", is = [1, 2], fs = [1.0, 2],
        ss = ["a"], none: ints = [], whole: float = 2, t = int8[2] named {1, -2}, tp = seq(float[3])> (x, , w)
    y = If (flag) <
        then_branch = yes () => (float[N] a) <float one = {1}> { a = Add (z, one) },
        else_branch: graph = no () => (b) { b = Neg (z) }
    >
     = Log (y)
}

<domain: "my.ops", overload: "v2", opset_import: ["" : 21], doc_string: "Mixes.">
Mix <i, f: float = 0.5> (float[N] a, b, c) => (d, e, "float") <int64 k>
{
    k = Constant <value_int: int = @i> ()
    d = LeakyRelu <alpha = @f> (a)
}
"""


def write(message, format_name):
    return serialization.registry.get(format_name).serialize_proto(message)


def read(data, format_name, message_class=None):
    empty = (message_class or onnxkit.ModelProto)()
    return serialization.registry.get(format_name).deserialize_proto(data, empty)


def round_trip(message, format_name):
    return read(write(message, format_name), format_name, type(message))


def mutations(text, count):
    """Seeded copies of a text, each with a few tokens dropped, added or replaced."""
    generator = random.Random(4)
    pieces = re.findall(r'"[^"\n]*"|[\w.-]+|\s+|.', text)
    oddities = ['"', "'", "\\", "#", "\0", "é", "²", "-", "1e999", "9" * 30, "null", "{" + "1, " * 600 + "1}"]
    for _ in range(count):
        mutant = list(pieces)
        for _ in range(generator.randint(1, 2)):
            start = generator.randint(0, len(mutant))
            stop = start + generator.choice([0, 1, 1, 2, 5, 1000])
            mutant[start:stop] = generator.choices(pieces + oddities, k=generator.randint(0, 2))
        yield "".join(mutant)


def theirs(message):
    """The same message as an object of the `onnx` package."""
    return getattr(onnx, type(message).__name__).FromString(message.SerializeToString())


def meaning(message):
    """The encoding, less what the ONNX syntax does not keep: where data is, and empty strings' presence."""
    copy = theirs(message)
    _normalize(copy)
    return copy.SerializeToString()


def _normalize(message):
    is_tensor = isinstance(message, onnx.TensorProto)
    if is_tensor and message.data_location != message.EXTERNAL:
        message.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(message), message.name))
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                _normalize(child)
        elif not (field.is_repeated or field.containing_oneof) and repr(value) == repr(field.default_value):
            message.ClearField(field.name)
