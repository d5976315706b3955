"""Replacing files so that a full disk, a failure or a kill at any moment loses nothing."""

import errno
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Self

from onnxkit._storage.encoding import StrPath
from onnxkit._storage.output import preallocate

DRAFT_MARK = ".saving-"

# Tells this process from an earlier one with its number, as a restarted container has.
_RUN = os.urandom(2).hex()

# Below this, listing the folder would cost more than the save.
_WORTH_A_SWEEP = 1 << 20


def is_stream(path: str) -> bool:
    """Whether a path is a pipe, a device or an open descriptor, which a rename would destroy."""
    if os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextmanager
def atomic_write(path: StrPath, *, size: int = 0) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of `path` only when the block ends without an error.

    Giving the exact `size` that will be written makes a large file faster.
    """
    target = os.fsdecode(path)
    if is_stream(target):
        with blaming(target), open(target, "wb") as stream:
            yield stream
        return
    with Drafts(target, durable=os.path.exists(target)) as drafts:
        with drafts.create(target, size) as file:
            yield file
        rename(file.name, target)
        if os.path.getsize(target) >= _WORTH_A_SWEEP:
            drafts.sweep()


def rename(source: str, target: str) -> None:
    with blaming(target, source):
        os.replace(source, target)


class Drafts:
    """The temporary files of one save, `<name>.saving-<process>-<random>`. They go when the block ends."""

    def __init__(self, path: str, *, durable: bool) -> None:
        """`durable` drafts reach the disk before they are renamed, as they must if they replace a file."""
        self.path = path
        self.durable = durable
        self._prefix = _draft_stem(os.path.basename(path)) + DRAFT_MARK
        self._names: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in self._names:
            with suppress(OSError):
                os.unlink(name)

    def reserve(self, beside: str) -> str:
        """An unused name in the folder of `beside`."""
        suffix = f"{os.getpid()}-{_RUN}{os.urandom(6).hex()}"
        name = os.path.join(os.path.dirname(beside), self._prefix + suffix)
        self._names.add(name)
        return name

    def keep(self, names: Iterable[str]) -> None:
        self._names.difference_update(names)

    @contextmanager
    def create(self, target: str, size: int = 0) -> Iterator[IO[bytes]]:
        """Open a draft of `target`, with the owner and mode of the old one, or else of the model."""
        _refuse_protected(target)
        old = next((os.stat(path) for path in (target, self.path) if os.path.isfile(path)), None)
        name = self.reserve(target)

        def opener(path: str, flags: int) -> int:
            return os.open(path, flags, 0o666 if old is None else 0o600)

        with blaming(target, name), open(name, "xb", opener=opener) as file:
            if old is not None:
                _inherit(file.fileno(), old)
            preallocate(file, size)
            yield file
            if self.durable:
                file.flush()
                os.fsync(file.fileno())

    def sweep(self, in_use: Collection[str] = ()) -> None:
        """Once the new file is in place, remove the drafts of killed saves, unless it refers to them."""
        folder = os.path.realpath(os.path.dirname(self.path))
        with suppress(OSError):
            for name in os.listdir(folder):
                path = os.path.join(folder, name)
                is_draft = name.startswith(self._prefix)
                if is_draft and path not in in_use and _is_abandoned(name.removeprefix(self._prefix)):
                    os.unlink(path)


def _draft_stem(name: str) -> str:
    """A name that can be a tensor's location, and that leaves room for a suffix within 255 bytes."""
    if name.isprintable() and "\\" not in name and len(os.fsencode(name)) <= 200:
        return name
    import zlib

    return f"{zlib.crc32(os.fsencode(name)):08x}"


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


def _is_abandoned(suffix: str) -> bool:
    """Whether the process that made a draft has ended."""
    process, _, random = suffix.partition("-")
    if not (process.isdecimal() and len(random) == 16):
        return False
    if int(process) == os.getpid():
        return not random.startswith(_RUN)
    try:
        os.kill(int(process), 0)  # Sends nothing.
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


@contextmanager
def blaming(target: str, draft: str | None = None) -> Iterator[None]:
    """Make an error name the file that the user asked for."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, target) from None
