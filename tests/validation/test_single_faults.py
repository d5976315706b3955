"""One fault gives one finding, and `check_model` rejects it just when `onnx` does."""

import re
from pathlib import Path

import onnx
import pytest
from support.faults import move, parse_graph, parts_of, put, replace_concat, set_external, sound_model

import onnxkit
from onnxkit import AttributeProto, TensorProto, checker, helper
from onnxkit._validation import CODES

ADD, CONCAT, IF, CALL = (f"graph.node[{index}]" for index in (0, 2, 4, 5))
BRANCH = f"{IF}.attribute[0].g"
BIAS, SPARSE = "graph.initializer[0]", "graph.sparse_initializer[0]"
ANNOTATION, FUNCTION, STEP = "graph.quantization_annotation[0]", "functions[0]", "training_info[0]"


def tensor_type(value):
    return value.type.tensor_type


def attribute(name, value):
    return helper.make_attribute(name, value)


def zeros(name, data_type=TensorProto.FLOAT, dims=(4,)):
    return helper.make_tensor(name, data_type, dims, [0] * dims[0])


def with_parameter(p, index, tensor):
    p.graph.initializer.append(tensor)
    p.parameters[index].value = tensor.name


def in_domain(p, op_type, domain):
    p.model.opset_import.add(domain=domain, version=1)
    replace_concat(p, op_type, ["hidden"], domain=domain)


def rename_branch_output(p, name):
    p.branch.node[0].output[0] = p.branch.output[0].name = name


def shadow(p):
    p.branch.initializer.append(zeros("bias"))
    p.branch.node[0].CopyFrom(helper.make_node("Add", ["product", "bias"], ["positive"]))


def corrupt_name(p):
    p.model.ParseFromString(p.model.SerializeToString().replace(b"restored", b"rest\xffred"))


# For each code: the place, words that the message must have, and how to plant the fault.
FAULTS = {
    "missing-field": [
        ("graph", "no name", lambda p: p.graph.ClearField("name")),
        (BRANCH, "no name", lambda p: p.branch.ClearField("name")),
        ("graph.input[0]", '"features" has no type', lambda p: p.graph.input[0].ClearField("type")),
        ("graph.input[0]", "input with no name", lambda p: p.graph.input[0].ClearField("name")),
        ("graph.output[0]", "output with no name", lambda p: p.graph.output[0].ClearField("name")),
        ("graph.output[0]", "no element type", lambda p: tensor_type(p.graph.output[0]).Clear()),
        (BIAS, "initializer with no name", lambda p: p.bias.ClearField("name")),
        (BIAS, "no element type", lambda p: p.bias.ClearField("data_type")),
        (SPARSE, "no values", lambda p: p.sparse.ClearField("values")),
        (CONCAT, "no op_type", lambda p: p.concat.ClearField("op_type")),
        (CONCAT, "attribute with no name", lambda p: p.concat.attribute[0].ClearField("name")),
        (CONCAT, '"axis", which has no type', lambda p: p.concat.attribute[0].ClearField("type")),
        (FUNCTION, "no name", lambda p: p.function.ClearField("name")),
        (FUNCTION, "no domain", lambda p: p.function.ClearField("domain")),
    ],
    "invalid-text": [("graph.node[1]", r"rest\xffred", corrupt_name)],
    "invalid-ir-version": [
        ("ir_version", "no IR version", lambda p: p.model.ClearField("ir_version")),
        ("ir_version", "99", lambda p: setattr(p.model, "ir_version", 99)),
    ],
    "duplicate-key": [("metadata_props[1]", '"author"', lambda p: p.model.metadata_props.add(key="author"))],
    "invalid-type": [
        ("graph.value_info[0]", "77", lambda p: setattr(tensor_type(p.graph.value_info[0]), "elem_type", 77)),
    ],
    "undefined-value": [
        (CONCAT, 'Did you mean "hidden"?', lambda p: put(p.concat.input, 0, "hiden")),
        (ADD, 'Did you mean "features"?', lambda p: put(p.add.input, 0, "faetures")),
        (CONCAT, "1 other place", lambda p: put(p.add.output, 0, "hidden_state")),
        ("graph.node[3]", '"ghost"', lambda p: put(p.graph.node[3].input, 1, "ghost")),
        ("graph.node[2]", '"restored"', lambda p: p.graph.node.pop(1)),
        (ADD, '"bias"', lambda p: p.graph.initializer.pop(0)),
        (f"{BRANCH}.node[0]", '"product"?', lambda p: put(p.branch.node[0].input, 0, "produkt")),
        ("graph.output[0]", '"result"?', lambda p: setattr(p.graph.output[0], "name", "results")),
        (f"{FUNCTION}.node[1]", '"leaked"?', lambda p: put(p.function.node[1].input, 0, "leaket")),
        (FUNCTION, '"target"?', lambda p: put(p.function.output, 0, "tarket")),
        (f"{STEP}.algorithm.node[0]", '"bias"?', lambda p: put(p.step.algorithm.node[0].input, 0, "biass")),
    ],
    "out-of-scope": [
        (CALL, f"only {BRANCH} defines", lambda p: put(p.call.input, 0, "positive")),
        (f"{BRANCH}.node[0]", '"negative"', lambda p: put(p.branch.node[0].input, 0, "negative")),
        (f"{BRANCH}.output[0]", "Identity", lambda p: setattr(p.branch.output[0], "name", "product")),
        (f"{FUNCTION}.node[0]", '"hidden"', lambda p: put(p.function.node[0].input, 0, "hidden")),
    ],
    "out-of-order": [
        ("graph.node[1]", '"hidden" before node[5]', lambda p: move(p.graph.node, 0, 5)),
        ("graph.node[3].attribute[0].g.node[0]", "around it", lambda p: move(p.graph.node, 3, 4)),
        ("graph.node[0]", "first of", lambda p: p.graph.node.reverse()),
        (f"{FUNCTION}.node[0]", '"leaked"', lambda p: p.function.node.reverse()),
    ],
    "cycle": [
        (CONCAT, '"joined" -> "product" -> "joined"', lambda p: put(p.concat.input, 0, "product")),
        (CONCAT, '"joined" -> "joined"', lambda p: put(p.concat.input, 0, "joined")),
        (IF, '"picked" -> "result"', lambda p: put(p.branch.node[0].input, 0, "result")),
    ],
    "duplicate-value": [
        ("graph.node[6]", "node[2] already", lambda p: p.graph.node.append(p.concat)),
        (CONCAT, "input or initializer", lambda p: put(p.concat.output, 0, "bias")),
        ("graph.input[2]", '"flag"', lambda p: p.graph.input.append(p.graph.input[1])),
        ("graph.initializer[4]", '"bias"', lambda p: p.graph.initializer.append(p.bias)),
        (f"{BRANCH}.node[0]", "a graph around it", lambda p: rename_branch_output(p, "joined")),
        (FUNCTION, '"source"', lambda p: p.function.input.append("source")),
    ],
    "duplicate-node-name": [
        (CONCAT, "node[0]", lambda p: [setattr(node, "name", "twin") for node in (p.add, p.concat)]),
    ],
    "missing-opset": [
        ("opset_import", "no opset", lambda p: p.model.ClearField("opset_import")),
        (CALL, '"local"', lambda p: p.model.opset_import.pop()),
        (CALL, 'Did you mean "local"?', lambda p: setattr(p.call, "domain", "locale")),
        (f"{FUNCTION}.node[0]", 'function "Leaky"', lambda p: p.function.ClearField("opset_import")),
    ],
    "invalid-opset": [
        ("opset_import[0]", "version 0", lambda p: p.model.opset_import[0].ClearField("version")),
        ("opset_import[1]", "does not exist", lambda p: setattr(p.model.opset_import[1], "version", 2**40)),
        ("opset_import[2]", "earlier", lambda p: p.model.opset_import.add(domain="local", version=2)),
        (FUNCTION, "Identity differs", lambda p: setattr(p.function.opset_import[0], "version", 16)),
    ],
    "unknown-operator": [
        (CONCAT, 'Did you mean "Concat"?', lambda p: setattr(p.concat, "op_type", "concat")),
        (CONCAT, "came with opset 24", lambda p: replace_concat(p, "Swish", ["hidden"])),
        (CONCAT, '"ai.onnx.ml"', lambda p: replace_concat(p, "Scaler", ["hidden"])),
    ],
    "deprecated-operator": [
        (CONCAT, "opset 10", lambda p: replace_concat(p, "Upsample", ["hidden", "bias"]))
    ],
    "wrong-arity": [
        (ADD, "1 input, but Add-14 takes 2", lambda p: p.add.input.pop()),
        (ADD, "3 inputs", lambda p: p.add.input.append("bias")),
        (ADD, "input 0 (A) empty", lambda p: put(p.add.input, 0, "")),
        (CONCAT, "0 outputs", lambda p: p.concat.ClearField("output")),
        (CONCAT, "at least 1", lambda p: p.concat.ClearField("input")),
        (CALL, '"Leaky" has 1', lambda p: p.call.input.append("bias")),
    ],
    "unknown-attribute": [
        (CONCAT, 'Did you mean "axis"?', lambda p: setattr(p.concat.attribute[0], "name", "axes")),
        (CONCAT, "it is an input", lambda p: replace_concat(p, "Squeeze", ["hidden"], axes=[0])),
        (CALL, 'Did you mean "slope"?', lambda p: setattr(p.call.attribute[0], "name", "slop")),
    ],
    "missing-attribute": [
        (CONCAT, '"axis"', lambda p: p.concat.ClearField("attribute")),
        (IF, '"then_branch"', lambda p: p.choice.attribute.pop(0)),
    ],
    "invalid-attribute": [
        (
            CONCAT,
            "as FLOAT, but Concat-13 takes INT",
            lambda p: replace_concat(p, "Concat", ["hidden"], axis=0.0),
        ),
        (CONCAT, "more than once", lambda p: p.concat.attribute.append(attribute("axis", 1))),
        (CONCAT, "f and i", lambda p: setattr(p.concat.attribute[0], "f", 1)),
        (CONCAT, "is in i", lambda p: setattr(p.concat.attribute[0], "type", AttributeProto.INTS)),
        (IF, "no value in g", lambda p: p.choice.attribute[0].ClearField("g")),
    ],
    "invalid-reference": [
        (CONCAT, "only the body", lambda p: setattr(p.concat.attribute[0], "ref_attr_name", "axis")),
        (f"{FUNCTION}.node[0]", "does not declare", lambda p: p.function.ClearField("attribute")),
        (
            f"{FUNCTION}.node[0]",
            '"slope"?',
            lambda p: setattr(p.function.node[0].attribute[0], "ref_attr_name", "slop"),
        ),
    ],
    "invalid-call": [(f"{FUNCTION}.node[0]", "lacks", lambda p: p.call.ClearField("input"))],
    "type-mismatch": [
        (ADD, "int32", lambda p: setattr(tensor_type(p.graph.input[0]), "elem_type", TensorProto.INT32)),
        (IF, "float32", lambda p: setattr(tensor_type(p.graph.input[1]), "elem_type", TensorProto.FLOAT)),
    ],
    "shape-mismatch": [
        (ADD, "[2, 5]", lambda p: setattr(tensor_type(p.graph.input[0]).shape.dim[1], "dim_value", 5)),
        (CONCAT, "axis 7", lambda p: setattr(p.concat.attribute[0], "i", 7)),
        (IF, "then_branch", lambda p: p.branch.ClearField("output")),
    ],
    "wrong-declaration": [
        (ADD, "[3, 4]", lambda p: setattr(tensor_type(p.graph.value_info[0]).shape.dim[0], "dim_value", 3)),
        (CALL, "int64", lambda p: setattr(tensor_type(p.graph.output[0]), "elem_type", TensorProto.INT64)),
    ],
    "invalid-function": [
        ("functions[1]", "functions[0]", lambda p: p.model.functions.append(p.function)),
        (FUNCTION, '"slope" more than once', lambda p: p.function.attribute.append("slope")),
    ],
    "recursive-function": [
        (
            FUNCTION,
            '"Leaky" -> "Leaky"',
            lambda p: p.function.node[1].MergeFrom(onnxkit.NodeProto(op_type="Leaky", domain="local")),
        ),
    ],
    "invalid-training": [
        (f"{STEP}.update_binding[0]", '"bias"?', lambda p: setattr(p.step.update_binding[0], "key", "bais")),
        (
            f"{STEP}.update_binding[0]",
            '"updated"?',
            lambda p: setattr(p.step.update_binding[0], "value", "update"),
        ),
        (
            f"{STEP}.update_binding[1]",
            "More than one",
            lambda p: p.step.update_binding.add(key="bias", value="result"),
        ),
        (
            f"{STEP}.initialization.input[0]",
            "may have none",
            lambda p: p.step.initialization.input.add(name="seed"),
        ),
    ],
    "invalid-tensor": [
        (BIAS, "3 values in float_data, but float32 [4] needs 4", lambda p: p.bias.float_data.pop()),
        (BIAS, "5 values", lambda p: p.bias.float_data.append(0)),
        (BIAS, "needs 5", lambda p: put(p.bias.dims, 0, 5)),
        (BIAS, "negative", lambda p: put(p.bias.dims, 0, -4)),
        (BIAS, "overflows", lambda p: p.bias.dims.extend([2**62, 2**62])),
        (BIAS, "more than one field", lambda p: setattr(p.bias, "raw_data", bytes(16))),
        (BIAS, "belongs in int64_data", lambda p: setattr(p.bias, "data_type", TensorProto.INT64)),
        (BIAS, "segment [1, 9)", lambda p: p.bias.segment.MergeFrom(TensorProto.Segment(begin=1, end=9))),
        (BIAS, "no end", lambda p: setattr(p.bias.segment, "begin", 0)),
        (BIAS, "also has data", lambda p: setattr(p.bias, "data_location", TensorProto.EXTERNAL)),
        (f"{SPARSE}.values", '"mask"', lambda p: p.sparse.values.float_data.pop()),
        (
            f"{CONCAT}.attribute[0].t",
            "no data",
            lambda p: replace_concat(p, "ConstantOfShape", ["hidden"], value=TensorProto(data_type=1)),
        ),
    ],
    "invalid-sparse-tensor": [
        (SPARSE, "index 8", lambda p: put(p.sparse.indices.int64_data, 1, 8)),
        (SPARSE, "1 after 6", lambda p: p.sparse.indices.int64_data.reverse()),
        (SPARSE, "1 after 1", lambda p: put(p.sparse.indices.int64_data, 1, 1)),
        (SPARSE, "no indices", lambda p: p.sparse.ClearField("indices")),
        (SPARSE, "[2, 1]", lambda p: p.sparse.indices.dims.append(1)),
        (SPARSE, "positive", lambda p: put(p.sparse.dims, 0, 0)),
    ],
    "external-reference": [
        (BIAS, "outside", lambda p: set_external(p.bias, location="../w.bin")),
        (BIAS, "no location", lambda p: set_external(p.bias)),
        (BIAS, '"many"', lambda p: set_external(p.bias, location="w.bin", offset="many")),
    ],
    "invalid-quantization": [
        (ANNOTATION, 'Did you mean "weights"?', lambda p: setattr(p.annotation, "tensor_name", "weight")),
        (ANNOTATION, 'Did you mean "scale"?', lambda p: setattr(p.parameters[0], "value", "scales")),
        (ANNOTATION, "floating-point", lambda p: setattr(p.parameters[0], "value", "zero")),
        (ANNOTATION, "type, int8", lambda p: with_parameter(p, 1, zeros("point", TensorProto.UINT8, [1]))),
        (ANNOTATION, "float32[3]", lambda p: with_parameter(p, 0, zeros("steps", dims=[3]))),
        (ANNOTATION, "one shape", lambda p: with_parameter(p, 0, zeros("steps"))),
        (ANNOTATION, "more than once", lambda p: p.parameters.append(p.parameters[0])),
    ],
    "invalid-configuration": [
        ("configuration[0]", "no name", lambda p: p.model.configuration[0].ClearField("name")),
        ("configuration[0]", "0 devices", lambda p: p.model.configuration[0].ClearField("num_devices")),
        ("configuration[0]", "1 device name", lambda p: p.model.configuration[0].device.append("gpu")),
    ],
    "unknown-configuration": [
        (ADD, 'Did you mean "quartet"?', lambda p: setattr(p.configuration, "configuration_id", "quartett")),
    ],
    "invalid-sharding": [
        (ADD, "not one of its inputs", lambda p: setattr(p.spec, "tensor_name", "product")),
        (ADD, "more than once", lambda p: p.configuration.sharding_spec.append(p.spec)),
        (ADD, "stage -1", lambda p: setattr(p.configuration, "pipeline_stage", -1)),
        (ADD, "onto 4", lambda p: put(p.spec.device, 0, 4)),
        (ADD, "onto -1", lambda p: p.spec.ClearField("index_to_device_group_map")),
        (ADD, "member 9", lambda p: p.spec.index_to_device_group_map[0].value.append(9)),
        (ADD, "no devices", lambda p: p.spec.index_to_device_group_map[0].ClearField("value")),
        (ADD, "rank 2", lambda p: setattr(p.cut, "axis", -3)),
        (ADD, "axis 1 more than once", lambda p: p.spec.sharded_dim.add(axis=-1)),
        (ADD, "that axis has 4", lambda p: setattr(p.cut.simple_sharding[0], "dim_value", 6)),
        (ADD, "0 shards", lambda p: p.cut.simple_sharding[0].ClearField("num_shards")),
        (ADD, "4 shards, but lists 2", lambda p: setattr(p.cut.simple_sharding[0], "num_shards", 4)),
    ],
    "dead-node": [
        (
            "graph.node[7]",
            "1 node before it",
            lambda p: p.graph.node.extend(parse_graph("g () => () { a = Abs(hidden) b = Neg(a) }").node),
        ),
        (
            f"{BRANCH}.node[1]",
            '"idle"',
            lambda p: p.branch.node.add(op_type="Abs", input=["bias"], output=["idle"]),
        ),
    ],
    "unused-initializer": [
        ("graph.initializer[4]", '"spare"', lambda p: p.graph.initializer.append(zeros("spare")))
    ],
    "unused-input": [
        (
            "graph.input[2]",
            '"spare"',
            lambda p: p.graph.input.append(helper.make_tensor_value_info("spare", 1, [])),
        ),
    ],
    "newer-than-ir-version": [
        (
            "ir_version",
            "ModelProto.functions needs IR version 8",
            lambda p: setattr(p.model, "ir_version", 7),
        ),
        ("ir_version", "not a graph input", lambda p: setattr(p.model, "ir_version", 3)),
        (
            f"{SPARSE}.values",
            "int2",
            lambda p: p.sparse.values.CopyFrom(zeros("mask", TensorProto.INT2, [2])),
        ),
    ],
    "newer-opset": [
        ("opset_import[2]", "99", lambda p: p.model.opset_import.add(domain="ai.onnx.ml", version=99))
    ],
    "no-schema": [
        (CONCAT, '"acme"', lambda p: in_domain(p, "Blend", "acme")),
        (CALL, 'Did you mean "Leaky"?', lambda p: setattr(p.call, "op_type", "Leeky")),
    ],
    "incomplete-type": [
        ("graph.output[0]", "no shape", lambda p: tensor_type(p.graph.output[0]).ClearField("shape"))
    ],
    "unchecked-data": [(BIAS, "by its path", lambda p: set_external(p.bias, location="w.bin"))],
    "non-finite-scale": [
        ("graph.node[1]", "holds inf", lambda p: put(p.graph.initializer[2].float_data, 0, float("inf")))
    ],
    "tolerated": [
        (
            CONCAT,
            "onnxruntime",
            lambda p: replace_concat(p, "SimplifiedLayerNormalization", ["hidden", "bias"]),
        ),
        (CONCAT, '"ai.onnx"', lambda p: setattr(p.concat, "domain", "ai.onnx")),
        (f"{BRANCH}.initializer[0]", "hides", shadow),
        (ANNOTATION, '"SCALE_TENSOR"?', lambda p: setattr(p.parameters[0], "key", "SCALE_TENSR")),
    ],
}
NEED_FILES_OR_DEPTH = {"external-file", "large-file", "too-deep"}

each_fault = pytest.mark.parametrize(
    ("code", "path", "words", "plant"),
    [
        pytest.param(code, *fault, id=f"{code}-{index}")
        for code, faults in FAULTS.items()
        for index, fault in enumerate(faults)
    ],
)


def planted(plant):
    model = sound_model()
    plant(parts_of(model))
    return model


def rejects(check_model, data, **options):
    try:
        check_model(data, **options)
    except (checker.ValidationError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return True
    return False


def test_the_sound_model_has_no_finding():
    assert onnxkit.check(sound_model()) == []


@each_fault
def test_one_fault_gives_one_finding(code, path, words, plant):
    findings = onnxkit.check(planted(plant))
    assert [(finding.code, finding.path) for finding in findings] == [(code, path)]
    assert words in findings[0].message
    assert findings[0].severity == CODES[code]


@pytest.mark.parametrize("option", ["", "full_check", "check_custom_domain"])
def test_check_model_rejects_what_onnx_rejects(option):
    options = {option: True} if option else {}
    differences = []
    for code, faults in FAULTS.items():
        for _, words, plant in faults:
            data = planted(plant).SerializeToString()
            if rejects(checker.check_model, data, **options) != rejects(
                onnx.checker.check_model, data, **options
            ):
                differences.append((code, words))
    assert differences == []


def test_errors_have_the_codes_that_onnx_gives():
    compared = 0
    for faults in FAULTS.values():
        for _, words, plant in faults:
            data = planted(plant).SerializeToString()
            try:
                onnx.checker.check_model(data)
            except onnx.checker.ValidationError as expected:
                if expected.code in ("input-not-defined", "not-ssa", "graph-output-not-produced"):
                    with pytest.raises(checker.ValidationError) as raised:
                        checker.check_model(data)
                    assert raised.value.code == expected.code, words
                    compared += 1
    assert compared > 20


def test_every_code_is_tested_and_has_its_cure_in_the_manual():
    assert FAULTS.keys() | NEED_FILES_OR_DEPTH == CODES.keys()
    page = (Path(__file__).parents[2] / "docs/check-a-model.md").read_text("utf-8")
    errors, warnings = re.split("^## ", page.partition("## Errors")[2], flags=re.MULTILINE)[:2]
    listed = {
        code: severity
        for severity, section in (("error", errors), ("warning", warnings))
        for code in re.findall(r"^\| `([a-z-]+)` \|.+\|.+\|$", section, re.MULTILINE)
    }
    assert listed == CODES
