"""Replacing files so that a full disk, a failure or a kill at any moment loses nothing."""

import errno
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Self

from onnxkit._storage.encoding import StrPath

# Below this, listing the folder would cost more than the save.
_WORTH_A_SWEEP = 1 << 20


def is_stream(path: str) -> bool:
    """Whether a path is a pipe, a device or an open descriptor, which a rename would destroy."""
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextmanager
def atomic_write(path: StrPath, *, in_use: Collection[str] = ()) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `path` only when the block ends without an error.

    `in_use` are the data files that the new contents refer to, which no cleaning up may remove.
    """
    target = os.fsdecode(path)
    if is_stream(target):
        with _blaming(target), open(target, "wb") as stream:
            yield stream
        return
    with Drafts(target, durable=os.path.exists(target)) as drafts:
        with drafts.create(target) as file:
            yield file
        size = os.path.getsize(file.name)
        rename(file.name, target)
        if size >= _WORTH_A_SWEEP:
            drafts.sweep(in_use)


def write_chunks(file: IO[bytes], chunks: Iterable[memoryview]) -> None:
    for chunk in chunks:
        # An unbuffered file may take only a part, and a home-made one may return nothing.
        while (count := file.write(chunk)) and count < len(chunk):
            chunk = chunk[count:]


def rename(source: str, target: str) -> None:
    with _blaming(target, source):
        os.replace(source, target)


class Drafts:
    """The temporary files of one save, `<name>.saving-<process>-<random>`. They go when the block ends."""

    def __init__(self, path: str, *, durable: bool) -> None:
        """`durable` drafts reach the disk before they are renamed, as they must if they replace a file."""
        self.path = path
        self.durable = durable
        self._prefix = f"{_shortened(os.path.basename(path))}.saving-"
        self._names: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in self._names:
            with suppress(OSError):
                os.unlink(name)

    def reserve(self, beside: str) -> str:
        """An unused name in the folder of `beside`."""
        name = os.path.join(os.path.dirname(beside), f"{self._prefix}{os.getpid()}-{os.urandom(6).hex()}")
        self._names.add(name)
        return name

    def keep(self, names: Iterable[str]) -> None:
        self._names.difference_update(names)

    @contextmanager
    def create(self, target: str) -> Iterator[IO[bytes]]:
        """Open a draft of `target`, with the owner and mode of the old one, or else of the model."""
        _refuse_protected(target)
        old = next((os.stat(path) for path in (target, self.path) if os.path.isfile(path)), None)
        name = self.reserve(target)

        def opener(path: str, flags: int) -> int:
            return os.open(path, flags, 0o666 if old is None else 0o600)

        with _blaming(target, name), open(name, "xb", opener=opener) as file:
            if old is not None:
                _inherit(file.fileno(), old)
            yield file
            if self.durable:
                file.flush()
                os.fsync(file.fileno())

    def sweep(self, in_use: Collection[str]) -> None:
        """Remove the drafts that killed saves of this file left. Call it once the new file is in place."""
        folder = os.path.realpath(os.path.dirname(self.path))
        with suppress(OSError):
            for name in os.listdir(folder):
                path = os.path.join(folder, name)
                if name.startswith(self._prefix) and path not in in_use:
                    process, _, random = name.removeprefix(self._prefix).partition("-")
                    if len(random) == 12 and process.isdecimal() and not _is_running(int(process)):
                        os.unlink(path)


def _shortened(name: str) -> str:
    """Leave room for a draft's suffix within the 255 bytes of a file name."""
    if len(os.fsencode(name)) <= 200:
        return name
    import zlib

    return f"{name[:40]}{zlib.crc32(os.fsencode(name)):x}"


def _refuse_protected(target: str) -> None:
    """Refuse what `open(target, "wb")` would, although a rename might get past it."""
    if os.path.isdir(target):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), target)
    if os.path.exists(target) and not os.path.islink(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), target)


def _inherit(descriptor: int, old: os.stat_result) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (PermissionError, OverflowError, ProcessLookupError) as error:
        return isinstance(error, PermissionError)
    return True


@contextmanager
def _blaming(target: str, draft: str | None = None) -> Iterator[None]:
    """Make an error name the file that the user asked for."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, target) from None
