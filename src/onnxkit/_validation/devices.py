"""Rules for device configurations and the sharding of nodes."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from onnxkit._graph import Node, Place, Scope
from onnxkit._proto import (
    ModelProto,
    NodeDeviceConfigurationProto,
    ShardedDimProto,
    ShardingSpecProto,
)
from onnxkit._shapes import NOTHING, Dim, Value
from onnxkit._validation import codes
from onnxkit._validation.findings import Report
from onnxkit._validation.inference import LookUp
from onnxkit._validation.names import Namespace
from onnxkit._wire import find_all, rows
from onnxkit._wording import counted, quoted

_MOST_FACTORS = 64


class _Values(NamedTuple):
    """The values as one node sees them. A node that has an error has no `look_up`."""

    scope: Namespace
    look_up: LookUp | None

    def find(self, name: str) -> Value:
        return NOTHING if self.look_up is None else self.look_up(name)

    def may_have_been_own(self, name: str) -> bool:
        """Whether the fault is in the node's own inputs or outputs, and has been reported."""
        return self.scope.is_excused(name) or (self.look_up is None and self.scope.sees(name))


def check_devices(
    model: ModelProto, scopes: Iterable[Namespace], values: Callable[[Scope], LookUp], report: Report
) -> None:
    devices = _Devices(model, report)
    if not find_all(model, NodeDeviceConfigurationProto):
        return
    for scope in scopes:
        for position, (configurations,) in enumerate(rows(scope.body.node, "device_configurations")):
            if configurations is not None:
                node = scope.node(position)
                devices.check_node(
                    node, _Values(scope, None if report.is_broken(node.place) else values(scope))
                )


class _Devices:
    """The configurations of a model, checked as they are read."""

    def __init__(self, model: ModelProto, report: Report) -> None:
        self._report = report
        self._counts: dict[str, int | None] = {}
        """The number of devices of each configuration, or None where that is at fault."""
        for index, configuration in enumerate(model.configuration):
            name, count, names = configuration.name, configuration.num_devices, configuration.device
            fault = None
            if not name:
                fault = "has no name"
            elif name in self._counts:
                fault = "has the name of an earlier one"
            elif count < 1:
                fault = f"has {count} devices, but needs at least one"
            elif names and len(names) != count:
                fault = f"has {counted(count, 'device')}, but {counted(len(names), 'device name')}"
            self._counts[name] = None if fault else count
            if fault:
                place = Place(None, "configuration", index)
                report.add(codes.INVALID_CONFIGURATION, place, f"Configuration {quoted(name)} {fault}.")

    def check_node(self, node: Node, values: _Values) -> None:
        subject, seen = str(node), set()
        for configuration in node.proto.device_configurations:
            name = configuration.configuration_id
            # A configuration that has lost its name is probably the one that is meant.
            if name not in self._counts and "" not in self._counts:
                hint = self._report.speller.hint(name, self._counts, among="configurations")
                message = (
                    f"{subject} uses the configuration {quoted(name)}, which the model does not have.{hint}"
                )
                self._report.add(codes.UNKNOWN_CONFIGURATION, node.place, message, group=name)
            faults = list(self._faults(node, configuration, values))
            if name in seen:
                faults.append(f"has the configuration {quoted(name)} more than once.")
            seen.add(name)
            for fault in faults:
                self._report.add(codes.INVALID_SHARDING, node.place, f"{subject} {fault}")

    def _faults(
        self, node: Node, configuration: NodeDeviceConfigurationProto, values: _Values
    ) -> Iterator[str]:
        if configuration.pipeline_stage < 0:
            yield f"has the pipeline stage {configuration.pipeline_stage}, but stages count from 0."
        own = dict.fromkeys(name for name in node.inputs + node.outputs if name)
        sharded = set()
        for spec in configuration.sharding_spec:
            name = spec.tensor_name
            shards = f"shards {quoted(name)}"
            if name not in own:
                if not values.may_have_been_own(name):
                    hint = self._report.speller.hint(name, own)
                    yield f"{shards}, which is not one of its inputs or outputs.{hint}"
                continue
            if name in sharded:
                yield f"{shards} more than once in one configuration."
            sharded.add(name)
            if fault := spec_fault(spec, values.find(name), self._counts.get(configuration.configuration_id)):
                yield f"{shards} {fault}."


def spec_fault(spec: ShardingSpecProto, tensor: Value, device_count: int | None) -> str | None:
    """What is wrong with how a tensor is sharded, in words that follow `shards "x"`."""
    return _placement_fault(spec, device_count) or _axes_fault(spec, tensor) or _count_fault(spec)


def _placement_fault(spec: ShardingSpecProto, count: int | None) -> str | None:
    groups: dict[int, list[int]] = {}
    for entry in spec.index_to_device_group_map:
        if entry.key in groups:
            return f"with more than one device group {entry.key}"
        groups[entry.key] = list(entry.value)
    if not spec.device and not spec.sharded_dim:
        return "onto no device"
    for device in spec.device:
        if device not in groups and not _exists(device, count):
            return f"onto {device}, which is neither one of its groups nor {_describe_devices(count)}"
    return _group_fault(groups, count)


def _group_fault(groups: Mapping[int, list[int]], count: int | None) -> str | None:
    for key, members in groups.items():
        if not members:
            return f"with the group {key}, which has no devices"
        for device, times in Counter(members).items():
            if not _exists(device, count):
                return f"with the group {key}, whose member {device} is not {_describe_devices(count)}"
            if times > 1:
                return f"with the group {key}, which has device {device} more than once"
    return None


def _exists(device: int, count: int | None) -> bool:
    return device >= 0 and (count is None or device < count)


def _describe_devices(count: int | None) -> str:
    return "a device" if count is None else f"a device of the configuration (0 to {count - 1})"


def _axes_fault(spec: ShardingSpecProto, tensor: Value) -> str | None:
    shape, seen = tensor.dims, set()
    for cut in spec.sharded_dim:
        axis, size = cut.axis, None
        if shape is not None:
            if not -len(shape) <= axis < len(shape):
                return f"along axis {axis}, but it is {tensor}, of rank {len(shape)}"
            axis, size = axis % len(shape), shape[axis]
        if axis in seen:
            return f"along axis {axis} more than once"
        seen.add(axis)
        if fault := _cut_fault(cut, size):
            return f"along axis {cut.axis} {fault}"
    return None


def _cut_fault(cut: ShardedDimProto, size: Dim | None) -> str | None:
    """Several parts describe an axis that a reshape has fused, so their sizes multiply."""
    parts = cut.simple_sharding
    if not 0 < len(parts) <= _MOST_FACTORS:
        return f"in {counted(len(parts), 'part')}, but simple_sharding needs 1 to {_MOST_FACTORS}"
    for part in parts:
        if part.num_shards < 1:
            return f"into {part.num_shards} shards, but needs at least one"
        if part.dim_value < 0:
            return f"as of size {part.dim_value}, which is negative"
    if isinstance(size, int) and all(part.HasField("dim_value") for part in parts):
        stated = math.prod(part.dim_value for part in parts)
        if stated != size:
            return f"as of size {stated}, but that axis has {size}"
    return None


def _count_fault(spec: ShardingSpecProto) -> str | None:
    """With one shard, the whole tensor is on each device. Otherwise each shard has one entry."""
    shards, entries = 1, len(spec.device)
    for cut in spec.sharded_dim:
        for part in cut.simple_sharding:
            shards *= part.num_shards
            if shards > 2**63:
                return "into more shards than can be counted"
    if spec.sharded_dim and shards != entries and not (shards == 1 and entries):
        return f"into {counted(shards, 'shard')}, but lists {entries} in device, and needs one entry for each"
    return None
