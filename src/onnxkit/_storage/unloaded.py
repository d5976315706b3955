"""Saving a model that was loaded without its data: it must find its own weights, or none."""

import os
from contextlib import suppress

from onnxkit._proto import TensorProto
from onnxkit._storage import system
from onnxkit._storage.external import DataFolder, Extent, extents_by_entry, load_tensors
from onnxkit._storage.files import Origin, read_file, warn
from onnxkit._storage.ownership import is_awaiting_a_model
from onnxkit._storage.placing import same_bytes, spans_of
from onnxkit._storage.references import Fault, Reference, new_placeholder, set_reference
from onnxkit._wire import rows
from onnxkit._wording import counted, printable
from onnxkit.errors import ExternalDataError


def check_unloaded(
    tensors: list[TensorProto], folder: DataFolder, origin: Origin | None
) -> tuple[dict[str, list[Extent]], list[TensorProto]]:
    """What the tensors use of each file in the folder, and those that had to be loaded and marked."""
    on_disk, carried = {}, []
    for path, extents in extents_by_entry(tensors, folder).items():
        if not extents:
            continue
        tensor, location, *_ = extents[0]
        if folder.is_model(path):
            raise Fault.in_file(location, "the save would overwrite.").about(tensor, folder.model_path)
        if origin and _has_other_weights(path, extents, origin):
            fault = Fault.in_file(
                location,
                f"in {folder.root} is not the file that the model was loaded with. "
                "Load the model again, with load_external_data=True, and then save it.",
            )
            raise fault.about(tensor, folder.model_path)
        users = [extent.tensor for extent in extents]
        if folder.model_path and os.path.islink(path) and _carry_over(users, folder, origin):
            carried += users
        else:
            on_disk[path] = extents
    if folder.model_path and (missing := [path for path in on_disk if not os.path.exists(path)]):
        others = f" and {counted(len(missing) - 1, 'other file')}" if missing[1:] else ""
        warn(
            f"{folder.model_path} needs {printable(missing[0])}{others}, which it was saved without. "
            "Copy the data there, or load the model with load_external_data=True before you save it."
        )
    return on_disk, carried


def _has_other_weights(path: str, extents: list[Extent], origin: Origin) -> bool:
    """Whether a file is known to be neither the one that the model was loaded with, nor a copy."""
    location = extents[0].location
    meant, here = origin.data_files.get(location), system.stamp_of(path)
    if meant is None or here is None or here.identity == meant.identity or is_awaiting_a_model(path):
        return False
    # A tensor that the caller has pointed elsewhere means what is there now.
    as_loaded = [
        e for e in extents if tuple(rows(e.tensor.external_data, "key", "value")) in origin.references
    ]
    original = os.path.join(origin.folder, location)
    there = system.stamp_of(original)
    if not as_loaded or there is None:
        return False
    if there.identity != meant.identity:
        return True
    found, wanted = read_file(path, mapped=True), read_file(original, mapped=True)
    return not all(same_bytes(found[start:end], wanted[start:end]) for start, end in spans_of(as_loaded))


def _carry_over(tensors: list[TensorProto], folder: DataFolder, origin: Origin | None) -> bool:
    """Mark tensors that are behind a cache's link, which only a model that is a link too may follow."""
    for source in (folder, DataFolder.at_load(origin)) if origin else (folder,):
        with suppress(ExternalDataError):
            load_tensors(tensors, source, mapped=True)
            location = new_placeholder()
            for tensor in tensors:
                set_reference(tensor, Reference(location))
            return True
    return False
