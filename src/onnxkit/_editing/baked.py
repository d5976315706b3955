"""Finding the Reshape nodes whose constant keeps a size fixed after it was made dynamic."""

import copy
from collections.abc import Iterator
from itertools import takewhile

from onnxkit._graph import FreshNames, Node, Scope, scopes, value_names
from onnxkit._proto import GraphProto, ModelProto, TensorProto
from onnxkit._shapes import (
    UNKNOWN,
    Shape,
    TypedScope,
    analyze,
    exact_quotient,
    format_shape,
    product,
    symbols_of,
)
from onnxkit._wording import printable, quoted


def baked_sizes(before: ModelProto, after: ModelProto) -> list[str]:
    """A sentence for each such node. The two models differ only in their declared shapes."""
    if not any(True for scope in scopes(before) for _ in _reshapes(scope)):
        return []
    # Some exporters list every constant as an input, and only `as_onnx` believes those.
    old = analyze(before, as_onnx=True).graph
    probe = _with_open_reshapes(after, old)
    found = (
        _describe(node, old_scope, new_scope)
        for old_scope, new_scope in _pairs(old, analyze(probe, as_onnx=True).graph)
        for node in _reshapes(old_scope)
    )
    return list(dict.fromkeys(filter(None, found)))


def _describe(node: Node, old: TypedScope, new: TypedScope) -> str | None:
    data, constant = node.inputs
    was, old_result = old[data].dims, old[node.output()].dims
    now, target = new[data].dims, new[constant].data
    if not was or not now or len(was) != len(now) or old_result is None or target is None:
        return None
    axes = _baked_axes(was, now, target, old_result)
    freed = (name for axis in axes for name in sorted(symbols_of(now[axis]) - symbols_of(was[axis])))
    baked = list(map(quoted, dict.fromkeys(freed)))
    if not baked:
        return None
    return (
        f"The old size of {' and '.join(baked)} is baked into the constant {quoted(constant)} = "
        f"{format_shape(target)}, which {node} applies to {format_shape(now)}."
    )


def _baked_axes(was: Shape, now: Shape, target: Shape, old_result: Shape) -> Iterator[int]:
    followed = {name for dim in target for name in symbols_of(dim)}
    for axis, (old, new) in enumerate(zip(was, now, strict=True)):
        became_dynamic = len(symbols_of(new)) > len(symbols_of(old)) and not symbols_of(new) <= followed
        is_copied = target[axis : axis + 1] == (0,)
        if became_dynamic and not is_copied and not _is_absorbed(axis, was, target, old_result):
            yield axis


def _is_absorbed(axis: int, was: Shape, target: Shape, old_result: Shape) -> bool:
    """Whether the elements of an axis go to the -1 of the target, and to no other axis."""
    if -1 not in target or len(target) != len(old_result):
        return False
    rest = target.index(-1)
    # A size of 1 fits anywhere, but in [1, -1] it is the 1 that was meant.
    if axis < rest and target[axis] == was[axis] and old_result[rest] != was[axis]:
        return False
    if UNKNOWN in was or UNKNOWN in old_result:
        return True
    return _divides(old_result[:rest], was[:axis]) and _divides(old_result[rest + 1 :], was[axis + 1 :])


def _divides(part: Shape, whole: Shape) -> bool:
    return exact_quotient(product(whole), product(part)) is not None


def _with_open_reshapes(model: ModelProto, old: TypedScope) -> ModelProto:
    """A copy whose constant Reshapes let dynamic sizes through, so that one does not hide the next."""
    probe = copy.copy(model)
    fresh = FreshNames(value_names(probe))
    originals = {scope.path: scope for scope in old.walk(calls=False)}
    for scope in scopes(probe):
        graph, typed = scope.body, originals.get(scope.path)
        if typed is None or not isinstance(graph, GraphProto):
            continue
        for node in _reshapes(scope):
            data, shape = node.inputs
            was, result, target = typed[data].dims, typed[node.output()].dims, typed[shape].constant
            if _is_stored(typed, shape) and was and result and target and len(target) == len(result):
                node.proto.input[1] = name = fresh.make("opened")
                node.proto.ClearField("attribute")
                opened = _opened(target, was, result)
                graph.initializer.add(
                    name=name, data_type=TensorProto.INT64, dims=[len(opened)], int64_data=opened
                )
    for entry in probe.graph.input:
        for axis, size in enumerate(entry.type.tensor_type.shape.dim):
            if size.WhichOneof("value") is None:
                size.dim_param = f"{printable(entry.name)}[{axis}]"
    return probe


def _opened(target: tuple[int, ...], was: Shape, result: Shape) -> list[int]:
    """Copy the leading axes that the Reshape leaves alone, and let the next take up the rest."""
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(was, result, strict=False)))
    rest = list(target[shared:])
    if rest and -1 not in rest:
        rest[0] = -1
    return [0] * shared + rest


def _is_stored(scope: Scope, name: str) -> bool:
    """Whether a value is a constant, or an initializer that a caller may override."""
    return name in scope.top.initializers or scope.constant(name) is not None


def _reshapes(scope: Scope) -> Iterator[Node]:
    return (node for node in scope.nodes("Reshape") if len(node.inputs) == 2 and node.outputs)


def _pairs(old: TypedScope, new: TypedScope) -> Iterator[tuple[TypedScope, TypedScope]]:
    """The same scopes of two analyses, side by side."""
    pending, seen = [(old, new)], set()
    while pending:
        pair = old, new = pending.pop()
        if pair in seen:
            continue
        seen.add(pair)
        yield pair
        pending += [(old.calls[index], call) for index, call in new.calls.items() if index in old.calls]
        for index, graphs in new.children.items():
            twins = old.children.get(index, {})
            pending += [(twins[name], graph) for name, graph in graphs.items() if name in twins]
