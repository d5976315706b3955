"""A coverage-guided fuzz target for the scanner and the lazy decoder. `fuzz_core.sh` builds and runs it."""

import copy
import sys
from pathlib import Path

import atheris

from onnxkit import DecodeError, GraphProto, ModelProto, SequenceProto, TensorProto, TypeProto, _wire, parser

CLASSES = [ModelProto, GraphProto, TensorProto, TypeProto, SequenceProto]
SEED = """
<ir_version: 10, opset_import: ["": 21, "d": 1], metadata_props: ["k": "v"]>
g (float[n, 3] x, seq(map(int64, optional(float))) s) => (float[n, ?] y)
<float[2] w = {1, 2}, int64[3] i = {1, -2, 300}, double[1] d = {1}, string[1] t = {"a"}> {
    y = If<then_branch = a () => (float z) {z = Op<f = 1.0, fs = [1.0], is = [1, 200], ss = ["s"]>(x, w)}>(x)
}
<domain: "d", opset_import: ["": 21]> f <a> (x) => (y) {y = Op<b: int = @a>(x)}
"""


def walk(message, edit):
    """Read every field in each way that there is and, with `edit`, have each part written afresh."""
    for field in _wire.present_fields(message):
        value = getattr(message, field.name)
        if field.repeated:
            items = list(value)
            if len(items) != len(value) or len(value[:]) != len(items):
                raise AssertionError("the length of a list disagrees with its items")
            if field.kind == "message":
                list(_wire.rows(value, *field.message_type._fields))
                value.index(items[-1])
            elif field.kind not in ("string", "bytes"):
                pieces = b"".join(_wire.iter_numbers(value, 3))
                if pieces != _wire.view_numbers(value):
                    raise AssertionError("the pieces of a list disagree with the whole")
            if edit:
                value.reverse()
                value.extend(value)
                del value[len(items) :]
                value.reverse()
        elif field.kind == "bytes":
            bytes(_wire.view_bytes(message, field.name))
        if field.kind == "message":
            for child in value if field.repeated else [value]:
                _wire.path_of(child)
                walk(child, edit)
    if edit:
        message.MergeFrom(type(message)())


def test_one_input(data):
    cls, data = CLASSES[data[0] % len(CLASSES) if data else 0], data[1:]
    try:
        original = cls.FromString(data)
    except DecodeError:
        return
    walk(original, edit=False)
    for search in (_wire.find_unknown, _wire.find_malformed_text):
        search(original)
    _wire.find_all(original, TensorProto, "data_location")
    edited = cls.FromString(data)
    walk(edited, edit=True)
    encoded = edited.SerializeToString()
    if original.SerializeToString() != data or b"".join(_wire.encode_chunks(edited)) != encoded:
        raise AssertionError("the encoding changed")
    if not original == edited == cls.FromString(encoded) == copy.copy(edited):
        raise AssertionError("the content changed")
    edited.MergeFrom(original)
    if edited != cls.FromString(encoded + encoded):  # not `data`, where a oneof may switch and back
        raise AssertionError("merging differs from parsing two messages end to end")
    edited.DiscardUnknownFields()


if __name__ == "__main__":
    model = parser.parse_model(SEED)
    seeds = [
        model,
        model.graph,
        TensorProto(int32_data=range(200), float_data=[1] * 80, raw_data=bytes(2100)),
    ]
    for index, seed in enumerate(seeds):
        Path(sys.argv[1], f"seed{index}").write_bytes(bytes([index]) + seed.SerializeToString())
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
