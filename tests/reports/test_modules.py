import pytest
from support.reported import model_of, normal

from onnxkit import reports
from onnxkit._graph import scopes, select_nodes
from onnxkit.errors import EditError


def node_counts(model):
    return {module.name: module.nodes for module in reports.cost(model, by_module=True).modules}


@pytest.mark.parametrize("reverse", [False, True])
def test_a_node_without_a_scope_joins_the_module_around_it(reverse):
    model = model_of(
        """g (float[2] x) => (y) {
            first = Relu(x) ["/m/a/Relu"] a = Relu(first) k = Neg(w) inside = Add(a, k)
            ["/m/b/Relu"] b = Relu(inside) y = Relu(b) }""",
        w=normal(2),
    )
    if reverse:
        model.graph.node.reverse()
    assert node_counts(model) == {"/": 6, "/m": 4, "/m/a": 1, "/m/b": 1}


def test_the_placeholder_of_the_newer_pytorch_exporter_is_no_module():
    model = model_of("g (float[2] x) => (y) { a = Relu(x) b = Relu(a) c = Relu(b) y = Relu(c) }")
    inner, none = "['', 'layer', 'relu']", "['_empty_nn_module_stack_from_metadata_hook', 'sym_size_int_1']"
    for node, value in zip(model.graph.node, [inner, none, inner, none], strict=True):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=value)
    assert node_counts(model) == {"/": 4, "/layer": 3}


LAYERS = """g (float[2] x, bool c) => (y) {
    ["/enc/layer.1/Relu"] a = Relu(x) ["/enc/layer.10/Relu"] b = Relu(a) ["odd[0]"] d = com.microsoft.Gelu(b)
    ["/head/If"] y = If(c) <then_branch = t () => (p) { p = Neg(d) },
                            else_branch = e () => (q) { q = Abs(d) }> }"""


@pytest.mark.parametrize(
    ("pattern", "outputs"),
    [
        ("Relu", "ab"),
        ("com.microsoft.Gelu", "d"),
        ("odd[0]", "d"),
        ("*.1/Relu", "a"),
        ("/enc", "ab"),
        ("/enc/layer.1/", "a"),
        ("layer.1", "a"),
        ("enc.layer.1?", "b"),
        ("head", "ypq"),
    ],
)
def test_patterns(pattern, outputs):
    assert "".join(node.output() for node in select_nodes(scopes(model_of(LAYERS)), [pattern])) == outputs


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(EditError, match=r'matches "/haed"\. Did you mean "/head"'):
        select_nodes(scopes(model_of(LAYERS)), ["Relu", "/haed"])
