"""A graph or function body in its surroundings, and places in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple, Self, cast

from onnxkit._graph.bodies import Body, nodes_with_subgraphs
from onnxkit._graph.constants import Stored, initializers
from onnxkit._graph.dataflow import Dataflow
from onnxkit._graph.imports import opset_versions
from onnxkit._graph.names import bound_names, input_names, output_names
from onnxkit._graph.node import Node
from onnxkit._graph.order import stable_order
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW, LATEST_OPSETS, canonical_domain
from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, ModelProto
from onnxkit._wire import first_alike, path_of


class Scope:
    """A body with its dataflow, its order and the lookup of outer names.

    Each part is worked out when it is first asked for, and kept. So make a new scope after a change.

    Args:
        body: The graph or function.
        model: Its model, which has the opsets and says which initializers are constant.
        holder: The node that has the body in an attribute.
        step: The way to the body from its holder, or else from the model: `attribute[0].g`, `functions[2]`.
        arguments: Inside a function that is seen from one call, what each `ref_attr_name` stands for.
    """

    def __init__(
        self,
        body: Body,
        model: ModelProto | None = None,
        holder: Node | None = None,
        step: str = "",
        arguments: Mapping[str, AttributeProto] | None = None,
    ) -> None:
        self.body = body
        self.model = model
        self.holder = holder
        self.step = step
        self.arguments = arguments
        self.parent: Self | None = cast("Self", holder.scope) if holder else None

    # Where it is

    @cached_property
    def path(self) -> str:
        """As in `graph.node[41].attribute[0].g`."""
        return f"{self.holder.place}.{self.step}" if self.holder else self.step or path_of(self.body)

    def place(self, field: str = "", index: int | None = None, detail: str = "") -> Place:
        return Place(self, field, index, detail)

    @property
    def top(self) -> Self:
        """The outermost scope around it, or itself."""
        return self.parent.top if self.parent else self

    @property
    def is_main(self) -> bool:
        return self.model is not None and self.body is self.model.graph

    @property
    def function(self) -> FunctionProto | None:
        """The function that the body is, or is in."""
        return body if isinstance(body := self.top.body, FunctionProto) else None

    @cached_property
    def opsets(self) -> Mapping[str, int]:
        """The version in force of each domain. For a graph without a model, the newest."""
        if self.parent:
            return self.parent.opsets
        importer = self.function or self.model
        return LATEST_OPSETS if importer is None else opset_versions(importer)

    # How scopes nest

    @cached_property
    def children(self) -> dict[int, dict[str, Self]]:
        """The subgraphs by their node's index, then their attribute's name; `name[i]` in a list of graphs."""
        return {index: self.held_by(self.node(index)) for index in nodes_with_subgraphs(self.body)}

    def walk(self) -> Iterator[Self]:
        """This scope and all below it, each before those that it holds."""
        pending = [self]
        while pending:
            scope = pending.pop()
            yield scope
            pending += reversed([child for held in scope.children.values() for child in held.values()])

    def release(self) -> None:
        """Undo the cycles between scopes and nodes, which would keep the model until a garbage collection."""
        for scope in list(self.walk()):
            scope._views.clear()
            scope.children.clear()

    def outward(self) -> Iterator[Self]:
        """This scope and those around it."""
        scope: Self | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def called_by(self, call: Node) -> Self:
        """A function's body as one call sees it."""
        assert isinstance(self.body, FunctionProto)
        defaults = {attribute.name: attribute for attribute in self.body.attribute_proto}
        return type(self)(self.body, self.model, None, self.step, defaults | call.attributes)

    def held_by(self, node: Node) -> dict[str, Self]:
        """New scopes for the graphs of one node, with those that it refers to among the call's arguments."""
        found: list[tuple[str, str, GraphProto]] = []
        for position, own in enumerate(node.proto.attribute):
            attribute = (self.arguments or {}).get(own.ref_attr_name, own) if own.ref_attr_name else own
            if attribute.HasField("g"):
                found.append((own.name, f"attribute[{position}].g", attribute.g))
            for index, graph in enumerate(attribute.graphs):
                found.append((f"{own.name}[{index}]", f"attribute[{position}].graphs[{index}]", graph))
        held: dict[str, Self] = {}
        for name, step, graph in found:
            # A faulty node may have two attributes of one name, and no graph may get lost.
            held[step if name in held else name] = type(self)(graph, self.model, node, step, self.arguments)
        return held

    # Nodes

    @cached_property
    def flow(self) -> Dataflow:
        return Dataflow(self.body)

    @cached_property
    def order(self) -> Sequence[int]:
        """The indices of the nodes in an order in which they can run. Raises `CycleError`."""
        return range(len(self.body.node)) if self.flow.is_sorted else stable_order(self.flow.needs)

    def node(self, index: int) -> Node:
        if (node := self._views.get(index)) is None:
            node = self._views[index] = Node(self, index, self.body.node[index])
        return node

    def nodes(self, *op_types: str, domain: str = "") -> Iterator[Node]:
        """All nodes, or those of some operators of one domain."""
        nodes = self.body.node
        if not op_types:
            return map(self.node, range(len(nodes)))
        operators = first_alike(nodes, "op_type", "domain")
        chosen = {
            first
            for first in set(operators)
            if nodes[first].op_type in op_types and canonical_domain(nodes[first].domain) == domain
        }
        return map(self.node, compress(count(), map(chosen.__contains__, operators)) if chosen else ())

    @cached_property
    def _views(self) -> dict[int, Node]:
        return {}

    # Values

    @cached_property
    def inputs(self) -> dict[str, int]:
        """The position of each input."""
        return {name: position for position, name in enumerate(input_names(self.body))}

    @cached_property
    def outputs(self) -> dict[str, int]:
        """The position of each output."""
        return {name: position for position, name in enumerate(output_names(self.body))}

    @cached_property
    def initializers(self) -> dict[str, Stored]:
        """The body's own, dense and sparse, whether they are constant or not."""
        return dict(initializers(self.body))

    @cached_property
    def overridable(self) -> set[str]:
        """The initializers that a caller may give another value, or that training changes."""
        model = self.model
        are_constants = model is not None and self.is_main and model.ir_version < CONSTANTS_ARE_INPUTS_BELOW
        trained = bound_names(model) if model is not None and self.parent is None else ()
        return self.initializers.keys() & {*trained, *(() if are_constants else self.inputs)}

    def defines(self, name: str) -> bool:
        """Whether the body itself has an input, an initializer or a node's output of this name."""
        return name in self.initializers or name in self.inputs or self.flow.links.writer_of(name) is not None

    def owner(self, name: str) -> Self | None:
        """The scope that defines a name as it is seen from here: this one, or one around it."""
        scope: Self | None = self
        while scope is not None and not scope.defines(name):
            scope = scope.parent
        return scope

    def producer(self, name: str) -> Node | None:
        """The node that defines a value, here or further out."""
        owner = self.owner(name)
        index = owner.flow.links.writer_of(name) if owner else None
        return None if owner is None or index is None else owner.node(index)

    def consumers(self, name: str) -> Sequence[Node]:
        """The nodes of this body that read a value, themselves or in their subgraphs."""
        return [self.node(index) for index in self.flow.consumers.get(name, ())]

    def is_output(self, name: str) -> bool:
        return name in self.outputs

    def constant(self, name: str) -> Stored | None:
        """The tensor of an initializer or a Constant node, here or further out, unless it is overridable."""
        owner = self.owner(name)
        if owner is None:
            return None
        if name in owner.initializers:
            return None if name in owner.overridable else owner.initializers[name]
        node = owner.producer(name)
        return node.stored if node else None

    def stored(self) -> dict[str, Stored]:
        """All tensors of the body itself by name: its initializers, then those of its Constant nodes."""
        values = ((node.output(), node.stored) for node in self.nodes("Constant"))
        return self.initializers | {name: value for name, value in values if value is not None}


class Place(NamedTuple):
    """Where something is in a model. `str` turns it into a path: `graph.node[41].attribute[0]`."""

    scope: Scope | None
    """None for a field of the model itself."""
    field: str = ""
    """Such as `node`, `input` or `initializer`. Empty for the body as a whole."""
    index: int | None = None  # type: ignore[assignment]
    detail: str = ""
    """The rest of the path, for people to read."""

    def __str__(self) -> str:
        item = self.field if self.index is None else f"{self.field}[{self.index}]"
        return ".".join(filter(None, (self.scope.path if self.scope else "", item, self.detail)))

    def outward(self) -> Iterator[Place]:
        """This place, and then that of each node that holds it."""
        yield self
        for scope in self.scope.outward() if self.scope else ():
            if scope.holder:
                yield scope.holder.place


def top_scopes(model: ModelProto) -> Iterator[Scope]:
    """Those that no node holds: the main graph, the training graphs and the functions."""
    yield Scope(model.graph, model, step="graph")
    for index, training in enumerate(model.training_info):
        for name in ("initialization", "algorithm"):
            if name in training:
                yield Scope(getattr(training, name), model, step=f"training_info[{index}].{name}")
    for index, function in enumerate(model.functions):
        yield Scope(function, model, step=f"functions[{index}]")


def scopes(root: ModelProto | Body) -> Iterator[Scope]:
    """Every scope at or below `root`, each before those that it holds."""
    for top in top_scopes(root) if isinstance(root, ModelProto) else [Scope(root)]:
        yield from top.walk()
