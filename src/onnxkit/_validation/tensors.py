"""Rules for dense tensors. None reads the weights."""

from onnxkit._operators import element_ir_version
from onnxkit._proto import Message, TensorProto
from onnxkit._tensors import DATA_FIELDS, DTYPES, ElementType, data_fault, describe, element_count, raw_size
from onnxkit._validation import codes
from onnxkit._validation.context import Context
from onnxkit._wire import view_bytes
from onnxkit.errors import TensorError


def check_tensor(tensor: TensorProto, context: Context, subject: str | None = None) -> None:
    """`subject` names a tensor that may have no name of its own."""
    subject = subject or describe(tensor.name)
    if fault := _segment_fault(tensor):
        kind = codes.INVALID_TENSOR
    elif fault := data_fault(tensor):
        kind = codes.INVALID_TENSOR.rejected_if(not _has_enough_for_onnx(tensor))
        if not tensor.HasField("data_type"):
            kind = codes.MISSING_FIELD
    elif fault := _stray_bits(tensor):
        kind = codes.INVALID_TENSOR

    if tensor.data_type in DTYPES:
        check_element_age(tensor.data_type, tensor, subject, context)
    if fault:
        context.report.add(kind, tensor, f"{subject} {fault}.")
    elif tensor.data_location == TensorProto.EXTERNAL:
        from onnxkit._validation.external import check_external  # Few models need these imports.

        check_external(tensor, subject, context)


def check_element_age(code: int, place: Message, subject: str, context: Context) -> None:
    """Of all that can be newer than the IR version, `onnx` rejects this. A thorough check lists it all."""
    needed = element_ir_version(code)
    if needed > context.ir_version and not context.thorough:
        fault = f"has the element type {DTYPES[code].name}, which needs IR version {needed}"
        kind = codes.NEWER_THAN_IR.rejected().called("data-type-requires-newer-ir-version")
        context.report.add(kind, place, f"{subject} {fault}, but the model has {context.ir_version}.")


def _segment_fault(tensor: TensorProto) -> str | None:
    if tensor.HasField("segment"):
        for bound in ("begin", "end"):
            if not tensor.segment.HasField(bound):
                return f"has a segment with no {bound}"
    return None


def _stray_bits(tensor: TensorProto) -> str | None:
    """The specification wants zeros around 6-bit elements."""
    if DTYPES[tensor.data_type].bits != 6:
        return None
    if raw := view_bytes(tensor, "raw_data"):
        used = element_count(tensor) * 6 % 8
        return "has padding bits that are not zero in raw_data" if used and raw[-1] >> used else None
    wide = next((entry for entry in tensor.int32_data if not 0 <= entry < 64), None)
    return None if wide is None else f"has {wide} in int32_data, which does not fit 6 bits"


def _has_enough_for_onnx(tensor: TensorProto) -> bool:
    """`onnx` lets a tensor have more data than it needs, though onnxruntime does not."""
    element = DTYPES.get(tensor.data_type)
    if element is None or tensor.data_location == TensorProto.EXTERNAL:
        return False
    try:
        count = element_count(tensor)
    except TensorError:
        return False
    lengths = {field: _length(tensor, field) for field in DATA_FIELDS}
    filled = [field for field, length in lengths.items() if length]
    if not count or len(filled) != 1:
        return False
    if filled == ["raw_data"]:
        return 0 < element.byte_size(count) <= lengths["raw_data"]
    return _fewest_entries(element, count) <= lengths[element.field]


def _length(tensor: TensorProto, field: str) -> int:
    return raw_size(tensor) if field == "raw_data" else len(getattr(tensor, field))


def _fewest_entries(element: ElementType, count: int) -> int:
    # Its checker takes an entry of int32_data for four packed bytes; everything else reads one.
    entries = element.entry_count(count)
    return (entries + 3) // 4 if element.bits in (2, 4) else entries
