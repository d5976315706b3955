"""Element types, types, and the value infos that give them to names."""

from collections.abc import KeysView, Sequence
from typing import TypeAlias

from onnxkit._proto import TypeProto, ValueInfoProto
from onnxkit._tensors import DTYPES, FIELD_TYPES, DType, element_type_of, np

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


def get_all_tensor_dtypes() -> KeysView[int]:
    """Every `TensorProto.DataType` value but UNDEFINED."""
    return DTYPES.keys()


def tensor_dtype_to_np_dtype(tensor_dtype: int) -> DType:
    """The NumPy dtype of an element type: `object` for strings, and ml_dtypes' where NumPy has none."""
    return DTYPES[tensor_dtype].dtype


def np_dtype_to_tensor_dtype(np_dtype: DType) -> int:
    """The element type of a NumPy dtype, in any byte order. One that ONNX lacks is a `ValueError`."""
    return element_type_of(np.dtype(np_dtype)).code


def tensor_dtype_to_field(tensor_dtype: int) -> str:
    """The typed field that holds an element type: "int32_data" for FLOAT16."""
    return DTYPES[tensor_dtype].field


def tensor_dtype_to_storage_tensor_dtype(tensor_dtype: int) -> int:
    """The element type of the entries of that field: INT32 for FLOAT16."""
    return FIELD_TYPES[DTYPES[tensor_dtype].field].code


def tensor_dtype_to_string(tensor_dtype: int) -> str:
    """The name of an element type, in the form "TensorProto.FLOAT"."""
    return f"TensorProto.{DTYPES[tensor_dtype].proto_name}"
