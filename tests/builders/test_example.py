import subprocess
import sys

import numpy as np
import onnx
import onnxruntime


def test_the_example_is_valid_repeatable_and_runs(pytestconfig, tmp_path):
    command = [sys.executable, pytestconfig.rootpath / "examples/build_model.py"]
    subprocess.run(command, cwd=tmp_path, check=True)
    subprocess.run([*command, tmp_path / "again.onnx"], check=True)
    path = tmp_path / "model.onnx"
    assert path.read_bytes() == (tmp_path / "again.onnx").read_bytes()

    onnx.checker.check_model(path, full_check=True)
    images = np.random.default_rng(0).random((2, 3, 32, 32), np.float32)
    (probabilities,) = onnxruntime.InferenceSession(path).run(["probabilities"], {"image": images})
    assert probabilities.shape == (2, 10)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
