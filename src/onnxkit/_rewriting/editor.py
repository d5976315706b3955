"""The public face of the rewriting engine."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Self

from onnxkit._graph import describe_node
from onnxkit._operators import canonical_domain, schema_history
from onnxkit._proto import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, require_message
from onnxkit._rewriting.block import Block
from onnxkit._rewriting.node import EditableNode
from onnxkit._rewriting.rules import Rule, apply
from onnxkit._rewriting.substitution import require_text
from onnxkit._rewriting.tensor import Tensor
from onnxkit._rewriting.workspace import Workspace
from onnxkit._shapes import Value
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import EditError

if TYPE_CHECKING:
    from onnxkit._tensors import Array


class Editor:
    """Finds and changes the nodes of a model, each step in constant time on average.

    Changes are made inside a `with` block. At its end the removed nodes leave their graphs, the
    inserted ones go before their first consumer, and every name that is read must be defined. If
    that fails, or the block raises, the graphs get back their old content.

    Args:
        model: The model.
        graph: One of its subgraphs or functions, to edit only that. By default the methods are about
            the main graph, and `graphs` and `apply` reach the whole model.
        assume: What holds of the inputs' sizes, as in `"seq >= 1"`.
        same_values: A promise that each value which keeps its name keeps its type and contents, so
            that nothing needs to be inferred again.
    """

    def __init__(
        self,
        model: ModelProto,
        graph: GraphProto | FunctionProto | None = None,
        *,
        assume: Iterable[str] = (),
        same_values: bool = False,
    ) -> None:
        require_message(model, ModelProto)
        if graph is not None:
            require_message(graph, GraphProto, FunctionProto)
        self._new_block = partial(Block, model, graph, assume=tuple(assume), same_values=same_values)
        self._block = self._new_block()
        self._chosen: Workspace | None = None

    def __enter__(self) -> Self:
        if self._block.is_open:
            raise EditError("This Editor is already in a `with` block.")
        self._block, self._chosen = self._new_block().__enter__(), None
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        block, self._block = self._block, self._new_block()
        block.__exit__(error_type)

    # Rules, and other graphs

    def apply(self, *rules: Rule) -> dict[str, int]:
        """Run rules at every depth until none applies, and return how often each did."""
        self._block.require_open()
        return dict(apply(self._block, rules, [self._chosen] if self._chosen else None))

    def graphs(self) -> Iterator[Editor]:
        """An editor in the same block for each graph and function, this one's first."""
        for scope in self._block.scopes() if self._chosen is None else self._chosen.walk():
            editor = copy.copy(self)
            editor._chosen = scope
            yield editor

    @property
    def graph(self) -> GraphProto | FunctionProto:
        """The message that the methods are about."""
        return self._scope.body

    # Questions

    def nodes(self, op_type: str | None = None, domain: str | None = None) -> Iterator[NodeProto]:
        """The nodes, or those of one operator. A loop skips those that it inserts or removes.

        Without a `domain`, the name of a standard operator means that operator alone.
        """
        if domain is None and op_type is not None and schema_history(op_type):
            domain = ""
        for node in self._scope.nodes():
            if op_type in (None, node.op_type) and (
                domain is None or canonical_domain(domain) == node.domain
            ):
                yield node.proto

    def view(self, node: NodeProto) -> EditableNode:
        """The node as a rule gets it: with its attributes' defaults, its types, and the verbs."""
        self._scope  # noqa: B018 - A node is known once its graph is indexed.
        if view := self._block.view(node):
            return view
        raise EditError(
            f"The graph does not hold {describe_node(node)}: it was removed, or is a copy, "
            "or belongs to another graph."
        )

    def producer(self, name: str) -> NodeProto | None:
        """The node that defines a value. None for an input, an initializer or an outer value."""
        node = self._scope.producer(name)
        return node.proto if node and node.scope is self._scope else None

    def consumers(self, name: str) -> list[NodeProto]:
        """The nodes that read a value, themselves or in their subgraphs, each once."""
        return [node.proto for node in self._scope.consumers(name)]

    def initializer(self, name: str) -> TensorProto | None:
        """The graph's dense initializer of that name, even if a caller may override it."""
        stored = self._scope.initializers.get(name)
        return stored if isinstance(stored, TensorProto) else None

    def constant(self, name: str) -> Tensor | None:
        """An initializer or a Constant node's value, here or further out, that no caller can override."""
        return self._scope.tensor(name)

    def value(self, name: str) -> Value:
        """The type, shape and small contents of a value as the graph now is, as far as they are proved."""
        return self._scope.value(name)

    def is_output(self, name: str) -> bool:
        """Whether the graph hands this value out."""
        return self._scope.is_output(name)

    def fresh_name(self, wanted: str) -> str:
        """`wanted`, with a number after it if the model uses that name anywhere."""
        return self._block.names.make(wanted)

    # Changes

    def insert(self, node: NodeProto) -> NodeProto:
        """Add a copy of a node, and return the copy. It may take over the outputs of a removed node."""
        return self._scope.insert(node).proto

    def add_initializer(self, tensor: TensorProto) -> None:
        """Add a copy of a named tensor as an initializer."""
        if isinstance(self.graph, FunctionProto):
            raise EditError("A function has no initializers. Use `set_constant` instead.")
        if not tensor.name:
            raise EditError("An initializer needs a name.")
        self._scope.add_initializer(tensor)

    def set_constant(self, name: str, tensor: Tensor | TensorProto | Array) -> None:
        """Define a constant, or give an initializer or a Constant node, here or further out, a new value."""
        require_text(name)
        scope = self._scope.owner(name) or self._scope
        scope.set_constant(name, tensor if isinstance(tensor, Tensor) else Tensor(tensor))

    def remove(self, node: NodeProto) -> None:
        """Remove a node. By the end of the block, its outputs must be unread or defined again."""
        self._block.require_open()
        view = self.view(node)
        view.scope.remove(view)

    def set_input(self, node: NodeProto, position: int, name: str) -> None:
        """Make one input of a node read another value."""
        self._block.require_open()
        require_text(name)
        view = self.view(node)
        names = list(view.inputs)
        names[position] = name
        view.scope.set_inputs(view, tuple(names))

    def replace_uses(self, old: str, new: str) -> None:
        """Make all that reads `old` read `new`, except the node that defines `new`.

        An output of the graph gets the new value, and keeps its name.
        """
        self._block.require_open()
        require_text(new)
        scope = self._scope
        if not (scope.owner(old) or scope.is_needed(old) or old in self._block.names.taken):
            names = (name for node in scope.nodes() for name in node.outputs)
            raise EditError(f"The graph has no value {quoted(old)}.{suggestion(old, names)}")
        if old != new:
            scope.redirect(old, new)

    @property
    def _scope(self) -> Workspace:
        return self._chosen or self._block.first
