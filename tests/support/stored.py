"""Small models with weights, and ways to look at their files."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx

import onnxkit
from onnxkit import helper, numpy_helper


def weights(seed=0, sizes=(2048, 300, 5000)):
    random = np.random.default_rng(seed)
    return {f"w{i}": random.normal(size=size).astype(np.float32) for i, size in enumerate(sizes)}


def model_of(arrays=(), tensors=()):
    """A model whose outputs are its initializers."""
    tensors = [*(numpy_helper.from_array(array, name) for name, array in dict(arrays).items()), *tensors]
    nodes = [helper.make_node("Identity", [t.name], [f"y{i}"]) for i, t in enumerate(tensors)]
    outputs = [helper.make_tensor_value_info(f"y{i}", t.data_type, t.dims) for i, t in enumerate(tensors)]
    graph = helper.make_graph(nodes, "main", [], outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def saved(path, arrays=None, **options):
    """Save a model, with external data if there are options, and return its path."""
    model = model_of(weights() if arrays is None else arrays)
    onnxkit.save(model, path, save_as_external_data=bool(options), **options)
    return path


def as_bytes(arrays):
    return {name: array.tobytes() for name, array in arrays.items()}


def held(model):
    return as_bytes({tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer})


def stored(path):
    """The initializers in a file, as `onnx` reads them."""
    return as_bytes({t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer})


def references(path):
    """The `external_data` entries of each initializer."""
    graph = onnx.load(path, load_external_data=False).graph
    return {t.name: {entry.key: entry.value for entry in t.external_data} for t in graph.initializer}


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def hub_cache(root):
    """A model and its data as links into a folder of blobs. Returns the model's link."""
    blobs, snapshot = root / "blobs", root / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    saved(snapshot / "model.onnx", location="model.onnx_data")
    for name, blob in [("model.onnx", "1a2b"), ("model.onnx_data", "3c4d")]:
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    return snapshot / "model.onnx"


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(os.fspath, arguments)]
    return subprocess.run(command, **({"capture_output": True} | options))
