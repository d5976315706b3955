"""Decoding and sampling images, and regions of interest."""

from onnxkit._shapes.rules import UNKNOWN, Node, Shape, Undetermined, Value, require, rule, shape_of_rank
from onnxkit._shapes.rules.operands import at_least, known_rank, match_shape, require_choice
from onnxkit._shapes.rules.sliding import per_axis

_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}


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
    require(rank >= 3, f"expected X and grid of rank 3 or more, found {x} and {grid}")
    batch, channels, *image = shape_of_rank(x, rank, "X")
    batch, *sampled, _ = match_shape(grid, (batch, *(UNKNOWN for _ in image), len(image)), "grid")
    return batch, channels, *sampled


@rule("AffineGrid")
def affine_grid(theta: Value, size: Value, *, node: Node) -> Shape:
    (length,) = shape_of_rank(size, 1, "size")
    if not isinstance(length, int):
        size = size._replace(dims=(shape_of_rank(theta, 3, "theta")[1] + 2,))
    sizes = size.elements
    require(len(sizes) in (4, 5), f"expected size with 4 or 5 values, found {len(sizes)}")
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
        at_least(output_height, 1, "output_height"),
        at_least(output_width, 1, "output_width"),
    )


@rule("MaxRoiPool")
def max_roi_pool(x: Value, rois: Value, *, pooled_shape: tuple[int, ...]) -> Shape:
    count, _ = match_shape(rois, (UNKNOWN, 5), "rois")
    require(pooled_shape, "expected pooled_shape with 2 values, found none")
    return count, shape_of_rank(x, 4, "X")[1], *per_axis(pooled_shape, 2, 1, "pooled_shape")
