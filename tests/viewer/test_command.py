import sys
import tempfile
import webbrowser

import numpy as np
import onnx
import pytest
from support.drawings import layered

import onnxkit


@pytest.fixture
def path(tmp_path):
    onnxkit.save(layered(), tmp_path / "my model.onnx")
    return tmp_path / "my model.onnx"


def test_the_command_writes_the_page_that_the_function_gives(cli, path, tmp_path):
    assert cli("view", path, "--dim", "batch=2", "-o", tmp_path / "page.html").exit_code == 0
    assert (tmp_path / "page.html").read_text("utf-8") == onnxkit.view(path, dims={"batch": 2}).html


def test_the_options_of_a_run(cli, path, tmp_path):
    page, sample = tmp_path / "page.html", tmp_path / "sample.npz"
    np.savez(sample, x=np.ones((3, 8), np.float32))
    measuring = "--diff", path, "--run", "--profile", "--inputs", sample, "--assume", "batch <= 4"
    assert cli("view", path, *measuring, "-o", page).exit_code == 0
    assert all(text in page.read_text("utf-8") for text in ('"error":[0.0', '"time":[', "float32[3, 8]"))

    before = sample.read_bytes()
    assert cli("view", path, "--profile", "--inputs", sample, "-o", sample).exit_code == 1
    assert sample.read_bytes() == before
    assert cli("view", path, "--run", "-o", page).exit_code == 2
    assert cli("view", path, "--inputs", sample, "-o", page).exit_code == 2
    with pytest.raises(ValueError, match="diff"):
        onnxkit.view(path, run=True)


def test_without_an_output_the_browser_opens(cli, path, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", opened.append)
    result = cli("view", path, "--diff", path)
    assert opened == [page.as_uri() for page in tmp_path.glob("*.html")] != []
    assert "No browser was found" in result.stderr


def test_a_missing_extra_is_explained(cli, path, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fast_sugiyama", None)
    result = cli("view", path, "-o", tmp_path / "page.html")
    assert result.exit_code == 1
    assert 'needs the "view" extra' in result.stderr
    assert not (tmp_path / "page.html").exists()


def test_the_page_never_replaces_the_model(cli, path):
    before = path.read_bytes()
    assert cli("view", path, "-o", path).exit_code == 2
    assert path.read_bytes() == before


def test_an_unknown_dimension_is_refused(cli, path, tmp_path):
    result = cli("view", path, "--dim", "bach=1", "-o", tmp_path / "page.html")
    assert result.exit_code == 1
    assert 'Did you mean "batch"?' in result.stderr


def test_the_model_is_not_changed():
    model = layered()
    onnxkit.view(model, diff=layered(2))
    assert model == layered()


def test_a_model_of_the_onnx_package_is_told_the_way():
    with pytest.raises(TypeError, match="from_onnx"):
        onnxkit.view(onnx.ModelProto())
