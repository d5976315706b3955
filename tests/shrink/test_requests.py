"""The search, refusals, the command, and a real model."""

import copy
import json

import numpy as np
import pytest
from support.shrunk import build, error, noise, run, session, shrunk

import onnxkit
from onnxkit import editing
from onnxkit.errors import EditError, RunError


def two_layers(**changes):
    """Nearly all of the output comes from `loud`."""
    weights = {"loud": noise(64, 64), "quiet": noise(64, 64, seed=1) / 100} | changes
    return build(
        """g (float[n, 64] x) => (float[n, 64] y) {
        a = MatMul (x, loud)  b = MatMul (x, quiet)  y = Add (a, b) }""",
        **weights,
    )


@pytest.mark.parametrize(
    ("limit", "loud", "quiet"), [(0.2, "int4", "int4"), (0.03, "int8", "int4"), (0.0005, "float16", "int8")]
)
def test_each_layer_gets_the_lowest_precision_that_holds(limit, loud, quiet):
    model = two_layers()
    result, report = shrunk(model, "int4", max_error=limit, inputs={"x": noise(128, 64)})
    assert report.weights == {"loud": loud, "quiet": quiet}
    assert 0 < report.unseen_error <= limit
    fresh = {"x": noise(8, 64, seed=9)}
    assert error(run(model, fresh), run(result, fresh)) <= limit


def spoilt(number):
    weight = noise(64, 64)
    weight[63, 1] = number
    return weight


@pytest.mark.parametrize(
    ("changes", "to", "options", "message"),
    [
        ({"quiet": spoilt(np.nan)}, "int8", {}, '"quiet" holds NaN'),
        ({"quiet": spoilt(-np.inf)}, "float16", {}, '"quiet" holds infinity'),
        ({}, "int4", {"keep": ["MatMull"]}, 'Did you mean "MatMul"'),
        ({}, "int4", {"inputs": {"x": noise(2, 63)}}, r'"x" is float32\[2, 63\]'),
        ({}, "int4", {"max_error": 1e-9}, "cannot be kept within 1e-09"),
        ({}, "float16", {"max_error": 1e-9}, "cannot be kept within 1e-09"),
        ({}, "int4", {"activations": True}, "--inputs"),
        ({}, "int8", {"activations": True, "block_size": 32}, "a scale for each channel"),
        ({}, "int4", {"block_size": 33}, "not 33"),
        ({}, "float16", {"block_size": 32}, "not for float16"),
        ({}, "int5", {}, "no type"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(changes, to, options, message):
    model = two_layers(**changes)
    before = model.SerializeToString()
    with pytest.raises((EditError, RunError), match=message):
        editing.shrink(model, to, **options)
    assert model.SerializeToString() == before


@pytest.mark.parametrize("pattern", ["b", "qui*"])
def test_keep_names_a_node_or_a_weight(pattern):
    _, report = shrunk(two_layers(quiet=spoilt(np.nan)), "int8", keep=[pattern])
    assert report.weights == {"loud": "int8"}
    assert [kept.weights for kept in report.kept] == [("quiet",)]


@pytest.mark.parametrize("to", ["float16", "int8"])
def test_a_default_shrinks_only_where_it_is_a_constant(to):
    text = "g (float[2, 8] x, float[8, 8] w) => (float[2, 8] y) { y = MatMul (x, w) }"
    model = build(text, w=noise(8, 8))
    result, report = shrunk(model, to)
    assert (result.graph.input, report.weights) == (model.graph.input, {})
    assert shrunk(model, to, freeze=True)[1].weights == {"w": to}
    assert shrunk(build(text, opset=8, ir_version=3, w=noise(8, 8)), to)[1].weights == {"w": to}


def test_the_command(cli, tmp_path):
    source, target = tmp_path / "a model.onnx", tmp_path / "small.onnx"
    onnxkit.save(two_layers(), source, save_as_external_data=True)
    assert cli("shrink", source, "-o", target, "--to", "int4", "--tolerance", "0.001").exit_code == 1
    assert not target.exists()
    done = cli("shrink", source, "-o", target, "--to", "int4", "--keep", "a", "--verify", "--json")
    assert json.loads(done.stdout)["weights"] == {"quiet": "int4"}
    feeds = {"x": noise(2, 64)}
    assert error(run(two_layers(), feeds), run(onnxkit.load(target), feeds)) < 0.01
    assert "16.4 kB" in cli("shrink", source, "-o", target, "--to", "int8", "--keep", "a").stdout
    assert "--weights-only" in cli("shrink", source, "-o", target, "--to", "bfloat16").stdout


@pytest.mark.parametrize(
    ("to", "size", "cosine"), [("float16", 45.5e6, 0.99999), ("int8", 23.5e6, 0.999), ("int4", 16e6, 0.965)]
)
def test_minilm(minilm, to, size, cosine, tmp_path):
    model = onnxkit.load(minilm, mmap=True)
    result = copy.copy(model)
    assert editing.shrink(result, to).bytes_after <= size
    ids = np.array([[101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102, 0, 0]])
    feeds = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
    a, b = run(model, feeds)[0], session(result, tmp_path / "o.onnx").run(None, feeds)[0]
    assert np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) >= cosine
