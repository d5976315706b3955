"""Have each tool do its job on `onnx` and under the alias, and compare the results.

In a new environment, from the project's folder:

    echo onnx > excluded.txt
    uv pip install --excludes excluded.txt . -r tools/clients/requirements.txt
    uv pip install --no-deps --target real onnx==1.24.0
    python tools/clients/check.py real results [JOB ...]

The environment has no `onnx`, so the alias cannot lean on it. Models and logs stay in `results`, and a run
on `onnx` that is there is used again. It exits 1 if a job fails or gives another result.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from jobs import JOBS

import onnxkit
from onnxkit import running
from onnxkit._wire import find_all

HERE = Path(__file__).parent
SETTINGS = {
    "HF_HUB_OFFLINE": "1",
    "USE_TF": "0",
    "OLIVE_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    # Some tools order nodes by going through a set.
    "PYTHONHASHSEED": "0",
}


class Difference(Exception):
    pass


def run(script, *arguments, real=None, **options):
    """A script of this folder, on the `onnx` in the folder `real`, or else under the alias."""
    alias = [] if real else [sys.executable, "-m", "onnxkit", "alias", "run", "--"]
    variables = {**os.environ, **SETTINGS, "PYTHONPATH": str(real or "")}
    command = [*alias, sys.executable, HERE.absolute() / script, *arguments]
    return subprocess.run(command, env=variables, text=True, **options)


def do_job(name, folder, real=None):
    if real and (folder / "result.json").exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with (folder / "log.txt").open("wb") as log:
        if run("jobs.py", name, real=real, cwd=folder, stdout=log, stderr=log).returncode:
            raise Difference(f"see {log.name}")


def models_in(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*.onnx"))
    return sorted(path for path in found if not path.parts[0].startswith("."))


def without_accidents(path):
    """A model, less what means nothing: the time of an export, the order of attributes, an empty domain."""
    model = onnxkit.load(path)
    model.metadata_props[:] = [entry for entry in model.metadata_props if entry.key != "date"]
    for node in find_all(model, onnxkit.NodeProto):
        node.attribute.sort(key=lambda attribute: attribute.name)
    for entry in model.opset_import:
        if not entry.domain:
            entry.ClearField("domain")
    return model


def compare_models(expected, found):
    models = [without_accidents(path) for path in (expected, found)]
    if models[0] == models[1]:
        return "the same bytes" if expected.read_bytes() == found.read_bytes() else "the same model"
    if not running.verify(expected, found).agree:
        raise Difference(f"{found} computes other values")
    for graph in (graph for model in models for graph in find_all(model, onnxkit.GraphProto)):
        graph.ClearField("value_info")
        for output in graph.output:
            output.type.tensor_type.ClearField("shape")
    if models[0] == models[1]:
        return "the same nodes and weights, with other inferred shapes"
    return "the same outputs, from {} nodes in place of {}".format(*(len(m.graph.node) for m in models[::-1]))


def check_job(name, real, results):
    expected, found = results / "onnx" / name, results / "alias" / name
    do_job(name, expected, real)
    do_job(name, found)
    if (expected / "result.json").read_bytes() != (found / "result.json").read_bytes():
        raise Difference(f"{found / 'result.json'} differs")
    if models_in(expected) != models_in(found):
        raise Difference(f"{found} has other models")
    verdicts = [f"{path}: {compare_models(expected / path, found / path)}" for path in models_in(expected)]
    return verdicts or ["the same result"]


def check_names(real):
    expected, found = (
        set(run("names.py", real=side, stdout=subprocess.PIPE, check=True).stdout.split())
        for side in (real, None)
    )
    if missing := expected - found:
        raise Difference(f"the alias lacks {', '.join(sorted(missing))}")
    return [f"the alias has all {len(expected)}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("real", type=Path, help="a folder that holds the onnx package")
    parser.add_argument("results", type=Path)
    parser.add_argument("jobs", nargs="*", default=["names", *JOBS], help=f"names {' '.join(JOBS)}")
    options = parser.parse_args()
    if importlib.util.find_spec("onnx"):
        parser.error("this environment must have neither onnx nor the alias")
    real, results, failed = options.real.absolute(), options.results, False
    do_job("inputs", results / "onnx/inputs", real)
    shutil.copytree(results / "onnx/inputs", results / "alias/inputs", dirs_exist_ok=True)
    for name in options.jobs:
        try:
            lines = check_names(real) if name == "names" else check_job(name, real, results)
        except (Difference, onnxkit.OnnxkitError) as error:
            lines, failed = [f"FAILED: {error}"], True
        print(name, *lines, sep="\n  ", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
