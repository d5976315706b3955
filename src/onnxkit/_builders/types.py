"""Types, and the value infos that give them to names."""

from collections.abc import Sequence
from typing import TypeAlias

from onnxkit._proto import TypeProto, ValueInfoProto

Shape: TypeAlias = Sequence[str | int | None]


def make_tensor_type_proto(
    elem_type: int, shape: Shape | None, shape_denotation: list[str] | None = None
) -> TypeProto:
    """A tensor type. A dimension is a size, a name, or `None` if unknown; no shape is an unknown rank."""
    type_proto = TypeProto()
    _fill(type_proto.tensor_type, elem_type, shape, shape_denotation)
    return type_proto


def make_sparse_tensor_type_proto(
    elem_type: int, shape: Shape | None, shape_denotation: list[str] | None = None
) -> TypeProto:
    """A sparse tensor type, with a shape as in `make_tensor_type_proto`."""
    type_proto = TypeProto()
    _fill(type_proto.sparse_tensor_type, elem_type, shape, shape_denotation)
    return type_proto


def make_sequence_type_proto(inner_type_proto: TypeProto) -> TypeProto:
    """The type of a sequence of values of the inner type."""
    return TypeProto(sequence_type=TypeProto.Sequence(elem_type=inner_type_proto))


def make_optional_type_proto(inner_type_proto: TypeProto) -> TypeProto:
    """The type of a value of the inner type that may be absent."""
    return TypeProto(optional_type=TypeProto.Optional(elem_type=inner_type_proto))


def make_map_type_proto(key_type: int, value_type: TypeProto) -> TypeProto:
    """The type of a map whose keys are of an integer or string element type."""
    return TypeProto(map_type=TypeProto.Map(key_type=key_type, value_type=value_type))


def make_value_info(name: str, type_proto: TypeProto, doc_string: str = "") -> ValueInfoProto:
    """Declare a value of any type."""
    return ValueInfoProto(name=name, type=type_proto, doc_string=doc_string or None)


def make_empty_tensor_value_info(name: str) -> ValueInfoProto:
    """Declare a value and leave its type open."""
    return ValueInfoProto(name=name)


def make_tensor_value_info(
    name: str,
    elem_type: int,
    shape: Shape | None,
    doc_string: str = "",
    shape_denotation: list[str] | None = None,
) -> ValueInfoProto:
    """Declare a tensor, with a shape as in `make_tensor_type_proto`."""
    value = ValueInfoProto(name=name, doc_string=doc_string or None)
    _fill(value.type.tensor_type, elem_type, shape, shape_denotation)
    return value


def make_sparse_tensor_value_info(
    name: str,
    elem_type: int,
    shape: Shape | None,
    doc_string: str = "",
    shape_denotation: list[str] | None = None,
) -> ValueInfoProto:
    """Declare a sparse tensor."""
    value = ValueInfoProto(name=name, doc_string=doc_string or None)
    _fill(value.type.sparse_tensor_type, elem_type, shape, shape_denotation)
    return value


def make_tensor_sequence_value_info(
    name: str,
    elem_type: int,
    shape: Shape | None,
    doc_string: str = "",
    elem_shape_denotation: list[str] | None = None,
) -> ValueInfoProto:
    """Declare a sequence of tensors that all have this type and shape."""
    item = make_tensor_type_proto(elem_type, shape, elem_shape_denotation)
    return make_value_info(name, make_sequence_type_proto(item), doc_string)


def _fill(
    tensor_type: TypeProto.Tensor | TypeProto.SparseTensor,
    elem_type: int,
    shape: Shape | None,
    denotations: list[str] | None,
) -> None:
    """Write in place: a type that is built from the inside out is copied at every level."""
    tensor_type.elem_type = elem_type
    if shape is None:
        return
    tensor_type.shape.SetInParent()
    dims = tensor_type.shape.dim
    for size in shape:
        if isinstance(size, str):
            dims.add(dim_param=size)
        elif size is None or hasattr(size, "__index__"):
            dims.add(dim_value=size)
        else:
            raise ValueError(f"A dimension is an integer, a name or None, not {size!r}.")
    if denotations:
        if len(denotations) != len(dims):
            raise ValueError(f"The denotations {denotations} are not one for each dimension of {shape}.")
        for dim, denotation in zip(dims, denotations, strict=True):
            dim.denotation = denotation
