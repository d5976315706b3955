"""What a rule may ask about the node that it is applied to, and how it runs the node's graphs."""

import re
from collections.abc import Callable, Container, Sequence
from itertools import combinations
from typing import cast

from onnxkit._proto import GraphProto
from onnxkit._shapes.checks import broadcast
from onnxkit._shapes.dims import Shape
from onnxkit._shapes.expr import UNKNOWN, Dim, symbol
from onnxkit._shapes.facts import Facts
from onnxkit._shapes.faults import FaultKind
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import Value, forget

GENERATED_NAME = re.compile(r"\b(?!unk__)[a-z]+__\d+\b")
"""The names that `Symbols.new` gives, which mean nothing outside the run that gave them."""
PLACEHOLDER = re.compile(r"unk__\d+|^[A-Z].*_dim_\d+$")
"""What `onnx` and PyTorch call sizes that they cannot work out. PyTorch gives one name to unequal sizes."""


def is_made_up(name: str) -> bool:
    """Whether a program, and not the model's author, chose a dimension's name."""
    return bool(GENERATED_NAME.search(name) or PLACEHOLDER.search(name))


class Symbols:
    """The symbols of one run of inference."""

    def __init__(self, taken: Container[str], facts: Facts) -> None:
        self.taken = taken
        """The names that the inputs use."""
        self.facts = facts
        self.generated: list[str] = []
        self._next = 0

    def new(self, op_type: str) -> Dim:
        stem = re.sub("[^a-z]", "", op_type.lower()) or "size"
        while (name := f"{stem}__{self._next}") in self.taken:
            self._next += 1
        self._next += 1
        self.generated.append(name)
        return symbol(name)


class Node:
    """A rule gets this by naming a keyword-only parameter `node`."""

    op_type: str
    version: int
    """The opset version that the model imports for the node's domain."""
    output_count: int
    symbols: Symbols
    faults: list[tuple[FaultKind, str]]

    def __init__(self, op_type: str, version: int, output_count: int, symbols: Symbols) -> None:
        self.op_type, self.version, self.output_count = op_type, version, output_count
        self.symbols, self.faults = symbols, []

    def new_symbol(self) -> Dim:
        """A name for a size that depends on data."""
        return self.symbols.new(self.op_type)

    def or_new_symbol(self, dim: Dim) -> Dim:
        """For a size that is read from an input's contents: a new symbol where those are unknown."""
        return self.new_symbol() if dim is UNKNOWN else dim

    def sizes(self, value: Value) -> Shape:
        """The contents of an input that lists sizes, with a new symbol for each that is unknown."""
        return tuple(map(self.or_new_symbol, value.elements))

    def is_natural(self, dim: Dim) -> bool:
        """Whether `dim` is certainly zero or more."""
        return self.symbols.facts.is_natural(dim)

    def at_most(self, left: Dim, right: Dim) -> bool:
        """Whether `left <= right` is certain, given what is assumed and what the nodes so far need."""
        return self.symbols.facts.at_most(left, right)

    def simplify(self, dim: Dim) -> Dim:
        """`dim` without what the facts decide. A rule's outputs are simplified anyway."""
        return self.symbols.facts.simplify(dim)

    def needs_at_most(self, left: Dim, right: Dim) -> None:
        """State that no runtime runs the node unless `left <= right`, even on empty tensors."""
        self.symbols.facts.learn_at_most(left, right)

    def needs_equal(self, left: Dim, right: Dim) -> None:
        """State that no runtime runs the node unless two sizes are equal, even on empty tensors."""
        if left != right:
            self.symbols.facts.learn_equal(left, right)

    def broadcast(self, *shapes: Shape) -> Shape:
        """The shape that some shapes broadcast to, with the statement that they must."""
        result = broadcast(*shapes)
        for first, second in combinations(dict.fromkeys(shapes), 2):
            for left, right in zip(reversed(first), reversed(second), strict=False):
                if left != right and left != 1 and right != 1:
                    self.symbols.facts.learn_broadcast(left, right)
        return result

    def tolerate(self, complaint: str) -> None:
        """Note that the node breaks the specification in a way that onnxruntime accepts, and go on."""
        self.faults.append(("tolerated", complaint))


class Subgraph:
    """A rule may run it several times. The last run gives the types and the faults inside it."""

    def __init__(
        self,
        scope: TypedScope,
        depth: int,
        symbols: Symbols,
        infer: Callable[[TypedScope, Sequence[Value], bool], None],
    ) -> None:
        self._scope, self._symbols, self._infer = scope, symbols, infer
        self.depth = depth
        """How many scopes are open around it."""
        self.has_run = False

    @property
    def graph(self) -> GraphProto:
        return cast(GraphProto, self._scope.body)

    def run(self, inputs: Sequence[Value] = (), *, carried: bool = False) -> list[Value]:
        """The outputs for these inputs. Those `carried` round a loop may outgrow their declared shapes."""
        self.has_run = True
        with self._symbols.facts.supposing():  # What a graph needs of sizes holds only if it runs.
            self._infer(self._scope, inputs, carried)
        return list(self._scope.results)

    def repeat(self, inputs: Sequence[Value], *, carried: bool = False) -> list[Value]:
        """`run` for a body that is run many times, in each of which its new symbols mean another size."""
        before = len(self._symbols.generated)
        outputs = self.run(inputs, carried=carried)
        passing = set(self._symbols.generated[before:])
        return [forget(output, passing) for output in outputs]

    def mark_dead(self) -> None:
        """Say that the graph never runs, so that shapes which cannot agree in it are no fault."""
        self._scope.is_dead = True
