"""A node that is being edited: what is known of its values, and the verbs that change it."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from onnxkit._builders import make_attribute
from onnxkit._graph import Node, attribute_graphs
from onnxkit._operators import Schema, known_schema
from onnxkit._proto import AttributeProto, NodeProto, TensorProto
from onnxkit._rewriting.lists import keep_where
from onnxkit._rewriting.tensor import Tensor
from onnxkit._shapes import NOTHING, Value
from onnxkit._wording import counted, printable
from onnxkit.errors import EditError

if TYPE_CHECKING:
    from onnxkit._rewriting.workspace import Workspace
    from onnxkit._tensors import Array

Operand: TypeAlias = "str | Tensor | Array | None"
"""An input of a new node: a value's name, a constant, or None to leave it out."""

_NO_GRAPHS: dict[str, Any] = {}
# PyTorch's account of how a node came about is not true of a new one, and may outweigh its weights.
_TORCH_TRACES = (
    "namespace",
    "pkg.torch.onnx.class_hierarchy",
    "pkg.torch.onnx.fx_node",
    "pkg.torch.onnx.stack_trace",
)


class EditableNode(Node):
    """A node inside an `Editor`'s block. `node["axis"]` is an attribute's value, its default, or None.

    `op_type`, `domain`, `inputs` and `outputs` are to be read, and `proto` is the message.
    """

    __slots__ = ("graphs", "is_alive", "is_faulty", "rank")
    scope: Workspace

    def __init__(self, scope: Workspace, index: int, proto: NodeProto) -> None:
        super().__init__(scope, index, proto)
        self.is_alive = True
        self.is_faulty = False
        """Whether inference, if it has come this far, found that the node cannot run. Rules pass it by."""
        self.rank = index
        """Where it is to stand. New nodes share the rank of the one that they were made for."""
        self.graphs: Mapping[str, Workspace] = _NO_GRAPHS

    # What is known

    def value(self, position: int = 0) -> Value:
        """The type, shape and small contents of an input, as far as they are proved."""
        name = self.input(position)
        return self.scope.value(name) if name else NOTHING

    def result(self, position: int = 0) -> Value:
        """What `value` is for an input, for an output."""
        name = self.output(position)
        return self.scope.value(name) if name else NOTHING

    def constant(self, position: int = 0) -> Tensor | None:
        """An input that is constant, with its data at hand."""
        name = self.input(position)
        return self.scope.tensor(name) if name else None

    def source(self, position: int = 0) -> EditableNode | None:
        """The node that defines an input."""
        node = cast("EditableNode | None", super().source(position))
        return None if node is None or node.is_faulty else node

    def readers(self, position: int = 0) -> list[EditableNode]:
        """The nodes, at any depth, that have an output of this one as an input."""
        return list(self.scope.readers(self.output(position)))

    def is_needed(self, position: int = 0) -> bool:
        """Whether anything reads an output, or the graph hands it out."""
        return self.scope.is_needed(self.output(position))

    @property
    def is_pinned(self) -> bool:
        """Whether the model says things of the node, or of its values, that a rewrite would lose."""
        pinned = self.scope.block.pinned
        return bool((pinned and not pinned.isdisjoint(self.outputs)) or self.proto.device_configurations)

    @property
    def is_removable(self) -> bool:
        """Whether nothing needs its outputs. An operator that nobody knows may do more than give them."""
        if any(map(self.scope.is_needed, self.outputs)):
            return False
        return self.schema is not None or self.callee in self.scope.block.functions

    # New nodes

    def before(self, op_type: str, *inputs: Operand, domain: str = "", **attributes: Any) -> str:
        """Add a node ahead of this one, and return the name of its output."""
        return self.add(op_type, inputs, [self.fresh_name(op_type)], attributes, domain).output()

    def after(
        self, op_type: str, *inputs: Operand, output: int = 0, domain: str = "", **attributes: Any
    ) -> EditableNode:
        """Pass an output through a new node, which takes it before its other `inputs`."""
        name, inner = self.outputs[output], self.fresh_name(self.op_type)
        self.set_outputs([inner if other == name else other for other in self.outputs])
        return self.add(op_type, [inner, *inputs], [name], attributes, domain)

    def add(
        self,
        op_type: str,
        inputs: Iterable[Operand],
        outputs: Iterable[str],
        attributes: Mapping[str, Any] | None = None,
        domain: str = "",
    ) -> EditableNode:
        """Add a node with outputs of your naming. It takes after this one in its name and metadata."""
        proto = NodeProto(
            op_type=op_type,
            input=self._names(inputs),
            output=list(outputs),
            attribute=self._attributes(attributes or {}, op_type, domain),
            domain=domain or None,
        )
        if name := self.proto.name:
            proto.name = self.scope.block.node_names.make(f"{printable(name)}_{op_type}")
        if metadata := self.proto.metadata_props:
            proto.metadata_props.extend(entry for entry in metadata if entry.key not in _TORCH_TRACES)
        self.scope.require_import(domain)
        return self.scope.insert(proto, self.rank)

    # Changes to this node

    def become(self, op_type: str, *inputs: Operand, domain: str = "", **attributes: Any) -> None:
        """Turn into another operator. The node keeps its name, and its outputs theirs."""
        self.scope.require_import(domain)
        given = self._attributes(attributes, op_type, domain)
        self.set_inputs(inputs)
        self._write(op_type, domain, given)

    def absorb(self, other: EditableNode, *inputs: Operand, **attributes: Any) -> None:
        """Become the operator of a node that feeds this one, with its attributes and these on top.

        Unless it has other readers, `other` goes, and passes on its name.
        """
        given = self._attributes(other.attributes | attributes, other.op_type, other.domain)
        self.set_inputs(inputs)
        self._write(other.op_type, other.domain, given)
        if other.scope.is_editable and not any(map(other.scope.is_needed, other.outputs)):
            self.take_name(other)
            other.scope.remove(other)

    def set(self, name: str, value: Any) -> None:
        """Give an attribute a value, or leave it out with None."""
        given = self._attributes({name: value}, self.op_type, self.domain)
        with self.scope.changing(self, graphs=_has_graphs(given) or name in self.graphs):
            keep_where(self.proto.attribute, lambda attribute: attribute.name != name)
            self.proto.attribute.extend(given)

    def set_input(self, position: int, operand: Operand) -> None:
        """Make one input read another value, or a constant."""
        inputs: list[Operand] = [*self.inputs, *[""] * (position + 1 - len(self.inputs))]
        inputs[position] = operand
        self.set_inputs(inputs)

    def set_inputs(self, operands: Iterable[Operand]) -> None:
        """Replace all inputs."""
        self.scope.set_inputs(self, self._names(operands))

    def set_outputs(self, names: Sequence[str]) -> None:
        """Define other values. By the end of the block, the old ones must be unread or defined again."""
        self.scope.set_outputs(self, tuple(names))

    def replace_with(self, *operands: Operand) -> None:
        """Put a value in the place of each output that is needed, and remove the node."""
        scope = self.scope
        if len(operands) > len(self.outputs):
            raise EditError(f"{self} has {counted(len(self.outputs), 'output')}, not {len(operands)}.")
        for operand in operands:
            _require_operand(operand)
        replacements = {
            name: operand
            for name, operand in zip(self.outputs, operands, strict=False)
            if operand is not None and scope.is_needed(name)
        }
        if any(isinstance(operand, str) and operand in self.outputs for operand in replacements.values()):
            return  # It is needed to give that value.
        if any(scope.is_needed(name) and name not in replacements for name in self.outputs):
            return  # Another output is still read, so the node would have to stay beside its replacement.
        if not self._would_come_back(replacements):
            scope.remove(self)
            scope.define_again(self, replacements)

    def take_name(self, other: EditableNode) -> None:
        """Take over the name and the notes of a node that goes."""
        for field in ("name", "doc_string"):
            if text := getattr(other.proto, field):
                setattr(self.proto, field, text)
        if other.proto.metadata_props:
            self.proto.metadata_props[:] = other.proto.metadata_props

    def _would_come_back(self, replacements: Mapping[str, Operand]) -> bool:
        """Whether this is the very node that an output needs in order to keep its name."""
        scope, name = self.scope, self.output()
        operand = replacements.get(name)
        if operand is None or not scope.is_output(name):
            return False
        if not isinstance(operand, str):
            return self.is_op("Constant")
        return self.is_op("Identity") and operand == self.input() and not scope.can_pass_name_to(operand)

    def _write(self, op_type: str, domain: str, attributes: list[AttributeProto]) -> None:
        proto = self.proto
        with self.scope.changing(self, graphs=bool(self.graphs) or _has_graphs(attributes)):
            proto.op_type = self.op_type = op_type
            if domain != self.domain:
                proto.domain = self.domain = domain
            proto.ClearField("overload")
            del proto.attribute[:]
            proto.attribute.extend(attributes)

    def _attributes(self, values: Mapping[str, Any], op_type: str, domain: str) -> list[AttributeProto]:
        schema = known_schema(op_type, self.scope.opsets.get(domain, 1), domain) if values else None
        return [_attribute(name, value, schema) for name, value in values.items() if value is not None]

    def _names(self, operands: Iterable[Operand]) -> tuple[str, ...]:
        names = [
            operand or "" if operand is None or isinstance(operand, str) else self._name_of(operand)
            for operand in operands
        ]
        while names and not names[-1]:
            names.pop()
        return tuple(names)

    def _name_of(self, operand: Tensor | Array) -> str:
        _require_operand(operand)
        tensor = operand if isinstance(operand, Tensor) else Tensor(operand)
        return self.scope.share_constant(tensor, f"{printable(self.output())}_constant", self.rank)

    def fresh_name(self, op_type: str) -> str:
        """A free name for the output of a node that is added for this one."""
        return self.scope.block.names.make(f"{printable(self.output())}_{op_type}")


def _require_operand(operand: object) -> None:
    """A Python number has no element type, and would silently become a float64, an int64 or a bool."""
    if type(operand) in (bool, int, float) or isinstance(operand, Node):
        raise TypeError(f"Expected a value's name, a Tensor, a NumPy array or None, not {operand!r}.")


def _attribute(name: str, value: Any, schema: Schema | None) -> AttributeProto:
    if type(value) is int and schema and (known := schema.attributes.get(name)):
        value = float(value) if known.type == AttributeProto.FLOAT else value
    if isinstance(value, AttributeProto):
        attribute = copy.copy(value)
        attribute.name = name
        return attribute
    if isinstance(value, list | tuple) and not value:
        return make_attribute(name, value, attr_type=AttributeProto.INTS)
    held: TensorProto | Any = value.to_proto() if isinstance(value, Tensor) else value
    return make_attribute(name, held)


def _has_graphs(attributes: Iterable[AttributeProto]) -> bool:
    return any(map(attribute_graphs, attributes))
