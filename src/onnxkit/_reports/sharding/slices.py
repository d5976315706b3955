"""Turns one sharding spec into the slice that each device holds, as data and in words.

Shards are numbered in row-major order over the cuts, as the spec lists them. The specification leaves
an uneven cut to the backend. It is made here as Split makes it: the last parts are short, or empty.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from onnxkit._proto import NodeProto, ShardedDimProto, ShardingSpecProto
from onnxkit._shapes import TypedScope, Value
from onnxkit._tensors import DTYPES
from onnxkit._validation.devices import spec_fault
from onnxkit._wording import printable

Ranges: TypeAlias = tuple[tuple[int, int], ...]
Region: TypeAlias = tuple[Ranges, ...]
"""The indices that are held along each axis."""

_MOST_RANGES = 100_000
_MOST_SHOWN = 3


@dataclass(frozen=True)
class AxisSlice:
    """Part number `part`, counted from 0, of the `parts` of an axis."""

    axis: int
    part: int
    parts: int
    ranges: Ranges | None
    """Each a start and a stop: one, unless the axis was fused from several. None if its size is unknown."""


@dataclass(frozen=True)
class Shard:
    """One part of a tensor, and the devices that hold it."""

    devices: tuple[int, ...]
    """Each has a copy."""
    slices: tuple[AxisSlice, ...]
    """The axes that are not listed are held whole."""
    shape: tuple[int | None, ...] | None
    bytes: int | None


def shards_of(spec: ShardingSpecProto, tensor: Value) -> tuple[Shard, ...]:
    """The shards of a spec in which `spec_fault` finds nothing."""
    groups = {entry.key: tuple(entry.value) for entry in spec.index_to_device_group_map}
    holders = [groups.get(device, (device,)) for device in spec.device]
    cuts = list(itertools.product(*(_axis_slices(cut, tensor) for cut in spec.sharded_dim)))
    if len(cuts) == 1:
        return (_shard(tuple(dict.fromkeys(itertools.chain(*holders))), (), tensor),)
    return tuple(_shard(devices, slices, tensor) for devices, slices in zip(holders, cuts, strict=True))


def region_of(shard: Shard, shape: Sequence[int]) -> Region | None:
    """None if the spec does not say enough."""
    held: dict[int, Ranges] = {axis: ((0, size),) for axis, size in enumerate(shape)}
    for part in shard.slices:
        if part.ranges is None:
            return None
        held[part.axis] = part.ranges
    return tuple(held.values())


def covered(regions: Collection[Region]) -> int:
    """The number of elements in the union of regions of one tensor."""
    if len(regions) <= 1 or () in regions:
        return sum(math.prod(map(_length, region)) for region in regions)
    edges = sorted(
        (position, number) for number, region in enumerate(regions) for span in region[0] for position in span
    )
    inner = [region[1:] for region in regions]
    count = previous = 0
    inside: set[int] = set()
    for position, number in edges:
        count += (position - previous) * covered({inner[other] for other in inside})
        inside ^= {number}
        previous = position
    return count


def _length(ranges: Ranges) -> int:
    return sum(stop - start for start, stop in ranges)


def _shard(devices: tuple[int, ...], slices: tuple[AxisSlice, ...], tensor: Value) -> Shard:
    if tensor.dims is None:
        return Shard(devices, slices, None, None)
    shape = [size if isinstance(size, int) else None for size in tensor.dims]
    for part in slices:
        shape[part.axis] = None if part.ranges is None else _length(part.ranges)
    sizes = [size for size in shape if size is not None]
    element = DTYPES.get(tensor.dtype)
    size = element.byte_size(math.prod(sizes)) if element and element.bits and sizes == shape else None
    return Shard(devices, slices, tuple(shape), size)


def _axis_slices(cut: ShardedDimProto, tensor: Value) -> list[AxisSlice]:
    axis = cut.axis % len(tensor.dims) if tensor.dims else cut.axis
    size = tensor.dims[axis] if tensor.dims else None
    factors = _factors(cut, size if isinstance(size, int) else None)
    counts = [simple.num_shards for simple in cut.simple_sharding]
    return [
        AxisSlice(
            axis, part, math.prod(counts), None if factors is None else _ranges(factors, counts, choice)
        )
        for part, choice in enumerate(itertools.product(*map(range, counts)))
    ]


def _factors(cut: ShardedDimProto, size: int | None) -> list[int] | None:
    """The sizes of the axes that were fused into this one. Its own size can supply one of them."""
    stated = [simple.dim_value for simple in cut.simple_sharding if simple.HasField("dim_value")]
    missing, known = len(cut.simple_sharding) - len(stated), math.prod(stated)
    if not missing:
        return stated
    if missing > 1 or size is None or not known or size % known:
        return None
    return [
        simple.dim_value if simple.HasField("dim_value") else size // known for simple in cut.simple_sharding
    ]


def _ranges(factors: list[int], counts: list[int], choice: tuple[int, ...]) -> Ranges | None:
    ranges: Ranges = ((0, 1),)
    for size, count, part in zip(factors, counts, choice, strict=True):
        width = -(-size // count)
        start, stop = min(part * width, size), min((part + 1) * width, size)
        if start == stop:
            return ()
        if stop - start == size:
            ranges = tuple((first * size, last * size) for first, last in ranges)
        elif _length(ranges) > _MOST_RANGES:
            return None
        else:
            ranges = tuple((row * size + start, row * size + stop) for span in ranges for row in range(*span))
    return ranges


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
