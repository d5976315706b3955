"""What each device holds, under each of a model's device configurations."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from onnxkit._graph import Node, Stored, describe_node, input_names
from onnxkit._proto import DeviceConfigurationProto, NodeDeviceConfigurationProto, TensorProto
from onnxkit._reports.sharding.slices import Region, Shard, covered, region_of, shards_of
from onnxkit._reports.subject import Opened, Source, open_source, plain_shape, stored_tensor, type_name, weigh
from onnxkit._shapes import TypedScope, input_symbols, require_symbols
from onnxkit._storage import unmaps_files
from onnxkit._tensors import Array, np, to_array, to_dense
from onnxkit._validation.devices import spec_fault
from onnxkit._wire import find_all, rows
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import TensorError

_MOST_DEVICES = 100_000
_MOST_CALLS = 100_000


@dataclass(frozen=True)
class DeviceLoad:
    """What one device holds under one configuration."""

    configuration: str
    device: int
    name: str | None
    weight_bytes: int
    """What the specs put on the device. An element that several nodes put there counts once."""
    stages: tuple[int, ...]
    """The pipeline stages of the nodes whose specs name the device."""


@dataclass(frozen=True)
class ShardedTensor:
    """One input or output of one node."""

    configuration: str
    node: str
    name: str
    type: str
    shape: tuple[int | str | None, ...] | None
    is_weight: bool
    shards: tuple[Shard, ...]


@dataclass(frozen=True)
class Stage:
    """One pipeline stage of one configuration."""

    configuration: str
    stage: int
    nodes: int
    weight_bytes: int
    """The whole size of the weights that its nodes read."""
    devices: tuple[int, ...]
    """Those that its nodes' specs name. ONNX does not tie a stage to a device in any other way."""


@dataclass(frozen=True)
class Sharding:
    """How a model is spread over devices, under each of its configurations."""

    devices: tuple[DeviceLoad, ...]
    tensors: tuple[ShardedTensor, ...]
    stages: tuple[Stage, ...]
    unplaced_bytes: dict[str, int]
    """For each configuration, the size of the initializers that no spec puts on any device."""
    problems: tuple[str, ...]
    """The annotations that make no sense, and were left out."""


@unmaps_files
def sharding(model: Source, dims: Mapping[str, int] | None = None, *, assume: Iterable[str] = ()) -> Sharding:
    """Work out the slice of each tensor that each device holds. No weights are read.

    Args:
        model: A model or its file.
        dims: Sizes for the symbols of the inputs. Without one, a slice has a number but no range.
        assume: Facts about the symbols, such as `past + seq <= 1024`.
    """
    layouts, problems = read_layouts(open_source(model, assume=assume), dims or {})
    return Sharding(
        devices=tuple(load for layout in layouts.values() for load in layout.loads()),
        tensors=tuple(tensor for layout in layouts.values() for tensor in layout.tensors),
        stages=tuple(stage for layout in layouts.values() for stage in layout.stages()),
        unplaced_bytes={name: layout.holdings.unplaced_bytes() for name, layout in layouts.items()},
        problems=tuple(dict.fromkeys(problems)),
    )


def read_layouts(opened: Opened, dims: Mapping[str, int]) -> tuple[dict[str, Layout], list[str]]:
    """Each configuration by name, and what could not be read."""
    model = opened.model
    require_symbols(dims, input_symbols(model.graph))
    if not model.configuration and not find_all(model, NodeDeviceConfigurationProto):
        return {}, []
    graph = opened.analyze(dims).graph
    weights = {
        WeightKey(scope.path, name, name in scope.initializers): tensor
        for scope in graph.walk()
        for name, tensor in scope.stored().items()
    }
    layouts, problems = {}, []
    for configuration in model.configuration:
        subject = f"Configuration {quoted(configuration.name)}"
        if configuration.name in layouts:
            problems.append(f"{subject} has the name of an earlier one.")
        elif not 0 < configuration.num_devices <= _MOST_DEVICES:
            problems.append(
                f"{subject} has {configuration.num_devices:,} devices, not 1 to {_MOST_DEVICES:,}."
            )
        else:
            layouts[configuration.name] = Layout(configuration, Holdings(weights))

    for run in _runs(graph):
        for index, (stated,) in enumerate(rows(run.scope.body.node, "device_configurations")):
            if stated is not None:
                problems += _add_node(layouts, run.scope.node(index), run)
    return layouts, problems


def _add_node(layouts: Mapping[str, Layout], node: Node, run: _Run) -> Iterator[str]:
    for annotation in node.proto.device_configurations:
        name = annotation.configuration_id
        if name in layouts:
            faults = layouts[name].add(node, annotation, run)
        else:
            faults = [f"uses the configuration {quoted(name)}, which is missing or at fault"]
        yield from (f"{describe_node(node.proto)} {fault}." for fault in faults)


class Layout:
    """Collects what the nodes say under one configuration."""

    def __init__(self, configuration: DeviceConfigurationProto, holdings: Holdings) -> None:
        self.configuration, self.holdings = configuration, holdings
        self.tensors: dict[ShardedTensor, None] = {}
        """Each once, though a function may be called many times."""
        self._stage_nodes: Counter[int] = Counter()
        self._stage_weights: defaultdict[int, set[WeightKey]] = defaultdict(set)
        self._stage_devices: defaultdict[int, set[int]] = defaultdict(set)

    def add(self, node: Node, annotation: NodeDeviceConfigurationProto, run: _Run) -> list[str]:
        """Returns what is wrong with the annotation, to follow the node's name."""
        faults = []
        devices: set[int] = set()
        for spec in annotation.sharding_spec:
            name, value = spec.tensor_name, run.scope[spec.tensor_name]
            if not name or name not in (*node.inputs, *node.outputs):
                faults.append(f"shards {quoted(name)}, which is not one of its inputs or outputs")
            elif fault := spec_fault(spec, value, self.configuration.num_devices):
                faults.append(f"shards {quoted(name)} {fault}")
            else:
                shards, weight = shards_of(spec, value), run.weight(name)
                facts = type_name(value.dtype), plain_shape(value.dims), weight is not None
                tensor = ShardedTensor(self.configuration.name, node.label, name, *facts, shards)
                self.tensors[tensor] = None
                devices.update(device for shard in shards for device in shard.devices)
                if weight is not None and not self.holdings.place(weight, shards):
                    faults.append(f"shards {quoted(name)} along a fused axis whose ranges cannot be listed")
        if annotation.HasField("pipeline_stage"):
            stage = annotation.pipeline_stage
            self._stage_nodes[stage] += 1
            self._stage_weights[stage].update(filter(None, map(run.weight, run.scope.flow.reads[node.index])))
            self._stage_devices[stage] |= devices
        return faults

    def loads(self) -> Iterator[DeviceLoad]:
        configuration = self.configuration
        names = dict(enumerate(configuration.device))
        for device in range(configuration.num_devices):
            stages = tuple(
                sorted(stage for stage, devices in self._stage_devices.items() if device in devices)
            )
            yield DeviceLoad(
                configuration.name, device, names.get(device), self.holdings.bytes_on(device), stages
            )

    def stages(self) -> Iterator[Stage]:
        for stage, nodes in sorted(self._stage_nodes.items()):
            size = self.holdings.whole_bytes(self._stage_weights[stage])
            yield Stage(
                self.configuration.name, stage, nodes, size, tuple(sorted(self._stage_devices[stage]))
            )


class WeightKey(NamedTuple):
    graph: str
    name: str
    is_initializer: bool


class _Run(NamedTuple):
    """A scope, as one call of the function that it may be in sees it."""

    scope: TypedScope
    passed: Mapping[str, WeightKey | None]
    """The weight behind each input of that function."""

    def weight(self, name: str) -> WeightKey | None:
        owner = self.scope.owner(name)
        if owner is not None and stored_tensor(owner, name) is not None:
            return WeightKey(owner.path, name, name in owner.initializers)
        return self.passed.get(name) if owner is self.scope.top else None


def _runs(top: TypedScope) -> list[_Run]:
    runs = [_Run(top, {})]
    for run in runs:
        scope = run.scope
        runs += (_Run(graph, run.passed) for graphs in scope.children.values() for graph in graphs.values())
        for index, function in scope.calls.items() if len(runs) < _MOST_CALLS else ():
            weights = map(run.weight, scope.node(index).inputs)
            runs.append(_Run(function, dict(zip(input_names(function.body), weights, strict=False))))
    return runs


class Holdings:
    """Under one configuration."""

    def __init__(self, weights: Mapping[WeightKey, Stored]) -> None:
        self.weights = weights
        self.regions: defaultdict[int, dict[WeightKey, set[Region]]] = defaultdict(dict)
        """By device. A weight has several when nodes cut it in different ways."""

    def place(self, key: WeightKey, shards: Iterable[Shard]) -> bool:
        """False if the shards do not say which elements they hold."""
        for shard in shards:
            region = region_of(shard, self.weights[key].dims)
            if region is None:
                return False
            for device in shard.devices:
                self.regions[device].setdefault(key, set()).add(region)
        return True

    def bytes_on(self, device: int) -> int:
        return sum(self._share(key, regions) for key, regions in self.regions.get(device, {}).items())

    def whole_bytes(self, keys: Iterable[WeightKey]) -> int:
        return sum(weigh(key.name, self.weights[key]).bytes for key in keys)

    def unplaced_bytes(self) -> int:
        placed = {key for held in self.regions.values() for key in held}
        return self.whole_bytes(key for key in self.weights if key.is_initializer and key not in placed)

    def _share(self, key: WeightKey, regions: set[Region]) -> int:
        """In proportion, which also serves for strings and for sparse tensors."""
        weight = weigh(key.name, self.weights[key])
        whole = math.prod(weight.shape)
        return -(-weight.bytes * covered(regions) // whole) if whole > 0 else 0


@unmaps_files
def weight_slice(model: Source, name: str, device: int, configuration: str | None = None) -> Array:
    """The part of a weight that a device holds: a read-only view, where the bytes allow it.

    Args:
        model: A model or its file, which is mapped, so that only the part is ever read.
        name: An initializer, or the output of a Constant node.
        device: The device's number in the configuration.
        configuration: Its name. It may be left out when the model has only one.
    """
    layouts, problems = read_layouts(open_source(model, with_data=True), {})
    holdings = _choose(layouts, configuration).holdings
    key = next((key for key in holdings.weights if key.name == name), None)
    if key is None:
        hint = suggestion(name, (key.name for key in holdings.weights))
        raise TensorError(f"The model has no weight {quoted(name)}.{hint}")
    regions = holdings.regions.get(device, {}).get(key, set())
    if not regions:
        cause = next((f" {problem}" for problem in problems if quoted(name) in problem), "")
        raise TensorError(f"No sharding spec puts any of {quoted(name)} on device {device}.{cause}")
    if len(regions) > 1:
        raise TensorError(
            f"Device {device} holds {len(regions)} different slices of {quoted(name)}, not one."
        )
    stored = holdings.weights[key]
    return _cut(to_array(stored) if isinstance(stored, TensorProto) else to_dense(stored), *regions)


def _choose(layouts: dict[str, Layout], name: str | None) -> Layout:
    if name is None and len(layouts) == 1:
        return next(iter(layouts.values()))
    if name is None or name not in layouts:
        wanted = (
            "Name a device configuration" if name is None else f"There is no configuration {quoted(name)}"
        )
        raise TensorError(f"{wanted}. The model has {', '.join(map(quoted, layouts)) or 'none'}.")
    return layouts[name]


def _cut(array: Array, region: Region) -> Array:
    """Slice first, so that what has to be copied for a fused axis is small."""
    spans = (slice(ranges[0][0], ranges[-1][1]) if ranges else slice(0) for ranges in region)
    array = array[(*spans, ...)]
    for axis, ranges in enumerate(region):
        if len(ranges) > 1:
            array = array.take(np.concatenate([np.arange(*span) for span in ranges]) - ranges[0][0], axis)
    return array
