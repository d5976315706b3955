"""Each rule where it applies, and on the near misses on which such rules have gone wrong."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
from support.edits import assert_same, assert_valid, names, op_types, parse, refused, run, shape

import onnxkit
from onnxkit import editing, numpy_helper
from onnxkit._editing.simplify import RULES

END = 2**63 - 1


def noise(*dims, low=-1.0):
    return np.random.default_rng(dims).uniform(low, 1, dims).astype(np.float32)


def feeds_for(model, size):
    feeds = {}
    for entry in model.graph.input:
        dims = [
            dim.dim_value if dim.HasField("dim_value") else size for dim in entry.type.tensor_type.shape.dim
        ]
        dtype = onnxkit.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type)
        feeds[entry.name] = np.asarray(noise(*dims) > 0 if dtype.kind == "b" else noise(*dims) * 3, dtype)
    return feeds


def simplified(text, opset=18, ir_version=10, sizes=(3, 1), options=None, **weights):
    """The result, once onnxruntime has found it the same."""
    model = parse(f"g {text}", opset, ir_version)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items()
    )
    original = copy.copy(model)
    editing.simplify(model, **options or {})
    assert_valid(model)
    assert editing.simplify(copy.copy(model), **options or {}).rules == {}
    for size in sizes:
        feeds = feeds_for(original, size)
        assert_same(run(model, feeds), run(original, feeds))
    return model


def left(text, *args, **kwargs):
    return " ".join(op_types(simplified(text, *args, **kwargs).graph))


VECTOR = "(float[n, 4] x) => (float[?, ?] y)"
CONSTANTS = f"""<float zero = {{0}}, float one = {{1}}, float two = {{2}}, int64 i0 = {{0}}, int64 i1 = {{1}},
    int64[1] v0 = {{0}}, int64[1] v1 = {{1}}, int64[1] v2 = {{2}}, int64[1] v3 = {{3}}, int64[1] v4 = {{4}},
    int64[1] back = {{-1}}, int64[1] end = {{{END}}},
        int64[1] start = {{{-END}}}, bool yes = {{1}}, bool no = {{0}},
    float[2, 1] wide = {{2, 3}}>"""

CASES = {
    # Idle nodes
    "identities": ("a = Identity(x) b = Concat <axis = 0> (a) c = Max(b) y = Relu(c)", "Relu"),
    "dropout": ("a = Dropout(x, zero, no) y = Relu(a)", "Relu"),
    "dropout that may train": ("a = Dropout(x, zero, yes) y = Relu(a)", "Dropout Relu"),
    "dropout with its mask": ("a, m = Dropout(x) y = Where(m, a, two)", "Dropout Where"),
    "units": ("a = Mul(one, x) b = Sub(a, zero) c = Div(b, one) d = Pow(c, one) y = Relu(d)", "Relu"),
    "units on the wrong side": ("a = Sub(zero, x) b = Div(one, a) y = Pow(one, b)", "Sub Div Pow"),
    "times zero keeps NaN": ("a = Sqrt(x) y = Mul(a, zero)", "Sqrt Mul"),
    "plus zero has a sign": ("a = Mul(x, zero) b = Add(a, zero) y = Div(one, b)", "Mul Add Div"),
    "a sign that is handed on": (
        "a = Mul(x, zero) b = Add(a, zero) c = Neg(b) y = Div(one, c)",
        "Mul Add Neg Div",
    ),
    "a sign in a power": ("a = Mul(x, zero) b = Add(a, zero) m = Neg(one) y = Pow(b, m)", "Mul Add Pow"),
    "no sign in a square": ("a = Add(x, zero) y = Pow(a, two)", "Pow"),
    "full slice": ("a = Slice(x, v0, end, v0) y = Relu(a)", "Relu"),
    "reversal": ("y = Slice(x, back, start, v0, back)", "Slice"),
    "every other": ("y = Slice(x, v0, end, v0, v2)", "Slice"),
    "a slice that may be short": ("y = Slice(x, v0, v2, v0)", "Slice"),
    "a pad that shifts": ("p = Concat <axis = 0> (v0, v1, v0, back) y = Pad(x, p)", "Pad"),
    "empty part": ("e = Slice(x, v0, v0, v1) a = Concat <axis = 1> (e, x) y = Relu(a)", "Relu"),
    "decided where": ("a = Neg(x) b = Where(no, a, x) y = Relu(b)", "Relu"),
    "cast like": ("a = CastLike(i1, x) y = Add(x, a)", "Add"),
    # Chains
    "transposes": ("a = Transpose(x) b = Transpose <perm = [1, 0]> (a) y = Relu(b)", "Relu"),
    "squeezed back": (
        "a = Unsqueeze(x, back) b = Unsqueeze(a, v0) c = Squeeze(b, v3) d = Squeeze(c, v0) y = Relu(d)",
        "Relu",
    ),
    "slices on two axes": ("a = Slice(x, v1, end, v0) y = Slice(a, v0, back, back)", "Slice"),
    "slices on one axis": ("a = Slice(x, v1, v4, v1) y = Slice(a, v1, end, back)", "Slice"),
    "slices with a step": ("a = Slice(x, v0, v4, v1, v2) y = Slice(a, v1, end, v1)", "Slice Slice"),
    "slices from the end": ("a = Slice(x, v0, v2, v0) y = Slice(a, back, end, v0)", "Slice Slice"),
    "lossless casts": ("a = Cast <to = 11> (x) b = Cast <to = 1> (a) y = Relu(b)", "Relu"),
    "lossy casts": ("a = Cast <to = 10> (x) b = Cast <to = 1> (a) y = Relu(b)", "Cast Cast Relu"),
    "concats": ("a = Concat <axis = -1> (x, x) y = Concat <axis = 1> (a, x)", "Concat"),
    "concats across": ("a = Concat <axis = 0> (x, x) y = Concat <axis = 1> (a, a)", "Concat Concat"),
    "opposites": ("a = Neg(x) b = Neg(a) c = Relu(b) y = Relu(c)", "Relu"),
    "not where": ("a = Less(x, one) b = Not(a) y = Where(b, x, two)", "Less Where"),
    "sequence": ("a = Neg(x) s = SequenceConstruct(x, a) y = SequenceAt(s, i1)", "Neg"),
    "appends": (
        "e = SequenceEmpty() a = SequenceInsert(e, x) n = Neg(x) b = SequenceInsert(a, n)"
        " y = ConcatFromSequence <axis = 0> (b)",
        "Neg Concat",
    ),
    "an insertion in front": (
        "a = SequenceConstruct(x) n = Neg(x) b = SequenceInsert(a, n, i0) y = SequenceAt(b, i0)",
        "SequenceConstruct Neg SequenceInsert SequenceAt",
    ),
    "unequal chunks": (
        "k = Squeeze(v3) s = SplitToSequence <axis = 1> (x, k) a = SequenceAt(s, i0) b = SequenceAt(s, i1)"
        " y = Mul(a, b)",
        "Split Mul",
    ),
    "columns": (
        "s = SplitToSequence <axis = -1, keepdims = 0> (x) a = SequenceAt(s, i1) y = Mul(a, wide)",
        "Split Squeeze Mul",
    ),
    "any number of rows": ("s = SplitToSequence(x) y = SequenceAt(s, i0)", "SplitToSequence SequenceAt"),
    "split and joined": (
        "a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = -1> (a, b)",
        "Identity",
    ),
    "split and swapped": (
        "a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 1> (b, a)",
        "Split Concat",
    ),
    "split and stacked": (
        "a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 0> (a, b)",
        "Split Concat",
    ),
    "kept axis": ("a = ReduceMax <keepdims = 0> (x, v1) y = Unsqueeze(a, back)", "ReduceMax"),
    "another axis": ("a = ReduceMax <keepdims = 0> (x, v1) y = Unsqueeze(a, v0)", "ReduceMax Unsqueeze"),
    # Duplicates
    "either order": ("a = Add(x, two) b = Add(two, x) y = Mul(a, b)", "Add Mul"),
    "one order": ("a = Sub(x, two) b = Sub(two, x) y = Mul(a, b)", "Sub Sub Mul"),
    "other attributes": ("a = Softmax <axis = 0> (x) b = Softmax(x) y = Mul(a, b)", "Softmax Softmax Mul"),
    "other signs of zero": (
        "m = Neg(zero) a = Mul(x, m) b = Mul(x, zero) c = Div(one, a) d = Div(one, b) y = Max(c, d)",
        "Mul Mul Div Div Max",
    ),
    # Constants
    "rounded": ("a = Log(two) y = Mul(x, a)", "Mul"),
    "rounded before a step": ("a = Log(two) b = Div(x, a) y = Floor(b)", "Log Div Floor"),
    "exact before a step": ("a = Pow(two, two) b = Div(x, a) y = Floor(b)", "Div Floor"),
    "no integer": (
        "a = Div(one, zero) b = Cast <to = 6> (a) c = Cast <to = 1> (b) y = Min(x, c)",
        "Cast Cast Min",
    ),
    "division towards zero": ("a = Div(back, v2) b = Cast <to = 1> (a) c = Add(x, b) y = Relu(c)", "Relu"),
    # Sizes
    "computed target": (
        "s = Shape(x) n = Gather(s, v0) t = Concat <axis = 0> (n, v2, v2)"
        " a = Reshape(x, t) y = ReduceMax <keepdims = 0> (a, back)",
        "Reshape ReduceMax",
    ),
    "moved size": (
        "s = Shape(x) n = Gather(s, v0) t = Concat <axis = 0> (v4, n) y = Reshape(x, t)",
        "Reshape",
    ),
    "slice to the end": ("s = Shape(x) n = Gather(s, v0) y = Slice(x, v1, n, v0)", "Slice"),
    "size of a dead tensor": ("a = Tanh(x) s = Shape(a) y = ConstantOfShape(s)", "Shape ConstantOfShape"),
    "broadcast anyway": ("s = Shape(x) a = Expand(two, s) y = Mul(x, a)", "Mul"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_left(case):
    body, expected = CASES[case]
    assert left(f"{VECTOR} {CONSTANTS} {{ {body} }}") == expected


def test_a_unit_that_broadcasts_stays():
    text = "(float[n, 1] x) => (float[?, ?] y) { y = Mul(x, w) }"
    assert left(text, w=np.ones(4, np.float32)) == "Mul"


def test_reshapes_that_share_a_target_with_minus_one_each_keep_their_own_result():
    text = """(float[2, 6] x, float[4, 6] z) => (float[?, ?] p, float[?, ?] q)
        <int64[1] flat = {-1}, int64[2] t = {-1, 3}> {
        a = Reshape(x, flat) p = Reshape(a, t) b = Reshape(z, flat) q = Reshape(b, t) }"""
    assert left(text) == "Reshape Reshape"


def test_a_zero_in_a_target_copies_from_the_tensor_before_it():
    text = """(float[a, b, 4] x) => (float[?, ?] y) <int64[2] first = {-1, 4}, int64[3] t = {0, 2, 2},
        int64[1] last = {2}> { r = Reshape(x, first) s = Reshape(r, t)
        y = ReduceMax <keepdims = 0> (s, last) }"""
    assert left(text) == "Reshape ReduceMax"


def test_a_target_stays_computed_where_minus_one_would_fail_on_an_empty_tensor():
    text = """(float[b, 4, s] x) => (float[?, ?, ?, ?] y) <int64[2] parts = {2, 2}> {
        b = Shape <end = 1> (x) s = Shape <start = 2> (x) t = Concat <axis = 0> (b, parts, s)
        y = Reshape <allowzero = 1> (x, t) }"""
    assert left(text, sizes=(0, 2)) == "Shape Shape Concat Reshape"
    assert left(text, options={"assume": ["b >= 1"]}) == "Reshape"


IMAGE = "(float[n, 4, 5, 5] x) => (float[?, ?, ?, ?] y)"
NORM = {name: noise(4, low=0.5) + index for index, name in enumerate(["scale", "shift", "mean", "variance"])}


@pytest.mark.parametrize("layer", ["Conv <group = 2>", "ConvTranspose <group = 2>"])
def test_norms_scales_and_biases_go_into_a_convolution(layer):
    text = f"""{IMAGE} {{ [layer] a = {layer} (x, w)
        b = BatchNormalization <epsilon = 0.5> (a, scale, shift, mean, variance)
        c = Div(b, k) y = Sub(c, k) }}"""
    model = simplified(text, w=noise(4, 2, 2, 2), k=noise(4, 1, 1, low=0.5), **NORM)
    assert names(model.graph.node) == ["layer"]


@pytest.mark.parametrize("dims", [(4,), (4, 1), (1, 1, 4, 1, 1)], ids=["columns", "rows", "rank"])
def test_a_bias_that_is_not_by_channel_stays(dims):
    rank = ", ".join("?" * max(4, len(dims)))
    text = f"(float[n, 4, 5, 5] x) => (float[{rank}] y) {{ a = Conv(x, w) y = Add(a, k) }}"
    assert left(text, w=noise(4, 4, 2, 2), k=noise(*dims)) == "Conv Add"


def test_a_norm_makes_a_gemm_of_a_product_of_matrices():
    text = f"{VECTOR} {{ a = MatMul(x, w) y = BatchNormalization(a, scale, shift, mean, variance) }}"
    assert left(text, w=noise(4, 4), **NORM) == "Gemm"


def test_a_norm_takes_in_what_is_by_channel():
    text = """(float[n, 4, 4] x) => (float[?, ?, ?] y) {
        a = BatchNormalization(x, scale, shift, mean, variance) b = Mul(a, k) c = Add(k, b)
        y = Mul(c, mean) }"""
    assert left(text, k=noise(4, 1), **NORM) == "BatchNormalization Mul"


@pytest.mark.parametrize(
    ("body", "k", "expected"),
    [
        ("a = MatMul(x, w) y = Mul(a, k)", 0.5, "MatMul"),
        ("a = MatMul(x, w) y = Mul(a, k)", 1e-4, "MatMul Mul"),
        ("a = LayerNormalization(x, row) y = Mul(a, k)", 0.5, "LayerNormalization"),
        ("a = LayerNormalization(x, row) y = Mul(a, k)", 1e-4, "LayerNormalization Mul"),
        ("a = Mul(k, k) b = Div(a, k) y = Mul(x, b)", 3, "Mul"),
        ("a = Mul(k, k) b = Div(a, k) y = Mul(x, b)", 300, "Mul Div Mul"),
        ("a = Reciprocal(k) b = Mul(x, a) y = Floor(b)", 4, "Mul Floor"),
        ("a = Reciprocal(k) b = Mul(x, a) y = Floor(b)", 3, "Reciprocal Mul Floor"),
    ],
)
def test_float16_is_kept_within_its_range(body, k, expected):
    weight = np.float16(noise(4, 4, low=0.5) / 128)
    text = f"(float16[n, 4] x) => (float16[?, ?] y) {{ {body} }}"
    assert left(text, w=weight, row=weight[0], k=np.float16(k)) == expected


def test_a_weight_norm_is_folded():
    text = f"{VECTOR} {CONSTANTS} {{ n = ReduceL2(w, v0) u = Div(w, n) y = MatMul(x, u) }}"
    assert left(text, w=noise(4, 3)) == "MatMul"


def test_a_norm_in_training_stays():
    text = f"""{IMAGE} {{ a = Conv(x, w)
        y, m, v = BatchNormalization <training_mode = 1> (a, scale, shift, mean, variance) }}"""
    assert left(text, w=noise(4, 4, 2, 2), **NORM) == "Conv BatchNormalization"


def test_a_large_shared_weight_is_not_stored_twice():
    text = """(float[n, 200] x, int64[1] i) => (float[?, ?] y, float[?, ?] e, float[?, ?] z)
        <float two = {2}> {
        t = Transpose(w) y = MatMul(x, t) e = Gather(w, i) a = MatMul(x, w) z = Mul(a, two) }"""
    assert left(text, w=noise(200, 200)) == "Transpose MatMul Gather MatMul Mul"


def test_the_parts_of_one_weight_are_folded_together():
    text = f"""(float[n, 200] x) => (float[?, ?] y) {CONSTANTS} {{ half = Constant <value_ints = [100]> ()
        p = Slice(w, v0, half, v1) q = Slice(w, half, end, v1) a = MatMul(x, p) b = MatMul(x, q)
        y = Mul(a, b) }}"""
    assert left(text, w=noise(200, 200)) == "MatMul MatMul Mul"


def test_equal_weights_are_stored_once_and_nearly_equal_ones_are_not():
    text = "(float[n, 400] x) => (float[?, ?] y) { a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w) }"
    weight, other = noise(400, 400) / 10, noise(400, 400) / 10
    other[123, 7] += 1
    model = simplified(text, u=weight, v=weight, w=other)
    assert names(model.graph.initializer) == ["u", "w"]


def test_equal_weights_are_found_among_others_that_start_alike():
    first, second = np.zeros((2, 2000, 4), np.float32)
    first[100], second[100] = 1, 2
    text = "(float[4] x) => (float[?, ?] y) { a = Add(x, p) b = Mul(a, q) c = Sub(b, r) y = Max(c, s) }"
    assert names(simplified(text, p=first, q=second, r=first, s=second).graph.initializer) == ["p", "q"]


def test_a_matrix_product_with_a_bias_becomes_a_gemm_in_either_order():
    text = f"{VECTOR} {{ a = MatMul(x, w) b = Add(k, a) c = Mul(b, k) y = Add(c, k) }}"
    assert left(text, w=noise(4, 3), k=noise(3)) == "Gemm"


def test_a_gemm_keeps_its_factors():
    text = """(float[4, n] x) => (float[?, ?] y) { t = Transpose(x)
        a = Gemm <alpha = 0.5, beta = 3.0, transB = 1> (t, w, k) b = Mul(a, k) y = Add(b, k) }"""
    assert left(text, w=noise(3, 4), k=noise(3)) == "Gemm"


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ("Conv <pads = [1, 0, 0, 1]> (p, w)", "Conv"),
        ("AveragePool <kernel_shape = [2, 2]> (p)", "AveragePool"),
        ("AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (p)", "Pad AveragePool"),
        ("AveragePool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (p)", "Pad AveragePool"),
        ("MaxPool <kernel_shape = [2, 2]> (p)", "Pad MaxPool"),
    ],
)
def test_pads(layer, expected):
    text = f"{IMAGE} {{ p = Pad(x, ring) y = {layer} }}"
    assert left(text, ring=np.int64([0, 0, 1, 1] * 2), w=noise(2, 4, 2, 2)) == expected


def test_a_pad_stays_before_a_pool_whose_input_may_be_empty():
    text = """(float[1, 1, n] x) => (float[?, ?, ?] y) {
        p = Pad(x, ring) y = AveragePool <kernel_shape = [2]> (p) }"""
    assert left(text, sizes=(0, 2), ring=np.int64([0, 0, 1] * 2)) == "Pad AveragePool"


def norm_text(centre, axes="back"):
    return f"""{VECTOR} {CONSTANTS} {{ {centre} p = Pow(d, two) v = ReduceMean(p, {axes}) e = Add(v, one)
        r = Sqrt(e) i = Reciprocal(r) q = Mul(d, i) s = Mul(k, q) y = Add(s, k) }}"""


@pytest.mark.parametrize(
    ("text", "opset", "expected"),
    [
        (norm_text("m = ReduceMean(x, v1) d = Sub(x, m)"), 18, "LayerNormalization"),
        (norm_text("d = Neg(x)"), 23, "Neg RMSNormalization Add"),
        (norm_text("d = Neg(x)"), 18, "Neg Pow ReduceMean Add Sqrt Div Mul Add"),
        (norm_text("m = ReduceMean(x, v0) d = Sub(x, m)"), 23, "ReduceMean Sub RMSNormalization Add"),
        (norm_text("d = Neg(x)", "v0"), 23, "Neg Pow ReduceMean Add Sqrt Div Mul Add"),
    ],
    ids=["layer", "rms", "too old", "centred otherwise", "other axis"],
)
def test_norms(text, opset, expected):
    assert left(text, opset, k=noise(4)) == expected


def test_a_norm_that_stays_spelt_out_keeps_the_scale_by_which_a_runtime_knows_it():
    text = norm_text("d = Neg(x)")
    assert left(text, 18, k=np.ones(4, np.float32)) == "Neg Pow ReduceMean Add Sqrt Div Mul Add"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, half) y = Mul(d, c)", "Gelu"),
        (
            "a = Div(x, three) b = Erf(a) c = Add(b, one) d = Mul(x, half) y = Mul(d, c)",
            "Div Erf Add Mul Mul",
        ),
        (
            "a = Pow(x, three) b = Mul(a, k) c = Add(x, b) d = Mul(c, pi) e = Tanh(d) f = Add(e, one)"
            " g = Mul(x, f) y = Mul(g, half)",
            "Gelu",
        ),
        ("a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)", "HardSwish"),
        ("a = HardSigmoid(x) y = Mul(x, a)", "HardSigmoid Mul"),
        ("a = Softplus(x) b = Tanh(a) y = Mul(b, x)", "Mish"),
    ],
)
def test_activations(body, expected):
    numbers = {"zero": 0, "half": 0.5, "one": 1, "three": 3, "six": 6, "root": 2**0.5, "k": 0.044715}
    weights = {name: np.float32(value) for name, value in (numbers | {"pi": (2 / np.pi) ** 0.5}).items()}
    assert left(f"{VECTOR} {{ {body} }}", 21, **weights) == expected


def test_a_known_branch_is_lifted_with_its_weights_and_names():
    text = f"""{VECTOR} {CONSTANTS} {{ s = Shape <start = 1> (x) c = Equal(s, v4) [same] n = Neg(x)
        i = If(c) <then_branch = t () => (float[?, ?] y) <float two = {{5}}> {{
        [same] later = Mul(n, two) [kept] y = Tanh(later) }},
                   else_branch = e () => (float[?, ?] q) {{ q = Identity(x) }}>
        [last] later = Mul(i, two) [out] y = Sin(later) }}"""
    assert names(simplified(text).graph.node) == ["same", "same_2", "kept", "last", "out"]


SAME_SHAPE = "s = Shape <end = 1> (x) r = Abs(s) t = Concat <axis = 0> (r, v4) u = Reshape(x, t)"
EITHER = """y = If(c) <then_branch = a () => (float[?, ?] p) {{ q = Identity(x) p = Relu(q) }},
    else_branch = b () => (float[?, ?] e) {{ {} e = MatMul(u, misfit) }}>"""
NEVER_RUN = {
    "from outside": f"{{ {SAME_SHAPE} {EITHER.format('')} }}",
    "from inside": f"{{ {EITHER.format(SAME_SHAPE)} }}",
    "through a function": f"""{{ u = local.same(x, v4) {EITHER.format("")} }}
        function same (x, v4) => (u) {{ {SAME_SHAPE} }}""",
    "in a loop": f"""{{ {SAME_SHAPE} stop = Not(c)
        y = Loop(, stop, x) <body = b (int64 i, bool go, float[?, ?] p) => (bool on, float[?, ?] e)
        {{ on = Not(go) e = MatMul(u, misfit) }}> }}""",
}


@pytest.mark.parametrize("case", NEVER_RUN)
def test_a_subgraph_that_cannot_run_is_not_laid_bare(case):
    heading = "g (float[n, 4] x, bool c) => (float[?, ?] y) <int64[1] v4 = {4}, float[1, 1] misfit = {1}>"
    model = parse(heading + NEVER_RUN[case])
    feeds = {"x": noise(3, 4), "c": np.array(True)}
    expected = run(model, feeds)
    report = editing.simplify(model)
    assert_same(run(model, feeds), expected)
    assert "Identity" not in report.operators_after
    assert editing.simplify(model).rules == {}


def test_a_faulty_branch_that_is_known_not_to_run_holds_nothing_back():
    heading = (
        "g (float[n, 4] x) => (float[?, ?] y) <int64[1] v4 = {4}, float[1, 1] misfit = {1}, bool c = {1}>"
    )
    model = parse(heading + NEVER_RUN["from outside"])
    assert editing.simplify(model).operators_after == {"Relu": 1}


def test_branches_do_not_compute_what_nothing_reads():
    model = simplified("""(float[n, 4] x, bool c) => (float[?, ?] y) { m = Tanh(x) unread, y = If(c) <
        then_branch = t () => (float[?, ?] a, float[?, ?] b) { a = Neg(m) b = Sin(x) },
        else_branch = e () => (float[?, ?] a, float[?, ?] b) { a = Abs(x) b = Cos(a) }> }""")
    (node,) = model.graph.node
    assert [op_types(attribute.g) for attribute in node.attribute] == [["Sin"], ["Abs", "Cos"]]


def test_functions_are_simplified_for_all_their_calls():
    text = """(float[n, 4] x, float[n, 2] z) => (float[?, ?] p, float[?, ?] q) {
        p = local.f <slope = 0.5> (x) q = local.f <slope = 0.1> (z) }
        function f <slope> (a) => (b) { same = Cast <to = 1> (a) s = Shape <start = 1> (same)
        w = Cast <to = 1> (s)
            u = LeakyRelu <alpha: float = @slope> (same) v = LeakyRelu(same) m = Mul(u, w) b = Add(m, v) }
        function unused (a) => (b) { b = Neg(a) }"""
    (function,) = simplified(text).functions
    assert op_types(function) == ["Shape", "Cast", "LeakyRelu", "LeakyRelu", "Mul", "Add"]


def test_a_loop_body_is_not_fitted_to_its_first_round():
    text = f"""{VECTOR} {CONSTANTS} {{ three = Squeeze(v3)
        y = Loop(three, yes, x) <body = b (int64 i, bool c, float[?, 4] v) => (bool d, float[?, 4] w) {{
            d = Identity(c) s = Shape(v) k = ConstantOfShape <value = float[1] {{2}}> (s)
        w = Concat <axis = 0> (v, k) }}> }}"""
    assert left(text) == "Loop"


def test_unknown_operators_stay_as_they_are():
    model = parse(f"""g {VECTOR} {CONSTANTS} {{ a = local.Identity(x) b = local.Identity(x) k = local.Neg(two)
        unread = local.Print(x) c = Identity(a) y = Sum(c, b, k) }}""")
    editing.simplify(model)
    assert op_types(model.graph) == ["Identity", "Identity", "Neg", "Print", "Sum"]


def test_an_old_model_keeps_its_version():
    text = """(float[n, 2] x, float[2, 2] w) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
        t = Transpose(w) y = MatMul(x, t) }"""
    model = parse(f"g {text}", 9, 3)
    expected = run(model, {"x": noise(3, 2)})
    editing.simplify(model)
    assert (model.ir_version, op_types(model.graph), names(model.graph.input)) == (3, ["MatMul"], ["x", "t"])
    assert_same(run(model, {"x": noise(3, 2)}), expected)


def test_an_old_opset_gets_no_constant_node_of_integers():
    text = """(float[3, 4, 2] x, bool c) => (float[?, ?] y, int64[3] s) { s = Shape(x) y = If(c) <
        then_branch = t () => (float[?, ?] a) { u = Unsqueeze <axes = [0]> (x) a = Flatten <axis = 2> (u) },
        else_branch = e () => (float[?, ?] a) { a = Flatten(x) }> }"""
    model = parse(f"g {text}", 8, 3)
    feeds = feeds_for(model, 3)
    expected = run(model, feeds)
    assert editing.simplify(model).rules["merge-reshapes"] == 1
    assert_valid(model)
    assert_same(run(model, feeds), expected)


def test_a_product_that_broadcasts_by_attributes_stays():
    text = """g (float[2, 3, 4] x, float[3] s) => (float[2, 3, 4] y) {
        r = Sqrt(s) i = Reciprocal(r) y = Mul <broadcast = 1, axis = 1> (x, i) }"""
    assert editing.simplify(parse(text, 6, 3)).nodes_after == 3


def test_stale_declarations_are_not_believed_and_go():
    model = simplified(
        "(float[n, 4] x) => (int64[2] y, float[n, 4] r) <float[1, 4] a>"
        "{ a = Relu(x) y = Shape(a) r = Neg(a) }"
    )
    assert not model.graph.value_info
    assert shape(model, "r") == ["n", 4]


def test_weights_that_were_not_loaded_are_left_alone(tmp_path):
    model = parse(f"g {VECTOR} {{ t = Transpose(w) y = MatMul(x, t) }}")
    model.graph.initializer.append(numpy_helper.from_array(noise(400, 4), "w"))
    onnxkit.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    assert editing.simplify(onnxkit.load(tmp_path / "m.onnx", load_external_data=False)).nodes_after == 2


def test_rules_can_be_skipped():
    text = f"{VECTOR} {{ a = Identity(x) b = Transpose(a) y = Transpose(b) }}"
    assert left(text, options={"skip": ["merge-transposes"]}) == "Transpose Transpose"
    model = parse(f"g {text}")
    with refused(model, 'no rule "merge-transpose". Did you mean "merge-transposes"'):
        editing.simplify(model, skip=["merge-transpose"])


def test_a_model_without_a_meaning_is_refused():
    model = parse(f"g {VECTOR} {{ a = Identity(x) y = Add(a, missing) }}")
    with refused(model, r'graph.node\[1\].*"missing"'):
        editing.simplify(model)


def test_the_manual_lists_every_rule():
    page = (Path(__file__).parents[2] / "docs/simplify-a-model.md").read_text("utf-8")
    assert re.findall(r"^\| `([a-z][a-z-]+)` \|", page, re.MULTILINE) == list(RULES)
