"""The message classes and enums of ONNX, each declared once."""

from onnxkit import _wire
from onnxkit._proto.base import PROTOBUF_LIMIT, Message, describe_class, require_message
from onnxkit._proto.enums import IR_VERSION, OperatorStatus, Version
from onnxkit._proto.models import (
    AttributeProto,
    DeviceConfigurationProto,
    FunctionProto,
    GraphProto,
    IntIntListEntryProto,
    ModelProto,
    NodeDeviceConfigurationProto,
    NodeProto,
    OperatorProto,
    OperatorSetIdProto,
    OperatorSetProto,
    ShardedDimProto,
    ShardingSpecProto,
    SimpleShardedDimProto,
    TrainingInfoProto,
)
from onnxkit._proto.values import (
    MapProto,
    OptionalProto,
    SequenceProto,
    SparseTensorProto,
    StringStringEntryProto,
    TensorAnnotation,
    TensorProto,
    TensorShapeProto,
    TypeProto,
    ValueInfoProto,
)

_wire.link()
