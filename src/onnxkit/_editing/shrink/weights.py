"""The float constants of a model, each with the layers that use it or the reason why it stays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from onnxkit._editing.shrink.choice import (
    ALREADY_QUANTIZED,
    ASKED,
    TOO_SMALL,
    Extents,
    Key,
    Selection,
    float_constants,
    is_quantizer,
    is_weight,
)
from onnxkit._editing.shrink.numbers import FLOATS
from onnxkit._graph import Unresolved
from onnxkit._rewriting import Block, EditableNode, Tensor, Workspace
from onnxkit._tensors import DTYPES, np, sample_elements
from onnxkit._wording import printable, quoted
from onnxkit.errors import EditError

LAYERS = ("MatMul", "Gemm", "Conv", "ConvTranspose")
MASK = 1e4
"""A number that is this large is no weight: it hides a score, or stretches a signal."""

_SHORTEST_RUN = 4  # A scale takes as much room as four codes.
_FEWEST_ELEMENTS = 64
_NEGLIGIBLE = 1e-4  # of all weights. Such a table may well be added to every token.


class Axes(NamedTuple):
    """What a layer does along the axes of its weight."""

    channels: int
    """Each place on it gives one of the results."""
    summed: int
    """The layer sums along it, or it is the length of an embedding."""


class Use(NamedTuple):
    """An input that reads a weight, past the Transpose, Identity and Cast nodes in front of it."""

    node: EditableNode
    position: int
    order: tuple[int, ...]
    """For each axis that the node sees, that of the stored tensor."""
    dtype: int
    axes: Axes | None
    """Those of the stored tensor. None if the node reads only the shape."""

    @property
    def is_lookup(self) -> bool:
        return self.node.is_op("Gather")


@dataclass
class Weight:
    scope: Workspace
    name: str
    tensor: Tensor
    key: Key
    uses: list[Use] = field(default_factory=list)
    reason: str = ""
    """Why it cannot be quantized."""
    is_asked: bool = False
    """Whether the user wants it left alone."""

    @property
    def main_use(self) -> Use:
        """The one that decides how it is stored. A lookup needs its rows, and a layer can make do."""
        return min((use for use in self.uses if use.axes), key=lambda use: not use.is_lookup)

    @property
    def axes(self) -> Axes:
        assert self.main_use.axes
        return self.main_use.axes

    @property
    def is_a_layers(self) -> bool:
        return any(use.axes for use in self.uses)


def find_weights(block: Block, selection: Selection) -> list[Weight]:
    """Every float constant of more than one element that something reads."""
    found = []
    for scope in block.scopes():
        for name, tensor in float_constants(scope):
            if tensor.size > 1 and scope.is_needed(name):
                weight = Weight(scope, name, tensor, (scope.path, name))
                search = _Search(block, selection, weight)
                weight.uses += search.uses(scope, name, tuple(range(tensor.rank)), tensor.dtype)
                found.append(weight)
    total = sum(weight.tensor.size for weight in found)
    for weight in found:
        weight.reason = ASKED if weight.is_asked else weight.reason or _unfit(weight, total)
    return found


def require_finite(weights: list[Weight], extents: Extents) -> None:
    """Infinity is refused only in the operands of layers, since masks are made of it."""
    for weight in weights:
        if weight.is_asked:
            continue
        extent = extents.of(weight.scope, weight.name, weight.tensor)
        if extent.has_nan or (extent.has_infinity and _is_operand(weight)):
            where = "" if weight.scope.is_main else f" in {weight.scope.path}"
            reader = next(iter(weight.scope.readers(weight.name)), None)
            cure = f" Repair it, or leave it as it is with --keep {quoted(reader.label)}." if reader else ""
            fault = "NaN" if extent.has_nan else "infinity"
            raise EditError(f"The weight {quoted(weight.name)}{where} holds {fault}.{cure}")


def _is_operand(weight: Weight) -> bool:
    return weight.is_a_layers or any(node.is_op(*LAYERS) for node in weight.scope.readers(weight.name))


class _Search:
    """Follows one weight to its uses, and notes on it what stands in the way."""

    def __init__(self, block: Block, selection: Selection, weight: Weight) -> None:
        self._block, self._selection, self._weight = block, selection, weight

    def uses(self, scope: Workspace, name: str, order: tuple[int, ...], dtype: int) -> Iterator[Use]:
        pending = [(scope, name, order, dtype)]
        while pending:
            scope, name, order, dtype = pending.pop()
            if scope.is_kept(name):
                self._object("an output, or named by an annotation")
            for node in scope.readers(name):
                self._weight.is_asked |= node in self._selection
                if node.is_pinned and not is_quantizer(node):
                    self._object("read by a node that is sharded or annotated")
                try:
                    if seen := _passed_on(node, order, dtype):
                        pending.append((node.scope, node.output(), *seen))
                    else:
                        places = [position for position, other in enumerate(node.inputs) if other == name]
                        yield from (
                            Use(node, i, order, dtype, self._axes(node, i, order, dtype)) for i in places
                        )
                except Unresolved:
                    self._object("read by a node whose attributes depend on the call")

    def _axes(self, node: EditableNode, position: int, order: tuple[int, ...], dtype: int) -> Axes | None:
        if function := self._block.functions.get(node.callee):
            inner = self.uses(self._block.top(function), function.input[position], order, dtype)
            return next(filter(None, [use.axes for use in inner]), None)
        if _is_quantized(node):
            self._object(ALREADY_QUANTIZED)
        elif axes := _layer_axes(node, position, len(order)):
            return Axes(order[axes.channels], order[axes.summed])
        elif not node.is_op("Shape", "Size"):
            is_matrix = sum(size > 1 for size in self._weight.tensor.shape) > 1
            self._object(f"read by {printable(node.op_type)}" if is_matrix else "a bias, or another vector")
        return None

    def _object(self, reason: str) -> None:
        self._weight.reason = self._weight.reason or reason


def _passed_on(node: EditableNode, order: tuple[int, ...], dtype: int) -> tuple[tuple[int, ...], int] | None:
    """The order of the axes and the type after a node that only hands a weight on."""
    if node.is_op("Identity"):
        return order, dtype
    if node.is_op("Cast") and node["to"] in FLOATS:
        return order, node["to"]
    if node.is_op("Transpose") and sorted(perm := node["perm"] or range(len(order))[::-1]) == sorted(order):
        return tuple(order[axis] for axis in perm), dtype
    return None


def _layer_axes(node: EditableNode, position: int, rank: int) -> Axes | None:
    match node.op_type if rank > 1 and not node.domain else "", position:
        case "MatMul", 0:
            return Axes(-2, -1)
        case "MatMul", 1:
            return Axes(-1, -2)
        case "Gemm", 0:
            return Axes(1, 0) if node["transA"] else Axes(0, 1)
        case "Gemm", 1:
            return Axes(0, 1) if node["transB"] else Axes(1, 0)
        case "Conv", 1:
            return Axes(0, 1)
        case "ConvTranspose", 1:
            return Axes(1, 0)
        case "Gather", 0 if rank == 2 and node["axis"] in (0, -2):
            return Axes(0, 1)
    return None


def _is_quantized(node: EditableNode) -> bool:
    """Whether a node takes its constant as a scale, or rounds it to codes."""
    if is_quantizer(node) or (node.is_op("Gather") and any(map(is_quantizer, node.readers()))):
        return True
    return any(map(scales_codes, node.readers() if node.is_op("Gather") else [node]))


def scales_codes(node: EditableNode) -> bool:
    """Whether a node is the Mul of `Mul(Cast(codes), scales)`, with or without a lookup of rows."""
    for cast in filter(None, map(node.source, (0, 1))) if node.is_op("Mul") else ():
        lookup = cast.source()
        codes = (lookup if lookup and lookup.is_op("Gather") else cast).constant()
        if cast.is_op("Cast") and codes and DTYPES[codes.dtype].bits <= 8 and is_weight(codes.shape):
            return DTYPES[codes.dtype].kind != "bool"
    return False


def _unfit(weight: Weight, total: int) -> str:
    tensor = weight.tensor
    if not weight.is_a_layers:
        return "read by no layer"
    if len({use.dtype for use in weight.uses}) > 1:
        return "read in several types"
    if tensor.size < max(_FEWEST_ELEMENTS, _SHORTEST_RUN * tensor.shape[weight.axes.channels]):
        return TOO_SMALL
    if weight.main_use.is_lookup and tensor.size < _NEGLIGIBLE * total:
        return TOO_SMALL
    if weight.main_use.is_lookup and _is_exact_table(tensor):
        return "a table of whole numbers, masks or sines"
    return ""


def _is_exact_table(tensor: Tensor) -> bool:
    """Not every table that is looked up is an embedding. The sines of positions start with 0 and 1."""
    with np.errstate(all="ignore"):
        sample = sample_elements(tensor.to_proto()).astype(np.float32)
        largest = np.abs(sample).max()
        if largest >= MASK or (largest > 0 and np.array_equal(sample, np.round(sample))):
            return True
    return bool(0.999 <= largest <= 1 and np.isin(sample[: min(tensor.shape)], (0, 1)).all())
