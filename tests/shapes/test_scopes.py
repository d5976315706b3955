"""Control flow and local functions."""

import gc
from functools import partial

import numpy as np
import pytest
from support.inferred import assert_never_wrong, dims_of, parse, runner, shapes, types_of

import onnxkit
from onnxkit import helper


def test_if_keeps_what_its_branches_agree_on_and_types_their_values():
    model = parse("""(bool flag, float[n, 3] x) => (y) { y = If(flag) <
        then_branch = yes () => (a) { t = Relu(x)  a = Concat<axis=0>(t, x) },
        else_branch = no () => (b) { b = Neg(x) }> }""")
    onnxkit.infer(model)
    assert dims_of(model.graph.output[0].type) == ["if__0", 3]
    branch = helper.get_node_attr_value(model.graph.node[0], "then_branch")
    assert {name: dims_of(proto) for name, proto in types_of(branch).items()} == {
        "t": ["n", 3],
        "a": ["2*n", 3],
    }


def test_a_branch_that_is_never_taken_does_not_count():
    found = shapes("""(float[n, 3] x) => (y) <int64[1] one = {1}> {
        width = Shape<start=1>(x)  narrow = Equal(width, one)
        y = If(narrow) <
            then_branch = yes () => (a) { a = Squeeze(x, one) },
            else_branch = no () => (b) { b = Identity(x) }> }""")
    assert found["y"] == ["n", 3]


LOOP = """(float[n, 2] x) => (same, grown, stacked)
    <int64 zero = {{0}}, bool yes = {{1}}, int64 two = {{2}}> {{
    shape = Shape(x)  count = Gather(shape, zero)
    same, grown, stacked = Loop(count, yes, x, x) <body = body (int64 i, bool go, a, b) => (more, c, d, e) {{
        more = {condition}  c = Relu(a)  d = Concat<axis=0>(b, x)  e = Neg(a) }}> }}"""


@pytest.mark.parametrize(("condition", "trips"), [("Identity(go)", "n"), ("Less(i, two)", "loop__1")])
def test_loop_tells_steady_sizes_from_growing_ones(condition, trips):
    model = parse(LOOP.format(condition=condition))
    assert onnxkit.infer(model).faults == []
    found = [dims_of(output.type) for output in model.graph.output]
    assert found == [["n", 2], ["loop__0", 2], [trips, "n", 2]]
    body = types_of(model.graph.node[-1].attribute[0].g)
    assert dims_of(body["d"]) == [None, 2]
    assert_never_wrong(model, runner(model)({"x": np.ones((5, 2), np.float32)}), {"n": 5})


def test_a_symbol_made_in_a_body_does_not_leave_it():
    model = parse("""(seq(float[4]) xs) => (ys) { ys = SequenceMap(xs) <
        body = body (x) => (y) { y = NonZero(x) }> }""")
    onnxkit.infer(model)
    assert dims_of(model.graph.output[0].type.sequence_type.elem_type) == [1, None]


def test_a_sequence_filled_in_a_loop_has_the_shape_of_its_items():
    found = shapes("""(int64 count, float[n] x) => (y) {
        empty = SequenceEmpty()
        full = Loop(count, , empty) <
            body = body (int64 i, bool go, s) => (go, t) { t = SequenceInsert(s, x) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(full) }""")
    assert found["y"] == ["concatfromsequence__0", "n"]


def test_scan_stacks_along_the_chosen_axes():
    found = shapes("""(float[b] state, float[b, t] xs) => (final, ys) {
        final, ys = Scan(state, xs) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
            body = body (s, x) => (next, y) { next = Add(s, x)  y = Concat<axis=0>(x, x) }> }""")
    assert (found["final"], found["ys"]) == (["b"], ["2*b", "t"])


def test_deeply_nested_loops_finish():
    body = "y0 = Concat<axis=0>(x0, x0)"
    for level in range(1, 25):
        inner = f"(int64 i{level}, bool go{level}, x{level - 1}) => (go{level}, y{level - 1}) {{ {body} }}"
        body = f"y{level} = Loop(count, , x{level}) <body = body {inner}>"
    model = parse(f"(int64 count, float[2] x24) => (y24) {{ {body} }}")
    coverage = onnxkit.infer(model)
    assert (coverage.typed, coverage.faults) == (25, [])


def function(text):
    return f'<domain: "local", opset_import: ["" : 21, "local" : 1]> {text}'


def test_each_call_of_a_function_has_its_own_inputs_and_attributes():
    found = shapes(
        "(float[n, 3] x, float[m] z) => (a, b, c) { a = local.F(x) b = local.F<along=1>(x) c = local.F(z) }",
        functions=function("F <along: int = 0> (x) => (y) { y = Concat<axis: int = @along>(x, x) }"),
    )
    assert (found["a"], found["b"], found["c"]) == (["2*n", 3], ["n", 6], ["2*m"])


def test_each_call_of_a_function_has_its_own_new_symbols():
    found = shapes(
        "(float[n] x, float[n] z) => (a, b) { a = local.F(x)  b = local.F(z) }",
        functions=function("F (x) => (y) { y = NonZero(x) }"),
    )
    assert found["a"] != found["b"]


def test_functions_that_double_their_calls_finish():
    functions = function("F0 (x) => (y) { y = Relu(x) }")
    for level in range(1, 60):
        functions += function(
            f"F{level} (x) => (y) {{ t = local.F{level - 1}(x)  y = local.F{level - 1}(t) }}"
        )
    assert shapes("(float[n] x) => (y) { y = local.F59(x) }", functions=functions)["y"] == ["n"]


def test_calls_past_the_limit_are_unknown_and_say_so():
    functions = "".join(function(f"F{i} (x) => (y) {{ y = local.F{i + 1}(x) }}") for i in range(200))
    coverage = onnxkit.infer(parse("(float[n] x) => (y) { y = local.F0(x) }", functions=functions))
    assert (coverage.first_loss.reason, coverage.faults) == ("the calls are too many or too deep", [])


def test_a_fault_in_a_function_is_reported_once_where_it_is():
    model = parse(
        "(float[2] x, float[4] z) => (a, b) { a = local.F(x)  b = local.F(z) }",
        functions=function("F (x) => (y) { t = Relu(x)  y = Transpose<perm=[1, 0]>(t) }"),
    )
    assert [(fault.path, fault.kind) for fault in onnxkit.infer(model).faults] == [
        ("functions[0].node[1]", "shape")
    ]


def test_recursion_is_a_fault():
    model = parse(
        "(float[2] x) => (y) { y = local.F(x) }", functions=function("F (x) => (y) { y = local.F(x) }")
    )
    assert [fault.kind for fault in onnxkit.infer(model).faults] == ["recursion"]


@pytest.mark.parametrize(
    "job",
    [
        onnxkit.infer,
        onnxkit.check,
        onnxkit.shape_inference.infer_shapes,
        partial(onnxkit.checker.check_model, full_check=True),
    ],
)
def test_a_model_is_freed_without_a_garbage_collection(job):
    model = parse("""(bool flag, float[n] x) => (float[n] y) { y = If(flag) <
        then_branch = yes () => (float[n] a) { a = Relu(x) },
        else_branch = no () => (float[n] b) { b = Neg(x) }> }""")
    job(model)
    gc.collect()
    gc.disable()
    try:
        job(model)
        assert not gc.collect()
    finally:
        gc.enable()
