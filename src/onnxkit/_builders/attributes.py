"""Attributes to and from Python values."""

import functools
import numbers
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from onnxkit._proto import (
    AttributeProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    describe_class,
)
from onnxkit._wire import Maker
from onnxkit._wording import quoted


class _Kind(NamedTuple):
    """One kind of value, which an attribute holds alone or in a list."""

    classes: type | tuple[type, ...]
    single_type: int
    single_field: str
    list_type: int
    list_field: str


# Integers come first, since they also count as real numbers.
_KINDS = (
    _Kind(numbers.Integral, AttributeProto.INT, "i", AttributeProto.INTS, "ints"),
    _Kind(numbers.Real, AttributeProto.FLOAT, "f", AttributeProto.FLOATS, "floats"),
    _Kind((str, bytes), AttributeProto.STRING, "s", AttributeProto.STRINGS, "strings"),
    _Kind(TensorProto, AttributeProto.TENSOR, "t", AttributeProto.TENSORS, "tensors"),
    _Kind(GraphProto, AttributeProto.GRAPH, "g", AttributeProto.GRAPHS, "graphs"),
    _Kind(
        SparseTensorProto,
        AttributeProto.SPARSE_TENSOR,
        "sparse_tensor",
        AttributeProto.SPARSE_TENSORS,
        "sparse_tensors",
    ),
    _Kind(TypeProto, AttributeProto.TYPE_PROTO, "tp", AttributeProto.TYPE_PROTOS, "type_protos"),
)
_LIST_KINDS = {kind.list_type: kind for kind in _KINDS}

ATTRIBUTE_FIELDS = {
    **{kind.single_type: kind.single_field for kind in _KINDS},
    **{kind.list_type: kind.list_field for kind in _KINDS},
}
"""The field that holds the value, for each `AttributeProto.AttributeType`."""

_INT, _FLOAT, _STRING = AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.STRING
_INTS = AttributeProto.INTS
_new_int, _new_float, _new_string, _new_ints = (
    Maker(AttributeProto, "name", field, "type") for field in ("i", "f", "s", "ints")
)


def make_attribute(
    key: str, value: Any, doc_string: str | None = None, attr_type: int | None = None
) -> AttributeProto:
    """An attribute that holds a number, a string, a tensor, a graph or a type, or a list of one of them.

    The type follows from the value. `attr_type` decides it for a list, and an empty list needs it.
    """
    attribute = infer_attribute(key, value) if attr_type is None else _typed_attribute(key, value, attr_type)
    if doc_string:
        attribute.doc_string = doc_string
    return attribute


def infer_attribute(key: str, value: Any) -> AttributeProto:
    """The common cases are told by their exact class, many times faster than by `numbers`."""
    cls = type(value)
    if cls is int:
        return _new_int(key, value, _INT)
    if cls is float:
        return _new_float(key, value, _FLOAT)
    if cls is str:
        return _new_string(key, value.encode(), _STRING)
    if (cls is list or cls is tuple) and value:
        for item in value:
            if type(item) is not int:
                break
        else:
            return _new_ints(key, value, _INTS)
    return _typed_attribute(key, value, None)


def make_attribute_ref(
    name: str, attr_type: int, doc_string: str | None = None, *, ref_attr_name: str | None = None
) -> AttributeProto:
    """An attribute, in a function's body, that takes its value from the call's `ref_attr_name`.

    By default that is the attribute of the same name.
    """
    target = name if ref_attr_name is None else ref_attr_name
    if not target:
        raise ValueError(f"Attribute {quoted(name)} needs the name of an attribute to refer to.")
    return AttributeProto(name=name, type=attr_type, ref_attr_name=target, doc_string=doc_string or None)


def get_attribute_value(attr: AttributeProto) -> Any:
    """The value, with strings as `bytes` and lists as `list`; `None` if the attribute has no type."""
    if attr.ref_attr_name:
        raise ValueError(
            f"Attribute {quoted(attr.name)} has no value: it refers to {quoted(attr.ref_attr_name)}."
        )
    attr_type = attr.type
    if not attr_type:
        return None
    value = getattr(attr, ATTRIBUTE_FIELDS[attr_type])
    return value[:] if attr_type in _LIST_KINDS else value


def get_node_attr_value(node: NodeProto, attr_name: str) -> Any:
    """The value of the one attribute of this name."""
    found = [attribute for attribute in node.attribute if attribute.name == attr_name]
    if len(found) != 1:
        amount = "more than one" if found else "no"
        raise ValueError(
            f"Node {quoted(node.name or node.op_type)} has {amount} attribute {quoted(attr_name)}."
        )
    return get_attribute_value(found[0])


def _typed_attribute(key: str, value: Any, attr_type: int | None) -> AttributeProto:
    kind = _common_kind(value.__class__)
    if kind:
        actual_type, content = kind.single_type, _stored(kind, [value])[0]
    elif isinstance(value, Iterable):
        # An array converts its numbers many times faster than they are converted one by one.
        items = list(value.tolist() if hasattr(value, "tolist") else value)
        kind = _list_kind(key, items, attr_type)
        actual_type, content = kind.list_type, _stored(kind, items)
    else:
        raise TypeError(f"Attribute {quoted(key)} cannot hold {describe_class(value)}.")
    if attr_type is not None and attr_type != actual_type:
        found, wanted = map(AttributeProto.AttributeType.Name, (actual_type, attr_type))
        raise TypeError(f"Attribute {quoted(key)} is to be of type {wanted}, but its value is {found}.")
    return AttributeProto(name=key, type=actual_type, **{ATTRIBUTE_FIELDS[actual_type]: content})


def _list_kind(key: str, items: list[Any], attr_type: int | None) -> _Kind:
    if attr_type in _LIST_KINDS:
        return _LIST_KINDS[attr_type]
    if not items:
        raise ValueError(f"Attribute {quoted(key)} is an empty list, and needs a list type as its attr_type.")
    if kind := _common_kind(*set(map(type, items))):
        return kind
    names = " and ".join(sorted(set(map(describe_class, items))))
    raise ValueError(f"Attribute {quoted(key)} cannot hold a list of {names}.")


@functools.lru_cache(maxsize=128)
def _common_kind(*classes: type) -> _Kind | None:
    return next((kind for kind in _KINDS if all(issubclass(cls, kind.classes) for cls in classes)), None)


def _stored(kind: _Kind, items: list[Any]) -> list[Any]:
    """The items as the fields take them: strings as UTF-8, and booleans as integers."""
    if kind.single_type == _STRING:
        return [item.encode() if isinstance(item, str) else item for item in items]
    return list(map(operator.index, items)) if kind.single_type == _INT else items
