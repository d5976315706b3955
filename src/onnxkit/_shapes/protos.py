"""Between values and messages: types in both directions, and stored tensors. Weights are never touched."""

import math
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from onnxkit import _storage
from onnxkit._proto import SparseTensorProto, TensorProto, TensorShapeProto, TypeProto
from onnxkit._shapes.expr import UNKNOWN, Dim, symbol
from onnxkit._shapes.node import is_made_up
from onnxkit._shapes.values import (
    FLOATS,
    FOLLOWED,
    NOTHING,
    Value,
    map_dims,
    map_of,
    optional_of,
    sequence_of,
)
from onnxkit._tensors import DTYPES
from onnxkit._wire import Maker, view_bytes
from onnxkit.errors import OnnxkitError

_NO_NAME = re.compile(r"\W*|_|-\d+|none|null|nan|n/a|unk|unknown|undefined|dynamic|any", re.IGNORECASE)


def _is_name(text: str | bytes) -> bool:
    """Exporters have many words for a size that they do not know. Two such sizes need not be equal."""
    return isinstance(text, str) and not _NO_NAME.fullmatch(text)


def read_type(proto: TypeProto, read_name: Callable[[str], Dim] = symbol) -> Value:
    """The value that a type describes. `read_name` turns a `dim_param` into a dimension."""
    match proto.WhichOneof("value"):
        case "tensor_type":
            return _read_tensor(proto.tensor_type, read_name)
        case "sparse_tensor_type":
            return _read_tensor(proto.sparse_tensor_type, read_name)._replace(kind="sparse_tensor")
        case "sequence_type":
            return sequence_of(read_type(proto.sequence_type.elem_type, read_name))
        case "optional_type":
            return optional_of(read_type(proto.optional_type.elem_type, read_name))
        case "map_type":
            return map_of(proto.map_type.key_type, read_type(proto.map_type.value_type, read_name))
        case "opaque_type":
            return Value(kind="opaque", data=(proto.opaque_type.domain, proto.opaque_type.name))
    return NOTHING


def _read_tensor(proto: TypeProto.Tensor | TypeProto.SparseTensor, read_name: Callable[[str], Dim]) -> Value:
    def read(dim: TensorShapeProto.Dimension) -> Dim:
        if dim.HasField("dim_value"):
            return dim.dim_value if dim.dim_value >= 0 else UNKNOWN  # Some exporters write -1 for "any".
        name = dim.dim_param
        return read_name(name) if _is_name(name) else UNKNOWN

    return Value(proto.elem_type, tuple(map(read, proto.shape.dim)) if proto.HasField("shape") else None)


def is_writable(value: Value) -> bool:
    """Whether enough is known for a valid `TypeProto`."""
    if value.element is not None:
        return is_writable(value.element)
    return bool(value.dtype) or value.kind == "opaque"


def to_type_proto(value: Value) -> TypeProto:
    proto = TypeProto()
    if is_writable(value):
        write_type(value, proto)
    return proto


def type_maker(spell: Callable[[Dim], Dim]) -> Callable[[Value], TypeProto | None]:
    """`to_type_proto` for a whole graph. It spells each expression so, and gives None for no type.

    The types are decoded from bytes, so that a copy of one only shares them.
    """
    make_number = Maker(TensorShapeProto.Dimension, "dim_value")
    make_name = Maker(TensorShapeProto.Dimension, "dim_param")
    make_shape = Maker(TensorShapeProto, "dim")
    make_tensor = Maker(TypeProto.Tensor, "elem_type", "shape")
    make_type = Maker(TypeProto, "tensor_type")

    @lru_cache(maxsize=1024)
    def dimension(dim: Dim) -> TensorShapeProto.Dimension:
        dim = dim if isinstance(dim, int) else spell(dim)
        if isinstance(dim, int):
            return make_number(dim)
        return make_name(None if dim is UNKNOWN else str(dim))

    @lru_cache(maxsize=1024)
    def make(value: Value) -> TypeProto | None:
        if value.kind == "tensor" and value.dtype and value.dims is not None:
            return make_type(make_tensor(value.dtype, make_shape([*map(dimension, value.dims)])))
        if not is_writable(value):
            return None
        return TypeProto.FromString(to_type_proto(map_dims(value, spell)).SerializeToString())

    return make


def write_type(value: Value, proto: TypeProto, keep_name: Callable[[str], bool] | None = None) -> None:
    """Update a type in place, so that its denotations stay, and the names for which `keep_name` holds."""
    match value:
        case Value(kind="tensor"):
            _write_tensor(value, proto.tensor_type, keep_name)
        case Value(kind="sparse_tensor"):
            _write_tensor(value, proto.sparse_tensor_type, keep_name)
        case Value(kind="sequence", element=Value() as element):
            write_type(element, proto.sequence_type.elem_type, keep_name)
        case Value(kind="optional", element=Value() as element):
            write_type(element, proto.optional_type.elem_type, keep_name)
        case Value(kind="map", element=Value() as element):
            proto.map_type.key_type = value.dtype
            write_type(element, proto.map_type.value_type, keep_name)
        case Value(kind="opaque", data=(domain, name)):
            proto.opaque_type.CopyFrom(TypeProto.Opaque(domain=domain or None, name=name or None))


def _write_tensor(
    value: Value, proto: TypeProto.Tensor | TypeProto.SparseTensor, keep_name: Callable[[str], bool] | None
) -> None:
    if value.dtype:
        proto.elem_type = value.dtype
    if value.dims is None:
        return
    proto.shape.SetInParent()
    entries = proto.shape.dim
    if len(entries) != len(value.dims):
        del entries[:]
        entries.extend(TensorShapeProto.Dimension() for _ in value.dims)
    for entry, dim in zip(entries, value.dims, strict=True):
        name = entry.dim_param
        if isinstance(dim, int):
            entry.dim_value = dim
        elif dim is UNKNOWN:
            if is_made_up(str(name)) or (entry.HasField("dim_value") and entry.dim_value >= 0):
                entry.ClearField("value")
        elif not (_is_name(name) and keep_name and keep_name(name)):
            entry.dim_param = str(dim)


# Stored tensors

# Floats decide shapes only as scales and bounds, so longer lists of them are weights.
_MAX_FLOATS = 16
_STRUCT_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}


@lru_cache(maxsize=1024)
def stored_type(dtype: int, dims: tuple[int, ...]) -> Value:
    return Value(dtype, tuple(dim if dim >= 0 else UNKNOWN for dim in dims))


def tensor_value(
    tensor: TensorProto | SparseTensorProto, model_path: "_storage.StrPath | None" = None
) -> Value:
    """Operators see a sparse tensor as the dense one that it stands for."""
    if isinstance(tensor, SparseTensorProto):
        return stored_type(tensor.values.data_type, tuple(tensor.dims))
    value = stored_type(tensor.data_type, tuple(tensor.dims))
    if value.dtype not in FOLLOWED or not value.is_small or not isinstance(count := value.size, int):
        return value
    if value.dtype in FLOATS and count > _MAX_FLOATS:
        return value
    try:
        data = _elements(tensor, count, model_path)
    except (OnnxkitError, OSError):
        return value  # Damaged or missing data is the checker's to report.
    return value if data is None or has_negative_zero(data) else Value(value.dtype, value.dims, data)


def has_negative_zero(data: tuple[Any, ...]) -> bool:
    """Such contents are not followed: they compare equal to others, and a memo would mix them up."""
    return 0 in data and any(item == 0 and math.copysign(1, item) < 0 for item in data)


def _elements(
    tensor: TensorProto, count: int, model_path: "_storage.StrPath | None"
) -> tuple[Any, ...] | None:
    element = DTYPES[tensor.data_type]
    raw: memoryview | bytes = view_bytes(tensor, "raw_data")
    if not raw and tensor.data_location == TensorProto.EXTERNAL:
        if model_path is None:
            return None
        raw = _storage.read_array(tensor, model_path=model_path).tobytes()
    if not raw:
        entries = getattr(tensor, element.field)
        numbers = tuple(entries) if len(entries) == count else None
    elif len(raw) != element.byte_size(count):
        numbers = None
    elif element.kind == "float":
        numbers = struct.unpack(f"<{count}{'f' if element.bits == 32 else 'd'}", raw)
    else:
        code = _STRUCT_CODES[element.bits]
        numbers = struct.unpack(f"<{count}{code if element.kind == 'int' else code.upper()}", raw)
    return tuple(int(bool(number)) for number in numbers) if numbers and element.kind == "bool" else numbers
