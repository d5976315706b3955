"""Tensors to and from NumPy arrays."""

from collections.abc import Iterable
from typing import Any

from onnxkit._proto import TensorProto
from onnxkit._tensors.dtypes import FIELD_TYPES, Array, ElementType, element_type_of, np
from onnxkit._tensors.narrow import pack, unpack
from onnxkit._tensors.sizes import describe, element_count, require_in_memory, require_length, type_of
from onnxkit._wire import adopt_bytes, adopt_numbers, view_bytes, view_numbers
from onnxkit.errors import TensorError

# From this size NumPy asks for huge pages, and copies several times faster than `tobytes`.
_HUGE_PAGE_BYTES = 4 << 20

_VIEWABLE_FIELDS = ("float_data", "double_data")


class NotAStringError(TensorError, TypeError, NotImplementedError):
    """A string tensor was given something else. `onnx` raises either of the last two."""


def to_array(tensor: TensorProto) -> Array:
    """The data of a whole tensor that is in memory: a read-only view, where the bytes allow it."""
    return _shaped(held_elements(tensor), tensor)


def array_from_bytes(tensor: TensorProto, data: bytes | memoryview) -> Array:
    """The tensor as an array over `data`, which stands in for its `raw_data`."""
    return _shaped(_decode_raw(tensor, type_of(tensor), data), tensor)


def held_elements(tensor: TensorProto) -> Array:
    """The elements of a tensor or of a segment, flat."""
    require_in_memory(tensor)
    element = type_of(tensor)
    raw = view_bytes(tensor, "raw_data")
    return _decode_raw(tensor, element, raw) if raw else _decode_typed(tensor, element)


def tensor_bytes(tensor: TensorProto) -> memoryview:
    """The data in the layout of `raw_data`, whichever field holds it.

    `raw_data` itself is handed over unchecked, so that the types of a newer ONNX can be moved.
    """
    if raw := view_bytes(tensor, "raw_data"):
        return raw
    element = type_of(tensor)
    require_in_memory(tensor)
    if element.kind == "string":
        raise TensorError(f"{describe(tensor.name)} holds strings, which have no layout as bytes.")
    if element.kind == "complex" or element is FIELD_TYPES[element.field]:
        return view_numbers(_checked_entries(tensor, element, element_count(tensor)))
    return memoryview(raw_layout(_decode_typed(tensor, element), element)).toreadonly()


def from_array(array: Array, /, name: str | None = None) -> TensorProto:
    """A tensor with a copy of the array's data, in `raw_data` or `string_data`."""
    array = np.asarray(array)
    element = element_type_of(array.dtype)
    tensor = TensorProto(dims=array.shape, data_type=element.code, name=name or None)
    if element.kind == "string":
        tensor.string_data.extend(encode_strings(array.ravel().tolist(), tensor.name))
    else:
        adopt_bytes(tensor, "raw_data", raw_layout(array, element))
    return tensor


def raw_layout(array: Array, element: ElementType) -> bytes | memoryview:
    """A copy of the array's data, as `raw_data` holds elements of this type."""
    if element.is_packed:
        return pack(array.ravel().view(np.uint8), element.bits).data
    array = little_endian(array)
    if array.nbytes < _HUGE_PAGE_BYTES:
        return array.tobytes()
    return array.flatten().view(np.uint8).data


def little_endian(array: Array) -> Array:
    return array.byteswap().view(array.dtype.newbyteorder()) if array.dtype.byteorder == ">" else array


def store_typed(tensor: TensorProto, elements: Array, element: ElementType) -> None:
    """Put a flat array of the element's own dtype in the typed field. It is not copied."""
    if element.bits in (2, 4):
        elements = pack(elements.view(np.uint8), element.bits)
    elif element.bits == 6:
        elements = elements.view(np.uint8) & 0x3F
    if element.field not in _VIEWABLE_FIELDS:
        elements = elements.view(_entry_dtype(element)).astype(FIELD_TYPES[element.field].dtype, copy=False)
    adopt_numbers(getattr(tensor, element.field), elements.view(np.uint8).data)


def encode_strings(items: Iterable[Any], name: str) -> list[bytes]:
    """The entries of `string_data`, for the tensor called `name`."""
    encoded = [item.encode() if isinstance(item, str) else item for item in items]
    for kind in set(map(type, encoded)):
        if not issubclass(kind, bytes):
            raise NotAStringError(
                f"{describe(name)} holds strings, and was given a value of type {kind.__name__}."
            )
    return encoded


def _shaped(elements: Array, tensor: TensorProto) -> Array:
    if tensor.HasField("segment"):
        raise TensorError(f"{describe(tensor.name)} is a segment. Put it together with join_segments first.")
    try:
        return elements.reshape(tuple(tensor.dims))
    except ValueError as error:
        raise TensorError(f"{describe(tensor.name)} has a shape that NumPy cannot hold: {error}.") from None


def _decode_raw(tensor: TensorProto, element: ElementType, data: bytes | memoryview) -> Array:
    if element.kind == "string":
        raise TensorError(f"{describe(tensor.name)} holds strings, which belong in string_data.")
    count = element_count(tensor)
    require_length(tensor, "raw_data", len(data), element.byte_size(count))
    if element.is_packed:
        return unpack(np.frombuffer(data, np.uint8), element.bits, count).view(element.dtype)
    return np.frombuffer(data, element.dtype)


def _decode_typed(tensor: TensorProto, element: ElementType) -> Array:
    count = element_count(tensor)
    entries = _checked_entries(tensor, element, count)
    if element.kind == "string":
        return np.array(_decode_strings(entries), object)
    if element.field in _VIEWABLE_FIELDS:
        return np.frombuffer(view_numbers(entries), element.dtype)
    codes = np.frombuffer(view_numbers(entries), FIELD_TYPES[element.field].dtype).astype(
        _entry_dtype(element)
    )
    if element.bits in (2, 4):
        codes = unpack(codes, element.bits, count)
    elif element.bits == 6:
        codes &= 0x3F
    return codes.view(element.dtype)


def _checked_entries(tensor: TensorProto, element: ElementType, count: int) -> Any:
    entries = getattr(tensor, element.field)
    require_length(tensor, element.field, len(entries), element.entry_count(count))
    return entries


def _entry_dtype(element: ElementType) -> str:
    """What an entry of an integer field stands for: the number itself, or a pattern of bits."""
    if element.kind == "float" or element.is_packed:
        return "uint16" if element.bits == 16 else "uint8"
    return element.name


def _decode_strings(entries: Iterable[bytes]) -> list[str | bytes]:
    """An entry that is not UTF-8 stays `bytes`, as in a string field."""
    strings: list[str | bytes] = []
    for entry in entries:
        try:
            strings.append(entry.decode())
        except UnicodeDecodeError:
            strings.append(entry)
    return strings
