import math
import re
import shlex
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
from support.reported import classifier, json_of, model_of, normal, saved

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper, reports


def test_json_agrees_with_onnx(cli, real_model):
    theirs = onnx.load(real_model)
    arrays = [onnx.numpy_helper.to_array(tensor) for tensor in theirs.graph.initializer]
    report = json_of(cli("info", real_model, "--json"))
    assert report["ir_version"] == theirs.ir_version
    assert report["opsets"] == {opset.domain: opset.version for opset in theirs.opset_import}
    assert report["nodes"] == len(theirs.graph.node)
    assert report["operators"] == Counter(node.op_type for node in theirs.graph.node)
    assert report["parameters"] == sum(array.size for array in arrays)
    assert (
        report["weight_bytes"]
        == sum(array.nbytes for array in arrays)
        == sum(report["bytes_by_type"].values())
    )
    assert report["largest"][0]["bytes"] == max(array.nbytes for array in arrays)
    for role in ("input", "output"):
        assert report[f"{role}s"] == [
            {
                "name": port.name,
                "type": onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type).name,
                "shape": [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim],
            }
            for port in getattr(theirs.graph, role)
        ]


def test_fits_one_screen(cli, real_model):
    lines = cli("info", real_model).stdout.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 80


def test_the_example_reads_as_in_the_manual(cli, tmp_path):
    text = cli("info", saved(classifier(), tmp_path / "model.onnx"), "--dim", "batch=1").stdout
    assert "Inputs    image          float32  [batch, 3, 32, 32]" in text
    assert "Weights   14,666 parameters in 8 tensors" in text
    assert "Cost      2,212,160 multiply-accumulates" in text
    assert "task    image-classification" in text


def test_many_long_and_hostile_names_still_fit(cli, tmp_path):
    names = [f"\x1b[31m{number}\n" + "long" * 50 for number in range(40)]
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [name, 2]) for name in names]
    nodes = [helper.make_node(name, [name], [f"{name}'"], f"{name}/a/b", domain=name) for name in names]
    weights = [numpy_helper.from_array(normal(2), f"w{name}") for name in names]
    model = helper.make_model(helper.make_graph(nodes, "g", ports, ports, weights), doc_string="word " * 999)
    helper.set_model_props(model, dict.fromkeys(names, "value" * 999))
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString().replace(b"long", b"lo\xff\xfe"))
    text = cli("info", path).stdout
    assert "\x1b" not in text
    assert len(text.splitlines()) <= 50
    assert max(map(len, cli("info", path, "--by-module").stdout.splitlines())) <= 80
    assert json_of(cli("info", path, "--json"))["nodes"] == 40


def test_subgraphs_functions_and_sparse_initializers_count():
    model = model_of(
        """g (bool c, float[2] x, float[2] w) => (float[2] y) {
            y = If(c) <then_branch = t () => (float[2] a) <float[2] inner = {1, 2}> { a = Add(x, inner) },
                       else_branch = e () => (float[2] b) { b = local.Relu(x) }>
        }
        <domain: "local", opset_import: ["": 21]> Relu (p) => (q) { q = Relu(p) }""",
        w=normal(2),
    )
    model.graph.sparse_initializer.append(numpy_helper.from_dense(np.eye(5, dtype=np.float32), "eye"))
    model.graph.initializer.append(helper.make_tensor("nibbles", TensorProto.INT4, [3], [1, 2, 3]))
    summary = reports.summarize(model)
    assert summary.operators == {"If": 1, "Add": 1, "local.Relu": 1, "Relu": 1}
    assert (summary.nodes, summary.subgraphs, summary.functions) == (4, 2, 1)
    assert summary.parameters == 2 + 2 + 5 + 3
    assert summary.bytes_by_type == {"float32": 8 + 8 + 5 * (4 + 8), "int4": 2}
    assert [port.name for port in summary.inputs] == ["c", "x"]


def test_output_shapes_are_inferred(cli, tmp_path):
    model = model_of(
        """g (float[n, 2] x) => (float[rows, ?] y, float[kept] z) {
            y = Concat<axis = 0>(x, x) z = local.Odd(x) }"""
    )
    path = saved(model, tmp_path / "model.onnx")
    report = json_of(cli("info", path, "--json"))
    assert [port["shape"] for port in report["outputs"]] == [["rows", None], ["kept"]]
    assert [port["shape"] for port in report["inferred_outputs"]] == [["2*n", 2], ["kept"]]
    assert "Outputs   y  float32  [6, 2]" in cli("info", path, "--dim", "n=3").stdout


def test_stale_declarations_do_not_reach_the_outputs_or_the_cost():
    text = "g (float[n, 2] x) => (float[1, 3] y) <float[1, 2] h> { h = Relu(x) y = MatMul(h, w) }"
    model = model_of(text, w=normal(2, 3))
    for dims, size, macs in ({}, "n", None), ({"n": 5}, 5, 30):
        cost = reports.cost(model, dims)
        assert (cost.inferred_outputs[0].shape, cost.macs_formula, cost.macs) == ((size, 3), "6*n", macs)


def test_a_size_without_a_name_is_shown_as_dim_takes_it(cli, tmp_path):
    path = saved(
        model_of("g (float[?, 2] x) => (y) { y = MatMul(x, w) }", w=normal(2, 3)), tmp_path / "m.onnx"
    )
    text = cli("info", path).stdout
    assert re.findall(r"\w*dim0", text) == ["x_dim0"] * 4
    assert json_of(cli("info", path, "--dim", "x_dim0=5", "--json"))["macs"] == 30


WINDOW = """g (float[past_length] past, float[sequence_length] new) => (y) {
    all = Concat<axis = 0>(past, new) start = Shape(past) end = Shape(all) part = Slice(table, start, end)
    y = Concat<axis = 0>(part, part, new) }"""


def test_a_long_formula_is_whole_and_comes_with_the_assumption_that_shortens_it(cli, tmp_path):
    path = saved(model_of(WINDOW, table=normal(1024)), tmp_path / "model.onnx")
    cost = reports.cost(path)
    (formula,) = cost.inferred_outputs[0].shape
    text = cli("info", path).stdout
    assert formula in " ".join(text.split())
    flags = shlex.split(text.partition("Shorter")[2])
    assert flags[1::2] == list(cost.suggested_assumptions) != []
    shorter = cli("info", path, *flags).stdout
    assert "float32  [3*sequence_length]\n\n" in shorter
    assert "--assume" not in shorter


def test_neither_a_shape_nor_the_number_of_a_layer_is_cut(cli, tmp_path):
    names = [
        f"model.language_model.transformer_blocks.{n}.mixture.experts.7.down_projection.weight"
        for n in (12, 345)
    ]
    shape = "[batch_size, number_of_heads, past_sequence_length, size_of_a_head, 1024]"
    model = model_of(f"g (float{shape} x) => (y) {{ y = Relu(x) }}", **dict.fromkeys(names, normal(2, 3, 4)))
    text = cli("info", saved(model, tmp_path / "model.onnx")).stdout
    assert " ".join(text.split()).count(shape) == 2
    assert re.findall(r"(\d+)\D+7\D+  float32  \[2, 3, 4\]", text) == ["12", "345"]
    assert max(map(len, text.splitlines())) <= 80


def test_text_that_is_not_utf8(cli, tmp_path):
    model = model_of(
        """@g (float[@n, 4] @x, bool @c) => (float[@n, 4] @y) {
            @w = DequantizeLinear(@q, @s) ["/@m/@op"] @h = MatMul(@x, @w) @k = local.@F<@a = "@v">(@h)
            @y = If(@c) <then_branch = @t () => (@p) { @p = local.@Odd(@k) },
                         else_branch = @e () => (@r) { @r = Neg(@k) }>
        }
        <domain: "local", opset_import: ["": 21]> @F <@a> (@i) => (@o) { @o = MatMul(@i, @i) }""".replace(
            "@", "QQ"
        ),
        QQq=np.ones((4, 4), np.int8),
        QQs=np.float32(1),
    )
    model.doc_string = model.producer_name = model.graph.node[1].doc_string = "QQ"
    helper.set_model_props(model, {"QQ": "QQ"})
    reports.annotate_node(model, "/QQm/QQop", "QQ", devices=[0, 1], split={"QQw": 0}, stage=0)
    good, bad, other = (tmp_path / f"{name}.onnx" for name in ("good", "bad", "other"))
    for path, letters in (good, b"QQ"), (bad, b"\xff\xfe"), (other, b"\xfd\xfc"):
        path.write_bytes(model.SerializeToString().replace(b"QQ", letters))
    for code, *command in (
        (0, "info", bad, "--by-module"),
        (0, "quant", bad, "--all"),
        (0, "shards", bad),
        (0, "diff", bad, bad),
        (1, "diff", good, bad, "--all"),
        (1, "diff", bad, other, "--all"),
    ):
        for result in cli(*command), cli(*command, "--json"):
            assert (result.exit_code, "Error" in result.stderr) == (code, False), command
            assert not isinstance(result.exception, Exception), command
            assert "b'" not in result.stdout, command
    refusal = cli("quant", bad, "--annotate", "-o", tmp_path / "out.onnx")
    assert (refusal.exit_code, "UTF-8" in refusal.stderr, (tmp_path / "out.onnx").exists()) == (
        1,
        True,
        False,
    )


def test_every_kind_of_port():
    model = model_of("g (seq(float[n]) a, float[] b, float c, float[?, 2] d) => (map(int64, float) e) {}")
    summary = reports.summarize(model)
    assert [(port.type, port.shape) for port in summary.inputs + summary.outputs] == [
        ("sequence(float32[n])", None),
        ("float32", None),
        ("float32", ()),
        ("float32", (None, 2)),
        ("map(int64, float32[])", None),
    ]


def test_a_missing_data_file_is_a_remark(cli, tmp_path):
    path = saved(
        classifier(), tmp_path / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    whole = json_of(cli("info", path, "--json"))
    (tmp_path / "w.bin").unlink()
    result = cli("info", path, "--json")
    assert result.exit_code == 0
    report = json_of(result)
    assert "w.bin" in report.pop("problems")[0]
    assert whole.pop("problems") == []
    assert report == whole
    assert report["weight_bytes"] == 14_666 * 4


def test_a_broken_model_is_described(cli, tmp_path):
    model = model_of(
        "g (float[2, 3] x) => (float y) { y = MatMul(z, w) z = MatMul(y, nowhere) }", w=normal(4)
    )
    model.graph.initializer.add(name="negative", dims=[-1, 4], data_type=TensorProto.FLOAT)
    model.graph.initializer.add(name="newer", dims=[4], data_type=99, raw_data=b"1234")
    result = cli("info", saved(model, tmp_path / "model.onnx"))
    assert result.exit_code == 0
    assert "negative dimension" in result.stdout
    assert "not counted: 2 MatMul" in result.stdout


@pytest.mark.parametrize("command", ["info", "quant", "shards"])
def test_a_bad_file_is_one_error(cli, tmp_path, command):
    path = tmp_path / "model.onnx"
    path.write_bytes(classifier().SerializeToString()[:999])
    result = cli(command, path)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "truncated" in result.stderr


def test_a_real_onnx_message_is_refused():
    with pytest.raises(TypeError, match="from_onnx"):
        reports.summarize(onnx.ModelProto())


def test_no_arrays_are_made(minilm):
    code = (
        "import sys; from onnxkit._cli import main; main(sys.argv[1:], standalone_mode=False);"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, "info", minilm], capture_output=True).returncode == 0


def test_every_operator_case_is_reported(operator_cases):
    for case in operator_cases:
        model = onnxkit.load_from_string(case.model)
        summary = reports.summarize(model)
        assert summary.nodes >= len(model.graph.node), case.name
        assert summary.parameters >= sum(math.prod(tensor.dims) for tensor in model.graph.initializer)
