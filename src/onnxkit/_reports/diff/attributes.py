"""Compares attributes by their values. The contents of their graphs are for the caller to compare."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from onnxkit._builders import get_attribute_value, make_attribute
from onnxkit._graph import attribute_graphs
from onnxkit._operators import Attribute
from onnxkit._proto import AttributeProto, GraphProto, SparseTensorProto, TensorProto
from onnxkit._reports.diff.values import are_same, errors_between, type_text
from onnxkit._reports.stored import Stored
from onnxkit._wire import view_numbers
from onnxkit._wording import counted, printable, quoted

_PLAIN_FIELDS = ("ref_attr_name", "i", "s", "ints", "strings", "tp", "type_protos")
_MOST_SHOWN = 8


def by_name(attributes: Iterable[AttributeProto]) -> dict[str, AttributeProto]:
    return {attribute.name: attribute for attribute in attributes}


def changed_attributes(
    old: Mapping[str, AttributeProto],
    new: Mapping[str, AttributeProto],
    old_schema: Mapping[str, Attribute],
    new_schema: Mapping[str, Attribute],
) -> Iterator[tuple[str, str, str]]:
    """The name and both values of each that differs. One that is left out has its schema's default."""
    for name in {**old, **new}:
        before = old[name] if name in old else _default(old_schema.get(name))
        after = new[name] if name in new else _default(new_schema.get(name))
        if before is None or after is None or not _are_same(before, after):
            yield name, _text(before), _text(after) + _remark(before, after)


def _default(attribute: Attribute | None) -> AttributeProto | None:
    if attribute is None or attribute.default is None:
        return None
    return make_attribute(attribute.name, attribute.default, attr_type=attribute.type)


def _are_same(a: AttributeProto, b: AttributeProto) -> bool:
    if a.type and b.type and a.type != b.type:
        return False
    first, second = _tensors_of(a), _tensors_of(b)
    return (
        all(getattr(a, field) == getattr(b, field) for field in _PLAIN_FIELDS)
        and struct.pack("f", a.f) == struct.pack("f", b.f)
        and bytes(view_numbers(a.floats)) == bytes(view_numbers(b.floats))
        and len(attribute_graphs(a)) == len(attribute_graphs(b))
        and len(first) == len(second)
        and all(map(are_same, first, second))
    )


def _tensors_of(attribute: AttributeProto) -> list[Stored]:
    single = (getattr(attribute, field) for field in ("t", "sparse_tensor") if attribute.HasField(field))
    return [*single, *attribute.tensors, *attribute.sparse_tensors]


def _text(attribute: AttributeProto | None) -> str:
    if attribute is None:
        return "none"
    if attribute.ref_attr_name:
        return f"@{printable(attribute.ref_attr_name)}"
    return _value_text(get_attribute_value(attribute))


def _value_text(value: Any) -> str:
    match value:
        case list() if len(value) > _MOST_SHOWN:
            return counted(len(value), "value")
        case list():
            return f"[{', '.join(map(_value_text, value))}]"
        case bytes():
            return quoted(value[:200])
        case int():
            return str(value)
        case float():
            return f"{value:.8g}"
        case TensorProto() | SparseTensorProto():
            return type_text(value)
    return "a graph" if isinstance(value, GraphProto) else "a type" if value is not None else "?"


def _remark(before: AttributeProto | None, after: AttributeProto | None) -> str:
    """Says more where both values would read alike."""
    if before is None or after is None or _text(before) != _text(after):
        return ""
    largest = errors_between(before.t, after.t).largest if before.HasField("t") else None
    return ", with other contents" if largest is None else f", off by up to {largest:.3g}"
