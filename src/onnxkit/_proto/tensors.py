"""Tensors, dense and sparse."""

from onnxkit._proto.base import Message
from onnxkit._proto.enums import DataLocations, ElementTypes, Enum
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
