"""Models in the Hugging Face cache, where every file is a link."""

import shutil

import onnxruntime
import pytest
from support.stored import as_bytes, contents, held, hub_cache, stored, weights

import onnxkit
from onnxkit.errors import ExternalDataError

SHARED = [(), ("model.onnx",), ("model.onnx_data",), ("model.onnx", "model.onnx_data")]


@pytest.mark.parametrize("shared", SHARED, ids=str)
def test_a_model_is_loaded_and_checked(tmp_path, cli, shared):
    path = hub_cache(tmp_path, shared)
    assert held(onnxkit.load(path)) == held(onnxkit.load(path, mmap=True)) == as_bytes(weights())
    model = onnxkit.load(path, load_external_data=False)
    onnxkit.load_external_data_for_model(model, path.parent)
    assert held(model) == as_bytes(weights())
    onnxkit.checker.check_model(path)
    assert cli("check", path).exit_code == 0


def save_graph_twice(path, target):
    model = onnxkit.load(path, load_external_data=False)
    onnxkit.save(model, target)
    onnxkit.save(model, target)


SAVES = {
    "graph only": save_graph_twice,
    "mapped": lambda path, target: onnxkit.save(
        onnxkit.load(path, mmap=True), target, save_as_external_data=True
    ),
    "convert": onnxkit.convert,
    "infer": onnxkit.shape_inference.infer_shapes_path,
}


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
@pytest.mark.parametrize("name", ["model.onnx", "other.onnx"])
def test_a_save_into_the_cache_opens_and_leaves_the_blobs_alone(tmp_path, save, name):
    path = hub_cache(tmp_path)
    blobs = {file: data for file, data in contents(tmp_path).items() if "blobs" in file.parts}
    target = path.with_name(name)
    save(path, target)
    assert blobs.items() <= contents(tmp_path).items()
    assert stored(target) == held(onnxkit.load(target)) == held(onnxkit.load(path)) == as_bytes(weights())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    assert (
        onnxruntime.InferenceSession(target, options).run(None, {})[0].tobytes() == weights()["w0"].tobytes()
    )


@pytest.mark.parametrize("way", ["from the snapshot", "from the blob", "another repository", "no mark"])
def test_links_that_lead_elsewhere_are_refused(tmp_path, way):
    path = hub_cache(tmp_path)
    link = path.with_name("model.onnx_data")
    if not link.is_symlink():
        pytest.skip("no symbolic links can be made here")
    blob = link.parent / link.readlink()
    private = shutil.copyfile(link, tmp_path / "private")
    if way == "no mark":
        (tmp_path / "blobs" / ".huggingface-shared-blobs").unlink()
    elif way == "another repository":
        other = hub_cache(tmp_path, (), "models--c--d")
        link.unlink()
        link.symlink_to(other.with_name(link.name).resolve())
    else:
        changed = blob if way == "from the blob" else link
        changed.unlink()
        changed.symlink_to(private)
    with pytest.raises(ExternalDataError, match="symbolic link"):
        onnxkit.load(path)
