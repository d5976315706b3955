"""Every version of every operator, with what a node needs to cross it.

Three things need no row, because the schemas tell them: an operator's first version, below which it is
lowered; element types that came or went; and new optional inputs, outputs and attributes, which a node
going down must leave out or at their defaults.
A version with no other change is in `_SAME_MEANING`. One that is in neither table is refused.
"""

from collections import defaultdict
from functools import cache

from onnxkit._editing.opsets.steps import arithmetic, control, early, images, layers, quantization, shaping
from onnxkit._editing.opsets.steps.kinds import (
    NEW_DILATIONS,
    REDEFINED,
    Step,
    list_to_input,
    negative_axes,
    new_values,
    now_fixed,
    old_default,
    removed,
    renamed_to,
    renamed_values,
    was_fixed,
    without_effect,
)
from onnxkit._editing.opsets.steps.lowerings import lower

_SOFTMAXES = "Hardmax LogSoftmax Softmax"
_SCATTERS = "ScatterElements ScatterND"
_REDUCTIONS_BUT_SUM = """
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare
"""
_ONCE_IN_PLACE = """
    Abs Add BatchNormalization Ceil Clip Div Dropout Elu Exp Floor HardSigmoid InstanceNormalization
    LeakyRelu Log Max Mean Min Mul Neg PRelu Reciprocal Relu Selu Sigmoid Sqrt Sub Sum Tanh
"""

# The version, its operators, and the step. Where an operator has several, they run in this order.
_STEPS: list[tuple[int, str, Step]] = [
    (2, "GlobalLpPool LabelEncoder LpPool Pad Split", REDEFINED),
    (3, "GRU", REDEFINED),
    (4, "Concat", old_default("axis", 1)),
    (5, "Reshape", removed("consumed_inputs")),
    (5, "Reshape", list_to_input("shape", 1)),
    (5, "TreeEnsembleClassifier TreeEnsembleRegressor", REDEFINED),
    (6, _ONCE_IN_PLACE, removed("consumed_inputs")),
    (6, "Selu", old_default("alpha", 1.6732)),
    (6, "Selu", old_default("gamma", 1.0507)),
    (6, "BatchNormalization", early.BATCH_NORM_IN_PLACE),
    (6, "Cast", early.CAST_TYPE),
    (6, "Tile", REDEFINED),
    (7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor", early.NUMPY_BROADCASTING),
    (7, "BatchNormalization Dropout", early.IS_TEST),
    (7, "Gemm", early.GEMM_BROADCASTING),
    (7, "GRU LSTM RNN", early.OUTPUT_SEQUENCE),
    (7, "PRelu", early.PRELU_BROADCASTING),
    (7, "Upsample", early.UPSAMPLE_SCALES),
    (7, "Upsample", renamed_values("mode", bilinear="linear")),
    (8, "Max Mean Min Sum", arithmetic.VARIADIC_BROADCASTING),
    (8, "MaxPool", without_effect("storage_order")),
    (9, "BatchNormalization", now_fixed("spatial", 1)),
    (9, "Constant", shaping.CONSTANT_TYPES),
    (9, "Scan", control.SCAN_BATCH_AXIS),
    (9, "Upsample", list_to_input("scales", 1)),
    (10, "AveragePool MaxPool", images.POOL_CEIL_MODE),
    (10, "Dropout", layers.DROPOUT_MASK_TYPE),
    (10, "MaxPool", NEW_DILATIONS),
    (10, "Resize", images.RESIZE_AS_UPSAMPLE),
    (10, "Slice", shaping.SLICE_STEPS),
    (10, "Slice", list_to_input("starts", 1)),
    (10, "Slice", list_to_input("ends", 2)),
    (10, "Slice", list_to_input("axes", 3)),
    (10, "TopK", shaping.TOP_K_INPUT),
    (10, "Upsample", images.UPSAMPLE_WITHDRAWN),
    (11, f"ArgMax ArgMin Compress Concat Flatten Split TopK {_SOFTMAXES}", negative_axes("axis")),
    (11, f"ReduceSum Squeeze {_REDUCTIONS_BUT_SUM}", negative_axes("axes")),
    (11, "Clip", arithmetic.CLIP_BOUNDS),
    (11, "DepthToSpace", shaping.BLOCK_ORDER),
    (11, "Gather ScatterElements", shaping.NEGATIVE_INDICES),
    (11, "Gemm", arithmetic.GEMM_OPTIONAL_BIAS),
    (11, "If", control.IF_BRANCH_SHAPES),
    (11, "OneHot", negative_axes("axis", added=lambda axis: 1)),
    (11, "OneHot", shaping.ONE_HOT_NEGATIVE_INDICES),
    (11, "Pad", list_to_input("pads", 1)),
    (11, "Pad", shaping.PAD_VALUE),
    (11, "Resize", images.RESIZE_COORDINATES),
    (11, "Scan", control.SCAN_NEGATIVE_AXES),
    (11, "Scatter", shaping.SCATTER_WITHDRAWN),
    (11, "ScatterElements", Step(down=renamed_to("Scatter"))),
    (11, "Slice", shaping.SLICE_NEGATIVE_AXES),
    (11, "TopK", without_effect("sorted")),
    (11, "TopK", shaping.TOP_K_SMALLEST),
    (11, "Unsqueeze", negative_axes("axes", added=len)),
    (12, "ArgMax ArgMin", arithmetic.LAST_INDEX),
    (12, "Clip", arithmetic.CLIP_OF_DOUBLES),
    (12, "Constant", shaping.CONSTANT_FORMS),
    (12, "Dropout", layers.DROPOUT_INPUTS),
    (12, "GatherND", shaping.GATHER_BATCH_AXES),
    (12, "Pow", arithmetic.POW_EXPONENT_TYPE),
    (13, _SOFTMAXES, arithmetic.SOFTMAX_AXIS),
    (13, "DequantizeLinear QuantizeLinear", quantization.BY_AXIS),
    (13, "ReduceSum", arithmetic.REDUCE_AXES),
    (13, "Resize", images.RESIZE_TF_COORDINATES),
    (13, "Resize", images.RESIZE_OPTIONAL_INPUTS),
    (13, "Split", list_to_input("split", 1)),
    (13, "Squeeze Unsqueeze", list_to_input("axes", 1)),
    (14, "BatchNormalization", layers.BATCH_NORM_TRAINING),
    (14, "GRU LSTM RNN", layers.RECURRENT_LAYOUT),
    (14, "Reshape", shaping.RESHAPE_ALLOW_ZERO),
    (15, "Shape", shaping.SHAPE_RANGE),
    (16, "RoiAlign", was_fixed("coordinate_transformation_mode", "output_half_pixel")),
    (16, "Scan", control.SCAN_OUTPUT_RANKS),
    (18, _REDUCTIONS_BUT_SUM, arithmetic.REDUCE_AXES),
    (18, _SCATTERS, new_values("reduction", "max", "min")),
    (18, "LpPool", NEW_DILATIONS),
    (18, "Pad", shaping.PAD_AXES),
    (18, "Resize", images.RESIZE_OPTIONS),
    (18, "Resize", images.RESIZE_AXES),
    (18, "Split", shaping.SPLIT_NUM_OUTPUTS),
    (19, "AveragePool", NEW_DILATIONS),
    (19, "Cast CastLike QuantizeLinear", without_effect("saturate")),
    (19, "DequantizeLinear", quantization.HALF_SCALE),
    (19, "Pad", shaping.PAD_WRAP),
    (19, "Resize", images.RESIZE_SYMMETRIC),
    (20, "DFT", shaping.DFT_AXIS),
    (20, "GridSample", images.GRID_SAMPLE_ANY_RANK),
    (20, "GridSample", renamed_values("mode", bilinear="linear", bicubic="cubic")),
    (21, "GroupNormalization", Step(layers.scale_each_channel, lower)),
    (21, "DequantizeLinear QuantizeLinear", quantization.BLOCKS_AND_SHORTS),
    (21, "QuantizeLinear", quantization.OUTPUT_TYPE),
    (22, "AveragePool MaxPool", images.POOL_CEIL_MODE),
    (23, "DequantizeLinear", quantization.type_of_scale("output_dtype")),
    (23, "QuantizeLinear", quantization.type_of_scale("precision")),
    (24, "Attention", layers.ATTENTION_SHORT_MASK),
    (24, "Cast CastLike", layers.CAST_OF_INFINITY),
    (24, "Cast CastLike", without_effect("round_mode")),
    (25, "Attention", layers.ATTENTION_WINDOWS),
    (27, "Range", without_effect("stash_type")),
    (28, "Mod", arithmetic.MOD_OF_FLOATS),
    (28, "SpaceToDepth", shaping.BLOCK_ORDER),
    (29, _SCATTERS, new_values("reduction", "mean")),
    (29, "Gemm", arithmetic.GEMM_ANY_RANK),
    (29, "GatherND", shaping.INT32_INDICES),
    (29, "HammingWindow", arithmetic.HAMMING_COEFFICIENTS),
    (29, "MeanVarianceNormalization", Step(down=lower)),
]

# Some of these corrected the text to what runtimes always did: the automatic padding of Conv,
# ConvTranspose and the pools at 11, and the shifts past the width of the type of BitShift at 28.
_SAME_MEANING = {
    3: "TreeEnsembleClassifier TreeEnsembleRegressor",
    4: "LabelEncoder",
    6: "Gemm",
    7: "AveragePool",
    9: "Cast Flatten Gemm Greater Less MatMul PRelu",
    11: """
        AveragePool Constant Conv ConvTranspose Equal Loop LpPool MaxPool MaxUnpool NonMaxSuppression
    """,
    12: "Max MaxPool Min ReduceMax ReduceMin",
    13: """
        Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf Exp Expand
        Flatten Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN Less Log Loop MatMul
        Max Mean MeanVarianceNormalization Min Mod Mul Neg NegativeLogLikelihoodLoss NonZero Pad Pow
        Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
        ReduceSumSquare Relu Reshape ScatterElements ScatterND Shape Sigmoid Sign Size Slice
        SoftmaxCrossEntropyLoss SpaceToDepth Sqrt Sub Sum Tanh Tile Transpose
    """,
    14: "Add CumSum Div Identity Mul Relu Sub",
    15: "BatchNormalization Pow",
    16: "GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu ScatterElements ScatterND Where",
    18: "OptionalGetElement OptionalHasElement",
    19: "Constant Equal Identity If Loop Reshape Scan Shape Size",
    20: "ConstantOfShape IsInf IsNaN ReduceMax ReduceMin",
    21: """
        Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad QLinearMatMul
        Reshape Scan Shape Size Squeeze Transpose Unsqueeze
    """,
    22: """
        Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu
        EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish
        InstanceNormalization LSTM LpNormalization LpPool MaxRoiPool MaxUnpool Mish Multinomial
        NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign
        Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu
    """,
    23: """
        Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad Reshape Scan Shape Size Squeeze
        Transpose Unsqueeze
    """,
    24: """
        Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad QuantizeLinear Reshape Scan
        Shape Size SplitToSequence Squeeze TopK Transpose Unsqueeze
    """,
    25: """
        Cast CastLike Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad
        QuantizeLinear Reshape Scan Shape Size Squeeze Transpose Unsqueeze
    """,
    28: """
        BitShift Cast Celu Compress DepthToSpace DequantizeLinear Einsum OneHot Optional OptionalGetElement
        OptionalHasElement QuantizeLinear ReduceLogSum ReduceLogSumExp ReverseSequence Unique
    """,
    29: "CausalConvWithState LinearAttention",
}


def find_steps(op_type: str, version: int) -> list[Step] | None:
    """The steps of one version of an operator. None if nobody has checked what it changed."""
    return _index().get((op_type, version))


@cache
def _index() -> dict[tuple[str, int], list[Step]]:
    index: dict[tuple[str, int], list[Step]] = defaultdict(list)
    for version, op_types, step in _STEPS:
        for op_type in op_types.split():
            index[op_type, version].append(step)
    same: dict[tuple[str, int], list[Step]] = {
        (op_type, version): [] for version, op_types in _SAME_MEANING.items() for op_type in op_types.split()
    }
    return same | index
