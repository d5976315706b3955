"""The functions of `checker` that take a part of a model, and its exceptions."""

import inspect
import random

import onnx
import pytest
from support.faults import parse, parts_of, sound_model
from support.mutations import edit_field

import onnxkit
from onnxkit import checker
from onnxkit.errors import InferenceError

PARTS = {
    "check_graph": lambda p: p.graph,
    "check_node": lambda p: p.concat,
    "check_attribute": lambda p: p.concat.attribute[0],
    "check_function": lambda p: p.function,
    "check_tensor": lambda p: p.bias,
    "check_sparse_tensor": lambda p: p.sparse,
    "check_value_info": lambda p: p.graph.input[0],
}


def accepts(package, function_name, part):
    context = package.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = 11, {"": 21, "local": 1}
    message = getattr(package, type(part).__name__).FromString(part.SerializeToString())
    try:
        getattr(package.checker, function_name)(message, context)
    except (package.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def test_the_names_and_parameters_are_those_of_onnx():
    assert sorted(checker.__all__) == sorted(onnx.checker.__all__)
    assert checker.MAXIMUM_PROTOBUF == onnx.checker.MAXIMUM_PROTOBUF
    assert checker.DEFAULT_CONTEXT.opset_imports == onnx.checker.DEFAULT_CONTEXT.opset_imports
    for name in [*PARTS, "check_model"]:
        ours, theirs = (inspect.signature(getattr(module, name)) for module in (checker, onnx.checker))
        assert list(ours.parameters) == list(theirs.parameters)


@pytest.mark.parametrize("name", PARTS)
def test_each_function_agrees_with_onnx_on_random_edits(name):
    verdicts = set()
    for seed in range(300):
        part = PARTS[name](parts_of(sound_model()))
        edit = edit_field(part, random.Random(seed))
        verdict = accepts(onnxkit, name, part)
        assert verdict == accepts(onnx, name, part), (seed, edit)
        verdicts.add(verdict)
    assert verdicts == {True, False}


@pytest.mark.parametrize("name", [*PARTS, "check_model"])
def test_another_kind_of_message_is_a_type_error(name):
    with pytest.raises(TypeError, match="OperatorSetIdProto"):
        getattr(checker, name)(onnxkit.OperatorSetIdProto())


def test_a_fault_of_the_full_check_is_both_errors():
    model = sound_model()
    model.graph.input[0].type.tensor_type.elem_type = onnxkit.TensorProto.INT32
    checker.check_model(model)
    with pytest.raises(checker.ValidationError, match=r"graph\.node\[0\]: Add") as raised:
        checker.check_model(model, full_check=True)
    assert isinstance(raised.value, InferenceError)


def test_what_does_not_parse_raises_what_onnx_raises(tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(checker.ValidationError, match="No such file"):
        checker.check_model(path)
    path.write_bytes(sound_model().SerializeToString()[:-3])
    with pytest.raises(checker.ValidationError, match="truncated"):
        checker.check_model(path)
    with pytest.raises(ValueError, match="truncated"):
        checker.check_model(path.read_bytes())


def test_the_opsets_of_functions_can_be_left_unchecked():
    model = sound_model()
    model.functions[0].opset_import[0].version = 16
    checker.check_model(model, skip_opset_compatibility_check=True)
    with pytest.raises(checker.ValidationError, match="Identity differs"):
        checker.check_model(model)


@pytest.mark.parametrize(("captured", "code"), [("early", None), ("late", "out-of-order"), ("y", "cycle")])
def test_a_default_graph_is_checked_where_it_is_used(captured, code):
    model = parse(f"""
        <ir_version: 10, opset_import: ["": 21]> g (float x) => (float x) {{}}
        <domain: "local", opset_import: ["": 21]>
        f <branch: graph = b () => (float z) {{ z = Neg({captured}) }}> (c, x) => (y, late) {{
            early = Abs(x)
            y = If(c) <then_branch: graph = @branch, else_branch = e () => (float w) {{ w = Neg(early) }}>
            late = Abs(x)
        }}""")
    assert [finding.code for finding in onnxkit.check(model)] == ([code] if code else [])
