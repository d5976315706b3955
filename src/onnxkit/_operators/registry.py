"""Finds the schema of an operator: of the specification, of onnxruntime, or one that a user registered.

`tools/generate_schemas.py` writes the two tables. A line is a domain, an operator and the JSON list of
its versions, each a list of the arguments of `_schema`. Only the lines that a program needs are parsed.
"""

import json
import os
from functools import cache, lru_cache
from typing import Any

from onnxkit._operators.schema import Attribute, Parameter, Schema, allowed_types
from onnxkit._wording import quoted
from onnxkit.errors import SchemaError

ONNX_DOMAIN = ""
ML_DOMAIN = "ai.onnx.ml"
PREVIEW_DOMAIN = "ai.onnx.preview"
PREVIEW_TRAINING_DOMAIN = "ai.onnx.preview.training"
RUNTIME_DOMAIN = "com.microsoft"

LATEST_OPSETS = {
    ONNX_DOMAIN: 29,
    ML_DOMAIN: 5,
    "ai.onnx.training": 1,
    PREVIEW_DOMAIN: 1,
    PREVIEW_TRAINING_DOMAIN: 1,
}
"""The newest version of each domain that the specification defines."""

RANDOM_OPERATORS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
"""Those that draw anew in every run. A Dropout does so only in training."""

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
    return _in_force(schema_history(op_type, domain), version)


@lru_cache(maxsize=4096)
def runtime_schema(op_type: str, version: int | None = None, domain: str = ONNX_DOMAIN) -> Schema | None:
    """onnxruntime's own schema, where it has the operator and `find_schema` gives none.

    That is in its own domains, and for a few operators of the default one, such as LayerNormalization
    below opset 17. The table is of one release, and a later one may add inputs, attributes and types.
    """
    if find_schema(op_type, version, domain):
        return None
    key = canonical_domain(domain), op_type
    schema = _in_force(_parse(*key, _table("runtime_schemas.tsv").get(key, "[]"), standard=False), version)
    return None if schema is None or schema.deprecated else schema


def known_schema(op_type: str, version: int | None = None, domain: str = ONNX_DOMAIN) -> Schema | None:
    """The schema by which to read a node: `find_schema`, or else `runtime_schema`."""
    return find_schema(op_type, version, domain) or runtime_schema(op_type, version, domain)


def runtime_operator_names(domain: str) -> list[str]:
    return [name for owner, name in _table("runtime_schemas.tsv") if owner == canonical_domain(domain)]


def schema_history(op_type: str, domain: str = ONNX_DOMAIN) -> tuple[Schema, ...]:
    """Every version of an operator, oldest first."""
    key = canonical_domain(domain), op_type
    entry = _operators().get(key, ())
    if isinstance(entry, str):
        entry = _operators()[key] = _parse(*key, entry, standard=True)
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
    return dict(_table("schemas.tsv"))


def _set_history(op_type: str, domain: str, schemas: list[Schema]) -> None:
    schemas.sort(key=lambda schema: schema.since_version)
    _operators()[canonical_domain(domain), op_type] = tuple(schemas)
    find_schema.cache_clear()
    runtime_schema.cache_clear()


def _in_force(history: tuple[Schema, ...], version: int | None) -> Schema | None:
    return next(
        (item for item in reversed(history) if version is None or item.since_version <= version), None
    )


@cache
def _table(file_name: str) -> dict[tuple[str, str], str]:
    """The unparsed versions of each (domain, operator)."""
    with open(os.path.join(os.path.dirname(__file__), file_name), encoding="utf-8") as lines:
        rows = [line.split("\t", 2) for line in lines]
    return {(domain, name): versions for domain, name, versions in rows}


@lru_cache(maxsize=1024)
def _parse(domain: str, name: str, versions: str, *, standard: bool) -> tuple[Schema, ...]:
    return tuple(_schema(domain, name, standard, *facts) for facts in json.loads(versions))


def _schema(
    domain: str,
    name: str,
    standard: bool,
    since: int,
    inputs: list[list[Any]],
    outputs: list[list[Any]],
    attributes: list[list[Any]],
    types: dict[str, str],
    flags: dict[str, Any],
) -> Schema:
    constraints = {variable: _expand(listed) for variable, listed in types.items()}

    def parameter(name: str, type_str: str, differentiable: bool | None, *arity: Any) -> Parameter:
        allowed = allowed_types(type_str, constraints)
        return Parameter(name, type_str, allowed, *arity, differentiable=differentiable)  # type: ignore[misc]

    return Schema(
        name,
        domain,
        since,
        inputs=tuple(parameter(*row) for row in inputs),
        outputs=tuple(parameter(*row) for row in outputs),
        attributes={row[0]: _attribute(*row) for row in attributes},
        constraints=constraints,
        standard=standard,
        **flags,
    )


def _attribute(name: str, kind: int, required: bool, default: Any = None) -> Attribute:
    return Attribute(name, kind, required, tuple(default) if isinstance(default, list) else default)


@cache
def _expand(listed: str) -> tuple[str, ...]:
    """`tensor(int8|int16);seq(tensor(bool))` is three types."""
    types = []
    for group in listed.split(";"):
        opening, _, elements = group.rstrip(")").rpartition("(")
        closing = ")" * group.count(")")
        types += [f"{opening}({element}{closing}" for element in elements.split("|")]
    return tuple(types)
