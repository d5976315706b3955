"""Which IR version a model needs."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxkit
from onnxkit import ModelProto, TensorProto, helper, numpy_helper
from onnxkit._operators import field_ir_version, newer_than, set_ir_version
from onnxkit.errors import ConvertError


def relu_model():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "g", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def cast(to, domain=""):
    return helper.make_node("Cast", ["x"], ["z"], to=to, domain=domain)


def branch(node):
    return helper.make_node("If", ["c"], ["w"], then_branch=helper.make_graph([node], "b", [], []))


CHANGES = [
    (3, lambda m: None),
    (3, lambda m: m.graph.initializer.add(name="x", data_type=TensorProto.FLOAT)),
    (3, lambda m: m.graph.node.add(overload="")),
    (3, lambda m: m.graph.initializer.add(name="x", data_location=TensorProto.DEFAULT)),
    (3, lambda m: m.graph.node.append(cast(TensorProto.INT4, "com.example"))),
    (4, lambda m: m.graph.initializer.add(name="w", data_type=TensorProto.FLOAT)),
    (4, lambda m: m.graph.node.append(cast(TensorProto.BFLOAT16))),
    (4, lambda m: m.graph.value_info.add().type.opaque_type.SetInParent()),
    (4, lambda m: m.graph.value_info.add().type.sparse_tensor_type.SetInParent()),
    (5, lambda m: m.graph.quantization_annotation.add(tensor_name="x")),
    (6, lambda m: m.graph.sparse_initializer.add()),
    (7, lambda m: m.training_info.add()),
    (8, lambda m: m.functions.add(name="f")),
    (8, lambda m: m.graph.value_info.add().type.optional_type.SetInParent()),
    (9, lambda m: m.functions.add(name="f").attribute_proto.add(name="a")),
    (9, lambda m: m.graph.node.append(branch(cast(TensorProto.FLOAT8E5M2)))),
    (10, lambda m: m.graph.node[0].metadata_props.add(key="k")),
    (10, lambda m: m.graph.input.append(helper.make_tensor_sequence_value_info("s", TensorProto.INT4, None))),
    (11, lambda m: m.graph.node[0].device_configurations.add()),
    (12, lambda m: m.graph.initializer.add(data_type=TensorProto.FLOAT8E8M0)),
    (13, lambda m: m.graph.initializer.add(data_type=TensorProto.INT2)),
    (14, lambda m: m.graph.initializer.add(data_type=TensorProto.FLOAT6E3M2)),
]


@pytest.mark.parametrize(("needed", "change"), CHANGES)
def test_the_lowest_version_is_accepted_and_the_one_below_is_refused(needed, change):
    model = relu_model()
    change(model)
    assert onnxkit.min_ir_version(model) == needed
    set_ir_version(model, needed)
    with pytest.raises(ConvertError, match=f"needs IR version {needed}"):
        set_ir_version(model, needed - 1)
    assert model.ir_version == needed


def test_a_refusal_lists_each_kind_once_with_its_place():
    model = relu_model()
    model.functions.add(name="f")
    model.graph.node.extend([branch(cast(TensorProto.INT4)), branch(cast(TensorProto.INT4))])
    with pytest.raises(ConvertError) as refusal:
        set_ir_version(model, 7)
    assert str(refusal.value).splitlines() == [
        "The model needs IR version 10, so it cannot have 7:",
        "  element type int4 needs IR version 10, at graph.node[1].attribute[0].g.node[0].attribute[0]"
        " and 1 other place",
        "  ModelProto.functions needs IR version 8",
    ]


@pytest.mark.parametrize("version", [0, onnx.IR_VERSION + 1])
def test_a_version_that_does_not_exist_is_refused(version):
    with pytest.raises(ConvertError, match="There is no IR version"):
        set_ir_version(relu_model(), version)


def test_a_model_from_a_later_onnx_is_lowered_only_if_all_of_it_is_known():
    model = relu_model()
    model.ir_version = 99
    assert onnxkit.min_ir_version(model) == 3
    model.graph.node[0].MergeFromString(b"\xf8\x07\x01")
    model.graph.initializer.add(name="x", data_type=90)
    assert [(item.path, item.ir_version) for item in newer_than(model, 10)] == [
        ("graph.node[0]", 99),
        ("graph.initializer[0]", 99),
    ]


def test_lowering_cures_an_unsupported_ir_version():
    model = relu_model()
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.float32), "w"))
    model.ir_version = 99
    with pytest.raises(Exception, match="IR version"):
        onnxruntime.InferenceSession(model.SerializeToString())
    set_ir_version(model, onnxkit.min_ir_version(model))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert session.run(None, {"x": np.array([-1, 2], np.float32)})[0].tolist() == [0, 2]


def test_raising_a_model_from_before_opsets_gives_it_one():
    model = relu_model()
    del model.opset_import[:]
    model.ir_version = 2
    set_ir_version(model, 7)
    onnx.checker.check_model(model.SerializeToString())


def test_onnx_accepts_each_operator_case_at_its_lowest_version(operator_cases):
    for case in operator_cases:
        model = ModelProto.FromString(case.model)
        set_ir_version(model, onnxkit.min_ir_version(model))
        onnx.checker.check_model(model.SerializeToString())


def test_a_field_is_no_older_than_its_message():
    assert field_ir_version(onnxkit.NodeProto, "input") == 1
    assert field_ir_version(onnxkit.FunctionProto, "name") == 8
    assert field_ir_version(onnxkit.FunctionProto, "overload") == 10
