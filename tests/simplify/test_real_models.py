import json

import numpy as np
from support.edits import assert_valid, run

import onnxkit
from onnxkit import editing


def test_minilm(cli, minilm, tmp_path):
    ids = np.random.default_rng(0).integers(0, 30000, (2, 9))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    (expected,) = run(minilm, feeds).values()
    for options, most in (([], 323), (["--opset", 21], 200)):
        report = json.loads(cli("simplify", minilm, "-o", tmp_path / "m.onnx", "--json", *options).stdout)
        assert report["nodes_before"] == 637
        assert report["nodes_after"] == len(onnxkit.load(tmp_path / "m.onnx").graph.node) <= most
        (found,) = run(tmp_path / "m.onnx", feeds).values()
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_piper(piper):
    model = onnxkit.load(piper, mmap=True)
    assert editing.simplify(model).nodes_after <= 1700
    assert_valid(model)
    assert editing.simplify(model).rules == {}
    for length in (2, 12):
        ids = np.random.default_rng(0).integers(1, 100, (1, length))
        feeds = {"input": ids, "input_lengths": np.array([length]), "scales": np.float32([0, 1, 0])}
        np.testing.assert_allclose(run(model, feeds)["output"], run(piper, feeds)["output"], atol=1e-3)


def test_the_command_tells_what_it_did(cli, minilm, tmp_path):
    sizes = "--dim", "batch_size=1", "--dim", "sequence_length=8"
    result = cli("simplify", minilm, "-o", tmp_path / "m.onnx", *sizes, "--skip", "merge-reshapes")
    lines = [line.split() for line in result.stdout.splitlines()]
    assert ["Shape", "49", "0"] in lines
    assert "fold-constants" in result.stdout
    assert "merge-reshapes" not in result.stdout
