"""Assumptions, what nodes need in order to run, and the formulas that both shorten."""

import itertools
import json
import random

import numpy as np
import onnxruntime
import pytest
from support.inferred import RUNTIME_ERRORS, assert_never_wrong, dims_of, parse, runner, shapes

import onnxkit
from onnxkit._shapes import UNKNOWN, Facts, evaluate, symbol
from onnxkit.errors import InferenceError
from onnxkit.shapes import maximum, minimum

# The attention mask of a decoder with a cache, cut from a table of 8 positions and from the caller's mask.
DECODER = """(float[seq, 1] new, float[past] cache, float[total] mask) => (scores, flat)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[2] square = {8, 8}, int64[1] rest = {-1}> {
    before = Shape(cache)  rows = Shape<end=1>(new)  end = Add(before, rows)
    positions = ConstantOfShape(end)  raw = Add(new, positions)
    table = ConstantOfShape(square)  band = Slice(table, before, end, zero)
    causal = Slice(band, zero, end, one)
    both = Mul(positions, mask)  cut = Slice(both, zero, end)
    masked = Add(raw, causal)  scores = Add(masked, cut)  flat = Reshape(scores, rest) }"""
BRANCHES = """(float[n] x, bool c) => (y, z) <int64[1] zero = {0}, int64[1] eight = {8}> {
    y = If(c) <then_branch = a () => (p) { head = Slice(x, zero, eight)  p = Add(x, head) },
               else_branch = b () => (q) { q = Neg(x) }>
    z = Slice(x, zero, eight) }"""


def shown(graph, name, **options):
    return onnxkit.infer(parse(graph), show=[name], **options).shown[0].type


def random_size(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice([symbol("a"), symbol("b"), symbol("c"), rng.randint(0, 5)])
    left, right = random_size(rng, depth - 1), random_size(rng, depth - 1)
    choices = [left + right, left - right, left * right, left // rng.randint(2, 4), left % rng.randint(2, 4)]
    return rng.choice([*choices, minimum(left, right), maximum(left, right)])


@pytest.mark.parametrize("seed", range(2))
def test_what_follows_from_facts_holds_wherever_they_do(seed):
    rng, shortened = random.Random(seed), 0
    grid = [
        dict(zip("abc", sizes, strict=True)) for sizes in itertools.product((0, 1, 2, 3, 4, 6, 8), repeat=3)
    ]

    def values(dim, points):
        code = compile(str(dim), "dim", "eval")
        return [eval(code, {}, point) for point in points]

    for _ in range(60):
        facts, points = Facts(), grid
        sizes = [size for size in (random_size(rng, 2) for _ in range(10)) if size is not UNKNOWN]
        for left, right in zip(sizes[:3], sizes[3:6], strict=True):
            learn, holds = rng.choice(
                [
                    (facts.learn_at_most, lambda a, b: a <= b),
                    (facts.learn_equal, lambda a, b: a == b),
                    (facts.learn_broadcast, lambda a, b: a == b or 1 in (a, b)),
                ]
            )
            learn(left, right)
            points = list(itertools.compress(points, map(holds, values(left, points), values(right, points))))
        for size, other in itertools.pairwise(sizes):
            assert values(facts.simplify(size), points) == values(size, points), size
            assert not facts.at_most(size, other) or min(values(other - size, points), default=0) >= 0
            shortened += facts.simplify(size) != size
    assert shortened > 10


def test_a_broadcast_shows_that_a_slice_was_not_cut_short():
    found = shapes(DECODER)
    assert found["causal"] == found["masked"] == ["seq", "past + seq"]


@pytest.mark.parametrize("assume", [[], ["total == past + seq"], ["seq >= 1", "total > 1"]])
def test_the_shapes_of_a_decoder_hold_wherever_it_runs(assume):
    model = parse(DECODER)
    run, ran = runner(model), 0
    onnxkit.infer(model, assume=assume)
    for seq, past, total in itertools.product((0, 1, 2, 8, 9), (0, 1, 7, 8), (0, 1, 2, 3, 8, 9)):
        sizes = {"seq": seq, "past": past, "total": total}
        feeds = {"new": np.zeros((seq, 1), "f"), "cache": np.zeros(past, "f"), "mask": np.zeros(total, "f")}
        if all(eval(fact, {}, sizes) for fact in assume):
            try:
                values = run(feeds)
            except RUNTIME_ERRORS:
                continue
            assert_never_wrong(model, values, sizes)
            ran += 1
    assert ran >= 5


def test_a_long_formula_stays_out_of_the_outputs_and_the_suggestions_remove_it():
    model = parse(DECODER)
    coverage = onnxkit.infer(model)
    assert dims_of(model.graph.output[0].type) == ["seq", None]
    assert coverage.suggestions == ["total == past + seq"]
    assert onnxkit.infer(model, assume=coverage.suggestions).suggestions == []
    assert dims_of(model.graph.output[0].type) == ["seq", "past + seq"]
    assert dims_of(model.graph.input[2].type) == ["total"]


def test_a_suggestion_can_name_a_size_that_is_named_by_a_formula():
    graph = DECODER.replace("[total]", '["past + 1"]')
    suggestions = onnxkit.infer(parse(graph)).suggestions
    assert shown(graph, "scores", assume=suggestions) == "float32[seq, past + seq]"


def test_a_bound_is_suggested_for_a_size_that_passes_through_int32():
    graph = "(float[n] x) => (y) { s = Shape(x) t = Cast<to=6>(s) u = Cast<to=7>(t) y = ConstantOfShape(u) }"
    suggestions = onnxkit.infer(parse(graph)).suggestions
    assert shown(graph, "y", assume=suggestions) == "float32[n]"


def test_what_a_branch_needs_holds_only_inside_it():
    assert shown(BRANCHES, "z") == "float32[min(n, 8)]"
    assert shown(BRANCHES, "y") == "float32[n]"


@pytest.mark.parametrize(
    ("assume", "expected"),
    [
        ("n <= 8", "n"),
        ("8 < n", "8"),
        ("2 <= n < 9", "n"),
        ("n = 3", "3"),
        ("2*n + 1 == 41", "8"),
        ("n <= 9", "min(n, 8)"),
    ],
)
def test_assumptions_decide_a_minimum(assume, expected):
    assert shown(BRANCHES, "z", assume=[assume]) == f"float32[{expected}]"


def test_a_multiple_of_the_stride_is_not_rounded():
    graph = """(float[1, 1, n] x) => (y) <float[3] scales = {1, 1, 4}> {
        a = MaxPool<kernel_shape=[3], strides=[2], pads=[1, 1]>(x)
        b = MaxPool<kernel_shape=[3], strides=[2], pads=[1, 1]>(a)
        y = Concat<axis=2>(b, b, b, b) }"""
    assert shown(graph, "y", assume=["n % 32 == 0", "n >= 1"]) == "float32[1, 1, n]"
    assert evaluate(shown(graph, "y")[len("float32[1, 1, ") : -1], {"n": 5}) == 8


@pytest.mark.parametrize(
    ("assume", "dims", "complaint"),
    [
        (["n"], {}, "no comparison"),
        (["n != 1"], {}, "no comparison"),
        (["n <= 1.5"], {}, "no comparison"),
        (["n >="], {}, "no comparison"),
        (["n // 0 == 1"], {}, "no comparison"),
        (["nn >= 1"], {}, 'no symbolic dimension "nn"'),
        (["n < 0"], {}, "cannot hold"),
        (["n == -1"], {}, "cannot hold"),
        (["2*n == 3"], {}, "cannot hold"),
        (["n >= 5", "n <= 4"], {}, "cannot hold"),
        (["n >= 5"], {"n": 4}, "cannot hold"),
    ],
)
def test_a_bad_assumption_is_refused_and_changes_nothing(assume, dims, complaint):
    model = parse(BRANCHES)
    with pytest.raises(InferenceError, match=complaint):
        onnxkit.infer(model, assume=assume, dims=dims)
    assert model == parse(BRANCHES)


@pytest.mark.parametrize("name", ['"None"', '"-1"', '"*"', '"dynamic"', "?", "-1"])
def test_unknown_sizes_are_each_their_own_and_can_be_set(name):
    graph = f"(float[{name}, {name}] x) => (y) {{ y = Transpose(x) }}"
    assert shown(graph, "y") == "float32[x_dim1, x_dim0]"
    assert shown(graph, "y", dims={"x_dim0": 5}) == "float32[x_dim1, 5]"
    model = parse(graph)
    onnxkit.editing.set_dims(model, {"x_dim0": 5})
    assert dims_of(model.graph.input[0].type)[0] == dims_of(model.graph.output[0].type)[1] == 5


def test_unsorted_nodes_are_inferred_at_every_depth():
    found = shapes("""(float[n] x, bool c) => (y) {
        first = Neg(x)
        y = Concat<axis=0>(chosen, first)
        chosen = If(c) <then_branch = a () => (p) { p = Abs(t)  t = Neg(late) },
                        else_branch = b () => (q) { q = Abs(late) }>
        late = Concat<axis=0>(x, x) }""")
    assert found["y"] == ["3*n"]


def test_a_cycle_leaves_only_its_own_values_unknown():
    model = parse("(float[n] x) => (y) { a = Add(x, b)  b = Neg(a)  y = Abs(x) }")
    assert onnxkit.infer(model).shaped == 1


@pytest.mark.parametrize("condition", ["Equal(width, one)", "Identity(flag)"])
@pytest.mark.parametrize("in_function", [False, True])
def test_a_model_with_a_branch_that_cannot_run_still_loads(condition, in_function):
    squeeze = "local.Drop(t, one)" if in_function else "Squeeze(t, one)"
    function = '<domain: "local", opset_import: ["" : 21]> Drop (a, axes) => (b) { b = Squeeze(a, axes) }'
    model = parse(
        f"""(float[b, 10] x, bool[1] flag) => (float[] y, float[] other)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}> {{
        q = Shape(x)  w = Gather(q, one)  half = Div(w, two)  sliced = Slice(x, zero, half, one)
        t = Neg(sliced)  s = Shape(t)  width = Gather(s, one)  c = {condition}  other = Abs(x)
        y = If(c) <then_branch = a () => (float[] u) {{ u = {squeeze} }},
                   else_branch = e () => (float[] v) {{ v = Identity(t) }}> }}""",
        functions=function,
    )
    inferred = onnxkit.shape_inference.infer_shapes(model)
    assert onnxkit.infer(model, show=["t"]).shown[0].type == "float32[b, 5]"
    assert dims_of(model.graph.output[1].type) == ["b", 10]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for annotated in (model, inferred):
        session = onnxruntime.InferenceSession(annotated.SerializeToString(), options)
        assert session.run(["y"], {"x": np.zeros((3, 10), "f"), "flag": np.array([False])})[0].shape == (3, 5)


def test_the_command_lists_values_and_writes_nothing_unless_told_to(cli, tmp_path):
    onnxkit.save(parse(DECODER), path := tmp_path / "m.onnx")
    result = cli(
        "infer", path, "--show", "mask*", "--show", "Reshape", "--assume", "total == past + seq", "--json"
    )
    assert [(value["name"], value["type"]) for value in json.loads(result.stdout)["shown"]] == [
        ("mask", "float32[past + seq]"),
        ("masked", "float32[seq, past + seq]"),
        ("flat", "float32[past*seq + seq*seq]"),
    ]
    assert "--assume 'total == past + seq'" in cli("infer", path).stdout
    assert cli("infer", path, "--show", "nothing").exit_code == 1
    assert list(tmp_path.iterdir()) == [path]


THROUGH_INT32 = """(float[{}] x) => (y)
    <int64[1] zero = {{0}}, int64[1] one = {{1}}, int32[1] rest = {{{}}}> {{
    shape = Shape(x)  narrow = Cast<to=6>(shape)  batch = Slice(narrow, zero, one)
    target = Concat<axis=0>(batch, rest)  wide = Cast<to=7>(target)  y = Reshape(x, wide) }}"""


@pytest.mark.parametrize(
    ("dims", "rest", "expected"),
    [
        ("n, 2, 3", 6, "n, 6"),
        ("n, 224, 224, 3", -1, "n, 150528"),
        ("n, 2, 3", -1, "reshape__0, (6*n)//reshape__0"),
    ],
)
def test_a_size_passes_through_int32_where_the_elements_or_memory_prove_it(dims, rest, expected):
    assert shown(THROUGH_INT32.format(dims, rest), "y") == f"float32[{expected}]"


ALLOW_ZERO = """(float[a, b, 4] x) => (y) <int64[1] rest = {{-1}}, int64[1] two = {{2}}> {{
    m = Shape<end=1>(x)  n = Shape<start=1, end=2>(x)  both = Mul(m, n)
    target = Concat<axis=0>({})  y = Reshape<allowzero=1>(x, target) }}"""


@pytest.mark.parametrize(
    ("target", "expected", "if_not_empty"),
    [
        ("m, n, rest, two", "a, b, 2, 2", "a, b, 2, 2"),
        ("rest, n, two", "max(2 - 2*b, 2*a), b, 2", "2*a, b, 2"),
        ("both, rest", "a*b, reshape__0", "a*b, 4"),
    ],
)
def test_a_rest_beside_an_allowed_zero_is_what_onnxruntime_takes(target, expected, if_not_empty):
    graph = ALLOW_ZERO.format(target)
    assert shown(graph, "y") == f"float32[{expected}]"
    assert shown(graph, "y", assume=["a >= 1", "b >= 1"]) == f"float32[{if_not_empty}]"
    run = runner(parse(graph))
    for a, b in itertools.product(range(3), repeat=2):
        values = run({"x": np.zeros((a, b, 4), np.float32)})
        for dims in {}, {"a": a, "b": b}:
            model = parse(graph)
            assert {fault.kind for fault in onnxkit.infer(model, dims=dims).faults} <= {"tolerated"}
            assert_never_wrong(model, values, {"a": a, "b": b})


def test_sizes_of_at_least_one_are_suggested_for_a_reshape_that_made_up_a_size():
    assert onnxkit.infer(parse(ALLOW_ZERO.format("both, rest"))).suggestions == ["a >= 1", "b >= 1"]


@pytest.mark.parametrize(
    ("nodes", "size", "actual"),
    [("y = PRelu(x, slope)", 1, 3), ("n = Shape(x)  less = Sub(n, two)  y = CenterCropPad(x, less)", 1, 0)],
)
def test_a_size_holds_where_onnxruntime_takes_more_than_the_specification(nodes, size, actual):
    model = parse(f"(float[n] x) => (y) <float[3] slope = {{1, 2, 3}}, int64[1] two = {{2}}> {{ {nodes} }}")
    values = runner(model)({"x": np.zeros(size, np.float32)})
    assert values["y"].shape == (actual,)
    onnxkit.infer(model)
    assert_never_wrong(model, values, {"n": size})


def test_a_remainder_by_zero_is_no_assumption():
    with pytest.raises(InferenceError, match="no comparison"):
        onnxkit.infer(parse(DECODER), assume=["seq % 0 == 0"])
