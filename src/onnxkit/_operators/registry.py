"""Finds the schema of an operator, among those of the table and those that users register."""

from functools import cache, lru_cache

from onnxkit._operators import table
from onnxkit._operators.schema import Schema
from onnxkit._wording import quoted
from onnxkit.errors import SchemaError

ONNX_DOMAIN = ""
ML_DOMAIN = "ai.onnx.ml"
PREVIEW_DOMAIN = "ai.onnx.preview"
PREVIEW_TRAINING_DOMAIN = "ai.onnx.preview.training"

LATEST_OPSETS = {
    ONNX_DOMAIN: 29,
    ML_DOMAIN: 5,
    "ai.onnx.training": 1,
    PREVIEW_DOMAIN: 1,
    PREVIEW_TRAINING_DOMAIN: 1,
}
"""The newest version of each domain that the specification defines."""

_opset_ranges = {domain: (1, latest) for domain, latest in LATEST_OPSETS.items()}


def canonical_domain(domain: str) -> str:
    """The default domain has two spellings."""
    return "" if domain == "ai.onnx" else domain


def opset_ranges() -> dict[str, tuple[int, int]]:
    """The oldest and newest version of each domain, those of registered operators included."""
    return dict(_opset_ranges)


@lru_cache(maxsize=4096)
def find_schema(op_type: str, version: int | None = None, domain: str = ONNX_DOMAIN) -> Schema | None:
    """The schema in force at an opset version, by default the newest. It may be `deprecated`."""
    for schema in reversed(schema_history(op_type, domain)):
        if version is None or schema.since_version <= version:
            return schema
    return None


def schema_history(op_type: str, domain: str = ONNX_DOMAIN) -> tuple[Schema, ...]:
    """Every version of an operator, oldest first."""
    key = canonical_domain(domain), op_type
    entry = _operators().get(key, ())
    if isinstance(entry, str):
        entry = _operators()[key] = tuple(table.parse_versions(*key, entry))
    return entry


def operator_names(domain: str = ONNX_DOMAIN) -> list[str]:
    domain = canonical_domain(domain)
    return [name for (owner, name), entry in _operators().items() if owner == domain and entry]


def all_schemas() -> list[Schema]:
    """Every version of every operator, each operator's oldest first."""
    return [schema for domain, name in list(_operators()) for schema in schema_history(name, domain)]


def register(schema: Schema) -> None:
    domain, version = canonical_domain(schema.domain), schema.since_version
    history = schema_history(schema.name, domain)
    if any(other.since_version == version for other in history):
        raise SchemaError(f"{describe(schema.name, version, domain)} is already registered.")
    _set_history(schema.name, domain, [*history, schema])
    oldest, newest = _opset_ranges.get(domain, (version, version))
    _opset_ranges[domain] = min(oldest, version), max(newest, version)


def deregister(op_type: str, version: int, domain: str) -> Schema:
    schema = find_schema(op_type, version, domain)
    if schema is None or schema.since_version != version:
        raise SchemaError(f"{describe(op_type, version, domain)} is not registered.")
    _set_history(op_type, domain, [other for other in schema_history(op_type, domain) if other is not schema])
    return schema


def describe(op_type: str, version: int | None, domain: str) -> str:
    at_version = "" if version is None else f" at version {version}"
    return f"Operator {quoted(op_type)}{at_version} of domain {quoted(domain or 'ai.onnx')}"


@cache
def _operators() -> dict[tuple[str, str], str | tuple[Schema, ...]]:
    """The versions of each (domain, operator): text from the table until they are first asked for."""
    return dict(table.read_index())


def _set_history(op_type: str, domain: str, schemas: list[Schema]) -> None:
    schemas.sort(key=lambda schema: schema.since_version)
    _operators()[canonical_domain(domain), op_type] = tuple(schemas)
    find_schema.cache_clear()
