"""The function bodies of standard operators, as `defs` and the inliner hand them out."""

import numpy as np
import onnx.reference
import pytest
from support.opsets import assert_same, check, op_types, parse, random_feeds, run

from onnxkit import FunctionProto, defs
from onnxkit._alias.onnx.reference import ReferenceEvaluator
from onnxkit.inliner import inline_selected_functions
from onnxkit.version_converter import convert_version

GENERIC = [schema for schema in defs.get_function_ops() if schema.has_function]


def call_body(model, body):
    """The model with its one node turned into a call of a body."""
    body.domain = model.graph.node[0].domain = "local"
    model.functions.append(body)
    return model


def test_only_what_the_specification_makes_a_function_has_a_body():
    for schema in defs.get_all_schemas_with_history():
        if schema.has_function or schema.has_context_dependent_function:
            theirs = onnx.defs.get_schema(schema.name, schema.since_version)
            assert theirs.has_function or theirs.has_context_dependent_function, schema.name
    assert not defs.get_schema("Conv").has_function
    assert defs.get_schema("Conv").function_body == FunctionProto()


@pytest.mark.parametrize("schema", GENERIC, ids=lambda schema: schema.name)
def test_a_generic_body_takes_attributes_from_its_call_or_their_defaults(schema):
    body, result = schema.function_body, "bool" if "Equal" in schema.name else "float"
    given = f"<{', '.join(f'{name}=0.7' for name in schema.attributes)}>" if schema.attributes else ""
    for options in {"", given}:
        call = f"{schema.name}{options}({', '.join('xz'[: len(schema.inputs)])})"
        model = parse(
            body.opset_import[0].version, f"(float[9] x, float[9] z) => ({result}[9] y) {{y = {call}}}"
        )
        feeds = random_feeds(model)
        expected = onnx.reference.ReferenceEvaluator(model.SerializeToString()).run(None, feeds)
        check(call_body(model, body))
        assert_same(run(model, feeds), expected)


def test_a_body_for_one_node_follows_its_attributes_and_types():
    model = parse(
        23, "(double[2,3,8] x) => (double[2,3,8] y) {y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x)}"
    )
    node, types = model.graph.node[0].SerializeToString(), [model.graph.input[0].type.SerializeToString()] * 3
    schema, feeds = defs.get_schema("Attention", 23), random_feeds(model)
    assert schema.get_context_dependent_function(node, []) == b""
    expected, body = (
        run(model, feeds),
        FunctionProto.FromString(schema.get_context_dependent_function(node, types)),
    )
    assert op_types(body).count("MatMul") == 2
    assert_same(run(call_body(model, body), feeds), expected)


def test_the_inliner_reaches_subgraphs_and_the_operators_in_bodies():
    graph = """(float[4] x, bool c) => (float[4] y) {
        t = Relu(x)
        y = If(c) <
            then_branch = yes () => (float[4] r) {r = HardSwish(x)},
            else_branch = no () => (float[4] r) {r = Softsign(t)}
        >
    }"""
    model = parse(20, graph)
    result = inline_selected_functions(model, [("", "Relu")], exclude=True, inline_schema_functions=True)
    assert op_types(result.graph) == ["Relu", "If"]
    assert not result.functions and result.opset_import == model.opset_import
    used = {node.op_type for attribute in result.graph.node[1].attribute for node in attribute.g.node}
    assert used == {"Constant", "Abs", "Add", "Div", "Max", "Min", "Mul"}
    for condition in True, False:
        feeds = random_feeds(model, c=condition)
        assert_same(run(result, feeds), run(model, feeds))


@pytest.mark.parametrize("shape", [(2, 0, 4), (0, 3, 4), (2, 3, 4)])
def test_lowered_attention_takes_an_empty_cache_sequence_or_batch(shape):
    graph = """(float[b,n,4] x, float[b,1,past,2] cache, float[b,n,1] angle) => (float[b,n,4] y)
        <int64[1] zero = {0}, int64[1] two = {2}> {
            q = RotaryEmbedding<num_heads=2>(x, angle, angle)
            k = Slice(x, zero, two, two)
            y, keys, values = Attention<q_num_heads=2, kv_num_heads=1, is_causal=1>(q, k, k, , cache, cache)
        }"""
    model, rng = parse(23, graph), np.random.default_rng(0)
    sizes = {"x": shape, "cache": (shape[0], 1, 0, 2), "angle": (*shape[:2], 1)}
    feeds = {name: rng.standard_normal(size, np.float32) for name, size in sizes.items()}
    expected = run(model, feeds) if all(shape) else [np.zeros(shape, np.float32)]
    assert_same(run(convert_version(model, 13), feeds), expected)


@pytest.mark.parametrize(("source", "target"), [(23, 24), (24, 23)])
def test_a_mask_of_one_column_keeps_the_meaning_of_its_opset(source, target):
    """At 23 it stands for every key. From 24 on, it hides all but the first."""
    graph = "(float[1,1,3,2] x, float[3,1] mask) => (float[1,1,3,2] y) {y = Attention(x, x, x, mask)}"
    model = parse(source, graph)
    feeds = random_feeds(model, mask=np.zeros((3, 1)))
    unmasked = run(parse(23, graph.replace(", mask)", ")")), feeds)
    first_key = [np.repeat(feeds["x"][:, :, :1], 3, axis=2)]
    assert_same(run(convert_version(model, target), feeds), unmasked if source == 23 else first_key)


def test_the_reference_evaluator_runs_a_body_where_there_is_no_kernel():
    model = parse(13, "(double[2] x) => (double[2] y) {y = MeanVarianceNormalization<axes=[0]>(x)}")
    assert_same(ReferenceEvaluator(model).run(None, {"x": np.array([1.0, 3.0])}), [np.array([-1.0, 1.0])])
