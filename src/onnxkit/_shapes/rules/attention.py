"""Attention and rotary position embeddings."""

from typing import NamedTuple

from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Outputs,
    Shape,
    Undetermined,
    Value,
    agree,
    agree_shapes,
    differ,
    require,
    rule,
    shape_of_rank,
)
from onnxkit._shapes.rules.operands import at_least, known_rank, match_shape, require_choice, share
from onnxkit.errors import InferenceError

_UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")


class Heads(NamedTuple):
    """Queries, keys or values, in the layout that caches have."""

    batch: Dim
    heads: Dim
    length: Dim
    width: Dim


def split_heads(value: Value, heads: int, name: str, heads_name: str) -> Heads:
    """Read the shape `[batch, length, heads*width]`."""
    batch, length, hidden = shape_of_rank(value, 3, name)
    return Heads(batch, heads, length, share(hidden, heads, f"the last dimension of {name}", heads_name))


def extend_cache(new: Heads, past: Value | None, name: str) -> Heads:
    """The cache after `new` is appended to `past`."""
    if past is None:
        return new
    cache = Heads(*match_shape(past, new._replace(length=UNKNOWN), name))
    return cache._replace(length=cache.length + new.length)


def attend(query: Heads, key: Heads, value: Heads) -> Heads:
    """The result of attention, once its three operands are seen to fit together."""
    batch = agree(query.batch, key.batch, "the batches of Q and K")
    batch = agree(batch, value.batch, "the batches of Q and V")
    agree(query.width, key.width, "the head sizes of Q and K")
    agree(key.length, value.length, "the sequence lengths of K and V")
    shared = agree(key.heads, value.heads, "the heads of K and V")
    if isinstance(shared, int):
        share(query.heads, shared, "the heads of Q", "those of K")
    return Heads(batch, query.heads, query.length, value.width)


def merge_heads(result: Heads) -> Shape:
    return result.batch, result.length, result.heads * result.width


@rule("Attention")
def attention(
    q: Value,
    k: Value,
    v: Value,
    attn_mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    nonpad_kv_seqlen: Value | None = None,
    *,
    node: Node,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> Outputs:
    require((past_key is None) == (past_value is None), "expected past_key and past_value together")
    at_least(left_window_size, -1, "left_window_size")
    at_least(right_window_size, -1, "right_window_size")
    rank = known_rank(q, k, v)
    if rank is None:
        raise Undetermined
    if node.version >= 25:
        require(not (past_key and nonpad_kv_seqlen), "expected a cache or nonpad_kv_seqlen, found both")
        require(node.output_count != 2, "expected present_key and present_value together, found one")
        require(rank == 3 or not (q_num_heads or kv_num_heads), "expected numbers of heads only for rank 3")
    if rank == 3:
        query = split_heads(q, q_num_heads, "Q", "q_num_heads")
        key = split_heads(k, kv_num_heads, "K", "kv_num_heads")
        value = split_heads(v, kv_num_heads, "V", "kv_num_heads")
    else:
        query, key, value = (Heads(*shape_of_rank(x, 4, name)) for x, name in ((q, "Q"), (k, "K"), (v, "V")))
    result = attend(query, key, value)
    keys, values = extend_cache(key, past_key, "past_key"), extend_cache(value, past_value, "past_value")
    scores = (*result[:3], keys.length)
    return [merge_heads(result) if rank == 3 else tuple(result), tuple(keys), tuple(values), scores]


@rule("LinearAttention")
def linear_attention(
    q: Value,
    k: Value,
    v: Value,
    past_state: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str,
) -> Outputs:
    require_choice(update_rule, _UPDATE_RULES, "update_rule")
    query = split_heads(q, q_num_heads, "query", "q_num_heads")
    key = split_heads(k, kv_num_heads, "key", "kv_num_heads")
    value = split_heads(v, v_num_heads or kv_num_heads, "value", "its heads")
    if v_num_heads:
        agree(q_num_heads, kv_num_heads, "with v_num_heads, q_num_heads and kv_num_heads")
        share(v_num_heads, kv_num_heads, "v_num_heads", "kv_num_heads")
    batch, _, length, _ = attend(query, key, value._replace(heads=kv_num_heads))
    length = agree(length, key.length, "the sequence lengths of query and key")
    width = at_least(agree(query.width, key.width, "the head sizes of query and key"), 1, "a head size")
    at_least(value.width, 1, "a head size")
    state = match_shape(past_state, (batch, value.heads, width, value.width), "past_state")
    if past_state is not None and past_state.dims is not None:
        state = agree_shapes(past_state.dims, state, "the shapes of the state")  # Its names are the plainer.
    batch, heads, width, value_width = state

    _check_gate(decay, "decay", "gated" in update_rule, (batch, length), (heads, heads * width))
    _check_gate(beta, "beta", "delta" in update_rule, (batch, length), (heads, 1))
    state_type = (past_state or q).dtype
    output = batch, length, (v_num_heads or q_num_heads) * value_width
    return [output, Value(state_type, state), Value(state_type, (batch, length, *state[1:]))]


def _check_gate(gate: Value | None, name: str, needed: bool, leading: Shape, widths: tuple[Dim, Dim]) -> None:
    if needed != (gate is not None):
        raise InferenceError(f"{'needs' if needed else 'takes no'} {name} with its update_rule")
    found = match_shape(gate, (*leading, UNKNOWN), name)[-1]
    if all(differ(found, width) for width in widths):
        raise InferenceError(
            f"expected the last dimension of {name} to be {widths[0]} or {widths[1]}, found {found}"
        )


@rule("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cos_cache: Value,
    sin_cache: Value,
    position_ids: Value | None = None,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int,
) -> Shape:
    heads = split_heads(x, num_heads, "X", "num_heads") if x.rank == 3 else Heads(*shape_of_rank(x, 4, "X"))
    half = (at_least(rotary_embedding_dim, 0, "rotary_embedding_dim") or heads.width) // 2
    cache = (UNKNOWN, UNKNOWN, half) if position_ids is None else (UNKNOWN, half)
    match_shape(sin_cache, match_shape(cos_cache, cache, "cos_cache"), "sin_cache")
    return x.shape
