"""What onnxruntime's quantizers emit."""

from functools import partial
from typing import Any

from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    NOTHING,
    UNKNOWN,
    Node,
    Outputs,
    Shape,
    Value,
    agree_shapes,
    broadcast,
    normal_axis,
    require,
    shape_of_min_rank,
    shape_of_rank,
    total,
    vector,
    with_dim,
)
from onnxkit._shapes.rules.com_microsoft_fused import (
    contrib_rule,
    embed_layer_normalization,
    same_shape,
    with_channels_last,
)
from onnxkit._shapes.rules.convolution import conv, global_pool, pool
from onnxkit._shapes.rules.layers import recurrent
from onnxkit._shapes.rules.matrices import gemm, matmul, matrix_product
from onnxkit._shapes.rules.operands import at_least
from onnxkit._shapes.rules.quantization import dequantize_linear, quantize_linear
from onnxkit._shapes.rules.reductions import reduction
from onnxkit.errors import InferenceError

contrib_rule("QuantizeLinear")(quantize_linear)
contrib_rule("DequantizeLinear")(dequantize_linear)
contrib_rule("DynamicQuantizeMatMul")(matmul)
contrib_rule("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax")(same_shape)
contrib_rule("QOrderedGelu", "QOrderedLayerNormalization", "QOrderedLongformerAttention")(same_shape)


@contrib_rule("QLinearAdd", "QLinearMul")
def qlinear_binary(a: Value, a_scale: Value, a_zero_point: Value | None, b: Value) -> Shape:
    return broadcast(a.shape, b.shape)


@contrib_rule("QLinearWhere")
def qlinear_where(condition: Value, x: Value, x_scale: Value, x_zero_point: Value, y: Value) -> Value:
    return Value(x.dtype, broadcast(condition.shape, x.shape, y.shape) if _ranked(condition, x, y) else None)


@contrib_rule("QLinearConcat")
def qlinear_concat(scale: Value, zero_point: Value, *triples: Value, axis: int) -> Value:
    parts = triples[::3]
    require(parts and len(triples) % 3 == 0, "expected a tensor, a scale and a zero point for each part")
    if not _ranked(*parts):
        return Value(zero_point.dtype)
    shape = with_dim(parts[0].shape, axis, UNKNOWN)
    for part in parts:
        shape = agree_shapes(
            shape, with_dim(part.shape, axis, UNKNOWN), f"apart from axis {axis}, the shapes"
        )
    return Value(zero_point.dtype, with_dim(shape, axis, total(part.shape[axis] for part in parts)))


@contrib_rule("QLinearAveragePool")
def qlinear_average_pool(x: Value, *, channels_last: int = 0, node: Node, **attributes: Any) -> Shape:
    if channels_last:
        return with_channels_last(partial(pool, node=node, **attributes), x)
    return pool(x, node=node, **attributes)


@contrib_rule("QLinearGlobalAveragePool")
def qlinear_global_average_pool(x: Value, *, channels_last: int = 0) -> Shape:
    return with_channels_last(global_pool, x) if channels_last else global_pool(x)


@contrib_rule("QLinearConv")
def qlinear_conv(
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    w: Value,
    *,
    channels_last: int = 0,
    node: Node,
    **attributes: Any,
) -> Shape:
    if channels_last:
        return with_channels_last(lambda image: conv(image, w, node=node, **attributes), x)
    return conv(x, w, node=node, **attributes)


@contrib_rule("QGemm")
def qgemm(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    c: Value | None = None,
    y_scale: Value | None = None,
    y_zero_point: Value | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
    node: Node,
) -> Value:
    dtype = TensorProto.FLOAT if y_zero_point is None else y_zero_point.dtype
    return Value(dtype, gemm(a, b, c, transA=transA, transB=transB, node=node))


@contrib_rule("MatMulIntegerToFloat")
def matmul_integer_to_float(a: Value, b: Value, a_scale: Value) -> Value:
    return Value(a_scale.dtype, matmul(a, b) if _ranked(a, b) else None)


@contrib_rule("MatMulNBits", "MatMulBnb4", "MatMulNBitsQLoRA", "MatMulPacked")
def matmul_packed(a: Value, *, K: int, N: int, transB: int = 1) -> Shape:
    """The weights are a packed matrix of `K` by `N`."""
    weights = at_least(K, 0, "K"), at_least(N, 0, "N")
    return matrix_product(shape_of_min_rank(a, 1, "A"), weights if transB else weights[::-1])


@contrib_rule("MatMulNBitsMlp")
def packed_mlp(a: Value, *, K: int, N: int) -> Outputs:
    return [matmul_packed(a, K=K, N=N), a.dims]


@contrib_rule("MatMulNBitsQkv")
def packed_projections(a: Value, *, K: int, Nq: int, Nkv: int) -> Outputs:
    return [*(matmul_packed(a, K=K, N=columns) for columns in (Nq, Nkv, Nkv)), a.dims]


@contrib_rule("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight")
def matmul_by_rows(a: Value, b: Value) -> Shape:
    """Each row of the weights gives a column."""
    return with_dim(a.shape, -1, shape_of_rank(b, 2, "B")[0])


@contrib_rule("MatMulFpQ4")
def matmul_with_shape(a: Value, b: Value, b_shape: Value, *, node: Node) -> Shape:
    return matmul(a, Value(dims=node.sizes(b_shape)))


@contrib_rule("MatMulInteger16")
def matmul_integer16(a: Value, b: Value) -> Value:
    dtype = TensorProto.UINT32 if a.dtype == b.dtype == TensorProto.UINT16 else TensorProto.INT32
    return Value(dtype, matmul(a, b) if _ranked(a, b) else None)


@contrib_rule("QOrderedMatMul")
def ordered_matmul(a: Value, a_scale: Value, b: Value) -> Shape:
    return matmul(a, b)


@contrib_rule("QuantizeWithOrder", "DequantizeWithOrder")
def reordered(x: Value, *, to: int = TensorProto.INT8) -> Value:
    return Value(to, x.dims)


@contrib_rule("QLinearReduceMean")
def qlinear_reduce_mean(x: Value, *, axes: tuple[int, ...], keepdims: int, node: Node) -> Value:
    return reduction(x, vector(TensorProto.INT64, axes), keepdims=keepdims, node=node)


@contrib_rule("GatherPacked")
def gather_packed(data: Value, indices: Value, *, K: int, output_dtype: int = TensorProto.BFLOAT16) -> Value:
    return Value(output_dtype, None if indices.dims is None else (*indices.dims, K))


@contrib_rule("GatherBlockQuantized")
def gather_block_quantized(
    data: Value, indices: Value, scales: Value, *, bits: int = 4, gather_axis: int = 0
) -> Value:
    if not _ranked(data, indices):
        return Value(scales.dtype)
    axis = normal_axis(gather_axis, data.rank, "gather_axis")
    if bits not in (2, 4, 8):
        raise InferenceError(f"expected 2, 4 or 8 bits, found {bits}")
    # Narrow types have a dimension for each element, but bytes are packed along the last axis.
    per_element = 8 // bits if data.dtype == TensorProto.UINT8 else 1
    table = with_dim(data.shape, -1, data.shape[-1] * per_element if data.dtype else UNKNOWN)
    return Value(scales.dtype, (*table[:axis], *indices.shape, *table[axis + 1 :]))


@contrib_rule("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(ids: Value, segment_ids: Value | None, words: Value) -> Outputs:
    return embed_layer_normalization(ids, segment_ids, Value(TensorProto.FLOAT, words.dims))


@contrib_rule("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(x: Value, *, direction: str = "forward", hidden_size: int, node: Node) -> Outputs:
    # The weights are transposed, and tell nothing that the attributes do not.
    return recurrent(x, NOTHING, NOTHING, direction=direction, hidden_size=hidden_size, node=node)


def _ranked(*values: Value) -> bool:
    return all(value.dims is not None for value in values)
