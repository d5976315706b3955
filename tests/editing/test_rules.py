import tracemalloc

import numpy as np
import pytest
from support.edits import assert_same, assert_valid, floats, names, op_types, parse, refused, run

import onnxkit
from onnxkit import numpy_helper
from onnxkit.editing import Editor, Tensor, constant, either, op, optional, rule


@rule(op.Transpose(constant("weight")))
def fold_transpose(node, weight):
    return weight.transpose(node["perm"])


@rule(op.Neg(op.Neg("x")))
def drop_double_negation(node, x):
    return x


@rule(op.Identity("x"))
def drop_identity(node, x):
    return x


def applied(model, *rules, feeds=None):
    expected = feeds and run(model, feeds)
    with Editor(model) as editor:
        counts = editor.apply(*rules)
    assert_valid(model)
    if feeds:
        assert_same(run(model, feeds), expected)
    return counts


X = {"x": floats(2, -3), "c": np.array(True)}


def test_a_rule_reaches_every_depth_and_every_kind_of_constant():
    model = parse("""g (bool c, float[2] x, float[2, 2] default) => (float[2] y)
        <float[2, 2] w = {1, 2, 3, 4}, float[2, 2] default = {5, 6, 7, 8}> {
        k = Constant <value = float[2, 2] {0, 1, 0, 0}> ()
        kt = Transpose(k) dt = Transpose(default) a = MatMul(x, kt) b = MatMul(a, dt) d = local.f(b)
        y = If(c) <then_branch = t () => (float[2] p) { wt = Transpose(w) p = MatMul(d, wt) },
                   else_branch = e () => (float[2] q) { q = Neg(d) }> }
        function f (a) => (b) {
            k = Constant <value = float[2, 2] {1, 2, 0, 1}> () t = Transpose(k) b = MatMul(a, t) }""")
    assert applied(model, fold_transpose, feeds=X) == {"fold_transpose": 3}
    assert op_types(model.graph) == ["Transpose", "MatMul", "MatMul", "f", "If"]
    assert names(model.graph.initializer) == ["default", "kt"]
    assert op_types(model.functions[0]) == ["Constant", "MatMul"]


def test_a_pattern_reaches_out_of_a_subgraph_and_is_not_misled_by_a_hidden_name():
    model = parse("""g (bool c, float[2] x) => (float[2] y) {
        a = Neg(x) b = Neg(x)
        y = If(c) <then_branch = t () => (float[2] p) <float[2] x = {7, 7}> { n = Neg(a) p = Add(n, x) },
                   else_branch = e () => (float[2] q) { q = Neg(b) }> }""")
    assert applied(model, drop_double_negation, feeds=X) == {"drop_double_negation": 2}
    assert run(model, X | {"c": np.array(False)})["y"].tolist() == [2, -3]


@pytest.mark.parametrize(
    ("outputs", "other"), [("float[2] a", ""), ("float[2] z", "z = Abs(a)")], ids=["output", "reader"]
)
def test_an_inner_value_that_others_need_matches_only_if_it_is_marked_as_shared(outputs, other):
    model = parse(
        f"g (float[2] x) => (float[2] y, {outputs}) {{ a = Neg(x) b = Neg(a) y = Relu(b) {other} }}"
    )
    assert applied(model, drop_double_negation) == {}

    @rule(op.Neg(op.Neg("x").shared()))
    def bypass(node, x):
        return x

    assert applied(model, bypass, feeds=X) == {"bypass": 1}


def test_rules_run_to_a_fixed_point_and_outputs_keep_their_names():
    chain = " ".join(f"v{index + 1} = {'Identity' if index % 3 else 'Neg'}(v{index})" for index in range(12))
    model = parse(
        f"g (float[2] x) => (float[2] v12, float[2] same) {{ v0 = Relu(x) {chain} same = Identity(x) }}"
    )
    applied(model, drop_double_negation, drop_identity, feeds=X)
    assert [(node.op_type, *node.output) for node in model.graph.node] == [
        ("Relu", "v12"),
        ("Identity", "same"),
    ]


def test_new_nodes_take_after_the_one_that_they_replace():
    @rule(op.Sub("a", "b"))
    def spell_out(node, a, b):
        return node.before("Add", a, node.before("Mul", b, np.float32(-1)))

    model = parse(
        "g (float[2] x) => (float[2] y) { r = Relu(x) [minus] d = Sub(x, r) s = Sin(x) y = Mul(d, s) }"
    )
    model.graph.node[1].metadata_props.add(key="origin", value="line 3")
    model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.stack_trace", value="File a.py")
    applied(model, spell_out, feeds=X)
    _, scaled, added, _, _ = model.graph.node
    assert (scaled.name, added.name, added.output) == ("minus_Mul", "minus", ["d"])
    assert [entry.value for entry in scaled.metadata_props] == ["line 3"]
    assert added.metadata_props[0].value == "line 3"


def test_patterns_take_choices_numbers_attributes_and_either_order():
    seen = []

    @rule(op.Mul(0.5, either(op.Softmax("x", axis=-1), op.Clip("x", optional("low")))))
    def look(node, x, low):
        seen.append((node.output(), x, low))

    applied(
        parse("""g (float[2] x) => (float[2] p, float[2] q, float[2] r, float[2] s)
        <float half = {0.5}, float[1, 1] deep = {0.5}> {
        a = Softmax(x) p = Mul(a, half)
        b = Softmax <axis = 0> (x) q = Mul(half, b)
        c = Clip(x, half) r = Mul(half, c)
        d = Clip(x, half, half) s = Mul(half, d)
        e = Clip(x) t = Mul(deep, e) }"""),
        look,
    )
    assert seen == [("p", "x", None), ("r", "x", "half")]


def test_what_a_rule_prepares_and_does_not_use_leaves_no_trace():
    @rule(op.Relu)
    def hesitate(node):
        node.before("Add", node.input(), floats(1))

    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    before = model.SerializeToString()
    assert applied(model, hesitate) == {}
    assert model.SerializeToString() == before


def test_annotated_values_are_left_alone():
    model = parse("g (float[2] x) => (float[2] y) <float s = {1}> { a = Neg(x) b = Neg(a) y = Relu(b) }")
    model.graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="s"
    )
    assert applied(model, drop_double_negation) == {}


def test_rules_that_undo_each_other_are_refused():
    @rule(op("Abs", "Relu"))
    def flip(node):
        node.become("Abs" if node.op_type == "Relu" else "Relu", node.input())

    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    with refused(model, "never settle: flip"), Editor(model) as editor:
        editor.apply(flip)


def test_a_pass_over_weights_takes_the_memory_of_one(tmp_path):
    body = " ".join(
        f"t{index} = Transpose(w{index}) v{index + 1} = MatMul(v{index}, t{index})" for index in range(16)
    )
    model = parse(f"g (float[512] v0) => (float[512] v16) {{ {body} }}")
    random = np.random.default_rng(0)
    weights = [random.normal(0, 0.05, (512, 512)).astype(np.float32) for _ in range(16)]
    model.graph.initializer.extend(numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(weights))
    tracemalloc.start()
    applied(model, fold_transpose)
    onnxkit.save(model, tmp_path / "out.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * weights[0].nbytes
    saved = onnxkit.load(tmp_path / "out.onnx").graph.initializer
    assert all((numpy_helper.to_array(t) == w.T).all() for t, w in zip(saved, weights, strict=True))


def test_a_tensor_that_reads_its_source_twice_does_not_take_exponential_time():
    tensor = Tensor(np.ones(5000))
    for _ in range(60):
        tensor = tensor.map(np.add, tensor)
    assert tensor.array[0] == 2.0**60


@pytest.mark.parametrize(
    ("call", "pattern", "count"),
    [
        ("Transpose <perm = [0]> (x)", op.Transpose("x", perm=[0]), 1),
        ("LeakyRelu <alpha = 0.1> (x)", op.LeakyRelu("x", alpha=0.1), 1),
        ("LeakyRelu(x)", op.LeakyRelu("x", alpha=0.01), 1),
        ("LeakyRelu(x)", op.LeakyRelu("x", alpha=0.1), 0),
    ],
)
def test_an_attribute_matches_as_it_is_written_in_python(call, pattern, count):
    model = parse(f"g (float[2] x) => (float[2] y) {{ y = {call} }}")
    assert sum(applied(model, rule(pattern)(lambda node, x: x)).values()) == count


RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


def test_a_whole_number_serves_for_a_float_attribute():
    leaky = rule(op.Relu("x"))(lambda node, x, slope=0: node.become("LeakyRelu", x, alpha=slope))
    model = parse(RELU)
    applied(model, leaky, feeds=X)
    assert op_types(model.graph) == ["LeakyRelu"]


def test_a_rule_may_return_the_output_itself():
    assert applied(parse(RELU), rule(op.Relu)(lambda node: node.output())) == {}


@pytest.mark.parametrize(
    "function",
    [lambda node: False, lambda node: node.become("Max", "x", 0.0), lambda node: node.after("Abs")],
    ids=["false", "number", "node"],
)
def test_what_is_no_value_is_refused(function):
    model = parse(RELU)
    with refused(model, "Expected a value's name", TypeError):
        applied(model, rule(op.Relu)(function))


def test_mistakes_in_making_a_rule_are_named():
    with pytest.raises(TypeError, match='takes "weight", which its patterns do not bind'):
        rule(op.Transpose(constant("w")))(lambda node, weight: weight)
    with pytest.raises(TypeError, match="takes rules"):
        applied(parse(RELU), lambda node: None)
