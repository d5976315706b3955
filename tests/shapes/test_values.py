"""Shapes that are computed by the graph itself."""

import numpy as np
import pytest
from support.inferred import assert_never_wrong, dims_of, parse, runner, shapes, types_of

import onnxkit

CONSTANTS = """<
    int64 zero = {0}, int64 one = {1}, int64 two = {2}, float half = {0.5}, float seven = {7},
    int64[1] first = {0}, int64[1] second = {1}, int64[1] last = {-1}, int64[1] far = {9223372036854775807},
    int64[1] back = {-9223372036854775807}, int64[2] pair = {-1, 2}, int64[2] start = {0, 0}
>"""
PRELUDE = "shape = Shape(x) n = Gather(shape, one) ns = Unsqueeze(n, first)"


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Flatten<axis=2>(x)", ["b*n", 6]),
        ("y = Reshape(x, pair)", ["3*b*n", 2]),
        ("t = Concat<axis=0>(start, pair) y = Reshape(x, t)", ["b", "n", 3, 2]),
        ("t = Concat<axis=0>(ns, last) y = Reshape(x, t)", ["b + n - b*min(n, 1)", "6*b*min(n, 1)"]),
        ("y = Range(zero, n, two)", ["(n + 1)//2"]),
        ("t = Size(x) y = Range(zero, t, one)", ["6*b*n"]),
        ("t = ReduceProd(shape) y = ConstantOfShape(t)", ["6*b*n"]),
        ("y = Slice(x, second, far, second)", ["b", "max(n - 1, 0)", 6]),
        ("y = Slice(x, last, back, second, last)", ["b", "n", 6]),
        ("y = Slice(x, first, ns, last)", ["b", "n", "min(n, 6)"]),
        ("t = Neg(ns) u = Concat<axis=1>(x, x) y = Slice(u, t, far, second)", ["b", "n", 6]),
        (
            "h = Slice(x, first, last, second) t = Slice(x, last, far, second) y = Concat<axis=1>(t, h)",
            ["b", "n", 6],
        ),
        ("t = Concat<axis=0>(ns, second) y = Pad(x, t, , second)", ["b", "2*n + 1", 6]),
        ("y = Tile(x, shape)", ["b*b", "n*n", 36]),
        ("y, i = TopK<axis=1>(x, ns)", ["b", "n", 6]),
        ("t, y = Split<axis=1, num_outputs=2>(x)", ["b", "n - (n + 1)//2", 6]),
        ("t = Equal(shape, last) u = Where(t, second, shape) y = Expand(half, u)", ["b", "n", 6]),
        ("f = Cast<to=1>(ns) t = Mul(f, half) u = Cast<to=7>(t) y = ConstantOfShape(u)", ["n//2"]),
        (
            "f = Cast<to=1>(ns) t = Div(f, seven) c = Ceil(t) u = Cast<to=7>(c) y = Expand(half, u)",
            ["(n + 6)//7"],
        ),
        ("t = ScatterElements(shape, first, ns) y = ConstantOfShape(t)", ["n", "n", 6]),
        ("p, t, q = Split<num_outputs=3>(shape) y = ConstantOfShape(t)", ["n"]),
        (
            "s = SplitToSequence<axis=1, keepdims=0>(x) y = ConcatFromSequence<axis=0, new_axis=1>(s)",
            ["n", "b", 6],
        ),
        ("s = SequenceConstruct(x, half) y = SequenceAt(s, zero)", ["b", "n", 6]),
        ("s = SplitToSequence(x) t = SequenceLength(s) y = Range(zero, t, one)", ["b"]),
        ("o = Optional(x) y = OptionalGetElement(o)", ["b", "n", 6]),
    ],
)
def test_sizes_are_followed(nodes, expected):
    model = parse(f"(float[b, n, 6] x) => (y) {CONSTANTS} {{ {PRELUDE} {nodes} }}")
    assert onnxkit.infer(model, assume=["n <= 1000"] if "Cast" in nodes else []).faults == []
    assert dims_of(types_of(model.graph)["y"]) == expected
    run = runner(model)
    for b, n in [(1, 2), (3, 9)]:
        assert_never_wrong(model, run({"x": np.ones((b, n, 6), np.float32)}), {"b": b, "n": n})


@pytest.mark.parametrize(
    ("to", "most"), [(onnxkit.TensorProto.FLOAT, 2**24), (onnxkit.TensorProto.INT32, 2**31 - 1)]
)
def test_a_size_passes_through_a_narrow_type_only_if_it_fits(to, most):
    steps = f"n = Shape(x) narrow = Cast<to={to}>(n) wide = Cast<to=7>(narrow) y = ConstantOfShape(wide)"
    for limit, expected in (most, "n"), (most + 1, "constantofshape__0"):
        model = parse(f"(float[n] x) => (y) {{ {steps} }}")
        onnxkit.infer(model, assume=[f"n <= {limit}"])
        assert dims_of(model.graph.output[0].type) == [expected]


def test_a_size_read_from_a_shape_is_not_negative():
    found = shapes("""(float[1, 1, n] x, float[1, 1, 5] w) => (y) <int64 any = {-1}, int64 one = {1}> {
        c = Conv(x, w)  shape = Shape(c)  keep = Equal(shape, any)  target = Where(keep, one, shape)
        y = Expand(one, target) }""")
    assert found["y"] == [1, 1, "n - 4"]


def test_a_new_symbol_is_shared_only_by_what_reads_the_same_value():
    found = shapes("""(float[n] x, float[n] other) => (a, b, c, d) {
        a = NonZero(x)  b = NonZero(x)  c = NonZero(other)  d = Concat<axis=1>(a, b) }""")
    assert found["a"] == found["b"] == [1, "nonzero__0"]
    assert (found["c"], found["d"]) == ([1, "nonzero__1"], [1, "2*nonzero__0"])


def test_a_new_symbol_avoids_the_names_of_the_inputs():
    assert shapes("(float[nonzero__0] x) => (y) { y = NonZero(x) }")["y"] == [1, "nonzero__1"]


def test_an_initializer_that_an_input_may_override_is_not_a_constant():
    graph = "(float[6] x, int64[2] shape) => (y) <int64[2] shape = {2, 3}> { y = Reshape(x, shape) }"
    assert shapes(graph)["y"] == ["reshape__0", "reshape__1"]
    assert dims_of(onnxkit.shape_inference.infer_shapes(parse(graph)).graph.output[0].type) == [2, 3]


def test_squeezing_all_axes_is_not_guessed():
    assert shapes("(float[n, 1, 3] x) => (y) { y = Squeeze(x) }")["y"] is None


@pytest.mark.parametrize(
    ("node", "opset", "expected"),
    [
        ("Slice<starts=[1], ends=[3], axes=[2]>(x)", 9, ["n", 1, 2]),
        ("Squeeze<axes=[1]>(x)", 11, ["n", 4]),
        ("Pad<pads=[1, 0, 0, 1, 0, 2]>(x)", 10, ["n + 2", 1, 6]),
        ("Pad<paddings=[1, 0, 0, 1, 0, 2]>(x)", 1, ["n + 2", 1, 6]),
        ("Reshape<shape=[-1, 2]>(x)", 4, ["2*n", 2]),
        ("ReduceSum<axes=[2], keepdims=0>(x)", 11, ["n", 1]),
        ('Cast<to="INT32">(x)', 5, ["n", 1, 4]),
    ],
)
def test_old_versions_take_attributes_for_inputs(node, opset, expected):
    assert shapes(f"(float[n, 1, 4] x) => (y) {{ y = {node} }}", opset)["y"] == expected


@pytest.mark.parametrize("step", ["Concat<axis=0>(v{0}, v{0})", "Unsqueeze(v{0}, axes)", "Add(v{0}, x{0})"])
def test_growth_without_end_is_cut_off(step):
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(1000))
    nodes = " ".join(f"v{i + 1} = {step.format(i)}" for i in range(1000))
    found = shapes(f"(float[n] v0, {inputs}) => (v1000) <int64[1] axes = {{0}}> {{ {nodes} }}")
    assert found["v1000"] in (None, [None])
