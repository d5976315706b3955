"""Gradients and optimizers."""

import pytest
from support.layers import Layer


def training(op_type, *inputs, **attributes):
    return Layer(f"ai.onnx.preview.training.{op_type}", *inputs, **attributes)


SPECIFIED = [
    (training("Adagrad", "", "int64:", "n", "h,2", "n", "h,2", "n", "h,2", outputs=4), [["n"], ["h", 2]] * 2),
    (training("Adam", "", "int64:", "n", "n", "n", "n", outputs=3), [["n"]] * 3),
    (training("Gradient", "n,3", "h", "w", xs=["a", "b"], zs=["c"], y="d", outputs=2), [["n", 3], ["h"]]),
]
FAULTY = [
    (training("Adam", "", "int64:", "n", "n", "n"), "a multiple of"),
    (training("Gradient", "n", xs=["a", "b"], y="c"), "names in xs and zs"),
]


@pytest.mark.parametrize(("layer", "shapes"), SPECIFIED, ids=str)
def test_shapes_are_those_of_the_specification(layer, shapes):
    assert layer.shapes() == shapes


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)
