"""Each way of storing a quantized weight, as `quant`, `diff` and `info` read it. onnxruntime is the judge."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from support.reported import model_of, normal, renamed

import onnxkit
from onnxkit import reports

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


def run(model, **feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]


def codes(dtype, *shape, seed=0):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.abs(normal(*shape, seed=1)) / 100 + np.float32(0.01)


def packed(values, bits):
    """Along the last axis, low bits first."""
    planes = (values[..., None] >> np.arange(bits) & 1).astype(np.uint8)
    return np.packbits(planes.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


def assert_reads(plain, quantized, scheme, shape):
    """`plain` has the weight `w`, with the real values of the weight `q`."""
    anonymous, new = renamed(quantized)
    for model, name in (quantized, "q"), (anonymous, new["q"]):
        for a, b in (plain, model), (model, plain):
            (change,) = reports.diff(a, b).tensors
            assert ({change.name, change.other_name}, change.dequantized) == ({"w", name}, True)
            assert change.relative_error < 1e-6
    element = scheme.split()[0]
    assert change.before == f"{element}{list(shape)}"
    report = reports.quantization(quantized)
    (tensor,) = (tensor for tensor in report.tensors if tensor.is_weight)
    assert (tensor.name, tensor.scheme, tensor.shape, tensor.node) == ("q", scheme, shape, "/m/op")
    assert report.unquantized == ()
    assert (report.modules[-1].name, report.modules[-1].quantized) == ("/m", {scheme: np.prod(shape)})
    summary = reports.summarize(quantized)
    (weight,) = (weight for weight in summary.largest if weight.name == "q")
    assert (weight.type, weight.shape, weight.elements) == (element, shape, np.prod(shape))
    cost = reports.cost(quantized, by_module=True)
    assert (cost.macs, cost.modules[0].parameters) == (reports.cost(plain).macs, summary.parameters)


USERS = {
    "MatMul": ("float[2, 6] x", "MatMul(x, w)", (6, 8), 1, 0),
    "Gemm": ("float[2, 8] x", "Gemm<transB = 1>(x, w)", (6, 8), 0, 1),
    "Conv": ("float[1, 8, 5] x", "Conv(x, w)", (6, 8, 3), 0, 1),
    "Gather": ("int64[3] x", "Gather(w, x)", (6, 8), 0, 1),
}


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("dtype", [np.int8, INT4, UINT4])
@pytest.mark.parametrize("block_size", [0, 4])
def test_dequantize_linear(user, dtype, block_size):
    port, call, shape, channels, depth = USERS[user]
    grid = [-(-size // 4) if at == depth else size for at, size in enumerate(shape)]
    grid = grid if block_size else [shape[channels]]
    stored = {"q": codes(dtype, *shape), "s": scales(*grid), "z": codes(dtype, *grid, seed=1)}
    axis = depth if block_size else channels
    widen = f"w = DequantizeLinear<axis = {axis}, block_size = {block_size}>(q, s, z)"
    real = run(model_of(f"g () => (w) {{ {widen} }}", **stored))
    plain = model_of(f'g ({port}) => (y) {{ ["/m/op"] y = {call} }}', w=real)
    quantized = model_of(f'g ({port}) => (y) {{ {widen} ["/m/op"] y = {call} }}', **stored)
    layout = "in blocks of 4" if block_size else "by channel"
    assert_reads(plain, quantized, f"{np.dtype(dtype).name} {layout}", shape)


CAST = "f = Cast<to = 1>(rows)"
PICK = "t = Gather(s, x)"
ROW_FORMS = [
    (f"{CAST} y = Mul(f, s)", (), "per tensor"),
    (f"{CAST} y = Mul(s, f)", (8,), "by channel"),
    (f"{CAST} {PICK} y = Mul(f, t)", (8, 1), "by channel"),
    (
        f"{CAST} {PICK} a = Constant<value_ints = [-1]>() u = Unsqueeze(t, a) y = Mul(f, u)",
        (8,),
        "by channel",
    ),
    (f"{CAST} {PICK} o = Gather(z, x) p = Cast<to = 1>(o) d = Sub(f, p) y = Mul(d, t)", (8, 1), "by channel"),
    (
        f"""{CAST} {PICK} a = Constant<value_ints = [0, 0, 2, 4]>() b = Constant<value_ints = [0, 0, 8]>()
        blocks = Reshape(f, a) real = Mul(blocks, t) y = Reshape(real, b)""",
        (8, 2, 1),
        "in blocks of 4",
    ),
    ("y = DequantizeLinear<axis = -1>(rows, s)", (8,), "by channel"),
    (f"{PICK} y = DequantizeLinear<axis = 2, block_size = 8>(rows, t)", (8, 1), "in blocks of 8"),
    (
        f"{PICK} o = Gather(z, x) y = DequantizeLinear<axis = -1, block_size = 3>(rows, t, o)",
        (8, 3),
        "in blocks of 3",
    ),
]


@pytest.mark.parametrize(("nodes", "grid", "layout"), ROW_FORMS)
def test_rows_that_are_gathered_first(nodes, grid, layout):
    zero_points = {"z": codes(np.int8, *grid, seed=1)} if "(z," in nodes else {}
    head = "g (int64[b, n] x) => (y)"
    body = f'["/m/op"] rows = Gather(q, x) {nodes}'
    quantized = model_of(f"{head} {{ {body} }}", q=codes(np.int8, 8, 8), s=scales(*grid), **zero_points)
    plain = model_of(f'{head} {{ ["/m/op"] y = Gather(w, x) }}', w=run(quantized, x=np.arange(8)[None])[0])
    assert_reads(plain, quantized, f"int8 {layout}", (8, 8))


def test_scales_that_other_indices_pick_are_not_the_table_s():
    nodes = f"rows = Gather(q, x) {CAST} t = Gather(s, other) y = Mul(f, t)"
    model = model_of(
        f"g (int64[n] x, int64[n] other) => (y) {{ {nodes} }}", q=codes(np.int8, 8, 8), s=scales(8, 1)
    )
    assert reports.quantization(model).tensors == ()


@pytest.mark.parametrize(
    ("widen", "shape", "grid", "layout"),
    [
        ("f = Cast<to = 1>(q) t = Cast<to = 1>(s) w = Mul(f, t)", (6, 8, 3), (6, 1, 1), "by channel"),
        (
            """t = Cast<to = 1>(s) f = DequantizeLinear<block_size = 8>(q, t)
            to = Constant<value_ints = [6, 8, 3]>() w = Reshape(f, to)""",
            (6, 24),
            (6, 3),
            "in blocks of 8",
        ),
    ],
)
def test_filters_with_float16_scales(widen, shape, grid, layout):
    stored = {"q": codes(np.int8, *shape), "s": scales(*grid).astype(np.float16)}
    text = 'g (float[1, 8, 5] x) => (y) {{ {} ["/m/op"] y = Conv(x, w) }}'
    plain = model_of(text.format(""), w=run(model_of(f"g () => (w) {{ {widen} }}", **stored)))
    assert_reads(plain, model_of(text.format(widen), **stored), f"int8 {layout}", shape)


def test_float16_behind_a_cast():
    text, real = 'g (float[2, 6] x) => (y) {{ {} ["/m/op"] y = MatMul(x, w) }}', normal(6, 8)
    half = model_of(text.format("w = Cast<to = 1>(h)"), h=real.astype(np.float16))
    result = reports.diff(model_of(text.format(""), w=real), half)
    (change,) = result.tensors
    assert (change.other_name, change.max_error) == ("h", np.abs(real - real.astype(np.float16)).max())
    assert [(node.kind, node.op_type) for node in result.nodes] == [("added", "Cast")]
    (weight,) = reports.quantization(half).unquantized
    assert (weight.type, weight.node, weight.module) == ("float16", "/m/op", "/m")


def assert_reads_matrix(call, scheme, **stored):
    head = "g (float[40, 40] x) => (float[40, 5] y)"
    quantized = model_of(f'{head} {{ ["/m/op"] y = com.microsoft.{call} }}', **stored)
    plain = model_of(f"{head} {{ y = MatMul(x, w) }}", w=run(quantized, x=np.eye(40, dtype=np.float32)))
    assert_reads(plain, quantized, scheme, (5, 40))
    return quantized


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, "float"), *((b, z) for b in (2, 4, 8) for z in ("", "packed"))]
)
def test_matmul_n_bits(bits, zero_points):
    stored = {"q": codes(np.uint8, 5, 3, 2 * bits), "s": scales(5, 3)}
    if zero_points:
        stored["z"] = normal(5, 3) + 8 if zero_points == "float" else codes(np.uint8, 5, -(-3 * bits // 8))
    call = f"MatMulNBits<K = 40, N = 5, bits = {bits}, block_size = 16>(x, {', '.join(stored)})"
    model = assert_reads_matrix(call, f"uint{bits} in blocks of 16", **stored)
    findings = len(onnxkit.check(model))
    assert reports.annotate_quantization(model) == 1
    assert len(onnxkit.check(model)) == findings


def test_matmul_n_bits_with_group_indices():
    call = 'MatMulNBits<K = 40, N = 5, bits = 4, block_size = 16>(x, q, s, "", g)'
    groups = np.random.default_rng(0).integers(0, 3, 48).astype(np.int32)
    assert_reads_matrix(call, "uint4 in blocks of 16", q=codes(np.uint8, 5, 3, 8), s=scales(5, 3), g=groups)


@pytest.mark.parametrize(("number", "name"), [(0, "fp4"), (1, "nf4")])
def test_matmul_bnb4(number, name):
    call = f"MatMulBnb4<K = 40, N = 5, block_size = 16, quant_type = {number}>(x, q, s)"
    assert_reads_matrix(call, f"{name} in blocks of 16", q=codes(np.uint8, 100), s=scales(13))


@pytest.mark.parametrize(
    ("dtype", "bits"), [(np.uint8, 2), (np.uint8, 4), (np.uint8, 8), (INT4, 4), (UINT4, 4)]
)
@pytest.mark.parametrize("rows", [(4,), (4, 3)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_block_quantized(dtype, bits, rows, has_zero_points):
    each = 8 // bits if dtype == np.uint8 else 1
    stored = {"q": codes(dtype, *rows, 48 // each), "s": scales(*rows, 3)}
    if has_zero_points:
        stored["z"] = codes(dtype, *rows, -(-3 // each), seed=1)
    call = f"GatherBlockQuantized<bits = {bits}, block_size = 16, quantize_axis = {len(rows)}>"
    operands = "q, x, s, z" if has_zero_points else "q, x, s"
    quantized = model_of(
        f'g (int64[4] x) => (y) {{ ["/m/op"] y = com.microsoft.{call}({operands}) }}', **stored
    )
    plain = model_of("g (int64[4] x) => (y) { y = Gather(w, x) }", w=run(quantized, x=np.arange(4)))
    element = "int4" if dtype == INT4 else f"uint{bits}"
    assert_reads(plain, quantized, f"{element} in blocks of 16", (*rows, 48))


@pytest.mark.parametrize("block_size", [0, 16])
def test_gather_of_float8(block_size):
    call = f"com.microsoft.GatherBlockQuantized<block_size = {block_size}>(q, x, s)"
    stored = {
        "q": normal(4, 32).astype(ml_dtypes.float8_e4m3fn),
        "s": scales(1, 2) if block_size else scales(4, 1),
    }
    quantized = model_of(f'g (int64[4] x) => (y) {{ ["/m/op"] y = {call} }}', **stored)
    plain = model_of("g (int64[4] x) => (y) { y = Gather(w, x) }", w=run(quantized, x=np.arange(4)))
    assert_reads(plain, quantized, f"float8_e4m3fn in blocks of {block_size or 32}", (4, 32))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block_size", [0, 16])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_experts(bits, block_size, has_zero_points):
    floats, stored = {}, {}
    for name, shape in ("a", (3, 128, 64)), ("b", (3, 64, 64)):
        grid = (*shape[:2], 4) if block_size else shape[:2]
        values, scale = codes(np.uint8, *shape) >> (8 - bits), scales(*grid)
        zero = (
            codes(np.uint8, *grid, seed=1) >> (8 - bits) if has_zero_points else np.full(grid, 1 << bits - 1)
        )
        blocks = values.reshape(*grid, -1).astype(np.float32)
        floats[name] = ((blocks - zero[..., None]) * scale[..., None]).reshape(shape).astype(np.float32)
        stored |= {f"q{name}": packed(values, bits), f"s{name}": scale}
        stored |= {f"z{name}": packed(zero, bits)} if has_zero_points else {}
    head, shared = (
        "g (float[5, 64] x, float[5, 3] r) => (y)",
        'activation_type = "swiglu", swiglu_fusion = 1, k = 2, normalize_routing_weights = 1',
    )
    layout = f"expert_weight_bits = {bits}" + (", block_size = 16" if block_size else "")
    operands = "x, r, qa, sa, , qb, sb" + (", , , , , za, zb" if has_zero_points else "")
    plain = model_of(f"{head} {{ y = com.microsoft.MoE<{shared}>(x, r, a, , b) }}", **floats)
    quantized = model_of(f"{head} {{ y = com.microsoft.QMoE<{shared}, {layout}>({operands}) }}", **stored)
    feed = {"x": normal(5, 64), "r": normal(5, 3)}
    expected = run(plain, **feed)
    assert np.linalg.norm(run(quantized, **feed) - expected) < 0.03 * np.linalg.norm(expected)

    changes = reports.diff(plain, quantized).tensors
    assert [(c.name, c.after) for c in changes] == [
        ("a", f"uint{bits}[3, 128, 64]"),
        ("b", f"uint{bits}[3, 64, 64]"),
    ]
    assert max(change.relative_error for change in changes) < 1e-6
    assert reports.cost(plain).macs == reports.cost(quantized).macs == 5 * 2 * (128 * 64 + 64 * 64)


def test_layouts_that_only_a_gpu_runs_follow_their_schemas():
    values, scale = codes(np.uint8, 2, 32, 32) >> 5, scales(2, 32)
    call = "com.microsoft.QMoE<expert_weight_bits = 3>(x, x, q, s)"
    three_bits = model_of(f"g (x) => (y) {{ y = {call} }}", q=packed(values, 3), s=scale)
    fp4, scale8 = normal(4, 32).astype(ml_dtypes.float4_e2m1fn), scales(4, 2).astype(ml_dtypes.float8_e4m3fn)
    nvfp4 = model_of(
        "g (x) => (y) { y = com.microsoft.MatMulBlockQuantizedFp4Weight(x, q, s, all) }",
        q=packed(fp4.view(np.uint8), 4),
        s=scale8.view(np.uint8),
        all=np.float32(3),
    )
    for model, real in (
        (three_bits, (values - 4.0) * scale[..., None]),
        (nvfp4, fp4.astype(float) * scale8.astype(float).repeat(16, 1) * 3),
    ):
        (change,) = reports.diff(model_of("g (x) => (y) { y = MatMul(x, w) }", w=real), model).tensors
        assert change.max_error < 1e-6


def test_fused_projections():
    call = (
        "com.microsoft.MatMulNBitsQkv<K = 32, Nq = 8, Nkv = 4, block_size = 32>(x, , n, q, s, , k, t, , v, t)"
    )
    stored = {name: codes(np.uint8, rows, 1, 16) for name, rows in zip("qkv", (8, 4, 4), strict=True)}
    model = model_of(
        f"g (float[3, 32] x) => (a, b, c) {{ a, b, c = {call} }}",
        **stored,
        s=scales(8),
        t=scales(4),
        n=scales(32),
    )
    assert reports.quantization(model).modules[0].quantized == {"uint4 in blocks of 32": 16 * 32}
    assert reports.cost(model).macs == 3 * 16 * 32


@pytest.mark.parametrize(("attribute", "error"), [("", 0.5), (", weight_prepacked = 1", None)])
def test_two_packed_weights_are_compared_by_their_real_values(attribute, error):
    call = f"com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 16{attribute}>(x, q, s)"
    text = f"g (x) => (y) {{ y = {call} }}"
    a, b = (
        model_of(text, q=np.full((1, 1, 8), byte, np.uint8), s=np.float32([0.5])) for byte in (0x88, 0x98)
    )
    assert [change.max_error for change in reports.diff(a, b).tensors] == [error]


@pytest.mark.parametrize(
    "attributes", ["K = 99, N = 99", "K = -1, N = -5", "K = 0, N = 1", "K = 16, N = 1, bits = 0"]
)
def test_a_layout_that_does_not_fit_is_not_decoded(attributes):
    call = f"com.microsoft.MatMulNBits<{attributes}, block_size = 16>(x, q, s)"
    model = model_of(f"g (x) => (y) {{ y = {call} }}", q=codes(np.uint8, 1, 1, 8), s=scales(1))
    assert reports.summarize(model).parameters <= 17
    assert reports.diff(model_of("g (x) => (y) { y = MatMul(x, w) }", w=normal(16, 1)), model).tensors == ()
