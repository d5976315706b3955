"""The ecosystem's own tools do their real jobs on onnxkit, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

CLIENTS = Path(__file__).parent / "clients"
EXAMPLE = Path(__file__).parents[2] / "examples/build_model.py"


@pytest.fixture
def client(tmp_path):
    def run(name, *arguments):
        for command in ([EXAMPLE], [CLIENTS / f"{name}.py", *arguments]):
            done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-4000:]

    return run


@pytest.mark.parametrize("name", ["ort_quantize", "slim", "surgeon", "ir_passes", "scikit", "half"])
def test_client(client, name):
    client(name)


def test_onnxruntime_transformer_tools(client, minilm):
    client("ort_transformers", minilm)
