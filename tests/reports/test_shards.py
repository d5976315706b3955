import copy
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support.reported import EXAMPLES, json_of, model_of, saved

import onnxkit
from onnxkit import reports
from onnxkit.errors import EditError, TensorError

W = np.arange(60, dtype=np.float32).reshape(6, 10)


@pytest.fixture
def model():
    nodes = "[first] h = MatMul(x, w) [second] y = Gemm<transB = 1>(h, w, b)"
    return model_of(f"g (float[batch, 6] x) => (float[batch, 6] y) {{ {nodes} }}", w=W, b=W[:, 0])


def assert_slices(model, expected):
    """Both the arrays and the byte counts, against slices that are made by hand."""
    for device, array in enumerate(expected):
        np.testing.assert_array_equal(reports.weight_slice(model, "w", device), array, strict=True)
    assert [load.weight_bytes for load in reports.sharding(model).devices] == [a.nbytes for a in expected]
    assert not onnxkit.check(model)


@pytest.mark.parametrize(
    ("devices", "cut", "expected"),
    [
        ([0, 1], 0, [W[:3], W[3:]]),
        ([1, 0], -1, [W[:, 5:], W[:, :5]]),
        ([0, 1, 2], 1, [W[:, :4], W[:, 4:8], W[:, 8:]]),
        (range(4), 0, [W[:2], W[2:4], W[4:], W[6:]]),
        (range(4), {0: 2, 1: 2}, [W[:3, :5], W[:3, 5:], W[3:, :5], W[3:, 5:]]),
        (range(4), {1: 2, 0: 2}, [W[:3, :5], W[3:, :5], W[:3, 5:], W[3:, 5:]]),
        ([[0, 2], [1, 3]], 0, [W[:3], W[3:], W[:3], W[3:]]),
        ([0, 0], 0, None),
    ],
)
def test_splits(model, devices, cut, expected):
    reports.annotate_node(model, "first", "c", devices=devices, split={"w": cut})
    if expected is None:
        assert reports.sharding(model).devices[0].weight_bytes == W.nbytes
    else:
        assert_slices(model, expected)


def test_replication_in_both_spellings(model):
    reports.annotate_node(model, model.graph.node[0], "c", devices=range(3), replicate=["w"])
    assert_slices(model, [W] * 3)
    spec = model.graph.node[0].device_configurations[0].sharding_spec[0]
    assert (list(spec.device), list(spec.index_to_device_group_map[0].value)) == ([-1], [0, 1, 2])
    spec.device[:] = [0, 1, 2]
    del spec.index_to_device_group_map[:]
    assert_slices(model, [W] * 3)


def test_a_fused_axis(model):
    reports.annotate_node(model, "first", "c", devices=[0, 1], split={"w": 0})
    cut = model.graph.node[0].device_configurations[0].sharding_spec[0].sharded_dim[0]
    cut.simple_sharding.insert(0, onnxkit.SimpleShardedDimProto(dim_value=3, num_shards=1))
    assert_slices(model, [W.reshape(3, 2, 10)[:, half] for half in (0, 1)])


def test_a_weight_that_two_nodes_place_counts_once(model):
    for node in "first", "second":
        reports.annotate_node(model, node, "c", devices=[0, 1], split={"w": 0})
    assert_slices(model, [W[:3], W[3:]])
    assert reports.sharding(model).unplaced_bytes == {"c": 24}
    reports.annotate_node(model, "second", "c", devices=[0, 1], split={"w": 1}, replicate=["b"])
    assert [load.weight_bytes for load in reports.sharding(model).devices] == [45 * 4 + 24] * 2
    with pytest.raises(TensorError, match="2 different slices"):
        reports.weight_slice(model, "w", 0)


def test_stages_and_several_configurations(cli, model, tmp_path):
    reports.annotate_node(model, "first", "pipe", devices=[0], replicate=["w"], stage=0)
    reports.annotate_node(model, "second", "pipe", devices=[1, 2], split={"b": 0}, stage=1)
    reports.annotate_node(model, "first", "data", devices=[0, 1], split={"x": 0}, replicate=["w"])
    path = saved(model, tmp_path / "model.onnx")
    onnx.checker.check_model(path)
    report = json_of(cli("shards", path, "--json"))
    assert [(d["configuration"], d["device"], d["weight_bytes"], d["stages"]) for d in report["devices"]] == [
        ("pipe", 0, 240, [0]),
        ("pipe", 1, 12, [1]),
        ("pipe", 2, 12, [1]),
        ("data", 0, 240, []),
        ("data", 1, 240, []),
    ]
    assert [(s["stage"], s["weight_bytes"], s["devices"]) for s in report["stages"]] == [
        (0, 240, [0]),
        (1, 264, [1, 2]),
    ]
    assert "device 1  [part 2 of 2, :]" in cli("shards", path).stdout
    assert "device 1  [3:5, :]  48 B" in cli("shards", path, "--dim", "batch=5").stdout
    assert reports.weight_slice(path, "b", 2, "pipe").tolist() == [30, 40, 50]
    with pytest.raises(TensorError, match="Name a device configuration"):
        reports.weight_slice(path, "w", 0)
    with pytest.raises(TensorError, match="on device 0"):
        reports.weight_slice(path, "b", 0, "pipe")


def test_weights_reach_subgraphs_and_functions():
    model = model_of(
        """g (bool c) => (y, z1, z2) {
            y = If(c) <then_branch = t () => (a) { [inner] a = Relu(w) },
                       else_branch = e () => (b) { b = Neg(w) }>
            z1 = local.F(u) z2 = local.F(v)
        }
        <domain: "local", opset_import: ["": 21]> F (p) => (q) { [called] q = Relu(p) }""",
        w=W,
        u=W + 1,
        v=W + 2,
    )
    reports.annotate_node(model, "inner", "c", devices=[0, 1], split={"w": 0})
    reports.annotate_node(model, "called", "c", devices=[0, 1], split={"p": 1})
    assert [load.weight_bytes for load in reports.sharding(model).devices] == [3 * 120] * 2
    np.testing.assert_array_equal(reports.weight_slice(model, "v", 1), W[:, 5:] + 2)


@pytest.mark.parametrize(
    ("node", "options", "message"),
    [
        ("frist", {}, 'Did you mean "first"'),
        ("first", {"devices": [0, 1], "split": {"b": 0}}, "not one of its inputs"),
        ("first", {"devices": [0, 1], "split": {"w": 2}}, "axis 2"),
        ("first", {"devices": [0, 1], "split": {"w": {0: 3}}}, "3 shards"),
        ("first", {"devices": [0, 1], "split": {"w": 0}, "replicate": ["w"]}, "two ways"),
        ("first", {"devices": [-1, 1], "split": {"w": 0}}, "onto -1"),
        ("first", {"replicate": ["w"]}, "no devices"),
        ("first", {"stage": -1}, "stage -1"),
    ],
)
def test_a_refusal_changes_nothing(model, node, options, message):
    before = copy.copy(model)
    with pytest.raises(EditError, match=message):
        reports.annotate_node(model, node, "c", **options)
    assert model == before


def test_a_bad_annotation_is_a_problem_and_the_rest_is_shown(cli, model, tmp_path):
    reports.annotate_node(model, "second", "c", devices=[0, 1], split={"w": 0, "b": 0})
    model.graph.node[1].device_configurations[0].sharding_spec[0].sharded_dim[0].simple_sharding[
        0
    ].num_shards = 2**60
    model.graph.node[0].device_configurations.add(configuration_id="absent")
    result = cli("shards", saved(model, tmp_path / "model.onnx"), "--json")
    assert (result.exit_code, len(json_of(result)["problems"])) == (1, 2)
    assert [device["weight_bytes"] for device in json_of(result)["devices"]] == [12, 12]


def test_a_model_with_no_configuration(cli, model, tmp_path):
    result = cli("shards", saved(model, tmp_path / "model.onnx"), "--json")
    assert (result.exit_code, json_of(result)["devices"]) == (0, [])


def test_the_example(tmp_path):
    path = tmp_path / "sharded.onnx"
    command = [sys.executable, EXAMPLES / "tensor_parallel.py", path, "--devices", "4"]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert float(words[words.index("within") + 1]) < 1e-5
    assert [load.weight_bytes for load in reports.sharding(path).devices] == [(2 * 64 * 64 + 64) * 4] * 4
