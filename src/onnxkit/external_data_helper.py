"""Tensors whose data is in files beside the model, as in `onnx.external_data_helper`.

`load` and `save` do all of this for a whole model. These functions change their arguments in place.
"""

import os
import warnings

from onnxkit._proto import ModelProto, TensorProto, require_message
from onnxkit._storage import StrPath, references
from onnxkit._storage.external import DataFolder, load_external_data_for_model, load_tensors
from onnxkit._storage.references import convert_model_to_external_data
from onnxkit._storage.saving import append_tensor, write_external_data_tensors
from onnxkit._tensors import describe
from onnxkit._wording import counted, quoted
from onnxkit.errors import ExternalDataError

__all__ = [
    "ExternalDataInfo",
    "convert_model_from_external_data",
    "convert_model_to_external_data",
    "load_external_data_for_model",
    "load_external_data_for_tensor",
    "remove_external_data_field",
    "save_external_data",
    "set_external_data",
    "uses_external_data",
    "write_external_data_tensors",
]

_KEYS = ("location", "offset", "length", "checksum", "basepath")


class ExternalDataInfo:
    """A tensor's `external_data` entries, as attributes. Unknown keys get a warning."""

    def __init__(self, tensor: TensorProto) -> None:
        require_message(tensor, TensorProto)
        entries = references.read_entries(tensor)
        self.location = entries.get("location", "")
        try:
            self.offset = references.read_count(entries, "offset")
            self.length = references.read_count(entries, "length")
        except references.Fault as fault:
            raise fault.about(tensor) from None
        self.checksum = entries.get("checksum")
        self.basepath = entries.get("basepath", "")
        if unknown := [quoted(key[:100]) for key in entries if key not in _KEYS]:
            count = counted(len(unknown), "unknown external data key")
            warnings.warn(f"{describe(tensor.name)} has {count}: {', '.join(unknown[:10])}.", stacklevel=2)


def uses_external_data(tensor: TensorProto) -> bool:
    """Whether the tensor's data is in a file, or is marked to go to one."""
    return references.is_external(tensor)


def set_external_data(
    tensor: TensorProto,
    location: str,
    offset: int | None = None,
    length: int | None = None,
    checksum: str | None = None,
    basepath: str | None = None,
) -> None:
    """Mark a tensor that holds its data, so that the next `save` writes the data to `location`."""
    require_message(tensor, TensorProto)
    if not (tensor.HasField("raw_data") or references.holds_data(tensor)):
        raise ExternalDataError(f"{describe(tensor.name)} holds no data that could go to a file.")
    offset, length = (None if count is None else int(count) for count in (offset, length))
    references.set_reference(tensor, references.Reference(location, offset, length))
    for key, value in (("checksum", checksum), ("basepath", basepath)):
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))


def remove_external_data_field(tensor: TensorProto, field_key: str) -> None:
    """Remove the `external_data` entries that have this key."""
    for index in reversed(range(len(tensor.external_data))):
        if tensor.external_data[index].key == field_key:
            del tensor.external_data[index]


def convert_model_from_external_data(model: ModelProto) -> None:
    """Unmark every tensor, so that the next `save` keeps all data inline. The data must be loaded."""
    require_message(model, ModelProto)
    tensors = references.external_tensors(model)
    for tensor in tensors:
        if not references.holds_data(tensor):
            raise ExternalDataError(f"{describe(tensor.name)} is in a data file. Load its data first.")
    for tensor in tensors:
        references.mark_inline(tensor)


def load_external_data_for_tensor(tensor: TensorProto, base_dir: StrPath) -> None:
    """Bring one tensor's data into `raw_data`, from its file below `base_dir`."""
    require_message(tensor, TensorProto)
    load_tensors([tensor], DataFolder(os.fsdecode(base_dir)))


def save_external_data(tensor: TensorProto, base_path: StrPath) -> None:
    """Add a marked tensor's data to the end of its file below `base_path`, and record its offset there."""
    require_message(tensor, TensorProto)
    append_tensor(tensor, base_path)
