"""Tensors, the values that hold them, and the types of both."""

from __future__ import annotations

from onnxkit._proto.base import Message
from onnxkit._proto.enums import ContainedTypes, DataLocations, ElementTypes, Enum
from onnxkit._proto.fields import (
    binary,
    enum,
    float32,
    float64,
    int32,
    int64,
    message,
    messages,
    repeated,
    string,
    uint64,
)
from onnxkit._wire import Field, RepeatedMessages


class StringStringEntryProto(Message):
    """One key and its value, in a list that serves as a map."""

    key = string(1)
    value = string(2)


class TensorProto(Message, ElementTypes, DataLocations):
    """An array whose elements are in `raw_data`, in one typed field, or in a file beside the model."""

    DataType = Enum("TensorProto.DataType", ElementTypes)
    DataLocation = Enum("TensorProto.DataLocation", DataLocations)

    class Segment(Message):
        """The range of a larger tensor's elements that this one holds; `end` is excluded."""

        begin = int64(1)
        end = int64(2)

    dims = repeated(1, int64)
    data_type = int32(2)
    segment = message(3, Segment)
    float_data = repeated(4, float32, packed=True)
    int32_data = repeated(5, int32, packed=True)
    string_data = repeated(6, binary)
    int64_data = repeated(7, int64, packed=True)
    name = string(8)
    doc_string = string(12)
    raw_data = binary(9)
    external_data = messages(13, StringStringEntryProto)
    data_location = enum(14, DataLocation)
    double_data = repeated(10, float64, packed=True)
    uint64_data = repeated(11, uint64, packed=True)
    metadata_props = messages(16, StringStringEntryProto)


class SparseTensorProto(Message):
    """A tensor given by its non-zero values and their positions."""

    values = message(1, TensorProto)
    indices = message(2, TensorProto)
    dims = repeated(3, int64)


class TensorAnnotation(Message):
    """Ties a tensor to the tensors that hold its quantization parameters."""

    tensor_name = string(1)
    quant_parameter_tensor_names = messages(2, StringStringEntryProto)


class SequenceProto(Message, ContainedTypes):
    """A list of values of one kind; `elem_type` says which field holds them."""

    DataType = Enum("SequenceProto.DataType", ContainedTypes)

    name = string(1)
    elem_type = int32(2)
    tensor_values = messages(3, TensorProto)
    sparse_tensor_values = messages(4, SparseTensorProto)
    sequence_values: Field[RepeatedMessages[SequenceProto]] = messages(5, "SequenceProto")
    map_values: Field[RepeatedMessages[MapProto]] = messages(6, "MapProto")
    optional_values: Field[RepeatedMessages[OptionalProto]] = messages(7, "OptionalProto")


class MapProto(Message):
    """Integer or string keys, with a sequence of as many values."""

    name = string(1)
    key_type = int32(2)
    keys = repeated(3, int64)
    string_keys = repeated(4, binary)
    values = message(5, SequenceProto)


class OptionalProto(Message, ContainedTypes):
    """One value or none; `elem_type` says which field would hold it."""

    DataType = Enum("OptionalProto.DataType", ContainedTypes)

    name = string(1)
    elem_type = int32(2)
    tensor_value = message(3, TensorProto)
    sparse_tensor_value = message(4, SparseTensorProto)
    sequence_value = message(5, SequenceProto)
    map_value = message(6, MapProto)
    optional_value: Field[OptionalProto] = message(7, "OptionalProto")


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
