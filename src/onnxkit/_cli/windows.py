"""What a shell and a terminal do for a command elsewhere, and it must do for itself on Windows."""

import errno
import glob
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxkit import _storage

_ESCAPE_SEQUENCES = 4  # ENABLE_VIRTUAL_TERMINAL_PROCESSING


def prepare_output() -> None:
    """Write UTF-8 to pipes and files, whose code page lacks most letters, and colours to a console."""
    if sys.platform != "win32":
        return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not os.environ.get("PYTHONIOENCODING"):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
        if stream and stream.isatty():
            import ctypes
            import msvcrt

            console, mode = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno())), ctypes.c_uint32()
            if ctypes.windll.kernel32.GetConsoleMode(console, ctypes.byref(mode)):
                ctypes.windll.kernel32.SetConsoleMode(console, mode.value | _ESCAPE_SEQUENCES)


@contextmanager
def ending_with_its_pipe() -> Iterator[None]:
    """End quietly once nobody reads stdout. Windows calls that an invalid argument."""
    try:
        yield
    except OSError as error:
        if sys.platform == "win32" and _is_closed_stdout(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
            sys.exit(1)
        raise


def _is_closed_stdout(error: OSError) -> bool:
    if error.filename is not None and not _storage.is_stdout(os.fsdecode(error.filename)):
        return False
    return error.errno in (errno.EINVAL, errno.EPIPE) and stat.S_ISFIFO(os.fstat(1).st_mode)


def with_wildcards_expanded(paths: tuple[Path, ...]) -> list[Path]:
    """`*.onnx` as the files that it matches. Brackets are ordinary characters there."""
    if sys.platform != "win32":
        return list(paths)
    matches = (sorted(glob.glob(str(path).replace("[", "[[]"))) or [str(path)] for path in paths)  # noqa: PTH207
    return [Path(name) for names in matches for name in names]
