"""Finds what a node calls, and says why when there is no such thing."""

from collections.abc import Iterator

from onnxkit._graph import callee_key, canonical_domain, describe_node
from onnxkit._operators import LATEST_OPSETS, ML_DOMAIN, Schema, find_schema, operator_names, schema_history
from onnxkit._proto import FunctionProto, NodeProto
from onnxkit._validation import codes
from onnxkit._validation.context import Context
from onnxkit._wording import quoted

_CLOSED_DOMAINS = ("", ML_DOMAIN, "ai.onnx.training")
"""Where the specification lists every operator, so that any other is a mistake."""

_WITHDRAWN_EXPERIMENTS = frozenset(
    {
        "ATen",
        "Affine",
        "ConstantFill",
        "Crop",
        "DynamicSlice",
        "GRUUnit",
        "GivenTensorFill",
        "ImageScaler",
        "ParametricSoftplus",
        "Scale",
        "ScaledTanh",
    }
)
"""Once part of the default domain. They have no schemas, and `onnx` lets them pass."""

_RUNTIME_ADDITIONS = frozenset(
    {
        "LayerNormalization",
        "MeanVarianceNormalization",
        "MemcpyFromHost",
        "MemcpyToHost",
        "SimplifiedLayerNormalization",
        "ThresholdedRelu",
    }
)
"""onnxruntime has these in the default domain at every opset."""


def describe_domain(domain: str) -> str:
    return f"the domain {quoted(domain)}" if domain else "the default domain"


def find_callee(node: NodeProto, context: Context) -> Schema | FunctionProto | None:
    """The node's schema or local function. Why there is neither has been reported."""
    domain = canonical_domain(node.domain)
    if domain not in context.opsets:
        _report_missing_import(node, context)
        return None
    version = context.opsets[domain]
    if version is None:
        return None
    if domain != node.domain:
        message = f'{describe_node(node)} has the domain "ai.onnx", which a node should leave empty.'
        context.report.add(codes.TOLERATED.rejected(), node, message, group="ai.onnx")

    schema = find_schema(node.op_type, version, domain)
    if schema is None:
        return _without_schema(node, domain, version, context)
    if schema.deprecated:
        message = (
            f"{describe_node(node)} uses an operator that was withdrawn at opset {schema.since_version}, "
            f"and the import is opset {version}."
        )
        context.report.add(codes.DEPRECATED_OPERATOR, node, message, group=schema)
        return None
    return schema


def _report_missing_import(node: NodeProto, context: Context) -> None:
    function = context.function
    importer = "the model" if function is None else f"function {quoted(function.name)}"
    hint = context.report.speller.hint(node.domain, context.opsets, among=importer)
    message = f"{describe_node(node)} is in {describe_domain(node.domain)}, which {importer} does not import."
    context.report.add(codes.MISSING_OPSET, node, message + hint, group=(importer, node.domain))


def _without_schema(node: NodeProto, domain: str, version: int, context: Context) -> FunctionProto | None:
    report, subject, op_type = context.report, describe_node(node), node.op_type
    function = _find_function(node, context)
    closed = domain in _CLOSED_DOMAINS
    needs_schema = closed or context.options.custom_domains
    group = domain, op_type

    if not domain and op_type in _WITHDRAWN_EXPERIMENTS:
        message = f"{subject} uses an experimental operator that ONNX has dropped, and was not checked."
        report.add(codes.NO_SCHEMA, node, message, group=group)
    elif function is not None:
        if needs_schema:
            message = f"{subject} calls a function in {describe_domain(domain)}, where it needs a schema."
            report.add(codes.UNKNOWN_OPERATOR, node, message, group=group)
    elif not domain and op_type in _RUNTIME_ADDITIONS:
        message = f"{subject} uses an operator that is not in opset {version}, although onnxruntime has it."
        report.add(codes.TOLERATED.rejected().called(codes.NO_SCHEMA.onnx_code), node, message, group=group)
    elif history := schema_history(op_type, domain):
        since = history[0].since_version
        message = (
            f"{subject} uses an operator that came with opset {since}, but the import is opset {version}."
        )
        report.add(codes.UNKNOWN_OPERATOR.rejected_if(needs_schema), node, message, group=group)
    elif closed and version <= LATEST_OPSETS[domain]:
        message = f"{subject} uses {quoted(op_type)}, which is not an operator of {describe_domain(domain)}."
        report.add(codes.UNKNOWN_OPERATOR, node, message + _hint(node, domain, context))
    elif needs_schema or context.thorough:
        message = f"{subject} uses an operator of {describe_domain(domain)} that has no known schema."
        kind = codes.NO_SCHEMA.rejected_if(needs_schema)
        report.add(kind, node, message + _hint(node, domain, context), group=group)
    return function


def _find_function(node: NodeProto, context: Context) -> FunctionProto | None:
    """One that has lost its name or domain is reported by itself, and its callers are not."""
    functions = context.functions
    domain, name, overload = callee_key(node)
    if (domain, name, overload) in functions:
        return functions[domain, name, overload]
    if not domain:
        return None
    homeless = functions.get(("", name, overload))
    if homeless is not None and not homeless.HasField("domain"):
        return homeless
    return functions.get((domain, "", overload))


def _hint(node: NodeProto, domain: str, context: Context) -> str:
    if domain in _CLOSED_DOMAINS:
        for other in _CLOSED_DOMAINS:
            if schema_history(node.op_type, other):
                return f" It belongs to {describe_domain(other)}."
    return context.report.speller.hint(
        node.op_type, _callable_names(domain, context), among=("domain", domain)
    )


def _callable_names(domain: str, context: Context) -> Iterator[str]:
    yield from (name for owner, name, _ in context.functions if owner == domain)
    yield from operator_names(domain)
