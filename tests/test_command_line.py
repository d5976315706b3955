"""What all commands share."""

import pytest
from click.testing import CliRunner

from onnxkit._cli import main


class Panic(BaseException):
    """As a library in Rust raises."""


def view_failing_with(error, monkeypatch, traceback):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr("onnxkit._cli.commands.view.view", fail)
    return CliRunner().invoke(
        main, ["view", "model.onnx"], env={"ONNXKIT_TRACEBACK": traceback}, catch_exceptions=False
    )


@pytest.mark.parametrize(
    "error", [KeyError("spot " * 200_000), RecursionError(), ValueError("two\nlines\x1b[2J"), Panic("index")]
)
def test_a_fault_of_ours_takes_one_line_and_tells_the_way_to_the_details(error, monkeypatch):
    result = view_failing_with(error, monkeypatch, None)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert type(error).__name__ in line
    assert "ONNXKIT_TRACEBACK=1" in line
    assert len(line) < 300
    assert line.isprintable()
    with pytest.raises(type(error)):
        view_failing_with(error, monkeypatch, "1")


@pytest.mark.parametrize(("error", "said"), [(MemoryError(), "memory"), (KeyboardInterrupt(), "Aborted")])
def test_what_is_no_fault_of_ours_is_not_called_one(error, said, monkeypatch):
    result = view_failing_with(error, monkeypatch, None)
    assert said in result.stderr
    assert "ONNXKIT_TRACEBACK" not in result.stderr
