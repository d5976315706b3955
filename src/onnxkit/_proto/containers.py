"""Values that hold other values, as they pass in and out of a runtime."""

from __future__ import annotations

from onnxkit._proto.base import Message
from onnxkit._proto.enums import ContainedTypes, Enum
from onnxkit._proto.fields import binary, int32, int64, message, messages, repeated, string
from onnxkit._proto.tensors import SparseTensorProto, TensorProto
from onnxkit._wire import Field, RepeatedMessages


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
