"""What the manual says that a save guarantees, point by point."""

import copy
import errno
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from support.stored import (
    as_bytes,
    backed_by_safetensors,
    contents,
    held,
    listing,
    model_of,
    pointing_into,
    references,
    saved,
    stored,
    weights,
)
from support.systems import symlink, wipe_mapped

import onnxkit
from onnxkit import external_data_helper, numpy_helper
from onnxkit._storage import external, open_model, write_model
from onnxkit._tensors import lazy_tensor, lazy_tensors
from onnxkit.errors import ExternalDataError, FileChangedError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs extended attributes")


def identity(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


def import_weights(path, arrays):
    np.savez(archive := path.parent.parent / f"{path.parent.name}.npz", **arrays)
    onnxkit.import_weights(path, archive, path)


# Bytes that did not change stay where they are.


@pytest.mark.parametrize(
    "command",
    [
        "edit --meta a=b",
        "edit --rename w0=a --rename w1=b --rename w2=c",
        "convert --opset 13",
        "infer",
        "quant --annotate",
    ],
)
@pytest.mark.parametrize("location", ["m.onnx.data", "weights.bin", "sub/weights.bin"])
def test_an_edit_in_place_does_not_write_the_data(tmp_path, cli, command, location):
    (tmp_path / "sub").mkdir()
    arrays = weights(sizes=[2048, 8, 5000])
    path = saved(tmp_path / "m.onnx", arrays, location=location, size_threshold=0)
    before, entries, names = identity(tmp_path / location), references(path), listing(tmp_path)
    assert cli(*command.split(), path, "-o", path).exit_code == 0
    assert (identity(tmp_path / location), listing(tmp_path)) == (before, names)
    assert list(references(path).values()) == list(entries.values())


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("location", [None, "weights.bin"])
def test_nor_does_a_save_of_the_same_weights(tmp_path, mmap, location):
    path = saved(tmp_path / "m.onnx", location=location)
    shutil.copy(path, tmp_path / "backup")
    data = tmp_path / (location or "m.onnx.data")
    before, names = identity(data), listing(tmp_path)
    onnxkit.save(onnxkit.load(path, mmap=mmap), path, save_as_external_data=True, location=location)
    assert (identity(data), listing(tmp_path)) == (before, names)
    assert stored(path) == as_bytes(weights())


def test_only_the_file_of_a_changed_weight_is_written(tmp_path):
    onnxkit.convert(saved(tmp_path / "m.onnx"), path := tmp_path / "m.onnx", max_file_size=20_000)
    before, entries = identity(tmp_path / "m.onnx.2.data"), references(path)
    import_weights(path, changed := {"w0": weights(1)["w0"]})
    assert (identity(tmp_path / "m.onnx.2.data"), references(path)) == (before, entries)
    assert stored(path) == as_bytes(weights() | changed)


@pytest.mark.parametrize("size", [16, 4096])
def test_tied_weights_stay_tied(tmp_path, size):
    array = weights(sizes=[size])["w0"]
    array.tofile(tmp_path / "data")
    path = pointing_into(tmp_path / "m.onnx", "data", {"a": array, "b": array}, [0, 0])
    onnxkit.convert(path, tmp_path / "same.onnx")
    if size > 256:
        onnxkit.convert(path, tmp_path / "split.onnx", max_file_size=array.nbytes)
        onnxkit.save(onnxkit.load(path), tmp_path / "saved.onnx", save_as_external_data=True)
    assert [file.read_bytes() for file in tmp_path.glob("*.data")] == [array.tobytes()] * (
        3 if size > 256 else 1
    )
    assert stored(tmp_path / "same.onnx") == stored(path)


@pytest.mark.parametrize("name", ["m.onnx", "out.onnx"])
def test_what_is_no_longer_used_is_not_copied(tmp_path, cli, name):
    path = saved(tmp_path / "m.onnx", location="m.onnx.data")
    assert cli("cut", path, "-o", tmp_path / name, "--output", "y2").exit_code == 0
    assert (tmp_path / f"{name}.data").read_bytes() == weights()["w2"].tobytes()


# A file is replaced only if it was named, or is the model's own data.


def test_changed_weights_go_beside_a_safetensors_file(tmp_path, cli):
    path = backed_by_safetensors(tmp_path / "m.onnx", weights())
    before = identity(tmp_path / "model.safetensors")
    assert cli("edit", path, "-o", path, "--meta", "a=b").exit_code == 0
    assert listing(tmp_path) == ["m.onnx", "model.safetensors"]
    for seed in (1, 2):
        import_weights(path, changed := {"w1": weights(seed)["w1"]})
        assert stored(path) == as_bytes(weights() | changed)
        assert (tmp_path / "m.onnx.data").read_bytes() == changed["w1"].tobytes()
    with pytest.raises(ExternalDataError, match="another location"):
        saved(path, weights(3), location="model.safetensors")
    assert identity(tmp_path / "model.safetensors") == before


@pytest.mark.parametrize("location", ["m.onnx.data", "w.bin", "gewichte ä.bin"])
@pytest.mark.parametrize(
    ("name", "format"),
    [("a.json", "json"), ("a.onnxtxt", "onnxtxt"), ("a.txtpb.bak", "textproto"), ("a", "protobuf")],
)
@pytest.mark.parametrize("doc_size", [0, 2 << 20])
def test_a_neighbour_of_any_name_and_format_keeps_its_weights(tmp_path, location, name, format, doc_size):
    path = saved(tmp_path / "m.onnx", location=location)
    neighbour = onnxkit.load(path, load_external_data=False)
    neighbour.doc_string = "x" * doc_size
    onnxkit.save(neighbour, tmp_path / name, format)
    assert stored(saved(path, weights(1), location=location)) == as_bytes(weights(1))
    assert held(onnxkit.load(tmp_path / name, format)) == as_bytes(weights())


@pytest.mark.parametrize("location", ["a.onnx", "labels", "sub/a.onnx.data", "half.bin"])
def test_a_location_that_is_not_the_models_own_is_refused(tmp_path, location):
    (tmp_path / "sub").mkdir()
    saved(tmp_path / "a.onnx")
    saved(tmp_path / "sub" / "a.onnx", location="a.onnx.data")
    (tmp_path / "labels").write_text("cat,dog")
    (tmp_path / "half.bin").write_bytes(weights()["w0"].tobytes() * 2)
    path = pointing_into(tmp_path / "m.onnx", "half.bin", {"w0": weights()["w0"]}, [0])
    before = contents(tmp_path)
    model = model_of(weights(1))
    external_data_helper.convert_model_to_external_data(model, location=location)
    with pytest.raises(ExternalDataError, match="another location"):
        onnxkit.save(model, path)
    if location != "half.bin":  # Seen from outside, that is another model's data, and is added to.
        with pytest.raises(ExternalDataError, match="another location"):
            onnxkit.write_external_data_tensors(model, tmp_path)
        with pytest.raises(ExternalDataError, match="another location"):
            external_data_helper.save_external_data(model.graph.initializer[0], tmp_path)
    assert contents(tmp_path) == before
    assert held(model) == as_bytes(weights(1))


def test_a_name_that_is_ours_to_choose_gives_way(tmp_path):
    (tmp_path / "w0").write_text("cat,dog")
    saved(tmp_path / "m.onnx.data")
    before = contents(tmp_path)
    for seed in (1, 2):
        assert stored(saved(tmp_path / "m.onnx", weights(seed), location=None)) == as_bytes(weights(seed))
        each = saved(tmp_path / "n.onnx", weights(seed), all_tensors_to_one_file=False)
        assert stored(each) == as_bytes(weights(seed))
    assert before.items() <= contents(tmp_path).items()
    assert listing(tmp_path) == ["m.onnx", "m.onnx.2.data", "m.onnx.data", "n.onnx", "w0", "w0_1", "w1", "w2"]


@pytest.mark.parametrize("first_is_written", [False, True])
def test_writing_data_alone_adds_to_that_of_other_models(tmp_path, first_is_written):
    models = [model_of(weights(seed)) for seed in (0, 1)]
    for model in models:
        external_data_helper.convert_model_to_external_data(model, location="data")
    if first_is_written:
        onnxkit.save(models[0], tmp_path / "first.onnx")
        models[0] = onnxkit.load(tmp_path / "first.onnx", load_external_data=False)
    for model in models:
        onnxkit.write_external_data_tensors(model, tmp_path)
    for seed, model in enumerate(models):
        onnxkit.load_external_data_for_model(model, tmp_path)
        assert held(model) == as_bytes(weights(seed))


@pytest.mark.parametrize(
    "command",
    ["convert", "edit", "infer", "view", "quant --annotate", "cut --output y0", "weights export", "merge {}"],
)
def test_no_output_replaces_data_that_is_read(tmp_path, cli, command):
    name = "w.npz" if "weights" in command else "data"
    path = saved(tmp_path / "m.onnx", location=name)
    before = contents(tmp_path)
    result = cli(*command.format(path).split(), path, "-o", tmp_path / name)
    assert (result.exit_code, "being read" in result.stderr) == (1, True)
    assert contents(tmp_path) == before


def test_the_folder_is_read_only_when_data_is_replaced(tmp_path, monkeypatch, cli):
    path = saved(tmp_path / "m.onnx", location="data")
    monkeypatch.setattr(os, "scandir", None)
    saved(tmp_path / "new.onnx", location=None)
    saved(tmp_path / "plain.onnx")
    saved(tmp_path / "plain.onnx", weights(1))
    saved(path, location="data")
    onnxkit.convert(path, tmp_path / "copy.onnx")
    assert cli("edit", path, "-o", path, "--meta", "a=b").exit_code == 0
    with pytest.raises(TypeError):
        saved(path, weights(1), location="data")


# A save that succeeds has the weights of the model that was saved.


@pytest.mark.parametrize("name", ["m.onnx", "m.json"])
@pytest.mark.parametrize("handle", [lambda model: model, copy.deepcopy], ids=["itself", "copied"])
def test_a_graph_is_saved_beside_a_copy_of_its_data_but_not_beside_other_data(tmp_path, name, handle):
    models = {}
    for folder, seed in (("a", 0), ("other", 1), ("copy", 0)):
        (tmp_path / folder).mkdir()
        saved(tmp_path / folder / name, weights(seed), location="data")
        models[folder] = handle(onnxkit.load(tmp_path / folder / name, load_external_data=False))
    with pytest.raises(ExternalDataError, match="load_external_data=True"):
        onnxkit.save(models["a"], tmp_path / "other" / name)
    onnxkit.save(models["other"], tmp_path / "other" / name)
    onnxkit.save(models["a"], tmp_path / "copy" / name)
    assert held(onnxkit.load(tmp_path / "copy" / name)) == as_bytes(weights())


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_graph_may_be_given_new_data_under_the_old_name(tmp_path, by_hand):
    model = onnxkit.load(saved(tmp_path / "m.onnx", weights(sizes=[300]), location="data"), None, False)
    (out := tmp_path / "out").mkdir()
    tensor, new = model.graph.initializer[0], weights(1, [300])
    if by_hand:
        (out / "data").write_bytes(bytes(64) + new["w0"].tobytes())
        tensor.external_data[1].value = "64"
    else:
        tensor.raw_data = new["w0"].tobytes()
        external_data_helper.save_external_data(tensor, out)
        tensor.ClearField("raw_data")
    onnxkit.save(model, out / "m.onnx")
    assert stored(out / "m.onnx") == as_bytes(new)


def test_lost_data_is_mended_beside_the_model_and_not_through_a_link(tmp_path):
    (folder := tmp_path / "models").mkdir()
    symlink(tmp_path, folder / "up")
    path = pointing_into(folder / "m.onnx", "up/lost", arrays := weights(sizes=[300]), [0])
    import_weights(path, arrays)
    assert listing(tmp_path) == ["models", "models.npz"]
    assert stored(path) == as_bytes(arrays)


def test_a_graph_notices_that_its_data_was_replaced_but_not_that_it_was_added_to(tmp_path):
    path = saved(tmp_path / "m.onnx", location="data")
    model = onnxkit.load(path, load_external_data=False)
    other = saved(tmp_path / "other.onnx", weights(1), location="data")
    onnxkit.save(model, path)
    assert stored(path) == as_bytes(weights())
    other.unlink()
    model = onnxkit.load(saved(path, location=None), load_external_data=False)
    saved(path, weights(2), location=None)
    with pytest.raises(ExternalDataError, match="not the file"):
        onnxkit.save(model, path)


def test_a_model_over_the_limit_gets_a_data_file(tmp_path, monkeypatch):
    for module in ("saving", "layout"):
        monkeypatch.setattr(f"onnxkit._storage.{module}.PROTOBUF_LIMIT", 20_000)
    with pytest.warns(UserWarning, match="external data"):
        assert stored(saved(tmp_path / "m.onnx")) == as_bytes(weights())
    with pytest.warns(UserWarning, match="cannot open"):
        onnxkit.save(model_of(weights()), tmp_path / "one.onnx", inline=True)
    assert listing(tmp_path) == ["m.onnx", "m.onnx.data", "one.onnx"]


@pytest.mark.parametrize("options", [{}, {"location": "data"}])
@pytest.mark.parametrize("keeps_size", [False, True])
def test_a_source_that_changes_while_it_is_read_fails_the_save(tmp_path, options, keeps_size):
    path = saved(tmp_path / "m.onnx", **options)
    source, model = tmp_path / options.get("location", "m.onnx"), open_model(path)

    def overwrite():
        if keeps_size:
            with source.open("r+b") as file:
                file.write(bytes(source.stat().st_size))
        else:
            wipe_mapped(source)
        os.utime(source, (0, 0))
        return weights()["w1"]

    model.graph.initializer[1].CopyFrom(lazy_tensor("w1", np.float32, [300], overwrite))
    names = listing(tmp_path)
    with pytest.raises(FileChangedError):
        write_model(model, tmp_path / "out.onnx", like=path)
    assert listing(tmp_path) == names


def test_a_graph_is_not_given_the_data_of_a_save_that_came_between(tmp_path, monkeypatch):
    path = saved(tmp_path / "m.onnx", location="data")
    model = open_model(path, load_external_data=False)
    saved(path, weights(1), location="data")
    with pytest.raises(FileChangedError):
        write_model(model, tmp_path / "out.onnx", like=path)

    def save_first(*arguments, load=external.load_tensors, **options):
        saved(path, weights(2), location="data")
        load(*arguments, **options)

    monkeypatch.setattr(external, "load_tensors", save_first)
    with pytest.raises(FileChangedError):
        onnxkit.load(path)


@pytest.mark.parametrize("options", [{}, {"location": "m.onnx.data"}])
@pytest.mark.parametrize("name", ["m.onnx", "out.onnx"])
def test_lazy_tensors_are_computed_once_and_one_at_a_time(tmp_path, options, name):
    path = saved(tmp_path / "m.onnx", weights(sizes=[300] * 4), **options)
    model, calls, size = open_model(path), Counter(), 1 << 20

    def quantized(index):
        def compute():
            calls[index] += 1
            return np.full(size, index, np.int8), np.float32([index])

        return lazy_tensors([(f"q{index}", np.int8, [size]), (f"s{index}", np.float32, [1])], compute)

    model.graph.initializer[:] = [tensor for index in range(4) for tensor in quantized(index)]
    write_model(model, tmp_path / "warm.onnx", like=path)  # Imports take memory too.
    calls.clear()
    tracemalloc.start()
    write_model(model, tmp_path / name, like=path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (list(calls.values()), peak < 1.5 * size) == ([1] * 4, True)
    assert stored(tmp_path / name) == held(model)
    locations = [entries.get("location") for entries in references(tmp_path / name).values()]
    assert locations == [f"{name}.data" if options else None, None] * 4


# A replaced file is readable by nobody new.

ACL, ANYONE = "system.posix_acl_access", 2**32 - 1
# u::rw u:1234:rw g::- m::rw o::-
ENTRIES = [(1, 6, ANYONE), (2, 6, 1234), (4, 0, ANYONE), (16, 6, ANYONE), (32, 0, ANYONE)]
ONE_MORE_USER = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in ENTRIES)


def access(path):
    return path.stat().st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


@linux_only
@pytest.mark.parametrize("on_folder", [False, True])
def test_acls_and_attributes_are_kept_and_none_are_gained(tmp_path, on_folder):
    path = saved(tmp_path / "m.onnx", location="data")
    files = [path, tmp_path / "data"]
    try:
        for file in files:
            os.setxattr(file, "user.origin", file.name.encode())
            file.chmod(0o640)
            if not on_folder:
                os.setxattr(file, ACL, ONE_MORE_USER)
        if on_folder:
            os.setxattr(tmp_path, "system.posix_acl_default", ONE_MORE_USER)
    except OSError as error:
        pytest.skip(f"the file system has no attributes: {error}")
    before = list(map(access, files))
    saved(path, weights(1), location="data")
    assert list(map(access, files)) == before


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can give a file another's group")
def test_a_group_that_cannot_be_kept_passes_on_no_rights(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    path = saved(tmp_path / "m.onnx")
    os.chown(path, -1, 1234)
    path.chmod(0o660)
    monkeypatch.setattr(os, "fchown", refuse)
    assert saved(path).stat().st_mode & 0o777 == 0o600


# With a model going to stdout, reports go to stderr.


@pytest.mark.parametrize("command", ["infer", "quant --annotate --json"])
def test_stdout_carries_only_the_model(tmp_path, cli, command):
    path = saved(tmp_path / "m.onnx")
    cli(*command.split(), path, "-o", tmp_path / "out.onnx")
    arguments = [sys.executable, "-m", "onnxkit", *command.split(), path, "-o", "/dev/stdout"]
    done = subprocess.run(arguments, capture_output=True, check=True)
    assert done.stdout == (tmp_path / "out.onnx").read_bytes()
    assert done.stderr


def test_an_array_of_a_mapped_model_outlives_a_command_in_place(tmp_path):
    path = saved(tmp_path / "m.onnx", location=None)
    array = numpy_helper.to_array(onnxkit.load(path, mmap=True).graph.initializer[2])
    onnxkit.convert(path, path, external_data=False)
    assert array.tobytes() == weights()["w2"].tobytes()
    assert listing(tmp_path) == ["m.onnx"]
