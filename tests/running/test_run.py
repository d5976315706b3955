"""One model: its outputs, its inner values and its times."""

import itertools
import json
import weakref

import numpy as np
import onnxruntime
import pytest
from support.runnable import chain, model_of, noise

import onnxkit
from onnxkit.errors import RunError
from onnxkit.running import run, trace


def test_the_outputs_are_those_of_onnxruntime(cli, tmp_path):
    model, sample, out = tmp_path / "m.onnx", tmp_path / "in.npz", tmp_path / "out.npz"
    onnxkit.save(chain(), model)
    np.savez(sample, h0=noise(3, 32))
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"h0": noise(3, 32)})
    (output,) = json.loads(cli("run", model, "--inputs", sample, "-o", out, "--json").stdout)["outputs"]
    np.testing.assert_allclose(np.load(out)["h4"], expected, atol=1e-6)
    assert output["shape"] == [3, 32]
    assert [output[key] for key in ("minimum", "maximum", "mean")] == pytest.approx(
        [expected.min(), expected.max(), expected.mean()], abs=1e-6
    )
    for precious in (model, sample):
        before = precious.read_bytes()
        assert cli("run", model, "--inputs", sample, "-o", precious).exit_code == 1
        assert precious.read_bytes() == before


def test_strings_and_sequences_are_written_without_pickling(cli, tmp_path):
    text = "g (string[2] s, float[2] x) => (file, all) { file = Identity(s) all = SequenceConstruct(x, x) }"
    onnxkit.save(model_of(text), tmp_path / "m.onnx")
    assert cli("run", tmp_path / "m.onnx", "-o", tmp_path / "out.npz").exit_code == 0
    found = np.load(tmp_path / "out.npz", allow_pickle=False)
    assert {name: array.dtype.kind for name, array in found.items()} == {
        "file": "U",
        "all/0": "f",
        "all/1": "f",
    }


def test_the_layer_that_makes_the_nan():
    body = (
        "harmless = Exp(x) fine = Reciprocal(harmless) big = Cosh(x) bad = Sub(big, big) y = Add(bad, fine)"
    )
    result = run(model_of(f"g (float[2] x) => (y) {{ {body} }}"), {"x": [1.0, 1000.0]})
    assert (result.first_overflow.node, result.first_nan.node) == ("at_big", "at_bad")
    assert result.outputs[0].nans == 1


def test_inner_values_cross_the_pieces_whole_and_are_not_all_held():
    steps = " ".join(f"v{i + 1} = Add(v{i}, one)" for i in range(40))
    branch = "b () => (z) { z = Add(v40, v1) }"
    text = f"""g (float[n] v0, bool c) => (y) {{
        one = Constant <value = float {{1}}> () list = SequenceConstruct(v0) none = SequenceEmpty() {steps}
        sum = If <then_branch = {branch}, else_branch = {branch}> (c)
        two = SequenceInsert(list, sum) one_more = SequenceInsert(none, sum) y = SequenceLength(two) }}"""
    feeds = {"v0": np.zeros(1 << 20, np.float32), "c": np.array(True)}
    found, held = {}, []
    for name, value in trace(model_of(text), feeds):
        found[name] = len(value) if isinstance(value, list) else value.max()
        held += [] if isinstance(value, list) else [weakref.ref(value)]
        assert sum(reference() is not None for reference in held) < 5
    others = {"list": 1, "none": 0, "sum": 41, "two": 2, "one_more": 1, "y": 2}
    assert found == {f"v{i}": i for i in range(1, 41)} | others

    # A fault in the last piece shows only when that is reached.
    values = trace(model_of(text), feeds | {"c": np.array([True, True])})
    assert "v9" in dict(itertools.islice(values, 15))
    with pytest.raises(RunError, match="at_sum"):
        list(values)


def test_only_the_nodes_that_are_needed_run():
    model = model_of("g (float[2] x) => (y) { a = Neg(x) y = Nonsense(a) }")
    assert dict(trace(model, {"x": np.ones(2, np.float32)}, ["a"]))["a"].tolist() == [-1, -1]
    with pytest.raises(RunError, match='"b"'):
        trace(model, {}, ["b"])


def test_every_node_is_timed_once_with_all_that_it_holds():
    branch = "b () => (z) { z = MatMul(called, called) }"
    text = f"""g (float[256, 256] x, bool c) => (y) {{
        called = my.F(x) held = If <then_branch = {branch}, else_branch = {branch}> (c) y = Shape(held) }}
        <domain: "my", opset_import: ["": 18]> F (a) => (b) {{ b = MatMul(a, a) }}"""
    model = model_of(text, others=', "my": 1')
    for node, name in zip(model.graph.node, ["/a/x/F", "/b/If", "/a/Shape"], strict=True):
        node.name = name
    profile = run(model, profile=True).profile
    call, holder, shape = profile.nodes
    assert [(node.index, node.op_type) for node in profile.nodes] == [(0, "F"), (1, "If"), (2, "Shape")]
    assert call.seconds > 0 and holder.seconds > 0
    assert {group.name: group.nodes for group in profile.operators} == {"F": 1, "If": 1, "Shape": 1}
    assert [(group.name, group.seconds) for group in profile.modules] == [
        ("/", pytest.approx(profile.seconds)),
        ("/a", call.seconds + shape.seconds),
        ("/a/x", call.seconds),
        ("/b", holder.seconds),
    ]
