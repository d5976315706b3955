"""The most memory that activations take at once, when the nodes run in the order of the file.

An activation is an input, or a value that depends on one. It lives from its node to its last reader,
and no operator works in place.
"""

from collections.abc import Mapping

from onnxkit._graph import Dataflow, initializer_names, input_names, output_names
from onnxkit._reports.stored import constants
from onnxkit._shapes import TypedScope, Value, evaluate, product
from onnxkit._tensors import DTYPES


class MemoryMeter:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._bytes: dict[Value, int | None] = {}
        self._inner_peaks: dict[TypedScope, int] = {}
        self.unsized: list[str] = []
        """The activations that were met and have no known size."""

    def peak(self, graph: TypedScope) -> int:
        fed = set(input_names(graph.body)) - set(initializer_names(graph.body))
        return self._walk(graph, {name: self._measure(name, graph[name]) for name in fed}, set())

    def _inner_peak(self, scope: TypedScope) -> int:
        """What a subgraph or function needs beyond the inputs and outputs of its node."""
        if scope not in self._inner_peaks:
            self._inner_peaks[scope] = self._walk(scope, {}, set(output_names(scope.body)))
        return self._inner_peaks[scope]

    def _walk(self, scope: TypedScope, live: dict[str, int], counted_outside: set[str]) -> int:
        flow, values = Dataflow(scope.body), scope.values
        last_read = {name: index for index, names in enumerate(flow.reads) for name in names}
        last_read.update(dict.fromkeys(output_names(scope.body), len(flow.reads)))
        fixed = {"", *constants(scope.body)}
        peak = held = sum(live.values())
        held -= sum(live.pop(name) for name in live.keys() - last_read.keys())
        for index, (reads, outputs) in enumerate(zip(flow.reads, flow.outputs, strict=True)):
            if reads and fixed.issuperset(reads):
                fixed.update(outputs)
            for name in outputs:
                if name not in fixed and name not in counted_outside:
                    live[name] = size = self._measure(name, values[name])
                    held += size
            holds_scopes = index in scope.subgraphs or index in scope.calls
            peak = max(peak, held + self._scratch(scope, index) if holds_scopes else held)
            for name in reads + outputs:
                if last_read.get(name, index) == index:
                    held -= live.pop(name, 0)
        return peak

    def _scratch(self, scope: TypedScope, index: int) -> int:
        inner = [scope.calls[index]] if index in scope.calls else scope.subgraphs[index].values()
        return max((self._inner_peak(body) for body in inner if not body.is_dead), default=0)

    def _measure(self, name: str, value: Value) -> int:
        try:
            size = self._bytes[value]
        except KeyError:
            size = self._bytes[value] = self._size_of(value)
        if size is None:
            self.unsized.append(name)
        return size or 0

    def _size_of(self, value: Value) -> int | None:
        if value.kind == "optional" and value.element is not None:
            return self._size_of(value.element)
        if value.kind == "sequence" and value.data is not None:
            items = [self._size_of(item) for item in value.data]
            return None if None in items else sum(filter(None, items))
        if value.kind == "sequence" and value.element is not None:
            each, length = self._size_of(value.element), evaluate(value.length, self._sizes)
            return None if each is None or length is None else each * length
        element = DTYPES.get(value.dtype)
        if value.kind != "tensor" or value.dims is None or element is None or not element.bits:
            return None
        count = evaluate(product(value.dims), self._sizes)
        return None if count is None else element.byte_size(count)
