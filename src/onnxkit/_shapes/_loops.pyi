"""What the engine does for every node, and for every call of a rule, compiled."""

from collections.abc import Callable, Container, Hashable, Iterable
from typing import Any

from onnxkit._shapes.calls import Call, Inputs, Results
from onnxkit._shapes.values import Value

def walk(
    nodes: Iterable[tuple[int, tuple[Any, ...]]],
    values: dict[str, Value],
    calls: dict[Hashable, Call],
    answer: Callable[[int, Hashable, Call | None, Inputs, tuple[str, ...]], Results | None],
    stated: dict[str, Any],
    meet: Callable[[int, str, Value], Value],
    skipped: Container[int | None],
) -> int | None:
    """Put the outputs of each node into `values`, through `meet` if their names are `stated`.

    A node is its index, and its `op_type`, `domain`, `attribute`, `input` and `output` as `rows` gives
    them. Its key in `calls` is the first three with the number of outputs. Where that call's memo
    has no outputs, or the node is `skipped`, they are `answer(index, key, call, inputs, names)`. If
    that is None, the walk ends and returns the index.
    """

def types_of(inputs: Inputs) -> tuple[int | Value, ...]:
    """A key that is equal only for inputs of equal types."""

def plain_results(result: object, implied: Results) -> Results | None:
    """What a rule returned, if that is one tensor of the implied type that needs no further look.

    So it has no contents, and each size is a possible number or evidently not negative.
    """
