"""Real models, the operator cases, and models that are damaged at random."""

import random
from functools import partial

import onnx
import pytest
from support.faults import parse, parts_of, sound_model
from support.mutations import edit_field, flip_bytes

import onnxkit
from onnxkit import TensorProto, checker, helper


def codes_of(model):
    return [finding.code for finding in onnxkit.check(model)]


def is_valid(check_model, data):
    try:
        check_model(data)
    except (checker.ValidationError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def test_real_models_have_no_findings(real_model):
    assert onnxkit.check(real_model) == []
    checker.check_model(real_model, full_check=True)


def test_operator_cases_have_no_errors(operator_cases):
    errors = []
    for case in operator_cases:
        findings = onnxkit.check(onnxkit.load_from_string(case.model))
        errors += [(case.name, finding) for finding in findings if finding.severity == "error"]
        checker.check_model(case.model, full_check=True)
    assert errors == []


def test_eight_faults_in_a_real_model_are_found_at_once(minilm):
    model = onnxkit.load(minilm)
    graph = model.graph

    def last(op_type, layer):
        return [
            (f"graph.node[{index}]", node)
            for index, node in enumerate(graph.node)
            if node.op_type == op_type and f"layer.{layer}" in node.name
        ][-1]

    graph.initializer[3].raw_data = bytes(8)
    expected = [("invalid-tensor", "graph.initializer[3]")]
    path, node = last("MatMul", 0)
    node.input[0] = node.input[0].replace("output", "ouput")
    expected.append(("undefined-value", path))
    path, node = last("Softmax", 1)
    node.attribute[0].name = "axes"
    expected.append(("unknown-attribute", path))
    path, node = last("Erf", 2)
    node.op_type = "Erff"
    expected.append(("unknown-operator", path))
    path, node = last("Sqrt", 3)
    node.device_configurations.add(configuration_id="pair")
    expected.append(("unknown-configuration", path))
    path, node = last("Sqrt", 4)
    node.input.append(node.input[0])
    expected.append(("wrong-arity", path))
    graph.node.append(helper.make_node("Sqrt", ["input_ids"], ["root"]))
    expected.append(("type-mismatch", f"graph.node[{len(graph.node) - 1}]"))
    graph.quantization_annotation.add(tensor_name="input_idz")
    expected.append(("invalid-quantization", "graph.quantization_annotation[0]"))
    model.ir_version = 11
    graph.initializer.append(helper.make_tensor("spare", TensorProto.FLOAT, [], [0]))

    findings = onnxkit.check(model)
    assert [(finding.code, finding.path) for finding in findings[:8]] == expected
    assert [finding.code for finding in findings[8:]] == ["unused-initializer"]
    with pytest.raises(checker.ValidationError) as raised:
        checker.check_model(model)
    assert str(raised.value) == str(findings[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda nodes, index: nodes.pop(index),
        lambda nodes, index: nodes.append(nodes.pop(index)),
        lambda nodes, index: nodes.insert(index, nodes[index]),
        lambda nodes, index: nodes[index].input.pop(),
        lambda nodes, index: nodes[index].input.__setitem__(0, nodes[index].output[0]),
        lambda nodes, index: nodes[index].output.__setitem__(0, nodes[index - 1].output[0]),
    ],
    ids=["removed", "moved", "doubled", "input lost", "own input", "output taken"],
)
def test_one_damaged_node_of_a_real_model_gives_one_finding(minilm, damage):
    source = onnxkit.load(minilm, mmap=True)
    for index in range(28, 600, 46):
        if source.graph.node[index].input:
            model = onnxkit.ModelProto()
            model.CopyFrom(source)
            damage(model.graph.node, index)
            assert len(onnxkit.check(model)) == 1, index


def test_any_model_that_parses_is_checked_and_left_as_it_was():
    data = sound_model().SerializeToString()
    seen = set()
    for seed in range(600):
        chance = random.Random(seed)
        model = flip_bytes(data, chance) if seed % 3 == 0 else onnxkit.load_from_string(data)
        for _ in range(seed % 3 * 3):
            edit_field(model, chance)
        before = model.SerializeToString()
        findings = onnxkit.check(model)
        assert model.SerializeToString() == before, seed
        assert all(str(finding).isprintable() for finding in findings), seed
        seen.update(finding.code for finding in findings)
    assert len(seen) > 30


def test_check_model_agrees_with_onnx_on_random_edits(operator_cases):
    sources = [case.model for case in operator_cases if len(case.model) < 1500]
    verdicts = []
    for seed in range(1400):
        chance = random.Random(seed)
        model = sound_model() if seed % 2 else onnxkit.load_from_string(chance.choice(sources))
        edit = edit_field(model, chance)
        data = model.SerializeToString()
        verdicts.append(is_valid(checker.check_model, data))
        assert verdicts[-1] == is_valid(onnx.checker.check_model, data), (seed, edit)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def nested(depth):
    """Graphs in graphs, of which the innermost reads a name that nothing defines."""
    model = parse('<ir_version: 10, opset_import: ["": 21, "acme": 1]> g (float x) => (float x) {}')
    graph = model.graph
    for _ in range(depth):
        node = graph.node.add(op_type="Hold", domain="acme", input=["x"])
        graph = node.attribute.add(name="body", type=onnxkit.AttributeProto.GRAPH).g
        graph.name = "inner"
    graph.node.add(op_type="Relu", input=["ghost"], output=["y"])
    return model


def test_the_deepest_graph_that_parses_is_checked():
    first = onnxkit.check(onnxkit.load_from_string(nested(32).SerializeToString()))[0]
    assert (first.code, first.path) == (
        "undefined-value",
        "graph" + ".node[0].attribute[0].g" * 32 + ".node[0]",
    )


def test_a_model_too_deep_to_save_is_a_finding():
    assert codes_of(nested(2000)) == ["too-deep"]


def test_functions_that_call_each_other_are_one_finding():
    model = sound_model()
    template = parts_of(model).function
    for index in range(2000):
        function = model.functions.add(name=f"f{index}", domain="local", opset_import=template.opset_import)
        function.output.append("y")
        function.node.add(op_type=f"f{(index + 1) % 2000}", domain="local", output=["y"])
    (finding,) = onnxkit.check(model)
    assert (
        finding.message
        == 'Function "f0" calls itself: "f0" -> "f1" -> "f2" -> (1,996 more) -> "f1999" -> "f0".'
    )


def test_suggestions_stop_and_findings_do_not():
    model = sound_model()
    for index in range(500):
        model.graph.node.add(op_type="Relu", input=[f"features{index}x"], output=[f"v{index}"])
    findings = onnxkit.check(model)
    assert [finding.code for finding in findings] == ["undefined-value"] * 500
    assert "Did you mean" in findings[0].message
    assert "Did you mean" not in findings[-1].message


def test_quantization_by_axis_and_by_block_is_sound():
    for dims in ([2], [4], [2, 2], [1, 4]):
        model = sound_model()
        for entry, data_type in zip(
            parts_of(model).parameters, (TensorProto.FLOAT, TensorProto.INT8), strict=True
        ):
            entry.value = entry.key
            values = [1] * (dims[0] * dims[-1] if dims[1:] else dims[0])
            model.graph.initializer.append(helper.make_tensor(entry.key, data_type, dims, values))
        assert codes_of(model) == []


def test_replication_and_fused_axes_are_sound():
    model = sound_model()
    parts = parts_of(model)
    parts.configuration.sharding_spec.add(tensor_name="bias", device=[0, 1, 2])
    parts.cut.simple_sharding[0].dim_value = 2
    parts.cut.simple_sharding.add(dim_value=2, num_shards=1)
    assert codes_of(model) == []


def test_a_node_with_only_an_effect_hides_no_fault():
    model = sound_model()
    model.graph.node.insert(0, helper.make_node("Log", ["features"], [], domain="local"))
    model.graph.node[4].input[1] = "ghost"
    assert codes_of(model) == ["undefined-value", "no-schema"]


def with_custom_domain(graph):
    return parse(f'<ir_version: 10, opset_import: ["": 18, "acme": 1]> g {graph}')


@pytest.mark.parametrize(
    ("second", "nodes", "valid"),
    [
        ("float[3]", "w = acme.F(x) y = Add(x, z)", True),
        ("float[3]", "w = acme.F(x) y = Relu(z)", True),
        ("float[3]", "y = Add(x, z) w = acme.F(x)", False),
        ("int32[2]", "w = acme.F(x) y = Add(x, z)", False),
    ],
)
def test_the_full_check_passes_shapes_after_an_unknown_operator_as_onnx_does(second, nodes, valid):
    model = with_custom_domain(f"(float[2] x, {second} z) => (float[2] y, float[2] w) {{ {nodes} }}")
    for module in (onnx.checker, checker):
        assert is_valid(partial(module.check_model, full_check=True), model.SerializeToString()) == valid
    assert onnxkit.check(model)[0].severity == "error"


@pytest.mark.parametrize(
    ("declared", "other", "expected"),
    [
        ("float[3]", "float[3]", ["wrong-declaration"]),
        ("float[4]", "float[3]", ["wrong-declaration", "shape-mismatch"]),
        ("float[3]", "float[2]", ["wrong-declaration"]),
    ],
)
def test_a_reader_that_fits_the_declaration_is_not_blamed(declared, other, expected):
    graph = f"(float[2] x, {other} z) => (float[n] y) <{declared} h> {{ h = Relu(x) y = Add(h, z) }}"
    assert codes_of(with_custom_domain(graph)) == expected


def test_a_second_import_of_a_domain_is_one_finding(minilm):
    model = onnxkit.load(minilm, mmap=True)
    model.opset_import.add(domain="", version=1)
    assert codes_of(model) == ["invalid-opset"]


def test_the_full_check_minds_a_stash_type_just_when_an_output_has_it():
    def normalizing(outputs):
        call = f"{outputs} = LayerNormalization <stash_type = -9> (x, x)"
        return with_custom_domain(f"(float[2] x) => (float[2] y) {{ {call} }}").SerializeToString()

    for module, error in (onnx.checker, ValueError), (checker, checker.ValidationError):
        module.check_model(normalizing("y"), full_check=True)
        with pytest.raises(error, match="-9"):
            module.check_model(normalizing("y, mean"), full_check=True)
