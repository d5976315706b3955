"""After a call that took a path, the file can be removed, which Windows and NFS refuse while it is mapped."""

import gc
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support.runnable import model_of, noise

import onnxkit
from onnxkit import checker, reports, running, shape_inference, utils
from onnxkit.errors import OnnxkitError, ValidationError

BRANCHING = """g (bool flag, float[n, 512] x) => (float[n, 512] y) {
    sum = Add(x, w)
    y = If(flag) <then_branch = yes () => (a) { a = Relu(sum) }, else_branch = no () => (b) { b = Neg(sum) }>
}"""
FAULTY = BRANCHING.replace("Add(x, w)", "Add(x, w, w)")


def import_own_weights(path, target):
    onnxkit.export_weights(path, target.with_suffix(".safetensors"))
    onnxkit.import_weights(path, target.with_suffix(".safetensors"), target)


JOBS = {
    "check": lambda path, _: onnxkit.check(path),
    "check_model": lambda path, _: checker.check_model(path, full_check=True),
    "infer_shapes_path": lambda path, target: shape_inference.infer_shapes_path(path, target, True, True),
    "extract_model": lambda path, target: utils.extract_model(path, target, ["x"], ["sum"]),
    "convert": lambda path, target: onnxkit.convert(path, target, opset=21),
    "weights": import_own_weights,
    "summarize": lambda path, _: reports.summarize(path),
    "cost": lambda path, _: reports.cost(path),
    "quantization": lambda path, _: reports.quantization(path),
    "sharding": lambda path, _: reports.sharding(path),
    "diff": lambda path, _: reports.diff(path, path),
    "view": lambda path, _: onnxkit.view(path),
    "make_inputs": lambda path, _: running.make_inputs(path),
    "run": lambda path, _: running.run(path),
    "trace": lambda path, _: list(running.trace(path, running.make_inputs(path)[0])),
    "verify": lambda path, _: running.verify(path, path),
    "compare_layers": lambda path, _: running.compare_layers(path, path),
}


@pytest.fixture
def folder(tmp_path):
    """With no garbage collection to free anything by luck."""
    (tmp_path / "models").mkdir()
    gc.disable()
    yield tmp_path / "models"
    gc.enable()


def save(text, folder, *, external):
    model = model_of(text, w=noise(512))
    onnxkit.save(model, folder / "model.onnx", save_as_external_data=external)
    return folder / "model.onnx"


def assert_unmapped(folder):
    if sys.platform == "linux":
        assert str(folder) not in Path("/proc/self/maps").read_text("utf-8")
    shutil.rmtree(folder)


@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
@pytest.mark.parametrize("job", JOBS)
def test_while_the_result_is_held(folder, job, external):
    _result = JOBS[job](save(BRANCHING, folder, external=external), folder / "result.onnx")
    assert_unmapped(folder)


@pytest.mark.parametrize(
    "job", ["check_model", "infer_shapes_path", "extract_model", "run", "verify", "compare_layers"]
)
def test_while_the_error_is_held(folder, job):
    with pytest.raises(OnnxkitError) as _error:
        JOBS[job](save(FAULTY, folder, external=True), folder / "result.onnx")
    assert_unmapped(folder)


def test_the_callers_own_error_keeps_its_variables(folder):
    def fail(clue):
        raise KeyError(clue)

    try:
        fail(7)
    except KeyError as error:
        with suppress(ValidationError):
            checker.check_model(save(FAULTY, folder, external=False))
        assert error.__traceback__.tb_next.tb_frame.f_locals == {"clue": 7}
