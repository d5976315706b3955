"""Fixtures that every area shares: the real models, the operator cases and the command line."""

import os
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest
from click.testing import CliRunner

pytest_plugins = ["support.browser"]

# Else a command would turn a crash into exit 1, which many tests expect.
os.environ["ONNXKIT_TRACEBACK"] = "1"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

REAL_MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def download(name):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        return Path(try_to_load_from_cache(*REAL_MODELS[name]) or hf_hub_download(*REAL_MODELS[name]))
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot download {name}: {error}")


@pytest.fixture(scope="session")
def minilm():
    return download("minilm")


@pytest.fixture(scope="session")
def minilm_int8():
    return download("minilm_int8")


@pytest.fixture(scope="session")
def piper():
    return download("piper")


@pytest.fixture(scope="session", params=REAL_MODELS)
def real_model(request):
    """The path of each real model in turn."""
    return download(request.param)


@dataclass
class OperatorCase:
    name: str
    model: bytes
    inputs: list
    outputs: list


@pytest.fixture(scope="session")
def operator_cases(pytestconfig):
    """The models that `onnx` builds to test backends, with their inputs and true outputs."""
    import onnx

    # Building them is slow, so they are kept between runs.
    store = pytestconfig.cache.mkdir("operator-cases") / f"{onnx.__version__}.pickle"
    if not store.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            built = [(c.name, c.model.SerializeToString(), *c.data_sets[0]) for c in collect_testcases(None)]
        draft = store.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(built))
        draft.replace(store)
    return [OperatorCase(*case) for case in pickle.loads(store.read_bytes())]


@pytest.fixture
def cli():
    """Run `onnxkit ARGS...`. An exception that the user would see as a traceback fails the test."""
    from onnxkit._cli import main

    return lambda *args: CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
