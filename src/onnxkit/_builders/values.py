"""Tensors, sparse tensors, sequences, maps and optionals."""

import array
from collections.abc import Sequence
from typing import Any

from onnxkit._proto import MapProto, Message, OptionalProto, SequenceProto, SparseTensorProto, TensorProto
from onnxkit._tensors import (
    ElementType,
    cast_values,
    count_of,
    describe,
    element_type,
    encode_strings,
    key_field,
    np,
    optional_field,
    raw_layout,
    sequence_field,
    store_typed,
)
from onnxkit._wire import adopt_bytes, adopt_numbers
from onnxkit._wording import counted
from onnxkit.errors import TensorError

# The types that a flat list can fill without NumPy, with their codes in the `array` module.
_ARRAY_CODES = {
    TensorProto.FLOAT: "f",
    TensorProto.DOUBLE: "d",
    TensorProto.INT32: "i",
    TensorProto.INT64: "q",
}


def make_tensor(name: str, data_type: int, dims: Sequence[int], vals: Any, raw: bool = False) -> TensorProto:
    """A tensor of `vals`, cast to `data_type` and kept in its typed field.

    `vals` is a number, a string, an array or a list, which may be nested. With `raw`, it is bytes or
    an array that goes into `raw_data` without a cast.
    """
    element = element_type(data_type)
    tensor = TensorProto(dims=dims, data_type=data_type, name=name)
    needed = count_of(tensor.dims, name)
    if raw:
        given, needed, unit = _fill_raw(tensor, element, vals), element.byte_size(needed), "byte"
    else:
        given, unit = _fill_typed(tensor, element, vals), "value"
    if given != needed:
        wanted = f"{element.name} {list(tensor.dims)} needs {needed:,}"
        raise TensorError(f"{describe(name)} was given {counted(given, unit)}, but {wanted}.")
    return tensor


def make_sparse_tensor(values: TensorProto, indices: TensorProto, dims: Sequence[int]) -> SparseTensorProto:
    """A sparse tensor of shape `dims`. `indices` has one linear index or one row for each value."""
    return SparseTensorProto(values=values, indices=indices, dims=dims)


def make_sequence(name: str, elem_type: int, values: Sequence[Any]) -> SequenceProto:
    """A sequence of messages of the kind that `elem_type`, a `SequenceProto.DataType`, names."""
    content = {sequence_field(elem_type): values} if elem_type else {}
    return SequenceProto(name=name, elem_type=elem_type, **content)


def make_map(name: str, key_type: int, keys: list[Any], values: SequenceProto) -> MapProto:
    """A map from integers or strings to the values in the same places of a sequence."""
    if key_type == TensorProto.STRING:
        keys = encode_strings(keys, name)
    return MapProto(name=name, key_type=key_type, values=values, **{key_field(key_type): keys})


def make_optional(name: str, elem_type: int, value: Message | None) -> OptionalProto:
    """An optional of the kind that `elem_type`, an `OptionalProto.DataType`, names; empty for `None`."""
    content = {optional_field(elem_type): value} if elem_type else {}
    return OptionalProto(name=name, elem_type=elem_type, **content)


def _fill_raw(tensor: TensorProto, element: ElementType, vals: Any) -> int:
    """Set `raw_data`, and return its length."""
    if element.kind == "string":
        raise TypeError(f"{describe(tensor.name)} holds strings, which cannot be raw.")
    if isinstance(vals, bytes | bytearray | memoryview):
        data: bytes | memoryview = bytes(vals)
    elif isinstance(vals, np.ndarray) and not vals.dtype.hasobject:
        data = raw_layout(np.asarray(vals), element)
    else:
        raise TypeError(f"{describe(tensor.name)} is raw, and takes bytes or an array of numbers.")
    adopt_bytes(tensor, "raw_data", data)
    return len(data)


def _fill_typed(tensor: TensorProto, element: ElementType, vals: Any) -> int:
    """Set the typed field, and return the number of elements."""
    if element.kind == "string":
        tensor.string_data.extend(encode_strings(np.array(vals, object).ravel().tolist(), tensor.name))
        return len(tensor.string_data)
    if element.code in _ARRAY_CODES and isinstance(vals, list | tuple):
        try:
            numbers = array.array(_ARRAY_CODES[element.code], vals)
        except TypeError:
            pass  # The list is nested, or needs a cast.
        else:
            adopt_numbers(getattr(tensor, element.field), numbers.tobytes())
            return len(numbers)
    elements = cast_values(vals, element)
    store_typed(tensor, elements, element)
    return len(elements)
