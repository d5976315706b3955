"""Models on disk: their data files, their size, and the command."""

import json
import os
import subprocess
import sys

import onnx
import pytest
from support.faults import parse, parts_of, set_external, sound_model

import onnxkit
from onnxkit import checker

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 90400000\n"


def write(model, path):
    path.write_bytes(model.SerializeToString())
    return path


@pytest.fixture
def external(tmp_path):
    """A model with two tensors in w.bin."""
    model = sound_model()
    set_external(model.graph.initializer[0], location="w.bin", length="16")
    set_external(model.graph.initializer[2], location="w.bin", offset="16", length="4")
    (tmp_path / "w.bin").write_bytes(bytes(20))
    return write(model, tmp_path / "model.onnx")


@pytest.fixture
def misspelt(tmp_path):
    model = sound_model()
    parts_of(model).concat.input[0] = "hiden\x1b"
    return write(model, tmp_path / "bad model.ONNX")


@pytest.fixture
def wasteful(tmp_path):
    model = sound_model()
    model.graph.initializer.add(name="spare", data_type=1, dims=[0])
    return write(model, tmp_path / "wasteful.onnx")


def test_sound_data_files_pass(external):
    assert onnxkit.check(external) == []
    checker.check_model(external, full_check=True)


@pytest.mark.parametrize(
    ("content", "words"), [(None, "missing"), (bytes(3), "truncated"), (LFS_POINTER, "git lfs pull")]
)
def test_a_bad_data_file_is_one_finding(external, content, words):
    data = external.with_name("w.bin")
    data.unlink()
    if content:
        data.write_bytes(content)
    (finding,) = onnxkit.check(external)
    assert (finding.code, finding.path) == ("external-file", "graph.initializer[0]")
    assert words in finding.message
    assert str(external.parent) not in finding.message  # It goes into pages that are sent on.
    with pytest.raises(checker.ValidationError, match=words):
        checker.check_model(external)
    checker.check_model(external, check_external_data_files=False)


def test_a_length_beyond_the_shape_is_an_error_that_onnx_passes(external):
    model = onnxkit.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[1].value = "20"
    (finding,) = onnxkit.check(write(model, external))
    assert (finding.code, finding.path) == ("external-reference", "graph.initializer[0]")
    checker.check_model(external)
    onnx.checker.check_model(external)


def test_a_file_over_2_gib_is_a_warning(tmp_path):
    def opening(number, length):
        """The tag and length of a field whose content ends in 2 GiB that are left as a hole in the file."""
        size = length + 2**31
        return bytes([number << 3 | 2, *(size >> shift & 127 | 128 for shift in (0, 7, 14, 21)), size >> 28])

    model = parse('<ir_version: 10, opset_import: ["": 21]> g () => (uint8[n] w) {}')
    tensor = onnxkit.TensorProto(name="w", data_type=2, dims=[2**31]).SerializeToString() + opening(9, 0)
    graph = model.graph.SerializeToString() + opening(5, len(tensor)) + tensor
    model.ClearField("graph")
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString() + opening(7, len(graph)) + graph)
    os.truncate(path, path.stat().st_size + 2**31)
    assert [(finding.code, finding.severity) for finding in onnxkit.check(path)] == [
        ("large-file", "warning")
    ]


def test_the_plain_check_imports_neither_numpy_nor_inference(minilm):
    program = "import sys, onnxkit; onnxkit.checker.check_model(sys.argv[1]); print(*sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", program, minilm], check=True, capture_output=True, text=True
    )
    assert not {"numpy", "onnxkit._shapes"} & set(output.stdout.split())


def test_the_command_prints_findings_as_text(cli, misspelt):
    result = cli("check", misspelt)
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "error[undefined-value] graph.node[2]",
        r'  Concat for "joined" reads "hiden\x1b", which nothing defines. Did you mean',
        '  "hidden"?',
        f"{misspelt}: 1 error, 0 warnings",
    ]


def test_the_command_prints_json(cli, misspelt, external):
    (finding,) = onnxkit.check(misspelt)
    result = cli("check", misspelt, "--json")
    assert (result.exit_code, json.loads(result.stdout)) == (1, {"findings": [vars(finding)]})
    assert list(vars(finding)) == ["code", "severity", "path", "message"]
    assert json.loads(cli("check", external, "--json").stdout) == {"findings": []}
    assert cli("check", misspelt, external, "--json").exit_code == 2


def test_strict_and_ignore_decide_the_exit_code(cli, misspelt, wasteful):
    assert cli("check", wasteful).exit_code == 0
    assert cli("check", wasteful, "--strict").exit_code == 1
    assert cli("check", wasteful, "--strict", "--ignore", "unused-initializer").exit_code == 0
    assert cli("check", misspelt, "--ignore", "undefined-value", "--ignore", "cycle").exit_code == 0
    result = cli("check", wasteful, "--ignore", "dead-nodes")
    assert result.exit_code == 2
    assert 'Did you mean "dead-node"?' in result.stderr


def test_a_file_that_cannot_be_read_does_not_stop_the_others(cli, tmp_path, external):
    pointer = tmp_path / "pointer.onnx"
    pointer.write_bytes(LFS_POINTER)
    result = cli("check", pointer, tmp_path / "absent.onnx", external)
    assert result.exit_code == 1
    assert "git lfs pull" in result.stderr
    assert "absent.onnx" in result.stderr
    assert result.stdout == f"{external}: no errors or warnings\n"
