import io
import os
import stat
import sys
import threading
import zipfile

import numpy as np
import onnx
import pytest
from support.stored import as_bytes, held, listing, model_of, run_python, saved, stored, weights
from support.systems import mkfifo, not_on_windows, symlink, wipe_mapped

import onnxkit
from onnxkit import numpy_helper
from onnxkit.errors import EncodeError, ExternalDataError, FileChangedError


@pytest.mark.parametrize("mmap", [False, True])
def test_a_real_model_comes_back_byte_for_byte(real_model, tmp_path, mmap):
    onnxkit.save(onnxkit.load(real_model, mmap=mmap), tmp_path / "copy.onnx")
    assert (tmp_path / "copy.onnx").read_bytes() == real_model.read_bytes()


@pytest.mark.parametrize("spell", [str, os.fsencode, lambda path: path])
@pytest.mark.parametrize("name", ["my model.ONNX", "model", "model.bin", "é" * 125 + ".onnx"])
def test_paths_in_any_spelling(tmp_path, spell, name):
    for seed in (0, 1):
        onnxkit.save(model_of(weights(seed)), spell(tmp_path / name))
    assert held(onnxkit.load(spell(tmp_path / name))) == as_bytes(weights(1))
    assert listing(tmp_path) == [name]


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize(("suffix", "format"), [("JSON", "json"), ("txtpb", "textproto"), ("onnxtxt",) * 2])
def test_the_suffix_chooses_the_format_unless_an_argument_does(tmp_path, suffix, format):
    model, path = model_of(weights(sizes=[4])), tmp_path / f"model.{suffix}"
    onnxkit.save(model, path)
    assert onnx.load(path, format).graph.initializer[0].name == "w0"
    assert (
        held(onnxkit.load(path))
        == held(onnxkit.load_from_string(path.read_text("utf-8"), format))
        == held(model)
    )
    onnxkit.save(model, path, "protobuf")
    assert onnxkit.load(path, "protobuf") == model


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_can_have_external_data(tmp_path):
    for seed in (0, 1):
        path = saved(tmp_path / os.fsdecode(b"\xff.onnx"), weights(seed), size_threshold=0)
    assert held(onnxkit.load(path)) == as_bytes(weights(1))


def test_file_objects_and_strings():
    model, file = model_of(weights()), io.BytesIO()
    onnxkit.save(model.SerializeToString(), file)
    assert onnxkit.load(io.BytesIO(file.getvalue())) == model
    buffer = bytearray(file.getvalue())
    loaded = onnxkit.load_from_string(buffer)
    buffer[:] = bytes(len(buffer))
    assert loaded == model


def test_a_file_that_takes_a_part_of_each_write():
    class Slow(io.BytesIO):
        def write(self, data):
            return super().write(data[:1000])

    model, file = model_of(weights()), Slow()
    onnxkit.save(model, file)
    assert file.getvalue() == model.SerializeToString()


def test_an_open_file_has_its_data_beside_it(tmp_path):
    with (tmp_path / "model.onnx").open("wb") as file:
        onnxkit.save(model_of(weights()), file, save_as_external_data=True)
    assert listing(tmp_path) == ["model.onnx", "model.onnx.data"]
    with (tmp_path / "model.onnx").open("rb") as file:
        assert held(onnxkit.load(file)) == as_bytes(weights())


def test_a_zip_member_takes_no_data_from_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("models.zip", "w") as archive:
        archive.write(saved("model.onnx", location="data"))
        model = onnxkit.load(archive.open("model.onnx"))
    assert not model.graph.initializer[0].HasField("raw_data")


def test_external_data_needs_a_folder():
    with pytest.raises(ExternalDataError, match="in no folder"):
        onnxkit.save(model_of(weights()), io.BytesIO(), save_as_external_data=True)


def test_tensors(tmp_path):
    tensor = numpy_helper.from_array(np.arange(6).reshape(2, 3), "t")
    onnxkit.save_tensor(tensor, tmp_path / "t.pb")
    assert onnx.load_tensor(tmp_path / "t.pb").dims == [2, 3]
    assert onnxkit.load_tensor(tmp_path / "t.pb") == tensor
    assert onnxkit.load_tensor_from_string(tensor.SerializeToString()) == tensor


@pytest.mark.parametrize(
    "name", ["save", "export_weights", "load_external_data_for_model", "write_external_data_tensors"]
)
def test_a_model_of_the_onnx_package_is_refused_by_name(tmp_path, name):
    with pytest.raises(TypeError, match="from_onnx"):
        getattr(onnxkit, name)(onnx.ModelProto(), tmp_path / "file.npz")


def test_a_loaded_model_does_not_depend_on_its_file(tmp_path):
    arrays = weights(sizes=[9_000_000])
    model = onnxkit.load(saved(tmp_path / "model.onnx", arrays))
    (tmp_path / "model.onnx").write_bytes(b"")
    assert held(model) == as_bytes(arrays)


def test_a_mapped_model_outlives_a_save_over_its_file(tmp_path):
    path = saved(tmp_path / "model.onnx")
    model = onnxkit.load(path, mmap=True)
    saved(path, weights(1))
    assert held(model) == as_bytes(weights())
    onnxkit.save(model, path)
    assert stored(path) == as_bytes(weights())


def test_a_mapped_model_notices_a_rewrite_in_place(tmp_path):
    path = saved(tmp_path / "model.onnx")
    model = onnxkit.load(path, mmap=True)
    wipe_mapped(path)
    with pytest.raises(FileChangedError):
        onnxkit.save(model, tmp_path / "copy.onnx")
    assert listing(tmp_path) == ["model.onnx"]


@not_on_windows("modes")
def test_a_save_keeps_the_mode_and_gives_it_to_new_data_files(tmp_path):
    path = saved(tmp_path / "model.onnx")
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    saved(path, location="data")
    assert stat.S_IMODE(path.stat().st_mode) == stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o640


@pytest.mark.parametrize("link", [os.link, symlink])
def test_a_link_is_replaced_and_its_other_name_is_left_alone(tmp_path, link):
    original = saved(tmp_path / "original.onnx")
    link(original, tmp_path / "link.onnx")
    assert stored(saved(tmp_path / "link.onnx", weights(1))) == as_bytes(weights(1))
    assert stored(original) == as_bytes(weights())


def test_a_pipe_is_written_and_read_as_a_stream(tmp_path):
    pipe = tmp_path / "pipe"
    mkfifo(pipe)
    writer = threading.Thread(target=saved, args=[pipe])
    writer.start()
    assert held(onnxkit.load(pipe, mmap=True)) == as_bytes(weights())
    writer.join()
    assert pipe.is_fifo()


@not_on_windows("/dev/fd")
def test_a_descriptor_that_leads_to_a_file_is_written_through(tmp_path):
    with (tmp_path / "redirected").open("wb") as file:
        saved(f"/dev/fd/{file.fileno()}")
    assert stored(tmp_path / "redirected") == as_bytes(weights())


@pytest.mark.parametrize("options", [{}, {"location": "data"}])
def test_errors_name_the_target_and_leave_nothing(tmp_path, options):
    with pytest.raises(FileNotFoundError, match=r"missing(\W+model\.onnx)?'$"):
        saved(tmp_path / "missing" / "model.onnx", **options)
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError, match=r"folder'$"):
        saved(tmp_path / "folder", **options)
    assert listing(tmp_path) == ["folder"]


def test_a_file_over_2_gib_loads_and_is_saved_as_one_only_on_request(tmp_path):
    class Counter:
        size = 0

        def write(self, data):
            self.size += len(data)

    # A graph with one initializer, whose raw_data is a hole in the file and then four bytes.
    head = bytes.fromhex("3a9080808008 2a8a80808008 4a8480808008")
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.write(head)
        file.seek(2**31, os.SEEK_CUR)
        file.write(b"last")
    model, counter = onnxkit.load(tmp_path / "huge.onnx", mmap=True), Counter()
    model.graph.initializer[0].MergeFrom(
        onnxkit.TensorProto(data_type=onnxkit.TensorProto.UINT8, dims=[2**31 + 4])
    )
    assert numpy_helper.to_array(model.graph.initializer[0])[-4:].tobytes() == b"last"
    with pytest.raises(EncodeError, match="inline=True"):
        onnxkit.save(model, counter)
    with pytest.warns(UserWarning, match="onnxruntime cannot open"):
        onnxkit.save(model, counter, inline=True)
    assert counter.size == model.ByteSize() > 2**31


def test_a_plain_load_and_save_import_little(tmp_path):
    code = """
        import sys, onnxkit
        onnxkit.save(onnxkit.load(sys.argv[1]), sys.argv[1])
        print([name for name in ("numpy", "onnxkit._formats", "onnxkit._tensors") if name in sys.modules])
    """
    assert run_python(code, saved(tmp_path / "model.onnx")).stdout.strip() == b"[]"


def test_what_is_no_file_is_a_type_error():
    model = model_of(weights())
    with pytest.raises(TypeError, match="load_from_string"):
        onnxkit.load(model.SerializeToString())
    with pytest.raises(TypeError, match="path or a file object, found ModelProto"):
        onnxkit.load(model)
    with pytest.raises(TypeError, match="path or a file object, found NoneType"):
        onnxkit.save(model, None)


def test_no_format_means_the_binary_one_as_in_onnx():
    model = model_of(weights())
    assert onnxkit.load_from_string(model.SerializeToString(), format=None) == model
    tensor = model.graph.initializer[0]
    assert onnxkit.load_tensor_from_string(tensor.SerializeToString(), format=None) == tensor
