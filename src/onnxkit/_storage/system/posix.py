"""The calls of `system` on Linux and macOS."""

import mmap
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO

assert sys.platform != "win32"

LINGERING = ""
"""The suffix of a file that has been removed, but is still listed because it is mapped."""

_HUGE_PAGE = 2 << 20
_WORTH_A_THREAD = 32 << 20
_WORTH_PREALLOCATING = 4 << 20
_ACL = "system.posix_acl_access"


# Names


def real_path(path: str) -> str:
    """The one absolute name of a file or folder, with every link followed."""
    return os.path.realpath(path)


def entry_in(folder: str, name: str) -> str:
    """The one name of an entry in a real folder. If that is a link, it is not followed."""
    return os.path.join(folder, name)


def long_path(path: str) -> str:
    """A path that works, although it is longer than the one that the user gave."""
    return path


def descriptor_named(path: str) -> int | None:
    """The descriptor that a path such as `/dev/stdout` means, if the system cannot open that itself."""
    return None


def is_stream(path: str) -> bool:
    """Whether a path is a pipe, a device or an open descriptor, which a rename would destroy."""
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)  # Sends nothing.
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


# Reading


def handle_of(descriptor: int) -> int:
    """What the system itself calls an open file."""
    return descriptor


def read_range(descriptor: int, start: int, size: int) -> memoryview:
    """Part of an open file, or `EOFError`."""
    buffer = _allocate(size)

    def fill(begin: int, end: int) -> None:
        while begin < end:
            count = os.preadv(descriptor, [buffer[begin : min(end, begin + (1 << 30))]], start + begin)
            if not count:
                raise EOFError
            begin += count

    if size < _WORTH_A_THREAD:
        fill(0, size)
    else:
        _in_two_halves(fill, size)
    return buffer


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
    failures: list[Exception] = []

    def fill_second_half() -> None:
        try:
            fill(middle, size)
        except (OSError, EOFError) as error:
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


def may_write(path: str) -> bool:
    return not os.path.exists(path) or os.access(path, os.W_OK)


def is_held_empty(path: str) -> bool:
    """Whether an empty file can only be written in place, because its maker still has it open."""
    return False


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
