"""A small editor over one graph's messages, for writing passes."""

import copy
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import takewhile
from operator import is_not
from typing import Any, Self

from onnxkit._builders import make_tensor_value_info
from onnxkit._editing.index import Index, Use
from onnxkit._editing.lists import keep_where, reorder
from onnxkit._editing.pruning import forget
from onnxkit._editing.refusals import require_text
from onnxkit._editing.sorting import running_order
from onnxkit._editing.substitution import nested_names, rename_nested, substitute
from onnxkit._graph import (
    Body,
    Dataflow,
    FreshNames,
    defined_names,
    describe_node,
    initializer_names,
    input_names,
    output_names,
    scopes,
    training_reads,
    value_names,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, require_message
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import EditError


class Editor:
    """Finds and changes the nodes of one graph, each step in constant time on average.

    Changes are made inside a `with` block. At its end the removed nodes leave the graph, the
    inserted ones go before their first consumer, and every name that is read must be defined. If
    that fails, or the block raises, the graph gets back its old content.

    Args:
        model: The model.
        graph: One of its subgraphs or functions. By default, the main graph.
    """

    def __init__(self, model: ModelProto, graph: GraphProto | FunctionProto | None = None) -> None:
        require_message(model, ModelProto)
        self._model = model
        self._body: Body = model.graph if graph is None else graph
        require_message(self._body, GraphProto, FunctionProto)
        self._original: Any = None

    def __enter__(self) -> Self:
        if self._original is not None:
            raise EditError("This Editor is already in a `with` block.")
        self._original = copy.copy(self._body)
        self._drop_caches()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._finish()
                self._original = None
        finally:
            if self._original is not None:
                self._body.CopyFrom(self._original)
                self._original = None
            self._drop_caches()

    def nodes(self, op_type: str | None = None) -> Iterator[NodeProto]:
        """The nodes, or those of one type. A loop skips those that it inserts or removes."""
        present = self._index.nodes
        for node in list(present.values()):
            if op_type in (None, node.op_type) and id(node) in present:
                yield node

    def producer(self, name: str) -> NodeProto | None:
        """The node that defines a value. None for an input, an initializer or an outer value."""
        return self._index.producers.get(name)

    def consumers(self, name: str) -> list[NodeProto]:
        """The nodes that read a value, themselves or in their subgraphs, each once."""
        uses = self._index.uses[name].values()
        return list({id(use.consumer): use.consumer for use in uses}.values())

    def initializer(self, name: str) -> TensorProto | None:
        """The graph's dense initializer of that name."""
        return self._index.initializers.get(name)

    def is_output(self, name: str) -> bool:
        """Whether the graph hands this value out."""
        return name in self._index.outputs

    def fresh_name(self, wanted: str) -> str:
        """`wanted`, with a number after it if the model uses that name anywhere."""
        return self._fresh.make(wanted)

    def insert(self, node: NodeProto) -> NodeProto:
        """Add a copy of a node, and return the copy. It may take over the outputs of a removed node."""
        self._claim([name for name in node.output if name])
        self._body.node.append(node)
        inserted = self._body.node[-1]
        self._index.add(inserted)
        if nested := nested_names(inserted):
            self._index.nested |= nested
            self._fresh.taken |= nested
        return inserted

    def add_initializer(self, tensor: TensorProto) -> None:
        """Add a copy of a named tensor as an initializer."""
        graph = self._body
        if isinstance(graph, FunctionProto):
            raise EditError("A function has no initializers. Insert a Constant node instead.")
        if not tensor.name:
            raise EditError("An initializer needs a name.")
        self._claim([tensor.name])
        graph.initializer.append(tensor)
        self._index.given.add(tensor.name)
        self._index.initializers[tensor.name] = graph.initializer[-1]
        if self._model.ir_version < CONSTANTS_ARE_INPUTS_BELOW:
            graph.input.append(make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims)))

    def remove(self, node: NodeProto) -> None:
        """Remove a node. By the end of the block, its outputs must be unread or defined again."""
        self._require_own(node)
        self._index.discard(node)

    def set_input(self, node: NodeProto, position: int, name: str) -> None:
        """Make one input of a node read another value."""
        self._require_own(node)
        self._index.redirect(Use(node, node, range(len(node.input))[position]), name)

    def replace_uses(self, old: str, new: str) -> None:
        """Make all that reads `old` read `new`, except the node that defines `new`.

        An output of the graph gets the new value, and keeps its name.
        """
        self._require_open()
        require_text(new)
        index = self._index
        if not (index.defines(old) or index.uses[old] or old in index.outputs or old in self._fresh.taken):
            raise EditError(f"The graph has no value {quoted(old)}.{suggestion(old, index.producers)}")
        if new in index.nested:
            rename_nested(self._body, self.fresh_name, only={new})
            index.nested.remove(new)
        for use in list(index.uses[old].values()):
            if use.consumer is not index.producers.get(new):
                index.redirect(use, new)
        if names := index.outputs.pop(old, None):
            index.outputs.setdefault(new, []).extend(names)

    @cached_property
    def _index(self) -> Index:
        return Index(self._body)

    @cached_property
    def _fresh(self) -> FreshNames:
        return FreshNames(value_names(self._model))

    def _drop_caches(self) -> None:
        for name in ("_index", "_fresh"):
            vars(self).pop(name, None)

    def _require_open(self) -> None:
        if self._original is None:
            raise EditError("Make changes inside `with Editor(model) as editor:`.")

    def _require_own(self, node: NodeProto) -> None:
        self._require_open()
        if id(node) not in self._index.nodes:
            raise EditError(
                f"The graph does not hold {describe_node(node)}: it was removed, or is a copy, "
                "or belongs to another graph."
            )

    def _claim(self, names: list[str]) -> None:
        self._require_open()
        for name, count in Counter(names).items():
            if count > 1 or self._index.defines(name):
                raise EditError(
                    f"{quoted(name)} is already defined. Remove its node first, or use `fresh_name`."
                )
        if "_fresh" in vars(self):  # Otherwise it finds them in the graph, if it is ever needed.
            self._fresh.taken.update(names)

    def _finish(self) -> None:
        body, index = self._body, self._index
        keep_where(body.node, lambda node: id(node) in index.nodes)
        before, defined = defined_names(self._original), defined_names(body)
        self._require_consistent(before, defined)
        moved = {name: source for source, names in index.outputs.items() for name in names if name != source}
        order = running_order(body)
        # A subgraph may have reused a name that it could not see, and now can.
        visible = defined if order else defined - before
        rename_nested(body, self.fresh_name, only=visible | moved.keys())
        if order:
            reorder(body.node, order)
        forget(body, before - defined - moved.keys())
        if moved:
            self._move_outputs(moved)

    def _require_consistent(self, before: set[str], defined: set[str]) -> None:
        """Refuse new names that hide outer ones, and names that are read but no longer or never defined."""
        read = [name for names in Dataflow(self._body).reads for name in names] + list(self._index.outputs)
        if self._body is self._model.graph:
            read += before.intersection(training_reads(self._model))
        free = set(read) - defined - {""}
        if free:
            free -= {name for names in Dataflow(self._original).reads for name in names} - before
        if not free and defined <= before:
            return
        outer = _outer_names(self._model, self._body)
        for name in outer & (defined - before):
            raise EditError(f"{quoted(name)} is already defined in an enclosing graph. Use `fresh_name`.")
        for name in filter((free - outer).__contains__, read):
            readers = self.consumers(name)
            reader = describe_node(readers[0]) if readers else "the model"
            cause = "whose node was removed." if name in before else "which nothing defines."
            hint = "" if name in before else suggestion(name, defined | outer)
            raise EditError(f"After the edit, {reader} needs {quoted(name)}, {cause}{hint}")

    def _move_outputs(self, sources: dict[str, str]) -> None:
        """Give each output's name to its new value, or to an Identity of it if that must keep its own."""
        body, index = self._body, self._index
        names = output_names(body)
        for name in index.given.intersection(sources, input_names(body)):
            raise EditError(f"{quoted(name)} is both an input and an output, so they cannot be told apart.")
        renames = {name: self.fresh_name(name) for name in sources if index.defines(name)}
        heirs = {
            source: name
            for name, source in sources.items()
            if source in index.producers and source not in names
        }
        forget(body, set(heirs))
        renames |= heirs
        substitute(body, renames)
        for name, source in sources.items():
            if heirs.get(source) != name:
                body.node.add(op_type="Identity", input=[renames.get(source, source)], output=[name])
        for position in (position for position, name in enumerate(names) if name in sources):
            if isinstance(body, FunctionProto):
                body.output[position] = names[position]
            else:
                body.output[position].name = names[position]


def _outer_names(model: ModelProto, body: Body) -> set[str]:
    """The values that the enclosing graphs have defined by the time that a body runs."""
    if body is model.graph:
        return set()
    scope = next((scope for scope in scopes(model) if scope.body is body), None)
    if scope is None:
        raise EditError("The Editor's graph is not part of its model.")
    names: set[str] = set()
    while scope.parent:
        outer = scope.parent.body
        names.update(input_names(outer), initializer_names(outer))
        for node in takewhile(partial(is_not, scope.holder and scope.holder.proto), outer.node):
            names.update(node.output)
        scope = scope.parent
    is_training = isinstance(scope.body, GraphProto) and scope.body is not model.graph
    return names | defined_names(model.graph) if is_training else names
