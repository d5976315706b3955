"""Normalization, dropout, recurrent layers and losses."""

from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Output,
    Outputs,
    Shape,
    Value,
    normal_axis,
    require_broadcast_to,
    rule,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.operands import at_least, match_shape, named_type, require_choice, scalar, share
from onnxkit.errors import InferenceError

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


@rule("LRN", "MeanVarianceNormalization")
def same_shape(x: Value) -> Shape:
    return x.shape


@rule("LpNormalization")
def lp_normalization(x: Value, *, axis: int) -> Shape:
    normal_axis(axis, x.rank)
    return x.shape


@rule("BatchNormalization")
def batch_normalization(
    x: Value, *statistics: Value, spatial: int = 1, training_mode: int = 0, node: Node
) -> Outputs:
    if node.version >= 14:
        expected = 3 if training_mode else 1
        found = node.output_count
        if found != expected:
            raise InferenceError(
                f"expected {expected} outputs for training_mode={training_mode}, found {found}"
            )
    if not spatial:
        return [x.dims]
    channels: Shape = (UNKNOWN,) if x.dims is None else shape_of_min_rank(x, 1, "X")[1:2] or (1,)
    for value, name in zip(statistics, ("scale", "B", "mean", "var"), strict=False):
        channels = match_shape(value, channels, name)
    return [x.dims, *[channels] * 4]


@rule("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, bias: Value) -> Shape:
    channels = shape_of_min_rank(x, 2, "input")[1:2]
    match_shape(bias, match_shape(scale, channels, "scale"), "B")
    return x.shape


@rule("GroupNormalization")
def group_normalization(x: Value, scale: Value, bias: Value, *, num_groups: int, node: Node) -> Shape:
    channels = shape_of_min_rank(x, 2, "X")[1]
    share(channels, num_groups, "the number of channels", "num_groups")
    count = channels if node.version >= 21 else num_groups
    match_shape(bias, match_shape(scale, (count,), "scale"), "bias")
    return x.shape


@rule("LayerNormalization")
def layer_normalization(
    x: Value, scale: Value, bias: Value | None = None, *, axis: int = -1, stash_type: int = TensorProto.FLOAT
) -> Outputs:
    named_type(stash_type, "stash_type")
    if x.dims is None:
        return [None, Value(stash_type), Value(stash_type)]
    kept = normal_axis(axis, x.rank)
    require_broadcast_to(scale, x.dims, "Scale")
    require_broadcast_to(bias, x.dims, "B")
    statistic = Value(stash_type, x.dims[:kept] + (1,) * (x.rank - kept))
    return [x.dims, statistic, statistic]


@rule("RMSNormalization")
def rms_normalization(x: Value, scale: Value, *, axis: int) -> Output:
    return layer_normalization(x, scale, axis=axis)[0]


@rule("Dropout")
def dropout(x: Value, *options: Value | None, node: Node) -> Outputs:
    for option, name in zip(options, ("ratio", "training_mode"), strict=False):
        scalar(option, name, node)
    return [x.dims, x.dims]


@rule(*_GATES)
def recurrent(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    *,
    direction: str = "forward",
    hidden_size: Dim = UNKNOWN,
    layout: int = 0,
    node: Node,
) -> Outputs:
    if direction == "foward" and node.version < 3:  # the default of GRU-1 is spelt so
        direction = "forward"
    require_choice(direction, _DIRECTIONS, "direction")
    if layout not in (0, 1):
        raise InferenceError(f"expected layout 0 or 1, found {layout}")
    directions = _DIRECTIONS[direction]
    first, second, features = shape_of_rank(x, 3, "X")
    batch, steps = (first, second) if layout else (second, first)

    gates = _GATES.get(node.op_type, UNKNOWN)
    at_least(hidden_size, 1, "hidden_size")
    _, _, hidden = match_shape(r, (directions, gates * hidden_size, hidden_size), "R")
    match_shape(w, (directions, gates * hidden, features), "W")
    match_shape(bias, (directions, 2 * gates * hidden), "B")
    (batch,) = match_shape(sequence_lens, (batch,), "sequence_lens")

    state = (batch, directions, hidden) if layout else (directions, batch, hidden)
    match_shape(initial_h, state, "initial_h")
    match_shape(initial_c, state, "initial_c")
    return [(batch, steps, directions, hidden) if layout else (steps, *state), state, state]


@rule("NegativeLogLikelihoodLoss")
def loss(scores: Value, target: Value, weight: Value | None = None, *, reduction: str) -> Shape | None:
    if reduction not in ("none", "sum", "mean"):
        return None  # The checker reports it.
    samples = target.dims
    classes: Shape = (UNKNOWN,)
    if scores.dims is not None:
        shape = shape_of_min_rank(scores, 2, "scores")
        samples, classes = match_shape(target, shape[:1] + shape[2:], "target"), shape[1:2]
    match_shape(weight, classes, "weight")
    return samples if reduction == "none" else ()


@rule("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    scores: Value, labels: Value, weight: Value | None = None, *, reduction: str, node: Node
) -> Outputs:
    return [loss(scores, labels, weight, reduction=reduction), scores.dims]
