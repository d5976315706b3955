"""onnxruntime's operators for generating text: layers that carry a state from step to step, and searches."""

from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Outputs,
    Shape,
    Value,
    product,
    require,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.attention import split_heads
from onnxkit._shapes.rules.com_microsoft_fused import contrib_rule
from onnxkit._shapes.rules.operands import match_shape


@contrib_rule("LinearAttention")
def linear_attention(
    q: Value,
    k: Value,
    v: Value,
    past_state: Value | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    state_window: int = 0,
) -> Outputs:
    """Unlike in the standard operator, the values may have more heads than the queries."""
    batch, _, length, width = split_heads(q, q_num_heads, "query", "q_num_heads")
    value_width = split_heads(v, kv_num_heads, "value", "kv_num_heads").width
    state = _windowed((batch, kv_num_heads, width, value_width), state_window)
    return [
        (batch, length, max(q_num_heads, kv_num_heads) * value_width),
        Value((past_state or q).dtype, match_shape(past_state, state, "past_state")),
    ]


@contrib_rule("LinearAttentionGate")
def linear_attention_gate(a: Value) -> Outputs:
    return [a.dims, a.dims]


@contrib_rule("GatedDeltaNet")
def gated_delta_net(
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    starts: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
    initial_state: Value | None = None,
    *,
    state_update_capacity: int = 0,
) -> Outputs:
    """The tokens take one axis, or two as a batch. Without keys and values, `q` packs all three."""
    state: Shape = (UNKNOWN,) * 4
    if k is None or v is None:
        tokens = shape_of_min_rank(q, 2, "query")[:-1]
    else:
        tokens = shape_of_min_rank(q, 3, "query")[:-2]
        state = UNKNOWN, *match_shape(v, (*tokens, UNKNOWN, UNKNOWN), "value")[-2:], q.shape[-1]
    if starts is not None or len(tokens) == 2:
        state = tokens[0] if starts is None else _sequence_count(starts), *state[1:]
    state = match_shape(initial_state, state, "initial_state")
    updates = state[0], UNKNOWN if state_update_capacity else 0
    return [(*tokens, *state[1:3]), Value(TensorProto.FLOAT, state), Value(TensorProto.FLOAT, updates)]


@contrib_rule("CausalConvWithState")
def causal_conv_with_state(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    past_state: Value | None = None,
    *,
    channels_last: int = 0,
    dilation: int = 1,
    input_channels: int = 0,
    state_channels_last: int = -1,
    state_length: int = 0,
    state_update_capacity: int = 0,
    state_window: int = 0,
) -> Outputs:
    """The convolution is causal along the last axis, or with `channels_last` along the second."""
    shape = shape_of_min_rank(x, 3, "input")
    if input_channels:
        shape = *shape[:-1], input_channels
    history = state_length or (shape_of_min_rank(weight, 3, "weight")[-1] - 1) * dilation
    batch, channels = shape[0], shape[2:] if channels_last else shape[1:-1]
    history_first = channels_last if state_channels_last < 0 else state_channels_last
    state = (batch, history, *channels) if history_first else (batch, *channels, history)
    return [
        shape,
        match_shape(past_state, _windowed(state, state_window), "past_state"),
        (batch, state_update_capacity, product(channels)),
    ]


@contrib_rule("VarlenCausalConvWithState")
def packed_causal_conv_with_state(
    x: Value,
    weight: Value,
    starts: Value,
    bias: Value | None,
    initial_state: Value,
    *,
    state_update_capacity: int = 0,
) -> Outputs:
    tokens, channels = shape_of_rank(x, 2, "input")
    state = match_shape(initial_state, (_sequence_count(starts), channels, UNKNOWN), "initial_state")
    return [(tokens, channels), state, (state[0], state_update_capacity, channels)]


@contrib_rule("ConvStateReplay", "GatedDeltaNetStateReplay")
def state_replay(source: Value, captured: Value, destination: Value) -> Shape:
    return destination.shape


@contrib_rule("Mamba2Verify")
def mamba2_verify(
    projection: Value, conv_state: Value, ssm_state: Value, *, heads: int, head_dim: int = 64
) -> Outputs:
    rows = shape_of_rank(projection, 2, "projection")[0]
    mixed = rows, heads * head_dim
    convolved = rows, shape_of_rank(conv_state, 3, "conv_state")[1]
    states = Value(ssm_state.dtype, ssm_state.dims)
    return [mixed, conv_state.dims, states, convolved, Value(ssm_state.dtype, mixed)]


@contrib_rule("NGramHashMapping")
def ngram_hash_mapping(ids: Value, *, max_ngram_size: int, n_head_per_ngram: int) -> Outputs:
    batch, length = shape_of_rank(ids, 2, "input_ids")
    context = max_ngram_size - 1
    return [(batch, length, context * n_head_per_ngram), (batch, context)]


@contrib_rule("VarlenNGramHashMapping")
def packed_ngram_hash_mapping(
    ids: Value,
    multipliers: Value,
    vocab_sizes: Value,
    starts: Value,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    state_update_capacity: int = 0,
) -> Outputs:
    (tokens,) = shape_of_rank(ids, 1, "input_ids")
    batch, context = _sequence_count(starts), max_ngram_size - 1
    return [
        (tokens, context * n_head_per_ngram),
        (batch, context),
        Value(TensorProto.INT32, (batch, context)),
        (batch, state_update_capacity, context),
    ]


@contrib_rule("NGramRepeatBlock")
def ngram_repeat_block(ids: Value, scores: Value) -> Value:
    return Value(scores.dtype, scores.dims)


@contrib_rule("BifurcationDetector")
def bifurcation_detector(source: Value, current: Value, match: Value, *, node: Node) -> Outputs:
    return [(node.new_symbol(),), match.dims]


@contrib_rule("GreedySearch", "Sampling")
def greedy_search(ids: Value, max_length: Value, *, node: Node) -> Outputs:
    batch = shape_of_rank(ids, 2, "input_ids")[0]
    return [(batch, node.or_new_symbol(max_length.item)), Value(TensorProto.FLOAT, (batch, UNKNOWN))]


@contrib_rule("BeamSearch", "WhisperBeamSearch")
def beam_search(
    x: Value,
    max_length: Value,
    min_length: Value | None,
    beams: Value,
    returned: Value,
    length_penalty: Value | None = None,
    repetition_penalty: Value | None = None,
    *,
    node: Node,
) -> Outputs:
    """`x` holds tokens, or for Whisper the features of the audio."""
    require(x.dims is None or x.rank in (2, 3), "expected input_ids of rank 2 or 3")
    batch = UNKNOWN if x.dims is None else x.dims[0]
    count, length = node.or_new_symbol(returned.item), node.or_new_symbol(max_length.item)
    scores = (length_penalty or repetition_penalty or Value(TensorProto.FLOAT)).dtype
    return [
        Value(TensorProto.INT32, (batch, count, length)),
        Value(scores, (batch, count)),
        Value(scores, (UNKNOWN, batch, beams.item, UNKNOWN)),
        Value(TensorProto.FLOAT),
        Value(scores, (batch,)),
    ]


def _windowed(state: Shape, window: int) -> Shape:
    """With a window, a state holds that many of its latest values."""
    return (window, *state) if window else state


def _sequence_count(starts: Value) -> Dim:
    """Sequences that are packed along one axis come with where each starts, and where the last ends."""
    return shape_of_rank(starts, 1, "the cumulative sequence lengths")[0] - 1
