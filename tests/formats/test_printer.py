import re

import numpy as np
import onnx
import pytest
from support.texts import EVERY_CONSTRUCT, meaning

import onnxkit
from onnxkit import AttributeProto, GraphProto, NodeProto, TensorProto, helper, numpy_helper, parser, printer
from onnxkit.errors import EncodeError, InferenceError


def test_every_construct_comes_back_in_both_packages():
    model = parser.parse_model(EVERY_CONSTRUCT)
    text = printer.to_text(model)
    assert parser.parse_model(text) == model
    assert onnx.parser.parse_model(text).SerializeToString() == model.SerializeToString()


def test_the_layout():
    text = """\
<
   ir_version: 10,
   opset_import: ["" : 21]
>
main (bool c) => (float[N,?] y)
   <float[2] w = {0.1,-2},
    float[2] t>
{
   ["a/b"] t = Elu <alpha: float = 1> (w)
   y = If (c) <then_branch: graph = yes () => (z) {
      z = Neg (t)
   }>
}
"""
    assert printer.to_text(parser.parse_model(text)) == text


@pytest.mark.parametrize("name", ["", "float", "seq", "inf", "NaN", "1a", "a.b", 'q"\\', "é", "a\r\n\0#"])
def test_any_name_comes_back_wherever_it_stands(name):
    value = helper.make_tensor_value_info(name, TensorProto.FLOAT, [name])
    tensor = numpy_helper.from_array(np.float32([1]), name)
    inner = helper.make_graph([], name, [value], [onnxkit.ValueInfoProto(name=name)], [tensor])
    node = helper.make_node(name, [name], [name], name, domain=name, overload=name, g=inner, t=tensor, s=name)
    node.attribute.add(name=name, type=AttributeProto.INT, i=1)
    function = helper.make_function(name, name, [name], [name], [node], [], [name])
    model = helper.make_model(helper.make_graph([node], name, [], []), functions=[function])
    assert meaning(parser.parse_model(printer.to_text(model))) == meaning(model)


def test_long_float_lists_are_exact():
    bits = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32)
    decades = np.float32(10.0 ** np.arange(-45, 39)).view(np.uint32)
    values = np.concatenate([bits, decades - 1, decades, decades + 1, np.uint32([2**31])]).view(np.float32)
    values = values[np.isfinite(values)]
    text = printer.to_text(GraphProto(name="g", initializer=[numpy_helper.from_array(values, "w")]))
    assert numpy_helper.to_array(parser.parse_graph(text).initializer[0]).tobytes() == values.tobytes()
    assert (
        onnx.numpy_helper.to_array(onnx.parser.parse_graph(text).initializer[0]).tobytes() == values.tobytes()
    )


def graph_with(**attribute):
    return GraphProto(
        name="g", node=[NodeProto(op_type="Op", attribute=[AttributeProto(name="a", **attribute)])]
    )


@pytest.mark.parametrize(
    ("graph", "complaint"),
    [
        (GraphProto(sparse_initializer=[{}]), "GraphProto.sparse_initializer: sparse_initializer"),
        (GraphProto(quantization_annotation=[{}]), "GraphProto.quantization_annotation"),
        (GraphProto(node=[{}, {"name": "n", "doc_string": "d"}]), 'node[1].doc_string (in "n")'),
        (GraphProto(initializer=[{"data_type": 99}]), "the unknown element type 99: initializer[0]"),
        (GraphProto(initializer=[{"data_type": 1, "int64_data": [1]}]), "a stray int64_data: initializer[0]"),
        (GraphProto(initializer=[{"data_type": 8, "string_data": [b"\xff"]}]), "not UTF-8: initializer[0]"),
        (GraphProto(input=[{"type": {"sequence_type": {}}}]), "an empty type: input[0]"),
        (graph_with(type=AttributeProto.STRING, s=b"\xff"), 'not UTF-8: node[0].attribute[0] (in "a")'),
        (graph_with(type=AttributeProto.INT, f=1.5), 'a stray value in the field "f"'),
        (graph_with(ref_attr_name="r", i=1), 'a stray value in the field "i"'),
        (graph_with(type=AttributeProto.SPARSE_TENSOR, sparse_tensor={}), "AttributeProto.sparse_tensor"),
        (graph_with(), "an attribute with no type and no value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_expressed_is_named(graph, complaint):
    with pytest.raises(EncodeError, match=re.escape(complaint)):
        printer.to_text(graph)


def fields_below(message):
    for field in message.DESCRIPTOR.fields:
        yield message, field
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from fields_below(child)


SPELLED = {
    "ModelProto": "ir_version opset_import producer_name domain model_version doc_string metadata_props",
    "FunctionProto": "name domain overload input output attribute node opset_import value_info doc_string",
    "GraphProto": "name node input output initializer value_info",
    "NodeProto": "name input output op_type domain overload",
    "AttributeProto": "name ref_attr_name f i s floats ints strings",
    "TensorProto": "name dims float_data int32_data string_data uint64_data external_data",
    "TensorShapeProto.Dimension": "dim_value dim_param",
}


def test_no_field_is_left_out_in_silence():
    """Change each field of each message in a model: the text must change too, or be refused."""
    original = parser.parse_model(EVERY_CONSTRUCT)
    text = printer.to_text(original)
    printed = set()
    for index in range(len(list(fields_below(original)))):
        model = original.replace()
        message, field = list(fields_below(model))[index]
        if not change(message, field):
            continue
        try:
            assert printer.to_text(model) != text, field.full_name
            printed.add(field.full_name.removeprefix("onnx."))
        except (EncodeError, InferenceError):
            continue
    assert printed >= {f"{owner}.{name}" for owner, names in SPELLED.items() for name in names.split()}


def change(message, field):
    current = getattr(message, field.name)
    if field.message_type:
        if field.is_repeated:
            current.add()
        elif message.HasField(field.name) or field.name == "type":  # An empty type says nothing.
            return False
        else:
            current.SetInParent()
        return True
    value = {field.TYPE_STRING: "other", field.TYPE_BYTES: b"other"}.get(field.type, 77)
    if field.enum_type:
        value = 1 if current != 1 else 2 if field.name == "type" else 0
    if field.is_repeated:
        current.append(value)
    else:
        setattr(message, field.name, value)
    return True


def test_annotations_are_dropped_only_on_request():
    node = helper.make_node("Relu", ["x"], ["y"], doc_string="Rectifies.")
    node.metadata_props.add(key="source", value="net.py:12")
    with pytest.raises(EncodeError, match="drop_annotations=True"):
        printer.to_text(node)
    assert printer.to_text(node, drop_annotations=True) == "y = Relu (x)\n"
    with pytest.raises(EncodeError, match="sparse_initializer"):
        printer.to_text(GraphProto(sparse_initializer=[{}]), drop_annotations=True)


def test_raw_data_of_the_wrong_size_is_refused():
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], raw_data=b"\0" * 5)
    with pytest.raises(InferenceError, match=r'initializer\[0\] \(in "w"\) has 5 bytes'):
        printer.to_text(GraphProto(initializer=[tensor]))


def test_other_messages_are_refused():
    with pytest.raises(TypeError, match="found TensorProto"):
        printer.to_text(TensorProto())
