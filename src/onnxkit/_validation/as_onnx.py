"""`onnx.checker`: the same rules, kept where `onnx` enforces them, and ended by an exception.

All that is known about where `onnx` draws its lines is in this file.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from onnxkit import _proto
from onnxkit._graph import (
    Node,
    Place,
    attribute_graphs,
    canonical_domain,
    opset_versions,
    subgraphs,
)
from onnxkit._operators import LATEST_OPSETS, find_schema, schema_history
from onnxkit._storage import StrPath, load_model
from onnxkit._tensors import DATA_FIELDS, DTYPES, element_count, raw_size
from onnxkit._validation import codes, functions, nodes, tensors
from onnxkit._validation.checking import check_structure
from onnxkit._validation.codes import Kind
from onnxkit._validation.findings import Context, Report
from onnxkit._validation.graph import walk_graph
from onnxkit._validation.names import Namespace, check_undefined
from onnxkit._wire import path_of
from onnxkit.errors import DecodeError, InferenceError, TensorError, ValidationError

if TYPE_CHECKING:
    from onnxkit._shapes import PlacedFault

# `onnx` rejects our errors and passes our warnings, but for these.
_ERRORS_PASSED = {
    codes.BLANK_ATTRIBUTE,
    codes.FUNCTION_OUTPUT_OUT_OF_SCOPE,
    codes.FUNCTION_SUBGRAPH_DIFFERS,
    codes.IMPORTED_TWICE,
    codes.INVALID_MAP_KEY,
    codes.NEWER_CUSTOM_OPERATOR,
    codes.OPSET_ZERO,
    codes.REFERENCE_OUTSIDE_FUNCTION,
    codes.SURPLUS_LENGTH,
    codes.UNDEFINED_FUNCTION_OUTPUT,
    codes.UNNAMED_VARIADIC,
}
_WARNINGS_REJECTED = {
    codes.FUTURE_OPERATOR,
    codes.INITIALIZER_IS_NO_INPUT,
    codes.LONG_DOMAIN_NAME,
    codes.NEWER_ELEMENT_TYPE,
    codes.NO_RANK,
    codes.RUNTIME_OPERATOR,
    codes.TOLERATED_SHAPES,
    codes.UNCHECKED_DATA,
    codes.VALUE_BESIDE_NESTED_REFERENCE,
}
_FULL_CHECK_ONLY = {
    codes.INVALID_CALL,
    codes.NEGATIVE_OPSET,
    codes.SHAPE_MISMATCH,
    codes.TOLERATED_SHAPES,
    codes.TYPE_MISMATCH,
    codes.WRONG_DECLARATION,
}

# What `onnx` gives as `ValidationError.code`.
_ERROR_CODES = {
    "required-field-missing": (codes.MISSING_FIELD, codes.NO_RANK),
    "required-field-empty": (codes.EMPTY_FIELD,),
    "ir-version-missing": (codes.NO_IR_VERSION,),
    "ir-version-invalid": (codes.NEGATIVE_IR_VERSION,),
    "ir-version-unsupported": (codes.FUTURE_IR_VERSION,),
    "data-type-requires-newer-ir-version": (codes.NEWER_ELEMENT_TYPE,),
    "metadata-props-duplicate-key": (codes.DUPLICATE_KEY,),
    "input-not-defined": (codes.UNDEFINED_VALUE, codes.OUT_OF_SCOPE, codes.OUT_OF_ORDER, codes.CYCLE),
    "graph-output-not-produced": (codes.UNDEFINED_OUTPUT, codes.OUTPUT_OUT_OF_SCOPE),
    "not-ssa": (codes.DUPLICATE_VALUE,),
    "opset-import-missing": (codes.MISSING_OPSET,),
    "operator-not-registered": (codes.UNKNOWN_OPERATOR, codes.FUTURE_OPERATOR, codes.RUNTIME_OPERATOR),
    "operator-deprecated": (codes.DEPRECATED_OPERATOR,),
    "node-schema-mismatch": (
        codes.WRONG_ARITY,
        codes.UNKNOWN_ATTRIBUTE,
        codes.MISSING_ATTRIBUTE,
        codes.INVALID_ATTRIBUTE,
    ),
    "external-data-entry-invalid": (codes.EXTERNAL_REFERENCE,),
    "external-data-location-invalid": (codes.INVALID_LOCATION, codes.IRREGULAR_FILE),
    "external-data-file-missing": (codes.MISSING_FILE,),
    "external-data-out-of-range": (codes.EXTERNAL_FILE,),
}

_TRUSTED = frozenset(
    {
        "BlackmanWindow",
        "CenterCropPad",
        "Compress",
        "DeformConv",
        "DequantizeLinear",
        "GRU",
        "HammingWindow",
        "HannWindow",
        "InstanceNormalization",
        "LSTM",
        "LayerNormalization",
        "MelWeightMatrix",
        "QuantizeLinear",
        "RMSNormalization",
        "RNN",
        "Range",
        "RotaryEmbedding",
        "Scatter",
        "ScatterElements",
        "ScatterND",
        "Slice",
        "SoftmaxCrossEntropyLoss",
        "Tile",
        "TopK",
    }
)
"""The operators of which `onnx` was found to compare the shapes of the inputs hardly or not at all."""


class InferenceValidationError(ValidationError, InferenceError):
    """A fault that only the full check sees. `onnx` raises an `InferenceError` for those."""


class CheckerContext:
    """The versions by which a part of a model is judged."""

    def __init__(self, ir_version: int = -1, opset_imports: dict[str, int] | None = None) -> None:
        self.ir_version = ir_version
        self.opset_imports = {} if opset_imports is None else opset_imports


class LexicalScopeContext:
    """The names around a part of a model. As in `onnx`, there is no way to add any."""


DEFAULT_CONTEXT = CheckerContext(_proto.IR_VERSION, {"": LATEST_OPSETS[""]})
LEXICAL_SCOPE_CONTEXT = LexicalScopeContext()


def require_valid_model(
    model: _proto.ModelProto,
    path: str | None,
    *,
    full_check: bool,
    opset_compatibility: bool,
    custom_domains: bool,
    data_files: bool,
) -> None:
    _proto.require_message(model, _proto.ModelProto)
    waived = set() if full_check else set(_FULL_CHECK_ONLY)
    if not opset_compatibility:
        waived.add(codes.FUNCTION_DIFFERS)
    report = Report(lambda kind, part: kind not in waived and _is_rejected(kind, part))
    context, tops = check_structure(model, report, thorough=False, model_path=path, data_files=data_files)
    if custom_domains:
        _require_schemas(tops, report)
    if full_check and not report.size:
        _check_inference(model, tops, context)
    for top in tops:
        top.release()
    _raise_first(report, path)


def _is_rejected(kind: Kind, part: _proto.Message | None) -> bool:
    if kind is codes.WRONG_AMOUNT_OF_DATA and isinstance(part, _proto.TensorProto):
        return not _has_enough_data(part)
    return kind not in _ERRORS_PASSED if kind.severity == "error" else kind in _WARNINGS_REJECTED


def _has_enough_data(tensor: _proto.TensorProto) -> bool:
    """`onnx` lets a tensor have more data than it needs, though onnxruntime does not."""
    element = DTYPES.get(tensor.data_type)
    if element is None or tensor.data_location == _proto.TensorProto.EXTERNAL:
        return False
    try:
        count = element_count(tensor)
    except TensorError:
        return False
    lengths = {
        name: raw_size(tensor) if name == "raw_data" else len(getattr(tensor, name)) for name in DATA_FIELDS
    }
    filled = [name for name, length in lengths.items() if length]
    if not count or len(filled) != 1:
        return False
    if filled == ["raw_data"]:
        return 0 < element.byte_size(count) <= lengths["raw_data"]
    # Its checker takes an entry of int32_data for four packed bytes; everything else reads one.
    entries = element.entry_count(count)
    return ((entries + 3) // 4 if element.bits in (2, 4) else entries) <= lengths[element.field]


def _custom_nodes(tops: list[Namespace]) -> Iterator[Node]:
    """The nodes outside the default domain."""
    for top in tops:
        for scope in top.walk():
            if custom := {first for first in set(scope.calls) if scope.node(first).domain}:
                yield from (scope.node(index) for index, first in enumerate(scope.calls) if first in custom)


def _require_schemas(tops: list[Namespace], report: Report) -> None:
    """With `check_custom_domain`, not even a local function will do."""
    for node in _custom_nodes(tops):
        if not report.is_broken(node.place) and not find_schema(node.op_type, node.opset, node.domain):
            message = f"{node} uses an operator of {nodes.describe_domain(node.domain)} that has no schema."
            report.add(codes.UNKNOWN_OPERATOR, node.place, message, group=node.callee)


def _check_inference(model: _proto.ModelProto, tops: list[Namespace], context: Context) -> None:
    # The plain check takes less time than importing the rules of inference.
    from onnxkit._shapes import analyze
    from onnxkit._validation.inference import report_fault

    # We have rules for some operators of other vendors, and `onnx` has none.
    opaque = [
        node
        for node in _custom_nodes(tops)
        if not schema_history(node.op_type, node.domain) and node.callee not in context.functions
    ]
    first_opaque = {node.scope.path: node.index for node in reversed(opaque)}
    analysis = analyze(
        model, model_path=context.data_path, as_onnx=True, skip=[node.place for node in opaque]
    )
    for fault in analysis.faults:
        if not _escapes_inference(fault, first_opaque):
            report_fault(fault, context.report)
    analysis.graph.release()


def _escapes_inference(fault: PlacedFault, first_opaque: Mapping[str, int]) -> bool:
    if fault.kind == "signature":
        # It does not count the values of a call, and notices only when the function's body lacks one.
        return not (fault.place.scope and fault.place.scope.function)
    around = [
        scope.node(index)
        for scope, field_name, index, _ in fault.place.outward()
        if scope and field_name == "node" and index is not None
    ]
    # After a node that it does not know, it holds the rest of that graph only to the type constraints.
    follows_opaque = any(node.index > first_opaque.get(node.scope.path, node.index) for node in around)
    if follows_opaque and fault.kind != "type":
        return True
    return fault.kind in ("shape", "tolerated") and bool(around) and _is_trusted(around[0])


def _is_trusted(node: Node) -> bool:
    if node.is_op("LayerNormalization") and node.outputs[1:]:
        return node.get("stash_type", 0) in DTYPES  # It is the type of the statistics.
    return node.op_type in _TRUSTED


def read_model(path: StrPath) -> _proto.ModelProto:
    try:
        return load_model(path, load_external_data=False, mmap=True)
    except DecodeError as error:
        raise ValidationError(str(error)) from error
    except OSError as error:
        raise ValidationError(f"{os.fsdecode(path)}: {error.strerror}") from error


def check_value_info(value_info: _proto.ValueInfoProto, ctx: CheckerContext = DEFAULT_CONTEXT) -> None:
    """Raise `ValidationError` unless this could be an input or output of a main graph."""
    with _verdict(value_info, _proto.ValueInfoProto, ctx) as context:
        if not value_info.name:
            context.report.add(codes.EMPTY_FIELD, _place(value_info), "The value has no name.")
        tensors.check_declaration(value_info, "Value", _place(value_info), context, complete=True)


def check_tensor(tensor: _proto.TensorProto, ctx: CheckerContext = DEFAULT_CONTEXT) -> None:
    """Raise `ValidationError` unless the tensor has the data that its type and dimensions call for."""
    with _verdict(tensor, _proto.TensorProto, ctx) as context:
        tensors.check_tensor(tensor, _place(tensor), context)


def check_attribute(
    attr: _proto.AttributeProto,
    ctx: CheckerContext = DEFAULT_CONTEXT,
    lexical_scope_ctx: LexicalScopeContext = LEXICAL_SCOPE_CONTEXT,
) -> None:
    """Raise `ValidationError` unless the attribute has a name, a type and a sound value of that type."""
    with _verdict(attr, _proto.AttributeProto, ctx) as context:
        nodes.check_attribute(attr, "The node", _place(attr), None, context, declared=False)
        for graph in attribute_graphs(attr):
            _walk_alone(graph, context.nested)


def check_node(
    node: _proto.NodeProto,
    ctx: CheckerContext = DEFAULT_CONTEXT,
    lexical_scope_ctx: LexicalScopeContext = LEXICAL_SCOPE_CONTEXT,
) -> None:
    """Raise `ValidationError` unless the node has the inputs, outputs and attributes of its operator."""
    with _verdict(node, _proto.NodeProto, ctx) as context:
        nodes.check_node(node, _place(node), context)
        for graph in subgraphs(node):
            _walk_alone(graph, context.nested)


def check_function(
    function: _proto.FunctionProto,
    ctx: CheckerContext | None = None,
    lexical_scope_ctx: LexicalScopeContext = LEXICAL_SCOPE_CONTEXT,
) -> None:
    """Raise `ValidationError` unless the function is sound. Without `ctx`, its own imports count."""
    _proto.require_message(function, _proto.FunctionProto)
    ctx = ctx or CheckerContext(_proto.IR_VERSION, opset_versions(function))
    with _verdict(function, _proto.FunctionProto, ctx) as context:
        scope = Namespace(function, step=str(_place(function)))
        functions.check_function(function, scope, dict(context.opsets), context)
        check_undefined([scope], context.report)


def check_graph(
    graph: _proto.GraphProto,
    ctx: CheckerContext = DEFAULT_CONTEXT,
    lexical_scope_ctx: LexicalScopeContext = LEXICAL_SCOPE_CONTEXT,
) -> None:
    """Raise `ValidationError` unless this could be the main graph of a model."""
    with _verdict(graph, _proto.GraphProto, ctx) as context:
        _walk_alone(graph, context, main=True)


def check_sparse_tensor(sparse: _proto.SparseTensorProto, ctx: CheckerContext = DEFAULT_CONTEXT) -> None:
    """Raise `ValidationError` unless the indices fit the values and the shape, and ascend."""
    with _verdict(sparse, _proto.SparseTensorProto, ctx) as context:
        tensors.check_sparse_tensor(sparse, _place(sparse), context)


@contextmanager
def _verdict(part: object, expected: type[_proto.Message], ctx: CheckerContext) -> Iterator[Context]:
    _proto.require_message(part, expected)
    opsets = {canonical_domain(domain): version for domain, version in ctx.opset_imports.items()}
    context = Context(
        Report(lambda kind, part: kind not in _FULL_CHECK_ONLY and _is_rejected(kind, part)),
        ctx.ir_version,
        opsets,
    )
    yield context
    _raise_first(context.report)


def _walk_alone(graph: _proto.GraphProto, context: Context, *, main: bool = False) -> None:
    scope = Namespace(graph, step=str(_place(graph)))
    walk_graph(graph, scope, context, main=main)
    check_undefined([scope], context.report)


def _place(part: _proto.Message) -> Place:
    """That of a part which is checked on its own."""
    return Place(None, detail=path_of(part) or type(part).__name__)


def _raise_first(report: Report, model_path: str | None = None) -> None:
    if not report.size:
        return
    first = report.entries()[0]
    message = f"{model_path}: {first}" if model_path else str(first)
    error = InferenceValidationError(message) if first.kind in _FULL_CHECK_ONLY else ValidationError(message)
    error.code = next((code for code, kinds in _ERROR_CODES.items() if first.kind in kinds), None)
    raise error
