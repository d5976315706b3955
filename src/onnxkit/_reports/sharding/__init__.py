"""How a model is spread over devices, as its multi-device annotations say."""

from onnxkit._reports.sharding.annotating import annotate_node
from onnxkit._reports.sharding.report import (
    DeviceLoad,
    ShardedTensor,
    Sharding,
    Stage,
    sharding,
    weight_slice,
)
from onnxkit._reports.sharding.slices import (
    AxisSlice,
    Shard,
    describe_node_sharding,
    describe_shard,
    devices_text,
)
