"""Pooling and unpooling."""

import pytest
from support.layers import Layer, ints

RUNNABLE = [
    Layer("MaxPool", "n,3,h,w", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], outputs=2),
    Layer("MaxPool", "n,3,h,w", kernel_shape=[3, 1], strides=[2, 3], ceil_mode=1),
    Layer("MaxPool", "n,3,h", kernel_shape=[2], dilations=[3], opset=10),
    Layer("MaxPool", "n,3,3", kernel_shape=[4], strides=[2]),
    Layer("AveragePool", "n,3,h,w", kernel_shape=[3, 3], strides=[2, 3], auto_pad="SAME_LOWER", opset=7),
    Layer("AveragePool", "n,3,h,w", kernel_shape=[2, 3], strides=[2, 3], pads=[1, 1, 1, 2], ceil_mode=1),
    Layer("AveragePool", "n,3,h", kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1),
    Layer("LpPool", "n,3,h,w", kernel_shape=[2, 2]),
    Layer("GlobalAveragePool", "n,3,h,w"),
    Layer("GlobalMaxPool", "n,3,h"),
    Layer("GlobalLpPool", "n,3,h,w", opset=18),
    Layer("MaxUnpool", "n,1,h,w", "int64:n,1,h,w", kernel_shape=[2, 3], strides=[2, 2], pads=[0, 1, 0, 1]),
    Layer("MaxUnpool", "1,1,2", "int64:1,1,2", ints(1, 1, 5), kernel_shape=[2], strides=[2]),
]
FAULTY = [
    (Layer("MaxPool", "n,3,h", kernel_shape=[2, 2]), "of rank 4"),
    (Layer("MaxPool", "n,3,h", kernel_shape=[0]), "a kernel size of 1 or more"),
    (Layer("AveragePool", "n,3,1", kernel_shape=[5]), "an output size of 0 or more"),
    (Layer("MaxUnpool", "1,1,2", "int64:1,1,3", kernel_shape=[2]), "I of shape [1, 1, 2]"),
]


@pytest.mark.parametrize("layer", RUNNABLE, ids=str)
def test_shapes_are_those_that_onnxruntime_computes(layer):
    layer.assert_as_run()


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)
