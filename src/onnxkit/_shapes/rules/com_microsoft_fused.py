"""What onnxruntime's optimizers fuse, attention apart, and what converters take from its domain.

No schemas stand behind `com.microsoft`, so these rules state defaults and element types themselves.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    Node,
    Outputs,
    Shape,
    Value,
    agree,
    broadcast,
    rule,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.convolution import conv, pool
from onnxkit._shapes.rules.images import grid_sample
from onnxkit._shapes.rules.matrices import gemm, matmul, matrix_product, transposed
from onnxkit._shapes.rules.operands import match_shape, share

contrib_rule = partial(rule, domain="com.microsoft")

contrib_rule("FusedConv")(conv)
contrib_rule("FusedGemm")(gemm)
contrib_rule("GemmFastGelu")(matmul)
contrib_rule("GridSample")(grid_sample)


def with_channels_last(infer: Callable[[Value], Shape], x: Value) -> Shape:
    """Apply a rule that is written for `[batch, channels, ...]` to `[batch, ..., channels]`."""
    batch, *image, channels = shape_of_min_rank(x, 3, "X")
    batch, channels, *image = infer(Value(x.dtype, (batch, channels, *image)))
    return batch, *image, channels


@contrib_rule("BiasAdd", "BiasSoftmax", "FastGelu", "Gelu", "QuickGelu", "Inverse", "Trilu")
@contrib_rule("GatedRMSNorm", "GroupNorm", "MoE", "QMoE", "MRotaryEmbedding", "RotaryEmbedding")
def same_shape(x: Value) -> Shape:
    return x.shape


@contrib_rule("BiasGelu")
def bias_gelu(x: Value, bias: Value) -> Shape:
    match_shape(bias, shape_of_min_rank(x, 1, "A")[-1:], "B")
    return x.shape


@contrib_rule("BiasSplitGelu")
def bias_split_gelu(x: Value) -> Shape:
    batch, length, hidden = shape_of_rank(x, 3, "X")
    return batch, length, share(hidden, 2, "the last dimension", "its halves")


@contrib_rule("BiasDropout")
def bias_dropout(x: Value) -> Outputs:
    return [x.dims, Value(TensorProto.BOOL, x.dims)]


@contrib_rule("FusedMatMul", "FusedMatMulActivation", "TransposeMatMul")
def fused_matmul(
    a: Value, b: Value, *, transA: int = 0, transB: int = 0, transBatchA: int = 0, transBatchB: int = 0
) -> Shape:
    def arranged(shape: Shape, transpose: int, rows_first: int) -> Shape:
        if rows_first and len(shape) > 2:
            shape = (*shape[1:-1], shape[0], shape[-1])
        return transposed(shape) if transpose else shape

    left, right = shape_of_min_rank(a, 1, "A"), shape_of_min_rank(b, 1, "B")
    return matrix_product(arranged(left, transA, transBatchA), arranged(right, transB, transBatchB))


@contrib_rule("NhwcConv", "NhwcFusedConv")
def nhwc_conv(x: Value, w: Value, bias: Value | None = None, *, node: Node, **attributes: Any) -> Shape:
    filters, *kernel, channels = shape_of_min_rank(w, 3, "W")
    weights = Value(w.dtype, (filters, channels, *kernel))
    return with_channels_last(lambda image: conv(image, weights, bias, node=node, **attributes), x)


@contrib_rule("NhwcMaxPool")
def nhwc_max_pool(x: Value, **attributes: Any) -> Shape:
    return with_channels_last(partial(pool, **attributes), x)


@contrib_rule("SkipGroupNorm")
def skip_group_norm(x: Value) -> Outputs:
    return [x.dims, x.dims]


@contrib_rule("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_layer_normalization(x: Value, skip: Value, gamma: Value) -> Outputs:
    if x.dims is None:
        return [None, Value(TensorProto.FLOAT), Value(TensorProto.FLOAT), None]
    *leading, hidden = shape_of_min_rank(x, 2, "input")
    broadcast(x.dims, skip.dims or ())
    shape = *leading, *match_shape(gamma, (hidden,), "gamma")
    statistic = Value(TensorProto.FLOAT, (*leading, 1))
    return [shape, statistic, statistic, shape]


@contrib_rule("EmbedLayerNormalization")
def embed_layer_normalization(ids: Value, segment_ids: Value | None, words: Value) -> Outputs:
    batch, length = match_shape(segment_ids, shape_of_rank(ids, 2, "input_ids"), "segment_ids")
    embedded = Value(words.dtype, (batch, length, shape_of_rank(words, 2, "word_embedding")[1]))
    return [embedded, Value(TensorProto.INT32, (batch,)), embedded]


@contrib_rule("CDist")
def cdist(a: Value, b: Value) -> Shape:
    (rows, width), (columns, other_width) = shape_of_rank(a, 2, "A"), shape_of_rank(b, 2, "B")
    agree(width, other_width, "the last dimensions of A and B")
    return rows, columns


@contrib_rule("MurmurHash3")
def murmur_hash(x: Value, *, positive: int = 1) -> Value:
    return Value(TensorProto.UINT32 if positive else TensorProto.INT32, x.dims)


@contrib_rule("Tokenizer")
def tokenizer(x: Value, *, node: Node) -> Shape:
    return *x.shape, node.new_symbol()
