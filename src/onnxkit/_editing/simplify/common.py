"""The questions that rules of several families ask."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from onnxkit._proto import TensorProto
from onnxkit._rewriting import SMALL, Block, EditableNode, Tensor, Workspace
from onnxkit._shapes import UNKNOWN, Dim
from onnxkit._tensors import Array, np

RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
"""The operators that keep the elements and their order."""
BROADCASTING = (
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Sum", "Min", "Max", "Where"),
    *("And", "Or", "Xor", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"),
)
FULL_BROADCASTING = 8
"""Before this opset, some of them broadcast by attributes, or not at all."""
END = 2**63 - 1

_PASSING = frozenset(
    {*RESHAPING, *BROADCASTING, "Neg", "Abs", "Sqrt", "Cast", "Identity", "Concat", "Expand"}
)
_FURTHEST = 64

_Entry = TypeVar("_Entry")


class Table(Generic[_Entry]):
    """What a sweep has seen so far, by scope. A subgraph finds what the graphs around it have."""

    def __init__(self) -> None:
        self._entries: dict[tuple[Workspace, Hashable], _Entry] = {}

    def put(self, scope: Workspace, key: Hashable, entry: _Entry) -> None:
        self._entries[scope, key] = entry

    def candidates(self, scope: Workspace, key: Hashable) -> list[_Entry]:
        if scope.parent is None:
            entry = self._entries.get((scope, key))
            return [] if entry is None else [entry]
        return [self._entries[outer, key] for outer in scope.outward() if (outer, key) in self._entries]


def is_at_hand(node: EditableNode, owner: Workspace, name: str) -> bool:
    """Whether a value of some scope still exists, comes before the node, and is not hidden from it."""
    if node.scope.owner(name) is not owner or not owner.defines(name):
        return False
    source = owner.producer(name)
    return source is None or source.rank < owner.holder_of(node).rank


def simplest(node: EditableNode, dims: Iterable[Dim]) -> tuple[Dim, ...]:
    """Sizes in the form that all which is known so far gives them."""
    simplify = node.scope.block.types.inference.facts.simplify
    return tuple(dim if type(dim) is int else simplify(dim) for dim in dims)


def same_shape(node: EditableNode, first: Sequence[Dim] | None, second: Sequence[Dim] | None) -> bool:
    if first is None or second is None or len(first) != len(second) or UNKNOWN in first:
        return False
    return first == second or simplest(node, first) == simplest(node, second)


def keeps_shape(node: EditableNode, position: int = 0) -> bool:
    """Whether the output has the shape of an input."""
    return same_shape(node, node.value(position).dims, node.result().dims)


def is_positive(node: EditableNode, dim: Dim) -> bool:
    return dim is not UNKNOWN and node.scope.block.types.inference.facts.at_most(1, dim)


def listed_ints(node: EditableNode, name: str, position: int) -> tuple[int, ...] | None:
    """Numbers that are an attribute in old opsets, and an input in new ones. None if they are left out."""
    numbers: tuple[int, ...] | None = node.value(position).ints if node.input(position) else node[name]
    return numbers


def ints(numbers: Iterable[int]) -> Array:
    return np.array(list(numbers), np.int64)


def is_filled_with(tensor: Tensor | None, number: float) -> bool:
    if tensor is None or tensor.dtype == TensorProto.STRING or not tensor.size or tensor.is_lazy:
        return False
    array = tensor.array
    return bool(array.flat[0] == number and (array == number).all())


def onward_reads(node: EditableNode) -> Iterator[tuple[EditableNode, str]]:
    """The nodes that the output reaches through a little arithmetic, each with the input by which."""
    found = [node]
    for source in found:
        for reader in source.readers():
            yield reader, source.output()
            if reader.op_type in _PASSING and len(found) < _FURTHEST and reader not in found:
                found.append(reader)


def followed_by(node: EditableNode, numbers: Array, scale: Tensor, bias: Tensor | None) -> list[Array]:
    """A norm's scale and bias that take in a Mul or an Add. Empty if their type cannot hold them."""
    try:
        with np.errstate(all="raise"):
            if node.op_type == "Mul":
                weights = [scale.array * numbers, *([bias.array * numbers] if bias else [])]
            else:
                weights = [scale.array, (bias.array if bias else np.zeros_like(scale.array)) + numbers]
    except FloatingPointError:
        return []
    return weights if all(np.isfinite(array).all() for array in weights) else []


def is_affordable(node: EditableNode, size: int, freed: float) -> bool:
    """Whether `size` bytes of constants may take the place of `freed`."""
    return size - freed <= 256 or size - freed <= node.scope.block.once_a_sweep(_allowance)


def freed_bytes(node: EditableNode, position: int) -> int:
    """The size of a constant input, if it goes with the node."""
    name, tensor = node.input(position), node.constant(position)
    owner = node.scope.owner(name)
    is_sole = owner is not None and len(owner.readers(name)) == 1 and not owner.is_kept(name)
    return tensor.nbytes if tensor and is_sole else 0


def _allowance(block: Block) -> int:
    """If every node took this much, the model would grow by a quarter."""
    nodes = sum(1 for scope in block.scopes() for _ in scope.nodes())
    return min(1 << 20, (block.model.ByteSize() + 16 * SMALL) // (4 * nodes))
