"""A scope that stays true while its body changes. Each step takes constant time on average.

Changes go straight into the messages, but for those that would move other items of a list: a new
node stands at the end, and a removed one where it was, until `settle`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from onnxkit._builders import make_attribute, make_tensor_value_info
from onnxkit._graph import (
    CycleError,
    Scope,
    describe_body,
    nodes_with_subgraphs,
    stable_order,
    subgraphs,
    training_reads,
    values_of,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import GraphProto, NodeProto, TensorProto
from onnxkit._rewriting.bulk import no_order
from onnxkit._rewriting.lists import drop_named, forget, keep_where
from onnxkit._rewriting.node import EditableNode, Operand
from onnxkit._rewriting.substitution import substitute_in_declarations, substitute_in_sharding
from onnxkit._rewriting.tensor import Tensor
from onnxkit._shapes import Value
from onnxkit._wording import quoted
from onnxkit.errors import EditError

if TYPE_CHECKING:
    from onnxkit._rewriting.block import Block

CONSTANTS_OF_ANY_TYPE = 9
"""Before this opset, a Constant node makes only floating-point tensors."""

_OLDEST_CONSTANTS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_SHARED_ELEMENTS = 64


class Workspace(Scope):
    """One graph or function of a `Block`."""

    def open(self, block: Block) -> None:
        """Index the body, and the graphs in it."""
        self.block = block
        self.is_editable: bool = block.is_root(self.body) or bool(self.parent and self.parent.is_editable)
        self.is_settled = True
        self.values: dict[str, Value] = {}
        """What `Types` has worked out so far."""
        self._nodes: list[EditableNode] = []
        self._producers: dict[str, EditableNode] = {}
        # A name stays local when its node goes, so that its readers do not fall to an outer value.
        self._local = {*self.inputs, *self.initializers}
        self._readers: defaultdict[str, dict[EditableNode, None]] = defaultdict(dict)
        self._exits = {name: [name] for name in self.outputs}
        """For each value that must outlast the body, the names under which it does."""
        self._moved: dict[str, None] = {}
        """The values that have taken the place of an output, and lack its name."""
        self._gone: set[str] = set()
        self._tensors: dict[str, Tensor | None] = {}
        self._shared: dict[Hashable, tuple[str, Tensor]] = {}
        self._holders: dict[EditableNode, None] = {}
        self._view_nodes()
        self.overridable  # noqa: B018 - It is to be judged before any initializer is added.
        if self.is_main and self.model:
            self._exits |= {name: [name] for name in training_reads(self.model) if name in self._local}
        for name in self._exits.keys() - self._local:
            if owner := self.owner(name):
                owner._exits.setdefault(name, [name])
                owner._fixed.add(name)
        self._fixed: set[str] = set(self._exits)
        for index in nodes_with_subgraphs(self.body):
            self._open_graphs(self.node(index))

    def _view_nodes(self) -> None:
        self._nodes = [EditableNode(self, index, proto) for index, proto in enumerate(self.body.node)]
        self._producers = {name: node for node in self._nodes for name in node.outputs}
        self._producers.pop("", None)
        self._local.update(self._producers)
        for node in self._nodes:
            self._start_reading(node, node.inputs)
        self.block.enrol(self._nodes)

    # Questions

    @property
    def children(self) -> dict[int, dict[str, Workspace]]:
        return {node.index: dict(node.graphs) for node in self._holders}

    def node(self, index: int) -> EditableNode:
        return self._nodes[index]

    def nodes(self, *op_types: str, domain: str = "") -> Iterator[EditableNode]:
        """A loop skips the nodes that it inserts or removes."""
        for node in self._nodes[:]:
            if node.is_alive and (not op_types or (node.op_type in op_types and node.domain == domain)):
                yield node

    def defines(self, name: str) -> bool:
        return name in self._producers or name in self.initializers or name in self.inputs

    def owner(self, name: str) -> Workspace | None:
        scope: Workspace | None = self
        while scope is not None and name not in scope._local:
            scope = scope.parent
        return scope

    def producer(self, name: str) -> EditableNode | None:
        owner = self.owner(name)
        return owner._producers.get(name) if owner else None

    def readers(self, name: str) -> Collection[EditableNode]:
        """The nodes, here or at any depth below, that have a value as an input."""
        return self._readers.get(name, ())

    def consumers(self, name: str) -> list[EditableNode]:
        return list(dict.fromkeys(map(self.holder_of, self.readers(name))))

    def holder_of(self, node: EditableNode) -> EditableNode:
        """The node of this body that is `node`, or holds it."""
        while node.scope is not self:
            node = node.scope.holder  # type: ignore[assignment]
        return node

    def captures(self) -> list[str]:
        """The outer values that the body reads, at any depth."""
        read = (name for name, readers in self._readers.items() if readers)
        return [name for name in (*read, *self._exits) if name not in self._local]

    def is_output(self, name: str) -> bool:
        return name in self._exits

    def is_kept(self, name: str) -> bool:
        """Whether a value must exist even if no node reads it."""
        return name in self._exits or name in self.block.pinned

    def is_needed(self, name: str) -> bool:
        return bool(name) and (bool(self._readers.get(name)) or self.is_kept(name))

    def value(self, name: str) -> Value:
        """The type, shape and small contents of a value, here or further out."""
        return self.block.types.value(self, name)

    def tensor(self, name: str) -> Tensor | None:
        """`constant`, for one whose data is at hand."""
        owner = self.owner(name)
        if owner is None:
            return None
        if name not in owner._tensors:
            owner._tensors[name] = Tensor.held_in(owner.constant(name))
        return owner._tensors[name]

    def running_order(self) -> list[EditableNode]:
        """The nodes by their rank, but each after those that it needs."""
        # Within a rank, the new nodes come in the order of their making, ahead of the one that they serve.
        nodes = sorted(self.nodes(), key=lambda node: (node.rank, node.index == node.rank))
        position = {name: index for index, node in enumerate(nodes) for name in node.outputs}
        position.pop("", None)
        needs = [[position[name] for name in reads_of(node) if name in position] for node in nodes]
        try:
            return [nodes[index] for index in stable_order(needs)]
        except CycleError as error:
            raise no_order(self.body, (nodes[index].output() for index in sorted(error.vertices))) from None

    # Changes to nodes

    def insert(self, proto: NodeProto, rank: int | None = None) -> EditableNode:
        """Add a copy of a node: where `rank` says, or else before its first consumer."""
        self._claim([name for name in proto.output if name])
        self.body.node.append(proto)
        node = EditableNode(self, len(self.body.node) - 1, self.body.node[-1])
        if rank is not None:
            node.rank = rank
        self._nodes.append(node)
        self._producers.update((name, node) for name in node.outputs if name)
        self._start_reading(node, node.inputs)
        self.block.enrol([node])
        if any(True for _ in subgraphs(node.proto)):
            self._open_graphs(node)
            self.block.reserve_names(node.proto)
        self.block.note_new(node)
        return node

    def adopt(self, proto: NodeProto, rank: int) -> None:
        """Insert a node that comes from elsewhere in the model, and so keeps its names."""
        del self.block.journal.created[self.insert(proto, rank)]

    def remove(self, node: EditableNode) -> None:
        """By the end of the block, the node's outputs must be unread or defined again."""
        self._unsettle()
        self.block.note_removed(node)
        self._close(node)
        for name in node.outputs:
            if self._producers.get(name) is node:
                del self._producers[name]
                self._undefine(name)

    def set_inputs(self, node: EditableNode, names: tuple[str, ...]) -> None:
        old = node.inputs
        if names == old:
            return
        with self.changing(node):
            before, after = set(old), set(names)
            self._stop_reading(node, [name for name in old if name not in after])
            added = [name for name in names if name not in before]
            self._start_reading(node, added)
            self.block.note_reads(self, added)
            node.proto.input[:] = node.inputs = names
            if node.proto.device_configurations:
                moved = {was: now for was, now in zip(old, names, strict=False) if now and was not in after}
                substitute_in_sharding(node.proto, moved)

    def _replace_input(self, node: EditableNode, old: str, new: str) -> None:
        """`set_inputs` for one name, without writing the others of a node that has thousands."""
        with self.changing(node):
            self._stop_reading(node, [old])
            self._start_reading(node, [new])
            self.block.note_reads(self, [new])
            names, position = list(node.inputs), -1
            for _ in range(names.count(old)):
                position = names.index(old, position + 1)
                node.proto.input[position] = names[position] = new
            node.inputs = tuple(names)
            if new and node.proto.device_configurations:
                substitute_in_sharding(node.proto, {old: new})

    def set_outputs(self, node: EditableNode, names: tuple[str, ...]) -> None:
        old = node.outputs
        self._claim([name for name in names if name and name not in old])
        with self.changing(node):
            for name in old:
                if name and name not in names:
                    del self._producers[name]
                    self._undefine(name)
            self._producers.update((name, node) for name in names if name)
            node.proto.output[:] = node.outputs = names

    @contextmanager
    def changing(self, node: EditableNode, *, graphs: bool = False) -> Iterator[None]:
        """Around any change to a node. With `graphs`, its subgraphs may be replaced."""
        if not node.is_alive:
            raise EditError(f"The graph does not hold {node}: it was removed.")
        self._unsettle()
        if graphs:
            for child in node.graphs.values():
                child.settle()
            self._close_graphs(node)
        yield
        if graphs:
            self._open_graphs(node)
            self.block.reserve_names(node.proto)
        for name in node.outputs:
            self._tensors.pop(name, None)
        self.block.note_changed(node)

    def require_import(self, domain: str) -> None:
        if domain and domain not in self.opsets:
            self.block.add_import(self.top, domain)

    # Changes to constants

    def add_initializer(self, tensor: TensorProto) -> None:
        graph = self.body
        assert isinstance(graph, GraphProto)
        self._claim([tensor.name])
        graph.initializer.append(tensor)
        self.initializers[tensor.name] = graph.initializer[-1]
        if self._lists_initializers_as_inputs:
            entry = make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
            if tensor.name in self._gone:
                drop_named(graph.input, {tensor.name})
            graph.input.append(entry)
        self.block.note_constant(self, tensor.name)

    def remove_initializer(self, name: str) -> None:
        self._unsettle()
        del self.initializers[name]
        if name not in self.overridable:
            self.inputs.pop(name, None)
        self.overridable.discard(name)
        self._undefine(name)

    def add_constant(self, name: str, tensor: Tensor, rank: int = -1) -> None:
        """Define a value by an initializer or, where the body can have none for it, a Constant node."""
        if self.takes_initializers and not self.is_output(name):
            self.add_initializer(tensor.to_proto(name))
        else:
            value = make_attribute("value", tensor.to_proto())
            self.insert(NodeProto(op_type="Constant", output=[name], attribute=[value]), rank)
        self._tensors[name] = tensor

    def share_constant(self, tensor: Tensor, wanted_name: str, rank: int = -1) -> str:
        """The name of a constant. A small one is stored once for all the nodes that ask for it."""
        if self.parent and not self.can_store(tensor.dtype) and self.top.is_editable:
            return self.top.share_constant(tensor, wanted_name)
        is_small = tensor.size <= _SHARED_ELEMENTS and tensor.dtype != TensorProto.STRING
        key = tensor.fingerprint if is_small else None
        if key in self._shared and self._tensors.get(self._shared[key][0]) is self._shared[key][1]:
            return self._shared[key][0]
        name = self.block.names.make(wanted_name)
        self.add_constant(name, tensor, rank)
        if key:
            self._shared[key] = name, tensor
        return name

    def set_constant(self, name: str, tensor: Tensor) -> None:
        """Define a constant, or give one another value. An initializer keeps its place and its notes."""
        stored = self.initializers.get(name)
        if isinstance(stored, TensorProto):
            self._unsettle()
            proto = tensor.to_proto(name)
            proto.MergeFrom(
                TensorProto(doc_string=stored.doc_string or None, metadata_props=stored.metadata_props)
            )
            stored.CopyFrom(proto)
            self._tensors[name] = None if name in self.overridable else tensor
            self.block.note_constant(self, name)
            return
        if stored is not None:
            self.remove_initializer(name)
        elif (node := self._producers.get(name)) and node.is_op("Constant"):
            node.become("Constant", value=tensor)
            self._tensors[name] = tensor
            return
        self.add_constant(name, tensor)

    def can_store(self, dtype: int, name: str = "") -> bool:
        """Whether the model's versions allow a constant of this type here, under this name."""
        if self.opsets.get("", 0) >= CONSTANTS_OF_ANY_TYPE or dtype in _OLDEST_CONSTANTS:
            return True
        return self.takes_initializers and not self.is_output(name)

    @property
    def takes_initializers(self) -> bool:
        """Whether a new constant becomes an initializer, which in an old model is an input too."""
        if self.function is not None:
            return False
        is_old = self.block.model.ir_version < CONSTANTS_ARE_INPUTS_BELOW
        return not is_old or (
            self.is_main and (self.block.adds_inputs or self.opsets.get("", 0) < CONSTANTS_OF_ANY_TYPE)
        )

    @property
    def _lists_initializers_as_inputs(self) -> bool:
        return self.block.model.ir_version < CONSTANTS_ARE_INPUTS_BELOW

    # Changes to values

    def redirect(self, old: str, new: str) -> None:
        """Make all that reads `old` read `new`, except the node that defines `new`.

        If `old` is an output, `name_outputs` passes its name on.
        """
        self._unsettle()
        source = self.producer(new)
        for reader in list(self.readers(old)):
            if source is None or source is not self.holder_of(reader):
                for scope in reader.scope.outward():
                    if scope is self:
                        break
                    if new in scope._local:
                        scope.rename(new, self.block.names.make(new))
                reader.scope._replace_input(reader, old, new)
        if names := self._exits.pop(old, None):
            self._exits.setdefault(new, []).extend(names)
            self._moved[new] = None
            self.block.note_reads(self, [new])

    def define_again(self, removed: EditableNode, replacements: Mapping[str, Operand]) -> None:
        """Put values in the place of a removed node's outputs. A new one takes over the name."""
        heirs: dict[str, str] = {}
        for name, operand in replacements.items():
            if not isinstance(operand, str):
                assert operand is not None
                tensor = operand if isinstance(operand, Tensor) else Tensor(operand)
                self.add_constant(name, tensor, removed.rank)
                continue
            new = heirs.get(operand, operand)
            heir = self._producers.get(new)
            if heir and heir in self.block.journal.created and heir.rank == removed.rank and new == operand:
                self._move_definition(new, name)
                if not heirs:
                    heir.take_name(removed)
                heirs[operand] = name
            else:
                self.redirect(name, new)
        if self._moved:
            self.name_outputs()

    def rename(self, old: str, new: str) -> None:
        """Give a value of this body another name, wherever the model has it."""
        substitute_in_declarations(self.body, {old: new})
        vars(self).pop("outputs", None)
        if old in self.inputs:
            self.inputs[new] = self.inputs.pop(old)
        if old in self.overridable:
            self.overridable.remove(old)
            self.overridable.add(new)
        self._move_definition(old, new)
        self._exits = {
            source: [new if name == old else name for name in names] for source, names in self._exits.items()
        }
        self._local.discard(old)
        if old in self._fixed:
            self._fixed.add(new)

    def can_pass_name_to(self, source: str) -> bool:
        """Whether a value could be renamed to stand for an output."""
        return source in self._producers and source not in self._fixed and source not in self.block.pinned

    def name_outputs(self) -> None:
        """Give each output's name to its new value, or to an Identity of it if that must keep its own."""
        for name in [
            name for source in self._moved for name in self._exits.get(source, ()) if name != source
        ]:
            if name in self.inputs:
                raise EditError(
                    f"{quoted(name)} is both an input and an output, so they cannot be told apart."
                )
            if self.defines(name):
                self._move_definition(name, self.block.names.make(name))
        exits = {source: self._exits.pop(source, []) for source in self._moved}
        self._moved.clear()
        for source, names in exits.items():
            for name in names:
                if self.can_pass_name_to(source):
                    self._move_definition(source, name)
                    source = name
                elif name != source:
                    self.insert(NodeProto(op_type="Identity", input=[source], output=[name]))
                self._exits[name] = [name]

    def _move_definition(self, old: str, new: str) -> None:
        """Define a value under another name, and bring its readers along."""
        known = self.values.get(old)
        if node := self._producers.get(old):
            self.set_outputs(node, tuple(new if name == old else name for name in node.outputs))
            substitute_in_sharding(node.proto, {old: new})
        else:
            self._local.add(new)
            if old in self.initializers:
                stored = self.initializers[new] = self.initializers.pop(old)
                values_of(stored).name = new
            self._undefine(old)
        if known is not None:
            self.values.setdefault(new, known)
        for reader in list(self.readers(old)):
            if node is self.holder_of(reader):
                reader.scope._replace_input(reader, old, new)
        self.redirect(old, new)

    # Writing

    def settle(self) -> None:
        """Bring the lists of the body, and of those in it, in line with the changes."""
        for scope in list(self.walk())[::-1]:
            if not scope.is_settled:
                scope._settle()

    def _settle(self) -> None:
        body = self.body
        self.name_outputs()
        self._write_order()
        self._unshadow()
        if self._gone:
            gone = {name for name in self._gone if not self.defines(name)}
            forget(body, gone)
            if isinstance(body, GraphProto):
                held = set(map(id, self.initializers.values()))
                keep_where(body.initializer, lambda tensor: id(tensor) in held)
                keep_where(body.sparse_initializer, lambda tensor: id(tensor) in held)
                if self._lists_initializers_as_inputs:
                    drop_named(body.input, self._gone - self.initializers.keys() - self.inputs.keys())
            self._gone.clear()
        self.is_settled = True
        for scope in self.walk() if self._holders else [self]:
            for name in ("flow", "order", "path"):
                vars(scope).pop(name, None)

    def _write_order(self) -> None:
        body = self.body
        nodes = self.running_order()
        if nodes != self._nodes:
            position = {id(node.proto): index for index, node in enumerate(nodes)}
            body.node.sort(key=lambda proto: position.get(id(proto), len(nodes)))
            del body.node[len(nodes) :]
            self._nodes = nodes
        for index, node in enumerate(nodes):
            node.index = node.rank = index
        self._holders = dict.fromkeys(node for node in nodes if node.graphs)

    def _unshadow(self) -> None:
        """A subgraph may have reused a name that it could not see, and now can."""
        for holder in self._holders:
            for scope in [scope for child in holder.graphs.values() for scope in child.walk()]:
                shared = (scope._local & self._local) - scope.inputs.keys()  # An input may hide a name.
                hiding = [name for name in shared if scope.defines(name)]
                for name in sorted(hiding, key=str):
                    source = self._producers.get(name)
                    if source.index < holder.index if source else self.defines(name):
                        scope.rename(name, self.block.names.make(name))
                if not scope.is_settled:
                    scope._settle()

    # The index

    def _unsettle(self) -> None:
        self.block.require_open()
        if not self.is_editable:
            raise EditError(
                f"This Editor cannot change {describe_body(self.body)}, which lies around its graph."
            )
        if self.is_settled:
            self.is_settled = False
            self.block.note_unsettled(self)

    def _claim(self, names: Sequence[str]) -> None:
        self._unsettle()
        for position, name in enumerate(names):
            if self.defines(name) or name in names[:position]:
                raise EditError(
                    f"{quoted(name)} is already defined. Remove its node first, or use `fresh_name`."
                )
            if name not in self._local and self.sees(name):
                raise EditError(f"{quoted(name)} is already defined in an enclosing graph. Use `fresh_name`.")
        for name in names:
            if name not in self._local and self.parent:
                for reader in self.readers(name):
                    self.parent._stop_reading(reader, [name])
            self._local.add(name)
            self._tensors.pop(name, None)
        self.block.note_names(names)

    def sees(self, name: str) -> bool:
        """Whether a name is defined for the nodes of this body. What cannot be moved must come earlier."""
        for scope in self.outward():
            if name in scope._local:
                source = scope._producers.get(name)
                if source and not scope.is_editable:
                    inner = next(inner for inner in self.outward() if inner.parent is scope)
                    return inner.holder is not None and source.index < inner.holder.index
                return scope.defines(name)
        return False

    def _undefine(self, name: str) -> None:
        self._gone.add(name)
        self._tensors.pop(name, None)
        self.block.note_undefined(self, name)

    def _start_reading(self, node: EditableNode, names: Iterable[str]) -> None:
        for name in names:
            scope: Workspace | None = self if name else None
            while scope is not None:
                scope._readers[name][node] = None
                scope = None if name in scope._local else scope.parent

    def _stop_reading(self, node: EditableNode, names: Iterable[str]) -> None:
        for name in names:
            scope: Workspace | None = self if name else None
            while scope is not None and node in (readers := scope._readers[name]):
                del readers[node]
                if not readers and name in scope._local:
                    self.block.journal.orphans.append((scope, name))
                scope = scope.parent

    def _close(self, node: EditableNode) -> None:
        node.is_alive = False
        self._stop_reading(node, node.inputs)
        self._close_graphs(node)

    def _open_graphs(self, node: EditableNode) -> None:
        node.graphs = self.held_by(node)
        if node.graphs:
            self._holders[node] = None
        for child in node.graphs.values():
            child.open(self.block)

    def _close_graphs(self, node: EditableNode) -> None:
        self._holders.pop(node, None)
        for child in node.graphs.values():
            child.is_editable = False
            for inner in list(child.nodes()):
                child._close(inner)


def reads_of(node: EditableNode) -> Sequence[str]:
    """A node's inputs, and then the outer values that its subgraphs read."""
    if not node.graphs:
        return node.inputs
    return [*node.inputs, *(name for child in node.graphs.values() for name in child.captures())]
