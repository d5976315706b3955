"""The multiply-accumulates of whole scopes, through branches, loops and function calls."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce

from onnxkit._graph import canonical_domain
from onnxkit._operators import schema_history
from onnxkit._reports.cost.formulas import FORMULAS
from onnxkit._reports.nodes import TypedNode, label_of
from onnxkit._shapes import UNKNOWN, Dim, TypedScope, substitute, total
from onnxkit._shapes.dims import maximum
from onnxkit._shapes.registry import has_rule
from onnxkit._shapes.values import Undetermined
from onnxkit._wire import rows
from onnxkit.errors import InferenceError

# Known operators that multiply matrices, whether or not there is a formula for them.
_COSTLY = re.compile(r"MatMul|Gemm|Conv(?!ert)|Attention|LSTM|MoE|SVM|Gradient")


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
                if index in scope.subgraphs or not is_free(op_type, domain):
                    self._add_node(result, scope, index)
        return self._counted[scope]

    def _add_node(self, result: ScopeMacs, scope: TypedScope, index: int) -> None:
        node = TypedNode(scope, scope.body.node[index])
        op_type, domain = node.proto.op_type, canonical_domain(node.proto.domain)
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
        elif index in scope.subgraphs and is_free(op_type, domain):
            bodies = [body for body in scope.subgraphs[index].values() if not body.is_dead]
            inner = [self.count(body) for body in bodies]
            dearest = reduce(maximum, [body.total for body in inner]) if inner else 0
            macs = dearest and dearest * _trips(node, bodies[0])
            reason = "the number of trips is unknown"
        else:
            reason = "the operator has no formula"

        missing = [entry for body in inner for entry in body.all_uncounted()]
        macs = substitute(macs, self._sizes)
        if macs is UNKNOWN:
            missing.append(Uncounted(f"{scope.path}.node[{index}]", label_of(node.proto), op_type, reason))
        elif macs != 0:
            result.nodes[index] = macs
        if missing:
            result.uncounted[index] = missing


def _trips(node: TypedNode, body: TypedScope) -> Dim:
    """How often a node runs its subgraph."""
    match node.proto.op_type:
        case "If":
            return 1
        case "Loop":
            runs_on = node.input(1).item == 1 and body.outputs and body.outputs[0].item == 1
            limit = node.input(0).item if runs_on or not node.input_name(1) else UNKNOWN
            return max(limit, 0) if isinstance(limit, int) else limit
        case "Scan":
            return _scan_steps(node, body)
        case "SequenceMap":
            return node.input(0).length
    return UNKNOWN


def _scan_steps(node: TypedNode, body: TypedScope) -> Dim:
    scanned = node.input(len(node.proto.input) - 1).dims if node.proto.input else None
    if scanned is None:
        return UNKNOWN
    # At opset 8 a Scan has one more input than its body, the lengths, and runs over a batch.
    if len(node.proto.input) > len(body.body.input):
        return scanned[0] * scanned[1] if len(scanned) > 1 and not node.input_name(0) else UNKNOWN
    axis = (node.attribute("scan_input_axes", []) or [0])[-1]
    return scanned[axis] if axis in range(-len(scanned), len(scanned)) else UNKNOWN
