"""Laying out and writing the data files of marked tensors."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import IO, NamedTuple

from onnxkit._proto import TensorProto
from onnxkit._storage.external_reading import fetch
from onnxkit._storage.folder import DataFolder
from onnxkit._storage.marking import default_location, is_placeholder, stored_size
from onnxkit._storage.neighbours import tensors_of_neighbours
from onnxkit._storage.output import write_chunks
from onnxkit._storage.references import (
    Fault,
    Reference,
    drop_data,
    holds_data,
    read_reference,
    set_reference,
)
from onnxkit._tensors import byte_chunks
from onnxkit._wire import view_bytes
from onnxkit.errors import ExternalDataError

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

    @property
    def size(self) -> int:
        return max(piece.end for piece in self.pieces)

    def write(self, file: IO[bytes]) -> None:
        for piece in self.pieces:
            file.seek(piece.offset)
            chunks = byte_chunks(piece.tensor) if piece.carried is None else [piece.carried]
            write_chunks(file, chunks, piece.offset)
        file.truncate(self.size)  # The last tensor may be an empty one, after some padding.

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
    borrowed = _borrowed_by_neighbours(folder, locations)
    files = {}
    for path, location in locations.items():
        new, old = marked.get(path, []), carried.get(path, []) + borrowed.get(path, [])
        as_asked = not old and path not in unplaced and _is_tidy(new)
        files[path] = DataFile(location, new if as_asked else old + _place(new, around=old))
    return files


def _carry(
    tensors: list[TensorProto], folder: DataFolder, locations: dict[str, str]
) -> dict[str, list[Piece]]:
    """Take over the data that was never loaded and that the save would destroy or put out of reach.

    It keeps its offsets, because the caller's model, which a save does not change, still has them.
    A file that must be written only for that is added to `locations`.
    """
    carried = {}
    for path, users in folder.files_of(tensors).items():
        location = read_reference(users[0]).location
        if folder.is_model(path):
            raise Fault.in_file(location, "the save would overwrite.").about(users[0], folder.model_path)
        # A cache's links are followed only while the model is one too, and it is about to be a file.
        if os.path.islink(path) and folder.model_path and os.path.islink(folder.model_path):
            locations.setdefault(path, location)
        if path in locations:
            carried[path] = _old_pieces(users, folder)
    return carried


def _borrowed_by_neighbours(folder: DataFolder, paths: Collection[str]) -> dict[str, list[Piece]]:
    """What the other models in the folder use of the files that are about to be replaced."""
    borrowed = {}
    if folder.model_path and any(map(os.path.exists, paths)):
        for path, users in tensors_of_neighbours(folder.model_path).items():
            if path in paths:
                with suppress(ExternalDataError):  # That model is broken already.
                    borrowed[path] = _old_pieces(users, folder)
    return borrowed


def _old_pieces(tensors: list[TensorProto], folder: DataFolder) -> list[Piece]:
    found = fetch(tensors, folder, mapped=True)
    return [Piece(extent.tensor, extent.start, len(data), data) for extent, data in found]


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
    namesakes = {old.tensor.name: old for old in around}
    placed = []
    end = 0
    for piece in pieces:
        if (old := namesakes.get(piece.tensor.name)) and _same_data(piece, old):
            placed.append(old._replace(tensor=piece.tensor))
            continue
        while obstacles and aligned(end, piece.size) + piece.size > obstacles[-1].offset:
            end = max(end, obstacles.pop().end)
        placed.append(piece._replace(offset=aligned(end, piece.size)))
        end = placed[-1].end
    return placed


def _same_data(new: Piece, old: Piece) -> bool:
    data, step = view_bytes(new.tensor, "raw_data"), 1 << 20
    if old.carried is None or not len(data) == new.size == old.size:
        return False
    # As bytes, which compare many times faster than views.
    return all(
        bytes(data[i : i + step]) == bytes(old.carried[i : i + step]) for i in range(0, new.size, step)
    )
