"""`utils`, `compose`, `inliner` and `tools`, against `onnx`'s own."""

import copy
import inspect

import numpy as np
import onnx
import onnx.inliner
import onnx.tools.update_model_dims
import pytest
from support.edits import assert_valid, floats, names, op_types, parse, refused, run, shape

import onnxkit
from onnxkit import compose, inliner, utils
from onnxkit.tools import update_model_dims

FIRST = """a (float[n] x, float[1] w) => (float[n] y, float[n] z)
    <float[1] w = {1}, float[1] k = {2}, float[n] t> {
    [one] t = Add(x, w) [two] y = Add(t, k) [three] z = Neg(t) }"""
SECOND = "b (float[n] p, float[n] spare) => (float[n] q) { [four] q = Relu(p) }"


def theirs(model):
    return onnx.load_from_string(model.SerializeToString())


def outline(graph):
    nodes = [(node.name, list(node.input), list(node.output)) for node in graph.node]
    return nodes, *map(names, (graph.input, graph.output, graph.initializer))


@pytest.mark.parametrize(
    ("ours", "original"),
    [
        (compose, onnx.compose),
        (utils, onnx.utils),
        (inliner, onnx.inliner),
        (update_model_dims, onnx.tools.update_model_dims),
    ],
)
def test_signatures(ours, original):
    def parameters(module, name):
        return [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]

    for name in ours.__all__:
        assert parameters(ours, name) == parameters(original, name)


@pytest.mark.parametrize(
    "options",
    [{}, {"prefix1": "1/", "prefix2": "2/"}, {"outputs": ["y", "q"]}, {"inputs": ["x"], "outputs": ["q"]}],
)
def test_merge_models(options):
    first, second = parse(FIRST), parse(SECOND)
    merged = compose.merge_models(first, second, [("y", "p")], name="both", **options)
    expected = onnx.compose.merge_models(theirs(first), theirs(second), [("y", "p")], name="both", **options)
    assert outline(merged.graph) == outline(expected.graph)
    assert (merged.graph.name, merged.producer_name) == ("both", expected.producer_name)
    assert_valid(merged)


@pytest.mark.parametrize(
    ("second", "link", "message"),
    [
        (parse(SECOND, opset=17), ("y", "p"), "opsets 18 and 17"),
        (parse(SECOND, ir_version=9), ("y", "p"), "IR versions"),
        (parse(SECOND), ("t", "p"), 'no output "t"'),
        (parse(FIRST), ("y", "x"), "Give one a prefix"),
    ],
)
def test_merge_models_refuses(second, link, message):
    with refused(second, message, ValueError):
        compose.merge_models(parse(FIRST), second, [link])


def test_a_model_of_the_real_package_is_refused():
    with pytest.raises(TypeError, match="from_onnx"):
        compose.add_prefix(theirs(parse(FIRST)), "P")


def test_overlapping_names():
    graph = parse(FIRST).graph
    found = compose.check_overlapping_names(graph, graph, [("y", "x")])
    expected = onnx.compose.check_overlapping_names(*[theirs(parse(FIRST)).graph] * 2, [("y", "x")])
    assert [(kind, set(items)) for kind, items in found] == [(kind, set(items)) for kind, items in expected]


@pytest.mark.parametrize("left_out", ["nodes", "edges", "inputs", "outputs", "initializers", "value_infos"])
def test_add_prefix(left_out):
    model, options = parse(FIRST), {f"rename_{left_out}": False}
    expected = outline(onnx.compose.add_prefix(theirs(model), "P", **options).graph)
    assert outline(compose.add_prefix(model, "P", **options).graph) == expected
    assert outline(compose.add_prefix_graph(model.graph, "P", **options)) == expected
    assert model == parse(FIRST)


def test_a_prefix_never_makes_two_values_one():
    model = parse("g (float[1] Pt) => (float[1] y) { t = Neg(Pt) y = Abs(t) }")
    with refused(model, 'two values the name "Pt"'):
        compose.add_prefix(model, "P", rename_inputs=False, inplace=True)


@pytest.mark.parametrize("opset", [11, 18])
def test_expand_out_dim(opset):
    model = parse(FIRST, opset)
    expanded = compose.expand_out_dim(model, -1)
    assert shape(expanded, "y") == ["n", 1]
    assert run(expanded, {"x": floats(1, 2)})["y"].tolist() == [[4], [5]]
    with refused(model, "from -2 to 1"):
        compose.expand_out_dim(model, 2, inplace=True)


def test_extractor_leaves_its_model_alone():
    model = parse(FIRST)
    part = utils.Extractor(model).extract_model(["t"], ["y"])
    assert outline(part.graph) == outline(
        onnx.utils.Extractor(theirs(model)).extract_model(["t"], ["y"]).graph
    )
    assert model == parse(FIRST)


def test_extract_model_brings_external_data_along(tmp_path):
    source, target = tmp_path / "model.onnx", tmp_path / "out" / "part.onnx"
    target.parent.mkdir()
    onnxkit.save(parse(FIRST), source, save_as_external_data=True, size_threshold=0)
    utils.extract_model(source, target, ["t"], ["y"])
    assert list(target.parent.iterdir()) == [target]
    np.testing.assert_array_equal(run(target, {"t": floats(1)})["y"], [3])
    with pytest.raises(ValueError, match="being read"):
        utils.extract_model(source, target.parent / ".." / "model.onnx", ["t"], ["y"])


def test_inliner():
    model = parse("""g (float[2] x) => (float[1, 2] y) { t = local.new(x) y = local.old(t) }
    function new (x) => (y) { y = Neg(x) }
    <domain: "local", opset_import: ["": 11]> old (x) => (y) { y = Unsqueeze<axes = [0]>(x) }""")
    before = copy.copy(model)
    assert op_types(inliner.inline_local_functions(model).graph) == ["Neg", "old"]
    assert not inliner.inline_local_functions(model, convert_version=True).functions
    assert names(inliner.inline_selected_functions(model, [("local", "new")]).functions) == ["old"]
    assert names(inliner.inline_selected_functions(model, [("local", "new")], exclude=True).functions) == [
        "new"
    ]
    assert model == before


def test_update_inputs_outputs_dims():
    model = parse("g (float[1, 2] x) => (float[1, 2] y) <float[1, 2] t> { t = Neg(x) y = Abs(t) }")
    update = update_model_dims.update_inputs_outputs_dims
    with refused(model, "fixed at 2"):
        update(model, {"x": [1, 3]}, {})
    with refused(model, "not float", TypeError):
        update(model, {"x": [1.0, 2]}, {})
    assert update(model, {"x": ["batch", 2]}, {"y": [-1, 2]}) is model
    assert [shape(model, name) for name in "xty"] == [["batch", 2], ["batch", 2], ["y_0", 2]]
    with refused(model, '"y_0" is taken'):
        update(model, {}, {"y": [-1, 2]})
