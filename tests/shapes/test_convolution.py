"""Convolutions."""

import pytest
from support.layers import Layer, ints

RUNNABLE = [
    Layer("Conv", "n,4,h,w", "6,4,3,3", "6"),
    Layer(
        "Conv", "n,4,h,w", "6,2,3,2", strides=[2, 3], pads=[1, 0, 2, 1], dilations=[2, 1], group=2, opset=7
    ),
    Layer("Conv", "n,4,h", "6,4,3", strides=[2], auto_pad="SAME_UPPER"),
    Layer("Conv", "n,1,h,w,5", "2,1,2,2,2", strides=[2, 2, 2], auto_pad="VALID"),
    Layer("Conv", "1,1,h", "n,1,n"),
    Layer("ConvInteger", "uint8:n,4,h,w", "uint8:6,4,3,3", strides=[2, 2]),
    Layer("QLinearConv", "uint8:n,4,h,w", "", "uint8:", "uint8:6,4,3,3", "", "uint8:", "", "uint8:"),
    Layer(
        "ConvTranspose",
        "n,4,h,w",
        "4,3,3,3",
        "6",
        strides=[2, 3],
        output_padding=[1, 0],
        pads=[1, 0, 1, 2],
        group=2,
    ),
    Layer("ConvTranspose", "n,4,h", "4,3,3", strides=[2], dilations=[2], auto_pad="SAME_LOWER"),
    Layer("ConvTranspose", "n,4,h", "4,3,1", strides=[3], auto_pad="SAME_UPPER"),
    Layer("ConvTranspose", "n,4,5", "4,3,3", strides=[2], output_shape=[10]),
    Layer("DeformConv", "n,2,h,w", "3,2,2,2", "n,8,h-1,w-1"),
    Layer("Col2Im", "n,12,9", ints(4, 4), ints(2, 2)),
    Layer("Col2Im", "n,12,9", "int64:2=4", ints(2, 2)),
]
SPECIFIED = [
    (Layer("Conv", "n,4,h", "6,4,3", strides=[2], pads=[1, 1]), [["n", 6, "(h + 1)//2"]]),
    (
        Layer("CausalConvWithState", "n,4,h", "4,1,3", dilation=2, outputs=2, opset=29),
        [["n", 4, "h"], ["n", 4, 4]],
    ),
]
FAULTY = [
    (Layer("Conv", "n,3,h,w", "6,4,3,3"), "expected X with 4 channels"),
    (Layer("Conv", "n,4,h,w", "6,4,3,3", "5"), "B of shape [6]"),
    (Layer("Conv", "n,4,h,w", "6,4,3"), "W of rank 4"),
    (Layer("Conv", "n,4,2", "6,4,3"), "cannot fit a window of 3 in an axis of 2"),
    (Layer("Conv", "n,4,h", "6,4,3", kernel_shape=[2]), "kernel_shape"),
    (Layer("Conv", "n,4,h", "6,4,3", strides=[0]), "strides of 1 or more"),
    (Layer("Conv", "n,4,h", "6,4,3", pads=[1]), "pads with 2 values"),
    (Layer("Conv", "n,4,h", "5,2,3", group=2), "a multiple of group"),
    (Layer("Conv", "n,4,h", "6,4,3", auto_pad="SAME"), "auto_pad to be one of"),
    (Layer("ConvTranspose", "n,4,h", "4,3,3", auto_pad="VALID", pads=[1, 1]), "auto_pad or pads"),
    (Layer("Col2Im", "n,12,8", ints(4, 4), ints(2, 2)), "blocks"),
    (
        Layer("CausalConvWithState", "n,4,h", "4,1,3", None, "n,4,3", outputs=2, opset=29),
        "past_state of shape [n, 4, 2]",
    ),
]


@pytest.mark.parametrize("layer", RUNNABLE, ids=str)
def test_shapes_are_those_that_onnxruntime_computes(layer):
    layer.assert_as_run()


@pytest.mark.parametrize(("layer", "shapes"), SPECIFIED, ids=str)
def test_shapes_are_those_of_the_specification(layer, shapes):
    assert layer.shapes() == shapes


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)
