"""The blocked layout that onnxruntime's optimizer gives to convolutional networks on a CPU.

Shapes stay `[batch, channels, ...]`, with the channels padded to whole blocks. The size of a block is
that of the processor's vectors, and is not in the model.
"""

from functools import partial
from typing import Any

from onnxkit._shapes.rules import UNKNOWN, Node, Shape, Value, rule, shape_of_min_rank, with_dim
from onnxkit._shapes.rules.convolution import conv, global_pool, pool

blocked_rule = partial(rule, domain="com.microsoft.nchwc")

blocked_rule("AveragePool", "MaxPool")(pool)
blocked_rule("GlobalAveragePool", "GlobalMaxPool")(global_pool)

_WIDEST_BLOCK = 16


@blocked_rule("Conv")
def blocked_conv(x: Value, w: Value, *, node: Node, **attributes: Any) -> Shape:
    image = x if x.dims is None else Value(x.dtype, with_dim(x.dims, 1, UNKNOWN))
    return conv(image, w, node=node, **attributes)


@blocked_rule("ReorderInput")
def reorder_input(x: Value, *, channels_last: int = 0, node: Node) -> Shape:
    batch, *others = shape_of_min_rank(x, 3, "X")
    channels = others.pop(-1 if channels_last else 0)
    return batch, channels if channels % _WIDEST_BLOCK == 0 else node.new_symbol(), *others


@blocked_rule("ReorderOutput")
def reorder_output(x: Value, *, channels: int, channels_last: int = 0) -> Shape:
    batch, _, *image = shape_of_min_rank(x, 3, "X")
    return (batch, *image, channels) if channels_last else (batch, channels, *image)


@blocked_rule("Upsample")
def blocked_upsample(x: Value, *, scales: tuple[int, ...]) -> Shape:
    return tuple(size * scale for size, scale in zip(x.shape, scales, strict=True))
