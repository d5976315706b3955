"""Finding, checking and reading the data of external tensors."""

import copy
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from onnxkit._proto import ModelProto, TensorProto, require_message
from onnxkit._storage import system
from onnxkit._storage.diagnosis import HEAD_SIZE, identify
from onnxkit._storage.files import Origin, StrPath, entry_path, link_chain, read_file
from onnxkit._storage.references import (
    Fault,
    Reference,
    drop_data,
    drop_reference,
    external_tensors,
    holds_data,
    is_external,
    mark_inline,
    needed_length,
    read_reference,
)
from onnxkit._tensors import Array, to_array
from onnxkit._wire import adopt_bytes, with_origin
from onnxkit.errors import FileChangedError

_SMALL_GAP = 64 << 10  # Reading through it costs less than starting another buffer.
_ARRAY_ALIGNMENT = 64
_SHARED_STORE_MARK = ".huggingface-shared-blobs"


class DataFolder:
    """Turns the well-formed locations of one model into paths."""

    def __init__(self, base_dir: str, model_path: str | None = None) -> None:
        self.root = system.real_path(base_dir)
        self.model_path = model_path
        self._model_links = link_chain(model_path) if model_path else []
        self._entries: dict[str, str] = {}
        self._new_entries: dict[str, str] = {}

    @classmethod
    def of(cls, model_path: str) -> "DataFolder":
        return cls(os.path.dirname(model_path), model_path)

    @classmethod
    def at_load(cls, origin: Origin) -> "DataFolder":
        """The folder of a model that was loaded, whose own link a save may since have replaced."""
        folder = cls.of(origin.links[0])
        folder._model_links = origin.links
        return folder

    def entry(self, location: str) -> str:
        """The directory entry that a location names, whether or not it exists."""
        if location not in self._entries:
            path = entry_path(os.path.join(self.root, os.path.normpath(location)))
            if system.MAY_IGNORE_CASE and not os.path.lexists(path):
                # Two spellings of a new name must not be written one over the other.
                path = self._new_entries.setdefault(path.casefold(), path)
            self._entries[location] = path
        return self._entries[location]

    def readable(self, location: str) -> str:
        """The regular file that holds a location's data."""
        path = self._contained(location)
        if os.path.islink(path):
            links = link_chain(path)
            if not self._is_cached_with_model(links):
                raise Fault.in_file(location, "is a symbolic link. Put the file itself beside the model.")
            path = links[-1]
        try:
            mode = os.stat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            raise Fault.in_file(location, f"is missing from {self.root}.") from None
        except OSError as error:
            raise Fault.in_file(location, f"cannot be opened: {error.strerror}.") from None
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe, socket or device"
            raise Fault.in_file(location, f"is {kind}, not a regular file.")
        return path

    def writable(self, location: str) -> str:
        """The entry that a new data file takes the place of. A cache's link is replaced, not followed."""
        path = self._contained(location)
        if self.is_model(path):
            raise Fault.in_file(location, "is the model's own file.")
        if os.path.lexists(path):
            self.readable(location)
        elif not os.path.isdir(os.path.dirname(path)):
            raise Fault.in_file(location, f"needs the folder {os.path.dirname(path)}, and there is none.")
        return path

    def is_model(self, entry: str) -> bool:
        # Many file systems take names that differ in case for the same.
        return any(entry.casefold() == own.casefold() for own in self._model_links[:1])

    def _contained(self, location: str) -> str:
        path = self.entry(location)
        if not system.is_inside(path, self.root):
            raise Fault.in_file(location, "leads through a link to a place outside the model's folder.")
        return path

    def _is_cached_with_model(self, links: list[str]) -> bool:
        """Whether the model is a link too, to the same folder of blobs, as in the Hugging Face cache."""
        blobs = _blob_folder(links)
        if self.model_path is not None:
            models = [self._model_links]
        elif os.path.basename(blobs) == "blobs":
            # With only a folder to go by, any model in it will do, but only in that cache's layout.
            names = (name for name in os.listdir(self.root) if name.lower().endswith(".onnx"))
            models = [link_chain(os.path.join(self.root, name)) for name in names]
        else:
            return False
        return any(len(model) > 1 and _blob_folder(model) == blobs for model in models)


def _blob_folder(links: list[str]) -> str:
    """The folder that a link leads to. A blob that its cache shares counts as its repository's.

    Such a blob, `CACHE/REPOSITORY/blobs/ETAG`, is itself a link, to `CACHE/blobs/XX/HASH`.
    """
    folder = os.path.dirname(links[-1])
    if len(links) > 2:
        store, blobs = os.path.dirname(folder), os.path.dirname(links[-2])
        cache = os.path.dirname(os.path.dirname(blobs))
        is_marked = os.path.isfile(os.path.join(store, _SHARED_STORE_MARK))
        if is_marked and os.path.basename(blobs) == "blobs" and store == os.path.join(cache, "blobs"):
            return blobs
    return folder


class Extent(NamedTuple):
    """The bytes of a data file that belong to one tensor."""

    tensor: TensorProto
    location: str
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def load_external_data_for_model(model: ModelProto, base_dir: StrPath) -> None:
    """Bring the data of every external tensor into the model, from the files below `base_dir`."""
    require_message(model, ModelProto)
    load_tensors(external_tensors(model), DataFolder(os.fsdecode(base_dir)))


def load_tensors(tensors: list[TensorProto], folder: DataFolder, *, mapped: bool = False) -> None:
    """Make external tensors inline: all of them, or none if any data is missing."""
    for extent, data in list(fetch(tensors, folder, mapped=mapped)):
        tensor = extent.tensor
        drop_data(tensor)
        adopt_bytes(tensor, "raw_data", data)
        mark_inline(tensor)


def read_array(tensor: TensorProto, base_dir: StrPath = "", *, model_path: StrPath | None = None) -> Array:
    """A tensor's values, wherever they are. External data is below `base_dir`, or beside `model_path`."""
    if not is_external(tensor):
        return to_array(tensor)
    inline = copy.copy(tensor)
    if holds_data(tensor):
        drop_reference(inline)
    elif model_path is None:
        load_tensors([inline], DataFolder(os.fsdecode(base_dir)))
    else:
        load_tensors([inline], DataFolder.of(os.fsdecode(model_path)))
    return to_array(inline)


def external_fault(tensor: TensorProto, model_path: StrPath | None) -> str | None:
    """What is wrong with an external tensor's data, to follow its name. No weights are read.

    With no `model_path`, only the tensor's entries are judged, and no file is touched.
    """
    try:
        if model_path is None:
            needed_length(tensor, read_reference(tensor))
        else:
            path, extent = _find(tensor, DataFolder.of(os.fsdecode(model_path)), {})
            _check_file(path, [extent])
    except Fault as fault:
        return str(fault)
    return None


def fetch(
    tensors: Iterable[TensorProto], folder: DataFolder, *, mapped: bool
) -> Iterator[tuple[Extent, memoryview]]:
    """The data of each tensor. Every file is checked before any is read, and one is open at a time."""
    for path, extents in require_data(tensors, folder).items():
        if mapped:
            data = read_file(path, mapped=True)
            yield from ((extent, data[extent.start : extent.end]) for extent in extents)
            continue
        with open(path, "rb", buffering=0) as file:
            stamp = system.stamp_of(file.fileno())
            if stamp is None:
                raise FileChangedError(f"{path} was replaced while it was being read.")
            origin = Origin(path, stamp)
            for start, end, run in _runs(extents):
                data = with_origin(system.read_range(file.fileno(), start, end - start, path), origin, start)
                yield from ((extent, data[extent.start - start : extent.end - start]) for extent in run)
        origin.require_unchanged()


def extents_by_entry(tensors: Iterable[TensorProto], folder: DataFolder) -> dict[str, list[Extent]]:
    """What tensors say they use of each directory entry, less those that say nothing sensible."""
    extents: dict[str, list[Extent]] = {}
    for tensor in tensors:
        with suppress(Fault):
            reference = read_reference(tensor)
            path = folder.entry(reference.location)
            users = extents.setdefault(path, [])
            users.append(_extent(tensor, reference, path))
    return extents


def _runs(extents: list[Extent]) -> Iterator[tuple[int, int, list[Extent]]]:
    """Join neighbours, since one large read is the fastest, and skip what other models use of the file."""
    run: list[Extent] = []
    start = end = 0
    for extent in sorted(extents, key=lambda extent: extent.start):
        if run and extent.start > end + _SMALL_GAP:
            yield start, end, run
            run = []
        if not run:
            start = extent.start - extent.start % _ARRAY_ALIGNMENT
        run.append(extent)
        end = max(end, extent.end)
    yield start, end, run


def require_data(tensors: Iterable[TensorProto], folder: DataFolder) -> dict[str, list[Extent]]:
    """Where the tensors are, by the file that is really read, once all of their data is there."""
    paths: dict[str, str] = {}
    files: dict[str, list[Extent]] = {}
    try:
        for tensor in tensors:
            path, extent = _find(tensor, folder, paths)
            files.setdefault(path, []).append(extent)
        for path, extents in files.items():
            tensor = _last(extents).tensor
            _check_file(path, extents)
    except Fault as fault:
        raise fault.about(tensor, folder.model_path) from None
    return files


def _find(tensor: TensorProto, folder: DataFolder, known_paths: dict[str, str]) -> tuple[str, Extent]:
    reference = read_reference(tensor)
    if reference.location not in known_paths:
        known_paths[reference.location] = folder.readable(reference.location)
    path = known_paths[reference.location]
    return path, _extent(tensor, reference, path)


def _extent(tensor: TensorProto, reference: Reference, path: str) -> Extent:
    start, length = reference.offset or 0, needed_length(tensor, reference)
    if length is None:
        stamp = system.stamp_of(path)
        length = max(stamp.size - start, 0) if stamp else 0
    return Extent(tensor, reference.location, start, start + length)


def _last(extents: list[Extent]) -> Extent:
    return max(extents, key=lambda extent: extent.end)


def _check_file(path: str, extents: list[Extent]) -> None:
    last = _last(extents)
    size = os.path.getsize(path)
    if size == last.end:
        return
    # A web page may well be longer than the weights. But data may also sit inside an archive or a
    # safetensors file on purpose, and then no tensor starts at the signature.
    if size < last.end or any(extent.start == 0 for extent in extents):
        with open(path, "rb") as file:
            fault = identify(file.read(HEAD_SIZE), "the weights")
        if fault:
            raise Fault.in_file(last.location, fault)
    if size < last.end:
        needs = f"the tensor needs {last.end - last.start:,} bytes at offset {last.start:,}"
        state = f"is truncated: {needs}, and the file has {size:,}." if size else f"is empty: {needs}."
        raise Fault.in_file(last.location, state)
