"""Each call is made on both packages, and must give the same bytes or the same class of error."""

import inspect
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxkit
from onnxkit import AttributeProto, TensorProto, helper


def tensor(h):
    return h.make_tensor("t", 1, [1], [1.0])


def graph(h):
    return h.make_graph([h.make_node("Relu", ["x"], ["y"], doc_string="d")], "g", [], [])


def tensor_type(h):
    return h.make_tensor_type_proto(1, [2])


def sparse(h):
    return h.make_sparse_tensor(tensor(h), h.make_tensor("", 7, [1], [2]), [3])


def sequence(h):
    return h.make_sequence("s", 1, [tensor(h)])


CALLS = [
    lambda h: h.make_node("A", [], [], name="", doc_string="", domain="", overload=""),
    lambda h: h.make_node("A", ("x", ""), ["y"], "n", "d", "com.x", "o", z=1, b=None, a=[1.0, 2]),
    lambda h: h.make_node("A", [], [], t=tensor(h), g=graph(h), s=sparse(h), p=tensor_type(h)),
    lambda h: h.make_node("A", [], [], t=[tensor(h)], g=[graph(h)], s=[sparse(h)], p=[tensor_type(h)]),
    lambda h: h.make_node("A", [None], []),
    lambda h: h.make_attribute("k", [], "d", AttributeProto.INTS),
    lambda h: h.make_attribute("k", [1], attr_type=AttributeProto.FLOATS),
    lambda h: h.make_attribute("k", [1.5], attr_type=AttributeProto.INTS),
    lambda h: h.make_attribute("k", 1, attr_type=AttributeProto.FLOAT),
    lambda h: h.make_attribute("k", (size for size in [1, 2])),
    lambda h: h.make_attribute_ref("k", 1),
    lambda h: h.make_attribute_ref("k", 1, "d", ref_attr_name="r"),
    lambda h: h.make_attribute_ref("k", 1, ref_attr_name=""),
    lambda h: h.get_attribute_value(h.make_attribute_ref("k", 1)),
    lambda h: h.get_attribute_value(h.AttributeProto()),
    lambda h: h.get_node_attr_value(h.make_node("A", [], [], a=1, b=[2]), "b"),
    lambda h: h.get_node_attr_value(h.make_node("A", [], []), "b"),
    lambda h: h.make_graph([], "", [], [], doc_string=""),
    lambda h: h.make_graph(
        [], "g", [], [], [tensor(h)], "d", [h.make_empty_tensor_value_info("v")], [sparse(h)]
    ),
    lambda h: h.make_operatorsetid("", 0),
    lambda h: h.make_function("", "", [], [], [], [], doc_string="", overload=""),
    lambda h: h.make_function(
        "d", "f", ["x"], ["y"], graph(h).node, [], ["a"], [h.make_attribute("b", 1)], "d"
    ),
    lambda h: h.make_model(graph(h)),
    lambda h: h.make_model(graph(h), opset_imports=[], functions=None, ir_version=3, producer_name="p"),
    lambda h: h.make_model(graph(h), functions=[h.FunctionProto(name="f")]),
    lambda h: h.make_model(graph(h), colour=1),
    lambda h: h.make_model_gen_version(graph(h), opset_imports=[h.make_opsetid("", 15)]),
    lambda h: h.make_model_gen_version(graph(h), opset_imports=[h.make_opsetid("x", 1)]),
    lambda h: h.make_model_gen_version(graph(h), opset_imports=[h.make_opsetid("x", 1)], ir_version=9),
    lambda h: h.find_min_ir_version_for([h.make_opsetid("x", 1), h.make_opsetid("ai.onnx.ml", 3)], True),
    lambda h: h.find_min_ir_version_for([]),
    lambda h: h.make_training_info(graph(h), [("a", "b")], None, None),
    lambda h: h.make_training_info(graph(h), [], h.GraphProto(), [("a", "b")]),
    lambda h: h.make_tensor_type_proto(0, None),
    lambda h: h.make_tensor_type_proto(1, [None, "", 0, -1], ["a", "", "c", "d"]),
    lambda h: h.make_tensor_type_proto(1, [1], ["a", "b"]),
    lambda h: h.make_tensor_type_proto(1, [1.0]),
    lambda h: h.make_tensor_value_info("v", 1, [], "d"),
    lambda h: h.make_sparse_tensor_value_info("v", 1, ["n", 2], "d", ["a", "b"]),
    lambda h: h.make_tensor_sequence_value_info("v", 1, [None], "d", ["a"]),
    lambda h: h.make_value_info("", h.TypeProto()),
    lambda h: h.make_optional_type_proto(h.make_map_type_proto(7, h.make_sequence_type_proto(h.TypeProto()))),
    lambda h: h.make_sequence("", 0, []),
    lambda h: h.make_sequence("", 9, []),
    lambda h: h.make_map("m", 8, [b"a"], sequence(h)),
    lambda h: h.make_map("m", 3, [1], sequence(h)),
    lambda h: h.make_optional("", 0, None),
    lambda h: h.make_optional("o", 3, sequence(h)),
    lambda h: h.make_optional("o", 9, tensor(h)),
    lambda h: h.tensor_dtype_to_np_dtype(0),
    lambda h: h.np_dtype_to_tensor_dtype(np.dtype("M8[s]")),
]

ATTRIBUTE_VALUES = [
    *(
        0,
        True,
        -(2**63),
        2**63,
        0.1,
        1e300,
        "é",
        b"\xff",
        np.int8(1),
        np.float32(0.5),
        np.str_("a"),
        1j,
        None,
    ),
    *([1, 2], (True, 2), [1, 2.5], ["a", b"b"], range(3), [], [1, "a"], [[1]], [2**63]),
    *(np.int32([1, 2]), np.float16([1]), np.array(["a"]), np.array(1), np.eye(2)),
]


def outcome(call, package):
    try:
        result = call(package.helper)
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        return {kind for kind in (ValueError, TypeError, KeyError, AttributeError) if isinstance(error, kind)}
    return result.SerializeToString() if hasattr(result, "SerializeToString") else result


def assert_agrees(call):
    actual, expected = outcome(call, onnxkit), outcome(call, onnx)
    if isinstance(expected, set):
        assert isinstance(actual, set) and actual >= expected
    else:
        assert actual == expected


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"line {call.__code__.co_firstlineno}")
def test_calls_agree_with_onnx(call):
    assert_agrees(call)


@pytest.mark.parametrize("value", ATTRIBUTE_VALUES, ids=repr)
def test_attributes_agree_with_onnx(value):
    assert_agrees(lambda h: h.make_attribute("k", value))
    assert_agrees(lambda h: h.get_attribute_value(h.make_attribute("k", value)))


@pytest.mark.parametrize("module", ["helper", "numpy_helper"])
def test_every_function_of_onnx_is_there_with_its_parameters(module):
    def parameters(function):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()
        ]

    theirs, ours = getattr(onnx, module), getattr(onnxkit, module)
    for name, function in vars(theirs).items():
        if not name.startswith("_") and callable(function) and function.__module__ == theirs.__name__:
            assert name in ours.__all__
            assert parameters(getattr(ours, name)) == parameters(function), name


def test_tables_agree_with_onnx():
    assert helper.VERSION_TABLE == onnx.helper.VERSION_TABLE
    assert helper.OP_SET_ID_VERSION_MAP == onnx.helper.OP_SET_ID_VERSION_MAP
    assert helper.get_all_tensor_dtypes() == onnx.helper.get_all_tensor_dtypes()
    for code in helper.get_all_tensor_dtypes():
        for target in ("np_dtype", "field", "storage_tensor_dtype", "string"):
            name = f"tensor_dtype_to_{target}"
            assert getattr(helper, name)(code) == getattr(onnx.helper, name)(code)
        assert helper.np_dtype_to_tensor_dtype(helper.tensor_dtype_to_np_dtype(code)) == code


def test_metadata_is_replaced_whole_or_not_at_all():
    model = helper.make_model(graph(helper))
    helper.set_model_props(model, {"old": "1"})
    helper.set_model_props(model, {"new": "2"})
    with pytest.raises(TypeError):
        helper.set_model_props(model, {"bad": 3})
    assert [(entry.key, entry.value) for entry in model.metadata_props] == [("new", "2")]


def test_doc_strings_are_stripped_at_any_depth():
    def stripped(h):
        branch = h.make_node("If", [], [], doc_string="d", then_branch=graph(h))
        function = h.make_function("", "f", [], [], [branch], [], doc_string="d")
        model = h.make_model(graph(h), functions=[function], doc_string="d")
        model.graph.initializer.add(doc_string="d")
        h.strip_doc_string(model)
        return model

    assert_agrees(stripped)


def test_the_generated_ir_version_covers_the_default_opset():
    assert helper.make_model_gen_version(graph(helper)).ir_version == onnxkit.IR_VERSION


def test_numpy_integers_are_dimensions():
    assert helper.make_tensor_type_proto(TensorProto.FLOAT, np.int64([2])) == tensor_type(helper)


def test_building_imports_numpy_and_ml_dtypes_only_when_they_are_needed():
    script = """if True:
        import sys
        from onnxkit import helper, numpy_helper
        weight = helper.make_tensor("w", 1, [2], [1, 2.5])
        node = helper.make_node("A", ["w"], ["y"], a=[0.5], b=weight)
        helper.make_model(helper.make_graph([node], "g", [], [helper.make_tensor_value_info("y", 1, [2])]))
        assert "numpy" not in sys.modules
        numpy_helper.from_array(numpy_helper.to_array(weight))
        assert "ml_dtypes" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "call",
    [
        onnxkit.numpy_helper.to_array,
        helper.strip_doc_string,
        lambda foreign: onnxkit.split_tensor(foreign, max_bytes=4),
        lambda foreign: helper.make_node("Constant", [], ["y"], value=foreign),
        lambda foreign: helper.make_attribute("k", [foreign]),
        lambda foreign: helper.make_graph([], "g", [], [], [foreign]),
    ],
)
def test_a_message_of_the_onnx_package_is_refused_with_the_cure(call):
    with pytest.raises((TypeError, ValueError), match="from_onnx"):
        call(tensor(onnx.helper))
