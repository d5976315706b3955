"""What a page holds, read from its data."""

import copy
import json
import random

import pytest
from support.drawings import BROKEN, CONTROL_FLOW, Drawn, layered, model_of, parsed
from support.mutations import edit_field, flip_bytes

import onnxkit
from onnxkit import helper
from onnxkit.helper import make_node


def test_modules_fold_with_their_parameters_and_cost():
    drawn = Drawn(layered())
    encoder = drawn.find("/encoder")
    assert drawn.titles() == ["x", "mask", "encoder", "Softmax", "y"]
    assert drawn.titles(encoder) == ["layer.0", "layer.1", "layer.2"]
    assert drawn.face(encoder)["rows"] == {"parameters": "192", "MACs": "≈ 192"}
    assert drawn.face(drawn.find("/encoder/layer.1/MatMul"))["rows"] == {"B": "float32[8, 8]"}
    assert Drawn(layered(), dims={"batch": 100}).sections(0)["Cost"]["MACs"] == "19.2k (19,200)"


def test_a_shared_mask_becomes_stubs():
    drawn = Drawn(layered(8))
    assert drawn.ports(drawn.find("/encoder")).count(("port stub", "mask")) == 8


def test_real_models_are_whole_small_and_tidy(real_model):
    drawn, graph = Drawn(real_model), onnxkit.load(real_model).graph
    drawn.check_geometry()
    assert {node.name for node in graph.node} <= {item.get("name", "") for item in drawn.items} | {""}
    assert drawn.sections(0)["Cost"]["nodes"] == f"{len(graph.node):,}"
    assert len(drawn.titles()) < 20
    assert len(drawn.html) < (1e6 if len(graph.node) < 1000 else 5e6)


def test_minilm(minilm):
    drawn = Drawn(minilm, dims={"batch_size": 1, "sequence_length": 128})
    assert drawn.sections(0)["Cost"]["MACs"] == "1.43G (1,434,451,968)"
    assert drawn.face(drawn.find("/encoder/layer.0/attention/self/Reshape"))["rows"] == {
        "shape": "[1, 128, 12, 32]"
    }
    titles = drawn.titles(drawn.find("/encoder/layer.0/attention/self"))
    assert "shape arithmetic" in titles
    assert "Shape" not in titles


def test_a_node_without_a_scope_joins_the_module_around_it():
    names = ["/m/a", "stray", "/m/b", "outside"]
    drawn = Drawn(
        model_of([make_node("Relu", [a], [b], b) for a, b in zip(["x", *names], names, strict=False)])
    )
    assert drawn.items[drawn.find("stray")]["up"] == drawn.find("/m")
    assert drawn.titles() == ["x", "m", "Relu", "outside"]


@pytest.mark.parametrize("name", ["", "n{}", "/one/scope/n{}", "/layer.{}/n"])
def test_thousands_of_siblings_are_split_into_parts(name):
    nodes = [make_node("Add", [f"v{i}", "v0"], [f"v{i + 1}"], name.format(i)) for i in range(2000)]
    drawn = Drawn(model_of(nodes, inputs=["v0"]))
    drawn.check_geometry()
    assert drawn.largest_view() <= 150
    assert drawn.sections(0)["Cost"]["nodes"] == "2,000"


def test_a_node_of_very_many_inputs():
    names = [f"in{i}" for i in range(1000)]
    drawn = Drawn(model_of([make_node("Sum", names, ["y"])], inputs=names))
    assert drawn.titles() == ["inputs", "Sum", "y"]
    assert drawn.largest_view() <= 300


def test_bodies_have_types_and_ports_for_what_they_capture():
    drawn = Drawn(parsed(CONTROL_FLOW))
    assert drawn.titles(drawn.find("choose")) == ["then_branch", "else_branch"]
    assert drawn.ports(drawn.find("repeat")) == [("port", "x")]
    assert drawn.data["texts"][drawn.signal("w")["type"]] == "float32[batch, 4]"
    assert drawn.items[drawn.find("first_call")]["callee"] == drawn.items[drawn.find("second_call")]["callee"]


def test_a_broken_model_draws_with_all_its_findings():
    model = parsed(BROKEN)
    drawn = Drawn(model)
    drawn.check_geometry()
    assert [note["text"] for note in drawn.data["findings"]] == [f.message for f in onnxkit.check(model)]
    assert "error" in drawn.items[drawn.find("typo")]["marks"]
    assert drawn.face(drawn.find("hiden"))["caption"] == "undefined"
    assert drawn.titles(drawn.find("Uncalled")) == ["v", "Relu", "w"]


def test_damaged_models_draw():
    models = [layered(), parsed(CONTROL_FLOW), parsed(BROKEN)]
    for seed in range(60):
        rng, model = random.Random(seed), copy.deepcopy(models[seed % 3])
        for _ in range(4):
            edit_field(model, rng)
        model = flip_bytes(model.SerializeToString(), rng)
        drawn = Drawn(model)
        drawn.check_geometry()
        assert len(drawn.data["findings"]) == len(onnxkit.check(model))


def test_quantization_and_sharding():
    model = parsed("""q (float[4] x) => (float[4] y) <float s = {0.5}, int8 z = {3}> {
        [shrink] small = QuantizeLinear (x, s, z)
        y = DequantizeLinear (small, s, z) }""")
    model.configuration.add(name="pair", num_devices=2)
    spec = model.graph.node[0].device_configurations.add(configuration_id="pair").sharding_spec.add()
    spec.tensor_name = "x"
    spec.device.extend([0, 1])
    spec.sharded_dim.add(axis=0).simple_sharding.add(num_shards=2)
    drawn = Drawn(model)
    assert dict(drawn.signal("small")["quantization"]) == {
        "type": "int8",
        "scale": "0.5 (s)",
        "zero point": "3 (z)",
    }
    assert "Sharding" in drawn.sections(drawn.find("shrink"))


def test_long_attributes_are_cut_short():
    node = make_node("Custom", ["x"], ["y"], "n", numbers=list(range(100_000)), text="a" * 100_000)
    drawn = Drawn(model_of([node]))
    assert drawn.sections(drawn.find("n"))["Attributes"]["numbers"].endswith("15, …] (100,000 in all)")
    assert len(json.dumps(drawn.data)) < 10_000


def test_an_input_with_a_default_is_an_input():
    model = parsed("g (float[8] x, float k = {2}) => (float[8] y) { [add] y = Add (x, k) }")
    drawn = Drawn(model)
    assert drawn.face(drawn.find("k")) == {
        "style": "end input",
        "title": "k",
        "caption": "has a default",
        "rows": {},
    }
    assert dict(drawn.signal("k")["weight"]["rows"])["values"] == "2"
    model.ir_version = 3  # Then every initializer had to be listed.
    assert Drawn(model).titles() == ["x", "Add", "y"]


def test_many_inputs_with_defaults_stand_aside():
    model = layered(14)
    model.graph.input.extend(
        helper.make_tensor_value_info(w.name, 1, w.dims) for w in model.graph.initializer
    )
    drawn = Drawn(model)
    drawn.check_geometry()
    assert drawn.titles() == ["x", "mask", "inputs with defaults", "encoder", "Softmax", "y"]
    assert drawn.face(drawn.find("/encoder/layer.1/MatMul"))["rows"] == {"B": "float32[8, 8]"}
