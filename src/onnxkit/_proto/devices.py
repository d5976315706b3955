"""How a model is spread over several devices."""

from onnxkit._proto.base import Message
from onnxkit._proto.fields import int32, int64, messages, repeated, string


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
