"""A tensor's `external_data` entries: which file holds its data, and where in that file.

A tensor that names a file and still holds its data is *marked*: the next save writes it there.
"""

import functools
import itertools
import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from onnxkit._proto import GraphProto, Message, ModelProto, TensorProto, require_message
from onnxkit._storage import system
from onnxkit._storage.files import Origin
from onnxkit._tensors import DATA_FIELDS, DTYPES, byte_size, data_fault, describe, raw_size
from onnxkit._wire import find_all, origin_of, present_fields, rows
from onnxkit._wording import printable, quoted
from onnxkit.errors import ExternalDataError, TensorError

SIZE_THRESHOLD = 1024
_LARGEST_FILE = 2**63 - 1
_LONGEST_STEM = 100 if os.name == "nt" else 200  # There a whole path may have only 259 characters.

# Stands for the default name until a save says what the model is called.
_PLACEHOLDER = r"unnamed-[0-9a-f]{16}\.data"

# A tensor may have any name, and its file must not replace a model or what is kept beside one.
_OTHER_FILES = (
    *(".onnx", ".ort", ".pb", ".data", ".onnx_data", ".bin", ".safetensors", ".npz", ".npy", ".pt", ".pth"),
    *(".json", ".textproto", ".onnxtxt", ".model", ".txt", ".md", ".yaml", ".yml", ".toml", ".py", ".sh"),
)


class Fault(Exception):
    """What is wrong with a tensor's external data, in words that can follow the tensor's name."""

    @classmethod
    def in_file(cls, location: str, predicate: str) -> "Fault":
        return cls(f"keeps its data in {quoted(location)}, which {predicate}")

    def about(self, tensor: TensorProto, model_path: str | None = None) -> ExternalDataError:
        sentence = f"{describe(tensor.name)} {self}"
        return ExternalDataError(f"{model_path}: {sentence}" if model_path else sentence)


class Reference(NamedTuple):
    location: str
    offset: int | None = None
    length: int | None = None


def is_external(tensor: TensorProto) -> bool:
    return bool(tensor.data_location == TensorProto.EXTERNAL)


def external_tensors(root: Message) -> list[TensorProto]:
    return [tensor for tensor in find_all(root, TensorProto, "data_location") if is_external(tensor)]


def origin_of_references(model: ModelProto) -> Origin | None:
    """The file that a model was loaded from without its data, or that its tensors were."""
    found = filter(None, map(origin_of, [model, *external_tensors(model)]))
    return next((origin for origin, _ in found if origin.data_files), None)


def holds_data(tensor: TensorProto) -> bool:
    """Whether the values are in the message. An external tensor that holds them waits to be saved."""
    filled = {field.name for field in present_fields(tensor)}.intersection(DATA_FIELDS)
    if filled == {"raw_data"}:
        # Some exporters empty the field instead of clearing it.
        return raw_size(tensor) > 0 or 0 in tensor.dims
    return bool(filled)


def drop_data(tensor: TensorProto) -> None:
    for field in DATA_FIELDS:
        tensor.ClearField(field)


def drop_reference(tensor: TensorProto) -> None:
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def mark_inline(tensor: TensorProto) -> None:
    """Drop the reference as `onnx` does, which leaves the default location set."""
    drop_reference(tensor)
    tensor.data_location = TensorProto.DEFAULT


def set_reference(tensor: TensorProto, reference: Reference) -> None:
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in reference._asdict().items():
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))


def read_entries(tensor: TensorProto) -> dict[str, str]:
    """The entries by key. Of a key that is repeated, the last counts."""
    return {os.fsdecode(key): os.fsdecode(value) for key, value in rows(tensor.external_data, "key", "value")}


def read_count(entries: dict[str, str], key: str) -> int | None:
    text = entries.get(key)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 40 and int(text) <= _LARGEST_FILE):
        raise Fault(f"has the external data {key} {quoted(text[:40])}, which must be a non-negative integer.")
    return int(text)


def read_reference(tensor: TensorProto) -> Reference:
    """The reference as it is written, once its location and numbers are well formed."""
    entries = read_entries(tensor)
    location = entries.get("location")
    if not location:
        raise Fault("is marked as external, but names no location.")
    check_location(location)
    return Reference(location, read_count(entries, "offset"), read_count(entries, "length"))


@functools.lru_cache(maxsize=16)  # Thousands of tensors name the same file.
def check_location(location: str) -> None:
    """Refuse what is not a file below the model's folder, on any platform that the model may reach."""
    portable = location.replace("\\", "/")
    parts = posixpath.normpath(portable).split("/")
    if portable.startswith("/") or (portable[0].isalpha() and portable[1:3] == ":/"):
        raise Fault.in_file(location, "is an absolute path. It must be relative to the model's folder.")
    if ".." in parts or posixpath.normpath(location).startswith("../"):
        raise Fault.in_file(location, "is outside the model's folder.")
    # Windows trims dots and spaces from the end of each part.
    if "\0" in location or not all(part.strip(". ") for part in (*parts, portable.rpartition("/")[2])):
        raise Fault.in_file(location, "is not the name of a file.")
    # Exporters on Linux name files `onnx::MatMul_1`, so the rest is refused only where it does harm.
    for part in parts:
        if fault := system.name_fault(part):
            raise Fault.in_file(location, f"{fault}.")


def needed_length(tensor: TensorProto, reference: Reference) -> int | None:
    """How many bytes to read. `None`, for an element type of a newer ONNX, is the rest of the file."""
    if tensor.data_type == TensorProto.STRING:
        raise Fault("holds strings, which cannot be stored externally.")
    if tensor.data_type not in DTYPES:
        return reference.length
    try:
        needed = byte_size(tensor)
    except TensorError:
        raise Fault(f"{data_fault(tensor)}.") from None
    length = needed if reference.length is None else reference.length
    if length < needed:
        raise Fault(f"has {length:,} bytes of external data, too small for the {needed:,} of its shape.")
    if (reference.offset or 0) + length > _LARGEST_FILE:
        raise Fault("has external data that would end beyond the largest possible file.")
    return length


def default_location(model_path: str, number: int = 1) -> str:
    name = printable(os.path.basename(model_path)).replace("\\", "_")
    return f"{name}.data" if number == 1 else f"{name}.{number}.data"


def new_placeholder() -> str:
    return f"unnamed-{os.urandom(8).hex()}.data"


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
    location = os.fsdecode(location) if location else new_placeholder()
    if all_tensors_to_one_file:
        try:
            check_location(location)
        except Fault as fault:
            raise ExternalDataError(f"The location is not allowed: the model {fault}") from None
    unloaded = (tensor for tensor in external_tensors(model) if not holds_data(tensor))
    taken = {read_entries(tensor).get("location", "").casefold() for tensor in unloaded}
    names: dict[str, Iterator[str]] = {}
    for tensor, size in movable_tensors(model, attributes=convert_attribute):
        if size < size_threshold:
            continue
        if not all_tensors_to_one_file:
            candidates = names.setdefault(file_stem(tensor), file_names(tensor))
            location = next(name for name in candidates if name.casefold() not in taken)
            taken.add(location.casefold())
        set_reference(tensor, Reference(location))


def movable_tensors(model: ModelProto, *, attributes: bool) -> Iterator[tuple[TensorProto, int]]:
    """The tensors whose data is in memory and could be in a file, each with its size there."""
    for tensor in find_all(model, TensorProto) if attributes else _initializers(model):
        if tensor.data_type == TensorProto.STRING or not holds_data(tensor):
            continue
        if raw_size(tensor) or not data_fault(tensor):
            yield tensor, stored_size(tensor)


def _initializers(root: Message) -> Iterator[TensorProto]:
    """The dense initializers, and both halves of the sparse ones, of every graph."""
    for graph in find_all(root, GraphProto):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)


def stored_size(tensor: TensorProto) -> int:
    return raw_size(tensor) or byte_size(tensor)


def file_names(tensor: TensorProto) -> Iterator[str]:
    """Safe names for a file of the tensor's own: `name`, `name_1` and so on."""
    stem = file_stem(tensor)
    if stem and not stem.lower().endswith(_OTHER_FILES):
        yield stem
    yield from (f"{stem}_{number}" for number in itertools.count(1))


def file_stem(tensor: TensorProto) -> str:
    stem = re.sub(r"[^\w.-]", "_", os.fsdecode(tensor.name), flags=re.ASCII)[:_LONGEST_STEM].strip(".")
    return f"_{stem}" if system.is_windows_device(stem) else stem
