"""A coverage-guided fuzz target for all compiled code. `fuzz_core.sh` builds and runs it."""

import copy
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris
import numpy as np

from onnxkit import (
    AttributeProto,
    DecodeError,
    GraphProto,
    ModelProto,
    SequenceProto,
    TensorProto,
    TypeProto,
    _wire,
    helper,
    load,
    parser,
    printer,
    shape_inference,
)
from onnxkit._editing.shrink import _rounding
from onnxkit._formats.syntax import parsing
from onnxkit._formats.syntax.tokens import Tokens
from onnxkit.errors import EncodeError, InferenceError, ValidationError

CLASSES = [ModelProto, GraphProto, TensorProto, TypeProto, SequenceProto]
PADDING = b"\xfa\x07\x80\x80\x04" + bytes(1 << 16)
SEED = """
<ir_version: 10, opset_import: ["": 21, "d": 1], metadata_props: ["k": "v"]>
g (float[n, 3] x, seq(map(int64, optional(float))) s) => (float[n, ?] y)
<float[2] w = {1, 2}, int64[3] i = {1, -2, 300}, double[1] d = {1}, string[1] t = {"a"},
float[3] f = {-1.5e-30, 16777217, -inf}, uint64 u = {18446744073709551615}, float[n, 3] r, int8 q> {
    r = Relu (x) q, p = Split <axis = 1, num_outputs = 2> (r) n = NonZero (p)
    ["a/b"] a, , "é" = d.e.Op <k = [1, 2], s = "x>(y)", t = float[1] {2}> (x, "")  # comment
    [c] b = Op (a, b) c = Op ()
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
                check_index(value, field.message_type._fields)
                check_long_list(message, field.name, items[:2] * 66)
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
            data = bytes(_wire.view_bytes(message, field.name))
            if edit:
                _wire.defer_bytes(message, field.name, len(data), partial(bytes, data))
        if field.kind == "message":
            for child in value if field.repeated else [value]:
                _wire.path_of(child)
                walk(child, edit)
    if edit:
        message.MergeFrom(type(message)())


def check_long_list(message, name, items):
    """Such a list packs its items, in one way if it had some before, and in another if not."""
    for owner in type(message)(), copy.copy(message):
        getattr(owner, name).extend(items)
        if getattr(copy.copy(owner), name)[-len(items) :] != items:
            raise AssertionError("a long list has other items than it was given")


def check_index(messages, fields):
    strings = [field for field in fields.values() if field.kind == "string"]
    lists = [field.name for field in strings if field.repeated]
    _wire.first_alike(messages, *fields, blanks_of=lists[:1])
    for name in (field.name for field in strings if not field.repeated and not field.oneof):
        texts = [getattr(message, name) for message in messages]
        firsts = list(map(texts.index, texts))
        repeats = [(first, index) for index, first in enumerate(firsts) if first < index and texts[index]]
        if (_wire.first_alike(messages, name), _wire.repeats(messages, name)) != (firsts, repeats):
            raise AssertionError("equal strings were told apart, or others were not")
    if len(lists) >= 2:
        links = _wire.Links(messages, *lists[:2], {})
        if list(zip(links.reads(), links.writes(), strict=True)) != list(_wire.rows(messages, *lists[:2])):
            raise AssertionError("the index has other names than the messages")
        links.early_reads(["x"]), links.second_writes(["x"]), links.unread(["y"])


def parsed(make_tokens, text):
    try:
        return parsing._parse_all(make_tokens(text), ModelProto)
    except parser.ParseError:
        return None


def check_text(text):
    model = parsed(Tokens, text)
    if model != parsed(parsing._with_runs, text):
        raise AssertionError("what was read ahead means something else")
    if model is None:
        return
    check_inference(model)
    for node in model.graph.node:
        made = helper.make_node(node.op_type, node.input[:], node.output[:], node.name, k=node.input[:] or 1)
        if made.input != node.input or made.name != node.name:
            raise AssertionError("a new node has other names than it was given")
    with suppress(EncodeError):
        text = printer.to_text(model)
        if printer.to_text(parser.parse_model(text)) != text:
            raise AssertionError("the text changed")


def check_inference(model):
    with suppress(InferenceError, ValidationError):
        if shape_inference.infer_shapes(model) != shape_inference.infer_shapes(copy.deepcopy(model)):
            raise AssertionError("a copy has other shapes")


def check_mapped(model):
    """With enough nodes and lookups for the list to be copied, and for a search to note its classes."""
    nodes = model.graph.node[:4] * 40
    model = ModelProto(graph=GraphProto(node=nodes))
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        file.write(model.SerializeToString())
        file.flush()
        mapped = load(file.name, load_external_data=False, mmap=True)
        if any(mapped.graph.node[index] != node for index, node in enumerate(nodes)):
            raise AssertionError("a mapped list has other items")
        for cls, having in (GraphProto, None), (AttributeProto, "t"):
            if _wire.find_all(mapped, cls, having) != _wire.find_all(model, cls, having):
                raise AssertionError("a search of a mapped list finds something else")


def check_rounding(data):
    """Two bytes give the width of a matrix and the size of a block, and the rest its numbers."""
    columns, block_size = (1 + byte % 70 for byte in data[:2].ljust(2))
    numbers = np.frombuffer(data[2:][: len(data[2:]) // 4 * 4], np.float32)
    halves = np.empty(len(numbers), np.uint16)
    _rounding.to_bfloat16(numbers, halves)
    _rounding.to_float16(numbers, halves)
    with np.errstate(all="ignore"):
        if not np.array_equal(halves.view(np.float16), numbers.astype(np.float16), equal_nan=True):
            raise AssertionError("NumPy rounds otherwise")
    weights = np.nan_to_num(numbers[: len(numbers) // columns * columns]).reshape(-1, columns)
    variants = (weights, True, False), (weights, True, True), (weights.T, False, False)
    for matrix, is_symmetric, is_paired in variants:
        codes = np.empty(matrix.shape, np.int8)
        scales = np.empty((len(matrix), -(-matrix.shape[1] // block_size)), np.float32)
        grid = block_size, -8, 7, is_symmetric, is_paired, np.float32([1, 0.9]), 13, 2**-24
        _rounding.quantize(matrix, codes, scales, np.empty(scales.shape, np.int8), *grid)
        if codes.size and not -8 <= codes.min() <= codes.max() <= 7:
            raise AssertionError("a code is out of range")


def test_one_input(data):
    """The first byte chooses a class, the text syntax or weights."""
    choice = data[0] % (len(CLASSES) + 2) if data else 0
    if choice == len(CLASSES):
        check_text(data[1:].decode(errors="ignore"))
    elif choice > len(CLASSES):
        check_rounding(data[1:])
    else:
        check_bytes(CLASSES[choice], data[1:])


def check_bytes(cls, data):
    try:
        original = cls.FromString(data)
    except DecodeError:
        return
    walk(original, edit=False)
    if cls is ModelProto:
        check_inference(original)
        with suppress(EncodeError):
            check_mapped(original)
    with suppress(EncodeError, InferenceError):
        printer.to_text(original)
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
    # Beside a large unknown field, every part is small enough to get bytes of its own.
    for part in _wire.find_all(cls.FromString(data + PADDING), TensorProto):
        if copy.deepcopy(part) != part:
            raise AssertionError("a copy differs")


if __name__ == "__main__":
    model = parser.parse_model(SEED)
    seeds = [
        model,
        model.graph,
        TensorProto(int32_data=range(200), float_data=[1] * 80, raw_data=bytes(2100)),
    ]
    for index, seed in enumerate(seeds):
        Path(sys.argv[1], f"seed{index}").write_bytes(bytes([index]) + seed.SerializeToString())
    Path(sys.argv[1], "text").write_bytes(bytes([len(CLASSES)]) + SEED.encode())
    Path(sys.argv[1], "weights").write_bytes(bytes([len(CLASSES) + 1, 4, 2, *range(256)]))
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
