"""What the engine does for every node, and for every call of a rule, compiled."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from onnxkit._proto import TypeProto, ValueInfoProto
from onnxkit._shapes.calls import Inputs, Results
from onnxkit._shapes.engine import Steps
from onnxkit._shapes.values import Value

def walk(nodes: Iterable[tuple[int, tuple[Any, ...]]], values: dict[str, Value], steps: Steps) -> int | None:
    """Put the outputs of each node into `values`, from its call's memo or else from its rule.

    A node is its index, and its `op_type`, `domain`, `attribute`, `input` and `output` as `rows` gives
    them. Returns the index at which `steps.prepare` has ended the walk, if it has.
    """

def types_of(inputs: Inputs) -> tuple[int | Value, ...]:
    """A key that is equal only for inputs of equal types."""

def plain_results(result: object, implied: Results, inputs: Inputs) -> Results | None:
    """What a rule returned, if that is one tensor of the implied type that needs no further look.

    So it has no contents, and each size is a possible number or evidently not negative.
    """

def make_entries(
    values: dict[str, Value],
    recorded: set[str],
    type_of: Callable[[Value], TypeProto | None],
    make: Callable[[str, TypeProto], ValueInfoProto],
) -> Iterator[ValueInfoProto]:
    """An entry for each value that has a type and is not yet recorded.

    A name that is not UTF-8 reads as bytes, cannot be written again, and is passed over.
    """
