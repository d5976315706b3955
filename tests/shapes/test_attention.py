"""Attention and rotary embeddings."""

import pytest
from support.inferred import dims_of
from support.layers import Layer

from onnxkit import parser

RUNNABLE = [
    Layer("Attention", "n,4,h,8", "n,2,w,8", "n,2,w,6"),
    Layer(
        "Attention",
        "n,h,32",
        "n,h,16",
        "n,h,12",
        None,
        "n,2,w,8",
        "n,2,w,6",
        q_num_heads=4,
        kv_num_heads=2,
        outputs=4,
    ),
    Layer("RotaryEmbedding", "n,2,h,8", "20,4", "20,4", "int64:n,h"),
    Layer("RotaryEmbedding", "n,h,16", "n,h,2", "n,h,2", num_heads=2, rotary_embedding_dim=4),
]
SPECIFIED = [
    (
        Layer(
            "LinearAttention",
            "n,h,16",
            "n,h,8",
            "n,h,6",
            q_num_heads=4,
            kv_num_heads=2,
            update_rule="linear",
            outputs=3,
            opset=29,
        ),
        [["n", "h", 12], ["n", 2, 4, 3], ["n", "h", 2, 4, 3]],
    ),
    (Layer("ai.onnx.preview.FlexAttention", "n,4,h,8", "n,2,w,8", "n,2,w,6"), [["n", 4, "h", 6]]),
]
FAULTY = [
    (Layer("Attention", "n,4,h,8", "n,2,w,6", "n,2,w,6"), "head sizes of Q and K"),
    (Layer("Attention", "n,4,h,8", "n,3,w,8", "n,3,w,8"), "the heads of Q to be a multiple"),
    (Layer("Attention", "n,h,32", "n,h,32", "n,h,32"), "q_num_heads of 1 or more"),
    (Layer("Attention", "n,2,h,8", "n,2,h,8", "n,2,h,8", None, "n,2,w,8"), "together"),
    (Layer("RotaryEmbedding", "n,2,h,8", "20,8", "20,8", "int64:n,h"), "cos_cache of shape [?, 4]"),
    (
        Layer(
            "LinearAttention", "n,h,16", "n,h,8", "n,h,6", q_num_heads=4, kv_num_heads=2, outputs=2, opset=29
        ),
        "needs decay",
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


def test_the_modifiers_of_flex_attention_get_the_scores():
    def layer(body):
        modifier = parser.parse_graph(f"modifier (scores) => (modified) {{ {body} }}")
        return Layer("ai.onnx.preview.FlexAttention", "1,4,3,8", "1,2,5,8", "1,2,5,6", score_mod=modifier)

    modifier = layer("modified = Neg(scores)").inferred().graph.node[0].attribute[0].g
    assert dims_of(modifier.output[0].type) == [1, 4, 3, 5]
    layer("modified = Transpose(scores)").assert_fault("the output of score_mod of shape [1, 4, 3, 5]")
