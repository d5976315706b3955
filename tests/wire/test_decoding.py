import struct
import tracemalloc

import google.protobuf.message
import onnx
import pytest
from support.random_messages import record, varint

import onnxkit
from onnxkit import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto


def nested_type(depth):
    """A TypeProto with `depth` messages below it."""
    data = b""
    for level in range(depth, 0, -1):
        data = record(4 if level % 2 else 1, data)
    return data


def test_operator_cases_come_back_byte_for_byte(operator_cases):
    for case in operator_cases:
        model = ModelProto.FromString(case.model)
        assert model.SerializeToString() == case.model
        assert rebuilt(model).SerializeToString() == case.model, case.name


def rebuilt(message):
    """The same message, made from its decoded values, so that none of its bytes are reused."""
    fields = {}
    for field, value in message.ListFields():
        if field.message_type:
            value = [rebuilt(item) for item in value] if field.is_repeated else rebuilt(value)
        fields[field.name] = list(value) if field.is_repeated else value
    return type(message)(**fields)


def test_real_models_come_back_byte_for_byte(real_model, tmp_path):
    model = onnxkit.load(real_model)
    onnxkit.save(model, tmp_path / "copy.onnx")
    assert (tmp_path / "copy.onnx").read_bytes() == real_model.read_bytes()
    assert rebuilt(model).SerializeToString() == real_model.read_bytes()


def test_an_edit_keeps_unknown_fields_and_enum_values():
    from_the_future = record(77, b"new field") + varint(20 << 3) + varint(99)
    node = NodeProto.FromString(record(5, record(1, b"old") + from_the_future) + record(88, b"more"))
    assert not node.attribute[0].HasField("type")
    node.attribute[0].name = "new"
    assert node.SerializeToString() == record(5, record(1, b"new") + from_the_future) + record(88, b"more")


def test_a_large_unknown_field_is_not_copied():
    data = record(3, b"name") + record(99, bytes(8 << 20))
    tracemalloc.start()
    node = NodeProto.FromString(data)
    node.name = "same"
    size, peak = node.ByteSize(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == len(data) and peak < 100_000


def test_packed_and_unpacked_numbers_are_both_read():
    tensor = TensorProto.FromString(record(1, b"\x02\x03") + b"\x08\x04" + b"\x25" + struct.pack("<f", 1.5))
    assert (tensor.dims, tensor.float_data) == ([2, 3, 4], [1.5])


@pytest.mark.parametrize("interruption", [b"", record(1, b"name"), record(8, b"\x07\x07")])
def test_a_slice_of_a_long_list_has_every_item(interruption):
    half = onnx.AttributeProto(
        ints=[5, 5, 300, -1, -1] * 20, floats=[0.5, -0.0] * 40, strings=[b"ab", b"cd"] * 40
    )
    first = onnx.AttributeProto(ints=half.ints).SerializeToString()
    for data in (half.SerializeToString(), first + interruption + half.SerializeToString()):
        ours, theirs = AttributeProto.FromString(data), onnx.AttributeProto.FromString(data)
        assert [ours.ints[:], ours.floats[:], ours.strings[:]] == [theirs.ints, theirs.floats, theirs.strings]


def test_a_message_that_occurs_twice_is_merged():
    model = ModelProto.FromString(record(7, record(2, b"g")) + b"\x08\x03" + record(7, record(1, b"")))
    assert (model.graph.name, len(model.graph.node)) == ("g", 1)


def test_a_signalling_nan_survives_an_edit():
    nan = b"\x01\x00\x80\x7f"
    attribute = AttributeProto.FromString(b"\x15" + nan + b"\x3d" + nan)
    attribute.floats.append(0.0)
    assert attribute.SerializeToString() == b"\x15" + nan + b"\x3d" + nan + b"\x3d\0\0\0\0"


def test_a_string_that_is_not_utf8_reads_as_bytes_and_survives():
    node = NodeProto.FromString(record(1, b"\xff") + record(3, b"\xfe"))
    node.input.append("b")
    assert (node.name, node.input) == (b"\xfe", [b"\xff", "b"])
    assert node.SerializeToString() == record(1, b"\xff") + record(1, b"b") + record(3, b"\xfe")


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (b"\x00\x00", "graph.node[1] has an impossible field number, at offset 6"),
        (b"\x0f", "graph.node[1] has an impossible wire type, at offset 6"),
        (b"\x0c", "graph.node[1] has a group whose start and end do not match"),
        (b"\x08" + b"\x80" * 10 + b"\x01", "has a number of too many bytes"),
        (b"\x0a\x09x", "graph.node[1].input[0] needs 9 bytes at offset 8, and its message ends 1 byte later"),
        (record(5, record(7, b"abc")), "graph.node[1].attribute[0].floats has packed data"),
    ],
)
def test_a_malformed_model_names_the_place_and_the_cause(node, cause):
    with pytest.raises(google.protobuf.message.DecodeError, match="malformed") as caught:
        ModelProto.FromString(record(7, record(1, b"") + record(1, node)))
    assert cause in str(caught.value)


def test_every_cut_inside_the_graph_is_called_truncated():
    graph = GraphProto(
        node=[{"input": ["a"]}], initializer=[{"name": "w", "dims": [300], "raw_data": bytes(300)}]
    )
    data = ModelProto(graph=graph).SerializeToString()
    for size in range(1, len(data)):
        with pytest.raises(onnxkit.DecodeError, match="truncated"):
            ModelProto.FromString(data[:size])
    with pytest.raises(onnxkit.DecodeError, match=r'graph.initializer\[0\].raw_data of "w" needs 300 bytes'):
        ModelProto.FromString(data[:-1])


def test_a_failed_parse_leaves_the_message_as_it_was():
    node = NodeProto(name="kept")
    with pytest.raises(onnxkit.DecodeError):
        node.ParseFromString(b"\x0a\x05a")
    assert node.name == "kept"


def test_a_parsed_message_does_not_follow_its_mutable_input():
    data = bytearray(record(3, b"before"))
    node = NodeProto.FromString(data)
    data[2:] = b"after!"
    assert node.name == "before"


def test_the_nesting_limit_is_that_of_protobuf():
    for cls in (TypeProto, onnx.TypeProto):
        assert cls.FromString(nested_type(100)).HasField("sequence_type")
        with pytest.raises(google.protobuf.message.DecodeError):
            cls.FromString(nested_type(101))


def test_what_could_not_be_loaded_cannot_be_saved():
    outer = TypeProto()
    outer.sequence_type.elem_type.CopyFrom(TypeProto.FromString(nested_type(98)))
    assert outer.SerializeToString() == nested_type(100)
    outer.sequence_type.elem_type.CopyFrom(TypeProto.FromString(nested_type(99)))
    with pytest.raises(google.protobuf.message.EncodeError, match="100"):
        outer.SerializeToString()


def test_deep_groups_are_refused():
    with pytest.raises(onnxkit.DecodeError, match="nested"):
        NodeProto.FromString(b"\x0b" * 100_000 + b"\x0c" * 100_000)
