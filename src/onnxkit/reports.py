"""Answers about a model: what it holds, what it costs, what changed, how it is quantized and sharded.

Each report takes a `ModelProto` or a path, and returns frozen dataclasses. A path is mapped, not read.
"""

from onnxkit._reports.cost import Cost, ModuleCost, Uncounted, cost
from onnxkit._reports.diff import Change, Diff, NodeChange, TensorChange, diff
from onnxkit._reports.quantization import (
    FloatWeight,
    ModuleQuantization,
    Quantization,
    QuantizedTensor,
    annotate_quantization,
    quantization,
)
from onnxkit._reports.sharding import (
    AxisSlice,
    DeviceLoad,
    Shard,
    ShardedTensor,
    Sharding,
    Stage,
    annotate_node,
    sharding,
    weight_slice,
)
from onnxkit._reports.subject import Weight
from onnxkit._reports.summary import Port, Summary, summarize

__all__ = [
    "AxisSlice",
    "Change",
    "Cost",
    "DeviceLoad",
    "Diff",
    "FloatWeight",
    "ModuleCost",
    "ModuleQuantization",
    "NodeChange",
    "Port",
    "Quantization",
    "QuantizedTensor",
    "Shard",
    "ShardedTensor",
    "Sharding",
    "Stage",
    "Summary",
    "TensorChange",
    "Uncounted",
    "Weight",
    "annotate_node",
    "annotate_quantization",
    "cost",
    "diff",
    "quantization",
    "sharding",
    "summarize",
    "weight_slice",
]
