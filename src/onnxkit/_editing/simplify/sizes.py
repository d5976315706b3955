"""Arithmetic on shapes, by its symbolic value. Sizes that are dynamic stay so."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from onnxkit._editing.simplify.common import (
    BROADCASTING,
    END,
    FULL_BROADCASTING,
    Table,
    ints,
    is_at_hand,
    is_positive,
    same_shape,
    simplest,
)
from onnxkit._proto import TensorProto
from onnxkit._rewriting import Block, EditableNode, Operand, Replacement, Tensor, Workspace, op, rule
from onnxkit._shapes import UNKNOWN, Dim, Value, broadcast
from onnxkit._tensors import np

_SHAPE_TAKES_RANGE = 15
_HIGHEST_RANK = 12


class _Sizes:
    """The values that a sweep has passed, as sources of sizes."""

    def __init__(self, block: Block) -> None:
        self.values: Table[tuple[Workspace, str]] = Table()
        """By type, shape and contents."""
        self.shapes: Table[tuple[Workspace, str]] = Table()
        """The first tensor of each shape."""
        self.runs: Table[tuple[Workspace, str, int, int]] = Table()
        """By neighbouring sizes: a tensor that has them, the first axis, and the tensor's rank."""
        self._entered: set[Workspace] = set()

    def enter(self, node: EditableNode) -> None:
        if (scope := node.scope) not in self._entered:
            self._entered.add(scope)
            # A function's caller may leave an input out, and then has no shape for it either.
            for name in scope.inputs:
                self.note_tensor(node, name, scope.value(name))

    def note_tensor(self, node: EditableNode, name: str, value: Value) -> None:
        scope, dims = node.scope, value.dims
        if not dims or value.kind != "tensor" or len(dims) > _HIGHEST_RANK:
            return
        if any(owner.defines(other) for owner, other in self.shapes.candidates(scope, dims)):
            return
        self.shapes.put(scope, dims, (scope, name))
        dims = simplest(node, dims)
        for start in range(len(dims)):
            for end in range(start + 1, len(dims) + 1):
                run = dims[start:end]
                known = [entry for entry in self.runs.candidates(scope, run) if entry[0].defines(entry[1])]
                # Before Shape took a range, only a whole shape came from one node.
                is_whole = len(run) == len(dims) and node.opset < _SHAPE_TAKES_RANGE
                if not known or (is_whole and len(run) > 1 and all(entry[3] != len(run) for entry in known)):
                    self.runs.put(scope, run, (scope, name, start, len(dims)))

    def value_of(self, node: EditableNode, dims: tuple[Dim, ...], data: tuple[Dim, ...]) -> str | None:
        known = self.values.candidates(node.scope, (TensorProto.INT64, dims, data))
        return next((name for owner, name in known if is_at_hand(node, owner, name)), None)

    def tensor_with(self, node: EditableNode, run: tuple[Dim, ...]) -> tuple[str, int, int] | None:
        known = reversed(self.runs.candidates(node.scope, run))
        return next(((name, *place) for owner, name, *place in known if is_at_hand(node, owner, name)), None)  # type: ignore[return-value]


@rule(op())
def share_sizes(node: EditableNode) -> Replacement:
    """A size that is still needed is computed once, from the earliest tensor that has it."""
    sizes = node.scope.block.once_a_sweep(_Sizes)
    sizes.enter(node)
    result = node.result()
    data = _symbolic_contents(node, result)
    if data is None:
        for position, name in enumerate(node.outputs):
            sizes.note_tensor(node, name, node.result(position))
        return None
    key = result.dtype, result.dims, data
    for owner, name in sizes.values.candidates(node.scope, key):
        if is_at_hand(node, owner, name):
            return name
    sizes.values.put(node.scope, key, (node.scope, node.output()))
    if result.dtype == TensorProto.INT64 and result.rank < 2 and not node.is_op("Identity"):
        _compute_directly(node, sizes, data, is_scalar=not result.rank)
    return None


def _symbolic_contents(node: EditableNode, result: Value) -> tuple[Dim, ...] | None:
    if not result.data or result.kind != "tensor" or len(node.outputs) != 1 or node.graphs:
        return None
    if result.dtype not in (TensorProto.INT64, TensorProto.INT32) or UNKNOWN in result.data:
        return None
    data = simplest(node, result.data)
    return None if all(isinstance(item, int) for item in data) else data


def _compute_directly(node: EditableNode, sizes: _Sizes, data: tuple[Dim, ...], *, is_scalar: bool) -> None:
    """Each way here puts one node for one, or two for two, and reads nothing later than before."""
    source = sizes.tensor_with(node, data)
    if source and not is_scalar:
        name, start, rank = source
        end = start + len(data)
        if len(data) == rank or node.opset >= _SHAPE_TAKES_RANGE:
            if not (node.is_op("Shape") and _is_no_later(node, node.input(), name)):
                node.become("Shape", name, start=start or None, end=end if end < rank else None)
            return
    if source:
        _pick(node, sizes, source, len(data), is_scalar=is_scalar)
    elif not is_scalar and len(data) == 1 and node.is_op("Unsqueeze", "Reshape"):
        _stay_a_vector(node, sizes)
    elif len(data) > 1 and node.is_op("Reshape", "Slice", "Squeeze"):
        _put_together(node, sizes, data)


def _is_no_later(node: EditableNode, name: str, other: str) -> bool:
    """Whether nothing is won by reading the other tensor."""
    source, rival = map(node.scope.producer, (name, other))
    if source is None or rival is None:
        return source is None
    return source.scope is rival.scope and source.rank <= rival.rank


def _pick(
    node: EditableNode, sizes: _Sizes, source: tuple[str, int, int], count: int, *, is_scalar: bool
) -> None:
    name, start, _ = source
    whole = simplest(node, node.scope.value(name).shape)
    shape = sizes.value_of(node, (len(whole),), whole)
    inner = node.source()
    is_picking = node.is_op("Gather", "Squeeze", "Slice") and inner is not None and inner.is_op("Shape")
    if node.is_op("Shape") or (inner and is_picking and _is_no_later(node, inner.input(), name)):
        return
    if shape is None:
        if not any(len(other.readers()) == 1 for other in map(node.source, range(len(node.inputs))) if other):
            return
        shape = node.before("Shape", name)
    elif node.is_op("Gather", "Squeeze", "Slice") and node.input() == shape:
        return
    node.become(
        "Gather", shape, np.array(start, np.int64) if is_scalar else ints(range(start, start + count))
    )


def _put_together(node: EditableNode, sizes: _Sizes, data: tuple[Dim, ...]) -> None:
    """Exporters reorder the amounts of a Pad by reshaping and transposing them."""
    parts: list[Operand] = []
    for is_fixed, group in groupby(data, lambda size: isinstance(size, int)):
        run = list(group)
        parts += (
            [np.array(run, np.int64)] if is_fixed else [sizes.value_of(node, (1,), (size,)) for size in run]
        )
    if all(part is not None for part in parts):
        node.become("Concat", *parts, axis=0)


def _stay_a_vector(node: EditableNode, sizes: _Sizes) -> None:
    """`Unsqueeze(n + 1)` is `[n] + 1`, where `[n]` is there already."""
    inner = node.source()
    if not (inner and inner.is_op("Add", "Sub", "Mul", "Div") and inner.opset >= FULL_BROADCASTING):
        return
    operands: list[Operand] = []
    for position, name in enumerate(inner.inputs):
        value = inner.value(position)
        vector = value.data and not value.constant and sizes.value_of(node, (1,), simplest(node, value.data))
        operands.append(vector or name)
    if tuple(operands) != inner.inputs and inner.result().dims == ():
        node.become(inner.op_type, *operands)


@rule(op.Reshape("x", "target"))
def fix_reshape(node: EditableNode, x: str) -> None:
    """A Reshape's computed target becomes a constant, with 0 and -1 for the dynamic sizes."""
    if node.constant(1) is None and (target := constant_target(node, node.value().dims)) is not None:
        node.become("Reshape", x, ints(target))


def constant_target(node: EditableNode, source: Sequence[Dim] | None) -> list[int] | None:
    """What a Reshape of a tensor of shape `source` needs, to give the node's result at every size."""
    wanted = simplest(node, node.result().shape)
    given = simplest(node, source or ())
    target = []
    for axis, dim in enumerate(wanted):
        if isinstance(dim, int) and dim > 0:
            target.append(dim)
        else:
            target.append(0 if dim is not UNKNOWN and given[axis : axis + 1] == (dim,) else -1)
    if target.count(-1) > 1:
        return None
    if -1 in target:
        # What -1 stands for is undefined if another size is 0. It may stay where it already was so.
        free = target.index(-1)
        was_free = (
            node.is_op("Reshape")
            and not node["allowzero"]
            and (node.value(1).data or ())[free : free + 1] == (-1,)
        )
        if not (was_free or all(is_positive(node, dim) for axis, dim in enumerate(wanted) if axis != free)):
            return None
    return target


@rule(op.Expand("x", "shape"))
def fix_expand(node: EditableNode, x: str) -> None:
    """An Expand's computed shape becomes a constant, if the sizes that it adds are fixed."""
    if node.constant(1) is None:
        wanted = simplest(node, node.result().shape)
        given = (1,) * (len(wanted) - node.value().rank) + simplest(node, node.value().shape)
        sizes = [
            1 if dim == old and dim is not UNKNOWN else dim for dim, old in zip(wanted, given, strict=True)
        ]
        if all(isinstance(size, int) for size in sizes):
            node.become("Expand", x, ints(sizes))  # type: ignore[arg-type]


@rule(op.Slice)
def fix_slice(node: EditableNode) -> None:
    """A Slice's computed bounds become constants, where they are counted from the end."""
    if len(node.inputs) < 3 or (node.constant(1) and node.constant(2)):
        return
    shape, starts = node.value().shape, node.value(1).elements
    axes = node.value(3).ints if node.input(3) else range(len(starts))
    if node.input(4) and min(node.value(4).ints, default=1) < 1:
        return
    facts = node.scope.block.types.inference.facts

    def fixed(bound: Dim, size: Dim) -> int | None:
        if isinstance(bound, int) or UNKNOWN in (bound, size):
            return bound if isinstance(bound, int) else None
        if facts.at_most(size, bound):
            return END
        back = facts.simplify(bound - size)
        return back if isinstance(back, int) and facts.at_most(0, bound) else None

    for position in (1, 2):
        value = node.value(position)
        if node.constant(position) is None and value.dtype == TensorProto.INT64 and value.data:
            bounds = [fixed(bound, shape[axis]) for bound, axis in zip(value.data, axes, strict=True)]
            if None not in bounds:
                node.set_input(position, ints(bounds))  # type: ignore[arg-type]


@rule(op(*BROADCASTING))
def leave_to_broadcasting(node: EditableNode) -> None:
    """An Expand or a ConstantOfShape goes, where the operator that reads it would broadcast as far."""
    for position in range(len(node.inputs)):
        source = node.source(position)
        if not (source and source.is_op("Expand", "ConstantOfShape") and node.opset >= FULL_BROADCASTING):
            continue
        wanted = node.result().shape  # It is known only if the inputs broadcast.
        shapes = [node.value(other).shape for other in range(len(node.inputs))]
        shapes[position] = source.value().shape if source.is_op("Expand") else ()
        if same_shape(node, broadcast(*shapes), wanted):
            node.set_input(position, source.input() if source.is_op("Expand") else _filling(source))
            return


def _filling(node: EditableNode) -> Operand:
    value = node["value"]
    return np.zeros((), np.float32) if value is None else Tensor(value).reshape(())
