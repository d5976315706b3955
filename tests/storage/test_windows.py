"""What Windows does otherwise: names, files that are in use, access lists, pipes and the command line."""

import ctypes
import os
import subprocess
import sys
import tempfile

import pytest
from support.stored import (
    as_bytes,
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
from support.systems import windows_only

import onnxkit
from onnxkit import external_data_helper
from onnxkit.errors import ExternalDataError

ONNXKIT = [sys.executable, "-m", "onnxkit"]


def test_no_tensor_gives_its_file_the_name_of_a_device(tmp_path):
    arrays = dict(zip(["aux.weight", "NUL", "com1"], weights().values(), strict=True))
    path = saved(tmp_path / "m.onnx", arrays, all_tensors_to_one_file=False)
    assert listing(tmp_path) == ["_NUL", "_aux.weight", "_com1", "m.onnx"]
    assert stored(path) == as_bytes(arrays)


def test_two_spellings_of_a_new_location_keep_their_weights(tmp_path):
    model = model_of(weights())
    for tensor, location in zip(model.graph.initializer, ["Data", "data", "DATA"], strict=True):
        external_data_helper.set_external_data(tensor, location)
    onnxkit.save(model, tmp_path / "m.onnx")
    assert stored(tmp_path / "m.onnx") == as_bytes(weights())


@pytest.mark.parametrize("options", [{}, {"location": None}])
def test_a_command_replaces_the_files_that_it_and_another_process_have_mapped(tmp_path, options):
    path = saved(tmp_path / "m.onnx", **options)
    names, model = listing(tmp_path), onnxkit.load(path, mmap=True)
    subprocess.run([*ONNXKIT, "cut", path, "-o", path, "--output", "y2"], check=True, capture_output=True)
    assert stored(path) == as_bytes({"w2": weights()["w2"]})
    assert held(model) == as_bytes(weights())
    del model
    assert sorted(file.name for file in tmp_path.iterdir()) == names


def test_the_name_of_a_removed_data_file_is_free_while_it_is_mapped(tmp_path):
    model = onnxkit.load(path := saved(tmp_path / "m.onnx", location=None), mmap=True)
    onnxkit.convert(path, path, external_data=False)
    saved(path, weights(1), location="m.onnx.data")
    del model
    assert stored(path) == as_bytes(weights(1))


def test_a_temporary_file_that_is_still_open_is_saved_to(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path, suffix=".onnx", delete=False) as file:
        assert stored(saved(file.name)) == as_bytes(weights())


@windows_only
@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("C:private", "a drive"),
        ("labels:stream", "alternate stream"),
        ("m.onnx::$DATA", "alternate stream"),
        ("NUL", "a device"),
        ("sub/con.data", "a device"),
        ("COM¹ .bin", "a device"),
        ("labels.", "a dot or a space"),
        ("m.onnx ", "a dot or a space"),
        ("lab*", "forbids"),
        ("M.ONNX", "own file|is truncated"),
    ],
)
def test_a_location_that_means_something_else_is_neither_written_nor_read(tmp_path, location, words):
    (tmp_path / "labels").write_bytes(bytes(8192))
    path = pointing_into(tmp_path / "m.onnx", location, weights(sizes=[2048]), [0])
    before = contents(tmp_path)
    with pytest.raises(ExternalDataError, match=words):
        saved(path, location=location)
    with pytest.raises(ExternalDataError, match=words):
        onnxkit.load(path)
    assert contents(tmp_path) == before


@windows_only
def test_a_location_on_another_drive_is_a_finding(tmp_path):
    path = pointing_into(tmp_path / "m.onnx", "Q:\\data", weights(sizes=[2048]), [0])
    assert ["absolute path" in finding.message for finding in onnxkit.check(path)] == [True]


@windows_only
def test_a_backslash_leads_to_a_subfolder(tmp_path):
    (tmp_path / "sub").mkdir()
    assert held(onnxkit.load(saved(tmp_path / "m.onnx", location="sub\\data"))) == as_bytes(weights())


@windows_only
def test_an_output_is_no_alternate_stream(tmp_path):
    with pytest.raises(OSError, match="alternate stream"):
        saved(tmp_path / "m.onnx:new")
    assert listing(tmp_path) == []


SPELLINGS = {"case": str.upper, "dot": "{}.".format, "verbatim": "\\\\?\\{}".format}


@windows_only
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_no_spelling_of_an_output_replaces_data_that_is_read(tmp_path, cli, spell):
    path = saved(tmp_path / "m.onnx", location="data")
    before = contents(tmp_path)
    result = cli("convert", path, "-o", spell(str(tmp_path / "data")))
    assert (result.exit_code, "being read" in result.stderr) == (1, True)
    assert contents(tmp_path) == before


@windows_only
@pytest.mark.parametrize("spelling", ["case", "verbatim"])
def test_another_spelling_of_the_model_is_an_edit_in_place(tmp_path, cli, spelling):
    path = saved(tmp_path / "m.onnx", location=None)
    before = references(path)
    assert cli("edit", path, "-o", SPELLINGS[spelling](str(path)), "--meta", "a=b").exit_code == 0
    assert (references(path), len(listing(tmp_path))) == (before, 2)


@windows_only
def test_a_neighbour_that_spells_the_location_otherwise_keeps_its_weights(tmp_path):
    path = saved(tmp_path / "m.onnx", location="data")
    neighbour = pointing_into(tmp_path / "n.onnx", "DATA", arrays := {"w0": weights()["w0"]}, [0])
    assert stored(saved(path, weights(1), location="Data")) == as_bytes(weights(1))
    assert stored(neighbour) == as_bytes(arrays)


@windows_only
def test_a_path_near_the_longest_is_saved_over(tmp_path):
    path = tmp_path / ("m" * (245 - len(str(tmp_path))) + ".onnx")
    for seed in (0, 1):
        assert stored(saved(path, weights(seed), location="data")) == as_bytes(weights(seed))
    assert listing(tmp_path) == ["data", path.name]


@windows_only
@pytest.mark.parametrize("name", ["m.onnx", "data"])
def test_a_file_that_another_program_has_open_is_refused_by_name(tmp_path, name):
    path = saved(tmp_path / "m.onnx", location="data")
    before = contents(tmp_path)
    with (tmp_path / name).open("rb"), pytest.raises(PermissionError, match=f"{name}'$"):
        saved(path, weights(1), location="data")
    assert contents(tmp_path) == before


@windows_only
def test_a_read_only_file_is_refused(tmp_path):
    (path := saved(tmp_path / "m.onnx")).chmod(0o444)
    with pytest.raises(PermissionError):
        saved(path, weights(1))
    assert stored(path) == as_bytes(weights())


def access_list(path, text=None):
    """A file's access list as SDDL, once it has been set to any `text`."""
    security, the_list = ctypes.windll.advapi32, 4
    if text:
        new = ctypes.c_void_p()
        assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(text, 1, ctypes.byref(new), None)
        assert security.SetFileSecurityW(str(path), the_list, new)
    descriptor, size, found = ctypes.create_string_buffer(4096), ctypes.c_ulong(), ctypes.c_wchar_p()
    assert security.GetFileSecurityW(str(path), the_list, descriptor, 4096, ctypes.byref(size))
    security.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        descriptor, 1, the_list, ctypes.byref(found), None
    )
    return found.value


@windows_only
def test_a_save_keeps_the_access_list_and_gives_it_to_new_data_files(tmp_path):
    path = saved(tmp_path / "m.onnx")
    usual = access_list(path)
    private = access_list(path, "D:P(A;;FA;;;BA)(A;;FA;;;OW)")
    saved(path, location="data")
    assert access_list(path) == access_list(tmp_path / "data") == private != usual


@windows_only
def test_the_null_device_is_written_directly(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("infer", saved("m.onnx"), "-o", "NUL").exit_code == 0
    assert listing(tmp_path) == ["m.onnx"]


def test_a_model_passes_through_pipes_unchanged(tmp_path):
    data = model_of({"\r\n\x1a": weights()["w0"]}).SerializeToString()
    command = [*ONNXKIT, "convert", "/dev/stdin", "-o", "/dev/stdout"]
    assert subprocess.run(command, input=data, capture_output=True, check=True).stdout == data


def test_stdout_is_not_written_to_a_data_file_that_is_read(tmp_path):
    path = saved(tmp_path / "m.onnx", location="data")
    with (tmp_path / "data").open("ab") as data:
        done = subprocess.run(
            [*ONNXKIT, "infer", path, "-o", "/dev/stdout"], stdout=data, stderr=subprocess.PIPE
        )
    assert (done.returncode, b"being read" in done.stderr) == (1, True)
    assert stored(path) == as_bytes(weights())


@pytest.mark.parametrize("arguments", [["info"], ["convert", "-o", "/dev/stdout"]])
def test_a_closed_pipe_ends_a_command_quietly(tmp_path, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        command = [*ONNXKIT, *arguments, saved(tmp_path / "m.onnx")]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


def test_arguments_are_taken_as_they_are_and_any_letter_is_printed(tmp_path):
    path, text = saved(tmp_path / "m.onnx"), "重み %PATH% $PATH *"
    subprocess.run(
        [*ONNXKIT, "edit", path, "-o", path, "--meta", f"a={text}"], check=True, capture_output=True
    )
    assert text in subprocess.check_output([*ONNXKIT, "info", path], encoding="utf-8")


@windows_only
def test_check_expands_wildcards(tmp_path, cli):
    for name in ("a.onnx", "[b].onnx"):
        saved(tmp_path / name)
    assert cli("check", tmp_path / "*.onnx").stdout.count("no errors") == 2
    assert cli("check", tmp_path / "[b].onnx").exit_code == 0
