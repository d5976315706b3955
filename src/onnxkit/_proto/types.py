"""The types and shapes of values."""

from __future__ import annotations

from onnxkit._proto.base import Message
from onnxkit._proto.fields import int32, int64, message, messages, string
from onnxkit._proto.tensors import StringStringEntryProto
from onnxkit._wire import Field


class TensorShapeProto(Message):
    """The dimensions of a tensor. With none, it is a scalar."""

    class Dimension(Message):
        """The size of one axis: a number, a symbol, or unknown when it has neither."""

        dim_value = int64(1, oneof="value")
        dim_param = string(2, oneof="value")
        denotation = string(3)

    dim = messages(1, Dimension)


class TypeProto(Message):
    """The type of a value: one of the kinds that are nested in this class."""

    class Tensor(Message):
        """A dense tensor. Without a shape, even its rank is unknown."""

        elem_type = int32(1)
        shape = message(2, TensorShapeProto)

    class Sequence(Message):
        """A list of values of one type."""

        elem_type: Field[TypeProto] = message(1, "TypeProto")

    class Map(Message):
        """Values of one type, looked up by integer or string."""

        key_type = int32(1)
        value_type: Field[TypeProto] = message(2, "TypeProto")

    class Optional(Message):
        """A value that may be missing."""

        elem_type: Field[TypeProto] = message(1, "TypeProto")

    class SparseTensor(Message):
        """A sparse tensor, with the shape of its dense form."""

        elem_type = int32(1)
        shape = message(2, TensorShapeProto)

    class Opaque(Message):
        """A type that only some runtime knows, by domain and name."""

        domain = string(1)
        name = string(2)

    tensor_type = message(1, Tensor, oneof="value")
    sequence_type = message(4, Sequence, oneof="value")
    map_type = message(5, Map, oneof="value")
    optional_type = message(9, Optional, oneof="value")
    sparse_tensor_type = message(8, SparseTensor, oneof="value")
    opaque_type = message(7, Opaque, oneof="value")
    denotation = string(6)


class ValueInfoProto(Message):
    """The name of a value, with its type."""

    name = string(1)
    type = message(2, TypeProto)
    doc_string = string(3)
    metadata_props = messages(4, StringStringEntryProto)
