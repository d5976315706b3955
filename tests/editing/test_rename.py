import numpy as np
import pytest
from support.edits import assert_valid, floats, names, parse, refused, run

import onnxkit
from onnxkit import editing, helper, numpy_helper

BRANCHES = """g (bool c, float[1] x, float[1] y) => (float[1] out) {
    out = If(c) <then_branch = t () => (float[1] r) { inner = Neg(x) r = Sub(inner, y) },
                 else_branch = e () => (float[1] r) <float[1] x = {7}> { r = local.f(x) }>
}
function f (x) => (y) { own = Abs(x) y = Neg(own) }"""


def branches(model):
    return [attribute.g for attribute in model.graph.node[0].attribute]


def test_a_swap_reaches_branches_but_not_what_shadows_it():
    model = parse(BRANCHES)
    editing.rename(model, {"c": "y", "y": "c", "x": "z"})
    then, otherwise = branches(model)
    assert [list(node.input) for node in then.node] == [["z"], ["inner", "c"]]
    assert names(otherwise.initializer) == otherwise.node[0].input == model.functions[0].input == ["x"]
    assert run(model, {"y": np.array(True), "z": floats(1), "c": floats(2)})["out"] == -3


def test_values_of_branches_and_functions_can_be_renamed():
    model = parse(BRANCHES)
    editing.rename(model, {"r": "result", "own": "size", "inner": "y", "y": "inner"})
    assert [names(graph.output) for graph in branches(model)] == [["result"], ["result"]]
    assert branches(model)[0].node[1].input == ["y", "inner"]
    assert model.functions[0].node[1].input == ["size"]
    assert_valid(model)


@pytest.mark.parametrize(
    ("renames", "message"),
    [
        ({"c": "y"}, '"c" to "y": the main graph already has'),
        ({"y": "inner"}, r'"y" to "inner": graph.node\[0\].attribute\[0\].g already has'),
        ({"inner": "y"}, '"inner" to "y": the main graph already has'),
        ({"own": "x"}, r"functions\[0\] already has"),
        ({"c": "new", "y": "new"}, "Cannot rename both"),
        ({"inner": "new", "y": "new"}, "Cannot rename both"),
        ({"c": "fine", "outt": "z"}, 'Did you mean "out"'),
        ({"c": ""}, "empty name"),
        ({"c": "fine", "y": "\udcff"}, "UTF-8"),
    ],
)
def test_refusals(renames, message):
    model = parse(BRANCHES)
    with refused(model, message):
        editing.rename(model, renames)


def test_no_mention_of_the_old_name_is_left():
    model = parse("""g (float[2] x) => (float[2] y) <float[2] OLD_w = {1, 2}, float[2] OLD_a> {
        OLD_a = Add(x, OLD_w) y = Add(OLD_a, OLD_s) }""")
    graph = model.graph
    values, indices = numpy_helper.from_array(floats(1), "OLD_s"), numpy_helper.from_array(np.int64([0]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    graph.quantization_annotation.add(tensor_name="OLD_a").quant_parameter_tensor_names.add(value="OLD_w")
    graph.node[0].device_configurations.add().sharding_spec.add(tensor_name="OLD_a")
    training = model.training_info.add()
    training.algorithm.CopyFrom(
        onnxkit.parser.parse_graph("a () => (float[2] OLD_n) { OLD_n = Sub(OLD_w, OLD_a) }")
    )
    training.initialization.CopyFrom(
        onnxkit.parser.parse_graph("i () => (float[2] OLD_i) { OLD_i = Neg(OLD_w) }")
    )
    training.update_binding.add(key="OLD_w", value="OLD_n")
    training.initialization_binding.add(key="OLD_w", value="OLD_i")
    expected = model.SerializeToString().replace(b"OLD", b"NEW")
    editing.rename(model, {f"OLD_{letter}": f"NEW_{letter}" for letter in "wasni"})
    assert model.SerializeToString() == expected


def test_metadata_keeps_the_other_keys_and_their_order():
    model = parse(BRANCHES)
    helper.set_model_props(model, {"a": "1", "b": "2"})
    editing.set_metadata(model, {"c": "3", "a": ""})
    assert [(entry.key, entry.value) for entry in model.metadata_props] == [("a", ""), ("b", "2"), ("c", "3")]
    with refused(model, "found 4"):
        editing.set_metadata(model, {"a": "x", "d": 4})
