"""onnxruntime's attention operators, in optimized transformers and exported language models."""

from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    UNKNOWN,
    Node,
    Outputs,
    Shape,
    Value,
    agree,
    maximum,
    shape_of_rank,
    with_dim,
)
from onnxkit._shapes.rules.attention import Heads, attend, extend_cache, merge_heads, split_heads
from onnxkit._shapes.rules.com_microsoft_fused import contrib_rule, same_shape
from onnxkit._shapes.rules.operands import at_least, match_shape, share
from onnxkit.errors import InferenceError

contrib_rule("LongformerAttention")(same_shape)


@contrib_rule("Attention", "DecoderMaskedSelfAttention")
def attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask_index: Value | None = None,
    past: Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
    past_present_share_buffer: int = 0,
) -> list[Shape]:
    """One matrix projects the input to queries, keys and values, and one cache holds the last two."""
    batch, length, features = shape_of_rank(x, 3, "input")
    rows, columns = shape_of_rank(weights, 2, "weights")
    agree(features, rows, "the last dimension of input and the first of weights")
    (columns,) = match_shape(bias, (columns,), "bias")
    if len(qkv_hidden_sizes) not in (0, 3):
        raise InferenceError(f"expected 3 qkv_hidden_sizes, found {list(qkv_hidden_sizes)}")
    hidden = (
        qkv_hidden_sizes[2] if qkv_hidden_sizes else share(columns, 3, "the columns of weights", "Q, K and V")
    )
    width = share(at_least(hidden, 0, "a hidden size"), num_heads, "the hidden size", "num_heads")
    cached = 0 if past is None else match_shape(past, (2, batch, num_heads, UNKNOWN, width), "past")[3]
    kept = cached if past is not None and past_present_share_buffer else cached + length
    return [(batch, length, hidden), (2, batch, num_heads, kept, width)]


@contrib_rule("QAttention")
def quantized_attention(
    x: Value,
    weights: Value,
    bias: Value,
    input_scale: Value,
    weight_scale: Value,
    mask_index: Value | None = None,
    input_zero_point: Value | None = None,
    weight_zero_point: Value | None = None,
    past: Value | None = None,
    *,
    num_heads: int,
    past_present_share_buffer: int = 0,
) -> Outputs:
    shapes = attention(
        x,
        weights,
        bias,
        mask_index,
        past,
        num_heads=num_heads,
        past_present_share_buffer=past_present_share_buffer,
    )
    return [Value(bias.dtype, shape) for shape in shapes]


@contrib_rule("MultiHeadAttention")
def multi_head_attention(
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    bias: Value | None = None,
    key_padding_mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_sequence_length: Value | None = None,
    *,
    num_heads: int,
) -> Outputs:
    if k is None:
        query = key = value = _packed_heads(q, num_heads, 3, "query")
    else:
        query = split_heads(q, num_heads, "query", "num_heads")
        if v is None:
            key = value = _packed_heads(k, num_heads, 2, "key")
        else:
            key, value = _heads(k, num_heads, "key"), _heads(v, num_heads, "value")
    result = attend(query, key, value)
    keys, values = extend_cache(key, past_key, "past_key"), extend_cache(value, past_value, "past_value")
    if past_key and past_value and past_sequence_length:
        return [merge_heads(result), past_key.dims, past_value.dims]
    return [merge_heads(result), tuple(keys), tuple(values), (*result[:3], keys.length)]


@contrib_rule("GroupQueryAttention")
def group_query_attention(
    q: Value,
    k: Value | None,
    v: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    seqlens_k: Value,
    total_sequence_length: Value,
    *,
    num_heads: int,
    kv_num_heads: int,
    sliding_window_cache: int = 0,
    node: Node,
) -> Outputs:
    share(at_least(num_heads, 1, "num_heads"), kv_num_heads, "num_heads", "kv_num_heads")
    if k is None or v is None:
        packed = split_heads(q, num_heads + 2 * kv_num_heads, "query", "the heads of Q, K and V")
        result = packed._replace(heads=num_heads)
    else:
        key = split_heads(k, kv_num_heads, "key", "kv_num_heads")
        value = split_heads(v, kv_num_heads, "value", "kv_num_heads")
        query = split_heads(q, num_heads, "query", "num_heads")
        result = attend(query, key, value)._replace(width=query.width)
    total = total_sequence_length.item
    layout = result.batch, kv_num_heads, UNKNOWN, UNKNOWN  # a quantized cache may be narrower than a head
    if past_key is None or past_value is None:
        keys = values = Value(q.dtype, (result.batch, kv_num_heads, 0, result.width))
    else:
        keys = Value(past_key.dtype, match_shape(past_key, layout, "past_key"))
        values = Value(past_value.dtype, match_shape(past_value, layout, "past_value"))
    length = agree(keys.shape[2], values.shape[2], "the lengths of past_key and past_value")
    if not sliding_window_cache:
        # A cache that already has room is filled in place.
        length = node.new_symbol() if total is UNKNOWN else maximum(length, total)
    present = [Value(cache.dtype, with_dim(cache.shape, 2, length)) for cache in (keys, values)]
    return [merge_heads(result), *present, (*result[:3], total)]


@contrib_rule("DecoderMaskedMultiHeadAttention")
def decoder_masked_attention(
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    mask_index: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *,
    num_heads: int,
    node: Node,
) -> Outputs:
    """One token at a time, with caches that are filled in place."""
    batch, length, hidden = shape_of_rank(q, 3, "query")
    keys, values = (cache and cache.dims for cache in (past_key, past_value))
    scores = (batch, num_heads, length, node.new_symbol()) if node.output_count > 3 else None
    return [(batch, length, hidden if k else share(hidden, 3, "query", "Q, K and V")), keys, values, scores]


@contrib_rule("DecoderAttention")
def decoder_attention(q: Value, *, num_heads: int, node: Node) -> Outputs:
    _, batch, hidden = shape_of_rank(q, 3, "query")
    cache = batch, num_heads, node.new_symbol(), share(hidden, num_heads, "the hidden size", "num_heads")
    return [q.dims, cache, cache]


@contrib_rule("PackedAttention")
def packed_attention(x: Value, weights: Value, *, qkv_hidden_sizes: tuple[int, ...] = ()) -> Shape:
    """The packed operators have one axis for the tokens of all sequences, with no padding."""
    hidden = qkv_hidden_sizes[-1] if qkv_hidden_sizes else shape_of_rank(weights, 2, "weights")[1] // 3
    return shape_of_rank(x, 2, "input")[0], hidden


@contrib_rule("PackedMultiHeadAttention")
def packed_multi_head_attention(q: Value, k: Value | None = None, v: Value | None = None) -> Shape:
    if v is not None:
        return shape_of_rank(q, 2, "query")[0], shape_of_rank(v, 2, "value")[1]
    tokens, heads, _, width = shape_of_rank(q, 4, "query")
    return tokens, heads * width


@contrib_rule("PagedAttention", "SparsePagedAttention")
def paged_attention(
    q: Value,
    k: Value | None,
    v: Value | None,
    key_cache: Value,
    value_cache: Value | None,
    *,
    num_heads: int,
    kv_num_heads: int,
    v_head_size: int = 0,
) -> Outputs:
    tokens, hidden = shape_of_rank(q, 2, "query")
    heads = num_heads if k else num_heads + 2 * kv_num_heads
    width = v_head_size or share(hidden, heads, "the last dimension of query", "its heads")
    return [(tokens, num_heads * width), key_cache, value_cache]


@contrib_rule("RemovePadding")
def remove_padding(x: Value, *, node: Node) -> Outputs:
    batch, length, hidden = shape_of_rank(x, 3, "input")
    counts = [Value(TensorProto.INT32, shape) for shape in ((batch, length), (batch + 1,), (1,))]
    return [(node.new_symbol(), hidden), *counts]


@contrib_rule("RestorePadding")
def restore_padding(x: Value, token_offset: Value) -> Shape:
    return *shape_of_rank(token_offset, 2, "token_offset"), shape_of_rank(x, 2, "input")[1]


@contrib_rule("SparseAttention")
def sparse_attention(
    q: Value,
    k: Value | None,
    v: Value | None,
    past_key: Value,
    past_value: Value,
    *,
    num_heads: int,
    kv_num_heads: int,
) -> Outputs:
    heads = num_heads if k else num_heads + 2 * kv_num_heads
    result = split_heads(q, heads, "query", "its heads")._replace(heads=num_heads)
    return [merge_heads(result), past_key.dims, past_value.dims]


@contrib_rule("DynamicSparseAttention")
def dynamic_sparse_attention(
    q: Value, k: Value | None = None, *, num_heads: int, kv_num_heads: int, node: Node
) -> Outputs:
    heads = split_heads(q, num_heads if k else num_heads + 2 * kv_num_heads, "query", "its heads")
    cache = heads.batch, kv_num_heads, node.new_symbol(), heads.width
    return [merge_heads(heads._replace(heads=num_heads)), cache, cache]


@contrib_rule("SparseAttentionIndexer", "PackedSparseAttentionIndexer")
def sparse_attention_indexer(
    q: Value,
    *,
    policy_mode: str,
    compress_ratio: int,
    token_budget: int = 0,
    index_topk: int = 0,
    max_output_entries: int = 0,
) -> Shape:
    """Which entries of a cache each token attends to. The states that it also gives stay unknown."""
    capacity = token_budget + compress_ratio - 1 if policy_mode == "qsa" else index_topk
    return with_dim(q.shape, -1, UNKNOWN if max_output_entries else capacity)


@contrib_rule("RMSNormRotary")
def rms_norm_rotary(
    x: Value, *, flatten_batch: int = 0, input_width: int = 0, output_fp16: int = 0
) -> Outputs:
    batch, length, heads, stride = shape_of_rank(x, 4, "X")
    tokens, width = (1, batch * length) if flatten_batch else (batch, length), input_width or stride
    dtype = TensorProto.FLOAT16 if output_fp16 else TensorProto.BFLOAT16
    return [Value(dtype, (*tokens, heads * width)), None if flatten_batch else (*tokens, heads, width)]


@contrib_rule("RelativePositionBias")
def relative_position_bias(table: Value, query_length: Value, key_length: Value, *, node: Node) -> Shape:
    heads = shape_of_rank(table, 2, "bias_table")[1]
    return 1, heads, node.or_new_symbol(query_length.item), node.or_new_symbol(key_length.item)


@contrib_rule("GatedRelativePositionBias")
def gated_relative_position_bias(
    query: Value, query_bias: Value, position_bias: Value, *, num_heads: int
) -> Shape:
    _, heads, rows, columns = match_shape(position_bias, (1, num_heads, UNKNOWN, UNKNOWN), "rel_pos")
    return query.shape[0] if query.rank == 3 else UNKNOWN, heads, rows, columns


@contrib_rule("GemmaRotaryEmbedding")
def gemma_rotary_embedding(embedding: Value, q: Value, q_rotated: Value, k: Value) -> Outputs:
    return [Value(q.dtype, q.dims), Value(k.dtype, k.dims)]


def _heads(value: Value, heads: int, name: str) -> Heads:
    """Keys or values, which cross attention passes in the layout of a cache."""
    if value.dims is None:
        return Heads(UNKNOWN, heads, UNKNOWN, UNKNOWN)
    return Heads(*value.dims) if value.rank == 4 else split_heads(value, heads, name, "num_heads")


def _packed_heads(value: Value, heads: int, count: int, name: str) -> Heads:
    """Read the shape `[batch, length, heads, count, width]`, in which `count` operands are packed."""
    batch, length, _, _, width = match_shape(value, (UNKNOWN, UNKNOWN, heads, count, UNKNOWN), name)
    return Heads(batch, heads, length, width)
