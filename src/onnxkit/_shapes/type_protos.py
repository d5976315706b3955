"""Between `Value` and `TypeProto`."""

import re
from collections.abc import Callable
from functools import cache

from onnxkit._proto import TensorShapeProto, TypeProto
from onnxkit._shapes.expr import UNKNOWN, Dim, symbol
from onnxkit._shapes.merging import map_dims
from onnxkit._shapes.node import is_made_up
from onnxkit._shapes.values import NOTHING, Value, map_of, optional_of, sequence_of
from onnxkit._wire import Maker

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

    @cache
    def dimension(dim: Dim) -> TensorShapeProto.Dimension:
        dim = dim if isinstance(dim, int) else spell(dim)
        if isinstance(dim, int):
            return make_number(dim)
        return make_name(None if dim is UNKNOWN else str(dim))

    @cache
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
