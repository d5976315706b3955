"""Which files belong to which model, so that a save destroys none that another model needs."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from onnxkit._proto import ModelProto, TensorProto
from onnxkit._storage.atomic import DRAFT_MARK
from onnxkit._storage.buffers import read_file
from onnxkit._storage.encoding import BINARY, TEXT_FORMATS, choose_format
from onnxkit._storage.folder import DataFolder, entry_path
from onnxkit._storage.loading import load_model
from onnxkit._storage.references import external_tensors
from onnxkit.errors import DecodeError, ExternalDataError


def skeleton(path: str, format: str | None = None) -> ModelProto:
    """The model in a file, for where it keeps its data. It may be empty if it has no data files."""
    with suppress(OSError, DecodeError):
        # A pipe cannot be read twice.
        if os.path.isfile(path) and _may_have_data_files(path, choose_format(format, path)):
            return load_model(path, format, load_external_data=False, mmap=True)
    return ModelProto()


def _may_have_data_files(path: str, format: str) -> bool:
    """Text is slow to parse, and one with external data has the key of that entry somewhere."""
    return format not in TEXT_FORMATS or re.search(b"location", read_file(path, mapped=True)) is not None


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
