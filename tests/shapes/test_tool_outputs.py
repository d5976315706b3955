"""Whole models from quantizers, optimizers and converters: each value is known, and none is wrong."""

import numpy as np
import onnx
import onnxruntime
import pytest
from support.inferred import assert_never_wrong, dims_of, runner, types_of

import onnxkit
from onnxkit import numpy_helper, parser

CLASSIFIER = """
<ir_version: 10, opset_import: ["" : 17]>
g (float[n, 3, h, w] x) => (float[n, 5] y) {
    features = Conv<pads = [1, 1, 1, 1]>(x, kernels)
    gate = Sigmoid(features)
    gated = Mul(features, gate)
    summed = Add(gated, features)
    leaky = LeakyRelu(summed)
    joined = Concat<axis = 1>(leaky, gate)
    halved = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(joined)
    pooled = GlobalAveragePool(halved)
    flat = Flatten(pooled)
    logits = Gemm(flat, classes, offsets)
    y = Softmax(logits)
}
"""

DECODER = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (int64[1, sequence] ids, int64[1, total] mask, float[1, 2, past, 8] keys, float[1, 2, past, 8] values)
  => (float[1, sequence, 50] logits)
  <int64[1] axes = {1}, int64 one = {1}> {
    counts = ReduceSum<keepdims = 0>(mask, axes)
    last = Sub(counts, one)
    last32 = Cast<to = 6>(last)
    mask_shape = Shape(mask)
    length = Gather(mask_shape, one)
    length32 = Cast<to = 6>(length)
    embedded = Gather(table, ids)
    normal = SimplifiedLayerNormalization(embedded, gain)
    qkv = MatMul(normal, projection)
    attended, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
        qkv, "", "", keys, values, last32, length32)
    hidden = com.microsoft.SkipSimplifiedLayerNormalization(attended, embedded, gain)
    logits = MatMul(hidden, head)
}
"""


def with_weights(text, **shapes):
    model = parser.parse_model(text)
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(random.random(shape, np.float32), name))
    return onnx.load_from_string(model.SerializeToString())


def assert_known(made, operators, feeds, *runs, assume=()):
    """Infer a model of `onnx`'s afresh. `feeds` makes the inputs for each of the sizes in `runs`."""
    model = onnxkit.load_from_string(made.SerializeToString())
    assert set(operators) <= {node.op_type for node in model.graph.node}
    del model.graph.value_info[:]
    coverage = onnxkit.infer(model, assume=assume)
    assert (coverage.shaped, coverage.new_symbols, coverage.faults) == (coverage.values, [], [])
    run = runner(model)
    for sizes in runs:
        assert_never_wrong(model, run(feeds(**sizes)), sizes)
    return model


def test_static_quantization(tmp_path):
    from onnxruntime import quantization

    def feeds(n, h, w):
        return {"x": np.ones((n, 3, h, w), np.float32)}

    class Reader(quantization.CalibrationDataReader):
        batches = iter([feeds(1, 8, 8)])

        def get_next(self):
            return next(self.batches, None)

    model = with_weights(CLASSIFIER, kernels=(4, 3, 3, 3), classes=(8, 5), offsets=(5,))
    path = tmp_path / "quantized.onnx"
    quantization.quantize_static(model, path, Reader(), quant_format=quantization.QuantFormat.QOperator)
    operators = ["QGemm", "QLinearAdd", "QLinearAveragePool", "QLinearConcat", "QLinearSoftmax"]
    assert_known(onnx.load(path), operators, feeds, {"n": 1, "h": 6, "w": 9}, {"n": 2, "h": 11, "w": 4})


def test_the_blocked_layout_of_an_optimized_classifier(tmp_path):
    model = with_weights(CLASSIFIER, kernels=(32, 3, 3, 3), classes=(64, 5), offsets=(5,))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    optimized = onnx.load(options.optimized_model_filepath)
    if "com.microsoft.nchwc" not in {node.domain for node in optimized.graph.node}:
        pytest.skip("onnxruntime has no blocked layout for this processor")

    def feeds(n, h, w):
        return {"x": np.ones((n, 3, h, w), np.float32)}

    assert_known(optimized, ["ReorderOutput"], feeds, {"n": 1, "h": 2, "w": 9}, {"n": 2, "h": 5, "w": 4})


def test_a_language_model_with_four_bit_weights():
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    def feeds(sequence, past, total):
        cache = np.ones((1, 2, past, 8), np.float32)
        ids, mask = np.ones((1, sequence), np.int64), np.ones((1, total), np.int64)
        return {"ids": ids, "mask": mask, "keys": cache, "values": cache}

    model = with_weights(DECODER, table=(50, 32), gain=(32,), projection=(32, 64), head=(32, 50))
    quantizer = MatMulNBitsQuantizer(model, block_size=16, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    runs = [
        {"sequence": 5, "past": 0, "total": 5},
        {"sequence": 1, "past": 5, "total": 6},
        {"sequence": 1, "past": 16, "total": 6},
    ]
    inferred = assert_known(
        quantizer.model.model, ["GatherBlockQuantized", "MatMulNBits"], feeds, *runs, assume=["total <= 4096"]
    )
    assert dims_of(types_of(inferred.graph)["new_keys"]) == [1, 2, "max(past, total)", 8]


def test_an_optimized_and_then_quantized_transformer(minilm, tmp_path):
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    def feeds(batch_size, sequence_length):
        tokens = np.ones((batch_size, sequence_length), np.int64)
        return dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], tokens)

    runs = [{"batch_size": 1, "sequence_length": 7}, {"batch_size": 3, "sequence_length": 4}]
    path = tmp_path / "model.onnx"
    optimizer.optimize_model(str(minilm), num_heads=12, hidden_size=384, opt_level=0).save_model_to_file(
        str(path)
    )
    fused = onnx.load(path)
    assert_known(fused, ["Attention", "BiasGelu", "SkipLayerNormalization"], feeds, *runs)
    quantization.quantize_dynamic(fused, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    assert_known(onnx.load(path), ["QAttention"], feeds, *runs)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 4])
def test_scikit_learn_pipelines(classes):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm

    def feeds(n):
        return {"x": np.ones((n, 3), np.float32)}

    samples, labels = np.random.default_rng(0).random((20, 3), np.float32), np.arange(20) % classes
    for estimator, operator in [
        (linear_model.LogisticRegression(), "LinearClassifier"),
        (linear_model.Ridge(), "LinearRegressor"),
        (svm.SVC(), "SVMClassifier"),
        (ensemble.GradientBoostingClassifier(n_estimators=2), "TreeEnsembleClassifier"),
        (ensemble.RandomForestRegressor(n_estimators=2), "TreeEnsembleRegressor"),
    ]:
        steps = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), estimator)
        model = to_onnx(steps.fit(samples, labels), initial_types=[("x", FloatTensorType([None, 3]))])
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
        assert_known(model, [operator], feeds, {"n": 1}, {"n": 6})
