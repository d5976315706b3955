"""`Inference`, which the editor asks about one node at a time."""

import onnxkit
from onnxkit._shapes import NOTHING, Inference, tensor_value

OPSETS = {"": 21, "local": 1}


def parse(text):
    return onnxkit.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21, "local" : 1]> {text}')


def walk(model, **options):
    inference = Inference(model, **options)
    values = {tensor.name: tensor_value(tensor) for tensor in model.graph.initializer}
    values |= inference.inputs(model.graph)
    for node in model.graph.node:
        outputs = inference.node(node, values.__getitem__, OPSETS, always_runs=True)
        values.update(zip(node.output, outputs, strict=True))
    return inference, values


def test_declarations_are_not_believed():
    _, values = walk(
        parse("""g (float[n] x, bool c) => (float[1] y) <float[1] t, float[1] u> {
            t = Relu(x)
            u = local.Mystery(t)
            y = If <then_branch = a () => (float[1] p) { p = Neg(t) },
                    else_branch = b () => (float[1] q) { q = Abs(x) }> (c) }""")
    )
    assert str(values["t"]) == str(values["y"]) == "float32[n]"
    assert values["u"] is NOTHING


def test_sizes_that_depend_on_data_are_not_shared():
    _, values = walk(parse("g (float[n] x, float[n] y) => (a, b) { a = NonZero(x) b = NonZero(y) }"))
    assert values["a"].dims != values["b"].dims


def test_a_faulty_node_gives_unknown_outputs():
    _, values = walk(parse("g (float[2] x, float[3] y) => (z) { z = Add(x, y) }"))
    assert values["z"] is NOTHING


def test_an_attribute_of_an_unknown_call_is_not_its_default():
    model = parse("""g (float[2, 3] x) => (y) { y = local.F <axis = 0> (x) }
        <domain: "local", opset_import: ["" : 21]>
        F <axis> (a) => (b) { b = Flatten <axis: int = @axis> (a) }""")
    inference, values = walk(model)
    assert values["y"].dims == (1, 6)
    assert inference.node(model.functions[0].node[0], lambda _: values["x"], OPSETS)[0].dims is None


def test_body_inputs_hold_in_every_iteration():
    model = parse("""g (float[1, 4] x, int64 trips) => (y) {
        y = Loop(trips, "", x) <body = step (int64 i, bool c, float[1, 4] s) => (bool d, float[2, 4] t) {
            d = Identity(c)
            t = Concat <axis = 0> (s, x) }> }""")
    inference, values = walk(model)
    [loop] = model.graph.node
    inputs = inference.body_inputs(loop, loop.attribute[0].g, values.__getitem__, OPSETS)
    assert list(map(str, inputs)) == ["int64[]", "bool[]", "float32[?, 4]"]


def test_a_negative_zero_is_never_taken_for_zero():
    _, values = walk(
        parse("""g () => (a, b, c) <float plus = {0.0}, float minus = {-0.0}> {
            a = Identity(plus)  b = Identity(minus)  c = Neg(plus) }""")
    )
    assert [values[name].data for name in "abc"] == [(0.0,), None, None]


def test_only_a_node_that_always_runs_gives_facts():
    model = parse("g (float[n, k] x, float[4, 2] w) => (y) { y = MatMul(x, w) }")
    inference = Inference(model)
    inputs = inference.inputs(model.graph)
    for always_runs in (False, True):
        inference.node(model.graph.node[0], inputs.__getitem__, OPSETS, always_runs=always_runs)
        assert inference.facts.equal(inputs["x"].dims[1], 4) == always_runs
