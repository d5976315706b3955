"""Whole models: subgraphs, functions, training, what is left behind, and the command."""

import copy

import numpy as np
import onnx
import pytest
from support.opsets import assert_same, check, converted, op_types, parse, random_feeds, run

import onnxkit
from onnxkit._editing.opsets import convert_opset
from onnxkit.helper import get_node_attr_value
from onnxkit.version_converter import ConvertError, convert_version

UNSQUEEZE = "(float[3] x) => (float[1,3] y) {y = Unsqueeze<axes=[0]>(x)}"
BLOCKED = """(float[2,2] x, int64[1] k, bool c) => (float[a] y) {
    [fine] s = Softmax<axis=0>(x)
    [first] d = Einsum<equation="ii->i">(s)
    y = If(c) <
        then_branch = yes () => (float[a] r) {[second] r = ReduceSum<keepdims=0>(x, k)},
        else_branch = no () => (float[a] r) {r = Identity(d)}
    >
}"""


def function(opset, text):
    return f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]> {text}'


def test_a_refusal_names_every_node_and_changes_nothing():
    model = parse(13, BLOCKED)
    before = copy.deepcopy(model)
    with pytest.raises(ConvertError) as refusal:
        convert_opset(model, 11)
    assert str(refusal.value).splitlines() == [
        "2 nodes cannot be brought to opset 11:",
        '  graph.node[1], Einsum "first": Einsum came with opset 12',
        '  graph.node[2].attribute[0].g.node[0], ReduceSum "second": '
        'opset 11 needs constant axes, and "k" is not known before the model runs',
    ]
    assert model == before


@pytest.mark.parametrize("target", [-1, 0, 30])
def test_a_target_out_of_range_is_refused(target):
    with pytest.raises(ConvertError, match="from 1 to 29"):
        convert_version(parse(11, UNSQUEEZE), target)


def test_an_opset_from_the_future_is_refused():
    with pytest.raises(ConvertError, match="has opset 30"):
        convert_version(parse(30, UNSQUEEZE), 21)


def test_a_graph_that_reads_what_nothing_defines_is_refused():
    with pytest.raises(ConvertError, match='needs "w"'):
        convert_version(parse(13, "(float[2] x) => (float[2] y) {y = Add(x, w)}"), 14)


def test_a_stale_declaration_does_not_reach_an_output():
    result = convert_version(
        parse(13, "(float[n] x) => (float[] y) <float[1] t> {t = Neg(x) y = Abs(t)}"), 14
    )
    assert result.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "n"


def test_the_input_of_a_loop_body_keeps_a_name_that_hides_an_outer_one():
    graph = """(float[2] x, int64 n, bool c) => (float[1,2] y) {
        end = Loop(n, c, x) <body = step (int64 i, bool go, float[2] x) => (bool go, float[2] r) {r = Neg(x)}>
        y = Unsqueeze<axes=[0]>(end)
    }"""
    body = convert_version(parse(11, graph), 13).graph.node[0].attribute[0].g
    assert body.input[2].name == "x"


def test_the_original_stays_as_it_was():
    model = parse(11, UNSQUEEZE)
    assert convert_version(model, 13) != model
    assert convert_version(model, 11) == model == parse(11, UNSQUEEZE)


def test_an_output_without_a_shape_gets_one():
    result = converted(parse(11, UNSQUEEZE.replace("float[1,3]", "float[]")), 13)
    assert [dim.dim_value for dim in result.graph.output[0].type.tensor_type.shape.dim] == [1, 3]


def test_nodes_stay_in_the_model_with_all_that_they_carry():
    model = parse(13, "(float[2,3] x) => (float[2,3] y) {[soft] y = Softmax<axis=0>(x)}")
    node = model.graph.node[0]
    node.metadata_props.add(key="source", value="model.py")
    convert_opset(model, 11)
    assert model.graph.node[1] is node
    assert (node.name, node.metadata_props[0].value) == ("soft", "model.py")


def test_equal_constants_are_shared_and_take_free_names():
    graph = "(float[3] axes) => (float[1,1,3] y) {u = Unsqueeze<axes=[0]>(axes) y = Unsqueeze<axes=[0]>(u)}"
    assert [tensor.name for tensor in converted(parse(11, graph), 13).graph.initializer] == ["axes_2"]


def test_only_what_lost_its_last_reader_is_removed():
    graph = """(float[3] x) => (float[1,3] y, int64[1] shown) <int64[1] one = {1}, float spare = {0}> {
        shown = Constant<value_ints=[1]>()
        zero = Sub(one, shown)
        dead = Neg(x)
        y = Unsqueeze(x, zero)
    }"""
    model = parse(13, graph)
    model.graph.value_info.add(name="zero").type.tensor_type.elem_type = onnxkit.TensorProto.INT64
    result = converted(model, 12).graph
    assert op_types(result) == ["Constant", "Neg", "Unsqueeze"]
    assert [tensor.name for tensor in result.initializer] == ["spare"]
    assert not result.value_info


def test_a_constant_stays_for_a_reader_that_needs_no_change_in_unsorted_nodes():
    graph = """(int64[2,3] x, float[2,3] z) => (int64[1,2,3] y, float[2,3] s) {
        y = Unsqueeze(sum, k)
        s = Softmax<axis=0>(z)
        sum = Add(x, k)
        k = Constant<value=int64[1] {0}>()
    }"""
    model = parse(13, graph)
    result, feeds = convert_version(model, 12), random_feeds(model)
    assert op_types(result.graph) == ["Unsqueeze", "Transpose", "Softmax", "Transpose", "Add", "Constant"]
    assert_same(run(result, feeds), run(model, feeds))


def test_subgraphs_see_the_types_and_constants_around_them():
    graph = """(float[2,3] x, bool c) => (float[1,2,3] y) <int64[1] zero = {0}> {
        y = If(c) <
            then_branch = yes () => (float[1,2,3] r) {s = Softmax<axis=0>(x) r = Unsqueeze(s, zero)},
            else_branch = no () => (float[1,2,3] r) {r = Unsqueeze(x, zero)}
        >
    }"""
    older = converted(parse(13, graph), 9, c=True)
    assert not older.graph.initializer
    converted(older, 21, c=True)


def test_an_old_ir_version_stays():
    assert converted(parse(8, UNSQUEEZE, ir_version=3), 13).ir_version == 3
    graph = """(float[2,3] x, bool c) => (float[6] y) {
        y = If(c) <
            then_branch = yes () => (float[6] r) {s = Constant<value=int64[1] {6}>() r = Reshape(x, s)},
            else_branch = no () => (float[6] r) {f = Flatten<axis=0>(x) r = Squeeze<axes=[0]>(f)}
        >
    }"""
    model = parse(9, graph, ir_version=3)
    result, feeds = convert_version(model, 8), random_feeds(model, c=True)
    check(result)
    assert result.ir_version == 3
    assert_same(run(result, feeds), run(model, feeds))


def test_an_initializer_of_ir_version_3_is_a_constant():
    graph = "(float[3] x, int64[1] k = {0}) => (float[1,3] y) {y = Unsqueeze(x, k)}"
    result = convert_version(parse(13, graph, ir_version=3), 11)
    check(result)
    assert [value.name for value in result.graph.input] == ["x"]


def test_a_function_keeps_passing_its_attributes_on():
    graph = """(float[2,3] x) => (float[1,3] y, float[2,1] z) {
        y = local.Outer<along=[0], low=-1.0>(x)
        z = local.Outer<along=[1], low=2.0>(x)
    }"""
    functions = function(
        10, "Outer <along, low> (a) => (b) {b = local.Sum<axes: ints=@along, least: float=@low>(a)}"
    )
    functions += function(
        10, "Sum <axes, least> (a) => (b) {c = Clip<min: float=@least>(a) b = ReduceSum<axes: ints=@axes>(c)}"
    )
    result = converted(parse(10, graph, functions), 18)
    assert {item.opset_import[0].version for item in result.functions} == {18}
    assert "axes" in [
        attribute.ref_attr_name for node in result.functions[1].node for attribute in node.attribute
    ]


def test_a_reference_is_followed_to_its_default():
    functions = function(11, "Soft <axis: int=0> (a) => (b) {b = Softmax<axis: int=@axis>(a)}")
    converted(parse(11, "(float[2,3] x) => (float[2,3] y) {y = local.Soft(x)}", functions), 13)


def test_a_function_takes_its_ranks_and_constants_from_its_calls():
    graph = """(float[2,3] x, float[4,5] w) => (float[1,2,3] y, float[1,4,5] z) <int64[1] k = {0}> {
        y = local.F(x, k)
        z = local.F(w, k)
    }"""
    functions = function(13, "F (a, k) => (b) {s = Softmax<axis=0>(a) b = Unsqueeze(s, k)}")
    converted(parse(13, graph, functions), 9)


def test_an_input_that_every_call_leaves_out_is_left_out():
    functions = function(13, "Halve (a, sizes) => (b, c) {b, c = Split(a, sizes)}")
    model = parse(13, "(float[4] x) => (float[2] y, float[2] z) {y, z = local.Halve(x)}", functions)
    assert get_node_attr_value(converted(model, 18).functions[0].node[0], "num_outputs") == 2


@pytest.mark.parametrize(
    ("calls", "body", "reason"),
    [
        ("y = local.F<k=0>(x) z = local.F<k=1>(x)", "Softmax<axis: int=@k>(a)", "differs between the calls"),
        ("y = local.F(x) z = local.F(small)", "Relu(a)", r"is tensor\(int8\)"),
        ("y = local.F(x) z = local.F(x, x)", "Clip(a, extra)", "only some calls"),
    ],
)
def test_calls_that_need_different_functions_are_refused(calls, body, reason):
    graph = f"(float[2,3] x, int8[2] small) => (float[2,3] y) {{{calls}}}"
    with pytest.raises(ConvertError, match=rf"functions\[0\].node\[0\].*{reason}"):
        convert_version(parse(14, graph, function(14, f"F <k> (a, extra) => (b) {{b = {body}}}")), 10)


def test_a_call_that_inference_cannot_follow_leaves_nothing_proved():
    graph = """(float[2,3] x) => (float[1,2,3] y, float[] z) <int64[1] zero = {0}, int64[1] one = {1}> {
        y = local.F(x, zero)
        z = local.Unknown <body = inner () => (float[] r) {r = local.F(x, one)}> ()
    }"""
    model = parse(13, graph, function(13, "F (a, k) => (b) {b = Unsqueeze(a, k)}"))
    with pytest.raises(ConvertError, match="needs constant axes"):
        convert_version(model, 11)


def test_a_function_without_calls_has_its_own_constants():
    body = function(13, "F (a) => (b) {k = Constant<value_ints=[0]>() b = Unsqueeze(a, k)}")
    result = convert_version(parse(13, "(float[2] x) => (float[2] y) {y = Neg(x)}", body), 11)
    assert op_types(result.functions[0]) == ["Unsqueeze"]


def test_a_graph_that_is_an_attributes_default_is_converted():
    default = (
        "then: graph = t () => (float[1,1] r) {v = Constant<value=float[1] {1}>() r = Unsqueeze<axes=[0]>(v)}"
    )
    body = f"F <{default}> (c) => (b) {{b = If<then_branch: graph=@then, else_branch: graph=@then>(c)}}"
    model = parse(11, "(bool c) => (float[1,1] y) {y = local.F(c)}", function(11, body))
    graph = convert_version(model, 13).functions[0].attribute_proto[0].g
    assert (len(graph.node[1].input), len(graph.node[1].attribute)) == (2, 0)


def test_a_stale_declaration_is_not_believed():
    graph = "(float[1,3,n] x) => (float[1,3,n] y) <float[1,3,1] t> {t = Relu(x) y = Softmax<axis=1>(t)}"
    model, feeds = parse(13, graph), {"x": np.arange(12, dtype=np.float32).reshape(1, 3, 4)}
    assert_same(run(convert_version(model, 11), feeds), run(model, feeds))


@pytest.mark.parametrize(
    ("call", "target", "expected"),
    [
        ("LayerNormalization(x, w, w)", 21, "LayerNormalization"),
        ("LayerNormalization(x, w, w)", 11, "LayerNormalization"),
        ("LayerNormalization(half, w, w)", 21, "Mul"),
        ("SimplifiedLayerNormalization(x, w)", 23, "SimplifiedLayerNormalization"),
    ],
)
def test_the_norms_that_onnxruntime_puts_in_the_default_domain(call, target, expected):
    model = parse(14, f"(float[2,4] x, float16[2,4] half, float[4] w) => (float[2,4] y) {{y = {call}}}")
    result, feeds = convert_version(model, target), random_feeds(model)
    assert expected in op_types(result.graph)
    if "half" in call:  # onnxruntime takes the mixed types only on other devices than the CPU.
        check(result)
    else:
        assert_same(run(result, feeds), run(model, feeds))


def test_training_graphs_are_converted_and_trained_values_are_not_constants():
    model = parse(13, "(float[2,3] x) => (float[2,3] y) <float top = {1}> {y = Clip(x, , top)}")
    algorithm = onnx.parser.parse_graph(
        "step () => (float next) {s = Softmax<axis=0>(y) next = ReduceMax<keepdims=0>(s)}"
    )
    training = model.training_info.add()
    training.algorithm.ParseFromString(algorithm.SerializeToString())
    training.update_binding.add(key="top", value="next")
    result = converted(model, 10)
    assert op_types(result.graph) == ["Max", "Min"]
    assert op_types(result.training_info[0].algorithm) == ["Transpose", "Softmax", "Transpose", "ReduceMax"]


def test_a_sharded_value_is_not_taken_from_its_node():
    model = parse(13, "(float[2,3] x) => (float[2,3] y) {y = Softmax<axis=0>(x)}")
    model.graph.node[0].device_configurations.add().sharding_spec.add(tensor_name="x")
    with pytest.raises(ConvertError, match='shards "x"'):
        convert_version(model, 11)


def test_other_domains_stay_and_the_default_one_has_two_names():
    model = parse(
        11, "(float[3] x) => (float[1,3] y) {u = local.Unsqueeze<axes=[0]>(x) y = Squeeze<axes=[0]>(u)}"
    )
    model.opset_import[0].domain = model.graph.node[1].domain = "ai.onnx"
    result = convert_version(model, 13)
    assert [(item.domain, item.version) for item in result.opset_import] == [("ai.onnx", 13), ("local", 1)]
    assert [len(node.input) for node in result.graph.node] == [1, 2]


def test_the_machine_learning_domain():
    model = parse(13, "(float[1,2] x) => (float[1,1] y) {y = ai.onnx.ml.TreeEnsembleRegressor(x)}")
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    convert_opset(model, 3, "ai.onnx.ml")
    assert [item.version for item in model.opset_import] == [13, 1, 3]
    with pytest.raises(ConvertError, match="redefined at opset 5"):
        convert_opset(model, 5, "ai.onnx.ml")


def test_the_command_converts(cli, tmp_path):
    onnxkit.save(parse(11, UNSQUEEZE), tmp_path / "in.onnx")
    assert cli("convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--opset", 21).exit_code == 0
    assert onnxkit.load(tmp_path / "out.onnx") == converted(parse(11, UNSQUEEZE), 21)


def test_the_command_writes_nothing_on_a_refusal(cli, tmp_path):
    onnxkit.save(parse(13, BLOCKED), tmp_path / "in.onnx")
    result = cli("convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--opset", 11)
    assert result.exit_code == 1
    assert '"first"' in result.stderr and '"second"' in result.stderr
    assert not (tmp_path / "out.onnx").exists()
