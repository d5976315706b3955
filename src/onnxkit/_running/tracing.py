"""The inner values of a model, which runs in pieces so that they are never all in memory."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from onnxkit._builders import make_tensor_type_proto
from onnxkit._graph import Scope, stable_order
from onnxkit._proto import GraphProto, ModelProto, TensorProto, TypeProto
from onnxkit._running.runner import Runner
from onnxkit._running.session import Session, Values, type_of
from onnxkit._shapes import Value, analyze, to_type_proto
from onnxkit._tensors import DTYPES, element_type_of, np

_PIECE_BYTES = 32 << 20
_PIECE_NODES = 500
_UNKNOWN_BYTES = 256 << 10  # The least that a value counts for if its size depends on data.


class _Piece(NamedTuple):
    nodes: list[int]
    reads: list[str]
    """What it needs from outside: inputs, weights and the values of earlier pieces."""
    gives: list[str]


class Tracer:
    """Gives values that the main graph's nodes compute, by default all of them, for any number of inputs.

    Only the nodes that `names` need are run, and in an order that follows that of `names`.
    """

    def __init__(self, runner: Runner, names: Iterable[str] | None = None) -> None:
        self._runner = runner
        self._scope = Scope(runner.prepared.graph, runner.prepared)
        self._constants = {node.output(): node for node in self._scope.nodes("Constant")}
        computed = self._scope.flow.producer.keys() - self._constants.keys()
        self._wanted = dict.fromkeys(
            n for n in (runner.computed if names is None else names) if n in computed
        )
        self._pieces: list[_Piece] = []
        self._types: Mapping[str, Value] = {}

    def values(self, feeds: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """Each name with its value. Keep only what you need of them."""
        if not self._pieces:
            self._plan(feeds)
        live = dict(feeds)
        readers = Counter(name for piece in self._pieces for name in piece.reads)
        for piece in self._pieces:
            results = self._run(piece, {name: live[name] for name in piece.reads if name in live})
            readers.subtract(piece.reads)
            live = {name: value for name, value in (live | results).items() if readers[name]}
            for name in piece.gives:
                value = results.pop(name)
                if name in self._wanted:
                    yield name, value

    def _run(self, piece: _Piece, given: Values) -> Values:
        """No session is kept for the next inputs, since each holds the memory of its largest run."""
        return Session(self._cut(piece, given), self._runner.name, lend=self._runner.is_large).run(given)

    def _plan(self, feeds: Mapping[str, Any]) -> None:
        flow = self._scope.flow
        self._types = _types_for(self._runner.prepared, feeds)
        groups = list(self._groups())
        needed = set(self._wanted)
        for nodes in reversed(groups):
            made = dict.fromkeys(name for index in nodes for name in flow.outputs[index] if name)
            reads = dict.fromkeys(name for i in nodes for name in flow.reads[i] if name and name not in made)
            self._pieces.append(_Piece(nodes, list(reads), [name for name in made if name in needed]))
            needed.update(reads)
        self._pieces.reverse()

    def _groups(self) -> Iterator[list[int]]:
        flow = self._scope.flow
        sizes: dict[str, int] = {}
        group: list[int] = []
        held = 0
        for index in self._order():
            guess = max([_UNKNOWN_BYTES, *(sizes.get(name, 0) for name in flow.reads[index])])
            for name in flow.outputs[index]:
                size = _byte_size(self._types[name])
                sizes[name] = guess if size is None else size
                held += sizes[name] if name in self._wanted else 0
            group.append(index)
            if held >= _PIECE_BYTES or len(group) == _PIECE_NODES:
                yield group
                group, held = [], 0
        if group:
            yield group

    def _order(self) -> list[int]:
        flow = self._scope.flow
        needed, _ = flow.upstream(self._wanted, given=self._constants)
        nodes = list(dict.fromkeys([*(flow.producer[name] for name in self._wanted), *sorted(needed)]))
        rank = {index: position for position, index in enumerate(nodes)}
        needs = [[rank[other] for other in flow.needs[index] if other in rank] for index in nodes]
        return [nodes[position] for position in stable_order(needs)]

    def _cut(self, piece: _Piece, given: Values) -> ModelProto:
        model, scope = self._runner.prepared, self._scope
        graph = GraphProto(name="piece", output=[{"name": name} for name in piece.gives])
        for name in piece.reads:
            if name in given:
                graph.input.add(name=name, type=self._type(name, given[name]))
            elif name in self._constants:
                graph.node.append(self._constants[name].proto)
            elif isinstance(stored := scope.initializers.get(name), TensorProto):
                graph.initializer.append(stored)
            elif stored is not None:
                graph.sparse_initializer.append(stored)
        graph.node.extend(model.graph.node[index] for index in piece.nodes)
        return ModelProto(
            ir_version=model.ir_version,
            opset_import=model.opset_import,
            functions=model.functions,
            graph=graph,
        )

    def _type(self, name: str, value: Any) -> TypeProto:
        """With the rank, which some operators need. Sizes would make faults in branches not taken."""
        if name in self._scope.inputs:
            return self._runner.prepared.graph.input[self._scope.inputs[name]].type
        if (inferred := self._types[name]).kind not in ("tensor", "unknown"):
            return to_type_proto(inferred)  # An optional, a map or an empty sequence does not show its type.
        if isinstance(value, np.ndarray):
            return make_tensor_type_proto(element_type_of(value.dtype).code, [None] * value.ndim)
        return type_of(value)


def _types_for(original: ModelProto, feeds: Mapping[str, Any]) -> Mapping[str, Value]:
    model = copy.copy(original)
    for entry in model.graph.input:
        if isinstance(array := feeds.get(entry.name), np.ndarray) and entry.type.HasField("tensor_type"):
            entry.type.CopyFrom(make_tensor_type_proto(element_type_of(array.dtype).code, array.shape))
    return analyze(model, use_declared=False).graph.values


def _byte_size(value: Value) -> int | None:
    sizes = [dim for dim in value.dims or () if isinstance(dim, int)]
    if value.dims is None or len(sizes) < len(value.dims) or value.dtype not in DTYPES:
        return None
    return DTYPES[value.dtype].byte_size(math.prod(sizes))
