"""What a page holds, read from its data."""

import copy
import random

import numpy as np
import pytest
from support.drawings import BROKEN, CONTROL_FLOW, Drawn, layered, model_of, parsed
from support.mutations import edit_field, flip_bytes

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper
from onnxkit.helper import make_node


def weighted(array):
    return model_of([make_node("Add", ["x", "w"], ["y"])], [numpy_helper.from_array(array, "w")])


def test_modules_fold_with_their_parameters_and_cost():
    drawn = Drawn(layered())
    encoder = drawn.find("/encoder")
    assert drawn.titles() == ["x", "mask", "encoder", "Softmax", "y"]
    assert drawn.titles(encoder) == ["layer.0", "layer.1", "layer.2"]
    assert drawn.face(encoder)["rows"] == {"parameters": "192", "MACs": "192·batch"}
    assert drawn.face(drawn.find("/encoder/layer.1/MatMul"))["rows"] == {"B": "float32[8, 8]"}
    assert Drawn(layered(), dims={"batch": 100}).sections(0)["Cost"]["MACs"] == "19,200"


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
    assert drawn.sections(0)["Cost"]["MACs"] == "1,434,451,968"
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


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint64"])
def test_the_statistics_of_a_weight(dtype):
    values = np.array([0, 0, 1, 2, 3, 4, 5, 6, 7, 32], dtype)
    weight = Drawn(weighted(values)).signal("w")["weight"]
    assert dict(weight["rows"]).items() >= {"min": "0", "max": "32", "mean": "6", "zeros": "20.0%"}.items()
    assert weight["bars"] == [100, *[50] * 7, *[0] * 23, 50]


def test_weights_that_are_not_finite():
    values = np.array([np.nan, np.inf, -1.7e308, 1.7e308, 0])
    rows = dict(Drawn(weighted(values)).signal("w")["weight"]["rows"])
    assert (rows["not finite"], rows["mean"]) == ("2", "0")


def test_a_large_weight_is_sampled_from_end_to_end_and_stays_out_of_the_page():
    drawn = Drawn(weighted(np.linspace(0, 1, 2_000_000, dtype=np.float32)))
    rows = dict(drawn.signal("w")["weight"]["rows"])
    assert rows["sampled"] == "65,536"
    assert [float(rows[key]) for key in ("min", "mean", "max")] == pytest.approx([0, 0.5, 1], abs=1e-3)
    assert len(drawn.html) < 80_000


def test_a_packed_weight_is_sampled():
    tensor = TensorProto(name="w", data_type=TensorProto.INT4, dims=[200_001], raw_data=b"\x78" * 100_001)
    rows = dict(Drawn(model_of([make_node("Size", ["w"], ["y"])], [tensor])).signal("w")["weight"]["rows"])
    assert (rows["min"], rows["max"]) == ("-8", "7")


def test_external_weights_present_and_missing(tmp_path):
    path = tmp_path / "model.onnx"
    onnxkit.save(layered(), path, save_as_external_data=True, location="data", size_threshold=0)
    assert dict(Drawn(path).signal("w1")["weight"]["rows"])["mean"] == "1"
    (tmp_path / "data").unlink()
    drawn = Drawn(path)
    assert dict(drawn.signal("w1")["weight"]["rows"])["data"] == "not available"
    assert drawn.items[drawn.find("/encoder")]["marks"] == ["error"]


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
    assert len(drawn.html) < 80_000


def test_a_comparison_draws_both_models_in_one():
    before, after = layered(), layered()
    nodes = after.graph.node
    nodes[3].input[0] = nodes[1].output[0]
    del nodes[2]
    nodes[-1].attribute[0].i = 0
    nodes.insert(8, make_node("Mul", [nodes[-1].input[0], "gain"], ["scaled"], "/encoder/layer.2/Mul"))
    nodes[-1].input[0] = "scaled"
    after.graph.initializer.append(helper.make_tensor("gain", TensorProto.FLOAT, [], [2.0]))
    after.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.ones((8, 8), np.float32), "w1"))

    drawn = Drawn(before, diff=after)
    drawn.check_geometry()
    assert {item["name"]: item["mark"] for item in drawn.items if "mark" in item} == {
        "/encoder/layer.0/Relu": "removed",
        "/encoder/layer.1/MatMul": "changed",
        "/encoder/layer.2/Mul": "added",
        "head": "changed",
        "gain": "added",
        "w1": "changed",
    }
    added = drawn.items[drawn.find("/encoder/layer.2/Mul")]
    assert added["in"][0] in drawn.items[drawn.find("/encoder/layer.2/Relu")]["out"]
    assert added["out"][0] in drawn.items[drawn.find("head")]["in"]
    assert Drawn(before, diff=before).data["differences"] == []


def test_an_added_node_shows_its_own_weight(minilm, minilm_int8):
    drawn = Drawn(minilm, diff=minilm_int8)
    added = drawn.find("/encoder/layer.0/intermediate/dense/MatMul_quant")
    assert drawn.face(added)["rows"]["B"] == "int8[384, 1536]"


def test_any_two_models_can_be_compared():
    models = [layered(), parsed(CONTROL_FLOW), parsed(BROKEN), onnxkit.ModelProto()]
    for a in models:
        for b in models:
            drawn = Drawn(a, diff=b)
            drawn.check_geometry()
            assert a is b or drawn.data["differences"]
