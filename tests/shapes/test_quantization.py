"""Quantizing and packing."""

import numpy as np
import pytest
from support.layers import Layer

from onnxkit import TensorProto

RUNNABLE = [
    Layer("QuantizeLinear", "n,3", ""),
    Layer("QuantizeLinear", "n,3", "3", "int8:3", opset=13),
    Layer("QuantizeLinear", "n,10", "n,3", block_size=4, output_dtype=TensorProto.INT16),
    Layer("QuantizeLinear", "n", "1", "uint8:1", opset=10),
    Layer("DequantizeLinear", "int8:3,h", "3", axis=0),
    Layer("DequantizeLinear", "int8:n,h", "float16:"),
    Layer("DynamicQuantizeLinear", "n,h", outputs=3),
]
SPECIFIED = [
    (Layer("Pack", "uint8:n,h", bits=4, opset=29), [["n", "(h + 1)//2"]]),
    (
        Layer("Pack", "uint8:21,n", radix=3, group_size=5, axis=0, output_type=TensorProto.UINT32, opset=29),
        [[2, "n"]],
    ),
    (Layer("Unpack", "uint8:n,3", np.int64(8), bits=3, opset=29), [["n", 8]]),
    (Layer("DequantizePacked", "uint8:36", format="gguf:q4_0", shape=[2, 32], opset=29), [[2, 32]]),
]
FAULTY = [
    (Layer("QuantizeLinear", "n,3", "2"), "of shape [3], found [2]"),
    (Layer("DequantizeLinear", "int8:n,10", "n,2", block_size=4), "of shape [n, 3], found [n, 2]"),
    (Layer("DequantizeLinear", "int8:n", "", output_dtype=99), "an element type"),
    (Layer("Pack", "uint8:n", bits=3, radix=3, opset=29), "either bits, or radix and group_size"),
    (Layer("Unpack", "uint8:4", np.int64(8), bits=3, opset=29), "words"),
    (Layer("DequantizePacked", "uint8:35", format="gguf:q4_0", shape=[2, 32], opset=29), "bytes"),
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


def test_the_zero_point_has_the_output_type():
    layer = Layer("QuantizeLinear", "n", "", "int8:", output_dtype=TensorProto.UINT8)
    layer.assert_fault("zero point", "type")
