"""A full disk, a failed call or a kill, at every step of a save."""

import errno
import itertools
import os
import signal
import subprocess
import sys

import pytest
from support.stored import (
    as_bytes,
    break_steps,
    contents,
    drafts,
    held,
    listing,
    run_python,
    saved,
    stored,
    weights,
)
from support.systems import WINDOWS, not_on_windows

import onnxkit

# The sizes differ, so that the old model on the new data is wrong, and the reverse too.
OLD, NEW = weights(0, [2048, 300, 5000]), weights(1, [5000, 2048, 300_000])
LAYOUTS = {"inline": {}, "one file": {"location": "data"}, "many files": {"all_tensors_to_one_file": False}}
KILLED = 99

every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@every_layout
@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("lasting", [False, True])
def test_a_failure_at_any_step(tmp_path, layout, error, lasting):
    for step in itertools.count():
        (folder := tmp_path / str(step)).mkdir()
        path = saved(folder / "model.onnx", OLD, **layout)
        before = contents(folder)
        with pytest.MonkeyPatch.context() as patch:
            numbers = break_steps(patch, step.__le__ if lasting else step.__eq__, error)
            try:
                saved(path, NEW, **layout)
            except type(error):
                assert held(onnxkit.load(path)) in (as_bytes(OLD), as_bytes(NEW))
                if isinstance(error, OSError) and not lasting:
                    assert contents(folder) == before
            else:
                assert stored(path) == as_bytes(NEW)
        if next(numbers) <= step:
            break
    assert step >= 2


@every_layout
def test_a_kill_at_any_step(tmp_path, layout):
    code = f"""
        import itertools, os, sys, onnxkit
        model, steps = onnxkit.load(sys.argv[1]), itertools.count()
        def kill_at_the_step(event, arguments):
            if event in ("os.rename", "os.link", "os.remove") and next(steps) == int(sys.argv[3]):
                os._exit({KILLED})
        sys.addaudithook(kill_at_the_step)
        sys.dont_write_bytecode = True
        onnxkit.save(model, sys.argv[2], save_as_external_data={bool(layout)}, **{layout})
    """
    new = saved(tmp_path / "new.onnx", NEW)
    for step in itertools.count():
        (folder := tmp_path / str(step)).mkdir()
        path = saved(folder / "model.onnx", OLD, **layout)
        names = listing(folder)
        status = run_python(code, new, path, str(step)).returncode
        if WINDOWS and not path.exists():  # The file system took two steps, and the manual says what to do.
            next(folder.glob("*.replaced")).rename(path)
        assert held(onnxkit.load(path)) in (as_bytes(OLD), as_bytes(NEW))
        if status != KILLED:
            break
        survivor = held(onnxkit.load(path))
        onnxkit.save(onnxkit.load(path, load_external_data=False), path)
        assert held(onnxkit.load(path)) == survivor
        if step % 2:
            saved(path, weights(2, [300_000, 300, 5000]), **layout)
            assert listing(folder) == names
        elif layout:
            onnxkit.convert(path, path)
            assert stored(path) == survivor
            assert not drafts(folder)
    assert status == 0 < step


@not_on_windows("limit on the size of files")
@every_layout
@pytest.mark.parametrize("killed", [False, True])
def test_running_out_of_space_in_the_middle_of_a_write(tmp_path, layout, killed):
    code = f"""
        import resource, signal, sys, onnxkit
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))
        onnxkit.save(onnxkit.load(sys.argv[1]), sys.argv[2], save_as_external_data={bool(layout)}, **{layout})
    """
    new, path = saved(tmp_path / "new.onnx", NEW), saved(tmp_path / "model.onnx", OLD, **layout)
    before = contents(tmp_path)
    result = run_python(code, new, path)
    if killed:
        assert result.returncode == -signal.SIGXFSZ
        assert before.items() <= contents(tmp_path).items()
    else:
        assert b"File too large" in result.stderr
        assert contents(tmp_path) == before


def test_only_abandoned_drafts_are_removed(tmp_path):
    ended = f"model.onnx.saving-{os.getpid()}-{'-' * 16}"
    with subprocess.Popen(
        [sys.executable, "-Sc", "import os; os.read(0, 1)"], stdin=subprocess.PIPE
    ) as running:
        kept = [f"model.onnx.saving-{running.pid}-{'0' * 16}", "model.onnx.saving-notes"]
        for name in (ended, *kept):
            (tmp_path / name).touch()
        saved(tmp_path / "model.onnx", NEW)
    assert listing(tmp_path) == ["model.onnx", *kept]
    saved(tmp_path / "model.onnx", NEW)
    assert listing(tmp_path) == ["model.onnx", "model.onnx.saving-notes"]


def test_a_file_system_without_hard_links(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    path = saved(tmp_path / "model.onnx", OLD, location="data")
    monkeypatch.setattr(os, "link", refuse)
    assert stored(saved(path, NEW, location="data")) == as_bytes(NEW)
    assert listing(tmp_path) == ["data", "model.onnx"]


@every_layout
def test_files_reach_the_disk_before_they_replace_others(tmp_path, monkeypatch, layout):
    path = saved(tmp_path / "model.onnx", OLD, **layout)
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    saved(path, NEW, **layout)
    assert {file.stat().st_ino for file in tmp_path.iterdir()} <= synced
