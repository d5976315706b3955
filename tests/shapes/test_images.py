"""Decoding and sampling images, and regions of interest."""

import pytest
from support.layers import Layer, ints

RUNNABLE = [
    Layer("GridSample", "n,3,h,w", "n,5,w,2", opset=16),
    Layer("GridSample", "n,3,4,h,w", "n,5,6,h,3"),
    Layer("AffineGrid", "2,2,3", ints(2, 3, 5, 6)),
    Layer("AffineGrid", "n,3,4", "int64:5=n"),
    Layer("RoiAlign", "2,3,h,w", "n,4", "int64:n", output_height=2, output_width=5, opset=16),
    Layer("MaxRoiPool", "2,3,h,w", "n,5", pooled_shape=[2, 4], opset=16),
]
FAULTY = [
    (Layer("GridSample", "n,3,h,w", "n,5,6,3"), "grid of shape [n, ?, ?, 2]"),
    (Layer("AffineGrid", "2,2,3", ints(2, 3, 5)), "4 or 5 values"),
    (Layer("RoiAlign", "2,3,h,w", "3,4", "int64:2"), "batch_indices of shape [3]"),
    (Layer("ImageDecoder", "uint8:n", pixel_format="CMYK"), "pixel_format"),
]


@pytest.mark.parametrize("layer", RUNNABLE, ids=str)
def test_shapes_are_those_that_onnxruntime_computes(layer):
    layer.assert_as_run()


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)


def test_the_size_of_a_decoded_image_depends_on_data():
    [[height, width, channels]] = Layer("ImageDecoder", "uint8:n", pixel_format="Grayscale").shapes()
    assert height.isidentifier() and width.isidentifier() and height != width
    assert channels == 1
