import numpy as np
import pytest
from support.edits import assert_valid, floats, names, op_types, parse, refused, run

import onnxkit
from onnxkit import editing


def test_prune_follows_dead_ends_out_of_branches_and_into_functions():
    model = parse("""g (bool c, float[1] x, float[1] unread) => (float[1] y) <float[1] w = {1}, float[1] a> {
        a = local.outer(w)
        y = If(c) <then_branch = t () => (float[1] p) { dead = Neg(a) p = Abs(x) },
                   else_branch = e () => (float[1] q) <float[1] spare = {2}> { q = Relu(x) }>
    }
    function outer (x) => (y) { y = local.inner(x) }
    function inner (x) => (y) { y = Neg(x) }""")
    assert editing.prune(model) == editing.Pruned(nodes=2, initializers=2, functions=2, imports=1)
    assert names(model.graph.input) == ["c", "x", "unread"]
    assert not model.graph.value_info
    assert_valid(model)


@pytest.mark.parametrize(("ir_version", "inputs", "kept"), [(3, ["x"], []), (10, ["x", "w"], ["w"])])
def test_an_unused_initializer_stays_only_where_it_can_be_fed(ir_version, inputs, kept):
    model = parse(
        "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {1}> { y = Neg(x) }", 8, ir_version
    )
    editing.prune(model)
    assert (names(model.graph.input), names(model.graph.initializer)) == (inputs, kept)


def test_prune_keeps_what_training_reads():
    model = parse(
        "g (float[1] x) => (float[1] y) <float[1] w = {1}> { y = Neg(x) loss = Abs(y) no = Abs(y) }"
    )
    training = model.training_info.add()
    training.algorithm.CopyFrom(onnxkit.parser.parse_graph("a () => (float[1] next) { next = Neg(loss) }"))
    training.update_binding.add(key="w", value="next")
    assert editing.prune(model).nodes == 1
    assert names(model.graph.initializer) == ["w"]
    assert_valid(model)


def test_sort_moves_only_the_node_that_is_late():
    model = parse(
        "g (float[1] x) => (float[1] y) { a = Sin(x) y = Add(a, late) b = Cos(x) c = Tan(x) late = Neg(x) }"
    )
    held = model.graph.node[4]
    editing.sort(model)
    assert op_types(model.graph) == ["Sin", "Neg", "Add", "Cos", "Tan"]
    assert model.graph.node[1] is held


def test_sort_sees_what_branches_read_and_the_names_that_they_reuse():
    model = parse("""g (bool c, float[1] x) => (float[1] y) {
        y = If(c) <then_branch = t () => (float[1] late) { late = Abs(x) },
                   else_branch = e () => (float[1] q) { q = Relu(late) }>
        late = Neg(x)
    }""")
    editing.sort(model)
    assert_valid(model)
    assert run(model, {"c": np.array(False), "x": floats(-2)})["y"] == 2


def test_a_cycle_is_named_and_nothing_is_sorted():
    model = parse("""g (float[1] x) => (float[1] y) { y = local.f(a) a = Neg(x) }
    function f (x) => (y) { y = Abs(p) p = Add(x, q) q = Neg(p) }""")
    with refused(model, r'functions\[0\] have no order: there is a cycle through "q", "p"\.'):
        editing.sort(model)


def test_a_long_reversed_chain_needs_no_recursion():
    model = parse("g (float[1] v0) => (float[1] v5000) {}")
    for index in reversed(range(5000)):
        model.graph.node.add(op_type="Neg", input=[f"v{index}"], output=[f"v{index + 1}"])
    editing.sort(model)
    assert_valid(model)


def test_an_annotation_with_an_empty_name_needs_nothing():
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) dead = Neg(x) }")
    annotation = model.graph.quantization_annotation.add(tensor_name="y")
    annotation.quant_parameter_tensor_names.add(key="ZERO_POINT_TENSOR", value="")
    assert editing.prune(model).nodes == 1
