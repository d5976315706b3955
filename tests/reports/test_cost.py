import numpy as np
import onnx
import onnxruntime
import pytest
from support.reported import QUANTIZED_FORMS, classifier, json_of, model_of, normal

import onnxkit
from onnxkit import reports
from onnxkit.errors import InferenceError

# Three convolutions and a linear layer: outputs times the inputs of each.
CLASSIFIER = 16 * 32 * 32 * 27 + 32 * 16 * 16 * 144 + 32 * 8 * 8 * 288 + 10 * 32
MINILM_SIZES = ("--dim", "batch_size=1", "--dim", "sequence_length=128")


def cost_of(inputs, nodes, opset=21, functions="", dims=None):
    model = model_of(f"g ({inputs}) => (y) {{ {nodes} }} {functions}", opset)
    return reports.cost(model, dims)


@pytest.mark.parametrize("name", ["minilm", "minilm_int8"])
def test_minilm(cli, request, name):
    path = request.getfixturevalue(name)
    report = json_of(cli("info", path, *MINILM_SIZES, "--json"))
    assert (report["macs"], report["uncounted"], report["unsized"]) == (1_434_451_968, [], [])
    symbolic = json_of(cli("info", path, "--json"))
    assert (symbolic["macs"], symbolic["peak_activation_bytes"]) == (None, None)
    assert symbolic["free_symbols"] == ["batch_size", "sequence_length"]
    per_token = 6 * (4 * 384 * 384 + 2 * 384 * 1536 + 2 * 7 * 384)
    assert eval(symbolic["macs_formula"], {"batch_size": 3, "sequence_length": 7}) == 3 * 7 * per_token


def test_piper_agrees_with_the_shapes_of_a_run(piper):
    model = onnx.load(piper)
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "ConvTranspose", "MatMul")]
    weights = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    names = list({name for node in nodes for name in (*node.input[:2], *node.output)} - weights.keys())
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    feed = {
        "input": np.ones((1, 9), np.int64),
        "input_lengths": np.array([9]),
        "scales": np.float32([0, 1, 0]),
    }
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(names, feed)
    shapes = weights | {name: result.shape for name, result in zip(names, results, strict=True)}
    expected = 0
    for node in nodes:
        x, w, y = (shapes[name] for name in (*node.input[:2], node.output[0]))
        each = x[-1] if node.op_type == "MatMul" else np.prod(w[1:])
        expected += np.prod(x if node.op_type == "ConvTranspose" else y) * each

    sizes = {"batch_size": 1, "phonemes": 9}
    partial = reports.cost(piper, sizes)
    assert partial.macs is None
    (frames,) = partial.free_symbols
    sizes[frames] = next(shapes[node.output[0]][-1] for node in nodes if "conv_pre" in node.name)
    assert reports.cost(piper, sizes).macs == expected


@pytest.mark.parametrize("form", ["float", *QUANTIZED_FORMS])
def test_quantizing_keeps_the_cost(classifiers, form):
    cost = reports.cost(classifiers[form], {"batch": 2})
    assert (cost.macs, cost.uncounted) == (2 * CLASSIFIER, ())


ATTEND = "float[2, 4, 5, 8] q, float[2, 2, 7, 8] k, float[2, 2, 7, 6] v"
PACKED = "float[2, 5, 32] q, float[2, 7, 16] k, float[2, 7, 16] v"


@pytest.mark.parametrize(
    ("inputs", "nodes", "expected"),
    [
        ("float[7, 1, 2, 3] a, float[5, 3, 4] b", "y = MatMul(a, b)", 7 * 5 * 2 * 3 * 4),
        ("float[3] a, float[3] b", "y = MatMul(a, b)", 3),
        ("float[2, ?] a, float[3] b", "y = MatMul(a, b)", 6),
        ("float[3, 2] a, float[4, 3] b", "y = Gemm<transA = 1, transB = 1>(a, b)", 2 * 3 * 4),
        (
            "float[1, 4, 9, 9] x, float[6, 2, 3, 3] w",
            "y = Conv<group = 2, strides = [2, 2]>(x, w)",
            6 * 16 * 18,
        ),
        ("float[1, 4, 5] x, float[4, 3, 2] w", "y = ConvTranspose<group = 2, strides = [3]>(x, w)", 20 * 6),
        ("float[2, 3, 4] a, float[2, 4, 5] b", 'y = Einsum<equation = "bij,bjk->bik">(a, b)', 120),
        ("float[6, 1, 3, 4] a, float[2, 4, 5] b", 'y = Einsum<equation = "...ij,...jk">(a, b)', 12 * 60),
        (
            "float[2, 3] a, float[3, 4] b, float[4, 5] c",
            'y = Einsum<equation = "ij,jk,kl">(a, b, c)',
            24 + 40,
        ),
        ("float[2, 3] a", 'y = Einsum<equation = "ij->ji">(a)', 0),
        (
            "float[5, 2, 3] x, float[1, 4, 3] w, float[1, 4, 4] r",
            "y = RNN<hidden_size = 4>(x, w, r)",
            10 * 28,
        ),
        (
            "float[5, 2, 3] x, float[1, 12, 3] w, float[1, 12, 4] r",
            "y = GRU<hidden_size = 4>(x, w, r)",
            30 * 28,
        ),
        (
            "float[5, 2, 3] x, float[2, 16, 3] w, float[2, 16, 4] r",
            'y = LSTM<hidden_size = 4, direction = "bidirectional", layout = 1>(x, w, r)',
            10 * 2 * 4 * 28,
        ),
        (ATTEND, "y = Attention(q, k, v)", 2 * 4 * 5 * 7 * (8 + 6)),
        (
            f"{ATTEND}, float[2, 2, 3, 8] pk, float[2, 2, 3, 6] pv",
            'y, nk, nv = Attention(q, k, v, "", pk, pv)',
            2 * 4 * 5 * 10 * (8 + 6),
        ),
        (PACKED, "y = Attention<q_num_heads = 4, kv_num_heads = 2>(q, k, v)", 2 * 4 * 5 * 7 * 16),
        (
            "float[2, 5, 32] q, float[2, 7, 32] k",
            "y = com.microsoft.MultiHeadAttention<num_heads = 4>(q, k, k)",
            2 * 4 * 5 * 7 * 16,
        ),
        (
            "float[2, 5, 32] q, float[2, 5, 16] k, float[2, 2, 3, 8] past, int32[2] lengths, int32 total",
            "y = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
            "(q, k, k, past, past, lengths, total)",
            2 * 4 * 5 * 8 * 16,
        ),
        (
            "float[2, 5, 16] x, float[16, 48] w, float[48] b",
            "y = com.microsoft.Attention<num_heads = 2>(x, w, b)",
            10 * 16 * 48 + 2 * 2 * 5 * 5 * 16,
        ),
        (
            "float[3, 32] a, uint8[5, 1, 16] b, float[5] s",
            "y = com.microsoft.MatMulNBits<K = 32, N = 5, bits = 4, block_size = 32>(a, b, s)",
            3 * 32 * 5,
        ),
        ("float[7, 3, 2] a, float[3, 4] b", "y = com.microsoft.FusedMatMul<transA = 1>(a, b)", 7 * 24),
        ("float[2, 3] a", "b = Relu(a) y = com.microsoft.Gelu(b)", 0),
    ],
)
def test_operators_by_hand(inputs, nodes, expected):
    cost = cost_of(inputs, nodes, opset=23)
    assert (cost.macs, cost.uncounted) == (expected, ())


def test_every_operator_case_that_multiplies_is_counted(operator_cases):
    families = ("MatMul", "Gemm", "Conv", "LSTM", "GRU", "RNN", "Attention")
    counted = 0
    for case in operator_cases:
        model = onnxkit.load_from_string(case.model)
        nodes = model.graph.node
        if len(nodes) == 1 and any(family in nodes[0].op_type for family in families):
            cost = reports.cost(model)
            assert cost.uncounted == (), case.name
            assert cost.macs or any(0 in np.shape(value) for value in case.inputs), case.name
            counted += 1
    assert counted > 150


SQUARE = "float[4, 4] x, bool c, int64 n"
BODY = """<body = b (int64 i, bool go, float[4, 4] h) => (bool on, float[4, 4] o) {
    on = Identity(go) o = MatMul(h, h)
}>"""


def test_control_flow():
    branches = """<then_branch = t () => (a) { a = MatMul(x, x) },
                   else_branch = e () => (b) { h = MatMul(x, x) b = MatMul(h, x) }>"""
    assert cost_of(SQUARE, f"y = If(c) {branches}").macs == 128
    assert cost_of(SQUARE, f"k = Constant<value = bool {{1}}>() y = If(k) {branches}").macs == 64
    assert cost_of(SQUARE, f'k = Constant<value_int = 5>() y = Loop(k, "", x) {BODY}').macs == 5 * 64
    scan = "y = Scan(s) <num_scan_inputs = 1, body = b (float[4, 4] h) => (o) { o = MatMul(h, h) }>"
    assert cost_of("float[steps, 4, 4] s", scan).macs_formula == "64*steps"


def test_functions_cost_what_each_call_does():
    function = """<domain: "local", opset_import: ["": 21]>
                  Square <t> (p) => (q) { q = Gemm<transA: int = @t>(p, p) }"""
    calls = "h = local.Square<t = 0>(a) g = local.Square<t = 0>(h) y = local.Square<t = 1>(b)"
    assert cost_of("float[2, 2] a, float[5, 3] b", calls, functions=function).macs == 8 + 8 + 45


@pytest.mark.parametrize(
    ("nodes", "op_type", "reason"),
    [
        ("y = local.Mystery(x)", "Mystery", "no formula"),
        ("y = com.microsoft.AttnLSTM(x)", "AttnLSTM", "no formula"),
        (f"y = Loop(n, c, x) {BODY}", "Loop", "trips"),
        ("y = MatMul(unranked, x)", "MatMul", "shape"),
    ],
)
def test_what_cannot_be_counted_is_listed(nodes, op_type, reason):
    inputs = f"{SQUARE}, float[] unranked"
    cost = cost_of(inputs, nodes)
    (entry,) = cost.uncounted
    assert (cost.macs, cost.macs_formula) == (None, None)
    assert (entry.path, entry.node, entry.op_type) == ("graph.node[0]", "y", op_type)
    assert reason in entry.reason
    assert cost_of(inputs, f"{nodes} z = MatMul(x, x)").macs == 64


def test_peak_memory_by_hand():
    # The widest moment is the first Relu, with 16 channels of 32 by 32 both in and out.
    assert reports.cost(classifier(), {"batch": 3}).peak_activation_bytes == 3 * 2 * 16 * 32 * 32 * 4
    text = """g (float[n, 10] x) => (y) {
        t = Transpose(w) a = MatMul(x, t) b = Relu(a) c = Cast<to = 10>(b) d = Cast<to = 1>(c) y = Add(a, d)
    }"""
    # At the Add, a, d and y are alive. The transposed weight is no activation.
    assert reports.cost(model_of(text, w=normal(50, 10)), {"n": 2}).peak_activation_bytes == 3 * 400


def test_peak_memory_inside_a_subgraph_and_of_unknown_sizes():
    branch = "() => (o) { h = Concat<axis = 0>(x, x) o = ReduceSum(h) }"
    cost = cost_of("float[100] x, bool c", f"y = If(c) <then_branch = t {branch}, else_branch = e {branch}>")
    assert cost.peak_activation_bytes == 400 + 1 + 4 + 800
    cost = cost_of("float[100] x", "y = NonZero(x)")
    assert (cost.peak_activation_bytes, cost.unsized) == (400, ("y",))


def test_by_module(cli, minilm, minilm_int8):
    for path in minilm, minilm_int8:
        report = json_of(cli("info", path, *MINILM_SIZES, "--by-module", "--json"))
        modules = {module["name"]: module for module in report["modules"]}
        assert [modules["/"][key] for key in ("macs", "parameters", "nodes")] == [
            report[key] for key in ("macs", "parameters", "nodes")
        ]
        assert modules["/encoder/layer.3"]["macs"] == 1_434_451_968 // 6
        assert modules["/encoder/layer.3/intermediate"]["macs"] == 128 * 384 * 1536
    text = cli("info", minilm, *MINILM_SIZES, "--by-module").stdout
    assert ["layer.3", "101", "1,774,464", "239,075,328", "17%"] in map(str.split, text.splitlines())


def test_a_dequantized_weight_belongs_to_its_reader(classifiers):
    modules = {module.name: module for module in reports.cost(classifiers["qdq"], by_module=True).modules}
    assert modules["/features/block2/conv"].parameters >= 32 * 16 * 9 + 32


def test_modules_of_the_newer_pytorch_exporter():
    model = model_of("g (float[1, 2] x) => (y) { [node_linear] y = MatMul(x, w) }", w=normal(2, 3))
    scopes = "['', 'encoder', 'encoder.layer.0', 'linear']"
    model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    modules = reports.cost(model, by_module=True).modules
    assert [(m.name, m.parameters, m.macs) for m in modules] == [
        (name, 6, 6) for name in ("/", "/encoder", "/encoder/layer.0")
    ]


def test_a_misspelt_dimension_is_refused():
    with pytest.raises(InferenceError, match='Did you mean "batch"'):
        reports.cost(classifier(), {"bacth": 1})


def test_a_size_that_an_assumption_defines_is_not_asked_for():
    model = model_of("g (float[a] x, float[b] w, float[both] z) => (y) { y = Relu(z) }")
    assert reports.cost(model, assume=["both == a + b"]).free_symbols == ("a", "b")
    cost = reports.cost(model, {"a": 1, "b": 2}, assume=["both == a + b"])
    assert (cost.free_symbols, cost.inferred_outputs[0].shape) == ((), (3,))
    assert cost.peak_activation_bytes == 4 * (1 + 2 + 3)


def test_sizes_at_which_the_model_cannot_run_bring_a_warning(recwarn):
    model = onnxkit.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[n] x, float[8] table) => (y) <int64[1] zero = {0}> {
            length = Shape(x)  positions = Slice(table, zero, length)  y = Add(positions, x) }""")
    reports.cost(model, {"n": 8})
    assert not recwarn
    with pytest.warns(UserWarning, match=r"cannot run at these sizes.*graph.node\[2\]"):
        reports.cost(model, {"n": 9})
