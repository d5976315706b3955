"""Bad nodes, unknown operators, and declarations that are wrong or stale."""

import pytest
from support.inferred import dims_of, parse, shapes, types_of

import onnxkit
from onnxkit._graph import Scope
from onnxkit._shapes import analyze


@pytest.mark.parametrize(
    ("node", "kind", "complaint"),
    [
        ("Add(x, wide)", "shape", "cannot broadcast [n, 3] with [n, 4]"),
        (
            "Add(x, whole)",
            "type",
            "expected inputs 0 (A) and 1 (B) to have one type, found float32 and int64",
        ),
        (
            "Sqrt(whole)",
            "type",
            "expected input 0 (X) to be bfloat16, float16, float32 or float64, found int64",
        ),
        ("Concat<axis=0>(x, wide)", "shape", "cannot join [n, 3] and [n, 4] along axis 0"),
        ("Reshape(whole, whole)", "shape", "cannot reshape [2] to [3, 5]"),
        ("Softmax<axis=2>(x)", "shape", "has axis 2, which is out of range for rank 2"),
        ("Concat(x, x)", "signature", 'lacks its attribute "axis"'),
        ("Relu(x, x)", "signature", "cannot take 2 inputs"),
        ("other.Op(x)", "import", 'is of the domain "other", which is not imported'),
    ],
)
def test_a_bad_node_is_one_fault_and_the_rest_goes_on(node, kind, complaint):
    model = parse(f"""(float[n, 3] x, float[n, 4] wide) => (after, beside) <int64[2] whole = {{3, 5}}> {{
        bad = {node}  after = Add(bad, bad)  beside = Relu(x) }}""")
    coverage = onnxkit.infer(model)
    [fault] = coverage.faults
    assert (fault.path, fault.kind) == ("graph.node[0]", kind)
    assert fault.message.endswith(f'for "bad" {complaint}')
    assert coverage.first_loss.path == "graph.node[0]"
    assert "bad" not in types_of(model.graph)
    assert dims_of(types_of(model.graph)["beside"]) == ["n", 3]


def test_a_fault_in_a_subgraph_has_its_whole_path():
    model = parse("""(bool flag, float[2] x, float[3] z) => (y) { y = If(flag) <
        then_branch = yes () => (x) {}, else_branch = no () => (b) { a = Neg(x)  b = Add(a, z) }> }""")
    assert [fault.path for fault in onnxkit.infer(model).faults] == ["graph.node[0].attribute[1].g.node[1]"]


def test_an_unknown_operator_is_no_fault_and_is_named_as_the_loss():
    model = parse("(float[n] x) => (y, z) { t = local.Mystery(x)  y = Add(t, x)  z = Relu(x) }")
    coverage = onnxkit.infer(model)
    assert (coverage.values, coverage.typed, coverage.shaped, coverage.faults) == (3, 2, 1, [])
    assert (coverage.first_loss.value, coverage.first_loss.reason) == (
        "t",
        "there is no rule for the operator",
    )


def test_a_declaration_fills_a_gap():
    found = shapes("(float[n] x) => (y) <float[n, 2] t> { t = local.Mystery(x)  y = Flatten<axis=0>(t) }")
    assert found["y"] == [1, "2*n"]


STALE = """(float[8] x) => (float[4] y) <float[4] a, float[4] b> {
    a = Relu(x)  b = Neg(a)  c = Abs(b)  y = Exp(c) }"""


def test_stale_declarations_are_one_fault_and_are_replaced():
    model = parse(STALE)
    [fault] = onnxkit.infer(model).faults
    assert str(fault) == 'graph.node[0] Relu for "a" gives float32[8], but "a" is declared float32[4]'
    assert [dims_of(proto) for proto in types_of(model.graph).values()] == [[8]] * 4


def test_separate_wrong_declarations_are_separate_faults():
    model = parse("(float[8] x) => (float[4] y) <int32[8] a> { a = Relu(x)  y = Neg(a) }")
    assert [fault.kind for fault in onnxkit.infer(model).faults] == ["declared", "declared"]


def test_a_number_that_was_baked_in_gives_way_to_the_symbol():
    assert shapes("(float[n] x) => (float[1] y) { y = Relu(x) }")["y"] == ["n"]


def test_what_the_author_wrote_on_an_output_stays():
    model = parse("(float[n, 3] x) => (float[rows, columns] y) { y = Concat<axis=0>(x, x) }")
    [output] = model.graph.output
    output.doc_string, output.type.denotation = "Two copies.", "TENSOR"
    output.type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    onnxkit.infer(model)
    assert dims_of(output.type) == ["rows", 3]
    assert (output.doc_string, output.type.denotation) == ("Two copies.", "TENSOR")
    assert output.type.tensor_type.shape.dim[1].denotation == "DATA_FEATURE"


def test_names_that_are_not_utf8_do_no_harm():
    data = parse("(float[NN] x) => (y) { TT = Relu(x)  u = Neg(TT)  y = local.OO(u) }").SerializeToString()
    for name in (b"NN", b"TT", b"OO"):
        data = data.replace(name, b"\xff" + name[:1])
    model = onnxkit.load_from_string(data)
    assert onnxkit.infer(model).typed == 2
    assert [(entry.name, dims_of(entry.type)) for entry in model.graph.value_info] == [("u", ["x_dim0"])]


def test_analyze_changes_nothing_and_can_pass_over_declarations_and_broken_parts():
    model = parse(STALE)
    before = model.SerializeToString()
    assert analyze(model, use_declared=False).faults == []
    for field in ("node", "input"):
        assert analyze(model, skip=[Scope(model.graph, model).place(field, 0)]).faults == []
    assert model.SerializeToString() == before


def test_analyze_takes_sizes():
    model = parse("(float[n, 3] x) => (y) { y = Squeeze(x) }")
    assert analyze(model, sizes={"n": 1}).graph["y"].dims == (3,)


def test_an_input_that_contradicts_its_initializer_is_one_fault():
    model = parse("(float[4] x, float[2] w) => (y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }")
    [fault] = onnxkit.infer(model).faults
    assert str(fault) == 'graph.input[1] Value "w" is float32[3], but is declared float32[2]'


def test_a_size_with_no_name_is_named_after_its_input_in_a_fault():
    [fault] = onnxkit.infer(parse("(float[?, 2] x, float[3] z) => (y) { y = Add(x, z) }")).faults
    assert fault.message.endswith("cannot broadcast [x_dim0, 2] with [3]")
