"""Resizing, decoding and sampling images, and regions of interest."""

import math
from array import array
from collections.abc import Sequence
from fractions import Fraction

from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Shape,
    Undetermined,
    Value,
    differ,
    normal_axes,
    require,
    rule,
    shape_of_rank,
)
from onnxkit._shapes.rules.convolution import per_axis
from onnxkit._shapes.rules.operands import at_least, known_rank, match_shape, require_choice
from onnxkit.errors import InferenceError

# A scale such as 1/3 is rounded, and runtimes multiply in float32. Up to this size times numerator, that
# still gives the floor of the plain fraction's product.
_MAX_PRODUCT = 2**21
_MAX_DENOMINATOR = 1024
_ROUNDED_AWAY = 2**-25
"""A scale may fall short of its fraction by this share, and still round up to a whole product."""

_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}


@rule("Upsample")
def upsample_image(x: Value, *, height_scale: float, width_scale: float, node: Node) -> Shape:
    batch, channels, height, width = shape_of_rank(x, 4, "X")
    return batch, channels, _scaled(node, height, height_scale), _scaled(node, width, width_scale)


@rule("Upsample", since=7)
@rule("Resize")
def upsample(x: Value, scales: Value, *, node: Node) -> Shape:
    return resize(x, None, scales, node=node)


@rule("Resize", since=11)
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    axes: tuple[int, ...] = (),
    keep_aspect_ratio_policy: str = "stretch",
    node: Node,
) -> Shape:
    policy = keep_aspect_ratio_policy
    require_choice(policy, ("stretch", "not_larger", "not_smaller"), "keep_aspect_ratio_policy")
    target, is_sizes = _target(scales, sizes)
    require(is_sizes or policy == "stretch", "expected sizes for keep_aspect_ratio_policy, found scales")
    shape = list((UNKNOWN,) * len(target.elements) if x.dims is None and not axes else x.shape)
    resized = normal_axes(axes, len(shape)) if axes else range(len(shape))
    before = [shape[axis] for axis in resized]
    target = target._replace(dims=match_shape(target, (len(before),), "sizes" if is_sizes else "scales"))
    after = _by_sizes(before, target, policy, node) if is_sizes else _by_scales(before, target, node)
    for axis, size in zip(resized, after, strict=True):
        shape[axis] = size
    return tuple(shape)


def _target(scales: Value | None, sizes: Value | None) -> tuple[Value, bool]:
    """The input that is in force, and whether it is `sizes`. The other is left out, or is empty."""
    scales, sizes = (None if value is None or value.dims == (0,) else value for value in (scales, sizes))
    if sizes is None:
        if scales is None:
            raise InferenceError("expected scales or sizes, found neither")
        return scales, False
    if scales is not None:
        if not (sizes.dims and differ(sizes.size, 0)):
            raise Undetermined
        require(not scales.data, "expected scales or sizes, found both")
    return sizes, True


def _by_scales(before: Sequence[Dim], scales: Value, node: Node) -> Sequence[Dim]:
    return [
        _scaled(node, size, scale) if isinstance(scale, int | float) else node.new_symbol()
        for size, scale in zip(before, scales.elements, strict=True)
    ]


def _by_sizes(before: Sequence[Dim], sizes: Value, policy: str, node: Node) -> Sequence[Dim]:
    for size in sizes.elements:
        at_least(size, 0, "sizes")
    if policy == "stretch":
        return node.sizes(sizes)
    fixed = [size for size in before if isinstance(size, int) and size]
    if sizes.constant is None or len(fixed) < len(before):
        return [UNKNOWN] * len(before)
    ratios = [wanted / size for wanted, size in zip(sizes.constant, fixed, strict=True)]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [
        wanted if ratio == scale else math.floor(_float32(_float32(scale) * size) + 0.5)
        for wanted, size, ratio in zip(sizes.constant, fixed, ratios, strict=True)
    ]


def _scaled(node: Node, size: Dim, scale: float) -> Dim:
    if not 0 < scale < math.inf:
        raise InferenceError(f"expected scales above 0, found {scale:g}")
    fraction = Fraction(scale).limit_denominator(_MAX_DENOMINATOR)
    scaled = size * fraction.numerator
    is_near = _float32(float(fraction)) == scale and scale >= fraction * (1 - _ROUNDED_AWAY)
    if fraction == scale or (is_near and node.at_most(scaled, _MAX_PRODUCT)):
        return scaled // fraction.denominator
    if isinstance(size, int):
        return math.floor(_float32(_float32(size) * scale))
    return UNKNOWN if size is UNKNOWN else node.new_symbol()


def _float32(number: float) -> float:
    return array("f", [number])[0]


@rule("ImageDecoder")
def image_decoder(encoded: Value, *, pixel_format: str, node: Node) -> Shape:
    shape_of_rank(encoded, 1, "encoded_stream")
    require_choice(pixel_format, _CHANNELS, "pixel_format")
    return node.new_symbol(), node.new_symbol(), _CHANNELS[pixel_format]


@rule("GridSample")
def grid_sample(x: Value, grid: Value, *, node: Node) -> Shape:
    rank = 4 if node.version < 20 else known_rank(x, grid)
    if rank is None:
        raise Undetermined
    if rank < 3:
        raise InferenceError(f"expected X and grid of rank 3 or more, found {x} and {grid}")
    batch, channels, *image = shape_of_rank(x, rank, "X")
    batch, *sampled, _ = match_shape(grid, (batch, *(UNKNOWN for _ in image), len(image)), "grid")
    return batch, channels, *sampled


@rule("AffineGrid")
def affine_grid(theta: Value, size: Value, *, node: Node) -> Shape:
    (length,) = shape_of_rank(size, 1, "size")
    if not isinstance(length, int):
        size = size._replace(dims=(shape_of_rank(theta, 3, "theta")[1] + 2,))
    sizes = size.elements
    if len(sizes) not in (4, 5):
        raise InferenceError(f"expected size with 4 or 5 values, found {len(sizes)}")
    batch, _, *image = (at_least(dim, 0, "size") for dim in sizes)
    batch, _, _ = match_shape(theta, (batch, len(image), len(image) + 1), "theta")
    return batch, *map(node.or_new_symbol, image), len(image)


@rule("RoiAlign")
def roi_align(x: Value, rois: Value, batch_indices: Value, *, output_height: int, output_width: int) -> Shape:
    channels = shape_of_rank(x, 4, "X")[1]
    count, _ = match_shape(rois, (UNKNOWN, 4), "rois")
    (count,) = match_shape(batch_indices, (count,), "batch_indices")
    return (
        count,
        channels,
        at_least(output_height, 0, "output_height"),
        at_least(output_width, 0, "output_width"),
    )


@rule("MaxRoiPool")
def max_roi_pool(x: Value, rois: Value, *, pooled_shape: tuple[int, ...]) -> Shape:
    count, _ = match_shape(rois, (UNKNOWN, 5), "rois")
    require(pooled_shape, "expected pooled_shape with 2 values, found none")
    return count, shape_of_rank(x, 4, "X")[1], *per_axis(pooled_shape, 2, 1, "pooled_shape")
