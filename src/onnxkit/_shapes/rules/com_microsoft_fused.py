"""What onnxruntime's optimizers fuse, attention apart, and what converters take from its domain.

onnxruntime's schemas change with its releases, so nodes are not held to them, and the rules of its
domain state element types themselves.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from onnxkit._operators import RUNTIME_DOMAIN
from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    NOTHING,
    UNKNOWN,
    Node,
    Outputs,
    Shape,
    Value,
    agree,
    broadcast,
    normal_axis,
    product,
    rule,
    shape_of_min_rank,
    shape_of_rank,
    with_dim,
)
from onnxkit._shapes.rules.convolution import conv, conv_transpose, pool
from onnxkit._shapes.rules.generators import range_
from onnxkit._shapes.rules.images import grid_sample
from onnxkit._shapes.rules.indexing import gather, gather_nd
from onnxkit._shapes.rules.joining import pad
from onnxkit._shapes.rules.layers import recurrent
from onnxkit._shapes.rules.matrices import gemm, matmul, matrix_product, transposed
from onnxkit._shapes.rules.operands import at_least, match_shape, share
from onnxkit._shapes.rules.reshaping import unsqueeze

contrib_rule = partial(rule, domain=RUNTIME_DOMAIN)

contrib_rule("FusedConv")(conv)
contrib_rule("FusedGemm")(gemm)
contrib_rule("GemmFastGelu")(matmul)
contrib_rule("GridSample")(grid_sample)
contrib_rule("GatherND")(gather_nd)
contrib_rule("MaxpoolWithMask")(pool)


def with_channels_last(infer: Callable[[Value], Shape], x: Value) -> Shape:
    """Apply a rule that is written for `[batch, channels, ...]` to `[batch, ..., channels]`."""
    batch, *image, channels = shape_of_min_rank(x, 3, "X")
    batch, channels, *image = infer(Value(x.dtype, (batch, channels, *image)))
    return batch, *image, channels


@contrib_rule("BiasAdd", "BiasSoftmax", "FastGelu", "Gelu", "QuickGelu", "Inverse", "Trilu")
@contrib_rule("GatedRMSNorm", "GroupNorm", "MoE", "QMoE", "MoEPacked", "MRotaryEmbedding", "RotaryEmbedding")
@contrib_rule("BranchwiseRMSNorm", "GatedAdd", "HyperConnectionPostMix", "SampleOp", "ScaledSiLU")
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
def nhwc_max_pool(x: Value, *, node: Node, **attributes: Any) -> Shape:
    return with_channels_last(partial(pool, node=node, **attributes), x)


@contrib_rule("EngramGate", "SkipGroupNorm")
def twice_same_shape(x: Value) -> Outputs:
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


@contrib_rule("SwiGLU")
def swiglu(gate: Value, up: Value | None = None) -> Shape:
    *leading, width = shape_of_min_rank(gate, 1, "gate")
    return *leading, width if up else share(width, 2, "the last dimension", "its halves")


@contrib_rule("RouterGateUpProj")
def router_gate_up_projection(x: Value, w: Value, *, router_size: int) -> Outputs:
    *leading, columns = matrix_product(shape_of_min_rank(x, 1, "X"), shape_of_rank(w, 2, "W"))
    return [(*leading, router_size), (*leading, (columns - router_size) // 2)]


@contrib_rule("MoEGroupRouter")
def moe_group_router(logits: Value, expert_bias: Value) -> Outputs:
    (experts,) = shape_of_rank(expert_bias, 1, "expert_bias")
    shape = UNKNOWN if logits.dims is None else product(logits.dims[:-1]), experts
    return [shape, Value(TensorProto.FLOAT, shape), Value(TensorProto.FLOAT, shape)]


@contrib_rule("HyperConnectionPreMix")
def hyper_connection_pre_mix(streams: Value, *, num_branches: int = 0) -> Shape:
    """The branches have an axis of their own, unless `num_branches` says how many the last one holds."""
    if not num_branches:
        return *shape_of_min_rank(streams, 2, "streams")[:-2], streams.shape[-1]
    *leading, width = shape_of_min_rank(streams, 1, "streams")
    return *leading, share(width, num_branches, "the last dimension", "num_branches")


@contrib_rule("HyperConnectionLowRankMix")
def hyper_connection_low_rank_mix(streams: Value, *, num_branches: int) -> Outputs:
    mixed = hyper_connection_pre_mix(streams, num_branches=num_branches)
    return [mixed, with_dim(mixed, -1, num_branches), streams.dims]


@contrib_rule("GemmFloat8")
def gemm_float8(
    a: Value, b: Value, *, dtype: int = TensorProto.FLOAT, transA: int = 0, transB: int = 0, node: Node
) -> Value:
    return Value(dtype, gemm(a, b, transA=transA, transB=transB, node=node))


@contrib_rule("ComplexMul", "ComplexMulConj")
def complex_product(a: Value, b: Value) -> Shape:
    return broadcast(a.shape, b.shape)


@contrib_rule("ConvTransposeWithDynamicPads")
def conv_transpose_with_pads(
    x: Value, w: Value, pads: Value | None, *, node: Node, **attributes: Any
) -> Shape:
    if pads is None or pads.constant is not None:
        return conv_transpose(x, w, node=node, pads=pads and pads.constant, **attributes)
    batch, filters, *image = conv_transpose(x, w, node=node, **attributes)
    return batch, filters, *(node.new_symbol() for _ in image)


@contrib_rule("CropAndResize")
def crop_and_resize(x: Value, rois: Value, batch_indices: Value, crop_size: Value, *, node: Node) -> Shape:
    size = node.sizes(crop_size._replace(dims=match_shape(crop_size, (2,), "crop_size")))
    return shape_of_rank(rois, 2, "rois")[0], shape_of_rank(x, 4, "X")[1], *size


@contrib_rule("ExpandDims")
def expand_dims(x: Value, axis: Value) -> Value:
    return unsqueeze(x, axis._replace(dims=(1,)))


@contrib_rule("Pad")
def pad_with_matrix(x: Value, pads: Value, *, node: Node) -> Value:
    """The pads may be a row of a matrix."""
    return pad(x, pads._replace(dims=(2 * x.rank,)), None, None, mode="", node=node)


@contrib_rule("Range")
def range_with_default(start: Value, limit: Value, delta: Value | None = None, *, node: Node) -> Value:
    return range_(start, limit, delta or Value(start.dtype, (), (1,)), node=node)


@contrib_rule("TorchEmbedding")
def torch_embedding(weight: Value, indices: Value, *, node: Node) -> Value:
    return gather(weight, indices, axis=0, node=node)


@contrib_rule("UnfoldTensor")
def unfold(x: Value, *, dim: int = -1, size: int, step: int = 1) -> Shape:
    slack = at_least(x.shape[normal_axis(dim, x.rank, "dim")] - size, 0, "the axis, less size,")
    return *with_dim(x.shape, dim, slack // at_least(step, 1, "step") + 1), size


@contrib_rule("Unique")
def unique(x: Value, *, node: Node) -> Outputs:
    count = (node.new_symbol(),)
    return [count, Value(TensorProto.INT64, shape_of_rank(x, 1, "x")), Value(TensorProto.INT64, count)]


@contrib_rule("DynamicTimeWarping")
def dynamic_time_warping(*, node: Node) -> Value:
    return Value(TensorProto.INT32, (2, node.new_symbol()))


@contrib_rule("WordConvEmbedding")
def word_conv_embedding(words: Value, w: Value) -> Value:
    return Value(w.dtype, (shape_of_rank(words, 2, "Sequence")[0], shape_of_rank(w, 4, "W")[0]))


@contrib_rule("AttnLSTM")
def attention_lstm(x: Value, *, direction: str = "forward", hidden_size: int, node: Node) -> Outputs:
    return recurrent(x, NOTHING, NOTHING, direction=direction, hidden_size=hidden_size, node=node)


@contrib_rule("SparseToDenseMatMul")
def sparse_matmul(a: Value, b: Value, *, transA: int = 0, transB: int = 0) -> Value:
    return Value(b.dtype, fused_matmul(a, b, transA=transA, transB=transB))


@contrib_rule("CDist")
def cdist(a: Value, b: Value) -> Shape:
    (rows, width), (columns, other_width) = shape_of_rank(a, 2, "A"), shape_of_rank(b, 2, "B")
    agree(width, other_width, "the last dimensions of A and B")
    return rows, columns


@contrib_rule("MurmurHash3")
def murmur_hash(x: Value, *, positive: int = 1) -> Value:
    return Value(TensorProto.UINT32 if positive else TensorProto.INT32, x.dims)


@contrib_rule("Tokenizer")
def tokenizer(x: Value, *, node: Node) -> Shape | None:
    """An empty input gets no axis for the tokens."""
    return (*x.shape, node.new_symbol()) if node.at_most(1, x.size) else None
