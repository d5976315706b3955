"""Normalization, dropout and losses."""

import pytest
from support.layers import Layer

RUNNABLE = [
    Layer("BatchNormalization", "n,3,h", "3", "3", "3", "3"),
    Layer("BatchNormalization", "n,3,h", "3", "3", "3", "3", training_mode=1, outputs=3),
    Layer("BatchNormalization", "n,3,4", "3,4", "3,4", "3,4", "3,4", spatial=0, opset=7),
    Layer("BatchNormalization", "h", "1", "1", "1", "1"),
    Layer("InstanceNormalization", "n,3,h", "3", "3"),
    Layer("LayerNormalization", "n,h,4", "4", "4", outputs=3),
    Layer("LayerNormalization", "float16:n,3,4", "float16:3,4", axis=1, outputs=3),
    Layer("RMSNormalization", "n,h,4", "4"),
    Layer("SimplifiedLayerNormalization", "n,h,4", "4", outputs=2),
    Layer("LRN", "n,3,h,w", size=3),
    Layer("LpNormalization", "n,h", opset=18),
    Layer("MeanVarianceNormalization", "n,3,h,w", opset=13),
    Layer("Dropout", "n,h", "=0.5", "bool:=0", outputs=2),
    Layer("Dropout", "n,h", outputs=2, opset=7),
]
SPECIFIED = [
    (Layer("GroupNormalization", "n,6,h", "6", "6", num_groups=2), [["n", 6, "h"]]),
    (Layer("GroupNormalization", "n,6,h", "2", "2", num_groups=2, opset=18), [["n", 6, "h"]]),
    (Layer("NegativeLogLikelihoodLoss", "n,5,h", "int64:n,h", reduction="none"), [["n", "h"]]),
    (Layer("SoftmaxCrossEntropyLoss", "n,5", "int64:n", "5", outputs=2), [[], ["n", 5]]),
]
FAULTY = [
    (Layer("BatchNormalization", "n,3,h", "3", "3", "4", "3"), "mean of shape [3]"),
    (Layer("BatchNormalization", "n,3", "3", "3", "3", "3", outputs=3), "training_mode=0"),
    (Layer("InstanceNormalization", "n,3,h", "4", "4"), "scale of shape [3]"),
    (Layer("GroupNormalization", "n,6,h", "6", "6", num_groups=4), "a multiple of num_groups"),
    (Layer("LayerNormalization", "n,4", "5"), "cannot broadcast Scale"),
    (Layer("LayerNormalization", "n,4", "4", axis=2), "out of range for rank 2"),
    (Layer("Dropout", "n", "2"), "ratio to be one number"),
    (Layer("NegativeLogLikelihoodLoss", "n,5,3", "int64:n,4"), "target of shape [n, 3]"),
    (Layer("SoftmaxCrossEntropyLoss", "n,5", "int64:n", "4"), "weight of shape [5]"),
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
