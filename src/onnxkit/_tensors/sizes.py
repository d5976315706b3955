"""How much data a tensor's type and dimensions call for, and whether it has that much.

A fault is a phrase that follows the tensor's name: `has the negative dimension -1`.
"""

from collections.abc import Iterable

from onnxkit._proto import TensorProto, describe_class
from onnxkit._tensors.dtypes import DATA_FIELDS, DTYPES, ElementType, ElementTypeError
from onnxkit._wire import bytes_length, present_fields
from onnxkit._wording import counted, quoted
from onnxkit.errors import TensorError

_MAX_ELEMENTS = 2**63 - 1


class _Fault(Exception):
    """A fault whose subject is not yet named."""


def describe(name: str) -> str:
    """How a sentence about a tensor begins."""
    return f"Tensor {quoted(name)}" if name else "An unnamed tensor"


def count_of(dims: Iterable[int], name: str) -> int:
    """The product of the dimensions of the tensor called `name`, checked."""
    try:
        return _product(dims)
    except _Fault as fault:
        raise TensorError(f"{describe(name)} {fault}.") from None


def element_count(tensor: TensorProto) -> int:
    """The number of elements that the tensor is to hold: for a segment, those of its range."""
    try:
        return _held_count(tensor)
    except _Fault as fault:
        raise TensorError(f"{describe(tensor.name)} {fault}.") from None


def byte_size(tensor: TensorProto) -> int:
    """The size of the data in the layout of `raw_data`, wherever it is kept.

    Strings, and the types of a newer ONNX, have no known width, so what they hold is measured.
    """
    element = DTYPES.get(tensor.data_type)
    if element is None:
        return raw_size(tensor)
    if element.kind == "string":
        return sum(map(len, tensor.string_data))
    return element.byte_size(element_count(tensor))


def raw_size(tensor: TensorProto) -> int:
    """The length of `raw_data`, which is neither read nor computed."""
    return bytes_length(tensor, "raw_data")


def type_of(tensor: TensorProto) -> ElementType:
    """The tensor's element type, which must be a known one."""
    try:
        return DTYPES[tensor.data_type]
    except KeyError:
        raise ElementTypeError(f"{describe(tensor.name)} {_type_fault(tensor)}.") from None


def data_fault(tensor: TensorProto) -> str | None:
    """What is wrong with a tensor's type, dimensions or amount of data. Reads no weights.

    The data file of an external tensor is not looked at.
    """
    element = DTYPES.get(tensor.data_type)
    if element is None:
        return _type_fault(tensor)
    try:
        count = _held_count(tensor)
    except _Fault as fault:
        return str(fault)

    raw = raw_size(tensor)
    filled = [field.name for field in present_fields(tensor) if field.name in DATA_FIELDS]
    if not raw and "raw_data" in filled:
        filled.remove("raw_data")
    if tensor.data_location == TensorProto.EXTERNAL:
        return f"is external, and also has data in {filled[0]}" if filled else None
    if len(filled) > 1:
        return f"has data in more than one field: {' and '.join(filled)}"
    if raw and element.bits:
        return _length_fault(tensor, "raw_data", raw, element.byte_size(count))
    if filled and filled != [element.field]:
        return f"has its data in {filled[0]}, but {element.name} belongs in {element.field}"
    held = len(getattr(tensor, element.field))
    return _length_fault(tensor, element.field, held, element.entry_count(count))


def require_length(tensor: TensorProto, field: str, held: int, needed: int) -> None:
    """Refuse a field that has another length than the tensor's type and dimensions call for."""
    if held != needed:
        fault = data_fault(tensor) or _length_fault(tensor, field, held, needed)
        raise TensorError(f"{describe(tensor.name)} {fault}.")


def require_in_memory(tensor: TensorProto) -> None:
    if not isinstance(tensor, TensorProto):
        raise TypeError(f"Expected a TensorProto, not {describe_class(tensor)}.")
    if tensor.data_location == TensorProto.EXTERNAL:
        raise TensorError(f"{describe(tensor.name)} is in a data file. Load its external data first.")


def _product(dims: Iterable[int]) -> int:
    count = 1
    for size in dims:
        if size < 0:
            raise _Fault(f"has the negative dimension {size}")
        count *= size
        if count > _MAX_ELEMENTS:
            raise _Fault("has dimensions whose product overflows 64 bits")
    return count


def _held_count(tensor: TensorProto) -> int:
    count = _product(tensor.dims)
    if not tensor.HasField("segment"):
        return count
    begin, end = tensor.segment.begin, tensor.segment.end
    if not 0 <= begin <= end <= count:
        raise _Fault(
            f"has the segment [{begin}, {end}), which is no range of its {counted(count, 'element')}"
        )
    return end - begin


def _type_fault(tensor: TensorProto) -> str:
    return f"has the unknown element type {tensor.data_type}" if tensor.data_type else "has no element type"


def _length_fault(tensor: TensorProto, field: str, held: int, needed: int) -> str | None:
    if held == needed:
        return None
    wanted = f"{DTYPES[tensor.data_type].name} {list(tensor.dims)}"
    if tensor.HasField("segment"):
        wanted = f"the segment [{tensor.segment.begin}, {tensor.segment.end}) of {wanted}"
    if not held:
        return f"has no data, but {wanted} needs {counted(element_count(tensor), 'element')}"
    unit = "byte" if field == "raw_data" else "value"
    return f"has {counted(held, unit)} in {field}, but {wanted} needs {needed:,}"
