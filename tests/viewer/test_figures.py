"""The figures of a page are true, and are those of the commands."""

import json
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from support.drawings import Drawn, layered, model_of, parsed

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper, reports, running
from onnxkit._viewer import weights
from onnxkit.helper import make_node


def weighted(array):
    return model_of([make_node("Add", ["x", "w"], ["y"])], [numpy_helper.from_array(array, "w")])


def card(model, name="w"):
    return dict(Drawn(model).signal(name)["weight"]["rows"])


@pytest.mark.parametrize("dtype", ["float32", "float16", ml_dtypes.bfloat16, "int8", "uint64"])
def test_the_statistics_of_a_weight(dtype):
    values = np.array([0, 0, 1, 2, 3, 4, 5, 6, 7, 32], dtype)
    weight = Drawn(weighted(values)).signal("w")["weight"]
    expected = {"min": "0", "max": "32", "mean": "6", "deviation": "8.9666", "zeros": "20.0%"}
    assert dict(weight["rows"]).items() >= {**expected, "values": "[0, 0, 1, 2, 3, 4, 5, 6, 7, 32]"}.items()
    assert weight["bars"] == [100, *[50] * 7, *[0] * 23, 50]


def test_weights_that_are_not_finite():
    rows = card(weighted(np.array([np.nan, np.inf, -1.7e308, 1.7e308, 0])))
    assert (rows["NaN"], rows["infinite"], rows["mean"]) == ("1", "1", "0")
    assert card(weighted(np.full(20, np.nan))) == {"elements": "20", "size": "160 B", "NaN": "20"}


def pruned():
    values = np.zeros(1_000_000, np.float32)
    values[[30_000, 500_001, 970_000]] = -1.87, np.nan, 1.158
    return weighted(values)


def test_every_element_of_a_large_weight_counts_and_none_is_in_the_page():
    drawn = Drawn(pruned())
    rows = dict(drawn.signal("w")["weight"]["rows"])
    assert [rows[key] for key in ("min", "max", "NaN", "zeros")] == ["-1.87", "1.158", "1", "> 99.9%"]
    assert len(json.dumps(drawn.data)) < 5000


def test_past_the_budget_each_figure_is_marked_as_an_estimate(monkeypatch):
    monkeypatch.setattr(weights, "BUDGET", 500_000)
    model = pruned()
    model.graph.initializer.append(numpy_helper.from_array(np.arange(400_000), "smaller"))
    assert card(model, "smaller")["max"] == "399999"
    assert card(model) == {
        "elements": "1,000,000",
        "size": "4.0 MB",
        "estimated from": "65,536",
        "min": "≤ 0",
        "max": "≥ 0",
        "mean": "≈ 0",
        "deviation": "≈ 0",
        "zeros": "≈ 100.0%",
    }


def test_an_offset_does_not_hide_the_deviation():
    assert card(weighted(1e9 + np.tile([-1e-3, 1e-3], 100_000)))["deviation"].startswith("0.001")


def test_a_sparse_weight_has_its_zeros():
    model = model_of([make_node("Add", ["x", "w"], ["y"])])
    values, indices = (
        numpy_helper.from_array(np.float32([2, 6]), "w"),
        numpy_helper.from_array(np.array([1, 5])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [8]))
    rows = card(model)
    assert [rows[key] for key in ("stored", "min", "mean", "deviation", "zeros")] == [
        "2",
        "0",
        "1",
        "2",
        "75.0%",
    ]


def test_large_integers_are_exact():
    rows = card(weighted(np.array([-(2**63) + 1, 1234567, 2**63 - 1] * 10)))
    assert (rows["min"], rows["max"]) == ("-9223372036854775807", "9223372036854775807")
    assert card(weighted(np.full(20, 2**53 + 1)))["all equal to"] == "9007199254740993"


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32(5.656854), "5.656854"),
        (np.finfo(np.float32).min, "-3.4028235e+38"),
        (np.float64(np.float32(0.1)), "0.10000000149011612"),
        (np.float16([0.5, -np.inf]), "[0.5, -inf]"),
        (np.float32([[1e-12, -0.0], [16777216, 1]]), "[[1e-12, -0], [16777216, 1]]"),
        (np.array([True, False]), "[true, false]"),
        (np.array([2**63 - 1]), "[9223372036854775807]"),
        (np.array(["a"], object), '["a"]'),
    ],
)
def test_small_constants_are_exact(array, text):
    assert Drawn(weighted(np.asarray(array))).signal("w")["literal"] == text


def test_a_weight_of_four_bits():
    tensor = TensorProto(name="w", data_type=TensorProto.INT4, dims=[200_001], raw_data=b"\x78" * 100_001)
    rows = card(model_of([make_node("Size", ["w"], ["y"])], [tensor]))
    assert (rows["min"], rows["max"]) == ("-8", "7")


def test_a_packed_weight_has_its_real_type_and_values(tmp_path):
    arrays = {"w": np.full((4, 1, 16), 0xF2, np.uint8), "scales": np.full(4, 0.5, np.float32)}
    node = make_node(
        "MatMulNBits", ["x", *arrays], ["y"], "n", domain="com.microsoft", K=32, N=4, block_size=32
    )
    model = model_of([node], [numpy_helper.from_array(array, name) for name, array in arrays.items()])
    model.opset_import.add(domain="com.microsoft", version=1)
    onnxkit.save(model, path := tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    drawn = Drawn(path)
    assert drawn.face(drawn.find("n"))["rows"]["B"] == "uint4[4, 32]"
    rows = dict(drawn.signal("w")["weight"]["rows"])
    assert [rows[key] for key in ("elements", "figures", "min", "max")] == ["128", "dequantized", "-3", "3.5"]
    (tmp_path / "m.onnx.data").unlink()
    assert card(path)["data"] == "not available"


@pytest.mark.parametrize("damage", ["missing", "truncated", "a folder"])
def test_a_page_does_not_name_the_folder_of_faulty_data(damage, tmp_path):
    path, data = tmp_path / "model.onnx", tmp_path / "data"
    onnxkit.save(layered(), path, save_as_external_data=True, location="data", size_threshold=0)
    assert card(path, "w2")["mean"] == "1"
    data.unlink()
    if damage == "truncated":
        data.write_bytes(bytes(256))
    elif damage == "a folder":
        data.mkdir()
    drawn = Drawn(path)
    assert dict(drawn.signal("w2")["weight"]["rows"])["data"] == "not available"
    assert drawn.items[drawn.find("/encoder")]["marks"] == ["error"]
    assert tmp_path.name not in drawn.html


def check_modules(drawn, cost):
    """Gives how many modules have a box."""
    modules = {module.name: module for module in cost.modules}
    boxes = [id for id in range(len(drawn.items)) if not id or drawn.face(id)["style"] == "group module"]
    for id in boxes:
        module, shown = modules[drawn.items[id].get("name", "/")], drawn.sections(id)["Cost"]
        assert (shown["nodes"], shown.get("parameters", "0")) == (
            f"{module.nodes:,}",
            f"{module.parameters:,}",
        )
        assert drawn.items[id].get("figures", {}).get("MACs", [0])[0] == module.macs
    return len(boxes)


def test_piper_with_the_sizes_that_info_suggests(piper):
    dims = {"batch_size": 1, "phonemes": 100}
    (made_up,) = reports.cost(piper, dims).free_symbols
    dims[made_up] = 300
    drawn = Drawn(piper, dims=dims)
    drawn.check_geometry()
    assert check_modules(drawn, reports.cost(piper, dims, by_module=True)) > 50
    assert drawn.data["texts"][drawn.signal("output")["type"]] == "float32[1, 1, 1, 76800]"
    assert drawn.signal("enc_p.encoder.ffn_layers.4.conv_2.weight")["weight"]["range"] == ["-1.87", "1.16"]


def test_a_constant_counts_in_its_own_module_and_a_weight_counts_once():
    model = parsed("""g (float[4] x) => (float[4] y, float[4] w) <float[4] w = {1, 2, 3, 4}> {
        ["/a/Constant"] k = Constant <value_float = 2.0> ()
        ["/a/Relu"] p = Relu (x)  ["/a/Add"] q = Add (p, w)
        ["/b/Mul"] r = Mul (q, k)  ["/b/Neg"] y = Neg (r) }""")
    assert check_modules(Drawn(model), reports.cost(model, by_module=True)) == 3


ATTENTION = """g (float[b, seq, 64] x) => (y) {
    ["/a/T"] t = Transpose <perm = [0, 2, 1]> (x)  ["/a/MatMul"] s = MatMul (x, t)
    ["/b/Relu"] r = Relu (x)  ["/b/MatMul"] y = MatMul (t, r) }"""


def test_formulas_are_compared_at_stated_sizes():
    drawn = Drawn(parsed(ATTENTION))
    assert drawn.data["example"] == "b=1, seq=128"
    assert [drawn.face(drawn.find(name))["rows"]["MACs"] for name in ("/a", "/b")] == ["≈ 1.05M", "≈ 524k"]
    assert drawn.sections(drawn.find("/a"))["Cost"] == {
        "nodes": "2",
        "MACs": "≈ 1.05M",
        "at": "b=1, seq=128",
        "formula": "64·b·seq²",
    }
    sized = Drawn(parsed(ATTENTION), dims={"b": 2, "seq": 100})
    assert (sized.data["example"], sized.sections(sized.find("/a"))["Cost"]["MACs"]) == (
        "",
        "1.28M (1,280,000)",
    )


def test_assumptions_hold_in_the_page():
    assert Drawn(parsed(ATTENTION), assume=["seq <= 50"]).data["example"] == "b=1, seq=32"
    drawn = Drawn(parsed(ATTENTION), diff=layered(), assume=["seq == 2*b"])
    assert drawn.data["texts"][drawn.signal("t")["type"]] == "float32[b, 64, 2*b]"


def test_errors_are_those_of_verify():
    changed = layered()
    changed.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.ones((8, 8), np.float32), "w1"))
    drawn, layers = Drawn(layered(), diff=changed, run=True), running.compare_layers(layered(), changed)
    figures = {layer.node: drawn.items[drawn.find(layer.node)]["figures"] for layer in layers}
    assert [figures[layer.node]["error"][0] for layer in layers] == [layer.relative_error for layer in layers]
    assert figures["/encoder/layer.0/Relu"]["error"][0] == 0
    assert max(figures, key=lambda name: figures[name]["added error"]) == "/encoder/layer.1/MatMul"
    worst = max(layer.relative_error for layer in layers if layer.node.startswith("/encoder"))
    assert drawn.items[drawn.find("/encoder")]["figures"]["error"][0] == worst


def test_values_of_other_shapes_are_the_worst():
    a, b = (parsed(f"g (float[2, 3] x) => (y) {{ [n] y = Flatten <axis = {axis}> (x) }}") for axis in (0, 1))
    drawn = Drawn(a, diff=b, run=True)
    assert drawn.face(drawn.find("n"))["rows"]["error"] == "no match"


def test_times_add_up_in_modules():
    drawn = Drawn(layered(), profile=True, inputs={"x": np.ones((5, 8), np.float32)})
    times = {
        id: item["figures"]["time"][0]
        for id, item in enumerate(drawn.items)
        if "time" in item.get("figures", ())
    }
    sums = Counter()
    for id, seconds in times.items():
        sums[drawn.items[id]["up"]] += seconds
    assert len(times) == 10 + 5
    assert times[0] > 0
    assert all(times[id] == pytest.approx(seconds) for id, seconds in sums.items() if id >= 0)
    assert drawn.sections(0)["Timed on"]["x"] == "float32[5, 8]"
