"""Small models with weights, and ways to look at their files."""

import hashlib
import itertools
import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx
from support.systems import try_symlink

import onnxkit
from onnxkit import external_data_helper, helper, numpy_helper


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


def is_there(path):
    """Windows lists a removed file for as long as it is mapped, even by garbage."""
    return path.suffix != ".saving-removed"


def listing(folder):
    return sorted(path.name for path in folder.iterdir() if is_there(path))


def drafts(folder):
    return list(filter(is_there, folder.rglob("*.saving-*")))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if is_there(path) and path.is_file()}


def hub_cache(root, shared=("model.onnx", "model.onnx_data"), repository="models--a--b"):
    """A model and its data as `huggingface_hub` files a download. Returns the model's link.

    The `shared` files go on from the repository's blobs to the store of the whole cache.
    """
    from huggingface_hub import file_download

    blobs, snapshot = root / repository / "blobs", root / repository / "snapshots" / ("0" * 40) / "onnx"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    saved(snapshot / "model.onnx", location="model.onnx_data")
    if not try_symlink(blobs, probe := root / "probe"):
        return snapshot / "model.onnx"  # Without links, the snapshot holds the files themselves.
    probe.unlink()
    for file in list(snapshot.iterdir()):
        data = file.read_bytes()
        blob = file.rename(blobs / hashlib.sha1(data).hexdigest())
        if file.name in shared:
            assert file_download.publish_blob_to_shared_store(
                blob_path=str(blob),
                xet_hash=hashlib.sha256(data).hexdigest(),
                cache_dir=root,
                expected_size=len(data),
            )
        file_download._create_symlink(str(blob), str(file))
    return snapshot / "model.onnx"


def pointing_into(path, location, arrays, offsets):
    """Write a model whose weights are at the offsets of a file that it does not write."""
    model = model_of(arrays)
    for tensor, offset in zip(model.graph.initializer, offsets, strict=True):
        external_data_helper.set_external_data(tensor, location, offset, len(tensor.raw_data))
        tensor.ClearField("raw_data")
    format = onnxkit.serialization.registry.get_format_from_file_extension(path.suffix) or "protobuf"
    path.write_bytes(onnxkit.serialization.registry.get(format).serialize_proto(model))
    return path


def backed_by_safetensors(path, arrays):
    """A model whose weights are in `model.safetensors`, which it fills but for the header."""
    archive = path.with_name("model.safetensors")
    onnxkit.export_weights(model_of(arrays), archive)
    offsets = [archive.read_bytes().index(array.tobytes()) for array in arrays.values()]
    return pointing_into(path, archive.name, arrays, offsets)


def break_steps(patch, fails, error):
    """Raise `error` in place of each step of a save whose number `fails`."""
    numbers = itertools.count()

    def breakable(function):
        def call(*arguments, **options):
            if fails(next(numbers)):
                raise error
            return function(*arguments, **options)

        return call

    for name in ("replace", "link", "fsync"):
        patch.setattr(os, name, breakable(getattr(os, name)))
    return numbers


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(os.fspath, arguments)]
    return subprocess.run(command, **({"capture_output": True} | options))
