"""Every call that differs among operating systems: names, reading, mapping, replacing, permissions.

A file may still be mapped when it is given to `replace` or `remove`, and nowhere else is one altered:
a command that edits in place streams from the very files that it replaces.

`posix` and `windows` have the same functions, and the first says what each must do.
"""

import errno
import mmap
import os
import stat
import sys
from typing import IO, NamedTuple

from onnxkit._wire import map_file
from onnxkit.errors import FileChangedError

if sys.platform == "win32":
    from onnxkit._storage.system import windows as native
else:
    from onnxkit._storage.system import posix as native

MAY_IGNORE_CASE = sys.platform in ("win32", "darwin")
LINGERING = native.LINGERING

_DEVICES = ("con", "conin$", "conout$", "prn", "aux", "nul")
_NUMBERED_DEVICES = ("com", "lpt")

create, replace, remove = native.create, native.replace, native.remove
preallocate, sync_folder = native.preallocate, native.sync_folder
entry_in, real_path, long_path = native.entry_in, native.real_path, native.long_path
is_stream, is_held_empty, has_ended = native.is_stream, native.is_held_empty, native.has_ended


class Stamp(NamedTuple):
    """One state of one file. A rename keeps it, and a write does not."""

    identity: tuple[int, int]
    size: int
    modified: int


def stamp_of(file: str | int) -> Stamp | None:
    """The stamp of a regular file, by its path or descriptor."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return Stamp((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns)


def is_inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def is_windows_device(name: str) -> bool:
    """Whether Windows reserves a name, as it does `aux`, `com1` and `NUL.data`."""
    stem = name.partition(".")[0].rstrip(" ").lower()
    return stem in _DEVICES or (stem[:-1] in _NUMBERED_DEVICES and stem[-1] in "123456789¹²³")


def name_fault(name: str) -> str | None:
    """Why no file of this system can have a name, in words that can follow it."""
    if sys.platform == "win32":
        if ":" in name:
            return "names a drive or an alternate stream, as any colon does on Windows"
        if any(character in '<>"|?*' or character < " " for character in name):
            return "has a character that Windows forbids in a name"
        if name.endswith((".", " ")):
            return "ends in a dot or a space, which Windows drops from a name"
        if is_windows_device(name):
            return "is the name of a device on Windows"
    return None


def open_directly(path: str, mode: str) -> IO[bytes]:
    """Open a file or a stream, unbuffered."""
    descriptor = native.descriptor_named(path)
    return open(path if descriptor is None else os.dup(descriptor), mode, buffering=0)


def file_behind(stream: str) -> Stamp | None:
    """The file that a descriptor, such as `/dev/stdout`, is redirected to."""
    descriptor = native.descriptor_named(stream)
    return stamp_of(stream if descriptor is None else descriptor)


def is_stdout(path: str) -> bool:
    if (descriptor := native.descriptor_named(path)) is not None:
        return descriptor == 1
    try:
        status = os.stat(path)
        # On Windows no pipe or device has a number of its own.
        return path != os.devnull and bool(status.st_ino) and os.path.samestat(status, os.fstat(1))
    except OSError:
        return False


def map_whole(descriptor: int, path: str) -> memoryview:
    """Map an open file, whose absolute `path` is watched for rewrites."""
    return map_file(native.handle_of(descriptor), os.fsencode(path))


def map_scratch(file: IO[bytes]) -> memoryview:
    """Map what has been written to a temporary file, which may then be closed."""
    file.flush()
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b"")


def read_range(descriptor: int, start: int, size: int, path: str) -> memoryview:
    """Part of an open file, in memory that nothing else can change."""
    try:
        return native.read_range(descriptor, start, size).toreadonly()
    except EOFError:
        raise FileChangedError(f"{path} became shorter while it was being read.") from None


def require_writable(path: str) -> None:
    """Refuse what `open(path, "wb")` would, although a rename might get past it."""
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if fault := name_fault(os.path.basename(path)):
        raise OSError(errno.EINVAL, f"The name {fault}", path)
    if not (os.path.islink(path) or native.may_write(path)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)


def sync(file: IO[bytes]) -> None:
    os.fsync(file.fileno())


def duplicate(path: str, name: str) -> None:
    """Give a file a second name, or copy it where the file system has no hard links."""
    try:
        os.link(path, name, follow_symlinks=False)
    except OSError:
        import shutil

        with open(path, "rb") as original, create(name, like=path) as copy:
            # Buffered, since an unbuffered file may take only a part of each write.
            with open(copy.fileno(), "wb", closefd=False) as buffered:
                shutil.copyfileobj(original, buffered)
            sync(copy)
