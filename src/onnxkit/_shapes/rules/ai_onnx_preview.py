"""The operators on trial, `ai.onnx.preview`, and the gradients and optimizers of its training domain."""

from onnxkit._operators import PREVIEW_DOMAIN, PREVIEW_TRAINING_DOMAIN
from onnxkit._proto import TensorProto
from onnxkit._shapes.node import Subgraph
from onnxkit._shapes.rules import Node, Outputs, Shape, TypeMismatch, Value, agree, rule, shape_of_rank
from onnxkit._shapes.rules.attention import Heads, attend
from onnxkit._shapes.rules.operands import match_shape, named_type, share
from onnxkit.errors import InferenceError

_STATES = {"Adagrad": 1, "Adam": 2, "Momentum": 1}
"""How many tensors each optimizer keeps for each one that it trains."""


@rule("FlexAttention", domain=PREVIEW_DOMAIN)
def flex_attention(
    q: Value,
    k: Value,
    v: Value,
    *,
    score_mod: Subgraph | None = None,
    prob_mod: Subgraph | None = None,
    softmax_precision: int = 0,
) -> Shape:
    query, key, value = (Heads(*shape_of_rank(x, 4, name)) for x, name in ((q, "Q"), (k, "K"), (v, "V")))
    result = attend(query, key, value)
    default_precision = (
        q.dtype if q.dtype in (TensorProto.UNDEFINED, TensorProto.DOUBLE) else TensorProto.FLOAT
    )
    scores = Value(
        named_type(softmax_precision, "softmax_precision") or default_precision, (*result[:3], key.length)
    )
    for modifier, name in ((score_mod, "score_mod"), (prob_mod, "prob_mod")):
        if modifier is not None:
            _check_modifier(modifier, scores, name)
    return tuple(result)


def _check_modifier(modifier: Subgraph, scores: Value, name: str) -> None:
    graph = modifier.graph
    if not len(graph.input) == len(graph.output) == 1:
        raise InferenceError(f"expected {name} to have one input and one output")
    (modified,) = modifier.run([scores])
    if modified.dtype and scores.dtype and modified.dtype != scores.dtype:
        raise TypeMismatch(f"expected {name} to give {scores}, found {modified}")
    match_shape(modified, scores.shape, f"the output of {name}")


@rule("Gradient", domain=PREVIEW_TRAINING_DOMAIN)
def gradient(*inputs: Value, xs: tuple[str, ...], zs: tuple[str, ...] = ()) -> Outputs:
    agree(len(inputs), len(xs) + len(zs), "the numbers of inputs and of names in xs and zs")
    return [Value(x.dtype, x.dims) for x in inputs[: len(xs)]]


@rule(*_STATES, domain=PREVIEW_TRAINING_DOMAIN)
def optimizer(rate: Value, step: Value, *tensors: Value, node: Node) -> Outputs:
    """In go all the weights, then their gradients, then each state. All but the gradients come out."""
    kinds = 2 + _STATES[node.op_type]
    share(len(tensors), kinds, "the number of tensors", "the tensors for each weight")
    count = len(tensors) // kinds
    return [Value(x.dtype, x.dims) for x in tensors[:count] + tensors[2 * count :]]
