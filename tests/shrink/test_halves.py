"""float16 and bfloat16."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.shrunk import build, error, matrices, noise, operators, run, shrunk, strictly

from onnxkit import TensorProto, numpy_helper, running

X = noise(3, 8, seed=1)
KEEP = np.float32([[1] * 8, [1] * 5 + [0] * 3, [0] * 8])


@pytest.mark.parametrize(("to", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_weights_are_rounded_as_numpy_does(to, dtype):
    bits = np.random.default_rng(0).integers(0, 0x46000000, 600_000, np.uint32)
    bits[::3] &= 0xFFFFF000  # ties
    weight = (bits.view(np.float32) * np.float32([1, -1] * 300_000)).reshape(600, 1000)
    result, _ = shrunk(build("g (float[1, 600] x) => (float[1, 1000] y) { y = MatMul (x, w) }", w=weight), to)
    assert numpy_helper.to_array(result.graph.initializer[0]).tobytes() == weight.astype(dtype).tobytes()


HAZARDS = {
    "mask": (
        """<float one = {1}, float lowest = {-1e38}> { hide = Sub (one, k)  m = Mul (hide, lowest)
        a = Add (h, m)  b = Add (a, m)  y = Softmax (b) }""",
        1,
    ),
    "filled mask": (
        """<float zero = {0}> { s = Shape (h)  m = ConstantOfShape <value = float[1] {-1e9}> (s)
        hide = Equal (k, zero)  a = Where (hide, m, h)  y = Softmax (a) }""",
        1,
    ),
    "layer norm": (
        """<float two = {2}, float tiny = {1e-12}> { m = ReduceMean <axes = [-1]> (h)  d = Sub (h, m)
        p = Pow (d, two)  v = ReduceMean <axes = [-1]> (p)  e = Add (v, tiny)
        r = Sqrt (e)  y = Div (d, r) }""",
        3000,
    ),
    "rms norm": (
        """{ p = Mul (h, h)  v = ReduceMean <axes = [-1]> (p)  r = Sqrt (v)  i = Reciprocal (r)
        y = Mul (h, i) }""",
        3000,
    ),
    "softmax": ("<int64[1] last = {-1}> { e = Exp (h)  s = ReduceSum (e, last)  y = Div (e, s) }", 100),
    "large factor": (
        "<float big = {1e6}> { a = Mul (h, big)  b = MatMul (a, w)  y = Div (b, big) }",
        1,
    ),
    "small divisor": ("<float tiny = {1e-9}> { a = Mul (h, tiny)  y = Div (a, tiny) }", 1),
    "angle": ("<float turns = {3001}> { a = Mul (x, turns)  s = Sin (a)  y = Add (s, h) }", 1),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_what_is_known_to_break_stays_in_float32(name):
    text, factor = HAZARDS[name]
    text = re.sub(r"(^|> )\{", r"\1{ h = MatMul (x, w) ", text, count=1)[:-1] + " z = MatMul (y, w) }"
    model = build(f"g (float[3, 8] x, float[3, 8] k) => (float[3, 8] z) {text}", w=noise(8, 8))
    result, report = shrunk(model, "float16")
    feeds = {"x": X * factor, "k": KEEP}
    assert error(run(model, feeds), strictly(result, feeds)) < 0.02
    assert matrices(result) == {"FLOAT16": 1}
    assert report.kept


def test_sizes_that_pass_through_floats_stay_exact():
    model = build(
        """g (float[n, 8] x) => (float[n, 8] y, int64[2] size) <float[2] factors = {1.001, 1}> {
        y = MatMul (x, w)  s = Shape (y)  f = Cast <to = 1> (s)  m = Mul (f, factors)
        size = Cast <to = 7> (m) }""",
        w=noise(8, 8),
    )
    assert strictly(shrunk(model, "float16")[0], {"x": noise(4099, 8)})[1].tolist() == [4103, 8]


def test_an_input_that_a_schema_fixes_stays():
    model = build(
        """g (float[1, 4, 4, 4] x) => (float[1, 4, 2, 2] y) <float[4] scales = {1, 1, 2, 2}> {
        a = Conv (x, w)  b = Resize (a, , scales)  y = Conv (b, w) }""",
        w=noise(4, 4, 3, 3),
    )
    result, _ = shrunk(model, "float16")
    feeds = {"x": noise(1, 4, 4, 4)}
    assert error(run(model, feeds), run(result, feeds)) < 0.01
    assert operators(result)["Cast"] == 2


def test_the_bits_of_a_float_stay():
    text = "g (float[3, 8] x) => (int32[3, 8] y) { h = MatMul (x, w)  y = BitCast <to = 6> (h) }"
    assert shrunk(build(text, opset=26, ir_version=13, w=noise(8, 8)), "float16")[1].casts == 2


def test_the_fewest_casts():
    """Three branches meet before one Cast, and what lies between two float32 values needs none."""
    model = build(
        """g (float[3, 8] x) => (float[3, 8] y, float[3, 8] z) {
        a = Relu (x)  b = Tanh (x)  idle = Cast <to = 1> (b)  c = Add (a, idle)
        y = MatMul (c, w)  z = Neg (x) }""",
        w=noise(8, 8),
    )
    result, report = shrunk(model, "float16")
    assert report.casts == operators(result)["Cast"] == 2


NESTED = """g (float[3, 8] x, bool flag) => (float[3, 8] y, float[?, 3, 8] all) <int64 twice = {2}> {
    a = local.Layer (x, w)
    b, all = Loop (twice, , a) <body = step (int64 i, bool go, float[3, 8] h)
            => (bool on, float[3, 8] next, float[3, 8] seen) {
        on = Identity (go)
        next = If (flag) <then_branch = t () => (float[3, 8] p) { p = local.Layer (h, w) },
                          else_branch = e () => (float[3, 8] q) { wide = MatMul (h, v)  q = Div (wide, n) }>
        seen = Neg (next) }>
    y = MatMul (b, w) }
<domain: "local", opset_import: ["": 17]> Layer (x, w) => (y) { m = MatMul (x, w)  y = Relu (m) }"""


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
@pytest.mark.parametrize("flag", [True, False])
def test_subgraphs_and_functions_need_no_casts_inside(to, flag):
    model = build(NESTED, w=noise(8, 8), v=noise(8, 8, seed=1), n=np.float32(2))
    result, _ = shrunk(model, to)
    assert matrices(result) == {to.upper(): 2}
    assert operators(result)["Cast"] == 3
    assert running.verify(model, result, {"x": X, "flag": np.array(flag)}).agree


def test_inputs_show_what_overflows_inside_a_branch_of_a_loop():
    model = build(NESTED, w=noise(8, 8), v=noise(8, 8, seed=1) * 3000, n=np.float32(3000))
    feeds = {"x": X * 1000, "flag": np.array(False)}
    assert not running.verify(model, shrunk(model, "float16")[0], feeds).agree
    result, report = shrunk(model, "float16", inputs=feeds)
    assert running.verify(model, result, feeds).agree
    assert report.error < 0.01
    assert matrices(result) == {"FLOAT16": 2}


def test_a_function_that_is_called_with_two_types_is_left_alone():
    model = build(
        """g (float[3, 8] x, int64[2] n) => (float[3, 8] y, int64[2] m) {
        h = MatMul (x, w)  y = local.Twice (h)  m = local.Twice (n) }
        <domain: "local", opset_import: ["": 17]> Twice (x) => (y) { y = Add (x, x) }""",
        w=noise(8, 8),
    )
    result, _ = shrunk(model, "float16")
    assert result.functions == model.functions
    assert running.verify(model, result).agree


CHAIN = """g (float[3, 8] x) => (float[3, 8] y) { t = Transpose (v)  h = MatMul (x, t)  y = MatMul (h, w) }"""


def test_a_kept_node_keeps_the_weight_behind_its_transpose():
    model = build(CHAIN, v=noise(8, 8, seed=1), w=noise(8, 8))
    result, report = shrunk(model, "float16", keep=["h"])
    assert report.weights == {"w": "float16"}
    assert result.graph.initializer[0] == model.graph.initializer[0]


def test_inputs_and_outputs_change_only_when_asked():
    model = build(CHAIN, v=noise(8, 8, seed=1), w=noise(8, 8))
    result, _ = shrunk(model, "float16")
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    result, report = shrunk(model, "float16", convert_io=True)
    assert result.graph.output[0].type.tensor_type.elem_type == TensorProto.FLOAT16
    assert report.casts == 0
    assert error(run(model, {"x": X}), run(result, {"x": np.float16(X)})) < 0.01


def test_bfloat16_weights_alone_run_on_a_cpu():
    model = build(CHAIN, opset=11, v=noise(8, 8, seed=1), w=noise(8, 8))
    result, _ = shrunk(model, "bfloat16", weights_only=True)
    assert matrices(result) == {"BFLOAT16": 2}
    assert error(run(model, {"x": X}), run(result, {"x": X})) < 0.01


def test_a_mask_that_is_an_input_gives_no_nan():
    model = build(
        """g (float[3, 8] x, float[3, 8] mask) => (float[3, 8] y) {
        h = MatMul (x, w)  m = Identity (mask)  a = Add (h, m)  s = Softmax (a)  y = MatMul (s, w) }""",
        w=noise(8, 8),
    )
    result, _ = shrunk(model, "float16")
    feeds = {"x": X, "mask": (1 - KEEP) * np.finfo(np.float32).min}
    assert error(run(model, feeds), strictly(result, feeds)) < 0.01
    assert matrices(result) == {"FLOAT16": 1}


@pytest.mark.parametrize(
    ("nodes", "vector", "x"),
    [
        ("h = MatMul (x, w)  y = BatchNormalization <epsilon = 1e-12> (h, v, v, v, v)", [1e-9, 1], X),
        ("h = MatMul (x, w)  a = Abs (h)  d = Add (a, v)  q = Div (h, d)  y = Exp (q)", [1e-12, 1], X * 0),
        ("h = MatMul (x, w)  d = Max (h, v)  y = Div (v, d)", [1e-12, 1], X * 0),
        ("d = Sub (x, v)  y = MatMul (d, w)", [2020, 5000], X + np.float32([2020, 5000] * 4)),
    ],
    ids=["variance", "epsilon", "least divisor", "mean of an input"],
)
def test_vectors_that_need_their_digits_stay(nodes, vector, x):
    text = f"g (float[3, 8] x) => (float[3, 8] y) {{ {nodes} }}"
    model = build(text, w=noise(8, 8), v=np.float32(vector * 4))
    result, _ = shrunk(model, "float16")
    assert error(run(model, {"x": x}), strictly(result, {"x": x})) < 0.01
    assert matrices(result) == {"FLOAT16": 1}


def test_a_loop_sums_in_float32():
    model = build(
        """g (float[3, 8] x) => (float[3, 8] y) <int64 often = {5000}> { h = MatMul (x, w)
        y = Loop (often, , h) <body = step (int64 i, bool go, float[3, 8] sum)
                => (bool on, float[3, 8] next) {
            on = Identity (go)  term = MatMul (x, w)  more = Add (sum, term)  next = Identity (more) }> }""",
        w=noise(8, 8),
    )
    assert error(run(model, {"x": X}), run(shrunk(model, "float16")[0], {"x": X})) < 0.01


def test_what_a_model_quantizes_is_not_rounded_first():
    model = build(
        """g (float[3, 8] x) => (uint8[3, 8] y) { t = Transpose (x)  h = MatMul (x, t)  a = MatMul (h, x)
        b = Add (a, bias)  y, scale, zero = DynamicQuantizeLinear (b) }""",
        bias=noise(8),
    )
    assert shrunk(model, "float16")[0] == model


def test_the_mask_of_an_attention_node_stays_and_the_next_layer_does_not():
    model = build(
        """g (float[1, 1, 3, 8] x, float[3, 3] mask) => (float[1, 1, 3, 8] y) {
        q = MatMul (x, w)  a = Attention (q, q, q, mask)  y = MatMul (a, w) }""",
        opset=23,
        ir_version=11,
        w=noise(8, 8),
    )
    result, report = shrunk(model, "float16")
    feeds = {"x": X[None, None], "mask": np.float32(1 - np.tri(3, k=-1)) * -1e9}
    assert error(run(model, feeds), run(result, feeds)) < 0.01
    assert [kept.nodes for kept in report.kept] == [("a",)]


def test_a_function_of_the_standard_with_float32_constants_stays():
    model = build(
        """g (float[3, 8] x) => (float[3, 8] y) {
        h = MatMul (x, w)  n = MeanVarianceNormalization <axes = [1]> (h)  y = MatMul (n, w) }""",
        w=noise(8, 8),
    )
    assert error(run(model, {"x": X}), run(shrunk(model, "float16")[0], {"x": X})) < 0.01


@pytest.mark.parametrize(
    "node",
    [
        "Bernoulli (h)",
        "RandomNormalLike (h)",
        "GlobalLpPool (h)",
        "RoiAlign (h, box, first)",
        "MaxRoiPool <pooled_shape = [1, 1]> (h, numbered)",
    ],
)
def test_bfloat16_does_not_go_to_an_opset_where_onnxruntime_lacks_an_operator(node):
    model = build(
        f"""g (float[1, 8, 4, 4] x) => (float[?, ?, ?, ?] y)
        <float[1, 4] box = {{0, 0, 2, 2}}, float[1, 5] numbered = {{0, 0, 0, 2, 2}}, int64[1] first = {{0}}>
        {{ c = Conv (x, w)  h = Relu (c)  y = {node} }}""",
        w=noise(8, 8, 3, 3),
    )
    result, _ = shrunk(model, "bfloat16")
    assert result.opset_import[0].version == 17
    assert {t.name: t.data_type for t in result.graph.initializer if len(t.dims) == 4}.popitem()[1] == 16
    feeds = {"x": noise(1, 8, 4, 4)}
    assert run(result, feeds)[0].shape == run(model, feeds)[0].shape
