"""Finds the quantized tensors of a scope from its annotations and its nodes, never from names."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING, NamedTuple

from onnxkit._graph import Node, Scope, input_names, output_names, values_of
from onnxkit._proto import FunctionProto
from onnxkit._reports.quantization.links import Link, has_many, is_quantized_operator, links_of
from onnxkit._reports.subject import is_plain_float, operand, result, stored_tensor
from onnxkit._shapes import Shape, TypedScope
from onnxkit._tensors import DTYPES
from onnxkit._wire import rows

if TYPE_CHECKING:
    from onnxkit._rewriting import Pattern

SCALE_KEY = "SCALE_TENSOR"
ZERO_POINT_KEY = "ZERO_POINT_TENSOR"

_MAX_STEPS = 8
# Operators that keep the elements of their first input in order.
_RESHAPING = ("Reshape", "Unsqueeze", "Squeeze", "Flatten", "Identity", "Cast")
# Operators whose results are elements of their first input, which so keep their quantization.
_MOVING = (
    *("DepthToSpace", "SpaceToDepth", "Transpose", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Identity"),
    *("Gather", "GatherElements", "GatherND", "Slice", "Split", "MaxPool", "NhwcMaxPool"),
    *("Expand", "Pad", "Resize", "Tile"),
)


@cache
def _patterns() -> tuple["Pattern", "Pattern"]:
    """The scaling of an integer product, and that of codes. Few reports need them, so the import is late."""
    from onnxkit._rewriting import either, op

    # An integer product has its scales only in the Mul that follows it, or in two.
    product = either(
        op("MatMulInteger", "ConvInteger").named("product"),
        op("MatMulInteger16", "MulInteger", domain="com.microsoft").named("product"),
    )
    widened = op.Cast(either(product, op.Add(product, "bias")))
    unscaled = either(widened, op.Add(widened, "offset"))
    shifted = op.Sub("codes", "zero_point")
    return (
        op.Mul(either(unscaled, op.Mul(unscaled, "first")), "last"),
        op.Mul(either(shifted, op.Reshape(shifted, "blocks"), "codes"), "scale"),
    )


def trace(top: TypedScope) -> dict[TypedScope, dict[str, Link]]:
    """The quantized tensors of every scope by name, each under the scope that defines it if it can be."""
    found: dict[TypedScope, dict[str, Link]] = {}

    def visit(scope: TypedScope) -> dict[str, Link]:
        if scope not in found:
            found[scope] = {}
            tracer = _Tracer(scope)
            for graphs in scope.children.values():
                for graph in graphs.values():
                    tracer.add_all(_take_outer(graph, visit(graph)))
            for index, function in scope.calls.items():
                tracer.add_all(_as_caller_sees(scope.node(index), function, visit(function)))
            found[scope] = tracer.finish()
        return found[scope]

    visit(top)
    return found


def _take_outer(graph: TypedScope, links: dict[str, Link]) -> list[Link]:
    """Remove and give those of a subgraph's links that name only outer values."""
    return [
        links.pop(link.name) for link in list(links.values()) if graph.values.keys().isdisjoint(link.names)
    ]


def _as_caller_sees(call: Node, function: TypedScope, links: dict[str, Link]) -> Iterator[Link]:
    formal = [*input_names(function.body), *output_names(function.body)]
    inputs = [call.input(position) for position in range(len(function.body.input))]
    actual = {"": "", **dict(zip(formal, [*inputs, *call.outputs], strict=False))}
    for link in links.values():
        if actual.get(link.name) and actual.keys() >= set(link.names):
            name, scale, zero_point, second_scale = (actual[name] for name in link.names)
            yield link._replace(name=name, scale=scale, zero_point=zero_point, second_scale=second_scale)


class _Tracer:
    def __init__(self, scope: TypedScope) -> None:
        self._scope = scope
        self._links: dict[str, Link] = {}

    def add_all(self, links: Iterable[Link]) -> None:
        """The first word on a tensor stands, unless it lacks the scale."""
        for link in links:
            earlier = self._links.get(link.name)
            if earlier is None or (link.scale and not earlier.scale):
                self._links[link.name] = link

    def finish(self) -> dict[str, Link]:
        scope = self._scope
        operators = list(rows(scope.body.node, "op_type", "domain"))
        for index, operator in enumerate(operators):
            if is_quantized_operator(*operator):
                self.add_all(links_of(scope.node(index)))
        for node in scope.nodes("DequantizeLinear"):
            self.add_all(_gathered_table(scope, node))
            self.add_all(_transposed_table(scope, node))
        for node in scope.nodes("Mul"):
            self.add_all(_scaled_by_hand(scope, node))
        self._apply_annotations()
        if self._links:
            moves = [scope.node(i) for i, (op_type, _) in enumerate(operators) if op_type in _MOVING]
            self._spread(moves)
            rescaling, _ = _patterns()
            for node in scope.nodes("Mul"):
                for match in rescaling.matches(node):
                    factors = _factors(scope, match.get("first", "")) + _factors(scope, match["last"])
                    self.add_all(_rescaled(scope, links_of(match["product"]), factors, self._links))
            self._spread(moves)
        return self._links

    def _apply_annotations(self) -> None:
        """An annotation overrules the nodes, which still give what it leaves out."""
        body = self._scope.body
        for annotation in () if isinstance(body, FunctionProto) else body.quantization_annotation:
            name = annotation.tensor_name
            names = dict(rows(annotation.quant_parameter_tensor_names, "key", "value"))
            link = self._links.get(name) or Link(name, "", "", "")
            if SCALE_KEY in names:
                link = link._replace(scale=names[SCALE_KEY], second_scale="")
            zero_point = names.get(ZERO_POINT_KEY, link.zero_point)
            if name and (SCALE_KEY in names or ZERO_POINT_KEY in names):
                self._links[name] = link._replace(zero_point=zero_point, source="annotation")

    def _spread(self, moves: list[Node]) -> None:
        """Carry what is known through the nodes that only move elements: downwards, then upwards."""
        edges = [
            (node, name) for node in moves for name in node.outputs[: None if node.is_op("Split") else 1]
        ]
        for node, output in edges:
            self._carry(node, node.input(), output, forwards=True)
        for node, output in reversed(edges):
            self._carry(node, output, node.input(), forwards=False)

    def _carry(self, node: Node, source: str, target: str, *, forwards: bool) -> None:
        link = self._links.get(source)
        if link is None or not target or link.packing or self._is_yet_to_be_quantized(link):
            return
        if has_many(self._scope, link.scale) or has_many(self._scope, link.zero_point):
            axis = None if link.block_size else _moved_axis(node, link.axis, forwards)
            if axis is None:
                return
            link = link._replace(axis=axis)
        self.add_all([link._replace(name=target)])

    def _is_yet_to_be_quantized(self, link: Link) -> bool:
        return link.source == "annotation" and is_plain_float(self._scope[link.name].dtype)


def _moved_axis(node: Node, axis: int | None, forwards: bool) -> int | None:
    """Where an axis is on the other side of a node, if it is still whole there."""
    before, after = operand(node).dims, result(node).dims
    if axis is None or not before or not after:
        return None
    # For each axis of the output, that of the input.
    origins: list[int | None] = []
    match node.op_type:
        case "Identity":
            origins += range(len(before))
        case "Transpose":
            origins += node.get("perm", ()) or reversed(range(len(before)))
        case "Gather":
            gathered = node.get("axis", 0) % len(before)
            indices = [None] * (len(after) - len(before) + 1)
            origins += [*range(gathered), *indices, *range(gathered + 1, len(before))]
    if forwards:
        return origins.index(axis % len(before)) if axis % len(before) in origins else None
    return origins[axis % len(after)] if len(origins) == len(after) else None


def _rescaled(
    scope: TypedScope, operands: list[Link], factors: list[str], known: Mapping[str, Link]
) -> list[Link]:
    """Give the two operands of an integer product their scales, where the graph leaves no doubt."""
    if len(operands) != 2 or len(factors) != 2:
        return operands
    stated = [origin(scope, known[link.name].scale) if link.name in known else "" for link in operands]

    def is_computed(name: str) -> bool:
        return (producer := scope.producer(name)) is not None and not producer.is_op("Constant")

    def fit(order: list[str]) -> tuple[int, ...]:
        """Compared from the left: what is stated elsewhere, then constancy, then the shapes."""
        pairs = zip(operands, order, strict=True)
        return (
            sum(scale == factor for scale, factor in zip(stated, order, strict=True)),
            sum(is_computed(link.name) == is_computed(factor) for link, factor in pairs),
            has_many(scope, order[1]),
        )

    order = max(factors, factors[::-1], key=fit)
    if any(scale and scale != factor for scale, factor in zip(stated, order, strict=True)):
        return operands
    return [link._replace(scale=factor) for link, factor in zip(operands, order, strict=True)]


def _factors(scope: Scope, scale: str) -> list[str]:
    product = _made_by(scope, origin(scope, scale), "Mul")
    return [origin(scope, name) for name in (product.inputs if product else [scale]) if name]


def origin(scope: Scope, name: str) -> str:
    """A value as it was before it was cast, or shaped to broadcast."""
    for _ in range(_MAX_STEPS):
        if (node := _made_by(scope, name, *_RESHAPING)) is None:
            break
        name = node.input()
    return name


def _made_by(scope: Scope, name: str, *op_types: str) -> Node | None:
    node = scope.producer(name)
    return node if node and node.is_op(*op_types) else None


# Weights that are dequantized only after their rows are gathered, or by plain arithmetic


class _Table(NamedTuple):
    """The stored tensor behind a value."""

    name: str
    shape: tuple[int, ...]
    dtype: int
    indices: str
    """What selects the value's rows from it. Empty if the value has all of it."""


def _table_behind(scope: Scope, name: str) -> _Table | None:
    name, indices = origin(scope, name), ""
    if (gather := _made_by(scope, name, "Gather")) and gather.get("axis", 0) == 0:
        name, indices = gather.input(0), origin(scope, gather.input(1))
        for op_type in ("Unsqueeze", "Cast"):
            if prepared := _made_by(scope, name, op_type):
                name = prepared.input()
    stored = stored_tensor(scope, name)
    return None if stored is None else _Table(name, tuple(stored.dims), values_of(stored).data_type, indices)


def is_narrow(dtype: int) -> bool:
    """Whether a type is one that weights are quantized to."""
    element = DTYPES.get(dtype)
    return element is not None and element.kind in ("int", "uint", "float") and element.bits <= 8


def _tables(scope: Scope, codes: str, scale: str, zero_point: str) -> tuple[_Table, _Table, str] | None:
    """The stored codes and scales, and the name of the stored zero points, if they belong together."""
    table = _table_behind(scope, codes)
    if table is None or not is_narrow(table.dtype):
        return None
    scales, zeros = _table_behind(scope, scale), _table_behind(scope, zero_point)
    if scales is None or not is_plain_float(scales.dtype) or scales.indices not in ("", table.indices):
        return None
    if not zero_point:
        return table, scales, ""
    if zeros and (
        math.prod(zeros.shape) == 1 or (zeros.shape, zeros.indices) == (scales.shape, scales.indices)
    ):
        return table, scales, zeros.name
    return None


def _gathered_table(scope: TypedScope, node: Node) -> Iterator[Link]:
    """`DequantizeLinear(Gather(table, i), Gather(scales, i))`"""
    found = _tables(scope, node.input(0), node.input(1), node.input(2))
    if found is None or not found[1].indices:
        return
    table, scales, zero_point = found
    link = Link(table.name, scales.name, zero_point, node.op_type)
    axis, block_size, rank = node.get("axis", 1), node.get("block_size", 0), len(operand(node).dims or ())
    if block_size and axis in (-1, rank - 1) and len(table.shape) == len(scales.shape):
        yield link._replace(axis=-1, block_size=block_size)
    elif axis in (0, -rank) and not block_size:
        yield from _in_runs(link, table, scales)


def _transposed_table(scope: TypedScope, node: Node) -> Iterator[Link]:
    """`DequantizeLinear(Transpose(codes), Transpose(scales))`"""
    turns = [turn for name in node.inputs if (turn := _made_by(scope, name, "Transpose"))]
    if len(turns) < max(2, len(node.inputs)) or not all(stored_tensor(scope, t.input()) for t in turns):
        return
    block_size = node.get("block_size", 0)
    orders = {tuple(turn.get("perm", ())) for turn in turns}
    axis = _moved_axis(turns[0], node.get("axis", 1), forwards=False)
    if axis is not None and (len(orders) == 1 or not block_size):
        codes, scale, zero_point, *_ = *(turn.input() for turn in turns), ""
        yield Link(codes, scale, zero_point, node.op_type)._replace(axis=axis, block_size=block_size)


def _scaled_by_hand(scope: TypedScope, node: Node) -> Iterator[Link]:
    """`Mul(Cast(codes), scale)`, with or without a `Sub` of zero points and a `Gather` of rows."""
    _, scaling = _patterns()
    for match in scaling.matches(node):
        if (found := _tables(scope, match["codes"], match["scale"], match.get("zero_point", ""))) is None:
            continue
        table, scales, zero_point = found
        link = Link(table.name, scales.name, zero_point, node.op_type)
        whole, part = result(node).dims or (), scope[match["scale"]].dims or ()
        part = (1,) * (len(whole) - len(part)) + part
        varying = [axis - len(part) for axis, size in enumerate(part) if size != 1]
        if math.prod(scales.shape) == 1:
            yield link
        elif scales.indices == table.indices and _leads(part, whole):
            yield from _in_runs(link, table, scales)
        elif len(varying) == 1 and not scales.indices:
            (axis,) = varying
            if whole[axis:] == table.shape[bool(table.indices) :][axis:]:
                yield link._replace(axis=axis)


def _leads(part: Shape, whole: Shape) -> bool:
    """Whether `part` is the first sizes of `whole`, and then ones."""
    shared = len(list(takewhile(bool, map(eq, part, whole))))
    return len(part) == len(whole) > 0 and all(size == 1 for size in part[shared:])


def _in_runs(link: Link, table: _Table, scales: _Table) -> Iterator[Link]:
    """The layout in which each scale serves the next so many codes, however they are reshaped."""
    run, spare = divmod(math.prod(table.shape), math.prod(scales.shape) or 1)
    if spare or run <= 0 or not table.shape:
        return
    if run == math.prod(table.shape[1:]):
        yield link._replace(axis=0)
    elif table.shape[-1] % run == 0:
        yield link._replace(axis=-1, block_size=run)
