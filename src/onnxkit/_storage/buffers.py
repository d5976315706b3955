"""A file's bytes as a buffer that messages can keep: read into private memory, or mapped."""

import mmap
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from onnxkit._wire import map_file
from onnxkit.errors import FileChangedError

_HUGE_PAGE = 2 << 20
_WORTH_A_THREAD = 32 << 20


def read_file(path: str, *, mapped: bool) -> memoryview:
    """All of a file. A pipe or a device can only be read, whatever `mapped` says."""
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if not (stat.S_ISREG(status.st_mode) and status.st_size):
            return memoryview(file.readall())
        if mapped:
            return map_file(file.fileno(), os.fsencode(os.path.realpath(path)))
        return read_range(file.fileno(), 0, status.st_size, path)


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
