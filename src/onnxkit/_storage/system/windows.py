"""The calls of `system` on Windows. `posix` says what each must do.

Three things differ. A file has many names: in any letter case, shortened, or with dots at the end.
A file that is mapped can be renamed, but not replaced or removed in the usual way. And one that a program
has open can be neither, unless that program allowed it, as our mappings do and Python's `open` does not.
"""

import mmap
import msvcrt
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

assert sys.platform == "win32"

LINGERING = ".saving-removed"

_VERBATIM = "\\\\?\\"
_DEVICE = "\\\\.\\"
_SAFE_LENGTH = 240  # A path may have 259 characters, unless it is verbatim or the machine allows more.
_STANDARD_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_WORTH_A_MAPPING = 1 << 20  # Its pages need no clearing.
_ACCESS_DENIED, _SHARING_VIOLATION, _USER_MAPPED_FILE = 5, 32, 1224
_WAITS = (0.01, 0.03, 0.1, 0.3, 0.6)  # Seconds. Virus scanners and indexers open each new file briefly.

handle_of = msvcrt.get_osfhandle


# Names


def real_path(path: str) -> str:
    return os.path.realpath(_plain(path))


def entry_in(folder: str, name: str) -> str:
    path = os.path.abspath(os.path.join(folder, name))
    if not os.path.lexists(path):
        return path
    from onnxkit._storage.system import windows_api

    return os.path.join(os.path.dirname(path), windows_api.stored_name(path) or os.path.basename(path))


def _plain(path: str) -> str:
    """A path without the verbatim prefix, which links have, unless it needs that."""
    if not path.startswith(_VERBATIM):
        return path
    rest = path.removeprefix(_VERBATIM)
    plain = "\\" + rest[3:] if rest.upper().startswith("UNC\\") else rest
    return plain if os.path.isabs(plain) and os.path.exists(plain) else path


def long_path(path: str) -> str:
    full = os.path.abspath(path)
    if len(full) < _SAFE_LENGTH or full.startswith((_VERBATIM, _DEVICE)):
        return path
    return _VERBATIM + ("UNC" + full[1:] if full.startswith("\\\\") else full)


def descriptor_named(path: str) -> int | None:
    return _STANDARD_STREAMS.get(path.replace("\\", "/"))


def is_stream(path: str) -> bool:
    # By the name alone: to ask about a named pipe is to connect to it.
    full = os.path.abspath(path).upper()
    is_device = full.startswith((_DEVICE, _VERBATIM + "PIPE\\")) and full[5:7] != ":\\"
    return is_device or descriptor_named(path) is not None


def has_ended(process: int) -> bool:
    from onnxkit._storage.system import windows_api

    return windows_api.has_ended(process)


# Reading


def read_range(descriptor: int, start: int, size: int) -> memoryview:
    rest = buffer = memoryview(bytearray(size) if size < _WORTH_A_MAPPING else mmap.mmap(-1, size))
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(start)
        while rest:
            if not (count := file.readinto(rest[: 1 << 26])):
                raise EOFError
            rest = rest[count:]
    return buffer


# Writing


def create(path: str, *, like: str | None) -> IO[bytes]:
    if like is None:
        return open(path, "xb", buffering=0)
    from onnxkit._storage.system import windows_api

    return open(msvcrt.open_osfhandle(windows_api.create_like(path, like), os.O_NOINHERIT), "wb", buffering=0)


def may_write(path: str) -> bool:
    """A file that is in use raises here, so that nothing is written that could not be renamed."""
    if not os.path.exists(path):
        return True
    from onnxkit._storage.system import windows_api

    _patiently(lambda: windows_api.require_replaceable(path))
    return os.access(path, os.W_OK)


def is_held_empty(path: str) -> bool:
    if not os.path.isfile(path) or os.path.islink(path) or os.path.getsize(path):
        return False
    from onnxkit._storage.system import windows_api

    try:
        windows_api.require_replaceable(path)
    except OSError as error:
        return error.winerror == _SHARING_VIOLATION
    return False


def preallocate(file: IO[bytes], size: int) -> None:
    """Windows would write zeros up to each piece that comes out of order, so this is left out."""


def sync_folder(folder: str) -> None:
    """NTFS writes the renames to its journal in their order."""


def replace(source: str, target: str) -> None:
    _patiently(lambda: _replace(source, target))


def _replace(source: str, target: str) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        if error.winerror not in (_ACCESS_DENIED, _USER_MAPPED_FILE) or not os.path.lexists(target):
            raise
        from onnxkit._storage.system import windows_api

        if not windows_api.rename_over_open_file(source, target):
            _replace_in_two_steps(source, target)


def _replace_in_two_steps(source: str, target: str) -> None:
    """A kill between the two leaves both files whole, but under other names."""
    aside = f"{source}.replaced"
    try:
        os.rename(target, aside)
        os.rename(source, target)
    finally:
        if not os.path.lexists(target):
            os.rename(aside, target)
        with suppress(OSError):
            remove(aside)


def remove(path: str) -> None:
    os.lstat(path)  # Most drafts are gone by the time that they are removed.
    from onnxkit._storage.system import windows_api

    # It is listed until its last mapping is gone, so it must give up its name.
    aside = long_path(os.path.join(os.path.dirname(path), os.urandom(8).hex() + LINGERING))
    _patiently(lambda: windows_api.remove_when_closed(path, aside))


def _patiently(action: Callable[[], None]) -> None:
    for wait in _WAITS:
        try:
            return action()
        except OSError as error:
            if error.winerror != _SHARING_VIOLATION:
                raise
        time.sleep(wait)
    return action()
