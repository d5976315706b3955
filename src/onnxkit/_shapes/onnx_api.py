"""The functions of `onnx.shape_inference`: its arguments, and its choice of which faults raise."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onnxkit import _storage
from onnxkit._graph import Dataflow, canonical_domain, free_names, opset_versions
from onnxkit._proto import (
    IR_VERSION,
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    require_message,
)
from onnxkit._shapes.analysis import analyze
from onnxkit._shapes.annotating import annotate
from onnxkit._shapes.constants import read_constant, read_sparse
from onnxkit._shapes.engine import Engine
from onnxkit._shapes.faults import Fault
from onnxkit._shapes.options import Options
from onnxkit._shapes.placeholders import use_placeholders, without_placeholders
from onnxkit._shapes.results import Analysis, TypedScope, Values
from onnxkit._shapes.type_protos import is_writable, to_type_proto
from onnxkit._shapes.values import NOTHING, OMITTED, Value
from onnxkit._shapes.visit import Visit
from onnxkit._wording import quoted
from onnxkit.errors import DecodeError, InferenceError, ValidationError

if TYPE_CHECKING:
    from onnxkit._operators.op_schema import OpSchema

_MAX_LISTED = 20


class _BadBytesError(DecodeError, ValueError):
    """`onnx` raises a `ValueError` for bytes that are not a model."""


def infer_shapes(
    model: ModelProto | bytes, check_type: bool = False, strict_mode: bool = False, data_prop: bool = False
) -> ModelProto:
    """A copy of the model with the types and shapes of its values. The copy shares the weights.

    Args:
        model: The model, or its encoding.
        check_type: Raise `InferenceError` when a node breaks its operator's type constraints.
        strict_mode: Raise `InferenceError` when shapes, or declared and inferred types, cannot agree.
        data_prop: Has no effect: small integer tensors are always followed by value.
    """
    if isinstance(model, bytes):
        try:
            result = ModelProto.FromString(model)
        except DecodeError as error:
            raise _BadBytesError(str(error)) from None
    elif isinstance(model, str | os.PathLike):
        raise TypeError("Expected a model, found a path. For a file, use infer_shapes_path.")
    else:
        require_message(model, ModelProto)
        result = copy.copy(model)
    _infer_in_place(result, None, check_type, strict_mode)
    return result


def infer_shapes_path(
    model_path: str | os.PathLike[str],
    output_path: str | os.PathLike[str] = "",
    check_type: bool = False,
    strict_mode: bool = False,
    data_prop: bool = False,
) -> None:
    """`infer_shapes` from file to file, at any size. With no `output_path`, the file is replaced."""
    if isinstance(model_path, ModelProto):
        raise TypeError("Expected a path, found a ModelProto. For a model in memory, use infer_shapes.")
    model = _storage.open_model(model_path, load_external_data=False)
    _infer_in_place(model, model_path, check_type, strict_mode)
    target = Path(os.fspath(output_path) or model_path)
    if target.parent.resolve() == Path(model_path).parent.resolve() and _storage.external_tensors(model):
        _storage.save(model, target)  # The data files serve the new model as they are.
    else:
        _storage.write_model(model, target, like=model_path)


def _infer_in_place(
    model: ModelProto, path: str | os.PathLike[str] | None, check_type: bool, strict: bool
) -> None:
    _require_plausible_imports(model, *model.functions)
    analysis = analyze(model, model_path=path, as_onnx=True, check_types=check_type)
    for fault in analysis.faults:
        if fault.kind == "recursion":
            raise ValidationError(f"{fault}.")

    def is_fatal(fault: Fault) -> bool:
        if strict or fault.kind == "import" or fault.path.startswith("graph.input"):
            return True
        return check_type and fault.kind in ("type", "signature")

    _raise_for(filter(is_fatal, analysis.faults))
    if strict:
        _require_typed_sources(model.graph, analysis.graph)
    use_placeholders(analysis, model)
    annotate(analysis)


def _require_plausible_imports(*importers: ModelProto | FunctionProto) -> None:
    for importer in importers:
        for domain, version in opset_versions(importer).items():
            if not 0 <= version < 2**31:
                raise InferenceError(
                    f"The opset version {version} of {quoted(domain or 'ai.onnx')} is out of range."
                )


def _require_typed_sources(graph: GraphProto, scope: TypedScope) -> None:
    untyped = {entry.name for entry in graph.input if not is_writable(scope[entry.name])}
    missing = [*free_names(graph), *(sorted(untyped & Dataflow(graph).consumers.keys()) if untyped else ())]
    if missing:
        raise InferenceError(f"The graph reads {quoted(missing[0])}, which has no type.")


def infer_node_outputs(
    schema: "OpSchema",
    node: NodeProto,
    input_types: Mapping[str, TypeProto],
    input_data: Mapping[str, TensorProto] | None = None,
    input_sparse_data: Mapping[str, SparseTensorProto] | None = None,
    opset_imports: Sequence[OperatorSetIdProto] | None = None,
    ir_version: int = IR_VERSION,
) -> dict[str, TypeProto]:
    """The type of each output of one node. `input_types` also gives what its subgraphs read.

    Raises `ValidationError` if the node does not fit the schema, and `InferenceError` for other faults.
    """
    require_message(node, NodeProto)
    engine = Engine(Options(as_onnx=True))
    scope = TypedScope(GraphProto(), "graph", Values())
    for name in dict.fromkeys([*filter(None, node.input), *input_types]):
        scope.values[name] = engine.declarations.read_input(input_types[name])
    scope.values.update((name, read_sparse(sparse)) for name, sparse in (input_sparse_data or {}).items())
    scope.values.update((name, read_constant(tensor, None)) for name, tensor in (input_data or {}).items())

    versions = {canonical_domain(opset.domain): opset.version for opset in opset_imports or ()}
    versions.setdefault(canonical_domain(schema.domain), schema.since_version)
    visit = Visit(engine, scope, engine.imports(versions), node, 0)
    outputs = visit.outputs([scope[name] if name else OMITTED for name in node.input], schema._schema)
    for fault in scope.faults:
        if fault.kind in ("type", "signature"):
            error = ValidationError(f"{fault.message}.")
            error.code = "node-schema-mismatch"
            raise error
    _raise_for(Analysis(scope).faults)
    return {name: proto for name, proto in zip(node.output, _types(engine, outputs), strict=True) if name}


def infer_function_output_types(
    function: FunctionProto, input_types: Sequence[TypeProto], attributes: Sequence[AttributeProto]
) -> list[TypeProto]:
    """The types of a function's outputs. An empty `TypeProto` stands for an input that is left out."""
    require_message(function, FunctionProto)
    _require_plausible_imports(function)
    engine = Engine(Options(as_onnx=True))
    inputs = [engine.declarations.read_input(proto) for proto in input_types]
    inputs = [OMITTED if value is NOTHING else value for value in inputs]
    given = {attribute.name: attribute for attribute in attributes}
    scope = engine.call(function, "function", engine.imports({}), inputs, given)
    if scope is None:
        return [TypeProto() for _ in function.output]
    _raise_for(Analysis(scope).faults)
    return _types(engine, scope.outputs)


def _types(engine: Engine, values: Sequence[Value]) -> list[TypeProto]:
    new_symbols = frozenset(engine.symbols.generated)
    return [to_type_proto(without_placeholders(value, new_symbols)) for value in values]


def _raise_for(faults: Iterable[Fault]) -> None:
    lines = [f"{fault}." for fault in faults]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"... and {len(lines) - _MAX_LISTED:,} more."]
    if lines:
        raise InferenceError("\n".join(lines))
