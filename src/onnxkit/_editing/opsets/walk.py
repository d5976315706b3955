"""Takes a draft from its opset to the target, one version of its operator at a time."""

from functools import cache, lru_cache, partial
from typing import NamedTuple

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.kinds import Change
from onnxkit._editing.opsets.steps.lowerings import LOWERINGS, lower
from onnxkit._editing.opsets.steps.table import find_steps
from onnxkit._editing.opsets.steps.widening import find_way_around_type
from onnxkit._operators import Schema, find_schema, schema_history
from onnxkit._proto import AttributeProto
from onnxkit._rewriting import CONSTANTS_OF_ANY_TYPE
from onnxkit._shapes import spell_type
from onnxkit._wording import counted, quoted


class Route(NamedTuple):
    """What lies between two opsets for one operator."""

    is_clear: bool = False
    """Every node is the same at both, so none need be opened."""
    has_steps: bool = True
    narrows_types: bool = True


@lru_cache(maxsize=4096)
def find_route(op_type: str, source: int, target: int, domain: str) -> Route:
    first, last = find_schema(op_type, source, domain), find_schema(op_type, target, domain)
    if first is None or last is None:
        return Route()
    low, high = sorted((source, target))
    versions = [schema.since_version for schema in schema_history(op_type, domain)]
    for steps in (find_steps(op_type, version) for version in versions if low < version <= high):
        if steps is None or any(step.up if target > source else step.down for step in steps):
            return Route()
    narrows = _narrows_types(first, last)
    return Route(first is last or (target > source and not narrows), False, narrows)


def bring_to_target(node: Draft, first_step: Change | None = None) -> None:
    """Make the node, with those that it needs beside it, do its work at the target. Raises `Refusal`."""
    first = node.schema
    _check_source(node, first)
    if first_step:
        _apply(node, [first_step], node.opset)
    examined = ""
    while node.opset != node.target:
        if node.op_type != examined:
            examined = node.op_type
            if change := find_way_around_type(node):
                _apply(node, [change], node.opset)
        elif node.opset < node.target:
            _go_up(node)
        else:
            _go_down(node)
    if node.is_removed:
        return
    if (
        node.target < CONSTANTS_OF_ANY_TYPE
        and node.scope.function
        and any(map(node.job.is_new_integer, node.inputs))
    ):
        raise node.lacks("a constant of integers in a function")
    if node.schema is not first:
        _check_result(node, first)
    for helper in node.helpers:
        op_type = helper.op_type
        try:
            bring_to_target(helper)
            if not helper.is_removed:
                _check_types(helper)
        except Refusal as refusal:
            raise Refusal(f"it would need a node of {op_type}, but {refusal}") from None


def _go_up(node: Draft) -> None:
    versions = (schema.since_version for schema in schema_history(node.op_type, node.job.domain))
    version = next((version for version in versions if node.opset < version <= node.target), None)
    if version is None:
        node.opset = node.target
    else:
        _apply(node, _changes(node, version, "up"), version)


def _go_down(node: Draft) -> None:
    newer = node.schema
    version = newer.since_version
    if version <= node.target:
        node.opset = node.target
    elif older := find_schema(node.op_type, version - 1, newer.domain):
        _apply(node, [*_changes(node, version, "down"), partial(_drop_new_attributes, older)], version - 1)
    elif find_steps(node.op_type, version):
        _apply(node, _changes(node, version, "down"), version - 1)
    elif node.op_type in LOWERINGS:
        _apply(node, [lower], version - 1)
    else:
        raise Refusal(f"{node.op_type} came with opset {version}")


def _apply(node: Draft, changes: list[Change], next_opset: int) -> None:
    """The changes are those of one operator, so they end when the node becomes another."""
    op_type, node.next_opset = node.op_type, next_opset
    for change in changes:
        if node.op_type == op_type and not node.is_removed:
            change(node)
    node.opset = node.target if node.is_removed else node.next_opset


def _changes(node: Draft, version: int, direction: str) -> list[Change]:
    steps = find_steps(node.op_type, version)
    if steps is None:
        raise Refusal(f"onnxkit does not know how {node.op_type} changed at opset {version}")
    return [change for step in steps if (change := getattr(step, direction))]


def _drop_new_attributes(older: Schema, node: Draft) -> None:
    """An attribute that came with a version does, when it is left out, what the older one did."""
    newer = node.schema
    for name in node.attributes:
        if name in newer.attributes and name not in older.attributes:
            node.require(name, newer.defaults.get(name))
            node.drop(name)


def _check_source(node: Draft, schema: Schema) -> None:
    """Steps rely on the signature, so a node that breaks it is refused."""
    if misfit := _misfit(node, schema):
        raise Refusal(f"opset {node.opset} does not allow {misfit}")
    attributes = node.attributes
    for name, declared in schema.attributes.items():
        attribute = attributes.get(name)
        if attribute and attribute.type != declared.type:
            raise Refusal(f"its attribute {name} must be {AttributeProto.AttributeType.Name(declared.type)}")
        if declared.required and not attribute and name != "consumed_inputs":
            raise Refusal(f"its attribute {name} is missing")
        if declared.required and attribute and attribute.ref_attr_name and not node.is_always_passed(name):
            raise Refusal(f"a call of the function leaves out its attribute {name}")


def _check_result(node: Draft, first: Schema) -> None:
    schema = node.schema
    if schema.deprecated:
        raise Refusal(f"{node.op_type} was withdrawn at opset {schema.since_version}")
    if not any(node.inputs[schema.input_counts[-1] :]):
        node.set_inputs(*node.inputs[: schema.input_counts[-1]])
    if not any(node.outputs[schema.output_counts[-1] :]):
        node.set_outputs(*node.outputs[: schema.output_counts[-1]])
    if misfit := _misfit(node, schema):
        raise node.lacks(misfit)
    if _narrows_types(first, schema):
        _check_types(node)


def _misfit(node: Draft, schema: Schema) -> str | None:
    """How the node's inputs or outputs break the signature, if they do."""
    if len(node.inputs) not in schema.input_counts:
        return f"{node.op_type} with {counted(len(node.inputs), 'input')}"
    if len(node.outputs) not in schema.output_counts:
        return f"{node.op_type} with {counted(len(node.outputs), 'output')}"
    for name, parameter in zip(node.inputs, schema.inputs, strict=False):
        if not name and parameter.option == "single":
            return f"{node.op_type} without its input {parameter.name}"
    return None


@cache
def _narrows_types(first: Schema, last: Schema) -> bool:
    """Whether `last` may refuse types that `first` takes. If not, types need not be inferred."""
    if first.name != last.name:
        return True
    pairs = [*zip(first.inputs, last.inputs, strict=False), *zip(first.outputs, last.outputs, strict=False)]
    if any(not old.types <= new.types for old, new in pairs):
        return True
    # Two parameters that were free to differ may now have to agree.
    ties = {(old.type_str, new.type_str) for old, new in pairs}
    return len(ties) > len({new for _, new in ties})


def _check_types(node: Draft) -> None:
    """A type that is not known passes: if it is wrong, a runtime says so when it loads the model."""
    schema = node.schema
    slots = [(name, schema.input_at(index)) for index, name in enumerate(node.inputs)]
    slots += [(name, schema.output_at(index)) for index, name in enumerate(node.outputs)]
    bound: dict[str, set[str]] = {}
    for name, parameter in slots:
        found = {text for value in node.job.each_value(node.scope, name) if (text := spell_type(value))}
        if parameter is None or not found:
            continue
        if wrong := found - parameter.types:
            raise Refusal(f"{quoted(name)} is {min(wrong)}, which opset {node.target} does not allow there")
        expected = bound.setdefault(parameter.type_str, found) if parameter.homogeneous else found
        if found.isdisjoint(expected):
            raise node.lacks(f"mixing {min(expected)} with {min(found)}")
