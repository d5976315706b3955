"""What each device holds, under each of a model's device configurations."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from onnxkit._graph import captured_names, describe_node
from onnxkit._proto import DeviceConfigurationProto, NodeDeviceConfigurationProto, NodeProto
from onnxkit._reports.nodes import label_of
from onnxkit._reports.sharding.holdings import Holdings, WeightKey, weights_in_view
from onnxkit._reports.sharding.slices import Shard, shards_of
from onnxkit._reports.sizes import input_symbols, require_symbols
from onnxkit._reports.sources import Opened, Source, open_source
from onnxkit._reports.stored import type_name
from onnxkit._reports.summary import plain_shape
from onnxkit._shapes import TypedScope, analyze
from onnxkit._validation.devices import spec_fault
from onnxkit._wire import find_all, rows
from onnxkit._wording import quoted

_MOST_DEVICES = 100_000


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


def sharding(model: Source, dims: Mapping[str, int] | None = None) -> Sharding:
    """Work out the slice of each tensor that each device holds. No weights are read.

    Args:
        model: A model or its file.
        dims: Sizes for the symbols of the inputs. Without one, a slice has a number but no range.
    """
    layouts, problems = read_layouts(open_source(model), dims or {})
    return Sharding(
        devices=tuple(load for layout in layouts.values() for load in layout.loads()),
        tensors=tuple(tensor for layout in layouts.values() for tensor in layout.tensors),
        stages=tuple(stage for layout in layouts.values() for stage in layout.stages()),
        unplaced_bytes={name: layout.holdings.unplaced_bytes() for name, layout in layouts.items()},
        problems=tuple(dict.fromkeys(problems)),
    )


def read_layouts(opened: Opened, dims: Mapping[str, int]) -> tuple[dict[str, "Layout"], list[str]]:
    """Each configuration by name, and what could not be read."""
    model = opened.model
    require_symbols(dims, input_symbols(model))
    if not model.configuration and not find_all(model, NodeDeviceConfigurationProto):
        return {}, []
    graph = analyze(model, model_path=opened.path, sizes=dims, check_types=False).graph
    weights, views = weights_in_view(graph)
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

    for scope, view in views:
        for index, (annotations,) in enumerate(rows(scope.body.node, "device_configurations")):
            if annotations is not None:
                problems += _add_node(layouts, scope.body.node[index], scope, view)
    return layouts, problems


def _add_node(
    layouts: Mapping[str, "Layout"], node: NodeProto, scope: TypedScope, view: Mapping[str, WeightKey | None]
) -> Iterator[str]:
    for annotation in node.device_configurations:
        name = annotation.configuration_id
        if name in layouts:
            faults = layouts[name].add(node, annotation, scope, view)
        else:
            faults = [f"uses the configuration {quoted(name)}, which is missing or at fault"]
        yield from (f"{describe_node(node)} {fault}." for fault in faults)


class Layout:
    """Collects what the nodes say under one configuration."""

    def __init__(self, configuration: DeviceConfigurationProto, holdings: Holdings) -> None:
        self.configuration, self.holdings = configuration, holdings
        self.tensors: dict[ShardedTensor, None] = {}
        """Each once, though a function may be called many times."""
        self._stage_nodes: Counter[int] = Counter()
        self._stage_weights: defaultdict[int, set[WeightKey]] = defaultdict(set)
        self._stage_devices: defaultdict[int, set[int]] = defaultdict(set)

    def add(
        self,
        node: NodeProto,
        annotation: NodeDeviceConfigurationProto,
        scope: TypedScope,
        view: Mapping[str, WeightKey | None],
    ) -> list[str]:
        """Returns what is wrong with the annotation, to follow the node's name."""
        faults = []
        devices: set[int] = set()
        for spec in annotation.sharding_spec:
            name, value = spec.tensor_name, scope[spec.tensor_name]
            if not name or name not in (*node.input, *node.output):
                faults.append(f"shards {quoted(name)}, which is not one of its inputs or outputs")
            elif fault := spec_fault(spec, value, self.configuration.num_devices):
                faults.append(f"shards {quoted(name)} {fault}")
            else:
                shards, weight = shards_of(spec, value), view.get(name)
                facts = type_name(value.dtype), plain_shape(value.dims), weight is not None
                tensor = ShardedTensor(self.configuration.name, label_of(node), name, *facts, shards)
                self.tensors[tensor] = None
                devices.update(device for shard in shards for device in shard.devices)
                if weight is not None and not self.holdings.place(weight, shards):
                    faults.append(f"shards {quoted(name)} along a fused axis whose ranges cannot be listed")
        if annotation.HasField("pipeline_stage"):
            stage = annotation.pipeline_stage
            self._stage_nodes[stage] += 1
            self._stage_weights[stage].update(
                filter(None, map(view.get, (*node.input, *captured_names(node))))
            )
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
