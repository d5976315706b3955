"""What all three text formats promise."""

import re
import struct
import warnings

import numpy as np
import onnx
import pytest
from support.texts import EVERY_CONSTRUCT, TEXT_FORMATS, meaning, read, round_trip, theirs, write

import onnxkit
from onnxkit import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper, parser
from onnxkit.errors import EncodeError, ParseError

pytestmark = pytest.mark.parametrize("format_name", TEXT_FORMATS)

NUMERIC_TYPES = [code for name, code in TensorProto.DataType.items() if name not in ("UNDEFINED", "STRING")]
EDGE_FLOATS = [0.0, -0.0, 1e-45, 1e-39, 0.1, 3.4028234663852886e38, -np.inf, np.inf, np.nan, 7.038531e-26]


def onnx_reads(data, format_name, message_class=onnx.ModelProto):
    with warnings.catch_warnings(action="ignore"):
        return onnx.serialization.registry.get(format_name).deserialize_proto(data, message_class())


def onnx_writes(message, format_name):
    return onnx.serialization.registry.get(format_name).serialize_proto(theirs(message))


def kept(message, format_name):
    """What the format promises to keep."""
    return meaning(message) if format_name == "onnxtxt" else message.SerializeToString()


def test_each_side_reads_what_the_other_writes_on_the_operator_cases(format_name, operator_cases):
    for case in operator_cases:
        model = ModelProto.FromString(case.model)
        expected = kept(model, format_name)
        assert kept(onnx_reads(write(model, format_name), format_name), format_name) == expected, case.name
        assert kept(read(onnx_writes(model, format_name), format_name), format_name) == expected, case.name


@pytest.mark.parametrize("count", [0, 7, 1500])
def test_every_element_type_comes_back_bit_for_bit(format_name, count):
    generator = np.random.default_rng(count)
    graph = GraphProto(name="g")
    for code in NUMERIC_TYPES:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
        bits = re.search(r"^U?(?:INT|FLOAT)([246])(?!\d)", TensorProto.DataType.Name(code))
        limit = 2 if code == TensorProto.BOOL else 2 ** int(bits[1]) if bits else 256
        array = generator.integers(0, limit, count * dtype.itemsize, np.uint8).view(dtype)
        if dtype.kind in "fc" and dtype.itemsize >= 4:
            array[np.isnan(array)] = np.nan
        graph.initializer.append(numpy_helper.from_array(array, f"t{code}"))
    typed = parser.parse_graph(write(graph, "onnxtxt").decode())
    for source in (graph, typed):
        assert meaning(round_trip(source, format_name)) == meaning(graph)
        assert meaning(onnx_reads(write(source, format_name), format_name, onnx.GraphProto)) == meaning(graph)


def test_edge_values_come_back(format_name):
    node = NodeProto(op_type="Op", domain="")
    node.attribute.add(name="list", type=AttributeProto.FLOATS, floats=EDGE_FLOATS)
    node.attribute.add(name="ints", type=AttributeProto.INTS, ints=[-(2**63), 2**63 - 1])
    node.attribute.add(name="text", type=AttributeProto.STRING, s='\0\r\n\t"\\é\u2028😀'.encode())
    doubles = {"name": "", "data_type": TensorProto.DOUBLE, "double_data": [*EDGE_FLOATS, 5e-324, 1e308]}
    node.attribute.add(name="doubles", type=AttributeProto.TENSOR, t=doubles)
    for value in EDGE_FLOATS:
        node.attribute.add(name="one", type=AttributeProto.FLOAT, f=value)
    assert round_trip(node, format_name) == node
    assert onnx_reads(write(node, format_name), format_name, onnx.NodeProto) == theirs(node)
    assert read(onnx_writes(node, format_name), format_name, NodeProto) == node


def with_float(bits):
    attribute = AttributeProto.FromString(b"\x15" + struct.pack("<I", bits))
    attribute.MergeFrom(AttributeProto(name="a", type=AttributeProto.FLOAT))
    return NodeProto(op_type="Op", domain="", attribute=[attribute])


@pytest.mark.parametrize("bits", [0x7FC00001, 0x7F800001, 0xFFE00000])
def test_a_nan_with_a_payload_is_refused(format_name, bits):
    with pytest.raises(EncodeError, match=r"the payload of a NaN: attribute\[0\]"):
        write(with_float(bits), format_name)


def test_a_negative_nan_is_kept_or_refused(format_name):
    node = with_float(0xFFC00000)
    if format_name != "json":
        assert round_trip(node, format_name) == node
    else:
        with pytest.raises(EncodeError, match=r"the sign of a NaN: attribute\[0\].f"):
            write(node, format_name)


def test_a_name_that_is_not_utf8_is_refused(format_name):
    graph = GraphProto(node=[NodeProto(), NodeProto.FromString(b"\x0a\x01\xff")])
    with pytest.raises(EncodeError, match=r"a string that is not UTF-8: node\[1\]"):
        write(graph, format_name)


def test_unknown_fields_are_refused(format_name):
    model = ModelProto(graph={"node": [NodeProto.FromString(b"\x1a\x01n\xf8\x07\x01")]})
    with pytest.raises(EncodeError, match=r'unknown fields: graph.node\[0\] \(in "n"\)'):
        write(model, format_name)


def test_a_file_from_windows_reads_the_same(format_name):
    model = parser.parse_model(EVERY_CONSTRUCT)
    assert read(b"\xef\xbb\xbf" + write(model, format_name).replace(b"\n", b"\r\n"), format_name) == model


def test_text_that_is_not_utf8_is_refused_with_its_position(format_name):
    with pytest.raises(ParseError, match="line 2, column 3: expected UTF-8 text, found the byte 0xe9"):
        read(b"\n  \xe9 ", format_name)


def test_save_and_load_go_by_suffix_or_format(format_name, tmp_path):
    model = parser.parse_model("<ir_version: 10> g (float x) => (float y) { y = Relu (x) }")
    for suffix in onnx.serialization.registry.get(format_name).file_extensions:
        path = tmp_path / f"a model{suffix.upper()}"
        onnxkit.save(model, path)
        assert path.read_bytes() == write(model, format_name)
        assert onnxkit.load(path) == model
    onnxkit.save(model, tmp_path / "model.onnx", format=format_name)
    assert onnxkit.load(tmp_path / "model.onnx", format=format_name) == model


def test_a_syntax_error_names_the_file(format_name, tmp_path):
    (tmp_path / "broken").write_text("\n\n  ]")
    with pytest.raises(ParseError, match=r"broken.*line 3, column 3: expected"):
        onnxkit.load(tmp_path / "broken", format=format_name)


def test_the_structure_of_a_real_model_comes_back(format_name, minilm_int8):
    model = onnxkit.load(minilm_int8)
    small = [tensor for tensor in model.graph.initializer if tensor.ByteSize() < 2000]
    model = model.replace(graph=model.graph.replace(initializer=small))
    assert kept(round_trip(model, format_name), format_name) == kept(model, format_name)
