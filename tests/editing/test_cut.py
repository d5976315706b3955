import copy

import numpy as np
import pytest
from support.edits import assert_same, assert_valid, floats, names, op_types, parse, refused, run, shape

import onnxkit
from onnxkit import editing, helper, numpy_helper, utils

CHAIN = """g (float[n, 2] x, float[n, 2] y) => (float[n, 2] out) <float[2] w = {1, 2}> {
    [first] a = Add(x, w)
    flat = Flatten<axis = 0>(a)
    b = Mul(a, y)
    out = Relu(b)
}"""


def test_keeps_the_inputs_that_are_needed_and_types_the_output():
    model = parse(CHAIN)
    held = model.graph.node[1]
    editing.cut(model, outputs=["flat"])
    assert names(model.graph.input) == ["x"]
    assert shape(model, "flat") == [1, "2*n"]
    assert model.graph.node[1] is held
    assert [opset.domain for opset in model.opset_import] == [""]


def test_drops_what_comes_before_the_inputs():
    model = parse(CHAIN)
    editing.cut(model, inputs=["b"], outputs=["out"])
    assert op_types(model.graph) == ["Relu"]
    assert not model.graph.initializer
    assert shape(model, "b") == ["n", 2]


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([], ["flatt"], 'no value "flatt". Did you mean "flat"'),
        (["Conv*"], ["out"], r'no value "Conv\*", nor such a node, operator or module'),
        ([], [], "at least one output"),
        ([], [""], 'no value ""'),
    ],
)
def test_refusals(inputs, outputs, message):
    model = parse(CHAIN)
    with refused(model, message):
        editing.cut(model, inputs=inputs, outputs=outputs)


def test_the_inputs_that_the_part_still_needs_stay():
    model = parse(CHAIN)
    editing.cut(model, inputs=["a"], outputs=["out"])
    assert names(model.graph.input) == ["a", "y"]
    with pytest.raises(ValueError, match='also depend on "y"'):
        utils.Extractor(parse(CHAIN)).extract_model(["a"], ["out"])
    with pytest.raises(ValueError, match=r'"first" is a node, not a value\. It makes "a"'):
        utils.Extractor(parse(CHAIN)).extract_model(["x"], ["first"])


def layers():
    model = parse("""g (float[2] x, float[2] mask) => (float[2] y) <float[2] w = {1, 2}> {
        a0 = Add(x, w) b0 = Relu(a0) c0 = Mul(b0, mask)
        a1 = Add(c0, w) b1 = Relu(a1) c1 = Mul(b1, mask)
        y = Neg(c1)
    }""")
    for node in model.graph.node:
        layer = node.output[0][1:]
        node.name = f"/net/layer.{layer}/{node.op_type}" if layer else "/head/Neg"
    return model


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("b?", ["b0", "b1"]),
        ("Relu", ["b0", "b1"]),
        ("/net/layer.1/Add", ["a1"]),
        ("layer.0", ["c0"]),
        ("layer.*", ["c0", "c1"]),
        ("/net", ["c1"]),
    ],
)
def test_patterns_and_modules(pattern, expected):
    model = layers()
    editing.expose(model, [pattern])
    assert names(model.graph.output) == ["y", *expected]
    editing.cut(model, outputs=[pattern])
    assert names(model.graph.output) == expected


def test_a_module_is_cut_out_with_its_weights():
    model = layers()
    editing.cut(model, inputs=["layer.1"], outputs=["layer.1"])
    assert (names(model.graph.input), names(model.graph.output)) == (["c0", "mask"], ["c1"])
    assert run(model, {"c0": floats(1, 1), "mask": floats(1, 0)})["c1"].tolist() == [2, 0]


def test_an_input_may_be_one_output_of_a_node_that_stays():
    model = parse("g (float[4] x) => (float[2] y) { a, b = Split<num_outputs = 2>(x) y = Add(a, b) }")
    editing.cut(model, inputs=["x", "a"], outputs=["y"])
    assert_valid(model)
    assert run(model, {"x": floats(1, 2, 3, 4), "a": floats(10, 10)})["y"].tolist() == [13, 14]


def test_an_initializer_may_become_an_input():
    model = parse(CHAIN)
    editing.cut(model, inputs=["x", "w"], outputs=["a"])
    assert not model.graph.initializer
    assert shape(model, "w") == [2]


def test_a_new_input_does_not_meet_a_branch_that_reused_its_name():
    model = parse("""g (bool c, float[1] x) => (float[1] out) {
        y = If(c) <then_branch = t () => (float[1] late) { late = Neg(x) },
                   else_branch = e () => (float[1] z) { z = Abs(x) }>
        late = Relu(x)
        out = Add(y, late)
    }""")
    with refused(model, r'"z" exists only inside graph.node\[0\].attribute\[1\].g'):
        editing.cut(model, outputs=["z"])
    editing.cut(model, inputs=["c", "x", "late"], outputs=["out"])
    assert_valid(model)
    assert run(model, {"c": np.array(True), "x": floats(1), "late": floats(5)})["out"] == 4


@pytest.mark.parametrize(("ir_version", "expected"), [(3, ["a", "w"]), (10, ["a"])])
def test_an_input_with_a_default_is_not_forgotten(ir_version, expected):
    text = "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {1}> { a = Neg(x) y = Add(a, w) }"
    model = parse(text, 8, ir_version)
    editing.cut(model, inputs=["a"], outputs=["y"])
    assert names(model.graph.input) == expected
    assert run(model, {"a": floats(1)})["y"] == 2


def test_sparse_initializers_and_quantization_parameters_follow_their_values():
    model = parse(
        "g (float[2] x) => (float[2] y) <float s = {1}, float t = {1}> { a = Add(x, p) y = Add(a, q) }"
    )
    for name in "pq":
        values, indices = numpy_helper.from_array(floats(1), name), numpy_helper.from_array(np.int64([0]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    for tensor, scale in ("as", "yt"):
        annotation = model.graph.quantization_annotation.add(tensor_name=tensor)
        annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value=scale)
    editing.cut(model, outputs=["a"])
    assert [sparse.values.name for sparse in model.graph.sparse_initializer] == ["p"]
    assert [annotation.tensor_name for annotation in model.graph.quantization_annotation] == ["a"]
    assert names(model.graph.initializer) == ["s"]


def test_training_information_is_dropped_with_a_warning():
    model = parse(CHAIN)
    model.training_info.add().update_binding.add(key="w", value="out")
    with pytest.warns(UserWarning, match="training"):
        editing.cut(model, outputs=["a"])
    assert not model.training_info


def test_a_value_without_a_type_is_refused_until_it_is_declared():
    model = parse("g (float[2] x) => (float[2] y) { a = local.Custom(x) y = Relu(a) }")
    with refused(model, 'type of "a" cannot be inferred'):
        editing.expose(model, ["a"])
    model.graph.value_info.append(helper.make_tensor_value_info("a", 1, None, doc_string="kept"))
    with pytest.warns(UserWarning, match="rank"):
        editing.expose(model, ["a", "y", "a"])
    assert names(model.graph.output) == ["y", "a"]
    assert model.graph.output[1].doc_string == "kept"
    assert not model.graph.value_info


def test_two_layers_of_minilm(minilm):
    start, end = (f"/encoder/layer.{layer}/output/LayerNorm/Add_1_output_0" for layer in (0, 2))
    ids = np.arange(100, 114).reshape(2, 7)
    feeds = {"input_ids": ids, "attention_mask": ids // 100, "token_type_ids": ids * 0}
    model = onnxkit.load(minilm, mmap=True)
    part = copy.copy(model)
    editing.expose(model, [start, end])
    known = run(model, feeds)
    editing.cut(part, inputs=[start], outputs=["layer.2"])
    assert (names(part.graph.input), names(part.graph.output)) == ([start, "attention_mask"], [end])
    assert onnxkit.check(part) == []
    assert shape(part, start) == ["batch_size", "sequence_length", 384]
    assert_same(run(part, feeds | known), {end: known[end]})
