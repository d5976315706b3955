"""Choosing the tensors that go to data files. A marked tensor names its file and still holds its data."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from onnxkit._proto import GraphProto, Message, ModelProto, TensorProto, require_message
from onnxkit._storage.references import (
    Fault,
    Reference,
    check_location,
    external_tensors,
    holds_data,
    read_entries,
    set_reference,
)
from onnxkit._tensors import byte_size, data_fault, raw_size
from onnxkit._wire import find_all
from onnxkit._wording import printable
from onnxkit.errors import ExternalDataError

SIZE_THRESHOLD = 1024

# Stands for the default name until a save says what the model is called.
_PLACEHOLDER = r"unnamed-[0-9a-f]{16}\.data"

# A tensor may have any name, and its file must not replace a model or what is kept beside one.
_OTHER_FILES = (
    *(".onnx", ".ort", ".pb", ".data", ".onnx_data", ".bin", ".safetensors", ".npz", ".npy", ".pt", ".pth"),
    *(".json", ".textproto", ".onnxtxt", ".model", ".txt", ".md", ".yaml", ".yml", ".toml", ".py", ".sh"),
)


def default_location(model_path: str, number: int = 1) -> str:
    name = printable(os.path.basename(model_path)).replace("\\", "_")
    return f"{name}.data" if number == 1 else f"{name}.{number}.data"


def is_placeholder(location: str) -> bool:
    return re.fullmatch(_PLACEHOLDER, location) is not None


def convert_model_to_external_data(
    model: ModelProto,
    all_tensors_to_one_file: bool = True,
    location: str | None = None,
    size_threshold: int = SIZE_THRESHOLD,
    convert_attribute: bool = False,
) -> None:
    """Mark tensors, in place, so that the next `save` writes their data to files beside the model.

    Args:
        model: The model. It keeps its data in memory, and no file is touched.
        all_tensors_to_one_file: If false, each tensor gets a file that is named after it.
        location: The one file's path from the model's folder. By default, the model's name plus `.data`.
        size_threshold: Tensors of fewer bytes stay in the model.
        convert_attribute: Whether the tensors in nodes' attributes go too.
    """
    require_message(model, ModelProto)
    location = os.fsdecode(location) if location else f"unnamed-{os.urandom(8).hex()}.data"
    if all_tensors_to_one_file:
        try:
            check_location(location)
        except Fault as fault:
            raise ExternalDataError(f"The location is not allowed: the model {fault}") from None
    names = _FileNames(model)
    for tensor, size in movable_tensors(model, attributes=convert_attribute):
        if size >= size_threshold:
            set_reference(tensor, Reference(location if all_tensors_to_one_file else names.take(tensor)))


def movable_tensors(model: ModelProto, *, attributes: bool) -> Iterator[tuple[TensorProto, int]]:
    """The tensors whose data is in memory and could be in a file, each with its size there."""
    for tensor in find_all(model, TensorProto) if attributes else initializers(model):
        if tensor.data_type == TensorProto.STRING or not holds_data(tensor):
            continue
        if raw_size(tensor) or not data_fault(tensor):
            yield tensor, stored_size(tensor)


def initializers(root: Message) -> Iterator[TensorProto]:
    """The dense initializers, and both halves of the sparse ones, of every graph."""
    for graph in find_all(root, GraphProto):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)


def stored_size(tensor: TensorProto) -> int:
    return raw_size(tensor) or byte_size(tensor)


class _FileNames:
    """A safe and distinct file name for each tensor of a model."""

    def __init__(self, model: ModelProto) -> None:
        waiting = (tensor for tensor in external_tensors(model) if not holds_data(tensor))
        self._taken = {read_entries(tensor).get("location", "").casefold() for tensor in waiting}
        self._repeats: Counter[str] = Counter()

    def take(self, tensor: TensorProto) -> str:
        stem = name = re.sub(r"[^\w.-]", "_", os.fsdecode(tensor.name), flags=re.ASCII)[:200].strip(".")
        while not name or name.casefold() in self._taken or name.lower().endswith(_OTHER_FILES):
            self._repeats[stem] += 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name.casefold())
        return name
