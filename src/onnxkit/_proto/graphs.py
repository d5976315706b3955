"""Graphs, their nodes and the nodes' attributes."""

from __future__ import annotations

from onnxkit._proto.base import Message
from onnxkit._proto.devices import NodeDeviceConfigurationProto
from onnxkit._proto.enums import AttributeTypes, Enum
from onnxkit._proto.fields import binary, enum, float32, int64, message, messages, repeated, string
from onnxkit._proto.tensors import SparseTensorProto, StringStringEntryProto, TensorAnnotation, TensorProto
from onnxkit._proto.types import TypeProto, ValueInfoProto
from onnxkit._wire import Field, RepeatedMessages


class AttributeProto(Message, AttributeTypes):
    """A named constant of a node; `type` says which field holds it."""

    AttributeType = Enum("AttributeProto.AttributeType", AttributeTypes)

    name = string(1)
    ref_attr_name = string(21)
    doc_string = string(13)
    type = enum(20, AttributeType)
    f = float32(2)
    i = int64(3)
    s = binary(4)
    t = message(5, TensorProto)
    g: Field[GraphProto] = message(6, "GraphProto")
    sparse_tensor = message(22, SparseTensorProto)
    tp = message(14, TypeProto)
    floats = repeated(7, float32)
    ints = repeated(8, int64)
    strings = repeated(9, binary)
    tensors = messages(10, TensorProto)
    graphs: Field[RepeatedMessages[GraphProto]] = messages(11, "GraphProto")
    sparse_tensors = messages(23, SparseTensorProto)
    type_protos = messages(15, TypeProto)


class NodeProto(Message):
    """One call of an operator or function, which reads and defines values by name."""

    input = repeated(1, string)
    output = repeated(2, string)
    name = string(3)
    op_type = string(4)
    domain = string(7)
    overload = string(8)
    attribute = messages(5, AttributeProto)
    doc_string = string(6)
    metadata_props = messages(9, StringStringEntryProto)
    device_configurations = messages(10, NodeDeviceConfigurationProto)


class GraphProto(Message):
    """Nodes in an order in which they can run, with their inputs, outputs and weights."""

    node = messages(1, NodeProto)
    name = string(2)
    initializer = messages(5, TensorProto)
    sparse_initializer = messages(15, SparseTensorProto)
    doc_string = string(10)
    input = messages(11, ValueInfoProto)
    output = messages(12, ValueInfoProto)
    value_info = messages(13, ValueInfoProto)
    quantization_annotation = messages(14, TensorAnnotation)
    metadata_props = messages(16, StringStringEntryProto)
