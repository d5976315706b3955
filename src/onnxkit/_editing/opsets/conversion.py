"""The conversion of a whole model."""

from collections.abc import Hashable, Iterator

from onnxkit._editing.imports import add_imports, change_imports
from onnxkit._editing.opsets.draft import Draft, Job, Refusal
from onnxkit._editing.opsets.kernels import warn_of_missing_kernels
from onnxkit._editing.opsets.steps.lowerings import lower
from onnxkit._editing.opsets.walk import Route, bring_to_target, find_route
from onnxkit._graph import Node, Scope, canonical_domain, describe_node
from onnxkit._operators import LATEST_OPSETS, ONNX_DOMAIN, find_schema, min_ir_version, runtime_schema
from onnxkit._proto import ModelProto, require_message
from onnxkit._rewriting import without_collection
from onnxkit._shapes import OMITTED
from onnxkit._wire import rows
from onnxkit._wording import counted, listed, quoted
from onnxkit.errors import ConvertError, EditError

_IR_WITH_IMPORTS = 3

# onnxruntime had these in the default domain, with the same meaning, before the opset that defines them.
_ADOPTED = {"LayerNormalization": 17, "ThresholdedRelu": 10}


def convert_opset(model: ModelProto, version: int, domain: str = ONNX_DOMAIN) -> None:
    """Bring a model to another opset of a domain, in place, so that it computes the same values.

    Raises:
        ConvertError: With every node that is in the way. The model is then as it was.

    Warns:
        UserWarning: If onnxruntime has no kernel for one of its operators at the new opset.
    """
    require_message(model, ModelProto)
    domain = canonical_domain(domain)
    if domain not in LATEST_OPSETS:
        raise ConvertError(f"The opsets of the domain {quoted(domain)} are not known.")
    if not 1 <= version <= LATEST_OPSETS[domain]:
        raise ConvertError(
            f"Cannot convert to opset {version}: the choice is from 1 to {LATEST_OPSETS[domain]}."
        )
    try:
        with without_collection(), Job(model, domain, version) as job:
            if refusals := [line for scope in job.scopes for line in _convert_body(job, scope)]:
                heading = f"{counted(len(refusals), 'node')} cannot be brought to opset {version}:"
                raise ConvertError("\n  ".join([heading, *refusals]))
            if domain == ONNX_DOMAIN:
                warn_of_missing_kernels(job)
    except ConvertError:
        raise
    except EditError as error:
        raise ConvertError(f"Cannot convert a faulty model. {error}") from None
    add_imports(model, {domain: version})
    change_imports(model, {domain: version})
    if model.ir_version < _IR_WITH_IMPORTS:
        model.ir_version = min_ir_version(model)


def _source_version(job: Job, scope: Scope) -> int:
    """Until there were imports the opset was 1, and with no import no node has one."""
    model, newest = job.original, LATEST_OPSETS[job.domain]
    source = scope.opsets.get(job.domain) or job.scopes[0].opsets.get(job.domain)
    if source is None:
        return 1 if model.ir_version < _IR_WITH_IMPORTS and not model.opset_import else 0
    if source > newest:
        raise ConvertError(f"The model has opset {source}, and the newest that onnxkit knows is {newest}.")
    return source


def _convert_body(job: Job, scope: Scope) -> Iterator[str]:
    """Convert the nodes of one graph or function, and give a line for each that is refused."""
    source = _source_version(job, scope)
    if source == job.target:
        return
    harmless: set[Hashable] = set()
    nodes = rows(scope.body.node, "op_type", "domain", "attribute", "input", "output")
    for index, (op_type, domain, attributes, inputs, outputs) in enumerate(nodes):
        if canonical_domain(domain) != job.domain:
            continue
        route = find_route(op_type, source, job.target, job.domain)
        if route.is_clear:
            continue
        signature = None
        if not route.has_steps:
            # Without steps, nodes of one signature fare alike, and a large model has few signatures.
            signature = (
                op_type,
                attributes,
                *(_types(job, scope, route, names) for names in (inputs, outputs)),
            )
            if signature in harmless:
                continue
        node = Node(scope, index, scope.body.node[index])
        draft = Draft(job, scope, node, source)
        try:
            _convert_node(draft, route)
        except Refusal as refusal:
            yield f"{node.place}, {describe_node(node.proto)}: {refusal}"
        else:
            if not draft.is_changed:
                harmless.add(signature)


def _types(job: Job, scope: Scope, route: Route, names: tuple[str, ...]) -> Hashable:
    if not route.narrows_types:
        return tuple(map(bool, names))
    return tuple(bool(name) and tuple(job.facts.each(scope, name)) for name in names)


def _convert_node(draft: Draft, route: Route) -> None:
    original, first_step = draft.node, None
    if not find_schema(draft.op_type, draft.opset, draft.job.domain):
        if _stays_as_it_is(draft):
            return
        if draft.op_type in _ADOPTED and draft.opset:
            draft.opset = _ADOPTED[draft.op_type]
            first_step = _lower_mixed_types
    if route.has_steps and draft.scope.function and draft.job.facts.omits_inputs:
        _clear_omitted_inputs(draft)
    bring_to_target(draft, first_step)
    if original.proto.device_configurations:
        specs = [spec for entry in original.proto.device_configurations for spec in entry.sharding_spec]
        if lost := {spec.tensor_name for spec in specs}.difference(draft.inputs, draft.outputs):
            raise Refusal(f"it shards {listed(sorted(lost))}, which would pass to another node")


def _stays_as_it_is(draft: Draft) -> bool:
    """Whether a node of no standard operator calls a function, or a runtime's own, at the target too."""
    job, op_type = draft.job, draft.op_type
    if draft.node.callee in job.facts.functions:
        if find_schema(op_type, job.target, job.domain):
            raise Refusal(f"it calls a function, and opset {job.target} has an operator of that name")
        return True
    was, now = (runtime_schema(op_type, opset, job.domain) for opset in (draft.opset, job.target))
    return was is not None and was is now


def _lower_mixed_types(draft: Draft) -> None:
    """The runtime's LayerNormalization lets the scale, and so the result, have another type than the data."""
    if draft.input(1) and len({draft.value(0).dtype, draft.value(1).dtype} - {0}) > 1:
        lower(draft)


def _clear_omitted_inputs(draft: Draft) -> None:
    formal = draft.scope.top.inputs
    for index, name in enumerate(draft.inputs):
        if name in formal:
            omitted = {value is OMITTED for value in draft.job.each_value(draft.scope, name)}
            if len(omitted) > 1:
                raise Refusal(f"only some calls of the function give {quoted(name)}; inline it first")
            if omitted == {True}:
                draft.set_input(index, "")
