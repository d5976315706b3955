"""Takes a draft from its opset to the target, one version of its operator at a time."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps import find_steps
from onnxkit._operators import Schema, find_schema, schema_history
from onnxkit._proto import AttributeProto
from onnxkit._shapes.constraints import spell_type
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


def bring_to_target(node: Draft) -> list[Draft]:
    """The nodes, in order, that do this one's work at the target. Raises `Refusal`."""
    first = node.schema
    _check_source(node, first)
    while node.op_type and node.opset != node.target:
        if node.opset < node.target:
            _go_up(node)
        else:
            _go_down(node)
    if node.op_type and node.schema is not first:
        _check_result(node, first)
    itself = [node] if node.op_type else []
    return [*_bring_helpers(node.earlier), *itself, *_bring_helpers(node.later)]


def _bring_helpers(helpers: list[Draft]) -> list[Draft]:
    arrived = []
    for helper in helpers:
        op_type = helper.op_type
        try:
            arrived += bring_to_target(helper)
            if helper.op_type:
                _check_types(helper)
        except Refusal as refusal:
            raise Refusal(f"it would need a node of {op_type}, but {refusal}") from None
    return arrived


def _go_up(node: Draft) -> None:
    versions = (schema.since_version for schema in schema_history(node.op_type, node.site.job.domain))
    version = next((version for version in versions if node.opset < version <= node.target), None)
    if version is None:
        node.opset = node.target
        return
    node.next_opset = version
    for change in _changes(node, version, "up"):
        change(node)
    node.opset = node.next_opset


def _go_down(node: Draft) -> None:
    newer = node.schema
    version = newer.since_version
    if version <= node.target:
        node.opset = node.target
        return
    older = find_schema(node.op_type, version - 1, newer.domain)
    if older is None and not find_steps(node.op_type, version):
        raise Refusal(f"{node.op_type} came with opset {version}")
    node.next_opset = version - 1
    for change in _changes(node, version, "down"):
        change(node)
    if older and node.op_type == older.name:
        # An attribute that came with this version does what the older one did when it is left out.
        for name in [name for name in node.attributes if name in newer.attributes]:
            if name not in older.attributes:
                node.require(name, newer.defaults.get(name))
                node.drop(name)
    node.opset = node.next_opset


def _changes(node: Draft, version: int, direction: str) -> list[Callable[[Draft], None]]:
    steps = find_steps(node.op_type, version)
    if steps is None:
        raise Refusal(f"onnxkit does not know how {node.op_type} changed at opset {version}")
    return [change for step in steps if (change := getattr(step, direction))]


def _check_source(node: Draft, schema: Schema) -> None:
    """Steps rely on the signature, so a node that breaks it is refused."""
    if misfit := _misfit(node, schema):
        raise Refusal(f"opset {node.opset} does not allow {misfit}")
    for name, declared in schema.attributes.items():
        attribute = node.attributes.get(name)
        if attribute and attribute.type != declared.type:
            raise Refusal(f"its attribute {name} must be {AttributeProto.AttributeType.Name(declared.type)}")
        if declared.required and not attribute:
            raise Refusal(f"its attribute {name} is missing")
        if declared.required and attribute and attribute.ref_attr_name and not node.is_always_passed(name):
            raise Refusal(f"a call of the function leaves out its attribute {name}")


def _check_result(node: Draft, first: Schema) -> None:
    schema = node.schema
    if schema.deprecated:
        raise Refusal(f"{node.op_type} was withdrawn at opset {schema.since_version}")
    for names, counts in ((node.inputs, schema.input_counts), (node.outputs, schema.output_counts)):
        while len(names) >= counts.stop and not names[-1]:
            names.pop()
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
        found = {text for value in node.site.each_value(name) if (text := spell_type(value))}
        if parameter is None or not found:
            continue
        if wrong := found - parameter.types:
            raise Refusal(f"{quoted(name)} is {min(wrong)}, which opset {node.target} does not allow there")
        expected = bound.setdefault(parameter.type_str, found) if parameter.homogeneous else found
        if found.isdisjoint(expected):
            raise node.lacks(f"mixing {min(expected)} with {min(found)}")
