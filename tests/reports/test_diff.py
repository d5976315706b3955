import copy
import itertools
import random

import pytest
from support.reported import classifier, json_of, model_of, normal, renamed, saved

import onnxkit
from onnxkit import TensorProto, helper, reports
from onnxkit._reports.diff import match_values
from onnxkit._tensors import lazy_tensor


def graph_of(nodes, functions=""):
    return model_of(f"g (float[2, 2] x, bool c) => (float[2, 2] y) {{ {nodes} }} {functions}")


def node_changes(a, b):
    return [(change.kind, change.op_type) for change in reports.diff(a, b).nodes]


def differences(result):
    return sum(len(part) for part in vars(result).values() if isinstance(part, tuple))


def with_inserted(model, position, op_type="Identity"):
    """A copy in which one more node stands after the first output of a node."""
    model = copy.copy(model)
    name = model.graph.node[position].output[0]
    for node in model.graph.node[position + 1 :]:
        node.input[:] = ["inserted" if read == name else read for read in node.input]
    model.graph.node.insert(position + 1, helper.make_node(op_type, [name], ["inserted"]))
    return model


def test_exit_codes_and_json(cli, tmp_path):
    a = saved(classifier(), tmp_path / "a.onnx")
    b = saved(with_inserted(classifier(), 3), tmp_path / "b.onnx")
    same, other = cli("diff", a, a, "--json"), cli("diff", a, b, "--json")
    assert (same.exit_code, json_of(same)["same"], json_of(same)["tensors"]) == (0, True, [])
    assert (other.exit_code, json_of(other)["same"]) == (1, False)
    assert cli("diff", a, a).stdout == "The models are the same.\n"
    assert cli("diff", a, b).stdout.split() == ["Nodes", "1", "added", "+", "Identity", "inserted"]


@pytest.mark.parametrize("suffix", ["onnx", "json", "textproto"])
def test_the_encoding_makes_no_difference(tmp_path, suffix):
    model = classifier()
    external = saved(model, tmp_path / "a.onnx", save_as_external_data=True, size_threshold=0)
    for tensor in model.graph.initializer:
        tensor.float_data.extend(onnxkit.numpy_helper.to_array(tensor).ravel().tolist())
        tensor.ClearField("raw_data")
    model.graph.initializer.reverse()
    model.graph.node.reverse()
    for node in model.graph.node:
        node.attribute.reverse()
        node.domain = "ai.onnx"
    onnxkit.infer(model)
    assert reports.diff(external, saved(model, tmp_path / f"b.{suffix}")).same


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("y = Softmax(x)", "y = Softmax<axis = -1>(x)"),
        ("y = LeakyRelu<alpha = 0.01>(x)", "y = LeakyRelu(x)"),
        ("y = Clip(x)", 'y = Clip(x, "", "")'),
        (
            "k = Constant<value_float = 2.0>() y = Mul(x, k)",
            "j = Constant<value = float {2}>() y = Mul(x, j)",
        ),
        ("a = Relu(x) b = Tanh(x) y = Sub(a, b)", "a = Tanh(x) b = Relu(x) y = Sub(b, a)"),
    ],
)
def test_spellings_of_one_graph(a, b):
    assert reports.diff(graph_of(a), graph_of(b)).same


def test_renaming_and_reordering_make_no_difference(real_model):
    model = onnxkit.load(real_model, mmap=True)
    other, new = renamed(model)
    other.graph.node.reverse()
    result = reports.diff(model, other)
    assert (result.same, result.renamed_values) == (True, len(new))


@pytest.mark.parametrize("rename", [False, True])
def test_one_inserted_node_is_one_difference(minilm, rename):
    model = onnxkit.load(minilm, mmap=True)
    chance = random.Random(0)
    for position in chance.sample(range(len(model.graph.node) - 1), 12):
        op_type = chance.choice(["Identity", "Sqrt", "Erf"])
        other = with_inserted(model, position, op_type)
        other = renamed(other)[0] if rename else other
        assert node_changes(model, other) == [("added", op_type)]
        result = reports.diff(other, model)
        assert (differences(result), result.nodes[0].kind) == (1, "removed")


def test_several_edits_among_renamed_values():
    nodes = "a = Relu(x) b = Tanh(a) d = Exp(b) e = Neg(d) f = Abs(e) g = Elu(f) h = Cos(g) y = Sin(h)"
    edited = """a = Relu(x) n = Log(a) b = Tanh(n) d = Exp(b) f = Abs(d) g = Elu<alpha = 2.0>(f)
                h = Erf(g) y = Sin(h)"""
    changes = node_changes(graph_of(nodes), renamed(graph_of(edited))[0])
    assert changes == [("removed", "Neg"), ("added", "Log"), ("changed", "Elu"), ("changed", "Cos")]


def test_numbered_names_that_shift():
    def chain(op_types):
        names = ["x", *map(str, range(1, len(op_types))), "y"]
        model = graph_of("")
        model.graph.node.extend(map(helper.make_node, op_types, zip(names), zip(names[1:])))
        return model

    op_types = ["Relu", "Tanh", "Exp", "Neg", "Abs"] * 4
    assert node_changes(chain(op_types), chain([*op_types[:3], "Sin", *op_types[3:]])) == [("added", "Sin")]


def stack(layers, weight_names=0, seed=0):
    """Like layers, of which the last makes the output, as an exporter names them."""
    model = graph_of("")
    for layer in layers:
        source = "x" if layer == layers[0] else f"h{layer - 1}"
        weight, result = f"w{layer + weight_names}", "y" if layer == layers[-1] else f"h{layer}"
        model.graph.initializer.append(
            onnxkit.numpy_helper.from_array(normal(2, 2, seed=layer + seed), weight)
        )
        model.graph.node.append(
            helper.make_node("MatMul", [source, weight], [f"p{layer}"], f"/{layer}/MatMul")
        )
        model.graph.node.append(helper.make_node("Relu", [f"p{layer}"], [result], f"/{layer}/Relu"))
    return model


@pytest.mark.parametrize(
    "shorter",
    [
        lambda: stack(range(3)),
        lambda: stack(range(3), weight_names=1),
        lambda: stack(range(3), weight_names=10, seed=10),
        lambda: renamed(stack(range(3)))[0],
        lambda: renamed(stack(range(3), seed=10), weights=False)[0],
    ],
)
def test_the_last_layer_is_dropped_or_appended(shorter):
    whole, last = stack(range(4)), ["graph.node[6]", "graph.node[7]"]
    dropped, appended = reports.diff(whole, shorter()), reports.diff(shorter(), whole)
    assert [(node.kind, node.before) for node in dropped.nodes] == [("removed", path) for path in last]
    assert [(node.kind, node.after) for node in appended.nodes] == [("added", path) for path in last]
    assert (dropped.removed_tensors, dropped.added_tensors, dropped.interface) == (("w3",), (), ())


def test_matching_values_computes_no_lazy_weight():
    other, new = renamed(stack(range(3)))
    for tensor in other.graph.initializer:
        tensor.CopyFrom(lazy_tensor(tensor.name, TensorProto.FLOAT, [2, 2], pytest.fail))
    computed = {name: new.get(name, name) for name in ("x", "c", "p0", "h0", "p1", "h1", "p2", "y")}
    assert match_values(stack(range(3)), other) == computed


def test_the_first_layer_is_dropped():
    result = reports.diff(stack(range(4)), renamed(stack(range(1, 4)))[0])
    assert ([node.name for node in result.nodes], result.tensors) == (["/0/MatMul", "/0/Relu"], ())


@pytest.mark.parametrize(
    ("b", "detail"),
    [
        ("a = Elu(x) y = Sub(x, a)", 'input 0: "a" → "x"'),
        ("a = Elu<alpha = 2.0>(x) y = Sub(a, x)", "alpha: 1 → 2"),
        ("a = Selu(x) y = Sub(a, x)", "operator: Elu → Selu"),
        ("a = local.Elu(x) y = Sub(a, x)", "operator: Elu → local.Elu"),
        ("a, more = Elu(x) y = Sub(a, x)", 'outputs: "a" → "a", "more"'),
    ],
)
def test_a_changed_node_says_how(b, detail):
    (change,) = reports.diff(graph_of("a = Elu(x) y = Sub(a, x)"), graph_of(b)).nodes
    assert (change.kind, change.details[0]) == ("changed", detail)


BRANCHES = "y = If(c) <then_branch = t () => (p) {{ {} }}, else_branch = e () => (q) {{ q = Neg(x) }}>"


def test_subgraphs():
    a = graph_of("u = Relu(x) v = Tanh(x) w = Add(u, v)" + BRANCHES.format("p = Exp(u)"))
    assert reports.diff(
        a, graph_of("m = Relu(x) n = Tanh(x) w = Add(m, n)" + BRANCHES.format("p = Exp(m)"))
    ).same
    longer = graph_of("u = Relu(x) v = Tanh(x) w = Add(u, v)" + BRANCHES.format("h = Abs(u) p = Exp(h)"))
    (change,) = reports.diff(a, longer).nodes
    assert (change.kind, change.after) == ("added", "graph.node[3].attribute[0].g.node[0]")
    # The same bytes in the branch, but the name that it captures now means something else.
    assert not reports.diff(
        a, graph_of("v = Relu(x) u = Tanh(x) w = Add(v, u)" + BRANCHES.format("p = Exp(u)"))
    ).same


def test_a_name_that_shadows_is_a_difference():
    a = graph_of("u = Relu(x)" + BRANCHES.format("h = Abs(x) p = Add(h, u)"))
    assert not reports.diff(a, graph_of("u = Relu(x)" + BRANCHES.format("u = Abs(x) p = Add(u, u)"))).same


def test_functions():
    def calling(function):
        return graph_of("y = local.F(x, x)", f'<domain: "local", opset_import: ["": 21]> F {function}')

    a = calling("<k: float = 1.0> (p, r) => (q) { q = Sub(p, r) }")
    assert reports.diff(a, calling("<k: float = 1.0> (m, n) => (o) { o = Sub(m, n) }")).same
    (change,) = reports.diff(a, calling("<k: float = 1.0> (r, p) => (q) { q = Sub(p, r) }")).nodes
    assert change.before == "functions[0].node[0]"
    (change,) = reports.diff(a, calling("<k: float = 2.0> (p, r) => (q) { q = Sub(p, r) }")).interface
    assert (change.before, change.after) == ("1", "2")


def test_swapped_outputs_are_a_difference():
    a, b = (
        model_of(f"g (float x) => (y, z) {{ {one} = Relu(x) {two} = Tanh(x) }}") for one, two in ("yz", "zy")
    )
    assert not reports.diff(a, b).same


def rename_input(model):
    model.graph.input[0].name = model.graph.node[0].input[0] = "pixels"


EDITS = {
    "interface": [
        lambda m: setattr(m.graph.input[0].type.tensor_type.shape.dim[0], "dim_value", 1),
        lambda m: setattr(m.graph.output[0].type.tensor_type, "elem_type", TensorProto.DOUBLE),
        lambda m: setattr(m.graph.input[0].type, "denotation", "IMAGE"),
        lambda m: m.graph.output.add(name=m.graph.node[0].output[0]),
        lambda m: m.functions.add(name="F"),
        rename_input,
    ],
    "versions": [
        lambda m: setattr(m, "ir_version", 9),
        lambda m: setattr(m, "model_version", 2),
        lambda m: setattr(m.opset_import[0], "version", 20),
    ],
    "metadata": [
        lambda m: setattr(m, "producer_version", "2"),
        lambda m: setattr(m.metadata_props[0], "value", "other"),
        lambda m: setattr(m.graph.initializer[0], "doc_string", "note"),
        lambda m: m.configuration.add(name="two", num_devices=2),
        lambda m: m.training_info.add(),
        lambda m: m.graph.node[2].MergeFromString(b"\xf8\x07\x01"),
    ],
    "nodes": [
        lambda m: m.graph.node[0].device_configurations.add(configuration_id="two"),
        lambda m: m.graph.node[0].metadata_props.add(key="k", value="v"),
        lambda m: m.graph.node[0].input.pop(),
    ],
    "added_tensors": [
        lambda m: m.graph.initializer.append(onnxkit.numpy_helper.from_array(normal(1), "spare"))
    ],
}


@pytest.mark.parametrize(("part", "edit"), [(part, edit) for part, edits in EDITS.items() for edit in edits])
def test_each_edit_is_reported_in_its_place(part, edit):
    a, b = classifier(), classifier()
    edit(b)
    for result in reports.diff(a, b), reports.diff(b, a):
        assert not result.same
    result = reports.diff(a, b)
    assert len(getattr(result, part)) == differences(result)


def test_operator_cases_equal_themselves_and_not_their_neighbours(operator_cases):
    models = [onnxkit.load_from_string(case.model) for case in operator_cases[::4]]
    for model, neighbour in itertools.pairwise(models):
        assert reports.diff(model, copy.copy(model)).same, model.graph.name
        neighbour = copy.copy(neighbour)
        neighbour.graph.name = model.graph.name
        if reports.diff(model, neighbour).same:
            assert [node.op_type for node in model.graph.node] == [
                node.op_type for node in neighbour.graph.node
            ]
            assert list(model.graph.input) == list(neighbour.graph.input)
