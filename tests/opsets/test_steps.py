"""Each change of meaning, on the inputs that would show it."""

import contextlib
import warnings

import numpy as np
import onnx.reference
import pytest
from support.opsets import assert_same, check, converted, op_types, parse, random_feeds, run

from onnxkit.helper import get_node_attr_value
from onnxkit.version_converter import ConvertError, convert_version

IMAGE = "(float[1,2,5,6] x) => (float[a,b,c,d] y)"
CUBE = "(float[2,3,4] x) => (float[a,b,c] y)"
PADDED_POOL = "{y = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x)}"
SCAN_BODY = """
    body = step (float[2] sum, float[2] item) => (float[2] next, float[2] out) {
        next = Add(sum, item)
        out = Neg(next)
    }
"""

# The opset, the target, the graph, and the operators of the result.
CONVERSIONS = [
    (11, 13, CUBE + "{y = Softmax(x)}", "Shape Flatten Softmax Reshape"),
    (9, 21, CUBE + "{y = LogSoftmax<axis=0>(x)}", "Shape Flatten LogSoftmax Reshape"),
    (
        11,
        14,
        "(float[2,0,4] x) => (float[2,0,4] y) {y = Softmax<axis=0>(x)}",
        "Shape Flatten Softmax Reshape",
    ),
    (11, 13, CUBE + "{y = Hardmax<axis=2>(x)}", "Hardmax"),
    (7, 13, "(float[n,9,1,1] x) => (float[n,9,1,1] y) {y = Softmax(x)}", "Softmax"),
    (13, 7, CUBE + "{y = Softmax(x)}", "Softmax"),
    (13, 12, CUBE + "{y = Softmax<axis=1>(x)}", "Transpose Softmax Transpose"),
    (13, 9, CUBE + "{y = Hardmax<axis=-3>(x)}", "Transpose Hardmax Transpose"),
    (11, 10, CUBE + "{y = Concat<axis=-1>(x, x)}", "Concat"),
    (11, 10, "(float[2,3] x) => (float[2,1,3,1] y) {y = Unsqueeze<axes=[-1,1]>(x)}", "Unsqueeze"),
    (18, 7, CUBE + "<int64[1] k = {-1}> {y = ReduceMean(x, k)}", "ReduceMean"),
    (18, 17, CUBE + "<int64[0] k = {}> {y = ReduceMax(x, k)}", "ReduceMax"),
    (13, 10, CUBE + "<int64[2] i = {-1, 0}> {y = Gather<axis=1>(x, i)}", "Gather"),
    (
        13,
        7,
        "(float[n,3] x) => (float[3] y) <int64 i = {-2}> {y = Gather(x, i)}",
        "Shape Gather Cast Less Cast Mul Add Gather",
    ),
    (9, 21, CUBE + "{y = Clip<min=-1.0>(x)}", "Clip"),
    (11, 10, CUBE + "<float top = {1.5}> {y = Clip(x, , top)}", "Clip"),
    (11, 10, "(float[9] x, float low, float top) => (float[9] y) {y = Clip(x, low, top)}", "Max Min"),
    (10, 11, CUBE + "{y = Pad<pads=[0,1,0,0,0,2], value=1.5>(x)}", "Pad"),
    (18, 7, CUBE + "<int64[2] p = {1,2}, float v = {7}, int64[1] k = {-2}> {y = Pad(x, p, v, k)}", "Pad"),
    (9, 13, CUBE + "{y = Slice<starts=[1], ends=[3], axes=[2]>(x)}", "Slice"),
    (
        13,
        9,
        CUBE + "<int64[1] s = {1}, int64[1] e = {3}, int64[1] k = {-1}> {y = Slice(x, s, e, k, s)}",
        "Slice",
    ),
    (7, 24, CUBE + "{y, i = TopK<k=2>(x)}", "TopK"),
    (7, 10, IMAGE + '{y = Upsample<mode="linear", scales=[1.0,1.0,2.0,1.5]>(x)}', "Resize"),
    (7, 19, IMAGE + "{y = Upsample<scales=[1.0,1.0,1.7,1.5]>(x)}", "Resize"),
    (10, 11, IMAGE + '<float[4] s = {1,1,0.6,1.5}> {y = Resize<mode="linear">(x, s)}', "Resize"),
    (10, 13, IMAGE + "<float[4] s = {1,1,0.6,0.7}> {y = Resize(x, s)}", "Resize"),
    (10, 13, IMAGE + "<float[4] s = {1,1,0.6,1.7}> {y = Resize(x, s)}", "Min Resize Max Resize"),
    (
        19,
        7,
        IMAGE
        + """<int64[4] s = {1,2,10,18}> {
            y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , s)
        }""",
        "Upsample",
    ),
    (18, 11, IMAGE + "<float[1] s = {1.5}> {y = Resize<axes=[-1]>(x, , s)}", "Resize"),
    (18, 13, IMAGE + "<int64[1] s = {9}> {y = Resize<axes=[2]>(x, , , s)}", "Resize"),
    (
        10,
        16,
        IMAGE + "<float[1,4] r = {0,1,3,4}, int64[1] i = {0}> {y = RoiAlign<output_width=2>(x, r, i)}",
        "RoiAlign",
    ),
    (
        16,
        20,
        '(float[1,1,4,4] x, float[1,2,2,2] g) => (float[1,1,2,2] y) {y = GridSample<mode="bicubic">(x, g)}',
        "GridSample",
    ),
    (17, 20, "(float[1,4,8,1] x) => (float[1,4,8,2] y) {y = DFT(x)}", "DFT"),
    (20, 17, "(float[1,4,8,1] x) => (float[1,4,8,2] y) {y = DFT(x)}", "DFT"),
    (11, 18, CUBE + "{y, z = Split<axis=2>(x)}", "Split"),
    (18, 7, CUBE + "{z, y = Split<axis=1, num_outputs=2>(x)}", "Split"),
    (
        18,
        13,
        "(float[n] x) => (float[a] y, float[b] z) {y, w, z = Split<num_outputs=3>(x)}",
        "Shape Gather Add Div Mul Mul Add Split",
    ),
    (
        12,
        22,
        "(float[1,1,h,w] x) => (float[1,1,a,b] y) "
        "{y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)}",
        "MaxPool",
    ),
    (
        22,
        8,
        "(float[1,1,5] x) => (float[1,1,3] y)" + PADDED_POOL,
        "MaxPool",
    ),
    (7, 22, CUBE + "{y, mask = Dropout<ratio=0.2>(x)}", "Dropout"),
    (13, 9, "(float[4] x) => (bool[4] mask) {y, mask = Dropout(x)}", "Shape ConstantOfShape Dropout"),
    (
        14,
        13,
        "(float[n,6] x) => (float[a,b] y) <int64[2] s = {-1,3}> {y = Reshape<allowzero=1>(x, s)}",
        "Reshape",
    ),
    (
        14,
        13,
        "(float[n,6] x) => (float[a,b] y) {s = Shape(x) y = Reshape<allowzero=1>(x, s)}",
        "Shape Reshape",
    ),
    (15, 9, "(float[2,n,4] x) => (int64[1] y) {y = Shape<start=1, end=-1>(x)}", "Shape Slice"),
    (13, 11, CUBE + "<int64 two = {2}> {y = Pow(x, two)}", "Pow"),
    (13, 7, "(float[2,3] x) => (float[2,2] y) {y = Gemm<transB=1>(x, x)}", "Gemm"),
    (13, 8, "(float[2,3] x) => (float[6] y) {s = Constant<value_ints=[6]>() y = Reshape(x, s)}", "Reshape"),
    (
        8,
        16,
        "(float[1,2] s, float[1,3,2] x) => (float[1,2] y, float[1,3,2] z) {"
        f"y, z = Scan<num_scan_inputs=1, directions=[1], {SCAN_BODY}>(, s, x)}}",
        "Squeeze Squeeze Scan Unsqueeze Unsqueeze",
    ),
    (
        16,
        8,
        "(float[2] s, float[3,2] x) => (float[2] y, float[3,2] z) {"
        f"y, z = Scan<num_scan_inputs=1, {SCAN_BODY}>(s, x)}}",
        "Unsqueeze Unsqueeze Scan Squeeze Squeeze",
    ),
    (
        11,
        9,
        "(float[2] s, float[2,3] x) => (float[2] y, float[2,3] z) {"
        f"y, z = Scan<num_scan_inputs=1, scan_input_axes=[-1], scan_output_axes=[-1], {SCAN_BODY}>(s, x)}}",
        "Scan",
    ),
    (
        21,
        19,
        "(float[4] x) => (int8[4] y) <float s = {0.1}> {y = QuantizeLinear<output_dtype=3>(x, s)}",
        "QuantizeLinear",
    ),
    (12, 9, "(int64[9] x, int64[9] z) => (bool[9] y) {y = GreaterOrEqual(x, z)}", "Greater Not"),
    (20, 9, CUBE + "{y = Gelu(x)}", "Div Erf Mul Add Mul"),
    (14, 13, "(int8[9] x) => (int8[9] y) {y = Mul(x, x)}", "Cast Cast Mul Cast"),
    (13, 9, "(int64[9] x, int64[9] z) => (int64[9] y) {y = Min(x, z)}", "Less Where"),
    (13, 9, "(int64[9] x) => (int64[9] y) <int64 top = {1}> {y = Clip(x, , top)}", "Less Where"),
    (14, 9, "(int32[9] x) => (int32[9] y) {y = Relu(x)}", "Greater Where"),
    (15, 11, "(float[2] x, double[2] z) => (float[2] y) {y = Pow(x, z)}", "Cast Pow Cast"),
    (
        13,
        11,
        "(int32[4,9] x) => (int64[4,1] y) {y = ArgMax<axis=1, select_last_index=1>(x)}",
        "Squeeze Slice ArgMax Sub Abs",
    ),
    (18, 17, CUBE + "{y = ReduceL1<noop_with_empty_axes=1>(x)}", "Unsqueeze ReduceL1"),
    (19, 18, CUBE + '<int64[6] p = {0,0,5,0,0,1}> {y = Pad<mode="wrap">(x, p)}', "Range Sub Mod Gather"),
    (
        13,
        9,
        CUBE + "<int64[2] s = {-1,0}, int64[2] e = {-9,9}, int64[2] k = {2,1}, int64[2] d = {-2,1}>"
        " {y = Slice(x, s, e, k, d)}",
        "Slice Gather",
    ),
    (11, 10, CUBE + "<int64[1] k = {2}> {y, i = TopK<largest=0>(x, k)}", "Neg TopK Neg"),
    (19, 22, "(float[1,1,n] x) => (float[1,1,a] y)" + PADDED_POOL, "MaxPool"),
    (
        13,
        10,
        "(uint8[2,3] x, float[2] s, uint8[2] z) => (float[2,3] y) {y = DequantizeLinear<axis=0>(x, s, z)}",
        "Cast Reshape Cast Reshape Sub Mul",
    ),
    (
        13,
        12,
        "(float[2,3] x, float[3] s, int8[3] z) => (int8[2,3] y) {y = QuantizeLinear(x, s, z)}",
        "Reshape Cast Reshape Div Round Add Clip Cast",
    ),
    (
        23,
        25,
        "(float[1,2,3,8] q) => (float[1,2,3,8] y) {y = Attention<q_num_heads=2, kv_num_heads=2>(q, q, q)}",
        "Attention",
    ),
    (14, 7, CUBE + "{y = HardSwish(x)}", "HardSigmoid Mul"),
    (
        17,
        7,
        "(float[n,3,4] x, float[4] s, float[4] b) => (float[n,3,4] y) {y = LayerNormalization(x, s, b)}",
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add",
    ),
    (
        23,
        18,
        "(float16[2,4] x, float16[4] s) => (float16[2,4] y) {y = RMSNormalization(x, s)}",
        "Cast Pow ReduceMean Add Sqrt Div Cast Mul",
    ),
]

# The opset, the target, the graph, and a part of the reason.
REFUSALS = [
    (13, 12, "(float[1,3] x, int64[1] k) => (float[3] y) {y = Squeeze(x, k)}", '"k" is not known before'),
    (13, 12, "(float[1,3] x, int64[1] k = {0}) => (float[3] y) {y = Squeeze(x, k)}", "also an input"),
    (11, 13, CUBE + "{y = Softmax<axis=3>(x)}", "axis 3 is out of range for rank 3"),
    (9, 13, "(int32[2] x) => (int32[2] y) {y = Erf(x)}", r'"x" is tensor\(int32\)'),
    (
        11,
        10,
        "(double[2] x) => (double[3] y) <int64[2] p = {0,1}, double v = {0.1}> {y = Pad(x, p, v)}",
        "rounded",
    ),
    (16, 15, IMAGE + "<float[1,4] r = {0,1,3,4}, int64[1] i = {0}> {y = RoiAlign(x, r, i)}", '"half_pixel"'),
    (13, 12, "(float[] x) => (float[] y) {y = Hardmax<axis=1>(x)}", 'rank of "x" is needed'),
    (12, 13, "(float[] x) => (float[] y) {y = Softmax<axis=4294967297>(x)}", "out of range"),
    (
        13,
        10,
        "(float[1,1,n] x) => (float[1,1,a] y) <float[3] s = {1,1,1.5}> {y = Resize(x, , s)}",
        "not fixed",
    ),
    (15, 11, "(int64[2] x) => (int64[2] y) {y = Pow(x, x)}", r'"x" is tensor\(int64\)'),
    (20, 8, "(float[2] x) => (float[2] y) {y = Gelu(x)}", "would need a node of Erf"),
    (7, 6, "(float[2,1] x, float[3] z) => (float[2,3] y) {y = Sub(x, z)}", "broadcasting of this kind"),
    (1, 7, CUBE + "{y = Pad<paddings=[0,0,0,0,0,1]>(x)}", "redefined at opset 2"),
    (8, 7, "(float[2] x, float[1] z) => (float[2] y) {y = Max(x, z)}", "broadcasting"),
    (
        8,
        9,
        "(float[4,2] s, float[4,3,2] x) => (float[4,2] y)"
        f"{{y, z = Scan<num_scan_inputs=1, {SCAN_BODY}>(, s, x)}}",
        "batch",
    ),
    (23, 24, "(float[2] x) => (float8e4m3fnuz[2] y) {y = Cast<to=18>(x)}", "infinity"),
    (12, 11, CUBE + '{y = Einsum<equation="ijk->ijk">(x)}', "Einsum came with opset 12"),
    (12, 13, CUBE + "{y = Frobnicate(x)}", "opset 12 has no such operator"),
    (11, 13, CUBE + "{y = Unsqueeze(x)}", "attribute axes is missing"),
    (11, 13, CUBE + "{y = Softmax<axis=1.0>(x)}", "must be INT"),
    (11, 13, CUBE + "{y = Softmax()}", "0 inputs"),
    (9, 11, "(int32[2] x) => (int32[2] y) {y = Clip(x)}", "its input is not"),
    (18, 17, '() => (bool y) {y = OptionalHasElement("")}', "without its input"),
]


@pytest.mark.parametrize(("source", "target", "graph", "expected"), CONVERSIONS)
def test_the_values_stay_the_same(source, target, graph, expected):
    result = converted(parse(source, graph), target)
    assert op_types(result.graph) == expected.split()


@pytest.mark.parametrize(("source", "target", "graph", "reason"), REFUSALS)
def test_what_cannot_keep_its_meaning_is_refused(source, target, graph, reason):
    with pytest.raises(ConvertError, match=reason):
        convert_version(parse(source, graph), target)


def test_old_opsets_get_no_negative_axes_or_indices():
    """onnxruntime takes them at every opset, so running the model would not show them."""
    graph = """(float[2,3,4] x) => (float[a,b,c,d] y) <int64[1] i = {-1}> {
        g = Gather<axis=1>(x, i)
        c = Concat<axis=-2>(g, g)
        y = Unsqueeze<axes=[-1]>(c)
    }"""
    result = converted(parse(11, graph), 10).graph
    assert [list(tensor.int64_data) for tensor in result.initializer] == [[2]]
    assert get_node_attr_value(result.node[1], "axis") == 1
    assert get_node_attr_value(result.node[2], "axes") == [3]


def test_comparisons_stay_false_for_nan():
    model = parse(16, "(float[3] x, float[3] z) => (bool[3] y) {y = GreaterOrEqual(x, z)}")
    converted(model, 11, x=[np.nan, 1, 2], z=[1, 1, 3])


def test_clip_of_doubles_keeps_the_bounds_of_its_version():
    old = convert_version(parse(9, "(double[2] x) => (double[2] y) {y = Clip<min=0.0>(x)}"), 13)
    assert [tensor.double_data[0] for tensor in old.graph.initializer] == [0, np.finfo(np.float32).max]


SPECIAL = [np.inf, -np.inf, np.nan, 0, 1.5, -2, 3e38]


@pytest.mark.parametrize("dtype", ["float", "double"])
@pytest.mark.parametrize("bounds", ["", ", low", ", , fixed", ", fixed, low"])
@pytest.mark.parametrize("target", [11, 9])
def test_clip_holds_infinity_to_the_largest_number(dtype, bounds, target):
    graph = f"({dtype}[7] x, {dtype} low) => ({dtype}[7] y) <{dtype} fixed = {{1}}> {{y = Clip(x{bounds})}}"
    converted(parse(13, graph), target, x=SPECIAL)


@pytest.mark.parametrize(
    ("source", "target", "call", "result"),
    [(13, 9, "Equal(x, z)", "bool"), (16, 9, "LessOrEqual(x, z)", "bool"), (28, 13, "Mod(x, z)", "float")],
)
def test_every_pair_of_special_numbers(source, target, call, result):
    model = parse(source, f"(float[7,1] x, float[7] z) => ({result}[7,7] y) {{y = {call}}}")
    converted(model, target, x=np.reshape(SPECIAL, (7, 1)), z=SPECIAL)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
def test_softmax_goes_down_without_a_rank(op_type):
    model = parse(13, f"(float[] x) => (float[] y) {{y = {op_type}<axis=1>(x)}}")
    feeds = {"x": np.arange(24, dtype=np.float32).reshape(2, 3, 4) * 50}
    assert_same(run(convert_version(model, 12), feeds), run(model, feeds))


def test_gelu_does_not_overflow():
    converted(parse(20, "(float[7] x) => (float[7] y) {y = Gelu(x)}"), 13, x=SPECIAL)


@pytest.mark.parametrize("call", ["LayerNormalization(x, s)", "RMSNormalization(x, s)"])
def test_a_norm_of_doubles_is_computed_in_doubles(call):
    model = parse(23, f"(double[2,3] x, double[3] s) => (double[2,3] y) {{y = {call}}}")
    feeds = {"x": np.array([[1e9, 1e9 + 1, 1e9 + 2], [1e100, 2e100, 4e100]]), "s": np.ones(3)}
    assert_same(run(convert_version(model, 13), feeds), run(model, feeds), 1e-9)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("target", [13, 14])
def test_softmax_goes_up_for_empty_inputs_too(axis, target):
    model = parse(11, f"(float[a,b,c,d] x) => (float[a,b,c,d] y) {{y = Softmax<axis={axis}>(x)}}")
    for shape in [(2, 3, 2, 2), (0, 3, 2, 2), (2, 0, 2, 2), (2, 3, 0, 2), (2, 3, 2, 0)]:
        converted(model, target, x=np.ones(shape))


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [(2, 2, 1), (3, 2, 0), (3, 3, 1), (2, 3, 0)])
def test_ceil_mode_becomes_padding_at_every_size(op_type, kernel, stride, pad):
    options = f"kernel_shape=[{kernel}], strides=[{stride}], pads=[{pad},{pad}], ceil_mode=1"
    model = parse(22, f"(float[1,1,n] x) => (float[1,1,a] y) {{y = {op_type}<{options}>(x)}}")
    for size in range(3, 7):
        converted(model, 9, x=-np.arange(size).reshape(1, 1, size))


@pytest.mark.parametrize(
    ("source", "target", "coordinates"),
    [
        (11, 13, "tf_half_pixel_for_nn"),
        (19, 18, "half_pixel_symmetric"),
        *((13, 10, name) for name in ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    ],
)
@pytest.mark.parametrize(
    "mode", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "linear", "cubic"]
)
def test_every_mode_of_resize(source, target, coordinates, mode):
    option = f'mode="{mode}"' if mode in ("linear", "cubic") else f'nearest_mode="{mode}"'
    call = f'Resize<{option}, coordinate_transformation_mode="{coordinates}">(x, none, s)'
    for scales in "2,3", "0.5,1.5", "0.7,2.4":
        converted(
            parse(source, IMAGE + f"<float[0] none = {{}}, float[4] s = {{1,1,{scales}}}> {{y = {call}}}"),
            target,
        )


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        (11, 13, 'coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor"'),
        (11, 13, 'coordinate_transformation_mode="tf_half_pixel_for_nn"'),
        (19, 18, 'coordinate_transformation_mode="half_pixel_symmetric", mode="cubic"'),
        (18, 13, 'antialias=1, mode="linear"'),
        (13, 10, 'mode="nearest"'),
    ],
)
def test_resize_keeps_sizes_dynamic_where_another_mode_does_the_same(source, target, options):
    graph = f"""(float[1,2,h,w] x) => (float[a,b,c,d] y) <float[0] none = {{}}, float[4] s = {{1,1,2,3}}> {{
        y = Resize<{options}>(x, none, s)
    }}"""
    assert op_types(converted(parse(source, graph), target).graph) == ["Resize"]


@pytest.mark.parametrize("target", [6, 1])
def test_a_model_goes_below_opset_7_and_back(target):
    graph = """(float[2,3,4,4] x, float[3,1,1] b, float[3] s, float[5,192] w, float[5] c) => (float[2,5] y)
        <int64[2] shape = {2,-1}, float[3] v = {1,2,3}> {
            sum = Add(b, x)
            normal = BatchNormalization(sum, s, s, s, v)
            active = Selu(normal)
            large = Upsample<mode="linear", scales=[1.0,1.0,2.0,2.0]>(active)
            wide = Cast<to=11>(large)
            narrow = Cast<to=1>(wide)
            flat = Reshape(narrow, shape)
            y = Gemm<transB=1>(flat, w, c)
        }"""
    model = parse(7, graph)
    old = convert_version(model, target)
    onnx.checker.check_model(old.SerializeToString())
    assert [get_node_attr_value(old.graph.node[1], name) for name in ("broadcast", "axis")] == [1, 1]
    assert get_node_attr_value(old.graph.node[2], "is_test") == 1
    feeds = random_feeds(model)
    assert_same(run(convert_version(old, 7), feeds), run(model, feeds))


@pytest.mark.parametrize(("source", "target", "mask"), [(7, 10, "float"), (10, 7, "bool")])
def test_a_mask_that_is_read_keeps_its_type(source, target, mask):
    result = converted(parse(source, f"(float[4] x) => ({mask}[4] mask) {{y, mask = Dropout(x)}}"), target)
    assert op_types(result.graph) == ["Dropout", "Cast"]


def test_batch_normalization_stays_in_training():
    graph = """(float[4,2,3] x, float[2] s, float[2] b, float[2] m) => (float[4,2,3] y, float[2] mean)
        <float[2] v = {1, 2}> {y, mean, var, saved_mean, saved_var = BatchNormalization(x, s, b, m, v)}"""
    newer = converted(parse(9, graph), 15)
    assert get_node_attr_value(newer.graph.node[0], "training_mode") == 1
    assert len(converted(newer, 9).graph.node[0].output) == 5


@pytest.mark.parametrize("target", [11, 21])
def test_group_normalization_of_opset_18_scales_each_group(target):
    graph = """(float[2,6,3] x, float[2] s, float[2] b) => (float[2,6,3] y) {
        y = GroupNormalization<num_groups=2>(x, s, b)
    }"""
    converted(parse(18, graph), target)


@pytest.mark.parametrize(
    ("source", "target", "graph"),
    [
        (29, 28, "() => (float[8] y) <int64 n = {8}> {y = HammingWindow<periodic=0>(n)}"),
        (
            14,
            13,
            "(float[2,3,1] x, float[1,4,1] w, float[1,4,4] r) => (float[2,3,1,4] y, float[2,1,4] h)"
            " {y, h = RNN<hidden_size=4, layout=1>(x, w, r)}",
        ),
        (17, 29, "() => (float[8] y) <int64 n = {8}> {y = HammingWindow(n)}"),
        (
            29,
            13,
            "(float[2,4,3] x, float[5,4] w, float[5] c) => (float[2,3,5] y) {"
            "y = Gemm<transA=1, transB=1, alpha=2.0, beta=0.5>(x, w, c)}",
        ),
        (29, 9, CUBE + "{y = MeanVarianceNormalization<axes=[-1], epsilon=0.5>(x)}"),
    ],
)
def test_what_onnxruntime_does_not_run_against_the_reference(source, target, graph):
    model = parse(source, graph)
    result = convert_version(model, target)
    check(result)
    feeds = random_feeds(model)
    before, after = (
        onnx.reference.ReferenceEvaluator(item.SerializeToString()).run(None, feeds)
        for item in (model, result)
    )
    assert_same(after, before)


def test_a_model_from_before_opset_7_can_go_up():
    graph = """(float[2,3,4] x, float[3] b) => (float[2,24] y) {
        sum = Add<broadcast=1, axis=1, consumed_inputs=[0,0]>(x, b)
        twice = Concat(sum, sum)
        y = Reshape<shape=[2,24]>(twice)
    }"""
    model = parse(3, graph, ir_version=3)
    result = convert_version(model, 13)
    check(result)
    feeds = random_feeds(model)
    total = feeds["x"] + feeds["b"][:, None]
    assert_same(run(result, feeds), [np.concatenate([total, total], 1).reshape(2, 24)])


@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ("0,6", [6, 0, 2]),
        ("6,0", [0, 6, 1]),
        ("0", [0, 3, 0]),
        ("0,6", [3, -1, 2]),
        ("2,6", [3, 2, 2]),
        ("2,6", [-1, 1, 4]),
    ],
)
def test_reshape_takes_a_zero_as_it_is_without_allowzero(source, shape):
    graph = f"(float[{source}] x, int64[3] s) => (float[a,b,c] y) {{y = Reshape<allowzero=1>(x, s)}}"
    for target in (13, 8):
        converted(parse(14, graph), target, s=shape)


def test_softmax_goes_up_with_an_axis_that_each_call_chooses():
    graph = CUBE + "{a = local.F<axis=0>(x) b = local.F<axis=-1>(a) y = local.F(b)}"
    function = """<domain: "local", opset_import: ["" : 12]>
        F <axis> (x) => (y) {y = Softmax<axis: int = @axis>(x)}"""
    converted(parse(12, graph, function), 18)


@pytest.mark.parametrize("codes", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize(
    ("options", "dims"), [("", ""), ("<axis=0>", "[5]"), ("<axis=-1, block_size=2>", "[5,3]")]
)
@pytest.mark.parametrize("target", [19, 11])
def test_quantizing_in_blocks_or_to_16_bits_is_spelt_out(codes, options, dims, target):
    graph = f"""(float[n,m] x, float{dims} s, {codes}{dims} z) => ({codes}[n,m] q, float[n,m] y) {{
        q = QuantizeLinear{options}(x, s, z)  y = DequantizeLinear{options}(q, s, z) }}"""
    model = parse(21, graph)
    converted(model, target)
    converted(model, target, x=np.resize([1e9, -1e9, 0, 0.5], (5, 5)))


@pytest.mark.parametrize(("options", "dims"), [("", "[5]"), ("<block_size=4>", "[5,2]")])
def test_weights_with_scales_of_16_bits_go_below_opset_19(options, dims):
    graph = f"(int8[5,5] q, float16{dims} s) => (float16[5,5] y) {{y = DequantizeLinear{options}(q, s)}}"
    model = parse(21, graph)
    feeds = random_feeds(model)
    np.testing.assert_array_equal(run(converted(model, 17), feeds), run(model, feeds))


def test_a_scale_that_has_no_blocks_is_refused():
    model = parse(21, "(int8[4,4] q, float[4] s) => (y) {y = DequantizeLinear<block_size=2>(q, s)}")
    with pytest.raises(ConvertError, match="does not fit its block_size"):
        convert_version(model, 20)


@pytest.mark.parametrize("batch_dims", [1, 2])
def test_gathering_by_batch_goes_below_opset_12(batch_dims):
    graph = f"(float[n,2,3,4] x, int64[n,2,1] i) => (y) {{y = GatherND<batch_dims={batch_dims}>(x, i)}}"
    converted(parse(13, graph), 11, i=np.resize([1, 0, -1], (5, 2, 1)))


@pytest.mark.parametrize(("mode", "starts"), [("linear", ""), ("linear", "i"), ("circular", "i")])
@pytest.mark.parametrize("length", [0, 2])
def test_a_cache_is_written_below_opset_24(mode, starts, length):
    graph = f"""(float[2,3,n,4] past, float[2,3,m,4] new, int64[2] i) => (float[2,3,n,4] y) {{
        y = TensorScatter<mode="{mode}">(past, new, {starts}) }}"""
    given = {"new": np.arange(24 * length).reshape(2, 3, length, 4), "i": [1, 3 if mode == "linear" else 9]}
    for target in 23, 11:
        converted(parse(24, graph), target, **given)


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        ("float", "RandomNormalLike(x)"),
        ("float", "Bernoulli(x)"),
        ("float", "GlobalLpPool(x)"),
        ("float", "QuantizeLinear(x, s)"),
        ("float", "OptionalHasElement(x)"),
        ("double", "Max(x, x)"),
        ("float", "Max(x, x)"),
        ("double", "MaxPool<kernel_shape=[1,1]>(x)"),
        ("double", "Clip(x, s)"),
        ("double", "GridSample(x, x)"),
    ],
)
def test_a_warning_tells_just_when_onnxruntime_would_no_longer_load_the_model(dtype, call):
    model = parse(21, f"({dtype}[1,1,2,2] x, {dtype} s) => (y) {{y = {call}}}")
    feeds = random_feeds(model)
    for target in 7, 8, 19, 20, 22, 27, 28:
        with warnings.catch_warnings(record=True) as caught, contextlib.suppress(ConvertError):
            warnings.simplefilter("always")
            result = convert_version(model, target)
            if caught:
                with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
                    run(result, feeds)
                result = convert_version(model, int(str(caught[0].message).split()[-1].rstrip(".")))
            run(result, feeds)
