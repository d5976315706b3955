"""Sharding in words."""

from collections.abc import Sequence

from onnxkit._proto import NodeProto
from onnxkit._reports.sharding.slices import AxisSlice, Shard, shards_of
from onnxkit._shapes import TypedScope
from onnxkit._validation.devices import spec_fault
from onnxkit._wording import printable

_MOST_SHOWN = 3


def devices_text(devices: Sequence[int]) -> str:
    """`device 0`, `devices 0, 2` or `devices 0-7`."""
    if len(devices) == 1:
        return f"device {devices[0]}"
    is_run = len(devices) > 2 and list(devices) == list(range(devices[0], devices[0] + len(devices)))
    return f"devices {devices[0]}-{devices[-1]}" if is_run else f"devices {', '.join(map(str, devices))}"


def describe_shard(shard: Shard) -> str:
    """`[:, 0:256]`, in the way of NumPy, or `whole`."""
    if not shard.slices:
        return "whole"
    if shard.shape is None:
        return ", ".join(f"{_slice_text(part)} of axis {part.axis}" for part in shard.slices)
    by_axis = {part.axis: _slice_text(part) for part in shard.slices}
    return f"[{', '.join(by_axis.get(axis, ':') for axis in range(len(shard.shape)))}]"


def describe_node_sharding(node: NodeProto, scope: TypedScope) -> list[str]:
    """A line for each stage and each shard that a node states."""
    lines = []
    for configuration in node.device_configurations:
        name = printable(configuration.configuration_id)
        if configuration.HasField("pipeline_stage"):
            lines.append(f"{name}: stage {configuration.pipeline_stage}")
        for spec in configuration.sharding_spec:
            subject, tensor = f"{name}: {printable(spec.tensor_name)}", scope[spec.tensor_name]
            if fault := spec_fault(spec, tensor, None):
                lines.append(f"{subject} is sharded {fault}")
            else:
                shards = shards_of(spec, tensor)
                lines += (f"{subject} {describe_shard(s)} on {devices_text(s.devices)}" for s in shards)
    return lines


def _slice_text(part: AxisSlice) -> str:
    if part.ranges is None:
        return f"part {part.part + 1} of {part.parts}"
    spans = [f"{start}:{stop}" for start, stop in part.ranges[:_MOST_SHOWN]]
    return " + ".join(spans + ["…"] * (len(part.ranges) > _MOST_SHOWN)) or "nothing"
