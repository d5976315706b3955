"""Carrying out a plan, so that a full disk, a failure or a kill at any moment loses nothing.

Two renames are not atomic: between them the old model would read the new data at its old offsets.
So the first rename puts in the bridge, which refers to the data's drafts. Then no model reads the real
names, and they can be given to the new data. The last rename puts in the model that refers to those.
At every moment the file on disk has all the old weights or all the new.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, cast

from onnxkit._proto import TensorProto
from onnxkit._storage import system
from onnxkit._storage.files import is_path
from onnxkit._storage.plan import BACKUP_SUFFIX, Addition, Piece, Plan, Replacement, Stream
from onnxkit._wire import Encoding, release_pages

# Writes that end on these boundaries of the file fill whole blocks of the page cache, and stay within
# the processor's cache. With preallocation, that is three times as fast as one large write, and faster
# than `copy_file_range` once an edit has moved the bytes off their place in the page.
_BLOCK = 256 << 10
_RESIDENT = 16 << 20  # How much of a mapped source is written before its pages are given back.


def write(plan: Plan) -> None:
    files = [file for file in (*plan.data, plan.bridge, plan.output) if isinstance(file, Replacement)]
    temporary = {file.draft for file in files}
    try:
        with _watching_sources(plan):
            for file in files:
                _write_draft(plan, file)
        if files:
            _switch(plan, files, temporary)
    finally:
        _remove(temporary)
    if isinstance(plan.output, Stream):
        with _watching_sources(plan):
            _write_stream(plan, plan.output)
    elif isinstance(plan.output, Addition):
        _write_addition(plan, plan.output)
    _remove(plan.stale)
    for origin, location in plan.heirs:
        if stamp := system.stamp_of(os.path.join(origin.folder, location)):
            origin.data_files[location] = stamp


def _write_draft(plan: Plan, file: Replacement) -> None:
    with blaming(file.path, file.draft), system.create(file.draft, like=file.like) as opened:
        system.preallocate(opened, file.size or 0)
        _write_pieces(plan, opened, file.pieces, seekable=True)
        if file.size and opened.seek(0, os.SEEK_END) < file.size:
            opened.truncate(file.size)  # The last piece may be an empty one, after some padding.
        if plan.durable:
            system.sync(opened)


def _write_stream(plan: Plan, stream: Stream) -> None:
    if not is_path(stream.target):
        _write_pieces(plan, cast("IO[bytes]", stream.target), stream.pieces, seekable=False)
        return
    path = os.fsdecode(stream.target)
    with blaming(path), system.open_directly(path, "wb") as opened:
        _write_pieces(plan, opened, stream.pieces, seekable=False)


def _write_addition(plan: Plan, addition: Addition) -> None:
    with open(addition.path, "ab", buffering=0) as opened:
        try:
            with _watching_sources(plan):
                opened.truncate(addition.piece.offset)
                _write_pieces(plan, opened, [addition.piece], seekable=False)
        except BaseException:
            opened.truncate(addition.old_size)
            raise


def _write_pieces(plan: Plan, file: IO[bytes], pieces: Iterable[Piece], *, seekable: bool) -> None:
    since_release = 0
    for position, content in pieces:
        if seekable:
            file.seek(position)
        if callable(content):
            with open(file.fileno(), "wb", closefd=False) as buffered:
                content(buffered)
            continue
        for chunk in _chunks_of(content):
            _write_chunk(file, chunk, position)
            position += len(chunk)
            since_release += len(chunk)
            del chunk  # A computed tensor must go before the next is computed.
            if since_release >= _RESIDENT:  # Computing may have read any part of any source.
                since_release = 0
                for source in plan.sources:
                    release_pages(source.mapping or b"")


def _chunks_of(content: Encoding | memoryview | TensorProto) -> Iterable[memoryview]:
    if isinstance(content, TensorProto):
        from onnxkit._tensors import byte_chunks

        return byte_chunks(content)
    return [content] if isinstance(content, memoryview) else content


def _write_chunk(file: IO[bytes], chunk: memoryview, position: int) -> None:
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


def _switch(plan: Plan, files: list[Replacement], temporary: set[str]) -> None:
    """Rename the complete drafts: the bridge's first, and the model's last. A failure is undone."""
    *earlier, last = files
    data = [file for file in earlier if file is not plan.bridge]

    def duplicate(path: str, name: str) -> str:
        temporary.add(name)
        with blaming(path, name):
            system.duplicate(path, name)
        return name

    existing = (file for file in earlier if os.path.lexists(file.path))
    backups = {file.path: duplicate(file.path, file.draft + BACKUP_SUFFIX) for file in existing}
    touched: list[str] = []
    try:
        if plan.bridge:
            touched.append(plan.bridge.path)
            _rename(plan.bridge.draft, plan.bridge.path)
            _settle(plan, [plan.bridge])
        for file in data:
            touched.append(file.path)
            # The bridge goes on reading the draft.
            _rename(duplicate(file.draft, f"{file.draft}.new") if plan.bridge else file.draft, file.path)
        _settle(plan, data)
        _rename(last.draft, last.path)
    except BaseException:
        # An interrupt may come just after a rename, so the drafts that are left tell how far it got.
        if os.path.lexists(last.draft) and not (plan.bridge and os.path.lexists(plan.bridge.draft)):
            try:
                _undo(touched, backups)
            except BaseException:
                temporary.clear()  # The bridge may still be in place, as after a kill.
                raise
        raise
    if data or plan.stale:
        _settle(plan, [last])


def _undo(touched: list[str], backups: dict[str, str]) -> None:
    for path in reversed(touched):
        if path in backups:
            _rename(backups[path], path)
        elif os.path.lexists(path):
            system.remove(path)


def _settle(plan: Plan, files: Sequence[Replacement]) -> None:
    """Have the renames so far reach the disk, so that a power cut cannot reorder the steps."""
    if plan.durable:
        for folder in {os.path.dirname(file.path) or "." for file in files}:
            system.sync_folder(folder)


def _rename(source: str, target: str) -> None:
    with blaming(target, source):
        system.replace(source, target)


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(OSError):
            system.remove(path)


@contextmanager
def _watching_sources(plan: Plan) -> Iterator[None]:
    """Fail if a source has changed, also in place of the error that reading a truncated one gives."""
    try:
        yield
    except OSError:
        _require_unchanged(plan)
        raise
    _require_unchanged(plan)


def _require_unchanged(plan: Plan) -> None:
    for source in plan.sources:
        source.require_unchanged()


@contextmanager
def blaming(target: str, draft: str | None = None) -> Iterator[None]:
    """Make an error name the file that the user asked for."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, target) from None
