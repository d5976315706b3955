"""What the graphs of one edit share, and how it ends: written whole, or undone."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

from onnxkit._graph import (
    Body,
    FreshNames,
    FunctionKey,
    annotated_names,
    defined_names,
    function_key,
    local_functions,
    node_names,
    top_scopes,
    value_names,
)
from onnxkit._proto import FunctionProto, GraphProto, Message, ModelProto, NodeProto
from onnxkit._rewriting.excerpt import Excerpt
from onnxkit._rewriting.node import EditableNode
from onnxkit._rewriting.types import Types
from onnxkit._rewriting.workspace import Workspace
from onnxkit._wire import find_all
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import EditError

_T = TypeVar("_T")


@dataclass
class Journal:
    """What has happened since a rule was called."""

    changes: int = 0
    """Those to nodes that were there before. Nodes that nothing reads are no change."""
    created: dict[EditableNode, None] = field(default_factory=dict)
    touched: list[EditableNode] = field(default_factory=list)
    orphans: list[tuple[Workspace, str]] = field(default_factory=list)
    """The values that may have no reader."""

    def clear(self) -> None:
        if self.changes or self.orphans or self.touched:
            self.changes = 0
            for entries in (self.created, self.touched, self.orphans):
                entries.clear()


class Block:
    """One edit of a model, or of one of its graphs with all that lies in it.

    It is what an `Editor` stands for, and takes the same arguments. It is entered only once.
    """

    def __init__(
        self,
        model: ModelProto,
        root: Body | None = None,
        *,
        assume: Iterable[str] = (),
        same_values: bool = False,
    ) -> None:
        self.model = model
        self.root = root
        self.same_values = same_values
        self.adds_inputs = False
        """Whether an old model may gain initializers, which it must list as inputs, instead of nodes."""
        self.is_open = False
        self.journal = Journal()
        self.types = Types(self, tuple(assume))
        self.functions = local_functions(model)
        self._calls: defaultdict[FunctionKey, list[EditableNode]] = defaultdict(list)
        self._shared: dict[Callable[..., Any], Any] = {}
        self._views: dict[int, EditableNode] = {}
        self._opened: dict[int, Workspace] = {}
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._changed: dict[Workspace, None] = {}
        self._doubts: dict[tuple[Workspace, str], None] = {}
        self._imports: list[tuple[ModelProto | FunctionProto, str]] = []

    # The graphs

    @cached_property
    def tops(self) -> dict[int, Workspace]:
        """The scopes that no node holds, by the `id` of their bodies. They are not yet indexed."""
        return {
            id(top.body): Workspace(top.body, self.model, step=top.step) for top in top_scopes(self.model)
        }

    def top(self, body: Body) -> Workspace:
        """One of `tops`, or a graph that is the default of a function's attribute, with its index."""
        if (scope := self._opened.get(id(body))) is None:
            if self.is_open and self.root is None:
                self._remember(body)
            scope = self._opened[id(body)] = self.tops.get(id(body)) or Workspace(body, self.model)
            scope.open(self)
        return scope

    def open_in_part(self) -> None:
        """Before anything is asked of the main graph: make it an `Excerpt`."""
        self.tops[id(self.model.graph)] = Excerpt(self.model.graph, self.model, step="graph")

    def calls_of(self, function: FunctionProto) -> list[EditableNode]:
        key = function_key(function)
        self._all_tops  # noqa: B018 - A call is known once its graph is indexed.
        return [call for call in self._calls[key] if call.is_alive and call.callee == key]

    @cached_property
    def _all_tops(self) -> list[Workspace]:
        return [self.top(top.body) for top in self.tops.values()]

    @cached_property
    def first(self) -> Workspace:
        """The graph that was given, or else the main one."""
        return self._find(self.model.graph if self.root is None else self.root)

    def roots(self) -> list[Workspace]:
        """The outermost scopes that can be changed."""
        return self._all_tops if self.root is None else [self.first]

    def scopes(self) -> Iterator[Workspace]:
        """All that can be changed, each before those that it holds."""
        return (scope for root in self.roots() for scope in root.walk() if scope.is_editable)

    def _find(self, body: Body) -> Workspace:
        if id(body) in self.tops:
            return self.top(body)
        for top in self.tops.values():
            if any(graph is body for graph in find_all(top.body, GraphProto)):
                return next(scope for scope in self.top(top.body).walk() if scope.body is body)
        raise EditError("The Editor's graph is not part of its model.")

    def is_root(self, body: Body) -> bool:
        return self.root is None or body is self.root

    def view(self, proto: NodeProto) -> EditableNode | None:
        node = self._views.get(id(proto))
        return node if node and node.is_alive else None

    def once_a_sweep(self, make: Callable[[Block], _T]) -> _T:
        """What rules share while they pass over the nodes. `make` is called when it is first needed."""
        if make not in self._shared:
            self._shared[make] = make(self)
        shared: _T = self._shared[make]
        return shared

    # Names

    @cached_property
    def names(self) -> FreshNames:
        return FreshNames(value_names(self.model))

    @cached_property
    def node_names(self) -> FreshNames:
        return FreshNames(node_names(self.model))

    @cached_property
    def pinned(self) -> set[str]:
        """The values that must stay, with their nodes. At first those that the model annotates."""
        return annotated_names(self.model)

    def note_names(self, names: Iterable[str]) -> None:
        if "names" in vars(self):  # Otherwise it finds them in the model, if it is ever needed.
            self.names.taken.update(names)

    def reserve_names(self, holder: Message) -> None:
        self.note_names(value_names(holder))

    def add_import(self, top: Workspace, domain: str) -> None:
        importers: list[ModelProto | FunctionProto] = [self.model, *filter(None, [top.function])]
        self._imports += [(importer, domain) for importer in importers]
        for scope in top.walk():
            scope.opsets = {**scope.opsets, domain: 1}

    # What the workspaces report

    def enrol(self, nodes: list[EditableNode]) -> None:
        self._views.update((id(node.proto), node) for node in nodes)
        for node in nodes if self.functions else ():
            if node.callee in self.functions:
                self._calls[node.callee].append(node)

    def note_new(self, node: EditableNode) -> None:
        self.journal.created[node] = None
        self.journal.orphans.append((node.scope, node.output()))
        self.note_reads(node.scope, node.inputs)
        self._touch(node)

    def note_changed(self, node: EditableNode) -> None:
        self.journal.changes += node not in self.journal.created
        if self.functions and node.callee in self.functions and node not in self._calls[node.callee][-1:]:
            self._calls[node.callee].append(node)
        self._touch(node)

    def note_removed(self, node: EditableNode) -> None:
        self.journal.changes += node not in self.journal.created

    def note_constant(self, scope: Workspace, name: str) -> None:
        self.journal.orphans.append((scope, name))
        self.journal.touched += scope.readers(name)
        self.types.note_constant(scope, name)

    def note_reads(self, scope: Workspace, names: Iterable[str]) -> None:
        self._doubts.update(dict.fromkeys((scope, name) for name in names if name))

    def note_undefined(self, scope: Workspace, name: str) -> None:
        self._doubts[scope, name] = None

    def note_unsettled(self, scope: Workspace) -> None:
        self._changed[scope] = None

    def _touch(self, node: EditableNode) -> None:
        self.journal.touched.append(node)
        for name in node.outputs:
            self.journal.touched += node.scope.readers(name)
        self.types.note_changed(node)

    def remove_orphans(self) -> int:
        """Remove what has lost its last reader, and then what only that read. Returns how many went."""
        orphans, count = self.journal.orphans, 0
        while orphans:
            scope, name = orphans.pop()
            if not scope.is_editable or not scope.defines(name) or scope.is_needed(name):
                continue
            if node := scope.producer(name):
                if node.is_removable:
                    scope.remove(node)
                    count += 1
            elif name in scope.initializers and name not in scope.overridable:
                scope.remove_initializer(name)
                count += 1
        return count

    # Beginning and end

    def __enter__(self) -> Self:
        self.is_open = True
        self._remember(self.model.graph if self.root is None else self.root)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._finish()
                self._originals.clear()
        finally:
            self.is_open = False
            for body, original in self._originals.values():
                body.CopyFrom(original)

    def require_open(self) -> None:
        if not self.is_open:
            raise EditError("Make changes inside `with Editor(model) as editor:`.")

    def settle(self) -> None:
        for top in dict.fromkeys(scope.top for scope in self._changed):
            top.settle()
        self._changed.clear()

    def start_afresh(self) -> None:
        """Write the changes so far, and forget what was inferred, as a new block would."""
        self.settle()
        self._shared.clear()
        self.types.forget_all(scope for top in self._opened.values() for scope in top.walk())

    def _finish(self) -> None:
        self._require_defined()
        self.settle()
        if not self.same_values:
            self.types.correct_declarations()
        for importer, domain in self._imports:
            if all(opset.domain != domain for opset in importer.opset_import):
                importer.opset_import.add(domain=domain, version=1)

    def _remember(self, body: Body) -> None:
        if id(body) not in self._originals:
            self._originals[id(body)] = body, copy.copy(body)

    def _require_defined(self) -> None:
        for scope, name in self._doubts:
            readers = scope.readers(name)
            if not scope.is_editable or not (readers or scope.is_output(name)) or scope.sees(name):
                continue
            if name in self._seen_by_training(scope):
                continue
            reader = next(iter(scope.consumers(name)), "the model")
            if (owner := scope.owner(name)) and owner.is_editable:
                raise EditError(f"After the edit, {reader} needs {quoted(name)}, whose node was removed.")
            visible = (known for outer in scope.outward() for known in defined_names(outer.body))
            hint = suggestion(name, [known for known in visible if scope.sees(known)])
            raise EditError(f"After the edit, {reader} needs {quoted(name)}, which nothing defines.{hint}")

    def _seen_by_training(self, scope: Workspace) -> Iterator[str]:
        if not (scope.top.is_main or scope.function):
            yield from defined_names(self.model.graph)
