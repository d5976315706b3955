"""What not every operating system can do. A test is skipped where it has no meaning."""

import os
import sys

import pytest

WINDOWS = sys.platform == "win32"

windows_only = pytest.mark.skipif(not WINDOWS, reason="is about Windows")


def not_on_windows(lacking):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {lacking}")


def try_symlink(target, link):
    """Windows makes one only in developer mode or for an administrator, and Wine 8 only pretends to."""
    try:
        os.symlink(target, link, os.path.isdir(target))  # noqa: PTH112, PTH211
    except OSError:
        if not WINDOWS:
            raise
    return link.is_symlink()


def symlink(target, link):
    if not try_symlink(target, link):
        pytest.skip("no symbolic links can be made here")


def mkfifo(path):
    if WINDOWS:
        pytest.skip("Windows has no pipes in folders")
    os.mkfifo(path)


def wipe_mapped(path):
    """Empty a file that is mapped. Windows lets nobody shorten one, so there it is filled with zeros."""
    if not WINDOWS:
        os.truncate(path, 0)
        return
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    os.utime(path, (1e9, 1e9))
