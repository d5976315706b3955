"""A tensor's data as it is laid out in a file, in pieces that need little memory."""

import copy
from collections.abc import Iterator

from onnxkit._proto import TensorProto
from onnxkit._storage.references import drop_reference
from onnxkit._tensors import data_fault, element_count, element_type, tensor_bytes
from onnxkit._wire import adopt_numbers, iter_numbers, view_bytes

_STEP = 1 << 18  # Elements at a time. Every packed type fills whole bytes in it.


def data_chunks(tensor: TensorProto) -> Iterator[memoryview]:
    """The data that a tensor holds, in the layout of `raw_data`. It may be marked as external."""
    if raw := view_bytes(tensor, "raw_data"):
        yield raw
        return
    tensor = copy.copy(tensor)
    drop_reference(tensor)
    element, remaining = element_type(tensor.data_type), element_count(tensor)
    entries = getattr(tensor, element.field)
    if len(entries) <= _STEP or element.kind == "string" or data_fault(tensor):
        yield tensor_bytes(tensor)  # It raises the error for the last two.
        return
    # Decoded entries take up to eight times the room of their varints.
    for numbers in iter_numbers(entries, element.entry_count(_STEP)):
        part = TensorProto(data_type=element.code, dims=[min(_STEP, remaining)])
        adopt_numbers(getattr(part, element.field), numbers)
        yield tensor_bytes(part)
        remaining -= _STEP
