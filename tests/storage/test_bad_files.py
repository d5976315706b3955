import gzip
import io
import os
import pickle
import zipfile

import google.protobuf.message
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from support.stored import listing, model_of, saved, weights
from support.systems import mkfifo

import onnxkit
from onnxkit.errors import ExternalDataError

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"3c" * 32 + b"\nsize 90400000\n"


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, b"contents")
    return file.getvalue()


IMPOSTORS = {
    "Git LFS pointer to a 90.4 MB file": POINTER,
    "Git LFS pointer": b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n"),
    "web page": b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "HTML": b"<html>" + b"<p>A page that is longer than the weights.</p>" * 2000,
    "XML": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "zip archive": zipped("model.onnx"),
    "PyTorch": zipped("archive/data.pkl"),
    "pickle": pickle.dumps({"weights": [1, 2, 3]}, 4),
    "gzip": gzip.compress(b"model"),
    "safetensors": safetensors.numpy.save(weights()),
    "GGUF": b"GGUF\x03\0\0\0" + bytes(64),
}


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("kind", IMPOSTORS)
def test_another_file_in_place_of_the_model(tmp_path, kind, mmap):
    (tmp_path / "model.onnx").write_bytes(IMPOSTORS[kind])
    with pytest.raises(google.protobuf.message.DecodeError, match=rf"model\.onnx is [^/]*{kind}"):
        onnxkit.load(tmp_path / "model.onnx", mmap=mmap)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("kind", IMPOSTORS)
def test_another_file_in_place_of_the_data(tmp_path, kind, mmap):
    path = saved(tmp_path / "model.onnx", weights(sizes=[4]), location="data", size_threshold=0)
    (tmp_path / "data").write_bytes(IMPOSTORS[kind])
    with pytest.raises(ExternalDataError, match=rf'"w0" keeps its data in "data", which is .*{kind}'):
        onnxkit.load(path, mmap=mmap)


def test_a_pointer_in_place_of_a_text_model(tmp_path):
    (tmp_path / "model.json").write_bytes(POINTER)
    with pytest.raises(onnxkit.DecodeError, match="Git LFS"):
        onnxkit.load(tmp_path / "model.json")


def test_a_file_of_onnxruntime(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(saved(tmp_path / "model.onnx"), options)
    with pytest.raises(onnxkit.DecodeError, match=r"own \.ort format"):
        onnxkit.load(tmp_path / "model.ort")


def test_text_is_quoted(tmp_path):
    (tmp_path / "model.onnx").write_text("Entry not found")
    with pytest.raises(onnxkit.DecodeError, match='text that starts "Entry not found"'):
        onnxkit.load(tmp_path / "model.onnx")


def test_a_truncated_model_names_the_place(tmp_path):
    path = saved(tmp_path / "model.onnx")
    os.truncate(path, 5000)
    with pytest.raises(onnxkit.DecodeError, match=r"model\.onnx is truncated: graph\.initializer\[0\]"):
        onnxkit.load(path)


@pytest.mark.parametrize(("size", "words"), [(0, "is empty"), (9000, "is truncated: .* has 9,000")])
def test_a_short_data_file(tmp_path, size, words):
    path = saved(tmp_path / "model.onnx", location="data")
    os.truncate(tmp_path / "data", size)
    with pytest.raises(ExternalDataError, match=words):
        onnxkit.load(path)


@pytest.mark.parametrize(
    ("make", "words"), [(os.mkdir, "a folder"), (mkfifo, "not a regular file"), (str, "missing from")]
)
def test_no_data_file(tmp_path, make, words):
    path = saved(tmp_path / "model.onnx", location="data")
    (tmp_path / "data").unlink()
    make(tmp_path / "data")
    with pytest.raises(ExternalDataError, match=words):
        onnxkit.load(path)


def test_a_folder_names_the_models_in_it(tmp_path):
    saved(tmp_path / "encoder.onnx")
    with pytest.raises(IsADirectoryError, match=r'a folder.*"encoder\.onnx"'):
        onnxkit.load(tmp_path)


def test_an_empty_file_is_an_empty_model(tmp_path):
    (tmp_path / "model.onnx").touch()
    assert onnxkit.load(tmp_path / "model.onnx", mmap=True) == onnxkit.ModelProto()


@pytest.mark.parametrize("name", ["model.onnx", "model.json", "model.textproto", "model.onnxtxt"])
def test_commands_refuse_an_empty_file(tmp_path, cli, name):
    (tmp_path / name).touch()
    result = cli("convert", tmp_path / name, "-o", tmp_path / "out.onnx")
    assert (result.exit_code, listing(tmp_path)) == (1, [name])
    assert "is empty" in result.stderr


def test_weights_may_lie_inside_a_safetensors_file(tmp_path):
    array = np.arange(8, dtype=np.float32)
    data = safetensors.numpy.save({"w": array, "x": array})
    (tmp_path / "w.safetensors").write_bytes(data)
    model = model_of({"w": array})
    (tensor,) = model.graph.initializer
    onnxkit.external_data_helper.set_external_data(tensor, "w.safetensors", len(data) - 64, 32)
    tensor.ClearField("raw_data")
    onnxkit.save(model, tmp_path / "model.onnx")
    assert onnxkit.load(tmp_path / "model.onnx").graph.initializer[0].raw_data == array.tobytes()
