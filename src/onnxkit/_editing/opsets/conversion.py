"""The conversion of a whole model."""

from collections.abc import Iterator

from onnxkit._editing.imports import set_import
from onnxkit._editing.opsets.plan import Plan
from onnxkit._editing.opsets.site import Job, Site
from onnxkit._editing.opsets.writing import write_plan
from onnxkit._editing.pruning import Needed, keep_needed, needed_by
from onnxkit._graph import (
    Body,
    Dataflow,
    canonical_domain,
    defined_names,
    initializer_names,
    input_names,
    opset_versions,
    output_names,
    scopes,
    top_bodies,
    training_reads,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW, LATEST_OPSETS, ONNX_DOMAIN, min_ir_version
from onnxkit._proto import FunctionProto, ModelProto, require_message
from onnxkit._rewriting import drop_named
from onnxkit._wording import counted, quoted
from onnxkit.errors import ConvertError

OLDEST_TARGET = 7
"""Runtimes start at this opset. A model may come from an older one."""


def convert_opset(model: ModelProto, version: int, domain: str = ONNX_DOMAIN) -> None:
    """Bring a model to another opset of a domain, in place, so that it computes the same values.

    Raises:
        ConvertError: With every node that is in the way. The model is then as it was.
    """
    require_message(model, ModelProto)
    job = Job(model, canonical_domain(domain), version)
    _check_target(job)
    plans = list(_plans(job, _source_version(job)))
    if refusals := [line for plan in plans for line in plan.describe_refusals()]:
        heading = f"{counted(len(refusals), 'node')} cannot be brought to opset {version}:"
        raise ConvertError("\n  ".join([heading, *refusals]))
    for plan in plans:
        write_plan(plan)
    _remove_released(model, plans)
    set_import(model, job.domain, version)
    for function in model.functions:
        if job.domain in opset_versions(function):
            set_import(function, job.domain, version)
    # Imports and initializers that are no inputs are all that can need a newer IR version.
    if model.ir_version < CONSTANTS_ARE_INPUTS_BELOW:
        model.ir_version = max(model.ir_version, min_ir_version(model))


def _check_target(job: Job) -> None:
    if job.domain not in LATEST_OPSETS:
        raise ConvertError(f"The opsets of the domain {quoted(job.domain)} are not known.")
    oldest, newest = OLDEST_TARGET if job.domain == ONNX_DOMAIN else 1, LATEST_OPSETS[job.domain]
    if not oldest <= job.target <= newest:
        raise ConvertError(f"Cannot convert to opset {job.target}: the choice is from {oldest} to {newest}.")


def _source_version(job: Job) -> int:
    """The model's opset. Until there were imports it was 1, and with no import no node has one."""
    model = job.model
    return opset_versions(model).get(job.domain, 1 if model.ir_version < 3 and not model.opset_import else 0)


def _plans(job: Job, model_version: int) -> Iterator[Plan]:
    newest = LATEST_OPSETS[job.domain]
    for top in top_bodies(job.model):
        function = top if isinstance(top, FunctionProto) else None
        source = opset_versions(function).get(job.domain, model_version) if function else model_version
        if source > newest:
            raise ConvertError(
                f"The model has opset {source}, and the newest that onnxkit knows is {newest}."
            )
        if source != job.target:
            for body in _bodies(top):
                plan = Plan(Site(job, body, function), source)
                plan.make()
                yield plan


def _bodies(top: Body) -> list[Body]:
    """All at or below `top`, outer ones first. A function's defaults may be graphs too."""
    roots = [top]
    for default in top.attribute_proto if isinstance(top, FunctionProto) else ():
        roots += [default.g] if default.HasField("g") else default.graphs
    return [scope.body for root in roots for scope in scopes(root)]


def _remove_released(model: ModelProto, plans: list[Plan]) -> None:
    """Remove what was there only to make the inputs that became attributes. Other dead parts stay."""
    released: set[str] = set().union(*(plan.released for plan in plans))
    pinned = training_reads(model)
    # Inner graphs go first, since a dead node there may be all that reads an outer value.
    for body in (plan.site.body for plan in reversed(plans) if released):
        suspect_nodes, suspects = Dataflow(body).upstream(released & defined_names(body))
        if not suspects:
            continue
        released |= suspects
        has_fixed_inputs = body is not model.graph or model.ir_version >= CONSTANTS_ARE_INPUTS_BELOW
        inputs = input_names(body) if has_fixed_inputs else []
        nodes, values = needed_by(
            body, [*(defined_names(body) - suspects), *output_names(body), *inputs, *pinned]
        )
        if not has_fixed_inputs:
            drop_named(model.graph.input, set(initializer_names(body)) - values)
        keep_needed(body, Needed(nodes | (set(range(len(body.node))) - suspect_nodes), values))
