"""Finding, checking and reading the data of external tensors."""

import copy
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onnxkit._proto import ModelProto, TensorProto, require_message
from onnxkit._storage.buffers import read_file, read_range
from onnxkit._storage.diagnosis import HEAD_SIZE, identify
from onnxkit._storage.encoding import StrPath
from onnxkit._storage.folder import DataFolder
from onnxkit._storage.references import (
    Fault,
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
from onnxkit._wire import adopt_bytes

_SMALL_GAP = 64 << 10  # Reading through it costs less than starting another buffer.
_ARRAY_ALIGNMENT = 64


class Extent(NamedTuple):
    """The bytes of a data file that belong to one tensor."""

    tensor: TensorProto
    location: str
    start: int
    end: int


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
    for path, extents in _locate(tensors, folder).items():
        if mapped:
            data = read_file(path, mapped=True)
            yield from ((extent, data[extent.start : extent.end]) for extent in extents)
            continue
        with open(path, "rb", buffering=0) as file:
            for start, end, run in _runs(extents):
                data = read_range(file.fileno(), start, end - start, path)
                yield from ((extent, data[extent.start - start : extent.end - start]) for extent in run)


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


def _locate(tensors: Iterable[TensorProto], folder: DataFolder) -> dict[str, list[Extent]]:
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
    location, start = reference.location, reference.offset or 0
    if location not in known_paths:
        known_paths[location] = folder.readable(location)
    path = known_paths[location]
    length = needed_length(tensor, reference)
    end = max(start, os.path.getsize(path)) if length is None else start + length
    return path, Extent(tensor, location, start, end)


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
