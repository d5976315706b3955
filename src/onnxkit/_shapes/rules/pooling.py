"""Pooling and unpooling."""

from typing import Any

from onnxkit._shapes.rules import (
    Dim,
    Node,
    Outputs,
    Shape,
    Value,
    require,
    rule,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.operands import at_least, match_shape
from onnxkit._shapes.rules.sliding import Slide, slides


@rule("AveragePool", "LpPool")
def pool(x: Value, *, kernel_shape: tuple[int, ...] = (), ceil_mode: int = 0, **attributes: Any) -> Shape:
    batch, channels, *image = _image_for(x, kernel_shape)
    count = Slide.covering_positions if ceil_mode == 1 else _pooled_positions
    sizes = map(count, slides(kernel_shape, attributes), image)
    return batch, channels, *(at_least(size, 0, "an output size") for size in sizes)


@rule("MaxPool")
def max_pool(x: Value, **attributes: Any) -> Outputs:
    return [pool(x, **attributes)] * 2


@rule("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(x: Value) -> Shape:
    batch, channels, *image = shape_of_min_rank(x, 2, "X")
    return batch, channels, *(1 for _ in image)


@rule("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: tuple[int, ...],
    node: Node,
    **attributes: Any,
) -> Shape:
    batch, channels, *image = shape = match_shape(indices, _image_for(x, kernel_shape), "I")
    moves = slides(kernel_shape, attributes)
    if output_shape is None:
        return (
            batch,
            channels,
            *(at_least(size, 0, "an output size") for size in map(Slide.spread, moves, image)),
        )
    stated = output_shape._replace(dims=match_shape(output_shape, (len(shape),), "output_shape"))
    return tuple(at_least(size, 0, "an output size") for size in node.sizes(stated))


def _image_for(x: Value, kernel_shape: tuple[int, ...]) -> Shape:
    require(kernel_shape, "expected a kernel_shape, found none")
    return shape_of_rank(x, len(kernel_shape) + 2, f"X, for kernel_shape {list(kernel_shape)},")


def _pooled_positions(move: Slide, size: Dim) -> Dim:
    """Unlike a convolution, a pool takes an image smaller than its window: runtimes round towards zero."""
    slack = move.slack(size)
    if isinstance(slack, int) and slack < 0 and not move.same:
        return 1 - -slack // move.stride
    return move.positions(size)
