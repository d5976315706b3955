"""The names of one graph or function body, as the walk meets them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnxkit._graph import Body
from onnxkit._proto import FunctionProto
from onnxkit._validation.spelling import Speller, is_slip
from onnxkit._wording import quoted, suggestion

GIVEN = -1
"""The position of inputs and initializers, which come before every node."""


class Miss(NamedTuple):
    """A read of a name that was not defined at that point."""

    name: str
    origin: Namespace
    position: int
    """The node that reads it, or for an output, the number of nodes plus its own index."""

    @property
    def is_output(self) -> bool:
        return self.position >= len(self.origin.body.node)

    def outward(self) -> Iterator[tuple[Namespace, int]]:
        return self.origin.outward(self.position)


class Namespace:
    def __init__(self, body: Body, parent: Namespace | None = None, holder: int = 0) -> None:
        self.body = body
        self.parent = parent
        self.holder = holder
        """The position in the parent of the node that holds this body."""
        self.children: list[Namespace] = []
        self.defined: dict[str, int] = {}
        """The position of the node that defines each name."""
        self.misses: list[tuple[int, Miss]] = []
        """Those of this body and of the ones in it, each with the position here of its node."""

        # The rest keeps the consequences of a fault from being reported as faults.
        self.wanted: set[str] = set()
        """Values that have a use which the body's own edges do not show."""
        self.lost_names: list[int] = []
        """The positions of definitions that lack their name, so that nothing can read them."""
        self.redefining_nodes: set[int | str] = set()
        """The positions and names of nodes that define a value again, perhaps in place of their own."""
        self.missing: set[str] = set()
        """In the outermost scope, the undefined names that have been dealt with."""
        self.lost_read: int | None = None
        """The last position that should read some value which it does not name."""
        if parent is not None:
            parent.children.append(self)

    @property
    def title(self) -> str:
        noun = "Function" if isinstance(self.body, FunctionProto) else "Graph"
        return f"{noun} {quoted(self.body.name)}" if self.body.name else f"The {noun.lower()}"

    @property
    def top(self) -> Namespace:
        return self if self.parent is None else self.parent.top

    def outward(self, position: int) -> Iterator[tuple[Namespace, int]]:
        """This scope and those around it, each with the position from which it is seen."""
        yield self, position
        if self.parent is not None:
            yield from self.parent.outward(self.holder)

    def inward(self) -> Iterator[Namespace]:
        yield self
        for child in self.children:
            yield from child.inward()

    def outer_owner(self, name: str) -> Namespace | None:
        """The scope around this one that has defined a name so far."""
        scope = self.parent
        while scope is not None and name not in scope.defined:
            scope = scope.parent
        return scope

    def sees(self, name: str) -> bool:
        return name in self.defined or self.outer_owner(name) is not None

    def read_outer(self, name: str, position: int) -> None:
        """Note that a node reads a name which this body has not defined so far."""
        if owner := self.outer_owner(name):
            owner.wanted.add(name)
        else:
            self.misses.append((position, Miss(name, self, position)))

    def is_excused(self, name: str) -> bool:
        """Whether an error that has been reported explains why a name is undefined."""
        return name in self.top.missing or any(scope.lost_names for scope, _ in self.outward(GIVEN))

    def want(self, name: str) -> None:
        for scope, _ in self.outward(GIVEN):
            scope.wanted.add(name)

    def guess(self, name: str, position: int, speller: Speller) -> tuple[bool, str]:
        """Whether an undefined name is surely a misspelling, and the words that suggest another."""
        nearest_first = (
            other
            for scope, seen_from in self.outward(position)
            for other, defined_at in reversed(scope.defined.items())
            if defined_at < seen_from
        )
        candidates = speller.afford(nearest_first)
        slips = [candidate for candidate in candidates if is_slip(name, candidate)]
        for slip in slips:
            self.want(slip)
        if not slips:
            self.lose_read(position)
        return bool(slips), suggestion(name, slips or candidates)

    def lose_read(self, position: int) -> None:
        for scope, seen_from in self.outward(position):
            scope.lost_read = max(seen_from, scope.lost_read or 0)
