"""Declarations may be stale, and onnxruntime computes with them. No edit may make that matter."""

import numpy as np
import pytest
from support.edits import assert_valid, floats, names, op_types, parse, refused, run, shape

import onnxkit
from onnxkit import compose, editing, helper
from onnxkit.tools.update_model_dims import update_inputs_outputs_dims

# The batch was 1 until someone changed the input by hand.
STALE = "g (float[batch, 2] x) => (float[1, 2] y) <float[1, 2] a> { a = Neg(x) y = Abs(a) }"
MEASURE = "g (float[?, ?] v) => (int64[2] s) { s = Shape(v) }"
THREE_ROWS = np.float32([[1, 0], [2, 3], [0, 0]])


def test_a_new_port_has_the_proved_shape():
    model = parse(STALE)
    editing.cut(model, inputs=["a"], outputs=["y"])
    assert shape(model, "a") == shape(model, "y") == ["batch", 2]
    model = parse(STALE)
    editing.cut(model, inputs=["y"], outputs=["y"])
    assert model.graph.input[0].type == parse(STALE).graph.input[0].type


@pytest.mark.parametrize("claim", ["7", "n"])
def test_a_claim_about_a_size_that_rests_on_data_reaches_no_port(claim):
    text = (
        f"g (float[n] x) => (int64[1, ?] y) <int64[1, {claim}] found> {{ found = NonZero(x) y = Neg(found) }}"
    )
    model = parse(text)
    editing.expose(model, ["found"])
    assert shape(model, "found") == [1, None]
    model = parse(text)
    editing.cut(model, inputs=["found"], outputs=["y"])
    assert shape(model, "found") == [1, None]


def test_behind_an_unknown_operator_the_declaration_is_all_that_there_is():
    text = "g (float[n] x) => (float[?, ?] y) <float[n, 16] a> { a = local.Custom(x) b = Neg(a) y = Abs(b) }"
    model = parse(text)
    editing.cut(model, inputs=["b"], outputs=["y"])
    assert shape(model, "b") == ["n", 16]
    model = parse(text)
    editing.set_dims(model, {"n": 3})
    assert shape(model, "y") == [3, 16]


def test_cutting_at_a_constant_removes_the_shapes_that_it_decided():
    model = parse("""g (float[6] x) => (int64[2] s, float[2, 3] y) <int64[2] target = {2, 3}, float[2, 3] a> {
        a = Reshape(x, target) s = Shape(a) y = Neg(a) }""")
    editing.cut(model, inputs=["target"], outputs=["s", "y"])
    assert shape(model, "y") == [None, None]
    feeds = {"x": np.ones(6, "f"), "target": np.int64([3, 2])}
    assert run(model, feeds, optimized=True)["s"].tolist() == [3, 2]


def test_it_does_so_in_branches_and_where_the_rank_is_lost():
    model = parse("""g (bool c, float[1, 2, 1] x) => (int64[?] s) <int64[1] axes = {0}, float[2, 1] a> {
        a = If(c) <then_branch = t () => (float[2, 1] p) { p = Squeeze(x, axes) },
                   else_branch = e () => (float[2, 1] q) { q = Squeeze(x, axes) }>
        s = Shape(a) }""")
    editing.cut(model, inputs=["axes"], outputs=["s"])
    feeds = {"c": np.array(True), "x": np.ones((1, 2, 1), "f"), "axes": np.int64([2])}
    assert run(model, feeds, optimized=True)["s"].tolist() == [1, 2]


def test_a_part_does_not_keep_what_only_the_rest_needed():
    model = parse("""g (float[n] x) => (float[?] y) <int64[1] zero = {0}, int64[1] four = {4}> {
        first = Slice(x, zero, four) y = Reshape(x, four) }""")
    editing.cut(model, outputs=["first"])
    assert shape(model, "first") == ["min(n, 4)"]


def test_no_port_gets_a_long_formula():
    sizes = [f"length_of_part_{index}" for index in range(8)]
    inputs = ", ".join(f"float[{size}] x{index}" for index, size in enumerate(sizes))
    parts = ", ".join(f"x{index}" for index in range(8))
    text = f"g ({inputs}) => (float[?] y) {{ all = Concat<axis = 0>({parts}) y = Neg(all) }}"
    for edit in (
        lambda m: editing.expose(m, ["all"]),
        lambda m: editing.cut(m, inputs=["all"], outputs=["y"]),
    ):
        model = parse(text)
        onnxkit.infer(model)
        edit(model)
        assert shape(model, "all") == [None]
    second = parse("g (float[k] a, float[k] b) => (float[k] c) { c = Add(a, b) }")
    merged = editing.merge(parse(text), second, {"y": "a"})
    assert shape(merged, "b") == shape(merged, "c") == ["k"]


@pytest.mark.parametrize("name", ["a", "y"])
def test_the_long_formula_of_an_exporter_gives_way(name):
    formula = '"n + Max(0, -Min(1024, n) + Min(1024, n + Max(0, -Min(512, n) + Min(256, n))))"'
    model = parse(f"g (float[n] x) => (float[{formula}] y) <float[{formula}] a> {{ a = Neg(x) y = Abs(a) }}")
    editing.cut(model, outputs=[name])
    assert shape(model, name) == ["n"]


@pytest.mark.parametrize(
    "edit", [lambda m: editing.set_dims(m, {"batch": 3}), lambda m: editing.set_shapes(m, {"x": [3, 2]})]
)
def test_a_stale_number_is_corrected_and_not_refused(edit):
    model = parse(STALE)
    edit(model)
    assert shape(model, "a") == shape(model, "y") == [3, 2]


@pytest.mark.parametrize(
    "edit", [lambda m: editing.set_dims(m, {"n": 3}), lambda m: editing.set_shapes(m, {"x": [3]})]
)
def test_a_stale_name_does_not_become_a_number(edit):
    model = parse("""g (float[n] x) => (int64[2] s) <int64[1, n] found> {
        found = NonZero(x) s = Shape(found) }""")
    edit(model)
    assert run(model, {"x": floats(1, 0, 0)}, optimized=True)["s"].tolist() == [1, 1]


def test_what_the_user_states_is_still_held_to_inference():
    model = parse(STALE)
    with refused(model, r'"y" is float32\[batch, 2\], so it cannot be float32\[batch\]'):
        update_inputs_outputs_dims(model, {}, {"y": ["batch"]})
    model = parse("g (float[n] x) => (float[n] y) <float[2] x = {1, 2}> { y = Neg(x) }")
    with refused(model, "cannot take those sizes"):
        editing.set_dims(model, {"n": 3})


JOINS = [
    lambda first, second: editing.merge(first, second, {"y": "v"}),
    lambda first, second: compose.merge_models(first, second, [("y", "v")]),
]


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (STALE, [3, 2]),
        ("g (float[a, b] x) => (float[5, 2] y) { y = Squeeze(x) }", [3, 2]),
        (
            """g (float[batch, 2] x) => (float[2, 9] y) <int64[2, 9] found> {
            found = NonZero(x) y = Cast<to = 1>(found) }""",
            [2, 3],
        ),
    ],
)
def test_the_second_model_does_not_see_what_the_first_only_claims(join, first, expected):
    merged = join(parse(first), parse(MEASURE))
    assert run(merged, {"x": THREE_ROWS}, optimized=True)["s"].tolist() == expected


def test_a_connection_makes_no_number_of_a_claim_in_the_second_model():
    second = parse(
        "g (float[n] v) => (int64[2] s) <int64[1, n] found> { found = NonZero(v) s = Shape(found) }"
    )
    merged = editing.merge(parse("g (float[3] x) => (float[3] y) { y = Neg(x) }"), second, {"y": "v"})
    assert run(merged, {"x": floats(1, 0, 0)}, optimized=True)["s"].tolist() == [1, 1]


def test_inlining_does_not_declare_one_call_of_another():
    model = parse("""g (float[3, 2] x) => (int64[2] s) { s = local.f(x) }
    function f (v) => (s) { t = Neg(v) s = Shape(t) }""")
    model.functions[0].value_info.append(helper.make_tensor_value_info("t", 1, [1, 2]))
    editing.inline(model)
    assert run(model, {"x": THREE_ROWS}, optimized=True)["s"].tolist() == [3, 2]


# As PyTorch exports `x.squeeze(0)`.
SQUEEZE = """g (float[n, 2] v) => (float[?] z)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] all = {-1}> {
    rows = Shape<end = 1>(v)
    is_one = Equal(rows, one)
    either = If(is_one) <then_branch = t () => (float[2] p) { p = Squeeze(v, zero) },
                         else_branch = e () => (float[n, 2] q) { q = Identity(v) }>
    z = Reshape(either, all)
}"""


@pytest.mark.parametrize("how", ["dims", "shapes", "merge"])
def test_a_branch_that_the_sizes_rule_out_does_not_stop_the_model_from_loading(how):
    model = parse(SQUEEZE)
    expected = run(model, {"v": THREE_ROWS})["z"]
    if how == "merge":
        first = parse("g (float[3, 2] v) => (float[3, 2] y) { y = Identity(v) }")
        model = editing.merge(first, model, {"y": "v"})
    elif how == "dims":
        editing.set_dims(model, {"n": 3})
    else:
        editing.set_shapes(model, {"v": [3, 2]})
    assert "If" not in op_types(model.graph)
    assert names(model.graph.input) == ["v"]
    assert_valid(model)
    np.testing.assert_array_equal(run(model, {"v": THREE_ROWS})["z"], expected)


def test_a_new_port_does_not_show_such_a_branch_to_the_runtime():
    hidden = "g (float[3, 2] x) => (float[?] z)"
    text = SQUEEZE.replace("g (float[n, 2] v) => (float[?] z)", hidden).replace(
        "rows =", "s = Shape(x) same = Max(s, s) v = Reshape(x, same) rows ="
    )
    expected = run(parse(text), {"x": THREE_ROWS})["z"]
    for edit in (lambda m: editing.expose(m, ["v"]), lambda m: editing.cut(m, inputs=["v"], outputs=["z"])):
        model = parse(text)
        edit(model)
        np.testing.assert_array_equal(run(model, {"x": THREE_ROWS, "v": THREE_ROWS})["z"], expected)


@pytest.mark.parametrize("outputs", [["z"], ["twice"]])
def test_a_cut_keeps_no_size_that_rested_on_a_node_that_goes(outputs):
    model = parse("""g (float[n] x, float[8] table) => (y, z) <int64[1] zero = {0}> {
        length = Shape(x)  positions = Slice(table, zero, length)  y = Add(positions, x)
        twice = Concat<axis = 0>(positions, positions)  z = Relu(twice) }""")
    onnxkit.infer(model)
    assert shape(model, "z") == ["2*n"]
    editing.cut(model, outputs=outputs)
    assert shape(model, outputs[0]) == ["2*min(n, 8)"]
    assert names(model.graph.value_info) == ["length"]
