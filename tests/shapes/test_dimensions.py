"""Expressions, as users meet them: in `dim_param`, and through `onnxkit.shapes`."""

import itertools
import operator
import pickle
import random

import numpy as np
import pytest
from support.inferred import dims_of, parse, shapes, types_of

import onnxkit
from onnxkit._shapes import compact_text, highest, lowest, parse_dim, symbol
from onnxkit.shapes import UNKNOWN, broadcast, evaluate, maximum, minimum

n, m = symbol("n"), symbol("m")


@pytest.mark.parametrize(
    ("dim", "text"),
    [
        (n * m, "m*n"),
        ((n - 1) // 2 + 1, "(n + 1)//2"),
        (minimum(512, n), "min(n, 512)"),
        (maximum(n - 1, 0), "max(n - 1, 0)"),
        (maximum(n, m), "max(m, n)"),
        (512 - n, "512 - n"),
        (-(n // 2), "-(n//2)"),
        (2 * (n // 2), "2*(n//2)"),
        (n // 2 // 2, "n//4"),
        (((n + 1) // 2 + 1) // 2, "(n + 3)//4"),
        ((6 * n * m + 3 * m) // (3 * m), "2*n + 1"),
        ((n * n - 1) // (n + 1), "n - 1"),
        ((4 * n * m) // (6 * m * m), "(2*n)//(3*m)"),
        (minimum(n, 1) + maximum(n - 1, 0), "n"),
        (minimum(minimum(n, 512), 256), "min(n, 256)"),
        (minimum(n // 2, n), "n//2"),
        (minimum(2 * n, 1) * n, "n"),
        (n + (7 - n % 7) % 7, "7*((n + 6)//7)"),
        (minimum(-3 % n, n), str(-3 % n)),
        (minimum(minimum(m + n, 64) - minimum(m, 64), n), "min(m + n, 64) - min(m, 64)"),
        (broadcast((maximum(n, 1),), (n,))[0], "n"),
        (2 * symbol("batch size"), "2*dim('batch size')"),
        (symbol("batch size"), "batch size"),
    ],
)
def test_one_spelling(dim, text):
    assert str(dim) == text
    assert parse_dim(text) is dim


def test_a_cost_is_spelt_with_powers_and_its_shared_factors_in_front():
    assert compact_text(3 * m * n * n * n + 5 * m * n) == "m*n*(3*n**2 + 5)"
    assert compact_text(n // 2 * (n // 2) + 1) == "(n//2)**2 + 1"


def test_unknown_absorbs_arithmetic():
    results = [UNKNOWN + 1, UNKNOWN - UNKNOWN, n * UNKNOWN, 4 // UNKNOWN, minimum(UNKNOWN, 3), n // 0]
    assert all(result is UNKNOWN for result in results)
    assert evaluate(UNKNOWN, {}) is None


def test_evaluate_takes_the_text_of_a_dim_param():
    assert evaluate("min(n, 512)*m", {"n": 600, "m": 2}) == 1024
    assert evaluate("batch-size", {"batch-size": 4}) == 4
    assert evaluate("2*dim('a b')", {"a b": 4}) == 8
    assert evaluate("n + m", {"n": 1}) is None
    assert evaluate("n//m", {"n": 1, "m": 0}) is None
    assert evaluate("__import__('os').getpid()", {}) is None


def test_expressions_survive_pickling():
    assert pickle.loads(pickle.dumps([n // 2 + m, UNKNOWN])) == [n // 2 + m, UNKNOWN]


OPERATIONS = [
    *[(function, function) for function in (operator.add, operator.sub, operator.mul)],
    *[(function, function) for function in (operator.floordiv, operator.mod)],
    (minimum, min),
    (maximum, max),
]


def random_formula(rng, depth):
    """An expression, and a function that computes the same with plain numbers."""
    if depth == 0:
        leaf = rng.choice(["n", "m", "n", rng.randint(-3, 6), rng.randint(1, 4)])
        return (symbol(leaf), lambda sizes: sizes[leaf]) if isinstance(leaf, str) else (leaf, lambda _: leaf)
    symbolic, plain = rng.choice(OPERATIONS)
    (left, first), (right, second) = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    return symbolic(left, right or 1), lambda sizes: plain(first(sizes), second(sizes) if right else 1)


def test_simplifying_printing_and_bounding_keep_the_value():
    rng = random.Random(0)
    for _ in range(1500):
        dim, compute = random_formula(rng, 4)
        if dim is UNKNOWN:
            continue
        for sizes in ({"n": a, "m": b} for a, b in itertools.product([0, 1, 2, 9], [0, 1, 5])):
            try:
                expected = compute(sizes)
            except ZeroDivisionError:
                continue
            assert eval(str(dim), {}, sizes) == evaluate(dim, sizes) == expected, (dim, sizes)
            assert eval(compact_text(dim), {}, sizes) == evaluate(compact_text(dim), sizes) == expected
            assert lowest(dim) <= expected <= highest(dim), (dim, sizes)


@pytest.mark.parametrize(("a", "b", "expected"), [(1, 5, 5), (5, 1, 5), (5, 5, 5), (0, 1, 0), (1, 0, 0)])
def test_two_symbols_broadcast_to_a_formula_that_holds_in_every_case(a, b, expected):
    [dim] = broadcast((n,), (m,))
    assert eval(str(dim), {}, {"n": a, "m": b}) == expected
    assert broadcast((dim,), (n,)) == (dim,)


def test_any_two_formulas_broadcast_to_what_numpy_gives():
    rng = random.Random(0)
    for _ in range(600):
        formulas = [random_formula(rng, 2) for _ in range(3)]
        if any(isinstance(dim, int) or dim is UNKNOWN for dim, _ in formulas):
            continue
        [dim] = broadcast(*((dim,) for dim, _ in formulas))
        for sizes in ({"n": a, "m": b} for a, b in itertools.product(range(4), repeat=2)):
            try:
                [expected] = np.broadcast_shapes(*(compute(sizes) for _, compute in formulas))
            except (ZeroDivisionError, ValueError):
                continue
            assert eval(str(dim), {}, sizes) == evaluate(dim, sizes) == expected, (dim, sizes)


def test_a_declared_formula_of_the_inputs_is_read_in_any_spelling():
    model = parse("(float[n] x) => (z) <float[a] y> { y = local.Unknown(x) z = Concat<axis=0>(y, x) }")
    model.graph.value_info[0].type.tensor_type.shape.dim[0].dim_param = "Mod(2 - (Mod(n, 2)), 2)"
    onnxkit.infer(model)
    assert dims_of(model.graph.output[0].type) == ["2*n - 2*(n//2)"]


def test_the_placeholders_of_pytorch_give_way_though_one_names_two_sizes():
    model = parse("(float[n] x) => (float[a] y, float[own] z) { y = Relu(x) z = Concat<axis=0>(x, x) }")
    model.graph.output.append(model.graph.output[1])
    for output in model.graph.output[::2]:
        output.type.tensor_type.shape.dim[0].dim_param = "Reluonnx::Add_7_dim_0"
    onnxkit.infer(model)
    assert [dims_of(output.type) for output in model.graph.output] == [["n"], ["own"], ["2*n"]]


@pytest.mark.parametrize("name", ["batch size", "a-b", "n + 1", "0", "min", "lambda", "größe", "it's\n"])
def test_any_name_survives(name):
    model = parse("(float[n] x) => (y, z) { y = Relu(x) z = Concat<axis=0>(x, x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    onnxkit.infer(model)
    types = types_of(model.graph)
    assert dims_of(types["y"]) == [name]
    assert evaluate(*dims_of(types["z"]), {name: 21, "n": 20}) == 42


def test_unnamed_sizes_are_followed_like_named_ones():
    found = shapes("""(float[?, 4, 8] x, float[?] other) => (y) <int64[1] rest = {-1}> {
        batch = Shape<end=1>(x)
        target = Concat<axis=0>(batch, rest)
        y = Reshape(x, target)
        twice = Concat<axis=0>(other, other) }""")
    assert (found["y"], found["twice"]) == (["x_dim0", 32], ["2*other_dim0"])
