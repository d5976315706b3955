"""The message classes and enums of ONNX, each declared once."""

from onnxkit import _wire
from onnxkit._proto.arguments import describe_class, require_message
from onnxkit._proto.base import PROTOBUF_LIMIT, Message
from onnxkit._proto.containers import MapProto, OptionalProto, SequenceProto
from onnxkit._proto.devices import (
    DeviceConfigurationProto,
    IntIntListEntryProto,
    NodeDeviceConfigurationProto,
    ShardedDimProto,
    ShardingSpecProto,
    SimpleShardedDimProto,
)
from onnxkit._proto.enums import IR_VERSION, OperatorStatus, Version
from onnxkit._proto.graphs import AttributeProto, GraphProto, NodeProto
from onnxkit._proto.models import (
    FunctionProto,
    ModelProto,
    OperatorProto,
    OperatorSetIdProto,
    OperatorSetProto,
    TrainingInfoProto,
)
from onnxkit._proto.tensors import SparseTensorProto, StringStringEntryProto, TensorAnnotation, TensorProto
from onnxkit._proto.types import TensorShapeProto, TypeProto, ValueInfoProto

__all__ = [
    "IR_VERSION",
    "PROTOBUF_LIMIT",
    "AttributeProto",
    "DeviceConfigurationProto",
    "FunctionProto",
    "GraphProto",
    "IntIntListEntryProto",
    "MapProto",
    "Message",
    "ModelProto",
    "NodeDeviceConfigurationProto",
    "NodeProto",
    "OperatorProto",
    "OperatorSetIdProto",
    "OperatorSetProto",
    "OperatorStatus",
    "OptionalProto",
    "SequenceProto",
    "ShardedDimProto",
    "ShardingSpecProto",
    "SimpleShardedDimProto",
    "SparseTensorProto",
    "StringStringEntryProto",
    "TensorAnnotation",
    "TensorProto",
    "TensorShapeProto",
    "TrainingInfoProto",
    "TypeProto",
    "ValueInfoProto",
    "Version",
    "describe_class",
    "require_message",
]

_wire.link()
