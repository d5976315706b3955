"""Prints names, strings, numbers, types and tensors."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from onnxkit._formats.floats import write_float32, write_float32s
from onnxkit._formats.losses import Unspellable, place_of, require_utf8, spell_double
from onnxkit._formats.syntax.vocabulary import ELEMENT_TYPES, FLOAT_WORDS, FORMAT_NAME, TYPE_WORDS
from onnxkit._proto import StringStringEntryProto, TensorProto, TypeProto, ValueInfoProto
from onnxkit._tensors import DATA_FIELDS, DTYPES, Array, ElementType, data_fault, element_count, np
from onnxkit._tensors.packing import unpack
from onnxkit._wire import present_fields, view_bytes, view_numbers
from onnxkit.errors import InferenceError

_ELEMENT_WORDS = {code: word for word, code in ELEMENT_TYPES.items()}
RESERVED_WORDS = TYPE_WORDS | FLOAT_WORDS
_DATA_PLACES = frozenset({*DATA_FIELDS, "external_data"})
_FIELD_TYPECODES = {
    "float_data": "f",
    "double_data": "d",
    "int32_data": "i",
    "int64_data": "q",
    "uint64_data": "Q",
}
_SIGNED_TYPECODES = {8: "b", 16: "h", 32: "i", 64: "q"}
_LONG_LIST = 256
_PIECE = 1 << 15


def print_name(name: str | bytes) -> str:
    if isinstance(name, str) and name.isidentifier() and name.isascii() and name not in RESERVED_WORDS:
        return name
    return print_string(name)


def print_dotted_name(name: str | bytes) -> str:
    """A domain: bare if each of its parts can be."""
    if isinstance(name, str) and all(print_name(part) == part for part in name.split(".")):
        return name
    return print_string(name)


def print_string(text: str | bytes) -> str:
    return '"' + require_utf8(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def print_entries(entries: Iterable[StringStringEntryProto]) -> str:
    return (
        "[" + ", ".join(f"{print_string(entry.key)}: {print_string(entry.value)}" for entry in entries) + "]"
    )


def print_float(value: float) -> str:
    return write_float32(value) if math.isfinite(value) else print_double(value)


def print_double(value: float) -> str:
    return spell_double(value).removesuffix(".0")


def print_value_info(info: ValueInfoProto) -> str:
    try:
        name = print_name(info.name)
        return f"{print_type(info.type)} {name}" if info.type.WhichOneof("value") else name
    except Unspellable as value:
        raise value.at(FORMAT_NAME, info) from None


def print_type(declared: TypeProto) -> str:
    match declared.WhichOneof("value"):
        case "tensor_type":
            return _print_tensor_type(declared.tensor_type)
        case "sparse_tensor_type":
            return f"sparse_tensor({_print_tensor_type(declared.sparse_tensor_type)})"
        case "sequence_type":
            return f"seq({print_type(declared.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({print_type(declared.optional_type.elem_type)})"
        case "map_type":
            key = _print_element_type(declared.map_type.key_type)
            return f"map({key}, {print_type(declared.map_type.value_type)})"
        case "opaque_type":
            domain, name = declared.opaque_type.domain, declared.opaque_type.name
            if domain:
                return f"opaque({print_dotted_name(domain)},{print_name(name)})"
            return f"opaque({print_name(name)})" if name else "opaque()"
    raise Unspellable("an empty type")


def _print_element_type(code: int) -> str:
    if code not in _ELEMENT_WORDS:
        raise Unspellable(f"the unknown element type {code}")
    return _ELEMENT_WORDS[code]


def _print_tensor_type(declared: TypeProto.Tensor | TypeProto.SparseTensor) -> str:
    word = _print_element_type(declared.elem_type)
    if not declared.HasField("shape"):
        return f"{word}[]"
    sizes = []
    for dim in declared.shape.dim:
        if dim.HasField("dim_value"):
            sizes.append(str(dim.dim_value))
        else:
            sizes.append(print_name(dim.dim_param) if dim.HasField("dim_param") else "?")
    return f"{word}[{','.join(sizes)}]" if sizes else word


def print_tensor(tensor: TensorProto, *, is_initializer: bool = False) -> str:
    """`float[2] bias = {1,2}`. In an attribute, the name and the equals sign are optional."""
    try:
        dims = ",".join(map(str, tensor.dims))
        parts = [_print_element_type(tensor.data_type) + (f"[{dims}]" if dims else "")]
        if tensor.name or is_initializer:
            parts.append(print_name(tensor.name))
        if is_initializer or tensor.data_location == TensorProto.EXTERNAL:
            parts.append("=")
        return " ".join([*parts, _print_data(tensor)])
    except Unspellable as value:
        raise value.at(FORMAT_NAME, tensor) from None


def _print_data(tensor: TensorProto) -> str:
    element = DTYPES.get(tensor.data_type)
    raw = view_bytes(tensor, "raw_data")
    if tensor.data_location == TensorProto.EXTERNAL:
        _require_data_in(tensor, "external_data")
        return print_entries(tensor.external_data)
    if element is None:
        _require_data_in(tensor, None)
        return "{}"
    if element.kind == "string":
        _require_data_in(tensor, "string_data")
        return "{" + ", ".join(map(print_string, tensor.string_data)) + "}"
    _require_data_in(tensor, "raw_data" if raw else element.field)
    if raw:
        numbers = _raw_entries(tensor, element, raw)
    else:
        numbers = _cast(view_numbers(getattr(tensor, element.field)), _FIELD_TYPECODES[element.field])
    return f"{{{','.join(_print_pieces(numbers))}}}"


def _require_data_in(tensor: TensorProto, wanted: str | None) -> None:
    """The syntax has one place for a tensor's data, so any in a second field would be lost."""
    for field in present_fields(tensor):
        is_stray = field.name != wanted and field.name in _DATA_PLACES
        if is_stray and (field.repeated or view_bytes(tensor, field.name)):
            raise Unspellable(f"a stray {field.name}")


def _raw_entries(tensor: TensorProto, element: ElementType, raw: memoryview) -> Any:
    """The numbers that the typed field would hold. Those of narrow floats are patterns of bits."""
    if fault := data_fault(tensor):
        # The text would hide the fault. `onnx` raises this class of error here.
        raise InferenceError(f"{place_of(tensor)} {fault}.")
    if element.bits == 6:
        return unpack(np.frombuffer(raw, np.uint8), element.bits, element_count(tensor)).data
    if element.field in ("float_data", "double_data"):
        return _cast(raw, _FIELD_TYPECODES[element.field])
    typecode = _SIGNED_TYPECODES[max(element.bits, 8)]
    return _cast(raw, typecode if element.kind == "int" and not element.is_packed else typecode.upper())


def _cast(data: memoryview, typecode: Any) -> Any:
    return data.cast("B").cast(typecode)


def _print_pieces(numbers: Any) -> Iterator[str]:
    """Runs of numbers, since a string for every number at once would take gigabytes."""
    print_number: Any = {"f": print_float, "d": print_double}.get(numbers.format, str)
    is_long = len(numbers) > _LONG_LIST
    for start in range(0, len(numbers), _PIECE):
        piece = numbers[start : start + _PIECE]
        if is_long and numbers.format == "f" and np.isfinite(piece).all():
            yield write_float32s(np.asarray(piece))
        elif is_long and numbers.itemsize <= 2:
            padded = _spellings(numbers.format)[np.asarray(piece)]
            yield padded.tobytes().translate(None, b"\0")[:-1].decode()
        else:
            yield ",".join(map(print_number, piece))


@functools.cache
def _spellings(typecode: str) -> Array:
    """Every value of a narrow integer type, with a comma. Negative ones are indexed from the end."""
    values = np.arange(256 ** np.dtype(typecode).itemsize).astype(typecode)
    return np.array([f"{value}," for value in values.tolist()], bytes)
