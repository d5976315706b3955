import warnings

import numpy as np
import pytest
from support.edits import assert_valid, parse, refused, run, shape

import onnxkit
from onnxkit import editing, helper

FLATTEN = "g (float[batch, sequence, 4] x) => (float[?, 4] y) { flat = Flatten<axis = 2>(x) y = Relu(flat) }"


def inferred(text):
    model = parse(text)
    onnxkit.infer(model)
    return model


def test_a_size_goes_into_formulas():
    model = inferred(FLATTEN)
    held = model.graph.output[0]
    editing.set_dims(model, {"batch": np.int64(2)})
    assert shape(model, "flat") == ["2*sequence", 4]
    editing.set_dims(model, {"sequence": 3})
    assert shape(model, "y") == [6, 4]
    assert model.graph.output[0] is held


def test_a_formula_in_an_input_and_a_name_that_looks_like_one():
    model = parse("g (float[1] x, float[1] z) => (float[?] y) { y = Concat<axis = 0>(x, x) }")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, ["past+batch"]))
    model.graph.input[1].CopyFrom(helper.make_tensor_value_info("z", 1, ["past", "batch", "batch-size"]))
    editing.set_dims(model, {"past": 3, "batch": 1})
    assert (shape(model, "y"), shape(model, "z")) == ([8], [3, 1, "batch-size"])
    editing.set_dims(model, {"batch-size": 5})
    assert shape(model, "z") == [3, 1, 5]


def test_a_size_reaches_sharding_specs():
    model = parse(FLATTEN)
    spec = model.graph.node[0].device_configurations.add().sharding_spec.add(tensor_name="x")
    sharding = spec.sharded_dim.add(axis=0).simple_sharding.add(dim_param="batch", num_shards=2)
    editing.set_dims(model, {"batch": 8})
    assert sharding.dim_value == 8
    editing.set_shapes(model, {"x": [6, 1, 4]})
    assert sharding.WhichOneof("dim") is None


@pytest.mark.parametrize(
    ("edit", "argument", "message"),
    [
        (editing.set_dims, {"bach": 1}, 'no symbolic dimension "bach". Did you mean "batch"'),
        (editing.set_dims, {"q": 1}, 'It has "batch", "width"'),
        (editing.set_dims, {"batch": -1}, "whole number"),
        (editing.set_dims, {"batch": 1.0}, "whole number"),
        (editing.set_dims, {"batch": 1, "width": 3}, r"cannot take those sizes:\n  graph.node\[0\] Add"),
        (editing.set_shapes, {"x": [1, 3]}, r"graph.node\[0\] Add"),
        (editing.set_shapes, {"y": [1]}, 'no input "y"'),
        (editing.set_shapes, {"s": [1]}, "only a tensor"),
        (editing.set_shapes, {"x": "n,2"}, "not a string"),
        (editing.set_shapes, {"x": [2**63, 2]}, "whole number"),
    ],
)
def test_refusals(edit, argument, message):
    text = (
        "g (float[batch, width] x, seq(float) s) => (float[?, ?] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
    )
    model = parse(text)
    with refused(model, message):
        edit(model, argument)


def test_a_fault_that_was_there_before_is_no_obstacle():
    model = parse("g (float[n] x, int64[1] i) => (float[n] y) { y = Neg(x) bad = Add(x, i) }")
    editing.set_dims(model, {"n": 2})
    assert shape(model, "y") == [2]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ([5, 2, 4], [10, 4]),
        (["n", 3, 4], ["3*n", 4]),
        ([None, 3, 4], ["3*x_dim0", 4]),
        ([2, 3, 2, 3], [6, 6]),
    ],
)
def test_stale_shapes_are_replaced(new, expected):
    model = inferred(FLATTEN.replace("batch, sequence", "1, 3"))
    editing.set_shapes(model, {"x": new})
    assert shape(model, "flat") == shape(model, "y") == expected
    assert_valid(model)


def test_behind_an_unknown_operator_only_what_is_still_true_stays():
    text = """g (float[batch, 4] x, float[7] other) => (float[batch, 16] y, float[9] z) {
        y = local.Custom(x) z = local.Custom(other) }"""
    model = parse(text)
    editing.set_shapes(model, {"x": [2, 4]})
    assert shape(model, "y") == [2, 16]
    model = parse(text)
    editing.set_shapes(model, {"x": ["batch", 8]})
    assert (shape(model, "y"), shape(model, "z")) == (["batch", None], [9])


def test_the_shapes_in_a_loop_body_follow():
    model = parse("""g (int64 n, bool c, float[1, 2] x) => (float[1, 2] y) {
        y = Loop(n, c, x) <body = b (int64 i, bool go, float[1, 2] s) => (bool on, float[1, 2] t) {
            on = Identity(go) t = Add(s, x) }>
    }""")
    editing.set_shapes(model, {"x": [3, 2]})
    assert_valid(model)
    assert shape(model, "y") == [3, 2]
    assert run(model, {"n": np.array(2), "c": np.array(True), "x": np.ones((3, 2), "f")})["y"].sum() == 18


def baked(text, new):
    model = parse(text)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        editing.set_shapes(model, {"x": new})
    assert_valid(model)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("old", "target", "is_baked"),
    [
        (1, "1, 24", True),
        (1, "1, -1", True),
        (2, "2, -1", True),
        (2, "8, -1", True),
        (2, "48", True),
        (1, "-1, 24", False),
        (1, "-1, 1, 24", False),
        (2, "0, -1", False),
        (2, "0, 24", False),
        (2, "-1, 6", False),
        (2, "-1", False),
    ],
)
def test_a_reshape_that_has_the_batch_baked_in_is_named(old, target, is_baked):
    rank = target.count(",") + 1
    text = f"""g (float[{old}, 4, 6] x) => (float[{", ".join("?" * rank)}] y)
        <int64[{rank}] target = {{{target}}}> {{ [view] y = Reshape(x, target) }}"""
    expected = (
        f'The old size of "batch" is baked into the constant "target" = [{target}], '
        'which Reshape "view" applies to [batch, 4, 6].'
    )
    assert baked(text, ["batch", 4, 6]) == [expected] * is_baked


def test_one_baked_reshape_does_not_hide_those_after_it():
    text = """g (float[1, 4, 6] x, float[6] other) => (float[1, 24] y)
        <int64[2] a = {4, 6}, int64[2] k = {2, 3}> {
        [one] p = Reshape(x, a)
        b = Constant<value_ints = [1, 2, 12]>()
        [two] q = Reshape(p, b)
        [unrelated] u = Reshape(other, k)
        y = local.f(q)
    }
    function f (x) => (y) { c = Constant<value_ints = [1, 24]>() [three] y = Reshape(x, c) }"""
    found = baked(text, [None, 4, 6])
    assert [message.split("Reshape ")[1].split()[0] for message in found] == ['"one"', '"two"', '"three"']


def test_a_constant_that_is_listed_as_an_input_is_baked_too():
    text = "g (float[1, 4] x, int64[1] s) => (float[4] y) <int64[1] s = {4}> { y = Reshape(x, s) }"
    assert len(baked(text, ["batch", 4])) == 1


def test_a_computed_shape_is_not_baked():
    text = """g (float[1, 4, 6] x) => (float[1, 24] y) <int64[1] rest = {24}> {
        n = Shape<end = 1>(x) target = Concat<axis = 0>(n, rest) y = Reshape(x, target) }"""
    assert baked(text, ["batch", 4, 6]) == []
    assert len(baked(text, [1, "rows", 6])) == 1


def test_a_baked_size_is_named_and_not_its_multiple():
    model = parse("""g (float[2, 3] x) => (float[12] y) <int64[1] target = {12}> {
        twice = Concat<axis = 0>(x, x)
        y = Reshape(twice, target)
    }""")
    with pytest.warns(UserWarning, match='The old size of "batch" is baked'):
        editing.set_shapes(model, {"x": ["batch", 3]})
