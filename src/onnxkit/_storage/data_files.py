"""Laying out and writing the data files of marked tensors."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, NamedTuple

from onnxkit._proto import TensorProto
from onnxkit._storage.atomic import write_chunks
from onnxkit._storage.external_reading import fetch
from onnxkit._storage.folder import DataFolder
from onnxkit._storage.marking import default_location, is_placeholder, stored_size
from onnxkit._storage.references import (
    Fault,
    Reference,
    drop_data,
    holds_data,
    read_reference,
    set_reference,
)
from onnxkit._storage.streaming import data_chunks

MAX_PADDING = 64 << 10
_PAGE = 4096
_CACHE_LINE = 64


class Piece(NamedTuple):
    """One tensor's place in a new data file."""

    tensor: TensorProto
    offset: int
    size: int
    carried: memoryview | None = None
    """The data in the old file, when the tensor does not hold it."""

    @property
    def end(self) -> int:
        return self.offset + self.size


class DataFile(NamedTuple):
    location: str
    pieces: list[Piece]

    def write(self, file: IO[bytes]) -> None:
        for piece in self.pieces:
            file.seek(piece.offset)
            write_chunks(file, data_chunks(piece.tensor) if piece.carried is None else [piece.carried])
        file.truncate(max(piece.end for piece in self.pieces))

    def point_tensors_at(self, location: str) -> None:
        for piece in self.pieces:
            drop_data(piece.tensor)
            set_reference(piece.tensor, Reference(location, piece.offset, piece.size))


def aligned(offset: int, size: int) -> int:
    """The first offset from `offset` on where a tensor may start. Runtimes map large ones by the page."""
    return offset + -offset % (_PAGE if size >= _PAGE else _CACHE_LINE)


def plan_files(tensors: Iterable[TensorProto], folder: DataFolder) -> dict[str, DataFile]:
    """The files to write for a model's external tensors, by path."""
    locations: dict[str, str] = {}
    marked: dict[str, list[Piece]] = {}
    unplaced: set[str] = set()
    on_disk: list[TensorProto] = []
    for tensor in tensors:
        if not holds_data(tensor):
            on_disk.append(tensor)
            continue
        try:
            location, offset, _ = read_reference(tensor)
            if folder.model_path and is_placeholder(location):
                location = default_location(folder.model_path)
            path = folder.entry(location)
            if path not in locations:
                locations[folder.writable(location)] = location
        except Fault as fault:
            raise fault.about(tensor, folder.model_path) from None
        marked.setdefault(path, []).append(Piece(tensor, offset or 0, stored_size(tensor)))
        if offset is None:
            unplaced.add(path)

    carried = _carry(on_disk, folder, locations)
    files = {}
    for path, location in locations.items():
        new, old = marked.get(path, []), carried.get(path, [])
        as_asked = not old and path not in unplaced and _is_tidy(new)
        files[path] = DataFile(location, new if as_asked else old + _place(new, around=old))
    return files


def referenced_files(tensors: Iterable[TensorProto], folder: DataFolder) -> dict[str, list[TensorProto]]:
    """External tensors by the path of their file, less those that name no proper one."""
    files: dict[str, list[TensorProto]] = {}
    for tensor in tensors:
        with suppress(Fault):
            files.setdefault(folder.entry(read_reference(tensor).location), []).append(tensor)
    return files


def _carry(
    tensors: list[TensorProto], folder: DataFolder, locations: dict[str, str]
) -> dict[str, list[Piece]]:
    """Take over the data that was never loaded and that the save would destroy or put out of reach.

    It keeps its offsets, because the caller's model, which a save does not change, still has them.
    """
    carried = {}
    for path, users in referenced_files(tensors, folder).items():
        location = read_reference(users[0]).location
        if folder.is_model(path):
            raise Fault.in_file(location, "the save would overwrite.").about(users[0], folder.model_path)
        # A cache's links are followed only while the model is one too, and it is about to be a file.
        if os.path.islink(path) and folder.model_path and os.path.islink(folder.model_path):
            locations.setdefault(path, location)
        if path in locations:
            found = fetch(users, folder, mapped=True)
            carried[path] = [Piece(extent.tensor, extent.start, len(data), data) for extent, data in found]
    return carried


def _by_offset(pieces: list[Piece]) -> list[Piece]:
    return sorted(pieces, key=lambda piece: (piece.offset, piece.size))


def _is_tidy(pieces: list[Piece]) -> bool:
    """Whether the offsets that the caller chose leave no overlap and no large hole."""
    end = 0
    for piece in _by_offset(pieces):
        if not 0 <= piece.offset - end <= MAX_PADDING:
            return False
        end = piece.end
    return True


def _place(pieces: list[Piece], *, around: list[Piece]) -> list[Piece]:
    """Give the pieces offsets in order, using the holes between those that cannot move."""
    obstacles = _by_offset(around)[::-1]
    placed = []
    end = 0
    for piece in pieces:
        while obstacles and aligned(end, piece.size) + piece.size > obstacles[-1].offset:
            end = max(end, obstacles.pop().end)
        placed.append(piece._replace(offset=aligned(end, piece.size)))
        end = placed[-1].end
    return placed
