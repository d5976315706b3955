"""Reading a node together with what inference knows of its values."""

from dataclasses import dataclass
from typing import Any

from onnxkit._builders import get_attribute_value
from onnxkit._proto import NodeProto
from onnxkit._shapes import NOTHING, TypedScope, Value


def label_of(node: NodeProto) -> str:
    """A node's name, or else that of its first output."""
    return node.name or next(filter(None, node.output), "")


@dataclass(frozen=True)
class TypedNode:
    scope: TypedScope
    proto: NodeProto

    def input_name(self, position: int) -> str:
        """The empty name when the input is left out."""
        return self.proto.input[position] if position < len(self.proto.input) else ""

    def output_name(self, position: int = 0) -> str:
        return self.proto.output[position] if position < len(self.proto.output) else ""

    def input(self, position: int) -> Value:
        return self.scope[name] if (name := self.input_name(position)) else NOTHING

    def output(self, position: int = 0) -> Value:
        return self.scope[name] if (name := self.output_name(position)) else NOTHING

    def attribute(self, name: str, default: Any) -> Any:
        """The value, which inside a function may be the caller's. It has the class of `default`."""
        found = next((attribute for attribute in self.proto.attribute if attribute.name == name), None)
        if found is not None and found.ref_attr_name:
            found = (self.scope.arguments or {}).get(found.ref_attr_name)
        value = None if found is None or found.ref_attr_name else get_attribute_value(found)
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        return value if isinstance(value, type(default)) else default
