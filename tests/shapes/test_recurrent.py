"""RNN, GRU and LSTM."""

import pytest
from support.layers import Layer

RUNNABLE = [
    Layer("RNN", "h,n,3", "1,4,3", "1,4,4", hidden_size=4, outputs=2, opset=7),
    Layer(
        "GRU", "h,n,3", "1,12,3", "1,12,4", "1,24", "int32:n", hidden_size=4, direction="reverse", outputs=2
    ),
    Layer(
        "LSTM",
        "h,n,3",
        "2,16,3",
        "2,16,4",
        None,
        None,
        "2,n,4",
        hidden_size=4,
        direction="bidirectional",
        outputs=3,
    ),
]
SPECIFIED = [
    (Layer("GRU", "n,h,3", "1,12,3", "1,12,4", layout=1, outputs=2), [["n", "h", 1, 4], ["n", 1, 4]]),
    (Layer("GRU", "h,n,3", "1,12,3", "1,12,4", outputs=2, opset=1), [["h", 1, "n", 4], [1, "n", 4]]),
]
FAULTY = [
    (Layer("LSTM", "h,n,3", "1,12,3", "1,16,4", hidden_size=4), "W of shape [1, 16, 3]"),
    (Layer("GRU", "h,2,3", "1,12,3", "1,12,4", None, None, "1,3,4"), "initial_h of shape [1, 2, 4]"),
    (Layer("RNN", "h,n,3", "1,4,3", "1,4,4", direction="both"), "direction"),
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
