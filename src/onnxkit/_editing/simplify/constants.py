"""What is known before the model runs is stored, and what is stored or computed twice is so once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import reduce
from zlib import crc32

from onnxkit._editing.simplify.common import Table, freed_bytes, is_affordable, is_at_hand, onward_reads
from onnxkit._graph import Stored
from onnxkit._operators import RANDOM_OPERATORS
from onnxkit._proto import TensorProto
from onnxkit._rewriting import (
    SMALL,
    Block,
    EditableNode,
    Replacement,
    Tensor,
    Workspace,
    can_evaluate,
    evaluate,
    fixed_shape,
    is_rounded,
    op,
    rule,
)
from onnxkit._tensors import DTYPES, byte_chunks, count_of, np

# A difference in the last bit becomes one of a whole step.
_STEPS = frozenset({"Floor", "Ceil", "Round", "Sign", "Cast", "Mod", "Range", "Resize", "ArgMax", "ArgMin"})
_STEPS |= {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"}
# Runtimes find a quantized layer by the nodes around it, and some want each layer to have its own.
_QUANTIZING = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
_NEVER_MERGED = frozenset({*RANDOM_OPERATORS, *_QUANTIZING, "Dropout", "Constant", "Identity"})
_UNORDERED = frozenset({"Add", "Mul", "And", "Or", "Xor", "Equal"})
_LARGEST_LAZY = 16 * SMALL


@rule(op.Constant)
def store_constants(node: EditableNode) -> Replacement:
    """Constant nodes become initializers."""
    scope, name = node.scope, node.output()
    if (tensor := scope.tensor(name)) is None or scope.is_output(name):
        return None
    stored = stored_as(node, tensor)
    return stored if scope.takes_initializers or (isinstance(stored, str) and stored != name) else None


@rule(op())
def fold_constants(node: EditableNode) -> Replacement:
    """A node whose result is known becomes a constant, unless that makes the file much larger."""
    if node.domain or node.op_type == "Constant" or not node.output():
        return None
    result = node.result()
    if not node.scope.can_store(result.dtype, node.output()):
        return None
    if result.dtype in (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL) and result.kind == "tensor":
        # Inference follows whole numbers, so it knows a fixed size even of a tensor that is not constant.
        numbers, shape = result.constant, fixed_shape(result)
        if numbers is not None and shape is not None and len(node.outputs) == 1 and not node.graphs:
            return stored_as(node, Tensor(np.array(numbers, DTYPES[result.dtype].dtype).reshape(shape)))
    if not _has_constant_inputs(node):
        return None
    counts = [count_of(fixed_shape(node.result(position)) or (), "") for position in range(len(node.outputs))]
    size = sum(map(DTYPES[result.dtype].byte_size, counts)) if result.dtype else 0
    inputs = list(map(node.constant, range(len(node.inputs))))
    if result.dtype == TensorProto.STRING and counts[0] > sum(tensor.size for tensor in inputs if tensor):
        return None
    if not is_affordable(node, size, _share_of_inputs(node)):
        return None
    tensors = evaluate(node, inputs)
    if tensors is None:
        return None
    if is_rounded(node, tensors) and any(reader.op_type in _STEPS for reader, _ in onward_reads(node)):
        return None
    return stored_as(node, tensors[0]) if len(tensors) == 1 else list(tensors)


def _has_constant_inputs(node: EditableNode) -> bool:
    tensor = node.scope.tensor
    return can_evaluate(node) and all(tensor(name) is not None for name in node.inputs if name)


def _share_of_inputs(node: EditableNode) -> float:
    """The bytes that go with the node. Readers that all take a part of one weight free it together."""
    share = 0.0
    for name, position in {name: position for position, name in enumerate(node.inputs) if name}.items():
        owner, tensor = node.scope.owner(name), node.constant(position)
        assert owner is not None and tensor is not None
        if freed := freed_bytes(node, position):
            share += freed
        elif tensor.size > SMALL and not owner.is_kept(name) and len(readers := owner.readers(name)) < 100:
            share += tensor.nbytes / len(readers) * all(map(_has_constant_inputs, readers))
    return share


@rule(op())
def merge_constants(node: EditableNode) -> None:
    """Constants with the same contents become one."""
    scope, store = node.scope, node.scope.block.once_a_sweep(_Store)
    for name in node.inputs:
        if (scope, name) not in store.seen and (tensor := scope.tensor(name)) is not None:
            store.seen.add((scope, name))
            owner = scope.owner(name)
            assert owner is not None
            twin = store.find(owner, name, tensor)
            if twin and not owner.is_kept(name) and not _is_described(owner.initializers.get(name)):
                owner.redirect(name, twin)


def _is_described(stored: Stored | None) -> bool:
    return isinstance(stored, TensorProto) and bool(stored.doc_string or stored.metadata_props)


def stored_as(node: EditableNode, tensor: Tensor) -> str | Tensor:
    """The name of a constant that has these contents, or else the tensor, to be the node's output."""
    return node.scope.block.once_a_sweep(_Store).find(node.scope, node.output(), tensor) or tensor


class _Store:
    """The constants by their contents."""

    def __init__(self, block: Block) -> None:
        self.seen: set[tuple[Workspace, str]] = set()
        self._names: Table[tuple[Workspace, str, Tensor]] = Table()

    def find(self, scope: Workspace, name: str, tensor: Tensor) -> str | None:
        """Another name that has the same contents. If there is none, this one is remembered."""
        if tensor.dtype == TensorProto.STRING or (tensor.is_lazy and tensor.size > _LARGEST_LAZY):
            return None
        for key in _keys(tensor):
            known = [
                (other, held)
                for owner, other, held in self._names.candidates(scope, key)
                if scope.owner(other) is owner and owner.tensor(other) is not None
            ]
            if not known:
                break
            for other, held in known:
                if other == name or tensor.size <= SMALL or _have_same_bytes(tensor, held):
                    return None if other == name else other
        self._names.put(scope, key, (scope, name, tensor))
        return None


def _keys(tensor: Tensor) -> Iterator[Hashable]:
    """A weight is read whole only if another one looks the same, as masks and pruned weights do."""
    yield (fingerprint := tensor.fingerprint)
    yield fingerprint, reduce(lambda total, chunk: crc32(chunk, total), byte_chunks(tensor.to_proto()), 0)


def _have_same_bytes(first: Tensor, second: Tensor) -> bool:
    chunks = zip(byte_chunks(first.to_proto()), byte_chunks(second.to_proto()), strict=True)
    return all(bytes(left) == bytes(right) for left, right in chunks)


@rule(op())
def merge_duplicates(node: EditableNode) -> Replacement:
    """Nodes that do the same to the same inputs become one."""
    schema = node.schema
    if node.op_type in _NEVER_MERGED or node.graphs or not (schema and schema.standard):
        return None
    scope, table = node.scope, node.scope.block.once_a_sweep(_calls)
    key = _call_key(node)
    for twin in table.candidates(scope, key):
        if twin is not node and twin.is_alive and _call_key(twin) == key and not twin.is_pinned:
            same_inputs = twin.scope is scope or all(
                scope.owner(x) is twin.scope.owner(x) for x in node.inputs
            )
            if same_inputs and all(is_at_hand(node, twin.scope, name) for name in twin.outputs if name):
                return twin.outputs
    table.put(scope, key, node)
    return None


def _calls(block: Block) -> Table[EditableNode]:
    return Table()


def _call_key(node: EditableNode) -> Hashable:
    inputs = frozenset(node.inputs) if node.op_type in _UNORDERED and node.opset >= 7 else node.inputs
    attributes = frozenset(attribute.SerializeToString() for attribute in node.proto.attribute)
    return node.op_type, node.domain, inputs, attributes, tuple(map(bool, node.outputs))
