"""Resize and Upsample."""

import numpy as np
import pytest
from support.inferred import assert_never_wrong, parse, runner
from support.layers import Layer, floats, ints

import onnxkit

RUNNABLE = [
    Layer("Resize", "2,3,h,w", floats(), "n//4", ints(2, 3, 4, 4), opset=11),
    Layer("Resize", "n,3,h,w", None, floats(1, 1, 2, 0.5)),
    Layer("Resize", "n,3,h,w", None, floats(1.5, 0.75), axes=[-1, 2]),
    Layer("Resize", "n,3,10,100", None, floats(1, 1, 0.7, 0.29)),
    Layer("Resize", "n,3,h,w", None, "4=2"),
    Layer("Resize", "n,3,h,w", None, None, ints(5, 6), axes=[2, 3]),
    Layer("Resize", "n,3,h,w", None, None, "int64:2=h+1", axes=[2, 3]),
    Layer("Resize", "2,3,h,w", floats(), floats(), ints(2, 3, 5, 6), opset=11),
    Layer("Resize", "n,3,2,4", None, None, ints(5, 5), axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
    Layer("Resize", "n,3,4,6", None, None, ints(7, 7), axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
    Layer("Resize", "n,3,h,w", floats(1, 1, 2, 2), opset=10),
    Layer("Upsample", "n,3,h,w", floats(1, 1, 2, 3), opset=9),
    Layer("Upsample", "n,3,h,w", scales=[1.0, 1.0, 2.0, 1.5], opset=7),
]
SPECIFIED = [
    (Layer("Upsample", "n,3,h,4", height_scale=2.0, width_scale=1.5, opset=6), [["n", 3, "2*h", 6]]),
]
FAULTY = [
    (Layer("Resize", "n,3,h,w"), "found neither"),
    (Layer("Resize", "2", None, floats(2), ints(4)), "found both"),
    (Layer("Resize", "n,3,h,w", None, floats(2, 2)), "scales of shape [4]"),
    (Layer("Resize", "n", None, floats(-1)), "scales above 0"),
    (Layer("Resize", "n,3", None, floats(2, 2), axes=[1, -1]), "twice"),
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


def test_a_product_that_float32_would_round_gets_a_symbol():
    assert Layer("Resize", "h", None, floats(0.52)).shapes() == [["resize__0"]]


@pytest.mark.parametrize("scale", [0.7, 0.3, 0.9, 1.2, 1 / 3, 2 / 3, 1 / 300])
def test_a_plain_fraction_gives_a_formula_that_holds_at_every_size(scale):
    model = parse(f"(float[n] x) => (y) <float[1] s = {{{scale}}}> {{ y = Resize(x, , s) }}")
    run = runner(model)
    assert onnxkit.infer(model, assume=["n <= 100000"]).shaped == 1
    for size in range(300, 1500):
        assert_never_wrong(model, run({"x": np.zeros(size, np.float32)}), {"n": size})
