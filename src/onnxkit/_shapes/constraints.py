"""A schema's type constraints: whether the inputs meet them, and what they imply for the outputs."""

import re
from collections.abc import Sequence
from functools import cache

from onnxkit._operators import Parameter, Schema
from onnxkit._shapes.faults import TypeMismatch
from onnxkit._shapes.merging import same_type, type_only
from onnxkit._shapes.values import NOTHING, Value, map_of, optional_of, sequence_of
from onnxkit._tensors import DTYPES
from onnxkit._wording import printable

_SCHEMA_NAMES = {row.code: row.proto_name.lower() for row in DTYPES.values()}
_CODES = {name: code for code, name in _SCHEMA_NAMES.items()}
_MAX_LISTED = 8


def bind_types(schema: Schema, inputs: Sequence[Value | None], *, check: bool) -> dict[str, Value]:
    """The type that each of the schema's variables stands for in a node with these inputs."""
    bound: dict[str, Value] = {}
    binders: dict[str, tuple[int, Parameter]] = {}
    for index, value in enumerate(inputs):
        parameter = schema.input_at(index)
        if value is None or parameter is None or spell_type(value) is None:
            continue
        if check:
            require_allowed(parameter, value, "input", index)
        if parameter.homogeneous:
            first = bound.setdefault(parameter.type_str, value)
            binder = binders.setdefault(parameter.type_str, (index, parameter))
            if check and not same_type(first, value):
                found = f"{describe_type(first)} and {describe_type(value)}"
                both = f"{_label(*binder)} and {_label(index, parameter)}"
                raise TypeMismatch(f"expected inputs {both} to have one type, found {found}")
    return bound


def require_allowed(parameter: Parameter, value: Value, side: str, index: int) -> None:
    spelling = spell_type(value)
    if spelling is not None and spelling not in parameter.types:
        allowed = sorted(describe_type(_parse_type(text)) for text in parameter.types)
        if len(allowed) > _MAX_LISTED:
            allowed[_MAX_LISTED - 1 :] = [f"{len(allowed) - _MAX_LISTED + 1} others"]
        choices = " or ".join(filter(None, [", ".join(allowed[:-1]), *allowed[-1:]]))
        label = f"{side} {_label(index, parameter)}"
        raise TypeMismatch(f"expected {label} to be {choices}, found {describe_type(value)}")


def _label(index: int, parameter: Parameter) -> str:
    return f"{index} ({printable(parameter.name)})"


def implied_type(parameter: Parameter, bound: dict[str, Value]) -> Value:
    """The type of an output, as far as the constraints decide it."""
    if len(parameter.types) == 1:
        return _parse_type(*parameter.types)
    if parameter.homogeneous and parameter.type_str in bound:
        return type_only(bound[parameter.type_str])
    return NOTHING


def spell_type(value: Value) -> str | None:
    """As schemas do: `seq(tensor(float))`. None when a part of it is unknown."""
    if value.kind == "opaque":
        return f"opaque({','.join(map(printable, filter(None, value.data or ())))})"
    name = _SCHEMA_NAMES.get(value.dtype, str(value.dtype))
    if value.element is None:
        return f"{value.kind}({name})" if value.dtype else None
    inner = spell_type(value.element)
    if value.kind == "map":
        return inner and f"map({name},{inner})"
    return inner and f"{'seq' if value.kind == 'sequence' else value.kind}({inner})"


def describe_type(value: Value) -> str:
    return str(type_only(value)).replace("[...]", "")


@cache
def _parse_type(text: str) -> Value:
    match re.split(r"\(", text.removesuffix(")"), maxsplit=1):
        case ["tensor" | "sparse_tensor" as kind, name]:
            return Value(_CODES.get(name, 0), kind="tensor" if kind == "tensor" else "sparse_tensor")
        case ["seq", inner]:
            return sequence_of(_parse_type(inner))
        case ["optional", inner]:
            return optional_of(_parse_type(inner))
        case ["map", pair]:
            key, _, inner = pair.partition(",")
            return map_of(_CODES.get(key, 0), _parse_type(inner))
        case ["opaque", qualified]:
            domain, _, name = qualified.rpartition(",")
            return Value(kind="opaque", data=(domain, name))
    return NOTHING
