"""The nodes that stand for one call of a local function."""

import copy
from collections.abc import Callable

from onnxkit._graph import FreshNames, defined_names, describe_node
from onnxkit._proto import FunctionProto, GraphProto, NodeProto, TensorShapeProto
from onnxkit._rewriting import keep_named, keep_where, rename_nested, require_text, substitute
from onnxkit._wire import find_all
from onnxkit._wording import counted, printable
from onnxkit.errors import EditError


def instantiate(
    function: FunctionProto, call: NodeProto, values: FreshNames, nodes: FreshNames
) -> FunctionProto:
    """A copy of the function whose nodes read and define the call's values, with the call's attributes."""
    _require_fit(function, call)
    instance = copy.copy(function)
    prefix = printable(call.name or function.name)

    def local_name(name: str) -> str:
        return values.make(f"{prefix}/{printable(name)}")

    _rename_values(instance, call, local_name)
    # The same symbol may stand for another size in each call.
    for size in find_all(instance, TensorShapeProto.Dimension, "dim_param"):
        size.ClearField("dim_param")
    for node in find_all(instance, NodeProto, "name"):
        if node.name:
            node.name = nodes.make(f"{prefix}/{printable(node.name)}")
    if _bind_attributes(instance, call):
        rename_nested(instance, local_name)
    _inherit_devices(instance, call)
    return instance


def _require_fit(function: FunctionProto, call: NodeProto) -> None:
    require_text(*call.input, *call.output)
    for noun, given, formal in (
        ("input", call.input, function.input),
        ("output", call.output, function.output),
    ):
        if any(given[len(formal) :]):
            raise EditError(
                f"Cannot inline {describe_node(call)}: it has {counted(len(given), noun)}, "
                f"and its function has {len(formal)}."
            )


def _rename_values(instance: FunctionProto, call: NodeProto, local_name: Callable[[str], str]) -> None:
    renames = dict.fromkeys(instance.input, "") | dict(zip(instance.input, call.input, strict=False))
    repeats = []
    for formal, actual in zip(instance.output, call.output, strict=False):
        if actual and formal in renames:
            repeats.append((formal, actual))
        elif actual:
            renames[formal] = actual
    inner = defined_names(instance) - renames.keys()
    renames |= {name: local_name(name) for name in sorted(inner, key=str)}
    keep_named(instance.value_info, inner)
    rename_nested(instance, local_name)
    substitute(instance, renames)
    # An output that is also an input, or another output, has no node of its own.
    for formal, actual in repeats:
        instance.node.add(op_type="Identity", input=[renames[formal]], output=[actual])


def _bind_attributes(instance: FunctionProto, call: NodeProto) -> bool:
    """Resolve the references to attributes, and return whether that brought in a graph."""
    given = {attribute.name: attribute for attribute in (*instance.attribute_proto, *call.attribute)}
    brought_graph = False
    for node in find_all(instance, NodeProto, "attribute"):
        keep_where(
            node.attribute, lambda attribute: not attribute.ref_attr_name or attribute.ref_attr_name in given
        )
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
                brought_graph |= bool(find_all(attribute, GraphProto))
    return brought_graph


def _inherit_devices(instance: FunctionProto, call: NodeProto) -> None:
    """Each node runs in the call's pipeline stage, and shards the call's tensors as the call did."""
    for configuration in call.device_configurations:
        for node in instance.node:
            if all(
                own.configuration_id != configuration.configuration_id for own in node.device_configurations
            ):
                node.device_configurations.append(configuration)
                specs, tensors = node.device_configurations[-1].sharding_spec, {*node.input, *node.output}
                specs[:] = [spec for spec in specs if spec.tensor_name in tensors]
