"""Saving a model together with its data files."""

import os
from collections.abc import Callable

from onnxkit._proto import ModelProto, TensorProto, require_message
from onnxkit._storage.atomic import Drafts, rename
from onnxkit._storage.data_files import MAX_PADDING, DataFile, plan_files
from onnxkit._storage.encoding import StrPath
from onnxkit._storage.folder import DataFolder
from onnxkit._storage.marking import stored_size
from onnxkit._storage.notices import warn
from onnxkit._storage.output import write_chunks
from onnxkit._storage.references import (
    Fault,
    Reference,
    external_tensors,
    holds_data,
    read_reference,
    set_reference,
)
from onnxkit._storage.switchover import needs_bridge, switch
from onnxkit._tensors import byte_chunks
from onnxkit._wire import Encoding
from onnxkit._wording import counted, printable


def save_with_data(model: ModelProto, path: str, encode: Callable[[ModelProto], Encoding]) -> None:
    """Save a model that has external tensors. It must be a copy, because the marked ones lose their data."""
    folder = DataFolder.of(path)
    os.stat(os.path.dirname(path) or ".")  # A missing folder is no fault of a tensor's.
    tensors = external_tensors(model)
    files = plan_files(tensors, folder)
    _warn_of_missing_data(tensors, folder, files)

    with Drafts(path, durable=any(map(os.path.lexists, [path, *files]))) as drafts:

        def draft_model(paths: dict[str, str] | None = None) -> str:
            for target, data_file in files.items():
                location = os.path.relpath(paths[target], folder.root) if paths else data_file.location
                data_file.point_tensors_at(location)
            chunks = encode(model)
            with drafts.create(path, chunks.nbytes) as file:
                write_chunks(file, chunks)
            return str(file.name)

        data = _draft_data(drafts, files)
        bridge = draft_model(data) if needs_bridge(path, list(files)) else None
        switch(drafts, draft_model(), data, bridge)
        drafts.sweep(folder.files_of(tensors))


def write_external_data_tensors(model: ModelProto, filepath: StrPath) -> ModelProto:
    """Write the data of the marked tensors to files in the folder `filepath`, and drop it from the model."""
    require_message(model, ModelProto)
    write_data(model, DataFolder(os.fsdecode(filepath)))
    return model


def write_data(model: ModelProto, folder: DataFolder) -> None:
    """Replace the data files alone, for a caller that writes the model itself."""
    files = plan_files(external_tensors(model), folder)
    if not files:
        return
    with Drafts(next(iter(files)), durable=any(map(os.path.lexists, files))) as drafts:
        for target, draft in _draft_data(drafts, files).items():
            rename(draft, target)
    for data_file in files.values():
        data_file.point_tensors_at(data_file.location)


def append_tensor(tensor: TensorProto, folder: DataFolder) -> None:
    """Add one marked tensor to the end of its file, and record where it went."""
    try:
        location, offset, _ = read_reference(tensor)
        path = folder.writable(location)
        if not holds_data(tensor):
            raise Fault("holds no data to write.")
        if os.path.islink(path):
            raise Fault.in_file(location, "is a symbolic link, and nothing is written through one.")
        end = os.path.getsize(path) if os.path.exists(path) else 0
        offset = end if offset is None else offset
        if not end <= offset <= end + MAX_PADDING:
            raise Fault(
                f"has the offset {offset:,}, which must be between {end:,} and {end + MAX_PADDING:,}."
            )
    except Fault as fault:
        raise fault.about(tensor) from None
    with open(path, "ab", buffering=0) as file:
        try:
            file.truncate(offset)
            write_chunks(file, byte_chunks(tensor))
        except BaseException:
            file.truncate(end)
            raise
    set_reference(tensor, Reference(location, offset, stored_size(tensor)))


def _draft_data(drafts: Drafts, files: dict[str, DataFile]) -> dict[str, str]:
    names = {}
    for target, data_file in files.items():
        with drafts.create(target, data_file.size) as file:
            data_file.write(file)
        names[target] = str(file.name)
    return names


def _warn_of_missing_data(tensors: list[TensorProto], folder: DataFolder, files: dict[str, DataFile]) -> None:
    on_disk = folder.files_of(tensor for tensor in tensors if not holds_data(tensor))
    missing = [path for path in on_disk if path not in files and not os.path.exists(path)]
    if missing:
        others = f" and {counted(len(missing) - 1, 'other file')}" if missing[1:] else ""
        warn(
            f"{folder.model_path} needs {printable(missing[0])}{others}, which it was saved without. "
            "Copy the data there, or load the model with load_external_data=True before you save it."
        )
