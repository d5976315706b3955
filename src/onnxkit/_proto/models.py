"""Models, and the operator sets and functions that give their nodes a meaning."""

from onnxkit._proto.base import Message
from onnxkit._proto.devices import DeviceConfigurationProto
from onnxkit._proto.enums import OperatorStatus
from onnxkit._proto.fields import enum, int64, message, messages, repeated, string
from onnxkit._proto.graphs import AttributeProto, GraphProto, NodeProto
from onnxkit._proto.tensors import StringStringEntryProto
from onnxkit._proto.types import ValueInfoProto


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
