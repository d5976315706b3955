"""The operators' schemas, with the interface of `onnx.defs`."""

from collections.abc import Sequence
from typing import overload

from onnxkit import _operators
from onnxkit._operators import ONNX_DOMAIN, registry
from onnxkit._operators.op_schema import OpSchema
from onnxkit._proto import FunctionProto, NodeProto, TypeProto
from onnxkit._wording import suggestion
from onnxkit.errors import SchemaError

__all__ = [
    "AI_ONNX_PREVIEW_DOMAIN",
    "AI_ONNX_PREVIEW_TRAINING_DOMAIN",
    "ONNX_DOMAIN",
    "ONNX_ML_DOMAIN",
    "OpSchema",
    "SchemaError",
    "deregister_schema",
    "get_all_schemas",
    "get_all_schemas_with_history",
    "get_function_ops",
    "get_schema",
    "has",
    "onnx_ml_opset_version",
    "onnx_opset_version",
    "register_schema",
]

ONNX_ML_DOMAIN = _operators.ML_DOMAIN
AI_ONNX_PREVIEW_DOMAIN = _operators.PREVIEW_DOMAIN
AI_ONNX_PREVIEW_TRAINING_DOMAIN = _operators.PREVIEW_TRAINING_DOMAIN

# The registry holds facts only; these have the prose that their authors gave them.
_registered: dict[_operators.Schema, OpSchema] = {}


def onnx_opset_version() -> int:
    """The newest opset of the default domain."""
    return _operators.opset_ranges()[ONNX_DOMAIN][1]


def onnx_ml_opset_version() -> int:
    """The newest opset of `ai.onnx.ml`."""
    return _operators.opset_ranges()[ONNX_ML_DOMAIN][1]


@overload
def has(op_type: str, domain: str = ...) -> bool: ...
@overload
def has(op_type: str, max_inclusive_version: int, domain: str = ...) -> bool: ...
def has(op_type: str, max_inclusive_version: int | str | None = None, domain: str = "") -> bool:  # type: ignore[misc]
    """Whether `get_schema` would find a schema."""
    return _operators.find_schema(op_type, *_version_and_domain(max_inclusive_version, domain)) is not None


@overload
def get_schema(op_type: str, domain: str = ...) -> OpSchema: ...
@overload
def get_schema(op_type: str, max_inclusive_version: int, domain: str = ...) -> OpSchema: ...
def get_schema(op_type: str, max_inclusive_version: int | str | None = None, domain: str = "") -> OpSchema:  # type: ignore[misc]
    """The schema that is in force at an opset version, by default the newest."""
    version, domain = _version_and_domain(max_inclusive_version, domain)
    if schema := _operators.find_schema(op_type, version, domain):
        return _public(schema)
    if history := _operators.schema_history(op_type, domain):
        hint = f" Its first version is {history[0].since_version}."
    else:
        hint = suggestion(op_type, _operators.operator_names(domain))
    raise SchemaError(f"{registry.describe(op_type, version, domain)} has no schema.{hint}")


def get_all_schemas() -> list[OpSchema]:
    """The newest version of every operator."""
    newest = {(schema.domain, schema.name): schema for schema in _operators.all_schemas()}
    return [_public(schema) for schema in newest.values()]


def get_all_schemas_with_history() -> list[OpSchema]:
    """Every version of every operator."""
    return [_public(schema) for schema in _operators.all_schemas()]


def get_function_ops() -> list[OpSchema]:
    """The newest version of every operator that has a function body."""
    return [item for item in get_all_schemas() if item.has_function or item.has_context_dependent_function]


def register_schema(schema: OpSchema) -> None:
    """Make an operator known to the checker and to inference, for the rest of the process."""
    registry.register(schema._schema)
    _registered[schema._schema] = schema


def deregister_schema(op_type: str, version: int, domain: str) -> None:
    """Forget the schema whose `since_version` is exactly `version`."""
    _registered.pop(registry.deregister(op_type, version, domain), None)


def _version_and_domain(second: int | str | None, domain: str) -> tuple[int | None, str]:
    return (None, second) if isinstance(second, str) else (second, domain)


def _public(schema: _operators.Schema) -> OpSchema:
    return _registered.get(schema) or _StandardSchema._standard(schema)


class _StandardSchema(OpSchema):
    """It has the bodies that the lowerings give, which are loaded only when they are asked for."""

    def _body_opsets(self, *, generic: bool) -> list[int]:
        from onnxkit._editing.opsets.bodies import body_opsets

        return body_opsets(self._schema, generic=generic)

    def _body(self, opset: int, node: bytes | None, input_types: Sequence[bytes]) -> FunctionProto | None:
        from onnxkit._editing.opsets.bodies import function_body, generic_body

        if node is None:
            return generic_body(self._schema, opset)
        return function_body(NodeProto.FromString(node), list(map(TypeProto.FromString, input_types)), opset)
