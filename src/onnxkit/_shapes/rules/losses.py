"""Losses over class scores."""

from onnxkit._shapes.rules import UNKNOWN, Outputs, Shape, Value, rule, shape_of_min_rank
from onnxkit._shapes.rules.operands import match_shape, require_choice


@rule("NegativeLogLikelihoodLoss")
def loss(scores: Value, target: Value, weight: Value | None = None, *, reduction: str) -> Shape | None:
    require_choice(reduction, ("none", "sum", "mean"), "reduction")
    samples = target.dims
    classes: Shape = (UNKNOWN,)
    if scores.dims is not None:
        shape = shape_of_min_rank(scores, 2, "scores")
        samples, classes = match_shape(target, shape[:1] + shape[2:], "target"), shape[1:2]
    match_shape(weight, classes, "weight")
    return samples if reduction == "none" else ()


@rule("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    scores: Value, labels: Value, weight: Value | None = None, *, reduction: str
) -> Outputs:
    return [loss(scores, labels, weight, reduction=reduction), scores.dims]
