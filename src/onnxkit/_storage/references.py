"""A tensor's `external_data` entries: which file holds its data, and where in that file."""

import functools
import os
from typing import NamedTuple

from onnxkit._proto import Message, TensorProto
from onnxkit._tensors import DATA_FIELDS, DTYPES, byte_size, data_fault, describe, raw_size
from onnxkit._wire import find_all, present_fields, rows
from onnxkit._wording import quoted
from onnxkit.errors import ExternalDataError, TensorError

_LARGEST_FILE = 2**63 - 1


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
    parts = os.path.normpath(portable).split("/")
    if portable.startswith("/") or (portable[0].isalpha() and portable[1:3] == ":/"):
        raise Fault.in_file(location, "is an absolute path. It must be relative to the model's folder.")
    if ".." in parts or os.path.normpath(location).startswith("../"):
        raise Fault.in_file(location, "is outside the model's folder.")
    # Windows trims dots and spaces from the end of each part.
    if "\0" in location or not all(part.strip(". ") for part in (*parts, portable.rpartition("/")[2])):
        raise Fault.in_file(location, "is not the name of a file.")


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
