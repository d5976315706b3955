"""The tensors that a body stores, in initializers and in Constant nodes. No weights are read."""

from collections.abc import Iterable
from typing import TypeAlias

from onnxkit._graph.bodies import Body
from onnxkit._proto import AttributeProto, FunctionProto, SparseTensorProto, TensorProto
from onnxkit._tensors import DTYPES

Stored: TypeAlias = TensorProto | SparseTensorProto

# The attributes in which a Constant node may spell its value without a tensor.
CONSTANT_LITERALS = {
    "value_float": (TensorProto.FLOAT, "f"),
    "value_floats": (TensorProto.FLOAT, "floats"),
    "value_int": (TensorProto.INT64, "i"),
    "value_ints": (TensorProto.INT64, "ints"),
    "value_string": (TensorProto.STRING, "s"),
    "value_strings": (TensorProto.STRING, "strings"),
}


def values_of(stored: Stored) -> TensorProto:
    return stored.values if isinstance(stored, SparseTensorProto) else stored


def initializers(body: Body) -> list[tuple[str, Stored]]:
    """The dense and the sparse initializers of the body itself."""
    if isinstance(body, FunctionProto):
        return []
    tensors: list[Stored] = [*body.initializer, *body.sparse_initializer]
    return [(values_of(tensor).name, tensor) for tensor in tensors]


def constant_value(attributes: Iterable[tuple[str, AttributeProto]]) -> Stored | None:
    """What a Constant node with these named attributes gives, or None if they spell no one value."""
    match list(attributes):
        case [(_, attribute)] if attribute.ref_attr_name:
            return None
        case [("value", attribute)] if attribute.HasField("t"):
            return attribute.t
        case [("sparse_value", attribute)] if attribute.HasField("sparse_tensor"):
            return attribute.sparse_tensor
        case [(name, attribute)] if name in CONSTANT_LITERALS:
            code, field = CONSTANT_LITERALS[name]
            value = getattr(attribute, field)
            dims, items = ([len(value)], value) if name.endswith("s") else ([], [value])
            return TensorProto(data_type=code, dims=dims, **{DTYPES[code].field: items})
    return None
