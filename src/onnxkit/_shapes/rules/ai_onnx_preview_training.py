"""Gradients and optimizers, `ai.onnx.preview.training`."""

from onnxkit._operators import PREVIEW_TRAINING_DOMAIN
from onnxkit._shapes.rules import Node, Outputs, Value, agree, rule
from onnxkit._shapes.rules.operands import share

_STATES = {"Adagrad": 1, "Adam": 2, "Momentum": 1}
"""How many tensors each optimizer keeps for each one that it trains."""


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
