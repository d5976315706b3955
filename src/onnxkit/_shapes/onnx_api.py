"""The functions of `onnx.shape_inference`: its arguments, and its choice of which faults raise."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from onnxkit import _storage
from onnxkit._graph import Stored, canonical_domain, free_names, opset_versions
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
from onnxkit._shapes.annotate import annotate
from onnxkit._shapes.engine import Engine
from onnxkit._shapes.expr import Dim, symbol
from onnxkit._shapes.facts import Facts
from onnxkit._shapes.faults import PlacedFault
from onnxkit._shapes.protos import is_writable, read_type, tensor_value, to_type_proto
from onnxkit._shapes.quirks import Overruling, with_placeholders, without_placeholders
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import NOTHING, OMITTED, Value, map_dims
from onnxkit._storage import unmaps_files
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


@unmaps_files
def infer_shapes_path(
    model_path: str | os.PathLike[str],
    output_path: str | os.PathLike[str] = "",
    check_type: bool = False,
    strict_mode: bool = False,
    data_prop: bool = False,
) -> None:
    """`infer_shapes` from file to file, at any size. With no `output_path`, the file is replaced."""
    from pathlib import Path  # It takes longer to import than a small model takes to infer.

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

    def is_fatal(fault: PlacedFault) -> bool:
        if strict or fault.kind == "import" or fault.place[:2] == (analysis.graph, "input"):
            return True
        return check_type and fault.kind in ("type", "signature")

    _raise_for(filter(is_fatal, analysis.faults))
    if strict:
        _require_typed_sources(model.graph, analysis.graph)
        _require_whole_calls(analysis.graph)
    annotate(analysis, with_placeholders(analysis, model))
    analysis.graph.release()


def _require_plausible_imports(*importers: ModelProto | FunctionProto) -> None:
    for importer in importers:
        for domain, version in opset_versions(importer).items():
            if not 0 <= version < 2**31:
                raise InferenceError(
                    f"The opset version {version} of {quoted(domain or 'ai.onnx')} is out of range."
                )


def _require_typed_sources(graph: GraphProto, scope: TypedScope) -> None:
    untyped = {name for name in (*scope.inputs, *scope.initializers) if not is_writable(scope[name])}
    missing = [*free_names(graph), *(sorted(untyped & scope.flow.consumers.keys()) if untyped else ())]
    if missing:
        raise InferenceError(f"The graph reads {quoted(missing[0])}, which has no type.")


def _require_whole_calls(main: TypedScope) -> None:
    for scope in main.walk():
        for index, function in scope.calls.items():
            if len((node := scope.node(index)).outputs) != len(function.results):
                raise InferenceError(f"{node.place} {node} does not take all outputs of its function.")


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
    names = list(dict.fromkeys([*filter(None, node.input), *input_types]))
    engine, values = _engine_for([input_types[name] for name in names])
    engine.schemas[canonical_domain(node.domain), node.op_type] = schema._schema
    scope = TypedScope(GraphProto(node=[node]), step="graph")
    scope.values.update(zip(names, values, strict=True))
    stored: dict[str, Stored] = {**(input_sparse_data or {}), **(input_data or {})}
    scope.values.update((name, tensor_value(tensor)) for name, tensor in stored.items())
    versions = {canonical_domain(opset.domain): opset.version for opset in opset_imports or ()}
    scope.opsets = {canonical_domain(schema.domain): schema.since_version} | versions
    engine.infer_nodes(scope)
    for fault in scope.faults:
        if fault.kind in ("type", "signature"):
            error = ValidationError(f"{fault.message}.")
            error.code = "node-schema-mismatch"
            raise error
    _raise_for(scope.all_faults)
    return {name: _type(scope[name], engine) for name in node.output if name}


def infer_function_output_types(
    function: FunctionProto, input_types: Sequence[TypeProto], attributes: Sequence[AttributeProto]
) -> list[TypeProto]:
    """The types of a function's outputs. An empty `TypeProto` stands for an input that is left out."""
    require_message(function, FunctionProto)
    _require_plausible_imports(function)
    engine, inputs = _engine_for(input_types)
    inputs = [OMITTED if value is NOTHING else value for value in inputs]
    given = {attribute.name: attribute for attribute in attributes}
    scope = engine.infer_function(function, "function", inputs, given)
    if scope is None:
        return [TypeProto() for _ in function.output]
    _raise_for(scope.all_faults)
    return [_type(value, engine) for value in scope.results]


def _engine_for(types: Iterable[TypeProto]) -> tuple[Engine, list[Value]]:
    symbols: dict[str, Dim] = {}
    values = [read_type(proto, lambda name: symbols.setdefault(name, symbol(name))) for proto in types]
    return Engine(ModelProto(), Overruling(frozenset(symbols)), Facts()), values


def _type(value: Value, engine: Engine) -> TypeProto:
    made_up = set(engine.symbols.generated)
    return to_type_proto(map_dims(value, lambda dim: without_placeholders(dim, made_up)))


def _raise_for(faults: Iterable[PlacedFault]) -> None:
    lines = [f"{fault}." for fault in faults]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"... and {len(lines) - _MAX_LISTED:,} more."]
    if lines:
        raise InferenceError("\n".join(lines))
