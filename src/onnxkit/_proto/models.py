"""Models: their graphs, nodes and functions, their operator sets, and the devices that they run on."""

from __future__ import annotations

from onnxkit._proto.base import Message
from onnxkit._proto.enums import AttributeTypes, Enum, OperatorStatus
from onnxkit._proto.fields import binary, enum, float32, int32, int64, message, messages, repeated, string
from onnxkit._proto.values import (
    SparseTensorProto,
    StringStringEntryProto,
    TensorAnnotation,
    TensorProto,
    TypeProto,
    ValueInfoProto,
)
from onnxkit._wire import Field, RepeatedMessages


class DeviceConfigurationProto(Message):
    """A named set of devices that the model can run on."""

    name = string(1)
    num_devices = int32(2)
    device = repeated(3, string)


class IntIntListEntryProto(Message):
    """One key and its list of integers, such as a group and its devices."""

    key = int64(1)
    value = repeated(2, int64)


class SimpleShardedDimProto(Message):
    """A size, and the number of shards that it is cut into."""

    dim_value = int64(1, oneof="dim")
    dim_param = string(2, oneof="dim")
    num_shards = int64(3)


class ShardedDimProto(Message):
    """How one axis of a tensor is cut."""

    axis = int64(1)
    simple_sharding = messages(2, SimpleShardedDimProto)


class ShardingSpecProto(Message):
    """How one input or output of a node is cut, and which devices get the shards."""

    tensor_name = string(1)
    device = repeated(2, int64)
    index_to_device_group_map = messages(3, IntIntListEntryProto)
    sharded_dim = messages(4, ShardedDimProto)


class NodeDeviceConfigurationProto(Message):
    """The sharding and the pipeline stage of a node under one device configuration."""

    configuration_id = string(1)
    sharding_spec = messages(2, ShardingSpecProto)
    pipeline_stage = int32(3)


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


class OperatorSetIdProto(Message):
    """The version of one domain's operators that a model or function uses."""

    domain = string(1)
    version = int64(2)


class FunctionProto(Message):
    """An operator that is defined by a body of other operators."""

    name = string(1)
    input = repeated(4, string)
    output = repeated(5, string)
    attribute = repeated(6, string)
    attribute_proto = messages(11, AttributeProto)
    node = messages(7, NodeProto)
    doc_string = string(8)
    opset_import = messages(9, OperatorSetIdProto)
    domain = string(10)
    overload = string(13)
    value_info = messages(12, ValueInfoProto)
    metadata_props = messages(14, StringStringEntryProto)


class TrainingInfoProto(Message):
    """The graphs that initialize and update a model's weights, and where their results go."""

    initialization = message(1, GraphProto)
    algorithm = message(2, GraphProto)
    initialization_binding = messages(3, StringStringEntryProto)
    update_binding = messages(4, StringStringEntryProto)


class ModelProto(Message):
    """The content of an ONNX file: a graph, with the versions and functions that it needs."""

    ir_version = int64(1)
    opset_import = messages(8, OperatorSetIdProto)
    producer_name = string(2)
    producer_version = string(3)
    domain = string(4)
    model_version = int64(5)
    doc_string = string(6)
    graph = message(7, GraphProto)
    metadata_props = messages(14, StringStringEntryProto)
    training_info = messages(20, TrainingInfoProto)
    functions = messages(25, FunctionProto)
    configuration = messages(26, DeviceConfigurationProto)


class OperatorProto(Message):
    """One entry of a published operator set."""

    op_type = string(1)
    since_version = int64(2)
    status = enum(3, OperatorStatus)
    doc_string = string(10)


class OperatorSetProto(Message):
    """A document that publishes one version of a domain's operators."""

    magic = string(1)
    ir_version = int64(2)
    ir_version_prerelease = string(3)
    ir_build_metadata = string(7)
    domain = string(4)
    opset_version = int64(5)
    doc_string = string(6)
    operator = messages(8, OperatorProto)
    functions = messages(9, FunctionProto)
