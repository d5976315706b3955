"""Operators that slide a window over an image: convolutions, pools, and what undoes them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from onnxkit._shapes.expr import INT64_MAX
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
    at_most,
    ceil_div,
    differ,
    format_shape,
    maximum,
    minimum,
    product,
    require,
    rule,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.operands import at_least, known_rank, match_shape, require_choice, share
from onnxkit._wording import counted
from onnxkit.errors import InferenceError

_SAME = ("SAME_UPPER", "SAME_LOWER")


class Slide(NamedTuple):
    """How the window moves along one axis."""

    extent: Dim
    """From the first element of the kernel to its last, dilation included."""
    stride: int
    before: int
    after: int
    same: bool
    """The padding is whatever makes the output `ceil(size / stride)` long."""

    def slack(self, size: Dim) -> Dim:
        """How far the window can move."""
        return size + self.before + self.after - self.extent

    def positions(self, size: Dim) -> Dim:
        """The number of places where the whole window fits."""
        if self.same:
            return ceil_div(size, self.stride)
        slack = self.slack(size)
        if isinstance(slack, int) and slack < 0:
            raise InferenceError(
                f"cannot fit a window of {self.extent} in an axis of {slack + self.extent}, padding included"
            )
        return slack // self.stride + 1

    def covering_positions(self, size: Dim) -> Dim:
        """For `ceil_mode`: the last window may overhang, but may not start in the padding."""
        if self.same:
            return self.positions(size)
        return ceil_div(size + self.before + minimum(self.after + self.stride - self.extent, 0), self.stride)

    def spread(self, size: Dim, extra: int = 0) -> Dim:
        """The reverse of `positions`, for transposed convolution and unpooling."""
        full = (size - 1) * self.stride + self.extent + extra
        return minimum(full, size * self.stride) if self.same else full - self.before - self.after


def slides(kernel: Shape, attributes: Mapping[str, Any]) -> list[Slide]:
    """Read `strides`, `dilations`, `pads` and `auto_pad`."""
    count = len(kernel)
    auto_pad = attributes.get("auto_pad") or "NOTSET"
    require_choice(auto_pad, ("NOTSET", "VALID", *_SAME), "auto_pad")
    strides = per_axis(attributes.get("strides"), count, 1, "strides")
    dilations = per_axis(attributes.get("dilations"), count, 1, "dilations")
    pads = per_axis(attributes.get("pads"), 2 * count, 0, "pads")
    if auto_pad != "NOTSET":
        pads = (0,) * len(pads)
    return [
        Slide(
            (at_least(size, 1, "a kernel size") - 1) * dilation + 1, stride, before, after, auto_pad in _SAME
        )
        for size, dilation, stride, before, after in zip(
            kernel, dilations, strides, pads[:count], pads[count:], strict=True
        )
    ]


def per_axis(values: Sequence[int] | None, count: int, least: int, name: str) -> Sequence[int]:
    """An attribute that lists numbers, whose smallest valid value is also its default."""
    if not values:
        return (least,) * count
    if len(values) != count:
        raise InferenceError(f"expected {name} with {counted(count, 'value')}, found {list(values)}")
    if min(values) < least:
        raise InferenceError(f"expected {name} of {least} or more, found {list(values)}")
    return values


@rule("Conv")
def conv(
    x: Value, w: Value, bias: Value | None = None, *, group: int = 1, node: Node, **attributes: Any
) -> Shape:
    (batch, channels, *image), (filters, group_channels, *_), moves = _geometry(x, w, attributes)
    share(filters, group, "the number of filters", "group")
    _require_channels(x, w, channels, group_channels * group)
    (filters,) = match_shape(bias, (filters,), "B")
    for move, size in zip(moves, image, strict=True):
        if not move.same:
            node.needs_at_most(0, move.slack(size))
    return batch, filters, *map(Slide.positions, moves, image)


@rule("ConvInteger")
def conv_integer(x: Value, w: Value, *, node: Node, **attributes: Any) -> Shape:
    return conv(x, w, node=node, **attributes)


@rule("QLinearConv")
def qlinear_conv(
    x: Value, x_scale: Value, x_zero_point: Value, w: Value, *, node: Node, **attributes: Any
) -> Shape:
    return conv(x, w, node=node, **attributes)


@rule("DeformConv")
def deform_conv(
    x: Value,
    w: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    offset_group: int,
    node: Node,
    **attributes: Any,
) -> Shape:
    batch, filters, *image = conv(x, w, bias, node=node, **attributes)
    taps = at_least(offset_group, 1, "offset_group") * (UNKNOWN if w.dims is None else product(w.dims[2:]))
    match_shape(mask, (batch, taps, *image), "mask")
    batch, _, *image = match_shape(offset, (batch, taps * len(image), *image), "offset")
    return batch, filters, *image


@rule("ConvTranspose")
def conv_transpose(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    group: int,
    output_padding: tuple[int, ...] = (),
    output_shape: tuple[int, ...] = (),
    node: Node,
    **attributes: Any,
) -> Shape:
    (batch, channels, *image), (weight_channels, group_filters, *_), moves = _geometry(x, w, attributes)
    automatic = attributes["auto_pad"] not in ("", "NOTSET")
    require(not (automatic and any(attributes.get("pads") or ())), "expected auto_pad or pads, found both")
    _require_channels(x, w, channels, weight_channels)
    share(channels, group, "the number of channels", "group")
    (filters,) = match_shape(bias, (group_filters * group,), "B")
    extras = per_axis(output_padding, len(image), 0, "output_padding")
    if len(output_shape) == len(image) + 2:
        node.tolerate(f"expected output_shape without the batch and channels, found {list(output_shape)}")
        output_shape = output_shape[2:]
    if output_shape:
        return batch, filters, *per_axis(output_shape, len(image), 1, "output_shape")
    return (
        batch,
        filters,
        *(at_least(size, 0, "an output size") for size in map(Slide.spread, moves, image, extras)),
    )


@rule("CausalConvWithState")
def causal_conv_with_state(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    past_state: Value | None = None,
    *,
    activation: str,
    dilation: int = 1,
) -> Outputs:
    require_choice(activation, ("none", "silu", "swish"), "activation")
    batch, channels, length = shape_of_rank(x, 3, "input")
    channels, _, kernel = match_shape(weight, (channels, 1, UNKNOWN), "weight")
    (channels,) = match_shape(bias, (channels,), "bias")
    history = (at_least(kernel, 1, "a kernel size") - 1) * at_least(dilation, 1, "dilation")
    batch, channels, kept = match_shape(past_state, (batch, channels, history), "past_state")
    if past_state is not None and past_state.dims and not isinstance(kept, int):
        kept = agree(past_state.dims[2], history, "the lengths of the state")
    require(not at_most(INT64_MAX, kept), "has a window that is longer than any tensor")
    state = batch, channels, kept
    share(state[2], dilation, "the length of the state", "dilation")
    return [(*state[:2], length), state]


@rule("Col2Im")
def col2im(x: Value, image_shape: Value, block_shape: Value, *, node: Node, **attributes: Any) -> Shape:
    batch, rows, blocks = shape_of_rank(x, 3, "input")
    lengths = shape_of_rank(image_shape, 1, "image_shape"), shape_of_rank(block_shape, 1, "block_shape")
    length = agree_shapes(*lengths, "the shapes of image_shape and block_shape")
    image = node.sizes(image_shape._replace(dims=length))
    block = block_shape._replace(dims=length).elements
    positions = product(map(Slide.positions, slides(block, attributes), image))
    agree(blocks, positions, "the blocks of the input and those of the image")
    area = product(block)
    channels = share(rows, area, "axis 1", "the size of a block") if isinstance(area, int) else rows // area
    return batch, channels, *image


def _geometry(x: Value, w: Value, attributes: dict[str, Any]) -> tuple[Shape, Shape, list[Slide]]:
    """The shapes of the image and the weights, and the moves of the window."""
    stated = attributes.get("kernel_shape")
    rank = known_rank(x, w)
    if rank is None:
        if not stated:
            raise Undetermined
        rank = len(stated) + 2
    if rank < 3:
        raise InferenceError(f"expected X and W of rank 3 or more, found {x} and {w}")
    weights = shape_of_rank(w, rank, "W")
    kernel = agree_shapes(stated, weights[2:], "kernel_shape and the kernel of W") if stated else weights[2:]
    return shape_of_rank(x, rank, "X"), weights, slides(kernel, attributes)


def _require_channels(x: Value, w: Value, found: Dim, expected: Dim) -> None:
    if differ(found, expected):
        raise InferenceError(f"expected X with {expected} channels, for weights {w}, found {x}")


@rule("AveragePool", "LpPool")
def pool(
    x: Value, *, kernel_shape: tuple[int, ...] = (), ceil_mode: int = 0, node: Node, **attributes: Any
) -> Shape:
    batch, channels, *image = _image_for(x, kernel_shape)
    if node.at_most(1, batch):  # Only an empty batch may have empty images.
        for size in image:
            node.needs_at_most(1, size)
    count = Slide.covering_positions if ceil_mode == 1 else _pooled_positions
    moves = slides(kernel_shape, attributes)
    # onnxruntime pads to the same size as if the kernel were not dilated, and the specification does not.
    sizes = [
        node.new_symbol()
        if move.same and move.extent != width and not isinstance(size, int)
        else count(move, size)
        for move, width, size in zip(moves, kernel_shape, image, strict=True)
    ]
    return batch, channels, *(at_least(size, 0, "an output size") for size in sizes)


@rule("MaxPool")
def max_pool(x: Value, *, node: Node, **attributes: Any) -> Outputs:
    return [pool(x, node=node, **attributes)] * 2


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
    spread = map(Slide.spread, slides(kernel_shape, attributes), image)
    least = batch, channels, *(at_least(size, 0, "an output size") for size in spread)
    if output_shape is None:
        return _holding_indices(least, indices)
    stated = output_shape._replace(dims=match_shape(output_shape, (len(shape),), "output_shape"))
    sizes = tuple(at_least(size, 0, "an output size") for size in stated.elements)
    leading = agree_shapes((batch, channels), sizes[:2], "the batch and channels of X and of output_shape")
    if isinstance(spare := product(sizes) - product(least), int) and spare < 0:
        raise InferenceError(f"has the output_shape {format_shape(sizes)}, less than {format_shape(least)}")
    return _holding_indices(tuple(map(node.or_new_symbol, (*leading, *sizes[2:]))), indices)


def _holding_indices(shape: Shape, indices: Value) -> Shape:
    count = product(shape)
    for index in indices.constant or ():
        if index < 0 or (isinstance(count, int) and index >= count):
            raise InferenceError(f"has index {index}, which is out of range for {format_shape(shape)}")
    return shape


def _image_for(x: Value, kernel_shape: tuple[int, ...]) -> Shape:
    require(kernel_shape, "expected a kernel_shape, found none")
    return shape_of_rank(x, len(kernel_shape) + 2, "X, with an axis for each size of kernel_shape,")


def _pooled_positions(move: Slide, size: Dim) -> Dim:
    """Unlike a convolution, a pool takes an image smaller than its window: runtimes round towards zero."""
    slack = move.slack(size)
    if move.same:
        return move.positions(size)
    if move.stride == 1:
        return slack + 1
    if isinstance(slack, int) and slack < 0:
        return 1 - -slack // move.stride
    return maximum(move.positions(size), minimum(ceil_div(slack, move.stride) + 1, 1))
