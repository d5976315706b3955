"""Which files belong to which model, so that a command destroys none that another model needs."""

import os
from collections.abc import Iterable
from contextlib import suppress

from onnxkit._proto import ModelProto
from onnxkit._storage.data_files import referenced_files
from onnxkit._storage.encoding import BINARY
from onnxkit._storage.folder import DataFolder, entry_path
from onnxkit._storage.loading import load_model
from onnxkit._storage.references import external_tensors
from onnxkit.errors import DecodeError, ExternalDataError


def skeleton(path: str, format: str | None = None) -> ModelProto:
    """The model in a file, without its external data. It is empty if the file gives none."""
    with suppress(OSError, DecodeError):
        if os.path.isfile(path):  # A pipe cannot be read twice.
            return load_model(path, format, load_external_data=False, mmap=True)
    return ModelProto()


def names_of(path: str) -> set[str]:
    """The entry of a file, and that of the file behind it if it is a link."""
    return {entry_path(path), os.path.realpath(path)}


def data_files_of(path: str, model: ModelProto) -> set[str]:
    return set(referenced_files(external_tensors(model), DataFolder.of(path)))


def with_link_targets(paths: Iterable[str]) -> set[str]:
    return {name for path in paths for name in names_of(path)}


def used_by_neighbours(target: str) -> set[str]:
    """The data files of the other binary models in a folder, backups such as `model.onnx.bak` included."""
    own = entry_path(target)
    used: set[str] = set()
    for item in os.scandir(os.path.dirname(own)):
        name = item.name.lower()
        could_be_model = (".onnx" in name or name.endswith(".pb")) and ".saving-" not in name
        if could_be_model and own not in names_of(item.path):
            used |= data_files_of(item.path, skeleton(item.path, BINARY))
    return used


def refuse_overwriting(target: str, inputs: Iterable[str]) -> None:
    if entry_path(target) in with_link_targets(inputs):
        raise ExternalDataError(f"{target} is one of the files that are being read. Choose another output.")
