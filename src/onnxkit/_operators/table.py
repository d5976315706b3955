"""Reads `schemas.tsv`, which `tools/generate_schemas.py` writes.

A line is a domain, an operator and the JSON list of its versions, each a list of the arguments of
`_schema`. Only the lines of the operators that a program meets are ever parsed.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from onnxkit._operators.schema import Attribute, Parameter, Schema, allowed_types

TABLE = Path(__file__).with_name("schemas.tsv")


def read_index() -> dict[tuple[str, str], str]:
    """The unparsed versions of each (domain, operator)."""
    with TABLE.open(encoding="utf-8") as lines:
        rows = [line.split("\t", 2) for line in lines]
    return {(domain, name): versions for domain, name, versions in rows}


def parse_versions(domain: str, name: str, versions: str) -> list[Schema]:
    return [_schema(domain, name, *facts) for facts in json.loads(versions)]


def _schema(
    domain: str,
    name: str,
    since: int,
    inputs: list[list[Any]],
    outputs: list[list[Any]],
    attributes: list[list[Any]],
    types: dict[str, str],
    flags: dict[str, Any],
) -> Schema:
    constraints = {variable: _expand(listed) for variable, listed in types.items()}

    def parameter(name: str, type_str: str, differentiable: bool | None, *arity: Any) -> Parameter:
        facts = Parameter(name, type_str, allowed_types(type_str, constraints), *arity)
        return facts._replace(differentiable=differentiable)

    return Schema(
        name,
        domain,
        since,
        inputs=tuple(parameter(*row) for row in inputs),
        outputs=tuple(parameter(*row) for row in outputs),
        attributes={row[0]: _attribute(*row) for row in attributes},
        constraints=constraints,
        standard=True,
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
