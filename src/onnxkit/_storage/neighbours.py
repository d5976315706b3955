"""Which files belong to which model, so that a save destroys none that another model needs."""

import os
from collections.abc import Iterable
from contextlib import suppress

from onnxkit._proto import ModelProto, TensorProto
from onnxkit._storage.atomic import DRAFT_MARK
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
    return set(DataFolder.of(path).files_of(external_tensors(model)))


def with_link_targets(paths: Iterable[str]) -> set[str]:
    return {name for path in paths for name in names_of(path)}


def tensors_of_neighbours(target: str) -> dict[str, list[TensorProto]]:
    """The external tensors of the other binary models in a folder, by file. `model.onnx.bak` counts."""
    own, folder = entry_path(target), DataFolder.of(target)
    tensors: list[TensorProto] = []
    with suppress(OSError):
        for item in os.scandir(folder.root):
            name = item.name.lower()
            could_be_model = (".onnx" in name or name.endswith(".pb")) and not name.endswith("data")
            if could_be_model and DRAFT_MARK not in name and own not in names_of(item.path):
                tensors += external_tensors(skeleton(item.path, BINARY))
    return folder.files_of(tensors)


def refuse_overwriting(target: str, inputs: Iterable[str]) -> None:
    if entry_path(target) in with_link_targets(inputs):
        raise ExternalDataError(f"{target} is one of the files that are being read. Choose another output.")
