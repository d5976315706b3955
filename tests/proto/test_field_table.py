import subprocess
import sys

import onnx
import pytest
from google.protobuf import descriptor_pb2, json_format, text_format

import onnxkit

FILES = [cls.DESCRIPTOR.file for cls in (onnx.ModelProto, onnx.OperatorSetProto, onnx.MapProto)]
MESSAGES = [name for file in FILES for name in file.message_types_by_name]


def facts(descriptor):
    described = descriptor_pb2.DescriptorProto()
    descriptor.CopyToProto(described)
    for message in [described, *described.nested_type]:
        message.ClearField("reserved_range")
        message.ClearField("reserved_name")
    return described


@pytest.mark.parametrize("name", MESSAGES)
def test_each_message_is_declared_as_in_onnx(name):
    ours, theirs = getattr(onnxkit, name), getattr(onnx, name)
    assert facts(ours.DESCRIPTOR) == facts(theirs.DESCRIPTOR)
    assert ours.__doc__ and "\n" not in ours.__doc__
    for field in theirs.DESCRIPTOR.fields:
        assert getattr(ours, f"{field.name.upper()}_FIELD_NUMBER") == field.number
    for constant, value in theirs.DESCRIPTOR.enum_values_by_name.items():
        assert getattr(ours, constant) == getattr(ours(), constant) == value.number


@pytest.mark.parametrize(
    "path", ["Version", "OperatorStatus", "TensorProto.DataType", "OptionalProto.DataType"]
)
def test_enums(path):
    ours, theirs = eval(f"onnxkit.{path}"), eval(f"onnx.{path}")
    assert (ours.keys(), ours.values(), ours.items()) == (theirs.keys(), theirs.values(), theirs.items())
    assert ours.DESCRIPTOR.full_name == theirs.DESCRIPTOR.full_name
    for name, number in theirs.items():
        assert (ours.Name(number), ours.Value(name), getattr(ours, name)) == (name, number, number)
    for lookup, missing in [(ours.Name, 99), (ours.Value, "MISSING")]:
        with pytest.raises(ValueError):
            lookup(missing)


def test_version_constants():
    for name in [*onnx.Version.keys()[1:], "STABLE", "EXPERIMENTAL"]:
        assert (
            getattr(onnxkit, name)
            == {**dict(onnx.Version.items()), **dict(onnx.OperatorStatus.items())}[name]
        )


def test_protobuf_text_and_json_modules_take_our_messages(operator_cases):
    for case in operator_cases[::25]:
        ours, theirs = onnxkit.ModelProto.FromString(case.model), onnx.ModelProto.FromString(case.model)
        assert (str(ours), repr(ours)) == (str(theirs), repr(theirs))
        text, json = text_format.MessageToString(ours), json_format.MessageToJson(ours)
        assert (text, json) == (text_format.MessageToString(theirs), json_format.MessageToJson(theirs))
        expected = text_format.Parse(text, onnx.ModelProto()).SerializeToString()
        assert text_format.Parse(text, onnxkit.ModelProto()).SerializeToString() == expected
        expected = json_format.Parse(json, onnx.ModelProto()).SerializeToString()
        assert json_format.Parse(json, onnxkit.ModelProto()).SerializeToString() == expected


def test_repr_is_short_at_any_size():
    tensor = onnxkit.TensorProto(name="w" * 5000, dims=[10**6], raw_data=bytes(10**6))
    model = onnxkit.ModelProto(ir_version=10, graph={"initializer": [tensor] * 100})
    assert repr(model) == "ModelProto(ir_version=10, graph=GraphProto('', initializer=<100 initializers>))"
    assert "raw_data=<1,000,000 bytes>" in repr(tensor) and len(repr(tensor)) < 200
    assert repr(onnxkit.NodeProto(name="a")) == repr(onnx.NodeProto(name="a"))


def test_import_loads_no_heavy_package():
    script = "import sys, onnxkit, onnxkit.helper; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numpy", "ml_dtypes", "onnx", "click", "google.protobuf.descriptor"} & set(
        modules.stdout.split()
    )


def test_inferring_and_checking_load_no_slow_module():
    script = """if True:
        import sys
        before = set(sys.modules)
        import onnxkit
        model = onnxkit.load_from_string(sys.stdin.buffer.read())
        onnxkit.checker.check_model(onnxkit.shape_inference.infer_shapes(model))
        print(*sys.modules.keys() - before)"""
    model = onnxkit.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[n] y) { y = Relu (x) }'
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], input=model.SerializeToString())
    assert not {"numpy", "dataclasses", "inspect", "pathlib"} & set(loaded.decode().split())
