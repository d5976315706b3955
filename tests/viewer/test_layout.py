"""Every graph gets a tidy drawing."""

import random

import pytest
from support.drawings import Drawn, check_layout, model_of

import onnxkit
from onnxkit._viewer.layout import Cell, Link, lay_out
from onnxkit.helper import make_node


def check_edges(count, edges, rng):
    sources = {source for source, _ in edges}
    cells = [
        Cell(rng.randrange(72, 300, 8), rng.choice([24, 30, 72]), (rng.choice([0, 96]),) * (at in sources))
        for at in range(count)
    ]
    layout = lay_out(cells, [Link(source, 0, target) for source, target in edges])
    check_layout(layout)
    assert [tuple(wire[:2]) for wire in layout["wires"]] == edges


def test_a_long_wire_in_one_of_two_unconnected_pieces():
    check_edges(6, [(0, 4), (2, 3), (1, 2), (1, 5), (3, 5)], random.Random(0))


def test_random_graphs_from_sparse_to_dense():
    for seed in range(300):
        rng = random.Random(seed)
        count = rng.randint(2, 24)
        names = rng.sample(range(count), count)
        pairs = {tuple(sorted(rng.sample(range(count), 2))) for _ in range(rng.randint(0, 2 * count))}
        check_edges(count, [(names[a], names[b]) for a, b in sorted(pairs)], rng)


@pytest.mark.parametrize("seed", range(12))
def test_no_wire_meets_a_box_in_tangled_graphs(seed):
    """Scopes are dealt at random, so folding makes cycles. Odd seeds have true cycles as well."""
    rng, count = random.Random(seed), 70
    nodes = []
    for i in range(count):
        sources = [f"v{rng.randrange(count if seed % 2 else i + 1)}" for _ in range(rng.randint(1, 3))]
        name = rng.choice(["", "/a/", "/b/", "/a/c/"][: seed // 2 + 1]) + "n" * rng.randint(1, 30)
        nodes.append(make_node("Sum", sources, [f"v{i + 1}"], name))
    Drawn(model_of(nodes, inputs=["v0"])).check_geometry()


def test_operator_cases_draw(operator_cases):
    """Cases that differ only in types, sizes and attributes have one drawing, so one of them is enough."""
    models = (onnxkit.load_from_string(case.model) for case in operator_cases)
    distinct = {tuple((n.op_type, len(n.input), len(n.output)) for n in m.graph.node): m for m in models}
    for model in distinct.values():
        drawn = Drawn(model)
        drawn.check_geometry()
        assert {node.op_type for node in model.graph.node} <= {face[1] for face in drawn.data["faces"]}
