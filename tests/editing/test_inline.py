import numpy as np
from support.edits import assert_same, assert_valid, floats, names, op_types, parse, refused, run

from onnxkit import editing, helper
from onnxkit.errors import ValidationError

X = {"x": floats(-1, 2)}


def assert_inlines(model, chosen=None, feeds=X):
    expected = run(model, feeds)
    editing.inline(model, chosen)
    assert_valid(model)
    assert_same(run(model, feeds), expected)


def test_attributes_come_from_the_call_the_function_or_the_operator():
    model = parse("""g (float[2] x) => (float[2] a, float[2] b, float[2] c) {
        [given] a = local.f<slope = 0.25>(x)
        b = local.f(x)
        c = local.bare(x)
        untouched = Neg(x)
    }
    function f <slope: float = 0.5> (x) => (y) { [act] y = LeakyRelu<alpha: float = @slope>(x) }
    function bare <slope> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }""")
    held = model.graph.node[3]
    assert_inlines(model)
    assert [[attribute.f for attribute in node.attribute] for node in model.graph.node] == [
        [0.25],
        [0.5],
        [],
        [],
    ]
    assert names(model.graph.node)[:2] == ["given/act", "f/act"]
    assert [opset.domain for opset in model.opset_import] == [""]
    assert model.graph.node[3] is held


def test_an_attribute_that_is_passed_on_and_absent_gets_the_inner_default():
    model = parse("""g (float[2] x) => (float[2] y) { y = local.outer(x) }
    function outer <s> (x) => (y) { y = local.inner<slope: float = @s>(x) }
    function inner <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }""")
    with refused(model, 'default would be lost where "outer" is called without "s"'):
        editing.inline(model, ["inner"])
    editing.inline(model)
    assert run(model, X)["y"].tolist() == [-0.5, 2]


def test_omitted_inputs_and_outputs():
    model = parse("""g (float[2] x) => (float[2] y) <float top = {1}> {
        "", y = local.f(x, "", top)
        z = local.f(x)
    }
    function f (v, low, high) => (p, q) { p = Clip(v, low, high) q = Neg(p) }""")
    editing.inline(model)
    assert_valid(model)
    assert run(model, X)["y"].tolist() == [1, -1]


def test_an_output_that_is_an_input_or_repeated_gets_an_identity():
    model = parse("""g (float[2] x) => (float[2] a, float[2] b, float[2] c) { a, b, c = local.f(x) }
    function f (v) => (v, w, w) { w = Neg(v) }""")
    editing.inline(model)
    assert [array[0] for array in run(model, X).values()] == [-1, 1, 1]


def test_a_graph_attribute_reads_the_values_of_the_caller():
    model = parse("""g (bool c, float[2] x) => (float[2] y) {
        t = Neg(x)
        y = local.choose<branch = b () => (float[2] r) { r = local.twice(t) }>(c, x)
    }
    function choose <branch> (c, x) => (y) {
        t = Abs(x)
        y = If(c) <then_branch: graph = @branch, else_branch = e () => (float[2] r) { r = Identity(t) }>
    }
    function twice (x) => (y) { y = Add(x, x) }""")
    editing.inline(model)
    assert_valid(model)
    assert run(model, X | {"c": np.array(True)})["y"].tolist() == [2, -4]
    assert run(model, X | {"c": np.array(False)})["y"].tolist() == [1, 2]


def test_overloads_and_choosing_by_name():
    model = parse("""g (float[2] x) => (float[2] y) { a = local.f(x) b = local.f:two(a) y = local.kept(b) }
    function f (x) => (y) { y = Neg(x) }
    function f (x) => (y) { y = Relu(x) }
    function kept (x) => (y) { y = local.f(x) }""")
    model.functions[1].overload = "two"
    with refused(model, 'no function "kep". Did you mean "kept"'):
        editing.inline(model, ["f", "kep"])
    assert_inlines(model, ["local.f"])
    assert (op_types(model.graph), op_types(model.functions[0])) == (["Neg", "Relu", "kept"], ["Neg"])


def test_a_function_of_another_opset_is_converted_and_its_imports_are_added():
    model = parse("""g (float[2] x) => (float[1, 2] y) { y = local.f(x) z = local.f(x) }
    <domain: "local", opset_import: ["": 11, "ai.onnx.ml": 1]>
    f (x) => (y) { b = ai.onnx.ml.Binarizer(x) y = Unsqueeze<axes = [0]>(b) }""")
    editing.inline(model)
    assert_valid(model)
    assert run(model, X)["y"].tolist() == [[0, 1]]


def test_the_sharding_of_a_call_goes_to_its_nodes():
    model = parse(
        "g (float[2] x) => (float[2] y) { y = local.f(x) } function f (a) => (b) { t = Neg(a) b = Abs(t) }"
    )
    model.configuration.add(name="pair", num_devices=2)
    configuration = model.graph.node[0].device_configurations.add(configuration_id="pair", pipeline_stage=1)
    configuration.sharding_spec.add(tensor_name="y", device=[0, 1])
    assert_inlines(model)
    found = [node.device_configurations[0] for node in model.graph.node]
    assert [(entry.pipeline_stage, len(entry.sharding_spec)) for entry in found] == [(1, 0), (1, 1)]


def chain(length, body):
    main = f"g (float[2] x) => (float[2] y) {{ y = local.f{length}(x) }}"
    model = parse(main + " function f0 (x) => (y) { y = Neg(x) }")
    for index in range(length):
        nodes = body.replace("CALL", f"local.f{index}")
        text = f"g () => () {{}} function f{index + 1} (x) => (y) {{ {nodes} }}"
        model.functions.extend(parse(text).functions)
    return model


def test_a_long_chain_of_calls_needs_no_recursion():
    model = chain(1200, "y = CALL(x)")
    editing.inline(model)
    assert op_types(model.graph) == ["Neg"]


def test_limits():
    model = chain(40, "t = CALL(x) y = CALL(t)")
    with refused(model, "more than 5,000,000 nodes"):
        editing.inline(model)
    model = chain(200, "y = local.Holder<body = b () => (r) { r = CALL(x) }>()")
    with refused(model, "nest graphs"):
        editing.inline(model)


def test_bad_calls_are_refused():
    model = chain(2, "y = CALL(x)")
    model.graph.node.append(helper.make_node("f0", ["x", "x"], ["z"], "wide", domain="local"))
    with refused(model, 'f0 "wide": it has 2 inputs, and its function has 1'):
        editing.inline(model)
    model.functions[1].node[0].op_type = "f2"
    with refused(model, "call themselves", ValidationError):
        editing.inline(model)
