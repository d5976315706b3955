import copy

import numpy as np
import pytest
from support.edits import assert_valid, floats, names, op_types, parse, refused, run, shape

from onnxkit import editing, helper
from onnxkit.errors import ConvertError

NEGATE = "g (float[n] input) => (float[n] output) { [step] t = Neg(input) output = Identity(t) }"
LINK = [("output", "input")]


def test_two_models_with_the_same_names_keep_the_outer_ones(recwarn):
    first = parse(NEGATE)
    before = copy.copy(first)
    merged = editing.merge(first, first, {"output": "input"})
    assert first == before
    assert (names(merged.graph.input), names(merged.graph.output)) == (["input"], ["output"])
    assert run(merged, {"input": floats(3)})["output"] == 3
    assert_valid(merged)
    assert not recwarn


def test_unconnected_inputs_stay_apart_and_so_do_their_sizes():
    with pytest.warns(UserWarning, match="Both models have an input or output") as caught:
        merged = editing.merge(parse(NEGATE), parse(NEGATE))
    assert len(caught) == 2
    assert (shape(merged, "input"), shape(merged, "input_2")) == (["n"], ["n_2"])


def test_a_connection_binds_the_symbols_of_the_second_model():
    first = parse("g (float[batch, k] x) => (float[batch, k] y) { y = Neg(x) }")
    second = parse(
        "g (float[k, m] a, float[batch] b) => (float[k, m] c, float[batch] d) { c = Neg(a) d = Neg(b) }"
    )
    merged = editing.merge(first, second, [("y", "a")])
    assert (shape(merged, "c"), shape(merged, "d")) == (["batch", "k"], ["batch_2"])


@pytest.mark.parametrize(
    ("taken", "connections", "message"),
    [
        ("int64[2, 3]", [("y", "a")], r'"y", which is float32\[2, 3\], to "a", which takes int64\[2, 3\]'),
        ("float[6]", [("y", "a")], "Cannot connect"),
        ("float[2, 4]", [("y", "a")], "Cannot connect"),
        ("seq(float)", [("y", "a")], "Cannot connect"),
        ("float[n, n]", [("y", "a")], "with n = 2"),
        ("float[2, 3]", [("yy", "a")], 'first model has no value "yy". Did you mean "y"'),
        ("float[2, 3]", [("y", "b")], 'second model has no input "b"'),
        ("float[2, 3]", [("y", "a"), ("x", "a")], "connected to both"),
    ],
)
def test_refusals(taken, connections, message):
    first = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }")
    second = parse(f"g ({taken} a) => ({taken} b) {{ b = Identity(a) }}")
    with refused(first, message):
        editing.merge(first, second, connections)


def test_a_dynamic_size_that_meets_a_fixed_one_is_reported():
    with pytest.warns(UserWarning, match=r'"input" takes only float32\[1\]'):
        editing.merge(parse(NEGATE), parse(NEGATE.replace("[n]", "[1]")), LINK)


def test_a_size_that_the_second_model_cannot_work_with_is_refused():
    first = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    second = parse("g (float[n] a) => (float[2] b) <float[2] w = {1, 2}> { b = Add(a, w) }")
    with refused(second, "cannot take what the first gives:\n.*Add"):
        editing.merge(first, second, [("y", "a")])


@pytest.mark.parametrize("old_runs_first", [True, False])
def test_the_older_model_is_converted(old_runs_first):
    text = """g (float[1, 2, 2] input, float[1] w) => (float[1, 2, 2] output) <float[1] w = {1}> {
        t = Add(input, w) output = Softmax<axis = 1>(t) }"""
    old = parse(text, opset=8, ir_version=3)
    new = parse("g (float[1, 2, 2] input) => (float[1, 2, 2] output) { output = Softmax<axis = 1>(input) }")
    first, second = (old, new) if old_runs_first else (new, old)
    merged = editing.merge(first, second, LINK)
    assert (merged.ir_version, merged.opset_import[0].version) == (10, 18)
    assert names(merged.graph.input) == ["input"]
    assert_valid(merged)
    feeds = {"input": floats(1, 2, 3, 5).reshape(1, 2, 2)}
    expected = run(second, {"input": run(first, feeds)["output"]})["output"]
    np.testing.assert_allclose(run(merged, feeds)["output"], expected, rtol=1e-6)


def test_a_custom_domain_is_raised_only_if_no_node_needs_the_old_version():
    first, second = parse(NEGATE), parse(NEGATE.replace("Neg", "local.Custom"))
    second.opset_import[1].version = 2
    assert editing.merge(first, second, LINK).opset_import[1].version == 2
    first.opset_import[1].version = 3
    assert editing.merge(first, second, LINK).opset_import[1].version == 2
    assert editing.merge(second, first, LINK).opset_import[1].version == 2
    first.graph.node[0].domain = "local"
    with refused(second, 'second model must go from opset 2 to 3 of "local".*"Custom"', ConvertError):
        editing.merge(first, second, LINK)


def test_functions_are_shared_only_when_all_that_they_call_is_alike():
    text = """g (float[1] input) => (float[1] output) { t = local.same(input) output = local.outer(t) }
    function same (x) => (y) { y = Add(x, x) }
    function outer (x) => (y) { y = local.inner(x) }
    function inner (x) => (y) { y = Neg(x) }"""
    merged = editing.merge(parse(text), parse(text.replace("Neg", "Abs")), LINK)
    assert names(merged.functions) == ["same", "outer", "inner", "outer_2", "inner_2"]
    assert run(merged, {"input": floats(1)})["output"] == 4


def test_a_function_does_not_capture_a_custom_operator():
    custom = NEGATE.replace("Neg", "local.f")
    defined = custom + " function f (x) => (y) { y = Neg(x) }"
    assert op_types(editing.merge(parse(custom), parse(defined), LINK).graph)[::2] == ["f", "f_2"]
    assert op_types(editing.merge(parse(defined), parse(custom), LINK).graph)[::2] == ["f_2", "f"]


def test_no_metadata_or_device_configuration_is_lost():
    first, second = parse(NEGATE), parse(NEGATE)
    for model, devices in ((first, 2), (second, 4)):
        helper.set_model_props(model, {"same": "1", "author": str(devices)})
        model.configuration.add(name="gpus", num_devices=devices)
        model.graph.node[0].device_configurations.add(configuration_id="gpus")
    with pytest.warns(UserWarning, match='"author_2"'):
        merged = editing.merge(first, second, LINK)
    assert {entry.key: entry.value for entry in merged.metadata_props} == {
        "same": "1",
        "author": "2",
        "author_2": "4",
    }
    assert names(merged.configuration) == ["gpus", "gpus_2"]
    assert merged.graph.node[2].device_configurations[0].configuration_id == "gpus_2"


def test_an_input_that_the_second_model_hands_on_keeps_its_output_name():
    second = parse("g (float[n] a) => (float[n] a, float[n] b) { b = Abs(a) }")
    merged = editing.merge(parse(NEGATE), second, [("output", "a")])
    assert_valid(merged)
    assert run(merged, {"input": floats(1)}) == {"a": -1, "b": 1}
