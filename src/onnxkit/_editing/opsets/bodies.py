"""The function bodies of standard operators, which are the lowerings of a conversion."""

import copy
from collections.abc import Callable, Hashable, Sequence

from onnxkit._builders import make_attribute, make_attribute_ref, make_opsetid
from onnxkit._editing.inline import inline_keys
from onnxkit._editing.opsets.draft import Draft, Job, Refusal
from onnxkit._editing.opsets.facts import Facts
from onnxkit._editing.opsets.steps.lowerings import LOWERING_OPSET, LOWERINGS, lower
from onnxkit._editing.opsets.walk import bring_to_target
from onnxkit._graph import FreshNames, function_key, opset_versions, scopes
from onnxkit._operators import ONNX_DOMAIN, Schema, find_schema
from onnxkit._proto import FunctionProto, ModelProto, NodeProto, TypeProto
from onnxkit._shapes import Value, to_type_proto

_SCRATCH_DOMAIN = "onnxkit.body"
_IR_VERSION = 10
_CAST_LIKE_SINCE = 15  # Without it, a body cannot give its constants the type of its input.

# One body serves every node of these, whatever its types and attributes.
_GENERIC = {
    *("Celu", "Elu", "GreaterOrEqual", "HardSigmoid", "HardSwish", "LeakyRelu", "LessOrEqual", "Mish"),
    *("PRelu", "Relu", "Selu", "Softsign", "SwiGLU", "Swish", "ThresholdedRelu"),
}
# The specification makes these functions only from some version on, or never.
_FUNCTION_SINCE = {"DepthToSpace": 28, "Gemm": 29, "SpaceToDepth": 28}
_PRIMITIVE = {"Equal", "Max", "Min", "TensorScatter", "Trilu"}


def _has_body(schema: Schema) -> bool:
    """Whether `function_body` knows this version of an operator."""
    name, version = schema.name, schema.since_version
    return (
        name in LOWERINGS.keys() - _PRIMITIVE
        and version >= _FUNCTION_SINCE.get(name, 0)
        and schema is find_schema(name, max(version, LOWERING_OPSET))
    )


def body_opsets(schema: Schema, *, generic: bool) -> list[int]:
    """The first opset in which the operator has a body for all nodes, or else one for each node."""
    if not _has_body(schema) or generic != (schema.name in _GENERIC):
        return []
    return [max(schema.since_version, _CAST_LIKE_SINCE) if generic else schema.since_version]


def generic_body(schema: Schema, opset: int) -> FunctionProto | None:
    """The body for all nodes of an operator, which refers to their attributes."""
    if schema is not find_schema(schema.name, opset):
        return None
    node = NodeProto(
        op_type=schema.name,
        input=[parameter.name for parameter in schema.inputs],
        output=[parameter.name for parameter in schema.outputs],
        attribute=[make_attribute_ref(name, item.type) for name, item in schema.attributes.items()],
    )
    holder = _holder(schema, node, opset)
    holder.functions[0].attribute_proto.extend(
        make_attribute(name, default) for name, default in schema.defaults.items()
    )
    return _lowered(holder, opset)


def function_body(node: NodeProto, input_types: Sequence[TypeProto], opset: int) -> FunctionProto | None:
    """What one node of a standard operator computes, in simpler operators of the same opset.

    None if the operator has no body, or the body depends on a type or a reference that is not known.
    """
    schema = find_schema(node.op_type, opset, node.domain)
    if schema is None or not _has_body(schema) or any(item.ref_attr_name for item in node.attribute):
        return None
    if len(node.input) not in schema.input_counts or len(node.output) not in schema.output_counts:
        return None
    inner = NodeProto(
        op_type=node.op_type,
        input=[name and formal.name for name, formal in zip(node.input, schema.inputs, strict=False)],
        output=[name and formal.name for name, formal in zip(node.output, schema.outputs, strict=False)],
        attribute=node.attribute,
    )
    holder = _holder(schema, inner, opset)
    function = holder.functions[0]
    holder.graph.node.add(
        op_type=function.name, domain=function.domain, input=inner.input, output=inner.output
    )
    for name, declared in zip(inner.input, input_types, strict=False):
        if name:
            holder.graph.input.add(name=name, type=declared)
    return _lowered(holder, opset)


def _holder(schema: Schema, node: NodeProto, opset: int) -> ModelProto:
    function = FunctionProto(
        name=schema.name,
        domain=_SCRATCH_DOMAIN,
        input=[parameter.name for parameter in schema.inputs[: len(node.input)]],
        output=[parameter.name for parameter in schema.outputs[: len(node.output)]],
        node=[node],
        opset_import=[make_opsetid(ONNX_DOMAIN, opset)],
    )
    imports = [*function.opset_import, make_opsetid(_SCRATCH_DOMAIN, 1)]
    return ModelProto(ir_version=_IR_VERSION, opset_import=imports, graph={}, functions=[function])


def _lowered(holder: ModelProto, opset: int) -> FunctionProto | None:
    try:
        with Job(holder, ONNX_DOMAIN, opset) as job:
            scope = job.scopes[1]
            bring_to_target(Draft(job, scope, scope.node(0), opset), first_step=lower)
    except Refusal:
        return None
    function = copy.copy(holder.functions[0])
    function.domain = ONNX_DOMAIN
    return function


def inline_operators(model: ModelProto, is_selected: Callable[[str], bool]) -> None:
    """Put their bodies in the place of some standard operators, also where they occur in those bodies."""
    while bodies := _call_bodies(model, is_selected):
        model.functions.extend(bodies)
        inline_keys(model, set(map(function_key, bodies)))


def _call_bodies(model: ModelProto, is_selected: Callable[[str], bool]) -> list[FunctionProto]:
    """Turn each selected node that has a body into a call of it, and return the bodies."""
    facts, op_types = Facts(model), list(filter(is_selected, LOWERINGS))
    names = FreshNames(name for _, name, _ in facts.functions)
    bodies: dict[Hashable, FunctionProto | None] = {}
    calls, model_opset = [], opset_versions(model).get(ONNX_DOMAIN, 0)
    for scope in scopes(model) if op_types else ():
        opset = scope.opsets.get(ONNX_DOMAIN) or model_opset
        for node in scope.nodes(*op_types):
            values = [Value(*facts.value(scope, name)[:2]) for name in node.inputs]
            attributes = tuple(item.SerializeToString() for item in node.proto.attribute)
            key = node.op_type, opset, attributes, tuple(values), *map(bool, (*node.inputs, *node.outputs))
            if key not in bodies:
                bodies[key] = function_body(node.proto, list(map(to_type_proto, values)), opset)
            if body := bodies[key]:
                calls.append((node.proto, body))
    found = list(filter(None, bodies.values()))
    for body in found:
        body.name, body.domain = names.make(body.name), _SCRATCH_DOMAIN
    for call, body in calls:
        call.op_type, call.domain = body.name, body.domain
        call.ClearField("attribute")
    return found
