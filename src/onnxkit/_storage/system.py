"""Every call that differs among operating systems: reading, mapping, replacing, syncing, permissions.

A file may still be mapped when it is given to `replace` or `remove`, and nowhere else is one altered:
a command that edits in place streams from the very files that it replaces.
"""

import errno
import mmap
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple

from onnxkit._wire import map_file
from onnxkit.errors import FileChangedError

_HUGE_PAGE = 2 << 20
_WORTH_A_THREAD = 32 << 20
_WORTH_PREALLOCATING = 4 << 20
_ACL = "system.posix_acl_access"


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


def is_stream(path: str) -> bool:
    """Whether a path is a pipe, a device or an open descriptor, which a rename would destroy."""
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder


def has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)  # Sends nothing.
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


# Reading


def map_whole(descriptor: int, path: str) -> memoryview:
    """Map an open file, whose absolute `path` is watched for rewrites."""
    return map_file(descriptor, os.fsencode(path))


def map_scratch(file: IO[bytes]) -> memoryview:
    """Map what has been written to a temporary file, which may then be closed."""
    file.flush()
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b"")


def read_range(descriptor: int, start: int, size: int, path: str) -> memoryview:
    """Part of an open file, in memory that nothing else can change."""
    buffer = _allocate(size)

    def fill(begin: int, end: int) -> None:
        while begin < end:
            count = os.preadv(descriptor, [buffer[begin : min(end, begin + (1 << 30))]], start + begin)
            if not count:
                raise FileChangedError(f"{path} became shorter while it was being read.")
            begin += count

    if size < _WORTH_A_THREAD:
        fill(0, size)
    else:
        _in_two_halves(fill, size)
    return buffer.toreadonly()


def _allocate(size: int) -> memoryview:
    """Most of the time of a large read goes to page faults, and huge pages need 512 times fewer."""
    if size < _HUGE_PAGE:
        return memoryview(bytearray(size))
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Only Linux has them, and not in every build.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)


def _in_two_halves(fill: Callable[[int, int], None], size: int) -> None:
    import threading  # concurrent.futures takes longer to import than a thread saves on 100 MB.

    middle = size // 2 // _HUGE_PAGE * _HUGE_PAGE
    failures: list[OSError] = []

    def fill_second_half() -> None:
        try:
            fill(middle, size)
        except OSError as error:
            failures.append(error)

    thread = threading.Thread(target=fill_second_half)
    thread.start()
    try:
        fill(0, middle)
    finally:
        thread.join()
    if failures:
        raise failures[0]


# Writing


def create(path: str, *, like: str | None) -> IO[bytes]:
    """Open a new file, unbuffered, that at no moment is open to anyone who cannot open `like`."""

    def opener(path: str, flags: int) -> int:
        descriptor = os.open(path, flags, 0o666 if like is None else 0o600)
        try:
            if like is not None:
                _inherit_access(descriptor, like)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    return open(path, "xb", buffering=0, opener=opener)


def _inherit_access(descriptor: int, path: str) -> None:
    old = os.stat(path)
    # Only root may give a file away, and some file systems have neither owners nor modes.
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if os.path.islink(path):
        mode |= stat.S_IWUSR  # A cache keeps its blobs read-only, and this file is none of them.
    same_group = os.fstat(descriptor).st_gid == old.st_gid
    if not _inherit_attributes(descriptor, path, with_acl=same_group):
        mode &= ~(stat.S_IRWXG | stat.S_IRWXO)
    elif not same_group:
        common = mode >> 3 & mode & stat.S_IRWXO
        mode = mode & stat.S_IRWXU | common << 3 | common
    with suppress(OSError):
        os.fchmod(descriptor, mode)


def _inherit_attributes(descriptor: int, path: str, *, with_acl: bool) -> bool:
    """Copy the extended attributes, and tell whether the two files then have the same ACL, or none."""
    if sys.platform != "linux":
        return True
    names = []
    with suppress(OSError):  # Not every file system has them.
        names = os.listxattr(path)
        os.removexattr(descriptor, _ACL)  # It is the folder's default, which the old file may not have.
    same_acl = _ACL not in names
    # The ACL goes last, since it may take away the right to write the others.
    for name in sorted(names, key=_ACL.__eq__):
        if with_acl or name != _ACL:
            with suppress(OSError):  # Some are the system's to set.
                os.setxattr(descriptor, name, os.getxattr(path, name))
                same_acl |= name == _ACL
    return same_acl


def require_writable(path: str) -> None:
    """Refuse what `open(path, "wb")` would, although a rename might get past it."""
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if os.path.exists(path) and not os.path.islink(path) and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)


def preallocate(file: IO[bytes], size: int) -> None:
    """Give a new file its final size in one step, if the file system can."""
    if sys.platform == "linux" and size >= _WORTH_PREALLOCATING:
        import fcntl

        # Where the file system cannot, glibc writes to every block instead, except in append mode.
        flags = fcntl.fcntl(file, fcntl.F_GETFL)
        fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_APPEND)
        with suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, size)
        fcntl.fcntl(file, fcntl.F_SETFL, flags)


def sync(file: IO[bytes]) -> None:
    os.fsync(file.fileno())


def sync_folder(folder: str) -> None:
    """Have the renames in a folder reach the disk."""
    with suppress(OSError):  # Not every file system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace(source: str, target: str) -> None:
    """Rename in one step. Whoever has mapped the old `target` keeps its bytes."""
    os.replace(source, target)


def remove(path: str) -> None:
    """Whoever has mapped the file keeps its bytes."""
    os.unlink(path)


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
