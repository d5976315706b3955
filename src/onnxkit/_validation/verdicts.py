"""The checks of `onnx`: the same rules, stopped where `onnx` stops, and ended by an exception."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from onnxkit import _proto
from onnxkit._graph import attribute_graphs, canonical_domain, opset_versions, subgraphs
from onnxkit._operators import LATEST_OPSETS
from onnxkit._storage import StrPath, load_model
from onnxkit._validation import attributes, bodies, codes, declarations, nodes, tensors
from onnxkit._validation import sparse as sparse_rules
from onnxkit._validation.codes import Level
from onnxkit._validation.context import Context, Options
from onnxkit._validation.functions import check_functions
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.report import Report
from onnxkit._validation.run import examine
from onnxkit._validation.undefined import Undefined
from onnxkit.errors import DecodeError, InferenceError, ValidationError


class InferenceValidationError(ValidationError, InferenceError):
    """A fault that only the full check sees. `onnx` raises an `InferenceError` for those."""


@dataclass
class CheckerContext:
    """The versions by which a part of a model is judged."""

    ir_version: int = -1
    opset_imports: dict[str, int] = field(default_factory=dict)


class LexicalScopeContext:
    """The names around a part of a model. As in `onnx`, there is no way to add any."""


DEFAULT_CONTEXT = CheckerContext(_proto.IR_VERSION, {"": LATEST_OPSETS[""]})
LEXICAL_SCOPE_CONTEXT = LexicalScopeContext()


def require_valid_model(model: _proto.ModelProto, full_check: bool, options: Options) -> None:
    _proto.require_message(model, _proto.ModelProto)
    _raise_first(examine(model, Level.FULL if full_check else Level.PLAIN, options), options.model_path)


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
            context.report.add(codes.EMPTY_FIELD, value_info, "The value has no name.")
        declarations.check_declaration(value_info, "Value", context, complete=True)


def check_tensor(tensor: _proto.TensorProto, ctx: CheckerContext = DEFAULT_CONTEXT) -> None:
    """Raise `ValidationError` unless the tensor has the data that its type and dimensions call for."""
    with _verdict(tensor, _proto.TensorProto, ctx) as context:
        tensors.check_tensor(tensor, context)


def check_attribute(
    attr: _proto.AttributeProto,
    ctx: CheckerContext = DEFAULT_CONTEXT,
    lexical_scope_ctx: LexicalScopeContext = LEXICAL_SCOPE_CONTEXT,
) -> None:
    """Raise `ValidationError` unless the attribute has a name, a type and a sound value of that type."""
    with _verdict(attr, _proto.AttributeProto, ctx) as context:
        attributes.check_attribute(attr, "The node", attr, context, expected=False)
        for graph in attribute_graphs(attr):
            _walk_alone(graph, context.nested)


def check_node(
    node: _proto.NodeProto,
    ctx: CheckerContext = DEFAULT_CONTEXT,
    lexical_scope_ctx: LexicalScopeContext = LEXICAL_SCOPE_CONTEXT,
) -> None:
    """Raise `ValidationError` unless the node has the inputs, outputs and attributes of its operator."""
    with _verdict(node, _proto.NodeProto, ctx) as context:
        nodes.check_node(node, context)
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
        (scope,) = check_functions([function], context)
        Undefined(function, context.report).settle(scope)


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
        sparse_rules.check_sparse_tensor(sparse, context)


@contextmanager
def _verdict(part: object, expected: type[_proto.Message], ctx: CheckerContext) -> Iterator[Context]:
    _proto.require_message(part, expected)
    opsets = {canonical_domain(domain): version for domain, version in ctx.opset_imports.items()}
    context = Context(Report(Level.PLAIN), ctx.ir_version, opsets)
    yield context
    _raise_first(context.report)


def _walk_alone(graph: _proto.GraphProto, context: Context, *, main: bool = False) -> None:
    scope = Namespace(graph)
    bodies.walk_graph(graph, scope, context, main=main)
    Undefined(graph, context.report).settle(scope)


def _raise_first(report: Report, model_path: str | None = None) -> None:
    if not report.size:
        return
    first = report.entries()[0]
    message = f"{model_path}: {first.finding()}" if model_path else str(first.finding())
    error = InferenceValidationError(message) if first.kind.level == Level.FULL else ValidationError(message)
    error.code = first.kind.onnx_code
    raise error
