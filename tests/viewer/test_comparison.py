"""What a page marks when it compares two models."""

import numpy as np
from support.drawings import BROKEN, CONTROL_FLOW, Drawn, layered, parsed

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper, reports
from onnxkit.helper import make_node


def marks(before, after):
    """Each marked item, under the titles that lead to it."""
    drawn = Drawn(parsed(before), diff=parsed(after))
    drawn.check_geometry()

    def path(id):
        up = drawn.items[id]["up"]
        return f"{path(up)}/{drawn.face(id)['title']}" if id else ""

    return {path(id): item["mark"] for id, item in enumerate(drawn.items) if "mark" in item}


NAMESAKES = """g (float x, bool c) => (float y) {
  a = If (c) <
    then_branch = t () => (float r) <float k = {THEN}> { r = Add (x, k) },
    else_branch = e () => (float r) <float k = {1}> { r = Mul (x, k) }>
  y = local.F (a) }
<domain: "local", opset_import: ["" : 21]>
F (v) => (w) { k = Constant <value_float = FUNCTION.0> ()  w = Sub (v, k) }"""


def test_a_changed_constant_leaves_its_namesakes_alone():
    def model(then=1, function=1):
        return NAMESAKES.replace("THEN", str(then)).replace("FUNCTION", str(function))

    assert marks(model(), model(then=2)) == {
        "/If/then_branch/Add": "changed",
        "/If/then_branch/Add/k": "changed",
    }
    assert marks(model(), model(function=2)) == {"/F/F/Sub": "changed", "/F/F/Sub/Constant": "changed"}


def test_removed_renamed_and_changed_inputs_and_outputs():
    before = """g (float[2] x, float[2] old, float[2] idle) => (float[2] y, float[2] was, float[2] gone) {
        [add] y = Add (x, old)  [neg] was = Neg (x)  [abs] gone = Abs (x) }"""
    after = """g (float[n] x, float[2] new) => (float[n] y, float[2] now) {
        [add] y = Add (x, new)  [neg] now = Neg (x)  [abs] gone = Abs (x) }"""
    assert marks(before, after) == {
        **dict.fromkeys(["/x", "/y"], "changed"),
        **dict.fromkeys(["/old", "/idle", "/was", "/gone"], "removed"),
        **dict.fromkeys(["/new", "/now"], "added"),
    }


def test_other_names_in_a_subgraph_and_equal_defaults_are_no_change():
    renamed = CONTROL_FLOW.replace("4] a)", "4] z)").replace("a = Relu", "z = Relu")
    assert marks(CONTROL_FLOW, renamed) == {}
    with_default = "g (float x, float k = {2}) => (float y) { y = Add (x, k) }"
    assert marks(with_default, with_default) == {}
    assert marks(with_default, with_default.replace("2", "3")) == {"/k": "changed"}


def test_the_body_of_an_added_or_removed_function():
    plain = "g (float x) => (float y) { [relu] y = Relu (x) }"
    function = '<domain: "local", opset_import: ["" : 21]> F (v) => (w) { w = Neg (v) }'
    calling = "g (float x) => (float y) { [call] a = local.F (x)  [relu] y = Relu (a) }" + function
    inside = ["/F", "/F/F", "/F/F/v", "/F/F/Neg", "/F/F/w"]
    assert marks(plain, calling) == dict.fromkeys(inside, "added")
    assert marks(calling, plain) == dict.fromkeys(inside, "removed")
    assert marks(plain, plain + function) == dict.fromkeys(["/F", "/F/v", "/F/Neg", "/F/w"], "added")


def test_an_added_call_of_a_changed_function():
    header = '<domain: "local", opset_import: ["" : 21]> F (v) => (w) '
    before = "g (float x) => (float y) { [old] y = local.F (x) }" + header + "{ [neg] w = Neg (v) }"
    after = "g (float x) => (float y, float z) { [old] y = local.F (x)  [new] z = local.F (y) }"
    drawn = Drawn(parsed(before), diff=parsed(after + header + "{ [abs] u = Abs (v)  [neg] w = Neg (u) }"))
    body = drawn.items[drawn.find("old")]["callee"]
    assert drawn.items[drawn.find("new")]["callee"] == body == drawn.items[drawn.find("abs")]["up"]


def test_a_comparison_draws_both_models_in_one():
    before, after = layered(), layered()
    nodes = after.graph.node
    nodes[3].input[0] = nodes[1].output[0]
    del nodes[2]
    nodes[-1].attribute[0].i = 0
    nodes.insert(8, make_node("Mul", [nodes[-1].input[0], "gain"], ["scaled"], "/encoder/layer.2/Mul"))
    nodes[-1].input[0] = "scaled"
    after.graph.initializer.append(helper.make_tensor("gain", TensorProto.FLOAT, [], [2.0]))
    after.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.ones((8, 8), np.float32), "w1"))

    drawn = Drawn(before, diff=after)
    drawn.check_geometry()
    assert {item["name"]: item["mark"] for item in drawn.items if "mark" in item} == {
        "/encoder/layer.0/Relu": "removed",
        "/encoder/layer.1/MatMul": "changed",
        "/encoder/layer.2/Mul": "added",
        "head": "changed",
        "gain": "added",
        "w1": "changed",
    }
    added = drawn.items[drawn.find("/encoder/layer.2/Mul")]
    assert added["in"][0] in drawn.items[drawn.find("/encoder/layer.2/Relu")]["out"]
    assert added["out"][0] in drawn.items[drawn.find("head")]["in"]
    assert Drawn(before, diff=before).data["differences"] == []


def test_a_quantized_model_shows_its_weights_the_worst_first(minilm, minilm_int8):
    drawn = Drawn(minilm, diff=minilm_int8)
    added = drawn.find("/encoder/layer.0/intermediate/dense/MatMul_quant")
    assert drawn.face(added)["rows"]["B"] == "int8[384, 1536]"
    notes, found = drawn.data["differences"], reports.diff(minilm, minilm_int8)
    worst_first = sorted(found.tensors, key=lambda tensor: -tensor.relative_error)
    assert [note["title"] for note in notes[: len(worst_first)]] == [tensor.name for tensor in worst_first]


def test_any_two_models_can_be_compared():
    models = [layered(), parsed(CONTROL_FLOW), parsed(BROKEN), onnxkit.ModelProto()]
    for a in models:
        for b in models:
            drawn = Drawn(a, diff=b)
            drawn.check_geometry()
            assert a is b or drawn.data["differences"]
