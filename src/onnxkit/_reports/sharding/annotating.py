"""Writes a node's multi-device annotation in one call."""

from collections.abc import Iterable, Mapping, Sequence

from onnxkit._graph import all_bodies, describe_node
from onnxkit._proto import (
    GraphProto,
    ModelProto,
    NodeDeviceConfigurationProto,
    NodeProto,
    ShardingSpecProto,
    Version,
    require_message,
)
from onnxkit._shapes import NOTHING, Value, read_type
from onnxkit._validation.devices import spec_fault
from onnxkit._wire import rows
from onnxkit._wording import counted, quoted, suggestion
from onnxkit.errors import EditError

_FIRST_IR_VERSION = Version.IR_VERSION_2025_05_12


def annotate_node(
    model: ModelProto,
    node: NodeProto | str,
    configuration: str,
    *,
    devices: Iterable[int | Sequence[int]] = (),
    split: Mapping[str, int | Mapping[int, int]] | None = None,
    replicate: Iterable[str] = (),
    stage: int | None = None,
) -> None:
    """Say how a node runs under a device configuration, in place of what it said before.

    The configuration is added if the model lacks it, and grows to hold the devices unless it names
    its own. The IR version is raised if it is too old. A refusal changes nothing.

    Args:
        model: The model to change.
        node: One of its nodes, or that node's name.
        configuration: The configuration's name.
        devices: For each shard, a device, or a group of devices that each get a copy.
        split: For inputs and outputs by name, the axis to cut into one shard for each entry of
            `devices`, or the number of parts of several axes, as in `{0: 2, 1: 2}`.
        replicate: The inputs and outputs that all the devices hold whole.
        stage: The node's pipeline stage.
    """
    require_message(model, ModelProto)
    node = _find_node(model, node) if isinstance(node, str) else node
    require_message(node, NodeProto)
    groups = [list(entry) if isinstance(entry, Iterable) else [entry] for entry in devices]
    everyone = list(dict.fromkeys(device for group in groups for device in group))
    specs = [
        _spec(name, groups, cuts if isinstance(cuts, Mapping) else {cuts: len(groups)})
        for name, cuts in (split or {}).items()
    ]
    specs += (
        _spec(name, [everyone], {}) for name in ([replicate] if isinstance(replicate, str) else replicate)
    )
    annotation = NodeDeviceConfigurationProto(
        configuration_id=configuration, sharding_spec=specs, pipeline_stage=stage
    )
    entry = next((entry for entry in model.configuration if entry.name == configuration), None)
    if fault := _fault(model.graph, node, annotation, entry.num_devices if entry and entry.device else None):
        raise EditError(f"{describe_node(node)} cannot {fault}")

    entry = entry or model.configuration.add(name=configuration)
    if not entry.device:
        entry.num_devices = max(entry.num_devices, max(everyone, default=0) + 1)
    for position, old in reversed(list(enumerate(node.device_configurations))):
        if old.configuration_id == configuration:
            del node.device_configurations[position]
    node.device_configurations.append(annotation)
    model.ir_version = max(model.ir_version, _FIRST_IR_VERSION)


def _find_node(model: ModelProto, name: str) -> NodeProto:
    named = [
        (label, body, i) for body in all_bodies(model) for i, (label,) in enumerate(rows(body.node, "name"))
    ]
    found = [body.node[index] for label, body, index in named if label == name]
    if len(found) != 1:
        hint = "" if found else suggestion(name, (label for label, _, _ in named))
        raise EditError(f"The model has {counted(len(found), 'node')} named {quoted(name)}, not one.{hint}")
    return found[0]


def _spec(name: str, groups: list[list[int]], cuts: Mapping[int, int]) -> ShardingSpecProto:
    spec = ShardingSpecProto(tensor_name=name)
    for group in groups:
        if len(group) == 1:
            spec.device.append(group[0])
        else:
            # Negative keys cannot be taken for devices.
            key = -1 - len(spec.index_to_device_group_map)
            spec.device.append(key)
            spec.index_to_device_group_map.add(key=key, value=group)
    for axis, parts in cuts.items():
        spec.sharded_dim.add(axis=axis).simple_sharding.add(num_shards=parts)
    return spec


def _fault(
    graph: GraphProto, node: NodeProto, annotation: NodeDeviceConfigurationProto, device_count: int | None
) -> str | None:
    if not annotation.configuration_id:
        return "use a configuration that has no name."
    if annotation.pipeline_stage < 0:
        return f"be in stage {annotation.pipeline_stage}: stages count from 0."
    own, seen = [name for name in (*node.input, *node.output) if name], set()
    for spec in annotation.sharding_spec:
        name = spec.tensor_name
        if name not in own:
            return f"shard {quoted(name)}, which is not one of its inputs or outputs.{suggestion(name, own)}"
        if name in seen:
            return f"shard {quoted(name)} in two ways."
        seen.add(name)
        if fault := spec_fault(spec, _declared(graph, name), device_count):
            return f"shard {quoted(name)} {fault}."
    return None


def _declared(graph: GraphProto, name: str) -> Value:
    """What the main graph states of a value. Inference would take too long for a call on every node."""
    for other, dtype, dims in rows(graph.initializer, "name", "data_type", "dims"):
        if other == name:
            return Value(dtype, dims)
    entries = (entry for entries in (graph.input, graph.output, graph.value_info) for entry in entries)
    return next((read_type(entry.type) for entry in entries if entry.name == name), NOTHING)
