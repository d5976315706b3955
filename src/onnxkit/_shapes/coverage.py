"""`infer`, and its account of how much is known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING

from onnxkit._graph import FunctionKey, callee_key, describe_node, local_functions
from onnxkit._proto import ModelProto, require_message
from onnxkit._shapes.analysis import analyze
from onnxkit._shapes.annotating import annotate
from onnxkit._shapes.expr import symbols_of
from onnxkit._shapes.faults import Fault
from onnxkit._shapes.registry import has_rule
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.type_protos import is_writable
from onnxkit._shapes.values import Value
from onnxkit._wire import rows
from onnxkit._wording import quoted

if TYPE_CHECKING:
    from onnxkit._storage import StrPath


@dataclass(frozen=True)
class Loss:
    """The place where a full shape is first missing."""

    path: str
    node: str
    value: str
    type: str
    """What is known of the value, as in `float32[batch, ?]`."""
    reason: str


@dataclass(frozen=True)
class Coverage:
    """How much inference found out about the outputs of the nodes of all graphs."""

    values: int
    typed: int
    shaped: int
    """How many have a type, and a number or an expression for each dimension."""
    new_symbols: list[str]
    """The names that were made up for sizes that depend on data."""
    first_loss: Loss | None
    faults: list[Fault]


def infer(model: ModelProto, *, model_path: StrPath | None = None) -> Coverage:
    """Write the type and shape of every value into the model, in place, and say how much is known.

    An unknown operator or a faulty node leaves its outputs unknown, and the rest goes on. A declared
    type that contradicts the inferred one is replaced. Both are reported, not raised.

    Args:
        model: The model to annotate.
        model_path: Its file, if it was loaded without its external data: small constants are then
            read from the data files as they are needed.
    """
    require_message(model, ModelProto)
    analysis = analyze(model, model_path=model_path)
    annotate(analysis)
    return _measure(analysis, local_functions(model))


def _measure(analysis: Analysis, functions: Container[FunctionKey]) -> Coverage:
    counts: Counter[Value] = Counter()
    for scope in analysis.graph.walk(calls=False, dead=False):
        values = scope.values
        counts.update(
            values[name] for (outputs,) in rows(scope.body.node, "output") for name in outputs if name
        )
    names = dict.fromkeys(
        name for value in counts for dim in value.dims or () for name in sorted(symbols_of(dim))
    )
    shaped = sum(count for value, count in counts.items() if value.is_complete)
    return Coverage(
        values=counts.total(),
        typed=sum(count for value, count in counts.items() if is_writable(value)),
        shaped=shaped,
        new_symbols=[name for name in names if name in analysis.new_symbols],
        first_loss=None if shaped == counts.total() else _first_loss(analysis.graph, functions),
        faults=analysis.faults,
    )


def _first_loss(scope: TypedScope, functions: Container[FunctionKey]) -> Loss | None:
    for index, (outputs,) in enumerate(rows(scope.body.node, "output")):
        lost = next((name for name in outputs if name and not scope[name].is_complete), None)
        inner = [body for body in scope.subgraphs.get(index, {}).values() if not body.is_dead]
        if lost is not None and index in scope.calls:
            inner.append(scope.calls[index])
        for body in inner:
            if loss := _first_loss(body, functions):
                return loss
        if lost is not None:
            path, node = f"{scope.path}.node[{index}]", describe_node(scope.body.node[index])
            return Loss(path, node, lost, str(scope[lost]), _reason(scope, index, path, functions))
    return None


def _reason(scope: TypedScope, index: int, path: str, functions: Container[FunctionKey]) -> str:
    node = scope.body.node[index]
    if any(fault.path == path and fault.kind != "tolerated" for fault in scope.faults):
        return "the node is faulty"
    if index not in scope.calls and not has_rule(node.op_type, node.domain):
        is_call = callee_key(node) in functions
        return "the calls are too many or too deep" if is_call else "there is no rule for the operator"
    for name in filter(None, node.input):
        if not scope[name].is_complete:
            return f"its input {quoted(name)} is {scope[name]}"
    return "it cannot be worked out before the model runs"
