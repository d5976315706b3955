"""The multiply-accumulates and the memory of whole scopes, through branches, loops and function calls."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce

from onnxkit._graph import Node, canonical_domain
from onnxkit._operators import schema_history
from onnxkit._reports.cost.formulas import FORMULAS
from onnxkit._reports.subject import operand
from onnxkit._shapes import (
    UNKNOWN,
    Dim,
    TypedScope,
    Undetermined,
    Value,
    evaluate,
    has_rule,
    maximum,
    product,
    substitute,
    total,
)
from onnxkit._tensors import DTYPES
from onnxkit._wire import rows
from onnxkit.errors import InferenceError

# Known operators that multiply matrices, whether or not there is a formula for them.
_COSTLY = re.compile(r"MatMul|Gemm|Conv(?!ert)|Attention|LSTM|MoE|Proj$|DeltaNet|Mamba|LowRank|SVM|Gradient")


@dataclass(frozen=True)
class Uncounted:
    """A node whose cost is missing from the total."""

    path: str
    node: str
    op_type: str
    reason: str


@dataclass
class ScopeMacs:
    nodes: dict[int, Dim] = field(default_factory=dict)
    """By index, for the nodes that have any. A node's subgraphs and its function are included."""
    uncounted: dict[int, list[Uncounted]] = field(default_factory=dict)
    """What is missing from each node's figure."""

    @property
    def total(self) -> Dim:
        return total(self.nodes.values())

    def all_uncounted(self) -> list[Uncounted]:
        return list(dict.fromkeys(entry for entries in self.uncounted.values() for entry in entries))


@lru_cache(maxsize=1024)
def is_free(op_type: str, domain: str) -> bool:
    """Whether an operator is known, and multiplies no matrices."""
    domain = canonical_domain(domain)
    known = schema_history(op_type, domain) or has_rule(op_type, domain)
    return bool(known) and (op_type, domain) not in FORMULAS and not _COSTLY.search(op_type)


class MacCounter:
    """Counts the scopes of one analysis, each once. `sizes` are put in the place of symbols."""

    def __init__(self, sizes: Mapping[str, int] | None = None) -> None:
        self._sizes = sizes or {}
        self._counted: dict[TypedScope, ScopeMacs] = {}

    def count(self, scope: TypedScope) -> ScopeMacs:
        """The cost of one run of a scope."""
        if scope not in self._counted:
            result = self._counted[scope] = ScopeMacs()
            for index, (op_type, domain) in enumerate(rows(scope.body.node, "op_type", "domain")):
                if index in scope.children or not is_free(op_type, domain):
                    self._add_node(result, scope, index)
        return self._counted[scope]

    def _add_node(self, result: ScopeMacs, scope: TypedScope, index: int) -> None:
        node = scope.node(index)
        op_type, domain = node.op_type, node.domain
        inner: list[ScopeMacs] = []
        macs: Dim = UNKNOWN
        reason = "a shape is unknown"
        if index in scope.calls:
            inner = [self.count(scope.calls[index])]
            macs = inner[0].total
        elif formula := FORMULAS.get((op_type, domain)):
            try:
                macs = formula(node)
            except (Undetermined, InferenceError, LookupError, ValueError, ArithmeticError):
                macs = UNKNOWN
        elif index in scope.children and is_free(op_type, domain):
            bodies = [body for body in scope.children[index].values() if not body.is_dead]
            inner = [self.count(body) for body in bodies]
            dearest = reduce(maximum, [body.total for body in inner]) if inner else 0
            macs = dearest and dearest * _trips(node, bodies[0])
            reason = "the number of trips is unknown"
        else:
            reason = "the operator has no formula"

        missing = [entry for body in inner for entry in body.all_uncounted()]
        macs = substitute(macs, self._sizes)
        if macs is UNKNOWN:
            missing.append(Uncounted(str(node.place), node.label, op_type, reason))
        elif macs != 0:
            result.nodes[index] = macs
        if missing:
            result.uncounted[index] = missing


def _trips(node: Node, body: TypedScope) -> Dim:
    """How often a node runs its subgraph."""
    match node.op_type:
        case "If":
            return 1
        case "Loop":
            runs_on = operand(node, 1).item == 1 and body.results and body.results[0].item == 1
            limit = operand(node, 0).item if runs_on or not node.input(1) else UNKNOWN
            return max(limit, 0) if isinstance(limit, int) else limit
        case "Scan":
            return _scan_steps(node, body)
        case "SequenceMap":
            return operand(node, 0).length
    return UNKNOWN


def _scan_steps(node: Node, body: TypedScope) -> Dim:
    scanned = operand(node, len(node.inputs) - 1).dims if node.inputs else None
    if scanned is None:
        return UNKNOWN
    # At opset 8 a Scan has one more input than its body, the lengths, and runs over a batch.
    if len(node.inputs) > len(body.body.input):
        return scanned[0] * scanned[1] if len(scanned) > 1 and not node.input(0) else UNKNOWN
    axis = (node.get("scan_input_axes", ()) or [0])[-1]
    return scanned[axis] if axis in range(-len(scanned), len(scanned)) else UNKNOWN


class MemoryMeter:
    """The most memory that activations take at once, when the nodes run in the order of the file.

    An activation is an input, or a value that depends on one. It lives from its node to its last reader,
    and no operator works in place.
    """

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._bytes: dict[Value, int | None] = {}
        self._inner_peaks: dict[TypedScope, int] = {}
        self.unsized: list[str] = []
        """The activations that were met and have no known size."""

    def peak(self, graph: TypedScope) -> int:
        fed = graph.inputs.keys() - graph.initializers.keys()
        return self._walk(graph, {name: self._measure(name, graph[name]) for name in fed}, set())

    def _inner_peak(self, scope: TypedScope) -> int:
        """What a subgraph or function needs beyond the inputs and outputs of its node."""
        if scope not in self._inner_peaks:
            self._inner_peaks[scope] = self._walk(scope, {}, set(scope.outputs))
        return self._inner_peaks[scope]

    def _walk(self, scope: TypedScope, live: dict[str, int], counted_outside: set[str]) -> int:
        flow, values = scope.flow, scope.values
        last_read = {name: index for index, names in enumerate(flow.reads) for name in names}
        last_read.update(dict.fromkeys(scope.outputs, len(flow.reads)))
        fixed = {"", *scope.stored()}
        peak = held = sum(live.values())
        held -= sum(live.pop(name) for name in live.keys() - last_read.keys())
        for index, (reads, outputs) in enumerate(zip(flow.reads, flow.outputs, strict=True)):
            if reads and fixed.issuperset(reads):
                fixed.update(outputs)
            for name in outputs:
                if name not in fixed and name not in counted_outside:
                    live[name] = size = self._measure(name, values[name])
                    held += size
            holds_scopes = index in scope.children or index in scope.calls
            peak = max(peak, held + self._scratch(scope, index) if holds_scopes else held)
            for name in reads + outputs:
                if last_read.get(name, index) == index:
                    held -= live.pop(name, 0)
        return peak

    def _scratch(self, scope: TypedScope, index: int) -> int:
        inner = [scope.calls[index]] if index in scope.calls else scope.children[index].values()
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
