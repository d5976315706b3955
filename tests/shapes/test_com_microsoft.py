"""The operators that onnxruntime adds to the specification."""

import numpy as np
import pytest
from support.layers import Layer, ints

SCALED = [np.float32(1), np.uint8(0)]
GROUPS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
LINEAR = {"update_rule": "linear", "outputs": 2}
NGRAMS = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 0}


def contrib(op_type, *inputs, **attributes):
    return Layer(f"com.microsoft.{op_type}", *inputs, **attributes)


RUNNABLE = [
    contrib("Attention", "n,h,8", "8,24", "24", None, "2,n,2,w,4", num_heads=2, outputs=2),
    contrib("Attention", "n,h,8", "8,28", "28", num_heads=2, qkv_hidden_sizes=[8, 8, 12]),
    contrib("QAttention", "uint8:n,h,8", "uint8:8,24", "24", "", "", num_heads=2),
    contrib("MultiHeadAttention", "n,h,8", "n,w,8", "n,w,12", num_heads=2),
    contrib("MultiHeadAttention", "n,h,8", "n,2,w,4", "n,2,w,4", num_heads=2),
    contrib("MultiHeadAttention", *["n,h,8"] * 3, None, None, None, *["n,2,w,4"] * 2, num_heads=2, outputs=3),
    contrib(
        "GroupQueryAttention",
        "1,h,32",
        *["1,h,16"] * 2,
        *["1,2,w,8"] * 2,
        "int32:1=h+w-1",
        "int32:=h+w",
        **GROUPS,
    ),
    contrib(
        "GroupQueryAttention", "1,2,64", None, None, *["1,2,w,8"] * 2, "int32:1=4", np.int32(5), **GROUPS
    ),
    contrib("GroupQueryAttention", "n,5,64", None, None, None, None, "int32:n=4", np.int32(5), **GROUPS),
    contrib("RotaryEmbedding", "n,h,16", "int64:n,h", "20,4", "20,4"),
    contrib("SkipLayerNormalization", "n,h,4", "h,4", "4", outputs=4),
    contrib("SkipSimplifiedLayerNormalization", "n,h,4", "n,h,4", "4", outputs=4),
    contrib("EmbedLayerNormalization", "int32:n,h", None, "5,4", "20,4", None, "4", "4", outputs=3),
    contrib("BiasGelu", "n,h,4", "4"),
    contrib("FastGelu", "n,4", "4"),
    contrib("Gelu", "n,4"),
    contrib("QuickGelu", "n,4"),
    contrib("FusedConv", "n,4,h,w", "6,4,3,3", strides=[2, 2], activation="Relu"),
    contrib("FusedGemm", "n,4", "5,4", transB=1, activation="Relu"),
    contrib("FusedMatMul", "n,4,h", "w,4", transA=1, transB=1),
    contrib("FusedMatMul", "h,n,3,5", "5,n,3,w", transBatchA=1, transBatchB=1),
    contrib("NhwcMaxPool", "uint8:n,h,w,3", kernel_shape=[2, 3], strides=[2, 2]),
    contrib("GridSample", "n,3,h,w", "n,5,6,2"),
    contrib("CDist", "n,4", "h,4", metric="euclidean"),
    contrib("MurmurHash3", "int32:n,h"),
    contrib("Tokenizer", "object:2='a '*h", mark=0, mincharnum=1, pad_value="#", separators=[" "]),
    contrib("QuantizeLinear", "n,3", "", "int16:"),
    contrib("DequantizeLinear", "uint16:n,3", "", "uint16:"),
    contrib("QLinearAdd", "uint8:n,1", *SCALED, "uint8:h", *SCALED * 2),
    contrib("QLinearMul", "uint8:h", *SCALED, "uint8:n,h", *SCALED * 2),
    contrib("QLinearSigmoid", "uint8:n,h", *SCALED * 2),
    contrib("QLinearLeakyRelu", "uint8:n,h", *SCALED * 2),
    contrib("QLinearWhere", "bool:n,1", "uint8:h", *SCALED, "uint8:1", *SCALED * 2),
    contrib("QLinearConcat", *SCALED, "uint8:n,h", *SCALED, "uint8:n,3", *SCALED, axis=-1),
    contrib("QLinearAveragePool", "uint8:n,h,w,3", *SCALED * 2, kernel_shape=[2, 2], channels_last=1),
    contrib("QLinearGlobalAveragePool", "uint8:n,3,h,w", *SCALED * 2),
    contrib("QLinearConv", "uint8:n,h,w,4", *SCALED, "uint8:6,4,3,3", *SCALED * 2, channels_last=1),
    contrib("QGemm", "uint8:n,4", *SCALED, "uint8:5,4", *SCALED, transB=1),
    contrib("QGemm", "uint8:n,4", *SCALED, "uint8:4,5", *SCALED, "int32:5", *SCALED),
    contrib("DynamicQuantizeMatMul", "n,h,4", "uint8:4,5", ""),
    contrib("MatMulIntegerToFloat", "uint8:n,h,4", "uint8:4,5", "", ""),
    contrib("MatMulNBits", "n,h,32", "uint8:5,2,8", "10", K=32, N=5, bits=4, block_size=16),
    contrib("MatMulBnb4", "n,32", "uint8:80", "10", K=32, N=5, block_size=16, quant_type=1),
    contrib("GatherBlockQuantized", "uint8:5,16", "int64:n,h", "5,2", block_size=16),
    contrib(
        "DynamicQuantizeLSTM",
        "h,n,3",
        "uint8:1,3,16",
        "uint8:1,4,16",
        *[None] * 5,
        *["1", "uint8:1"] * 2,
        hidden_size=4,
        outputs=3,
    ),
    contrib("LinearAttention", "n,h,16", "n,h,8", "n,h,6", **LINEAR, q_num_heads=4, kv_num_heads=2),
    contrib(
        "LinearAttention", "n,h,8", "n,h,8", "n,h,12", "n,4,4,3", **LINEAR, q_num_heads=2, kv_num_heads=4
    ),
    contrib("LinearAttentionGate", "n,h,4", "4", "4", "n,h,4", outputs=2),
    contrib("GatedDeltaNet", *["n,h,2,4"] * 2, "n,h,4,3", None, *["n,h,4"] * 2, outputs=2),
    contrib("GatedDeltaNet", "h,28", None, None, "int32:2=[0,h]", *["h,4"] * 2, "1,4,3,4", outputs=2),
    contrib("CausalConvWithState", "n,4,h", "4,1,3", outputs=2, dilation=2),
    contrib("CausalConvWithState", "n,h,2,2", "4,1,3", None, "n,2,2,2", outputs=2, channels_last=1),
    contrib("VarlenCausalConvWithState", "h,4", "4,1,3", "int32:2=[0,h]", None, "1,4,2", outputs=3),
    contrib("NGramHashMapping", "int64:n,h", "int64:3", "int64:4", **NGRAMS, outputs=2),
    contrib("VarlenNGramHashMapping", "int64:h", "int64:3", "int64:4", "int32:2=[0,h]", **NGRAMS, outputs=2),
    contrib("NGramRepeatBlock", "int64:n,h", "n,5", ngram_size=2),
    contrib("BifurcationDetector", "int64:h", "int64:w", "int64:1", outputs=2),
    contrib("DecoderMaskedMultiHeadAttention", "n,1,8", "n,2,w,4", "n,2,w,4", num_heads=2),
    contrib("BranchwiseRMSNorm", "n,h,2,4"),
    contrib("EngramGate", *["n,h,2,4"] * 2, "n,h,4", *["2,4"] * 3, outputs=2),
    contrib("GatedAdd", "n,h,4", "n,h,4", "n,h,1"),
    contrib("ScaledSiLU", "n,h"),
    contrib("HyperConnectionPreMix", "n,h,2,4", "n,h,2"),
    contrib("HyperConnectionPreMix", "n,8", "n,2", num_branches=2),
    contrib("HyperConnectionPostMix", "n,2,4", "n,4", "n,2"),
    contrib("MoEGroupRouter", "n,h,4", "4", top_k=2),
    contrib("GatherPacked", "uint8:5,34", "int64:n,h", K=32, packed_type=8, output_dtype=1),
    contrib("MatMulInteger16", "int16:n,h", "int16:h,3"),
    contrib("ConvTransposeWithDynamicPads", "n,2,h,w", "2,3,3,3", ints(1, 0, 1, 1), strides=[2, 1]),
    contrib("MaxpoolWithMask", "n,2,h,w", "int32:1,1,h,w", kernel_shape=[2, 2], strides=[2, 2]),
    contrib("CropAndResize", "n,2,h,w", "3,4", "int32:3=0", np.int32([4, 5])),
    contrib("ExpandDims", "n,h", np.int32(-1)),
    contrib("GatherND", "n,h,w", "int64:3,2=0"),
    contrib("Pad", "n,h", ints([1, 0, 2, 1])),
    contrib("Range", np.int32(2), np.int32(7)),
    contrib("UnfoldTensor", "n,h,3", dim=1, size=3, step=2),
    contrib("Unique", "h", outputs=3),
    contrib("DynamicTimeWarping", "h,w"),
    contrib("WordConvEmbedding", "int32:n,h", "6,1,2,3", "6", "5,3"),
    Layer("LayerNormalization", "n,h,4", "4", "4", outputs=3, opset=14),
    Layer("SimplifiedLayerNormalization", "n,h,4", "4", outputs=2, opset=14),
    Layer("ThresholdedRelu", "n,h", opset=9),
    Layer("MeanVarianceNormalization", "n,2,h,w", opset=8),
    Layer("Affine", "n,h", opset=9),
    Layer("Crop", "n,2,h,w", border=[1, 2, 0, 1], opset=9),
    Layer("Crop", "n,2,h,w", border=[1, 2, 0, 1], scale=[2, 3], opset=9),
    Layer("DynamicSlice", "n,h", ints(1), ints(-1), ints(1), opset=9),
]
SPECIFIED = [
    (
        contrib("PagedAttention", "h,64", None, None, *["n,16,2,8"] * 2, *["int32:w"] * 3, **GROUPS),
        [["h", 32], ["n", 16, 2, 8], ["n", 16, 2, 8]],
    ),
    (contrib("PackedMultiHeadAttention", "h,2,3,4", num_heads=2), [["h", 8]]),
    (
        contrib("RemovePadding", "n,h,8", "int32:n", outputs=3),
        [["removepadding__0", 8], ["n", "h"], ["n + 1"]],
    ),
    (contrib("RestorePadding", "w,8", "int32:n,h"), [["n", "h", 8]]),
    (contrib("DynamicSparseAttention", "n,h,64", num_heads=4, kv_num_heads=2), [["n", "h", 32]]),
    (
        contrib("SparseAttentionIndexer", "n,h,64", policy_mode="qsa", compress_ratio=4, token_budget=8),
        [["n", "h", 11]],
    ),
    (contrib("RMSNormRotary", "float16:n,h,2,8", input_width=4), [["n", "h", 8]]),
    (contrib("SwiGLU", "n,h,8"), [["n", "h", 4]]),
    (
        contrib("MatMulNBitsQkv", "n,32", K=32, Nq=16, Nkv=8, outputs=4),
        [["n", 16], ["n", 8], ["n", 8], ["n", 32]],
    ),
    (contrib("MatMulBlockQuantizedFp4Weight", "n,32", "uint8:5,16"), [["n", 5]]),
    (contrib("GreedySearch", "int32:n,h", np.int32([20])), [["n", 20]]),
    (
        contrib("WhisperBeamSearch", "n,80,w", np.int32([20]), None, np.int32([4]), np.int32([2]), outputs=2),
        [["n", 2, 20], ["n", 2]],
    ),
    (
        Layer("EfficientNMS_TRT", "n,h,4", "n,h,3", max_output_boxes=9, outputs=3),
        [["n", 1], ["n", 9, 4], ["n", 9]],
    ),
    (contrib("NhwcConv", "n,h,w,4", "6,3,3,4"), [["n", "h - 2", "w - 2", 6]]),
    (contrib("BiasSplitGelu", "n,h,8", "8"), [["n", "h", 4]]),
    (contrib("RelativePositionBias", "32,8", np.int64(3), np.int64(5), max_distance=128), [[1, 8, 3, 5]]),
    (contrib("MultiHeadAttention", "n,h,2,3,4", num_heads=2), [["n", "h", 8]]),
]
FAULTY = [
    (contrib("Attention", "n,h,8", "6,24", num_heads=2), "the first of weights"),
    (
        contrib("GroupQueryAttention", "1,2,60", None, None, None, None, "int32:1", "int32:", **GROUPS),
        "a multiple of",
    ),
    (
        contrib("MatMulNBits", "n,30", "uint8:5,2,8", "10", K=32, N=5, block_size=16),
        "cannot multiply [n, 30] by [32, 5]",
    ),
    (contrib("SkipLayerNormalization", "n,h,4", "n,h,4", "5"), "gamma of shape [4]"),
]


@pytest.mark.parametrize("layer", RUNNABLE, ids=str)
def test_shapes_are_those_that_onnxruntime_computes(layer):
    layer.assert_as_run()


@pytest.mark.parametrize(("layer", "shapes"), SPECIFIED, ids=str)
def test_shapes_are_those_of_the_specification(layer, shapes):
    assert layer.shapes() == shapes


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)


def test_a_missing_input_is_reported_without_a_schema():
    contrib("FusedMatMul", "n,4").assert_fault("lacks", "signature")
