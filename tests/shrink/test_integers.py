"""int8 and int4, for weights and activations."""

import numpy as np
import pytest
from support.shrunk import build, error, matrices, noise, operators, run, session, shrunk

import onnxkit
from onnxkit import reports, running

LIMITS = {"int8": 0.015, "int4": 0.15}
IDS = np.array([[0, 39, -1], [5, 5, 7]])
LAYERS = {
    "MatMul": ("float[3, 40] x", "y = MatMul (x, w)", (40, 33)),
    "batched": ("float[2, 3, 40] x", "y = MatMul (x, w)", (2, 40, 33)),
    "on the left": ("float[40, 3] x", "y = MatMul (w, x)", (33, 40)),
    "transposed": ("float[3, 40] x", "t = Transpose (w)  i = Identity (t)  y = MatMul (x, i)", (33, 40)),
    "Gemm": ("float[3, 40] x", "y = Gemm <transB = 1> (x, w)", (33, 40)),
    "Conv": ("float[1, 40, 5] x", "y = Conv (x, w)", (6, 40, 3)),
    "depthwise": ("float[1, 8, 4, 4] x", "y = Conv <group = 8> (x, w)", (8, 1, 3, 3)),
    "ConvTranspose": ("float[1, 40, 5] x", "y = ConvTranspose (x, w)", (40, 6, 3)),
    "embedding": ("int64[2, 3] x", "y = Gather (w, x)", (40, 48)),
    "tied": (
        "int64[2, 3] x",
        "e = Gather (w, x)  n = Neg (e)  t = Transpose (w)  y = MatMul (n, t)",
        (40, 48),
    ),
}


def layer(name, dtype=np.float32):
    port, nodes, shape = LAYERS[name]
    dims = [int(size) for size in port[port.index("[") + 1 : port.index("]")].split(",")]
    rank = len(dims) + port.startswith("int")
    text = f"g ({port}) => (float[{', '.join('?' * rank)}] y) {{ {nodes} }}"
    model = build(
        text.replace("float", np.dtype(dtype).name.replace("32", "")), 11, w=noise(*shape).astype(dtype)
    )
    return model, {"x": IDS if port.startswith("int") else noise(*dims, seed=1).astype(dtype)}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("to", "options"),
    [
        ("int8", {}),
        ("int8", {"block_size": 16, "symmetric": True}),
        ("int8", {"runtime_operators": True}),
        ("int4", {}),
        ("int4", {"block_size": 0}),
        ("int4", {"runtime_operators": True}),
    ],
    ids=str,
)
def test_a_layer_computes_nearly_the_same_and_the_reports_read_it(name, to, options):
    model, feeds = layer(name)
    result, report = shrunk(model, to, **options)
    assert 0 < error(run(model, feeds), run(result, feeds)) < LIMITS[to]
    assert report.weights == {"w": "int8" if name == "depthwise" else to}
    assert "w" not in [tensor.name for tensor in result.graph.initializer]
    if not options.get("runtime_operators"):
        assert {node.domain for node in result.graph.node} == {""}
    (change,) = reports.diff(model, result).tensors
    assert change.dequantized and change.relative_error < LIMITS[to]
    assert reports.quantization(result).unquantized == ()


@pytest.mark.parametrize("to", LIMITS)
@pytest.mark.parametrize("name", ["MatMul", "transposed", "Gemm", "tied"])
def test_onnxruntime_makes_its_fast_kernel(name, to, tmp_path):
    model, feeds = layer(name)
    result, _ = shrunk(model, to)
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < LIMITS[to]
    assert operators(onnxkit.load(tmp_path / "o.onnx"))["MatMulNBits"] == 1


@pytest.mark.parametrize("to", LIMITS)
def test_tied_weights_stay_tied(to):
    result, _ = shrunk(layer("tied")[0], to)
    assert [list(t.dims) for t in result.graph.initializer if np.prod(t.dims) > 100] == [[40, 48]]


@pytest.mark.parametrize("to", LIMITS)
def test_a_float16_model_gets_float16_scales(to):
    model, feeds = layer("tied", np.float16)
    assert error(run(model, feeds), run(shrunk(model, to)[0], feeds)) < LIMITS[to]


@pytest.mark.parametrize("factor", [1, 1e-30, 1e30])
def test_scales_beat_plain_rounding_at_any_magnitude(factor):
    weight = noise(1024, 300) * np.float32(factor)
    weight[:, 0] = 0
    model = build("g (float[n, 1024] x) => (float[n, 300] y) { y = MatMul (x, w) }", w=weight)
    found = run(shrunk(model, "int4")[0], {"x": np.eye(1024, dtype=np.float32)})
    blocks = np.float64(weight[:, 1:]).reshape(32, 32, -1)
    steps = np.ptp(blocks, axis=1, keepdims=True) / 15
    assert error([weight], found) < 0.97 * error([blocks], [np.round(blocks / steps) * steps])
    assert not found[0][:, 0].any()


def test_weights_in_constants_branches_and_calls():
    model = build(
        """g (float[3, 32] x, bool flag) => (float[3, 32] y) {
        c = Constant <value = float[1] {0}> ()
        h = local.Layer (x, w)
        y = If (flag) <then_branch = t () => (float[3, 32] p) { p = MatMul (h, c) },
                       else_branch = e () => (float[3, 32] q) { q = MatMul (h, w) }> }
        <domain: "local", opset_import: ["": 17]> Layer (x, w) => (y) {
        t = Transpose (w)  y = MatMul (x, t) }""",
        w=noise(32, 32),
    )
    model.graph.node[0].attribute[0].t.CopyFrom(onnxkit.numpy_helper.from_array(noise(32, 32, seed=2)))
    result, _ = shrunk(model, "int4")
    assert matrices(result) == {"INT4": 2}
    for flag in (True, False):
        feeds = {"x": noise(3, 32), "flag": np.array(flag)}
        assert error(run(model, feeds), run(result, feeds)) < 0.2


@pytest.mark.parametrize("first", LIMITS)
@pytest.mark.parametrize("second", [*LIMITS, "float16"])
def test_nothing_is_quantized_twice(first, second):
    text = "g (int64[2, 3] x) => (float[2, 3, 32] y) { e = Gather (t, x)  y = MatMul (e, w) }"
    once, _ = shrunk(build(text, t=noise(40, 256), w=noise(256, 32)), first)
    twice, report = shrunk(once, second)
    assert (twice, report.weights) == (once, {})
    assert {"t_quantized", "w_quantized"} <= {name for kept in report.kept for name in kept.weights}


@pytest.mark.parametrize(
    "table", [np.cos(np.outer(range(40), 0.8 ** np.arange(32))), np.tri(40, 32) * -1e9, np.eye(40, 32) * 777]
)
def test_a_table_that_is_no_embedding_stays(table):
    model = build("g (int64[2] x) => (float[2, 32] y) { y = Gather (t, x) }", t=np.float32(table))
    assert shrunk(model, "int4")[0] == model


def test_activations_become_integer_kernels(tmp_path):
    model = build(
        """g (float[n, 4, 6, 6] x) => (float[n, 8, 1, 1] y) {
        a = Conv (x, w, bias)  r = Relu (a)  b = Conv <pads = [1, 1, 1, 1]> (r, v)  s = Add (b, r)
        p = GlobalAveragePool (s)  y = Sigmoid (p) }""",
        w=noise(8, 4, 3, 3),
        v=noise(8, 8, 3, 3),
        bias=noise(8),
    )
    result, report = shrunk(model, "int8", activations=True, inputs={"x": noise(64, 4, 6, 6)})
    feeds = {"x": noise(2, 4, 6, 6)}
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < 0.02
    fused = operators(onnxkit.load(tmp_path / "o.onnx"))
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["QuantizeLinear"]) == (2, 1, 1)
    codes = {node.output[0] for node in result.graph.node if node.op_type == "QuantizeLinear"}
    assert len(codes) == report.activations == 5
    assert codes < {annotation.tensor_name for annotation in result.graph.quantization_annotation}


@pytest.mark.parametrize(
    ("node", "port", "shape", "sums_last"),
    [
        ("MatMul", (3, 301), (301, 33), (1, 0)),
        ("MatMul", (2, 3, 40), (2, 40, 33), (0, 2, 1)),
        ("MatMul", (2, 3, 300), (2, 300, 33), (0, 2, 1)),
        ("Gemm <transB = 1>", (3, 40), (33, 40), (1, 0)),
        ("Conv", (1, 32, 5, 5), (16, 32, 3, 3), (0, 2, 3, 1)),
        ("Conv", (1, 3, 5, 5), (16, 3, 3, 3), (0, 2, 3, 1)),
        ("Conv", (1, 1, 5, 5), (16, 1, 3, 3), (0, 2, 3, 1)),
        ("Conv <group = 2>", (1, 10, 5, 5), (16, 5, 3, 3), (0, 2, 3, 1)),
        ("Conv <group = 8>", (1, 8, 5, 5), (16, 1, 3, 3), (0, 2, 3, 1)),
        ("Conv <group = 16>", (1, 16, 5, 5), (16, 1, 3, 3), None),
    ],
)
def test_integer_kernels_do_not_saturate(node, port, shape, sums_last, tmp_path):
    """Only a processor without VNNI would show it, so the codes are looked at too."""
    ports = f"(float{list(port)} x) => (float[{', '.join('?' * len(port))}] y)"
    model = build(f"g {ports} {{ a = {node} (x, w)  y = Neg (a) }}", w=noise(*shape) / 4 + 1)
    feeds = {"x": 1 - np.abs(noise(*port)) / 10}
    result, _ = shrunk(model, "int8", activations=True, inputs=feeds)
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < 0.005

    [codes] = [onnxkit.numpy_helper.to_array(t) for t in result.graph.initializer if t.name == "w_quantized"]
    if sums_last is None:
        assert codes.max() == 127
        return
    rows = codes.astype(int).transpose(sums_last)
    rows = rows.reshape(len(rows), -1) if node.startswith("Conv") else rows
    assert 126 <= np.abs(rows[..., :-1:2] + rows[..., 1::2]).max() <= 128


def test_a_layer_that_is_raised_to_int8_has_no_blocks_beside_activations(tmp_path):
    model = build("g (float[n, 128] x) => (float[n, 64] y) { y = MatMul (x, w) }", w=noise(128, 64))
    feeds = {"x": noise(16, 128)}
    result, report = shrunk(model, "int4", activations=True, inputs=feeds, block_size=32, max_error=0.03)
    assert report.weights == {"w": "int8"}
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < 0.03


def test_masks_and_sizes_are_never_quantized():
    model = build(
        """g (float[8, 8] mask, int64[8, 8] sizes, float[8, 8] x) => (float[8, 8] y) {
        f = Cast <to = 1> (sizes)  a = MatMul (mask, w)  b = MatMul (f, w)  c = MatMul (x, w)
        y = Sum (a, b, c) }""",
        w=noise(8, 8),
    )
    feeds = {"mask": np.tri(8, dtype=np.float32), "sizes": np.arange(64).reshape(8, 8), "x": noise(8, 8)}
    result, _ = shrunk(model, "int8", activations=True, inputs=feeds)
    assert [node.input[0] for node in result.graph.node if node.op_type == "QuantizeLinear"] == ["x"]


@pytest.mark.parametrize("to", LIMITS)
def test_branches_that_share_an_outer_weight_load_with_fast_kernels(to, tmp_path):
    model = build(
        """g (float[3, 40] x, bool flag) => (float[3, 33] y) {
        y = If (flag) <then_branch = t () => (float[3, 33] p) { p = MatMul (x, w) },
                       else_branch = e () => (float[3, 33] q) { n = Neg (x)  q = MatMul (n, w) }> }""",
        w=noise(40, 33),
    )
    result, _ = shrunk(model, to)
    feeds = {"x": noise(3, 40), "flag": np.array(True)}
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < LIMITS[to]
    assert operators(onnxkit.load(tmp_path / "o.onnx"))["MatMulNBits"] == 2
    (change,) = reports.diff(model, result).tensors
    assert change.dequantized and change.relative_error < LIMITS[to]
    assert reports.quantization(result).unquantized == ()
    onnxkit.editing.simplify(result)
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < LIMITS[to]


@pytest.mark.parametrize("to", LIMITS)
def test_blocks_of_zeros_add_no_noise_to_small_weights(to, tmp_path):
    weight = noise(64, 16) * np.float32(1e-8)
    weight[:32] = weight[:, 0] = 0
    model = build("g (float[3, 64] x) => (float[3, 16] y) { y = MatMul (x, w) }", w=weight)
    feeds = {"x": noise(3, 64)}
    found = session(shrunk(model, to)[0], tmp_path / "o.onnx").run(None, feeds)
    assert error(run(model, feeds), found) < LIMITS[to]


@pytest.mark.parametrize(("dead", "factor", "kernels"), [(1, 1e-9, 1), (1, 0, 1), (8, 0, 0)])
def test_the_bias_of_a_dead_channel_does_not_overflow(dead, factor, kernels, tmp_path):
    weight = noise(8, 4, 3, 3)
    weight[:dead] *= factor
    text = "g (float[2, 4, 6, 6] x) => (float[2, 8, 4, 4] y) { a = Conv (x, w, bias)  y = Neg (a) }"
    model, feeds = build(text, w=weight, bias=noise(8) + 2), {"x": noise(2, 4, 6, 6)}
    result, _ = shrunk(model, "int8", activations=True, inputs=feeds)
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < 0.02
    assert operators(onnxkit.load(tmp_path / "o.onnx"))["QLinearConv"] == kernels


def test_a_stack_of_matrices_loads_with_quantized_activations(tmp_path):
    model, feeds = layer("batched")
    result, _ = shrunk(model, "int8", activations=True, inputs=feeds)
    assert error(run(model, feeds), session(result, tmp_path / "o.onnx").run(None, feeds)) < 0.02


@pytest.mark.parametrize("options", [{}, {"activations": True}])
@pytest.mark.parametrize(("opset", "expected"), [(27, 27), (28, 27), (29, 29)])
def test_the_newest_opsets_give_a_model_that_runs(opset, expected, options):
    text = "g (float[3, 64] x) => (float[3, 64] y) { y = MatMul (x, w) }"
    model, feeds = build(text, opset=opset, ir_version=13, w=noise(64, 64)), {"x": noise(3, 64)}
    result, _ = shrunk(model, "int8", inputs=feeds, **options)
    assert result.opset_import[0].version == expected
    assert running.verify(model, result, inputs=feeds, tolerance=0.05).agree


def test_a_model_that_needs_opset_28_is_refused_with_a_way_out():
    text = """g (float[3, 64] x, int8[2] n) => (float[3, 64] y, int8[2] z)
    { y = MatMul (x, w)  z = BitShift <direction = "LEFT"> (n, n) }"""
    model = build(text, opset=28, ir_version=13, w=noise(64, 64))
    with pytest.raises(onnxkit.errors.EditError, match=r"no DequantizeLinear at opset 28.*own operators"):
        shrunk(model, "int8")
    assert shrunk(model, "int8", runtime_operators=True)[0].opset_import[0].version == 28
