"""Operators that run a subgraph: If, Loop, Scan and SequenceMap."""

from collections.abc import Sequence

from onnxkit._proto import TensorProto
from onnxkit._shapes.node import Subgraph
from onnxkit._shapes.rules import (
    NOTHING,
    UNKNOWN,
    Dim,
    Node,
    Outputs,
    Shape,
    TypeMismatch,
    Value,
    agree,
    agree_shapes,
    differ,
    format_shape,
    maximum,
    minimum,
    normal_axis,
    optional_of,
    rule,
    sequence_of,
)
from onnxkit._shapes.rules.sequences import item_of
from onnxkit._shapes.values import join, same_type, type_only, without_data
from onnxkit._wording import counted
from onnxkit.errors import InferenceError

# The passes over nested loops multiply, so past these limits only types are carried round.
_MAX_PASSES = 6
_MAX_DEPTH_OF_PASSES = 5


@rule("If")
def if_(condition: Value, *, then_branch: Subgraph, else_branch: Subgraph, node: Node) -> Outputs:
    if condition.dims is not None and differ(condition.size, 1):
        raise InferenceError(f"expected one condition, found {format_shape(condition.dims)}")
    for name, branch in (("then_branch", then_branch), ("else_branch", else_branch)):
        _require_arity(branch, name, 0, node.output_count)
    pairs = list(zip(then_branch.run(), else_branch.run(), strict=True))
    for index, (yes, no) in enumerate(pairs):
        if not same_type(yes, no):
            raise TypeMismatch(
                f"expected both branches to give output {index} one type, found {yes} and {no}"
            )
    if isinstance(condition.item, int):
        (else_branch if condition.item else then_branch).mark_dead()
        return [pair[not condition.item] for pair in pairs]
    return [_named(node, join(yes, no), yes, no) for yes, no in pairs]


@rule("Loop")
def loop(
    limit: Value | None, condition: Value | None, *initial: Value, body: Subgraph, node: Node
) -> Outputs:
    count = len(initial)
    if node.output_count < count:
        raise InferenceError(f"carries {counted(count, 'value')}, and has fewer outputs")
    _require_arity(body, "body", 2 + count, 1 + node.output_count)
    counter = Value(TensorProto.INT64, _single_shape(body, 0))
    running = Value(TensorProto.BOOL, _single_shape(body, 1), data=(1,))
    carried, results = _settle(body, [counter, running], initial)

    # onnxruntime heeds the body's condition even when the node is given none.
    starts = condition is None or condition.item == 1
    never_stops = starts and results[0].item == 1
    trips = UNKNOWN if limit is None or not never_stops else limit.item
    trips = trips if node.is_natural(trips) else maximum(trips, 0)
    finals = _final_states(node, initial, carried, results[1 : 1 + count], trips)
    scanned = results[1 + count :]
    trips = node.or_new_symbol(trips) if scanned else trips
    most = 1 if limit is None else limit.item
    has_run = minimum(maximum(most, 0) if starts and most is not UNKNOWN else trips, 1)
    return [*finals, *(_stacked(_once_run(value, has_run), 0, trips) for value in scanned)]


@rule("Scan", since=9)
def scan(
    *inputs: Value,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    node: Node,
) -> Outputs:
    count = len(inputs) - num_scan_inputs
    if not 0 <= count < len(inputs):
        raise InferenceError(f"cannot scan {num_scan_inputs} of {counted(len(inputs), 'input')}")
    if node.output_count < count:
        raise InferenceError(f"carries {counted(count, 'value')}, and has fewer outputs")
    _require_arity(body, "body", len(inputs), node.output_count)
    input_axes = _axes(scan_input_axes, num_scan_inputs, "scan_input_axes")
    output_axes = _axes(scan_output_axes, node.output_count - count, "scan_output_axes")

    steps: Dim = UNKNOWN
    for value, axis in zip(inputs[count:], input_axes, strict=True):
        if value.dims is not None:
            steps = agree(
                steps, value.dims[normal_axis(axis, value.rank)], "the lengths of the scanned inputs"
            )
    slices = list(map(_unstacked, inputs[count:], input_axes))
    # The specification holds a Scan's state to one shape.
    states = list(map(without_data, inputs[:count]))
    results = body.repeat([*states, *slices])
    finals = [_same_state(index, state, results[index]) for index, state in enumerate(states)]
    return [
        *finals,
        *(_stacked(value, axis, steps) for value, axis in zip(results[count:], output_axes, strict=True)),
    ]


@rule("Scan")
def batched_scan(
    lengths: Value | None, *inputs: Value, body: Subgraph, num_scan_inputs: int, node: Node
) -> Outputs:
    batch: Dim = UNKNOWN
    for value in inputs:
        if value.dims:
            batch = agree(batch, value.dims[0], "the batch sizes")
    examples = [_unstacked(value, 0) for value in inputs]
    results = scan(*examples, body=body, num_scan_inputs=num_scan_inputs, node=node)
    return [_stacked(value, 0, batch) if isinstance(value, Value) else None for value in results]


@rule("SequenceMap")
def sequence_map(*inputs: Value, body: Subgraph, node: Node) -> Outputs:
    _require_arity(body, "body", len(inputs), node.output_count)
    results = body.repeat([value if value.kind == "tensor" else item_of(value) for value in inputs])
    return [sequence_of(value, inputs[0].length) for value in results]


def _require_arity(subgraph: Subgraph, name: str, inputs: int, outputs: int) -> None:
    graph = subgraph.graph
    defaults = {tensor.name for tensor in graph.initializer}
    needed = sum(entry.name not in defaults for entry in graph.input)
    if not needed <= inputs <= len(graph.input):
        raise InferenceError(
            f"expected its {name} to take {counted(inputs, 'input')}, found {len(graph.input)}"
        )
    if len(graph.output) != outputs:
        raise InferenceError(
            f"expected its {name} to give {counted(outputs, 'output')}, found {len(graph.output)}"
        )


def _single_shape(body: Subgraph, index: int) -> Shape:
    """Exporters declare a Loop's counter and condition as scalars or as lists of one."""
    return (1,) * len(body.graph.input[index].type.tensor_type.shape.dim)


def _settle(body: Subgraph, heads: list[Value], initial: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """Weaken the carried values until they hold in every iteration. Gives those, and the body's outputs."""
    carried = list(initial)
    for _ in range(_MAX_PASSES if body.depth <= _MAX_DEPTH_OF_PASSES else 0):
        results = body.repeat([*heads, *carried], carried=True)
        weakened = [_next_state(index, state, results[1 + index]) for index, state in enumerate(carried)]
        if weakened == carried:
            return carried, results
        carried = weakened
    carried = list(map(type_only, carried))
    return carried, body.repeat([*heads, *carried], carried=True)


def _next_state(index: int, before: Value, after: Value) -> Value:
    if before.kind == "optional" and after.kind != "optional":
        after = optional_of(after)  # A body may give a plain value for an optional one.
    if not same_type(before, after):
        raise TypeMismatch(f"carries value {index} into its body as {before}, and gets back {after}")
    return join(before, after)


def _once_run(value: Value, has_run: Dim) -> Value:
    """A loop that never runs gives 0 for the sizes that only a run of its body would tell."""
    if value.dims is None:
        return value
    return value._replace(dims=tuple(dim if isinstance(dim, int) else dim * has_run for dim in value.dims))


def _final_states(
    node: Node, initial: Sequence[Value], carried: list[Value], results: list[Value], trips: Dim
) -> list[Value]:
    finals = []
    for first, state, last in zip(initial, carried, results, strict=True):
        if first.kind == "optional" and last.kind != "optional":
            finals.append(join(first.element or NOTHING, last))
        elif isinstance(trips, int) and trips > 0 and last.kind != "unknown":
            finals.append(_named(node, last, first))
        else:
            finals.append(_named(node, join(state, last), first))
    return finals


def _same_state(index: int, before: Value, after: Value) -> Value:
    _next_state(index, before, after)
    if before.dims is None or after.dims is None:
        return Value(before.dtype or after.dtype, after.dims if before.dims is None else before.dims)
    return Value(
        before.dtype, agree_shapes(before.dims, after.dims, f"the shapes of state {index} before and after")
    )


def _named(node: Node, value: Value, *sources: Value) -> Value:
    """Give a symbol to each size that is known on every path, but depends on the path taken."""
    if value.dims is None or not all(source.is_complete for source in sources):
        return value
    return value._replace(dims=tuple(map(node.or_new_symbol, value.dims)))


def _axes(given: Sequence[int], count: int, name: str) -> Sequence[int]:
    if len(given) not in (0, count):
        raise InferenceError(f"expected {count} {name}, found {len(given)}")
    return given or [0] * count


def _stacked(value: Value, axis: int, count: Dim) -> Value:
    if value.kind not in ("tensor", "unknown"):
        raise TypeMismatch(f"expected a tensor to stack from each iteration, found {value}")
    if value.dims is None:
        return Value(value.dtype)
    axis = normal_axis(axis, value.rank + 1)
    return Value(value.dtype, (*value.dims[:axis], count, *value.dims[axis:]))


def _unstacked(value: Value, axis: int) -> Value:
    if value.dims is None:
        return value
    axis = normal_axis(axis, value.rank)
    return Value(value.dtype, (*value.dims[:axis], *value.dims[axis + 1 :]))
