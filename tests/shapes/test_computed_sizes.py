"""Sizes that a model computes: those that may come to 0 though no input is empty, and choices."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from support.inferred import assert_never_wrong, parse, runner, shapes

import onnxkit

CONSTANTS = "<int64[1] rest = {-1}, int64[1] zero = {0}, int64[1] two = {2}, int64[1] six = {6}>"


def graph(steps):
    return f"(float[n, 6] x) => (y) {CONSTANTS} {{ n = Shape<end=1>(x) {steps} }}"


@pytest.mark.parametrize("size", ["Div(n, six)", "Mod(n, two)", "Sub(n, two)"])
@pytest.mark.parametrize(
    "use",
    [
        "target = Concat<axis=0>(size, rest) y = Reshape(x, target)",
        "target = Concat<axis=0>(rest, size) y = Reshape(x, target)",
        "target = Concat<axis=0>(size, six) y = Reshape(x, target)",
        "back = Neg(size) y = Slice(x, zero, back)",
        "back = Neg(size) y = Slice(x, back, n)",
    ],
)
def test_the_shape_holds_where_the_size_is_zero(size, use):
    model = parse(graph(f"size = {size} {use}"))
    run = runner(model)
    coverage = onnxkit.infer(model)
    assert coverage.shaped == coverage.values
    runs = 0
    for rows in range(1, 14):
        try:
            values = run({"x": np.zeros((rows, 6), np.float32)})
        except Fail:
            continue
        assert_never_wrong(model, values, {"n": rows})
        runs += 1
    assert runs


def test_an_axis_that_is_split_keeps_its_plain_spelling():
    steps = "pairs = Div(n, two) target = Concat<axis=0>(pairs, two, six) y = Reshape(x, target)"
    assert shapes(graph(steps))["y"] == ["n//2", 2, 6]


@pytest.mark.parametrize(
    ("test", "spelling"),
    [("Less", "min(n, 6)"), ("LessOrEqual", "min(n, 6)"), ("Greater", "max(n, 6)"), ("Equal", None)],
)
def test_a_choice_between_sizes_is_a_formula_and_no_new_symbol(test, spelling):
    other = "six" if spelling else "two"
    text = graph(f"flag = {test}(n, six) size = Where(flag, n, {other}) y = ConstantOfShape(size)")
    assert spelling is None or shapes(text)["y"] == [spelling]
    model = parse(text)
    run = runner(model)
    assert onnxkit.infer(model).new_symbols == []
    for rows in range(9):
        assert_never_wrong(model, run({"x": np.zeros((rows, 6), np.float32)}), {"n": rows})


def test_a_size_worked_out_after_a_convolution_is_spelt_as_its_output():
    found = shapes("""(float[1, 1, n] x, float[1, 1, 3] w) => (y, z)
        <int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}> {
        y = Conv<strides=[2]>(x, w)
        n = Shape<start=2>(x)
        slack = Sub(n, three)
        steps = Div(slack, two)
        size = Add(steps, one)
        z = ConstantOfShape(size) }""")
    assert found["z"] == found["y"][2:]


def test_what_a_branch_shows_of_a_size_does_not_hold_outside_it():
    model = parse("""(float[n] x, bool flag) => (y, z) <int64[1] zero = {0}, int64[1] three = {3}> {
        n = Shape(x)
        fewer = Sub(n, three)
        y = If(flag) <
            then_branch = a () => (int64[1] size) { filled = ConstantOfShape(fewer) size = Shape(filled) },
            else_branch = b () => (int64[1] same) { same = Identity(n) } >
        z = Slice(x, zero, fewer) }""")
    run = runner(model)
    onnxkit.infer(model)
    assert_never_wrong(model, run({"x": np.zeros(2, np.float32), "flag": np.array(False)}), {"n": 2})
