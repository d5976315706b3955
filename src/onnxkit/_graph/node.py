"""A node as its operator sees it: attributes with their defaults and references resolved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._graph.constants import Stored, constant_value
from onnxkit._graph.imports import FunctionKey
from onnxkit._graph.names import describe_node
from onnxkit._operators import Schema, canonical_domain, known_schema
from onnxkit._proto import AttributeProto, NodeProto
from onnxkit._wire import Repeated

if TYPE_CHECKING:
    from onnxkit._graph.scope import Place, Scope


class Unresolved(LookupError):
    """An attribute refers to one of a function whose call is not known."""


def attribute_value(attribute: AttributeProto) -> Any:
    """The value in the form of a schema's defaults: text is `str`, and a list is a tuple."""
    if attribute.ref_attr_name:
        raise Unresolved(attribute.name)
    field = ATTRIBUTE_FIELDS.get(attribute.type)
    value: Any = getattr(attribute, field) if field else None
    if field == "s":
        return value.decode(errors="replace")
    if field == "strings":
        return tuple(text.decode(errors="replace") for text in value)
    return tuple(value) if isinstance(value, Repeated) else value


def bind_attributes(
    attributes: Iterable[AttributeProto], arguments: Mapping[str, AttributeProto] | None
) -> dict[str, AttributeProto]:
    """The attributes by name, each reference replaced by its argument or, if there is none, left out."""
    if arguments is None:
        return {attribute.name: attribute for attribute in attributes}
    return {
        attribute.name: arguments[reference] if reference else attribute
        for attribute in attributes
        if not (reference := attribute.ref_attr_name) or reference in arguments
    }


class Node:
    """A view of one node of a scope. `node["axis"]` is an attribute's value, its default, or None."""

    __slots__ = ("domain", "index", "inputs", "op_type", "outputs", "proto", "scope")

    def __init__(self, scope: Scope, index: int, proto: NodeProto) -> None:
        self.scope = scope
        self.index = index
        self.proto = proto
        self.op_type = proto.op_type
        self.domain = canonical_domain(proto.domain)
        self.inputs = tuple(proto.input)
        self.outputs = tuple(proto.output)

    def __getitem__(self, name: str) -> Any:
        if (attribute := self.attributes.get(name)) is not None:
            return attribute_value(attribute)
        return schema.defaults.get(name) if (schema := self.schema) else None

    def __repr__(self) -> str:
        return describe_node(self.proto)

    def get(self, name: str, default: Any) -> Any:
        """An attribute of a node that may be faulty: `default` unless there is one value of its class."""
        try:
            value = self[name]
        except Unresolved:
            return default
        return value if isinstance(value, type(default)) else default

    def input(self, position: int = 0) -> str:
        """The name of an input, which is empty if it is left out."""
        return self.inputs[position] if position < len(self.inputs) else ""

    def output(self, position: int = 0) -> str:
        """The name of an output, which is empty if it is left out."""
        return self.outputs[position] if position < len(self.outputs) else ""

    def source(self, position: int = 0) -> Node | None:
        """The node that defines an input. Of one further out, all inputs can be read from here too."""
        scope = self.scope
        node = scope.producer(self.input(position))
        if node is None or node.scope is scope:
            return node
        return node if all(scope.owner(name) is node.scope.owner(name) for name in node.inputs) else None

    def is_op(self, *op_types: str) -> bool:
        """Whether it is one of these operators of the default domain."""
        return self.op_type in op_types and not self.domain

    @property
    def attributes(self) -> dict[str, AttributeProto]:
        """Those that are given, by name."""
        return bind_attributes(self.proto.attribute, self.scope.arguments)

    @property
    def opset(self) -> int:
        """The version of the node's domain that is in force, or 0 if it is not imported."""
        return self.scope.opsets.get(self.domain, 0)

    @property
    def schema(self) -> Schema | None:
        return known_schema(self.op_type, self.opset, self.domain)

    @property
    def callee(self) -> FunctionKey:
        return self.domain, self.op_type, self.proto.overload

    @property
    def label(self) -> str:
        """The node's name, or else that of its first output."""
        return self.proto.name or next(filter(None, self.outputs), "")

    @property
    def place(self) -> Place:
        return self.scope.place("node", self.index)

    @property
    def stored(self) -> Stored | None:
        """The value of a Constant node. None for any other."""
        if self.op_type != "Constant" or self.domain or self.inputs or len(self.outputs) != 1:
            return None
        return constant_value(self.attributes.items())
