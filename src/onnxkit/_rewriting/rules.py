"""Rules, and the worklist that runs them until none applies."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeAlias

from onnxkit._graph import Unresolved
from onnxkit._rewriting.block import Block
from onnxkit._rewriting.node import EditableNode, Operand
from onnxkit._rewriting.patterns import Bindings, Pattern, names_in
from onnxkit._rewriting.workspace import Workspace
from onnxkit._shapes import Undetermined
from onnxkit._wording import counted, listed
from onnxkit.errors import EditError

Replacement: TypeAlias = "Operand | tuple[Operand, ...] | list[Operand]"
"""What a rule returns: the value that stands for the node's output, one for each output, or None."""

_MOST_STEPS_A_NODE = 50
_NOTHING_BOUND: Iterable[Bindings] = ({},)


class Rule:
    """A function, with the patterns of the nodes that it is called for. Make one with `rule`."""

    def __init__(self, function: Callable[..., Replacement], patterns: Sequence[Pattern]) -> None:
        self.function = function
        self.patterns = patterns
        self.name = function.__name__
        self.__doc__ = function.__doc__
        code = function.__code__
        named = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        bound = set().union(*map(names_in, patterns))
        self.parameters = [name for name in named if name in bound]
        required = code.co_varnames[1 : code.co_argcount - len(function.__defaults__ or ())]
        if unbound := [name for name in required if name not in bound]:
            raise TypeError(f"Rule {self.name} takes {listed(unbound)}, which its patterns do not bind.")

    def __repr__(self) -> str:
        return f"<rule {self.name}>"


def rule(*patterns: Pattern) -> Callable[[Callable[..., Replacement]], Rule]:
    """Make a rule of a function, for `Editor.apply`.

    The function gets the node that matches one of the patterns, and by keyword what the pattern binds.
    It returns the value that takes the place of the node's output, or changes the node, or does neither.
    """
    if not patterns or not all(isinstance(pattern, Pattern) for pattern in patterns):
        raise TypeError("`rule` takes patterns, as in `@rule(op.Relu)`.")
    return lambda function: Rule(function, patterns)


@contextmanager
def without_collection() -> Iterator[None]:
    """Python's collector would go through all the nodes again and again, and find next to nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_collection()
def apply(block: Block, rules: Sequence[Rule], roots: Iterable[Workspace] | None = None) -> Counter[str]:
    """Run the rules on all nodes in and below `roots`, and count what each did."""
    if not all(isinstance(rule, Rule) for rule in rules):
        raise TypeError("`apply` takes rules, one an argument. `@rule(op.Relu)` makes one of a function.")
    worklist = _Worklist(block, rules)
    scopes = block.roots() if roots is None else list(roots)
    # The worklist follows a change to its neighbours. A pattern may reach further, so it takes a
    # sweep that changes nothing to know that all is done.
    while True:
        before = worklist.counts.total()
        for scope in scopes:
            worklist.sweep(scope)
        if worklist.counts.total() == before:
            return worklist.counts
        block.start_afresh()


class _Worklist:
    def __init__(self, block: Block, rules: Sequence[Rule]) -> None:
        self.block = block
        self.counts: Counter[str] = Counter()
        self.budget = 1000

        @cache
        def candidates(domain: str, op_type: str) -> list[tuple[Rule, Pattern]]:
            return [
                (rule, pattern)
                for rule in rules
                for pattern in rule.patterns
                if not pattern.op_types or (op_type in pattern.op_types and domain == pattern.domain)
            ]

        self.candidates = candidates
        self.counted: set[Workspace] = set()

    def sweep(self, scope: Workspace) -> None:
        """Go through the nodes in their order, so that a node is inferred after its sources have settled."""
        nodes = list(_in_order(scope))
        if scope not in self.counted:
            self.counted.add(scope)
            self.budget += _MOST_STEPS_A_NODE * len(nodes)
        waiting = set(nodes)
        stack = nodes[::-1]
        while stack:
            node = stack.pop()
            waiting.discard(node)
            if node.is_alive and (changed := self._visit(node)):
                again = [other for other in changed if other not in waiting and other.scope.is_editable]
                waiting.update(again)
                stack += reversed(again)

    def _visit(self, node: EditableNode) -> list[EditableNode]:
        """Apply the first rule that does something, and return the nodes to look at again."""
        candidates = self.candidates(node.domain, node.op_type)
        if not candidates or node.is_pinned:
            return []
        block = self.block
        block.journal.clear()
        for rule, pattern in candidates:
            for bound in _NOTHING_BOUND if pattern.is_bare else pattern.matches(node):
                if node.is_faulty:
                    return []
                if bound and not _is_self_contained(node, bound):
                    continue
                if self._run(rule, node, bound):
                    self._count(rule)
                    return list(dict.fromkeys(block.journal.touched))
        return []

    def _run(self, rule: Rule, node: EditableNode, bound: Bindings) -> bool:
        journal = self.block.journal
        try:
            if rule.parameters:
                result = rule.function(node, **{name: bound.get(name) for name in rule.parameters})
            else:
                result = rule.function(node)
        except (Undetermined, Unresolved):
            if journal.changes:
                raise EditError(
                    f"Rule {rule.name} changed {node}, then asked for what is not known."
                ) from None
            result = None
        if result is not None:
            node.replace_with(*result if isinstance(result, tuple | list) else [result])
        if journal.orphans:
            self.block.remove_orphans()  # What a rule prepared and then did not use goes too.
            if not journal.changes:
                journal.clear()
        return bool(journal.changes)

    def _count(self, rule: Rule) -> None:
        self.counts[rule.name] += 1
        self.budget -= 1
        if self.budget < 0:
            name, count = self.counts.most_common(1)[0]
            raise EditError(f"The rules never settle: {name} was applied {counted(count, 'time')}.")


def _in_order(scope: Workspace) -> Iterator[EditableNode]:
    for rank, node in enumerate(scope.running_order()):
        node.rank = rank
        yield node
        for child in node.graphs.values():
            yield from _in_order(child)


def _is_self_contained(root: EditableNode, bound: Bindings) -> bool:
    """Whether only the match reads the values of its inner nodes, so that they go when it is replaced."""
    inner = [node for key, node in bound.items() if isinstance(key, int)]
    members = {root, *inner}
    return all(
        not node.is_pinned
        and not any(node.scope.is_kept(name) for name in node.outputs)
        and all(reader in members for name in node.outputs for reader in node.scope.readers(name))
        for node in inner
    )
