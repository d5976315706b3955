"""The types, shapes and small contents of values, kept true while the graphs change.

A value is inferred when it is first asked for. After a change, its node is inferred again, and only
if that gives another result is what follows from it forgotten.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, TypeAlias

from onnxkit._proto import FunctionProto
from onnxkit._rewriting.declarations import correct_declarations
from onnxkit._rewriting.node import EditableNode
from onnxkit._rewriting.workspace import Workspace, reads_of
from onnxkit._shapes import (
    NOTHING,
    Inference,
    Value,
    join,
    symbols_of,
    tensor_value,
    without_data,
)

if TYPE_CHECKING:
    from onnxkit._rewriting.block import Block

Slot: TypeAlias = tuple[Workspace, str]


class Types:
    def __init__(self, block: Block, assume: tuple[str, ...]) -> None:
        self._block = block
        self._assume = assume
        self._stale: dict[EditableNode, None] = {}
        self._changed: dict[Slot, None] = {}
        self._has_stale_functions = False

    @cached_property
    def inference(self) -> Inference:
        return Inference(self._block.model, assume=self._assume)

    def value(self, scope: Workspace, name: str) -> Value:
        if self._stale:
            self._refresh()
        return self._lookup(scope, name)

    def forget_all(self, scopes: Iterable[Workspace]) -> None:
        vars(self).pop("inference", None)
        self._stale.clear()
        for scope in scopes:
            scope.values.clear()

    # Inferring

    def _lookup(self, scope: Workspace, name: str) -> Value:
        value = scope.values.get(name)
        if value is not None:
            return value
        owner = scope.owner(name)
        if owner is None:
            return NOTHING
        if name not in owner.values:
            if node := owner.producer(name):
                self._infer_with_sources(node)
            else:
                self._read_given(owner, name)
        return owner.values[name]

    def _infer_with_sources(self, wanted: EditableNode) -> None:
        """Without recursion, since a graph may be a chain of a million nodes."""
        stack, entered = [wanted], set()
        while stack:
            node = stack[-1]
            if node not in entered:
                entered.add(node)
                sources = list(_unknown_sources(node))
                # Halfway through an edit there may be a cycle.
                if not entered.isdisjoint(sources):
                    node.scope.values.update(dict.fromkeys(node.outputs, NOTHING))
                elif sources:
                    stack += reversed(sources)
                    continue
            stack.pop()
            if not all(name in node.scope.values for name in node.outputs if name):
                node.scope.values.update(self._infer(node))

    def _infer(self, node: EditableNode) -> dict[str, Value]:
        scope, block = node.scope, self._block
        for child in node.graphs.values():
            child.settle()
        if self._has_stale_functions and node.callee in block.functions:
            self._has_stale_functions = False
            block.settle()
            self.inference.forget_calls()
        # A fact that is learnt from a node would outlast that node, so only equal values keep it true.
        learns = block.same_values and scope.is_main
        faults = self.inference.fault_count
        results = self.inference.node(
            node.proto, partial(self._lookup, scope), scope.opsets, always_runs=learns
        )
        node.is_faulty = self.inference.fault_count > faults
        return {name: value for name, value in zip(node.outputs, results, strict=True) if name}

    def _read_given(self, scope: Workspace, name: str) -> None:
        if name in scope.initializers and name not in scope.overridable:
            scope.values[name] = tensor_value(scope.initializers[name])
        elif name in scope.inputs:
            scope.values.update(dict.fromkeys(self._variable_inputs(scope), NOTHING))  # for recursive calls
            given = self._inputs(scope)
            scope.values.update((other, given.get(other, NOTHING)) for other in self._variable_inputs(scope))
        elif name in scope.initializers:
            scope.values[name] = without_data(tensor_value(scope.initializers[name]))
        else:
            scope.values[name] = NOTHING

    def _variable_inputs(self, scope: Workspace) -> list[str]:
        return [name for name in scope.inputs if name in scope.overridable or name not in scope.initializers]

    def _inputs(self, scope: Workspace) -> dict[str, Value]:
        body = scope.body
        if isinstance(body, FunctionProto):
            return self._arguments(body)
        if scope.parent is None or scope.holder is None:
            return self.inference.inputs(body)
        scope.settle()
        lookup = partial(self._lookup, scope.parent)
        values = self.inference.body_inputs(scope.holder.proto, body, lookup, scope.opsets)
        return {entry.name: value for entry, value in zip(body.input, values, strict=True)}

    def _arguments(self, function: FunctionProto) -> dict[str, Value]:
        """What holds in every call. Contents are left out, so that the function stays one of its inputs."""
        calls = self._block.calls_of(function)
        arguments = {}
        for position, name in enumerate(function.input if calls else ()):
            given = [self._lookup(call.scope, call.input(position)) for call in calls]
            if len({(value.kind, value.dtype) for value in given}) == 1:
                arguments[name] = reduce(join, map(without_data, given))
        return arguments

    # Following changes

    def note_changed(self, node: EditableNode) -> None:
        if not self._block.same_values:
            self._stale[node] = None
            self._changed.update(dict.fromkeys((node.scope, name) for name in node.outputs))

    def note_constant(self, scope: Workspace, name: str) -> None:
        old = scope.values.pop(name, None)
        if not self._block.same_values:
            self._changed[scope, name] = None
            if old is None or old != self._lookup(scope, name):
                self._drop([*_dependents(self._block, scope, name), *_enclosing(self._block, scope)])
                self._has_stale_functions |= scope.function is not None

    def _refresh(self) -> None:
        while self._stale:
            node = next(iter(self._stale))
            del self._stale[node]
            if not node.is_alive:
                continue
            scope = node.scope
            self._drop(_inner_inputs(self._block, node))
            old = {name: scope.values.pop(name) for name in node.outputs if name in scope.values}
            changed = [name for name, value in old.items() if self._lookup(scope, name) != value]
            self._drop(slot for name in changed for slot in _dependents(self._block, scope, name))
            if changed or not old:
                self._drop(_enclosing(self._block, scope))
                self._has_stale_functions |= scope.function is not None

    def _drop(self, slots: Iterable[Slot]) -> None:
        """Forget some values, and all that was inferred from them."""
        pending = list(slots)
        while pending:
            scope, name = pending.pop()
            if scope.values.pop(name, None) is not None:
                pending += _dependents(self._block, scope, name)

    def correct_declarations(self) -> None:
        """Remove or rewrite the declarations that the changes have made untrue."""
        reached: dict[Slot, None] = {}
        pending = [*self._changed]
        while pending:
            if (slot := pending.pop()) not in reached:
                reached[slot] = None
                pending += _dependents(self._block, *slot)
                pending += _enclosing(self._block, slot[0]) if slot[0].is_output(slot[1]) else ()
        names: dict[Workspace, set[str]] = {}
        for scope, name in reached:
            if scope.is_editable:
                names.setdefault(scope, set()).add(name)
        if any(scope.parent for scope in names):
            self._block.start_afresh()
        for scope in names:
            self.correct(scope, names[scope])

    def correct(self, scope: Workspace, names: Container[str] | None = None) -> None:
        """An untrue `value_info` goes. An output, or an input of a subgraph, gets the type that it has."""
        correct_declarations(scope, partial(self.value, scope), self._input_symbols, only=names)

    @cached_property
    def _input_symbols(self) -> frozenset[str]:
        inputs = self.inference.inputs(self._block.model.graph).values()
        return frozenset(name for value in inputs for dim in value.dims or () for name in symbols_of(dim))


def _unknown_sources(node: EditableNode) -> Iterator[EditableNode]:
    scope = node.scope
    for name in reads_of(node):
        if name not in scope.values and (source := scope.producer(name)) and name not in source.scope.values:
            yield source


def _dependents(block: Block, scope: Workspace, name: str) -> Iterator[Slot]:
    """The values that are inferred directly from one."""
    for reader in scope.readers(name):
        node: EditableNode | None = reader
        while node is not None:
            yield from ((node.scope, output) for output in node.outputs)
            # A change inside a loop's body does not call its inputs into doubt, or each would cost the body.
            if node is reader or node.scope is scope:
                yield from _inner_inputs(block, node)
            node = None if node.scope is scope else node.scope.holder  # type: ignore[assignment]


def _inner_inputs(block: Block, node: EditableNode) -> Iterator[Slot]:
    inner = list(node.graphs.values())
    if block.functions and (function := block.functions.get(node.callee)):
        inner.append(block.top(function))
    return ((scope, name) for scope in inner for name in scope.inputs)


def _enclosing(block: Block, scope: Workspace) -> Iterator[Slot]:
    """The outputs of the nodes that hold a body, or call it."""
    for inner in scope.outward():
        if inner.holder and inner.parent:
            yield from ((inner.parent, name) for name in inner.holder.outputs)
    if scope.function is not None:
        for call in block.calls_of(scope.function):
            yield from ((call.scope, name) for name in call.outputs)
