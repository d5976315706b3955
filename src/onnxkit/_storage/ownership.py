"""Whose file is it? What a save may replace, what it may add to, and what it must leave alone.

A search for the other users of a file can never be complete, so the file itself must show that it is
the model's own. The models in the folder are a second guard, and are looked at only when a file is
about to be replaced or removed.
"""

import functools
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from onnxkit._proto import ModelProto
from onnxkit._storage import system
from onnxkit._storage.diagnosis import HEAD_SIZE, identify
from onnxkit._storage.external import DataFolder, Extent, extents_by_entry
from onnxkit._storage.files import (
    BINARY,
    TEXT_FORMATS,
    choose_format,
    entry_path,
    link_chain,
    parse,
    read_file,
)
from onnxkit._storage.plan import BACKUP_SUFFIX, DRAFT_MARK
from onnxkit._storage.references import default_location, external_tensors, read_entries
from onnxkit.errors import DecodeError

MAX_PADDING = 64 << 10

_ANY_LOCATION = b"location"  # Every format spells out the key of that entry.
_SEARCHED_WHOLE = 1 << 20  # A larger file is searched only if it starts like a model.
_MOST_SEARCHES = 3  # Beyond that many data files, one search finds the users of all.

# Data files that this process wrote for a model that the caller has yet to write.
_awaiting_a_model: set[tuple[str, tuple[int, int]]] = set()


def skeleton(path: str) -> ModelProto:
    """The model in a file of any name and format, for where it keeps its data. Else an empty one."""
    with suppress(OSError):
        if os.path.isfile(path):  # A pipe cannot be read twice.
            data, by_suffix = read_file(path, mapped=True), choose_format(None, path)
            if not _is_text(data):
                formats = [BINARY] if by_suffix in TEXT_FORMATS else [by_suffix, BINARY]
            else:  # Text is slow to parse.
                formats = [by_suffix, *TEXT_FORMATS, BINARY] if re.search(_ANY_LOCATION, data) else []
            for format in dict.fromkeys(formats):
                with suppress(DecodeError):
                    return parse(ModelProto, data, format)
    return ModelProto()


def data_of(path: str, model: ModelProto) -> dict[str, list[Extent]]:
    """What the model in a file uses of each data file, by its directory entry."""
    return extents_by_entry(external_tensors(model), DataFolder.of(path))


def with_links(paths: Iterable[str]) -> set[str]:
    """Every directory entry that reading these files depends on."""
    return {entry for path in paths for entry in link_chain(path)}


def note_awaiting_a_model(paths: Iterable[str]) -> None:
    _awaiting_a_model.update((path, stamp.identity) for path in paths if (stamp := system.stamp_of(path)))


def is_awaiting_a_model(path: str) -> bool:
    stamp = system.stamp_of(path)
    return stamp is not None and (path, stamp.identity) in _awaiting_a_model


class Site:
    """The folder that a model is being saved to. Paths are directory entries in it."""

    def __init__(
        self, folder: DataFolder, inputs: Collection[str] = (), old: dict[str, list[Extent]] | None = None
    ) -> None:
        """`inputs` are the files of other models that are being read. `old` spares reading the old model."""
        self.folder = folder
        self._inputs = inputs
        self._searches: dict[bytes, dict[str, list[Extent]]] = {}
        if old is not None:
            self.old = old

    @functools.cached_property
    def old(self) -> dict[str, list[Extent]]:
        """The data of the model that is being replaced."""
        path = self.folder.model_path
        return data_of(path, skeleton(path)) if path else {}

    def is_spare(self, path: str) -> bool:
        """Whether a new file may take this name with no loss to anything but the old model."""
        if self.folder.is_model(path) or path in self._inputs:
            return False
        return not os.path.lexists(path) or (self.is_own(path) and not self.borrowed(path))

    def is_own(self, path: str) -> bool:
        """Whether a file is beside the model, and is named after it or filled by the old model."""
        if os.path.dirname(path) != self.folder.root or path in self._inputs or not os.path.isfile(path):
            return False
        if self.is_named_after_model(path):
            return not _is_something_else(path, self.old.get(path, []))
        return _fills(self.old.get(path, []), path) or system.stamp_of(path) in self._half_replaced

    @functools.cached_property
    def _half_replaced(self) -> set[system.Stamp]:
        """After a kill the old model may read drafts. Each is linked to the file it was to replace."""
        drafts = (path for path in self.old if DRAFT_MARK in path and os.path.isfile(path))
        filled = (draft for draft in drafts if _fills(self.old[draft], draft))
        names = (name for draft in filled for name in (draft, draft + BACKUP_SUFFIX))
        return set(filter(None, map(system.stamp_of, names)))

    def is_named_after_model(self, path: str) -> bool:
        """`m.onnx.data`, `m.onnx.2.data`, `m.onnx_data`, `m.onnx_data_1`."""
        if self.folder.model_path is None:
            return False
        model = default_location(entry_path(self.folder.model_path)).removesuffix(".data")
        pattern = re.escape(model) + r"(\.[0-9]+)?[._]data([._][0-9]+)?"
        return re.fullmatch(pattern, os.path.basename(path)) is not None

    def may_add_to(self, path: str) -> bool:
        """Whether a file is known to be plain data, whose users lose nothing if it grows."""
        if not os.path.exists(path) or not os.path.getsize(path) or is_awaiting_a_model(path):
            return True
        users = self.borrowed(path)
        return bool(users) and not _is_something_else(path, users)

    def borrowed(self, path: str) -> list[Extent]:
        """What the other models in the folder use of a file."""
        name = os.fsencode(os.path.basename(path))
        # Text formats may escape any other name, and where case is ignored a model may spell it otherwise.
        is_plain = re.fullmatch(rb"[\w.-]+", name) and not system.MAY_IGNORE_CASE
        is_one_of_few = name in self._searches or len(self._searches) < _MOST_SEARCHES
        clue = name if is_plain and is_one_of_few and not self._has_link_to(path) else _ANY_LOCATION
        if clue not in self._searches:
            self._searches[clue] = self._search(clue)
        return self._searches[clue].get(path, [])

    def _search(self, clue: bytes) -> dict[str, list[Extent]]:
        used: dict[str, list[Extent]] = {}
        for item in self._neighbours:
            stamp = system.stamp_of(item.path)
            if stamp and _mentions(item.path, stamp, clue):
                for path, extents in extents_by_entry(
                    external_tensors(skeleton(item.path)), self.folder
                ).items():
                    for entry in link_chain(path):
                        used.setdefault(entry, []).extend(extents)
        return used

    def _has_link_to(self, path: str) -> bool:
        return any(item.is_symlink() and path in link_chain(item.path)[1:] for item in self._neighbours)

    @functools.cached_property
    def _neighbours(self) -> list[os.DirEntry[str]]:
        """All that is in the folder but drafts, the model, and links that will lead to the new model."""
        model = self.folder.model_path and entry_path(self.folder.model_path)
        with os.scandir(self.folder.root) as items:
            others = [item for item in items if item.path != model and DRAFT_MARK not in item.name]
        return [item for item in others if not (item.is_symlink() and model in link_chain(item.path))]


@functools.lru_cache(maxsize=1 << 14)  # A program that saves often passes the same neighbours each time.
def _mentions(path: str, stamp: system.Stamp, clue: bytes) -> bool:
    """Whether a file may be a model that has the clue in a tensor's entries. Few need parsing."""
    try:
        with open(path, "rb", buffering=0) as file:
            start = file.read(_SEARCHED_WHOLE if stamp.size <= _SEARCHED_WHOLE else HEAD_SIZE)
        if stamp.size <= _SEARCHED_WHOLE:
            return clue in start
        if _is_text(start):
            is_model = re.search(rb"(?i)ir_?version|opset|graph|=>", start)
            return bool(is_model and re.search(re.escape(clue), read_file(path, mapped=True)))
    except OSError:
        return False
    locations = {read_entries(tensor).get("location", "") for tensor in external_tensors(skeleton(path))}
    return any(clue == _ANY_LOCATION or clue in os.fsencode(location) for location in locations)


def _is_text(data: bytes | memoryview) -> bool:
    return re.search(rb"[\0-\x08]", data[:HEAD_SIZE]) is None


def _is_something_else(path: str, users: list[Extent]) -> bool:
    """Whether a file has a format of its own, such as safetensors or a model, and only contains data."""
    if any(extent.start == 0 < extent.size for extent in users):
        return False
    with open(path, "rb") as file:
        head = file.read(HEAD_SIZE)
    return identify(head, "data") is not None or skeleton(path).HasField("graph")


def _fills(extents: list[Extent], path: str) -> bool:
    """Whether all the rest of a file is padding."""
    if not extents:
        return False
    data, end = read_file(path, mapped=True), 0
    for extent in sorted(extents, key=lambda extent: extent.start):
        if not _is_blank(data[end : extent.start]):
            return False
        end = max(end, extent.end)
    return len(data) - end <= MAX_PADDING and _is_blank(data[end:])


def _is_blank(data: memoryview) -> bool:
    parts = (bytes(data[start : start + MAX_PADDING]) for start in range(0, len(data), MAX_PADDING))
    return all(part == bytes(len(part)) for part in parts)
