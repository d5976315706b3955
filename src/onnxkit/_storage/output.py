"""Writing large files as fast as the system can copy one."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

from onnxkit._wire import release_pages

# Writes that end on these boundaries of the file fill whole blocks of the page cache, and stay within
# the processor's cache. Together with `preallocate`, that is three times as fast as one large write.
_BLOCK = 256 << 10
_WORTH_PREALLOCATING = 4 << 20
_RESIDENT = 16 << 20  # How much of a mapped source is written before its pages are given back.


def write_chunks(file: IO[bytes], chunks: Iterable[memoryview], position: int = 0) -> None:
    """Write the chunks one after another, to a file that stands at `position`."""
    for chunk in chunks:
        for start in range(0, len(chunk), _RESIDENT):
            rest = part = chunk[start : start + _RESIDENT]
            while rest:
                block = rest[: _BLOCK - position % _BLOCK]
                # An unbuffered file may take only a part, and a home-made one may return nothing.
                count = file.write(block) or len(block)
                rest = rest[count:]
                position += count
            if len(part) >= _BLOCK:
                release_pages(part)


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
