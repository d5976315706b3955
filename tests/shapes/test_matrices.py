"""MatMul, Gemm and Einsum."""

import pytest
from support.layers import Layer

RUNNABLE = [
    Layer("MatMul", "n,h,4", "4,w"),
    Layer("MatMul", "n,1,h,4", "5,4,w"),
    Layer("MatMul", "4", "n,4,w"),
    Layer("MatMul", "n,h,4", "4"),
    Layer("MatMul", "h", "h"),
    Layer("MatMulInteger", "uint8:n,h,4", "uint8:4,5"),
    Layer("QLinearMatMul", "uint8:n,4", "", "uint8:", "uint8:4,w", "", "uint8:", "", "uint8:"),
    Layer("Gemm", "n,4", "4,5", "5"),
    Layer("Gemm", "4,n", "w,4", "n,1", transA=1, transB=1, opset=7),
    Layer("Gemm", "n,4", "4,5"),
    Layer("Einsum", "n,h,4", "n,4,w", equation="bij, bjk -> bik"),
    Layer("Einsum", "h,4", "4,w", equation="kj,ja"),
    Layer("Einsum", "n,h,h", equation="...ii->...i"),
    Layer("Einsum", "n,1,h,4", "1,3,4,w", equation="...ij,...jk"),
    Layer("Einsum", "1,3", "n,3", equation="ij,ij->ij"),
    Layer("Einsum", "h", "h", equation="i,i"),
]
SPECIFIED = [
    (Layer("Gemm", "n,4,h", "4,5", "5", transA=1, opset=29), [["n", "h", 5]]),
    (Layer("Gemm", "4", "4,5", opset=29), [[5]]),
    (Layer("GroupedMatMul", "n,4", "8,5,4", "int64:n,2", transB=1, opset=29), [["n", 2, 5]]),
]
FAULTY = [
    (Layer("MatMul", "n,3", "4,5"), "cannot multiply [n, 3] by [4, 5]"),
    (Layer("MatMul", "2,1,4", "3,4,5"), "cannot broadcast [2] with [3]"),
    (Layer("MatMul", "", "4"), "A of rank 1 or more"),
    (Layer("Gemm", "n,h,4", "4,5"), "A of rank 2"),
    (Layer("Gemm", "2,4", "4,5", "3"), "cannot broadcast C [3] to [2, 5]"),
    (Layer("GroupedMatMul", "n,4", "8,4,5", "int64:n,2", "8,6", opset=29), "bias of shape [8, 5]"),
    (Layer("Einsum", "2,3", "4,5", equation="ij,jk"), 'sizes of "j"'),
    (Layer("Einsum", "2,3", equation="ij,jk"), "2 terms for 1 input"),
    (Layer("Einsum", "2,3", equation="ijk"), "does not fit [2, 3]"),
    (Layer("Einsum", "2,3", equation="ij->k"), "which no input has"),
    (Layer("Einsum", "2,3", equation="ij->ii"), "twice"),
    (Layer("Einsum", "2,3", equation="i.j"), "an equation such as"),
    (Layer("Einsum", "2,3", "1,2,3", equation="...i,...i"), "as many axes"),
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


def test_a_vector_is_a_row_to_the_gemm_of_onnxruntime():
    layer = Layer("Gemm", "4", "4,5")
    layer.assert_fault("A of rank 2", "tolerated")
    assert layer.shapes() == [[1, 5]]
