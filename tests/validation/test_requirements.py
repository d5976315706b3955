"""What the operators' documents require: a breach is an error just when onnxruntime refuses it."""

import numpy as np
import onnxruntime
import pytest
from support.faults import parse

import onnxkit
from onnxkit import TensorProto, checker, helper, numpy_helper
from onnxkit._tensors import lazy_tensor

CONSTANTS = """
    float[1, 1, 2, 2] x = {1, 2, 3, 4}, float[1, 2] row = {1, 2}, float[2] v = {1, 2}, float two = {2},
    float[1, 1, 1] one = {1}, float[4] half = {1, 1, 0.5, 1},
    float[1, 3, 1] gates = {1, 1, 1}, float[1, 4] box = {0, 0, 1, 1}, float[1, 1, 4] boxes = {0, 0, 1, 1},
    float[1, 1, 1, 2] grid = {0, 0}, float[4] twice = {1, 1, 2, 2},
    int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, int64[1] first = {0}, int64[1] last = {-1}, int64[1] far = {7},
    int64[2] both = {0, 1}, int64 axis = {0}, int32[1] long = {7}, uint8[2] bits = {1, 2}, bool yes = {1},
    int64[1, 1, 1] near = {1}, int64[1, 1, 1] beyond = {2}, int64[3] roomy = {1, 1, 3},
    int64[3] tight = {1, 1, 1}, int64 four = {4}, float nought = {0}
"""
TREE = {
    "n_targets": "1",
    "nodes_treeids": "[0, 0, 0]",
    "nodes_nodeids": "[0, 1, 2]",
    "nodes_featureids": "[0, 0, 0]",
    "nodes_modes": '["BRANCH_LEQ", "LEAF", "LEAF"]',
    "nodes_values": "[0.0, 0.0, 0.0]",
    "nodes_truenodeids": "[1, 0, 0]",
    "nodes_falsenodeids": "[2, 0, 0]",
    "target_treeids": "[0, 0]",
    "target_nodeids": "[1, 2]",
    "target_ids": "[0, 0]",
    "target_weights": "[1.0, 2.0]",
}
NGRAMS = {
    "mode": '"TF"',
    "min_gram_length": "1",
    "max_gram_length": "2",
    "max_skip_count": "0",
    "ngram_counts": "[0, 1]",
    "ngram_indexes": "[0, 1]",
    "pool_int64s": "[0, 0, 1]",
}


def varied(op_type, attributes, inputs, name, *values):
    """The call with a slot for one attribute, then its usual value and the others."""
    listed = ", ".join(f"{key} = {value}" for key, value in (attributes | {name: "%s"}).items())
    usual = [attributes[name]] if name in attributes else []
    return (20, f"{op_type} <{listed}> ({inputs})", *usual, *values)


def tree(name, *values):
    return varied("ai.onnx.ml.TreeEnsembleRegressor", TREE, "row", name, *values)


def ngrams(name, *values):
    return varied("TfIdfVectorizer", NGRAMS, "both", name, *values)


# The opset, a call with a slot, what fits there, and what does not.
CASES = [
    (19, 'Resize <mode = "%s"> (x, , twice)', "linear", "bilinear", "", "NEAREST"),
    (10, 'Resize <mode = "%s"> (x, twice)', "linear", "cubic"),
    (19, 'Resize <nearest_mode = "%s"> (x, , twice)', "ceil", "round", ""),
    (19, 'Resize <mode = "linear", nearest_mode = "%s"> (x, , twice)', "ceil", "round"),
    (
        13,
        'Resize <coordinate_transformation_mode = "%s"> (x, , twice)',
        "asymmetric",
        "half-pixel",
        "half_pixel_symmetric",
        "tf_half_pixel_for_nn",
    ),
    (9, 'Upsample <mode = "%s"> (x, twice)', "linear", "bilinear"),
    (9, "Upsample (x, %s)", "twice", "half"),
    (18, 'Pad <mode = "%s"> (x, pads)', "edge", "symmetric", "wrap"),
    (19, 'Pad <mode = "%s"> (x, pads)', "wrap", "WRAP"),
    (19, 'MaxPool <kernel_shape = [2, 2], auto_pad = "%s"> (x)', "SAME_UPPER", "SAME"),
    (19, 'MaxPool <kernel_shape = [2, 2], pads = [1, 1, 1, 1], auto_pad = "%s"> (x)', "NOTSET", "SAME_UPPER"),
    (19, "MaxPool <kernel_shape = [2, 2], storage_order = %s> (x)", 1, 2),
    (19, 'Conv <pads = [0, 0, 0, 0], auto_pad = "%s"> (x, x)', "NOTSET", "VALID"),
    (19, "ConvTranspose <strides = [2, 2], output_padding = [%s, 0]> (x, x)", 1, 2),
    (20, 'Gelu <approximate = "%s"> (x)', "tanh", "fast"),
    (16, 'GridSample <mode = "%s"> (x, grid)', "bilinear", "linear"),
    (20, 'GridSample <mode = "%s"> (x, grid)', "linear", "bilinear"),
    (20, 'GridSample <padding_mode = "%s"> (x, grid)', "border", "edge"),
    (20, 'BitShift <direction = "%s"> (bits, bits)', "LEFT", "left"),
    (25, 'Cast <to = 1, round_mode = "%s"> (x)', "up", "even"),
    (20, "CumSum <reverse = %s> (v, axis)", 1, 2),
    (20, 'DepthToSpace <blocksize = 1, mode = "%s"> (x)', "CRD", "crd"),
    (20, "LpNormalization <p = %s> (x)", 1, 3),
    (20, "LRN <size = %s> (x)", 1, 0),
    (20, "Mod <fmod = %s> (v, v)", 1, 0, 2),
    (20, "Multinomial <sample_size = %s> (row)", 2, 0),
    (20, "NonMaxSuppression <center_point_box = %s> (boxes, one)", 1, 2),
    (20, "NonMaxSuppression (boxes, one, far, %s)", '""', "two"),
    (20, "Dropout (x, %s)", '""', "two"),
    (20, "ReverseSequence <batch_axis = %s, time_axis = 1> (row, first)", 0, 1, 2),
    (20, "ReverseSequence <batch_axis = 0, time_axis = 1> (row, %s)", "first", "far"),
    (
        20,
        "GRU <hidden_size = 1, activations = [%s]> (one, gates, gates)",
        '"sigmoid", "Tanh"',
        '"Relu"',
        '"Relu", "Gelu"',
    ),
    (20, 'GRU <hidden_size = 1, direction = "%s"> (one, gates, gates)', "reverse", "backward"),
    (20, "GRU <hidden_size = 1, clip = %s> (one, gates, gates)", 1.0, -1.0),
    (20, "GRU <hidden_size = 1> (one, gates, gates, , %s)", '""', "long"),
    (20, "RNN <hidden_size = 1, activations = [%s]> (one, one, one)", '"Tanh", "Tanh"', '"tanh"'),
    (16, 'RoiAlign <mode = "%s"> (x, box, first)', "avg", "mean"),
    (16, 'RoiAlign <coordinate_transformation_mode = "%s"> (x, box, first)', "half_pixel", "corners"),
    (16, 'ScatterElements <reduction = "%s"> (v, both, v)', "add", "max"),
    (20, "Unique <sorted = %s> (v)", 0, 2),
    (20, "Gather (v, %s)", "last", "far"),
    (20, "GatherElements (v, %s)", "last", "far"),
    (20, "NegativeLogLikelihoodLoss <ignore_index = %s> (row, far)", 7, 6),
    (20, "Concat <axis = 0> (v, %s)", "v", '""'),
    (
        20,
        "Scan <num_scan_inputs = 1, scan_input_directions = [%s], body = b (a) => (c) { c = Neg (a) }> (v)",
        "1",
        "1, 1",
        "2",
    ),
    (23, "Attention <qk_matmul_output_mode = %s> (x, x, x)", 3, 4),
    (20, "Split <num_outputs = %s> (v)", 1, 2),
    (20, "ConvTranspose <output_shape = [%s, 3]> (x, x)", 3, 0, 4),
    (20, "ConvTranspose <strides = [2, 2], output_padding = [1, 1], output_shape = [%s, 5]> (x, x)", 5, 6),
    (20, "Conv <strides: ints = [%s]> (x, x)", "1, 1", ""),
    (20, "MaxPool <kernel_shape = [1, 1], pads: ints = [%s]> (x)", "0, 0, 0, 0", ""),
    (20, "Transpose <perm: ints = [%s]> (v)", "0", ""),
    (20, "MaxUnpool <kernel_shape = [2]> (one, %s)", "near", "beyond"),
    (20, "MaxUnpool <kernel_shape = [2]> (one, near, %s)", "roomy", "tight"),
    (24, "TensorScatter (gates, one, %s)", "first", "far"),
    (20, "CenterCropPad (v, %s)", "far", "last"),
    (20, "MelWeightMatrix (four, %s, four, nought, nought)", "four", "axis"),
    (20, "ai.onnx.ml.LinearRegressor <coefficients = [%s]> (row)", "1.0, 1.0", "1.0"),
    ngrams("mode", '"tf"'),
    ngrams("min_gram_length", "0", "3"),
    ngrams("max_gram_length", "3"),
    ngrams("pool_int64s", "[0, 0, 1, 1]"),
    ngrams("weights", "[1.0, 1.0]", "[1.0]"),
    (20, 'ai.onnx.ml.Normalizer <norm = "%s"> (row)', "L1", "L3"),
    (20, "ai.onnx.ml.Scaler <scale = [1.0], offset = [%s]> (row)", "1.0", "1.0, 2.0"),
    (20, "ai.onnx.ml.Imputer <imputed_value_floats = [1.0] %s> (row)", "", ", imputed_value_int64s = [1]"),
    (20, "ai.onnx.ml.FeatureVectorizer <inputdimensions = [%s]> (row)", "2", "2, 2"),
    (20, "ai.onnx.ml.ZipMap <classlabels_int64s = [%s]> (row)", "1, 2", "1"),
    (20, "ai.onnx.ml.ArrayFeatureExtractor (row, %s)", "first", "last", "far"),
    (
        20,
        "ai.onnx.ml.LinearRegressor <coefficients = [1.0, 1.0], intercepts = [%s]> (row)",
        "1.0",
        "1.0, 2.0",
    ),
    tree("post_transform", '"PROBIT"', '"SIGMOID"'),
    tree("aggregate_function", '"MIN"', '"MEAN"'),
    tree("nodes_modes", '["LEQ", "LEAF", "LEAF"]'),
    tree("nodes_values", "[0.0]"),
    tree("nodes_truenodeids", "[7, 0, 0]"),
    tree("nodes_hitrates", "[1.0, 1.0, 1.0]", "[1.0]"),
    tree("nodes_featureids", "[2, 0, 0]"),
    tree("target_ids", "[0, 1]"),
    tree("target_weights", "[1.0]"),
    tree("base_values", "[1.0]", "[1.0, 2.0]"),
]


def model_of(nodes, opset=21, constants=CONSTANTS, functions=""):
    imports = f'"": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1, "local": 1'
    return parse(
        f"<ir_version: 10, opset_import: [{imports}]> g () => (y) <{constants}> {{ {nodes} }} {functions}"
    )


def runs(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})
    except Exception:
        return False
    return True


def findings_of(source):
    """Less those that all these models have: spare constants, and an output of no stated type."""
    findings = onnxkit.check(source)
    return [item for item in findings if item.code != "unused-initializer" and item.path != "graph.output[0]"]


def codes_of(source):
    return [finding.code for finding in findings_of(source)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1].split()[0])
def test_a_breach_is_an_error_just_when_onnxruntime_refuses_it(case):
    opset, call, fitting, *breaches = case
    sound = model_of(f"y = {call % fitting}", opset)
    assert runs(sound)
    assert findings_of(sound) == []
    for breach in breaches:
        model = model_of(f"y = {call % breach}", opset)
        found = [(finding.severity, finding.path) for finding in findings_of(model)]
        assert found == [("warning" if runs(model) else "error", "graph.node[0]")], breach


ENSEMBLE = """y = ai.onnx.ml.TreeEnsemble <n_targets = 1, tree_roots = [1], nodes_featureids = [0, 0],
    nodes_splits = float[2] {0, 0}, nodes_truenodeids = [0, 0], nodes_falsenodeids = [1, 1],
    nodes_falseleafs = [1, 1], leaf_targetids = [0, 0], leaf_weights = float[2] {1, 2},
    membership_values = float[2] {1, nan}, nodes_modes = uint8[2] {%s}, nodes_trueleafs = [%s]> (row)"""


@pytest.mark.parametrize(
    ("modes", "leaves", "is_sound"),
    [("6, 0", "1, 0", True), ("6, 6", "1, 0", False), ("6, 9", "1, 0", False), ("6, 0", "0, 0", False)],
)
def test_a_tree_ends_in_leaves_and_has_the_sets_that_it_tests(modes, leaves, is_sound):
    model = model_of(ENSEMBLE % (modes, leaves))
    model.opset_import[1].version = 5
    assert runs(model) == is_sound
    assert codes_of(model) == ([] if is_sound else ["invalid-attribute"])


@pytest.mark.parametrize("opset", [23, 25])
def test_an_undefined_mode_of_an_output_that_is_read_is_an_error_where_onnxruntime_refuses_it(opset):
    model = model_of("a, , , y = Attention <qk_matmul_output_mode = 7> (x, x, x)", opset)
    found = [finding.severity for finding in findings_of(model) if "qk_matmul" in finding.message]
    assert found == ["warning" if runs(model) else "error"]


def test_the_message_gives_the_choices():
    (finding,) = findings_of(model_of('y = Resize <mode = "bilinear"> (x, , twice)'))
    assert (
        finding.message
        == 'Resize for "y" has mode "bilinear", but it must be "nearest", "linear" or "cubic".'
    )


def test_each_node_of_a_faulty_call_is_found():
    model = model_of('a = Gelu <approximate = "fast"> (x) b = Neg (a) y = Gelu <approximate = "fast"> (b)')
    assert [finding.path for finding in findings_of(model)] == ["graph.node[0]", "graph.node[2]"]


@pytest.mark.parametrize(("mode", "expected"), [("tanh", []), ("fast", ["invalid-attribute"])])
def test_a_value_that_a_call_passes_to_a_function_is_judged(mode, expected):
    function = """<domain: "local", opset_import: ["": 21]>
        F <how> (a) => (b) { b = Gelu <approximate: string = @how> (a) }"""
    model = model_of(f'y = local.F <how = "{mode}"> (x)', functions=function)
    assert codes_of(model) == expected
    assert runs(model) == (not expected)


def test_an_index_in_a_branch_that_is_never_taken_is_no_fault():
    branches = """then_branch = a () => (p) { p = Gather (v, first) },
                  else_branch = b () => (q) { q = Gather (v, far) }"""
    model = model_of(f"y = If <{branches}> (yes)")
    assert runs(model)
    assert findings_of(model) == []


def test_an_unnamed_output_of_a_list_is_an_error_that_onnx_passes():
    """onnxruntime crashes on this model."""
    model = model_of('"", y = Split <num_outputs = 2> (v)')
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1]))
    assert codes_of(model) == ["wrong-arity"]
    checker.check_model(model, full_check=True)


@pytest.mark.parametrize(
    ("second", "expected"),
    [("Constant <value_float = 2.0> ()", "tolerated"), ("Neg (a)", "duplicate-node-name")],
)
def test_constant_nodes_may_share_a_name(second, expected):
    model = model_of(f"[n] a = Constant <value_float = 1.0> () [n] b = {second} [n] y = Add (a, b)")
    assert {finding.code for finding in findings_of(model)} == {"tolerated", expected}
    assert runs(model) == (expected == "tolerated")


@pytest.mark.parametrize(
    ("data_type", "fitting", "wide"),
    [
        ("INT8", -128, 300),
        ("UINT8", 255, -1),
        ("BOOL", 1, 2),
        ("FLOAT16", 65535, 65536),
        ("FLOAT8E4M3FN", 255, 256),
    ],
)
def test_an_entry_that_is_too_wide_for_its_type_is_found(data_type, fitting, wide):
    model = model_of("y = Cast <to = 1> (w)")
    tensor = model.graph.initializer.add(name="w", data_type=getattr(TensorProto, data_type), dims=[2])
    tensor.int32_data.extend([0, fitting])
    assert findings_of(model) == []
    tensor.int32_data[1] = wide
    assert codes_of(model) == ["tolerated" if runs(model) else "invalid-tensor"]


def test_the_operators_of_onnxruntime_are_known():
    assert findings_of(model_of("y = com.microsoft.FastGelu (v)")) == []
    (finding,) = findings_of(model_of("y = com.microsoft.FastGelo (v)"))
    assert finding.code == "no-schema"
    assert 'Did you mean "FastGelu"?' in finding.message


@pytest.mark.parametrize("number", [np.inf, np.nan])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_scale_that_is_not_finite_is_found_wherever_it_is_kept(number, dtype, tmp_path):
    model = model_of("y = DequantizeLinear <axis = 0> (bits, scale)")
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, number], dtype), "scale"))
    assert codes_of(model) == ["non-finite-scale"]
    onnxkit.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert codes_of(tmp_path / "model.onnx") == ["non-finite-scale"]


def test_a_packed_weight_may_have_float_zero_points():
    model = model_of("y = com.microsoft.MatMulNBits <K = 32, N = 4, bits = 4, block_size = 16> (a, w, s, z)")
    arrays = {
        "a": np.ones((1, 32), "f"),
        "w": np.zeros((4, 2, 8), "B"),
        "s": np.ones((4, 2), "f"),
        "z": np.ones((4, 2), "f"),
    }
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    parameters = [{"key": "SCALE_TENSOR", "value": "s"}, {"key": "ZERO_POINT_TENSOR", "value": "z"}]
    model.graph.quantization_annotation.add(tensor_name="w", quant_parameter_tensor_names=parameters)
    assert runs(model)
    assert findings_of(model) == []


def test_a_lazy_weight_is_not_computed():
    model = model_of("y = Neg (w)")
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [64, 64]))
    model.graph.initializer.append(lazy_tensor("w", np.float32, [64, 64], lambda: pytest.fail("computed")))
    assert findings_of(model) == []
    checker.check_model(model, full_check=True)
