import numpy as np
import pytest
from support.edits import assert_valid, floats, names, op_types, parse, refused, run, shape

from onnxkit import TensorProto, helper, numpy_helper
from onnxkit.editing import Editor

CHAIN = """g (float[1] x) => (float[1] y) <float[1] w = {3}, float[1] a> {
    a = Mul(x, x) b = Add(a, w) c = Identity(b) y = Identity(c) }"""
BRANCHES = """g (bool c, float[1] x) => (float[1] y) {
    a = Identity(x)
    y = If(c) <then_branch = t () => (float[1] p) { p = Neg(a) },
               else_branch = e () => (float[1] q) <float[1] x = {10}> { q = Add(a, x) }>
    later = Neg(x)
}"""
X = {"x": floats(2)}


def test_questions_need_no_block_and_changes_do():
    model = parse(CHAIN)
    editor = Editor(model)
    assert editor.producer("a") is model.graph.node[0]
    assert editor.producer("x") is None
    assert editor.consumers("x") == [model.graph.node[0]]
    assert editor.initializer("w") is model.graph.initializer[0]
    assert (editor.is_output("y"), editor.is_output("a")) == (True, False)
    assert [editor.fresh_name(name) for name in ("a", "a", "new")] == ["a_2", "a_3", "new"]
    with refused(model, "inside `with"):
        editor.remove(model.graph.node[0])


def test_an_inserted_node_goes_before_its_first_consumer():
    model = parse(CHAIN)
    with Editor(model) as editor:
        editor.remove(editor.producer("a"))
        editor.remove(editor.producer("b"))
        fused = editor.insert(helper.make_node("Sum", ["x", "x", "w"], ["b"]))
        assert editor.consumers("x") == [fused]
    assert model.graph.node[0] is fused
    assert not model.graph.value_info
    assert run(model, X) == {"y": 7}


def test_an_output_keeps_its_name_without_a_new_node():
    model = parse(CHAIN)
    with Editor(model) as editor:
        for node in editor.nodes("Identity"):
            editor.replace_uses(node.output[0], node.input[0])
            editor.remove(node)
    assert op_types(model.graph) == ["Mul", "Add"]
    assert run(model, X) == {"y": 7}


def test_an_output_that_becomes_an_input_or_another_output_gets_an_identity():
    model = parse(
        "g (float[1] x) => (float[1] p, float[1] q, float[1] r) { p = Abs(x) q = Neg(x) r = Sin(x) }"
    )
    with Editor(model) as editor:
        editor.replace_uses("p", "x")
        editor.replace_uses("r", "q")
    assert_valid(model)
    assert run(model, X) == {"p": 2, "q": -2, "r": -2}


def test_uses_in_branches_are_replaced_without_capture():
    model = parse(BRANCHES)
    with Editor(model) as editor:
        assert editor.consumers("a") == [model.graph.node[1]]
        editor.replace_uses("a", "x")
        editor.remove(editor.producer("a"))
    assert_valid(model)
    assert run(model, X | {"c": np.array(False)}) == {"y": 12}


def test_a_subgraph_may_read_only_what_comes_before_it():
    model = parse(BRANCHES)
    branch = model.graph.node[1].attribute[0].g
    with refused(model, 'needs "later", which nothing defines'), Editor(model, branch) as editor:
        editor.replace_uses("a", "later")
    with refused(model, "enclosing graph"), Editor(model, branch) as editor:
        editor.insert(helper.make_node("Neg", ["a"], ["x"]))
    with Editor(model, branch) as editor:
        editor.replace_uses("a", "x")
    assert branch.node[0].input == ["x"]


def test_a_function_can_be_edited():
    model = parse("g (float[1] x) => (float[1] y) { y = local.f(x) } function f (a) => (b) { b = Neg(a) }")
    with Editor(model, model.functions[0]) as editor:
        editor.insert(helper.make_node("Relu", ["b"], ["c"]))
        editor.replace_uses("b", "c")
    assert run(model, X) == {"y": 0}


@pytest.mark.parametrize(("ir_version", "inputs"), [(3, ["x", "k"]), (10, ["x"])])
def test_a_new_initializer(ir_version, inputs):
    model = parse("g (float[1] x) => (float[1] y) { y = Mul(x, x) }", 8, ir_version)
    with Editor(model) as editor:
        editor.add_initializer(numpy_helper.from_array(floats(5), "k"))
        editor.set_input(editor.producer("y"), -1, "k")
    assert names(model.graph.input) == inputs
    assert run(model, X) == {"y": 10}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e.remove(e.producer("a")), 'Add for "b" needs "a", whose node was removed'),
        (lambda e: e.remove(e.producer("y")), 'needs "y"'),
        (lambda e: e.set_input(e.producer("b"), 1, "ww"), 'nothing defines. Did you mean "w"'),
        (lambda e: e.replace_uses("x", "c"), "cycle"),
        (lambda e: e.replace_uses("aa", "x"), 'no value "aa"'),
        (lambda e: e.insert(helper.make_node("Neg", ["x"], ["a"])), "already defined"),
        (lambda e: e.insert(helper.make_node("Split", ["x"], ["z", "z"])), "already defined"),
        (lambda e: e.remove(helper.make_node("Mul", ["x", "x"], ["a"])), "does not hold"),
    ],
)
def test_a_failed_block_is_undone(change, message):
    model = parse(CHAIN)
    with refused(model, message), Editor(model) as editor:
        editor.insert(helper.make_node("Neg", ["x"], ["extra"]))
        change(editor)


def test_an_exception_of_the_pass_undoes_it_too():
    model = parse(CHAIN)
    with refused(model, "oops", KeyError), Editor(model) as editor:
        editor.replace_uses("a", "x")
        raise KeyError("oops")


def test_the_name_of_a_standard_operator_means_that_operator_alone():
    model = parse("g (float[1] x) => (float[1] y) { a = Neg(x) b = local.Neg(a) y = local.Own(b) }")
    editor = Editor(model)
    assert [node.output for node in editor.nodes("Neg")] == [["a"]]
    assert [node.output for node in editor.nodes("Neg", "local")] == [["b"]]
    assert [node.output for node in editor.nodes("Own")] == [["y"]]


def test_constants_are_found_wherever_they_are_unless_they_can_be_overridden():
    model = parse("""g (bool c, float[1] default) => (float[1] y) <float[1] default = {1}, float[1] w = {2}> {
        k = Constant <value_floats = [3.0]> ()
        y = If(c) <then_branch = t () => (float[1] p) { p = Add(w, k) },
                   else_branch = e () => (float[1] q) { q = Neg(default) }> }""")
    _, branch, _ = Editor(model).graphs()
    assert [branch.constant(name).item for name in ("w", "k")] == [2, 3]
    assert [branch.constant(name) for name in ("default", "p", "c")] == [None] * 3


def test_a_constant_can_be_replaced():
    model = parse("""g (float[1] x) => (float[1] y) <float[1] w = {2}> {
        k = Constant <value_floats = [3.0]> () a = Mul(x, w) y = Add(a, k) }""")
    model.graph.initializer[0].doc_string = "kept"
    with Editor(model) as editor:
        editor.set_constant("w", floats(10))
        editor.set_constant("k", editor.constant("w").map(np.negative))
    assert run(model, X) == {"y": 10}
    assert [tensor.doc_string for tensor in model.graph.initializer] == ["kept"]


def test_types_follow_the_changes_and_untrue_declarations_go():
    model = parse("""g (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) <float[n, 3] b, float[n, 3] c> {
        a = Relu(x) b = Neg(a) y = Abs(b) c = Sin(x) z = Cos(c) }""")
    with Editor(model) as editor:
        assert str(editor.value("y")) == "float32[n, 3]"
        editor.view(editor.producer("a")).become("Transpose", "x")
        assert str(editor.value("y")) == "float32[3, n]"
        editor.view(editor.producer("b")).after("Cast", to=TensorProto.DOUBLE)
        assert str(editor.value("y")) == "float64[3, n]"
    assert names(model.graph.value_info) == ["c"]
    assert (shape(model, "y"), shape(model, "z")) == ([3, "n"], ["n", 3])
    assert run(model, {"x": np.ones((2, 3), np.float32)})["y"].dtype == np.float64


def test_types_follow_changes_out_of_branches_and_functions():
    model = parse("""g (bool c, float[2] x) => (float[2] y, float[2] z) {
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(x) },
                   else_branch = e () => (float[2] q) { q = Neg(x) }>
        z = local.f(x) } function f (a) => (b) { b = Neg(a) }""")
    with Editor(model) as editor:
        assert [str(editor.value(name)) for name in "yz"] == ["float32[2]"] * 2
        for graph in editor.graphs():
            for node in graph.nodes("Neg"):
                assert str(graph.value(node.input[0])) == "float32[2]"
                graph.view(node).become("Concat", node.input[0], node.input[0], axis=0)
        assert [str(editor.value(name)) for name in "yz"] == ["float32[4]"] * 2
    assert_valid(model)
    assert (shape(model, "y"), shape(model, "z")) == ([4], [4])


def test_a_failure_undoes_the_changes_to_every_graph():
    model = parse("""g (bool c, float[2] x) => (float[2] y, float[2] z) {
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(x) },
                   else_branch = e () => (float[2] q) { q = Neg(x) }>
        z = local.f(x) } function f (a) => (b) { b = Neg(a) }""")
    with refused(model, "whose node was removed"), Editor(model) as editor:
        for graph in editor.graphs():
            for node in graph.nodes("Neg"):
                graph.remove(node)


def test_an_output_follows_a_chain_of_replacements():
    model = parse("g (float[1] x) => (float[1] p, float[1] q) { p = Abs(x) q = Neg(x) }")
    with Editor(model) as editor:
        editor.insert(helper.make_node("Identity", ["q"], ["old_q"]))
        editor.replace_uses("q", "p")
        editor.set_input(editor.producer("old_q"), 0, "q")
        editor.insert(helper.make_node("Relu", ["old_q"], ["zero"]))
        editor.replace_uses("p", "zero")
    assert_valid(model)
    assert run(model, X) == {"p": 0, "q": 0}


def test_what_training_reads_keeps_its_name():
    model = parse(CHAIN)
    model.training_info.add().algorithm.CopyFrom(parse("t () => (float[1] u) { u = Neg(c) }").graph)
    with Editor(model) as editor:
        editor.replace_uses("c", "b")
        editor.remove(editor.producer("c"))
    assert [node.output for node in model.graph.node] == [["a"], ["c"], ["y"]]
