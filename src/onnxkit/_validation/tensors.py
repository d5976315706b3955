"""Rules for stored tensors, dense, sparse and external, and for the types that a model declares."""

import os

from onnxkit._graph import Place
from onnxkit._operators import element_ir_version
from onnxkit._proto import SparseTensorProto, TensorProto, TypeProto, ValueInfoProto
from onnxkit._storage import external_fault
from onnxkit._storage.references import Fault, check_location, read_entries, read_reference
from onnxkit._tensors import (
    DTYPES,
    ElementType,
    byte_size,
    data_fault,
    describe,
    element_count,
    index_fault,
    is_lazy,
    layout_fault,
    np,
    raw_size,
    to_array,
)
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._validation.findings import Context, inside
from onnxkit._wire import iter_numbers, view_bytes
from onnxkit._wording import quoted

_ENTRIES_AT_A_TIME = 1 << 16
_CONTENT_FIELDS = {"sequence_type": "elem_type", "optional_type": "elem_type", "map_type": "value_type"}
_KEY_TYPES = frozenset(
    code for code, row in DTYPES.items() if row.kind in ("int", "uint", "string") and not row.is_packed
)


def check_tensor(tensor: TensorProto, place: Place, context: Context, subject: str | None = None) -> None:
    """`subject` names a tensor that may have no name of its own."""
    subject = subject or describe(tensor.name)
    if tensor.data_type in DTYPES:
        _check_element_age(tensor.data_type, place, subject, context)
    if fault := _tensor_fault(tensor, context.thorough):
        context.report.add(fault[0], place, f"{subject} {fault[1]}.", part=tensor)
    elif tensor.data_location == TensorProto.EXTERNAL:
        _check_external(tensor, place, subject, context)


def _tensor_fault(tensor: TensorProto, thorough: bool) -> tuple[Kind, str] | None:
    if tensor.HasField("segment"):
        for bound in ("begin", "end"):
            if not tensor.segment.HasField(bound):
                return codes.INVALID_TENSOR, f"has a segment with no {bound}"
    if fault := data_fault(tensor):
        return codes.WRONG_AMOUNT_OF_DATA if tensor.HasField("data_type") else codes.MISSING_FIELD, fault
    element = DTYPES[tensor.data_type]
    if element.bits == 6 and raw_size(tensor) and not is_lazy(tensor):
        used = element_count(tensor) * 6 % 8
        if used and view_bytes(tensor, "raw_data")[-1] >> used:
            return codes.INVALID_TENSOR, "has padding bits that are not zero in raw_data"
    return _entry_fault(tensor, element) if thorough or element.bits == 6 else None


def _entry_fault(tensor: TensorProto, element: ElementType) -> tuple[Kind, str] | None:
    """An entry that is too wide for its element type, and so reads as another number."""
    if element.field not in ("int32_data", "uint64_data") or not (entries := getattr(tensor, element.field)):
        return None
    allowed = _entry_range(element)
    for piece in iter_numbers(entries, _ENTRIES_AT_A_TIME):
        numbers = np.frombuffer(piece, "<i4" if element.field == "int32_data" else "<u8")
        for entry in int(numbers.min()), int(numbers.max()):
            if entry not in allowed:
                # onnxruntime cuts an integer down, and refuses the bits of a float.
                kind = codes.INVALID_TENSOR if element.kind == "float" else codes.TOLERATED
                return kind, f"has {entry} in {element.field}, which does not fit {element.name}"
    return None


def _entry_range(element: ElementType) -> range:
    if element.kind == "bool":
        return range(2)
    if element.bits in (2, 4):
        return range(-128, 256)  # A byte of several elements, which writers sign or not.
    low = -(2 ** (element.bits - 1)) if element.kind == "int" else 0
    return range(low, low + 2**element.bits)


def _check_element_age(code: int, place: Place, subject: str, context: Context) -> None:
    """A thorough check lists this with all else that is newer than the IR version."""
    needed = element_ir_version(code)
    if needed > context.ir_version and not context.thorough:
        fault = f"has the element type {DTYPES[code].name}, which needs IR version {needed}"
        message = f"{subject} {fault}, but the model has {context.ir_version}."
        context.report.add(codes.NEWER_ELEMENT_TYPE, place, message)


# External tensors


def _check_external(tensor: TensorProto, place: Place, subject: str, context: Context) -> None:
    """All the tensors of one bad file make one finding."""
    report, model_path = context.report, context.model_path
    location = read_entries(tensor).get("location", "")
    if model_path is None and os.path.normpath(location).startswith("#"):
        return  # Such a location names an array of a model container, and no file.
    if fault := external_fault(tensor, None):
        if location and _is_allowed(location):
            report.add(codes.EXTERNAL_REFERENCE, place, f"{subject} {fault}")
        else:
            report.add(codes.INVALID_LOCATION, place, f"{subject} {fault}", group=location)
        return
    length, needed = read_reference(tensor).length, byte_size(tensor)
    if length and length > needed:
        message = f"{subject} has {length:,} bytes of external data, more than the {needed:,} of its shape."
        if report.add(codes.SURPLUS_LENGTH, place, message):
            return
    if model_path is None:
        message = (
            f"{subject} keeps its data in {quoted(location)}, which cannot be found from a model in memory. "
            "Check the model by its path."
        )
        report.add(codes.UNCHECKED_DATA, place, message, group="in memory")
    elif context.data_files and (fault := external_fault(tensor, model_path)):
        path = os.path.join(os.path.dirname(model_path), location)
        kind = _file_kind(path)
        if kind is codes.MISSING_FILE or not os.path.exists(path):  # A link may lead nowhere.
            # A finding may be sent on in a page, so it names no absolute folder.
            fault = f"keeps its data in {quoted(location)}, which is missing from the model's folder."
        report.add(kind, place, f"{subject} {fault}", group=location)


def _is_allowed(location: str) -> bool:
    try:
        check_location(location)
    except Fault:
        return False
    return True


def _file_kind(path: str) -> Kind:
    if not os.path.lexists(path):
        return codes.MISSING_FILE
    return codes.EXTERNAL_FILE if os.path.isfile(path) and not os.path.islink(path) else codes.IRREGULAR_FILE


# Sparse tensors


def check_sparse_tensor(sparse: SparseTensorProto, place: Place, context: Context) -> None:
    """The indices are read, and the values are not."""
    report = context.report
    label = f"sparse tensor {quoted(sparse.values.name)}" if sparse.values.name else "a sparse tensor"
    subject = label[0].upper() + label[1:]
    if not sparse.HasField("values"):
        report.add(codes.MISSING_FIELD, place, f"{subject} has no values.")
        return
    faults_before = report.size
    for part in ("values", "indices"):
        if sparse.HasField(part):
            check_tensor(getattr(sparse, part), inside(place, part), context, f"The {part} tensor of {label}")
    if report.size > faults_before:
        return

    external = sparse.indices.data_location == TensorProto.EXTERNAL
    if fault := layout_fault(sparse, strict=True) or (None if external else _stored_index_fault(sparse)):
        report.add(codes.INVALID_SPARSE_TENSOR, place, f"{subject} {fault}.")
    elif external and context.data_files:
        message = f"{subject} has its indices in a data file, so their range and order were not checked."
        report.add(codes.UNCHECKED_DATA, place, message)


def _stored_index_fault(sparse: SparseTensorProto) -> str | None:
    if not sparse.values.dims[0]:
        return None
    if fault := data_fault(sparse.indices):  # The report may not have taken it.
        return f"has an indices tensor that {fault}"
    return index_fault(to_array(sparse.indices), list(sparse.dims), strict=True)


# Declared types


def check_declaration(
    value: ValueInfoProto, noun: str, place: Place, context: Context, *, complete: bool
) -> None:
    """Only the inputs and outputs of the main graph must be `complete`, with a type and a rank."""
    subject = f"{noun} {quoted(value.name)}"
    if value.type.WhichOneof("value"):
        _Declaration(place, subject, context).check(value.type, complete)
    elif complete:
        context.report.add(codes.MISSING_FIELD, place, f"{subject} has no type.")


class _Declaration:
    def __init__(self, place: Place, subject: str, context: Context) -> None:
        self.place = place
        self.subject = subject
        self.context = context

    def check(self, current: TypeProto, complete: bool) -> None:
        while (which := current.WhichOneof("value")) in _CONTENT_FIELDS:
            container = getattr(current, which)
            if which == "map_type" and not self._check_key(container.key_type, complete):
                return
            if not container.HasField(_CONTENT_FIELDS[which]):
                self._lacks(f"{_CONTENT_FIELDS[which]} in its {which}", complete)
                return
            # Only the outermost type needs all of its fields.
            current, complete = getattr(container, _CONTENT_FIELDS[which]), False
        if which is None:
            self._lacks("type for its contents", complete)
        elif which != "opaque_type":
            self._check_tensor(getattr(current, which), complete)
        elif not current.opaque_type.name:
            self._lacks("name for its opaque type", complete)

    def _check_tensor(self, tensor: TypeProto.Tensor, complete: bool) -> None:
        if not self._check_element(tensor.elem_type, "element type", complete):
            return
        if complete and not tensor.HasField("shape"):
            self._add(codes.NO_RANK, "has no shape, but needs at least a rank")
        elif self.context.thorough:
            lowest = min((dim.dim_value for dim in tensor.shape.dim), default=0)
            if lowest < 0:
                fault = f"has the dimension {lowest}, but a size that is not fixed has a name or no value"
                self._add(codes.TOLERATED, fault, group="negative dimension")

    def _check_key(self, code: int, complete: bool) -> bool:
        if not self._check_element(code, "key type", complete):
            return False
        if code not in _KEY_TYPES:
            fault = f"is a map with {DTYPES[code].name} keys, but keys must be integers or strings"
            self._add(codes.INVALID_MAP_KEY, fault)
        return True

    def _check_element(self, code: int, role: str, complete: bool) -> bool:
        if code == TensorProto.UNDEFINED:
            self._lacks(role, complete)
        elif code not in DTYPES:
            self._add(codes.INVALID_TYPE, f"has the {role} {code}, which ONNX does not define")
        else:
            _check_element_age(code, self.place, self.subject, self.context)
        return code in DTYPES

    def _lacks(self, what: str, required: bool) -> None:
        self._add(codes.MISSING_FIELD if required else codes.INCOMPLETE_TYPE, f"has no {what}")

    def _add(self, kind: Kind, fault: str, group: str | None = None) -> None:
        self.context.report.add(kind, self.place, f"{self.subject} {fault}.", group=group)
