"""What is known to break in 16 bits, or when it is quantized.

A value is *wide* if it may not fit: a square, a sum, a size, a mask. That passes downstream, until an
operator brings it back into range. A value is needed *exactly* if it is rounded to a whole number, or is
an angle. That passes upstream, as far as a layer. A step that touches either kind stays in float32.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from onnxkit._editing.shrink.choice import Extents, is_quantizer, is_weight
from onnxkit._editing.shrink.numbers import Half
from onnxkit._editing.shrink.steps import Flow, Read, Step, Steps
from onnxkit._editing.shrink.weights import LAYERS, MASK
from onnxkit._proto import AttributeProto, TensorProto
from onnxkit._tensors import DTYPES, np, to_array

Ranges: TypeAlias = Mapping[str, "Range"]

TOO_LARGE = "a mask, or another constant that is too large"
WHOLE = "sizes, or other whole numbers"
_TOO_SMALL = "a constant that is too small"
_NORM = "a norm that is spelt out"
_GROWING = "a sum, a power or an exponential"
_EXACT = "a number that must be exact"
_MEASURED = "out of range on the inputs"

PRODUCTS = (*LAYERS, "Einsum", "LSTM", "GRU", "RNN", "Attention", "FusedConv", "FusedGemm", "FusedMatMul")
_GROWS = (
    *("Exp", "Cosh", "Sinh", "Det", "DFT", "STFT", "CumSum", "CumProd"),
    *("ReduceSum", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum"),
)
_BOUNDS = (
    *("Softmax", "Hardmax", "Sigmoid", "HardSigmoid", "Softsign", "Tanh", "Erf", "Sign"),
    *("Sin", "Cos", "Atan", "Log"),
)
_NEEDS_EXACT = ("Floor", "Ceil", "Round", "Mod", "Range", "Sin", "Cos", "Log")
# Adding a vector of numbers that round to zero does no harm.
_TOLERATES_SMALL = ("Add", "Sub", "Sum", "Concat", "BatchNormalization")
_DIVIDES = {("Div", 1), ("Reciprocal", 0), ("Log", 0), ("Sqrt", 0)}
_WIDE_INTEGERS = {code for code, row in DTYPES.items() if row.kind in ("int", "uint") and row.bits > 8}


class Range(NamedTuple):
    """What a value was seen to hold. Infinity counts, and NaN does not."""

    low: float
    high: float
    is_mask: bool = False
    """Whether it held nothing but 0 and 1."""

    @property
    def largest(self) -> float:
        return max(-self.low, self.high, 0)

    def join(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high), self.is_mask and other.is_mask)


class Hazards:
    """Gives a reason to each step that must stay in float32."""

    def __init__(self, steps: Steps, half: Half, extents: Extents, ranges: Ranges) -> None:
        self._steps, self._half, self._extents = steps, half, extents
        self.signals: set[Flow] = set()
        """What depends on a float input or a weight. The rest is made of sizes and small constants."""
        self.wide: dict[Flow, str] = {}
        self._inverses: set[Flow] = set()
        """The wide values that are one over a norm."""
        self.misfits = {
            read: reason for step in steps.steps for read in step.reads if (reason := self._misfit(read))
        }
        self._find_signals()
        self.wide.update(dict.fromkeys(self._mask_inputs(), TOO_LARGE))
        # Loops and repeated calls lead back to earlier steps.
        while any([self._spread_width(step) for step in steps.steps]):  # noqa: C419 - a whole sweep each time
            pass
        for flow in steps.flows.values():
            if (seen := ranges.get(flow.name)) and flow.writer and not self._is_in_range(seen.largest):
                self.wide.setdefault(flow, _MEASURED)
        for step in steps.steps:
            step.reason = step.reason or self._width_at(step)
            _keep_running_sum(step)
        self._spread_exactness()

    def is_signal(self, step: Step) -> bool:
        return any(read.flow in self.signals for read in step.reads)

    def is_layer(self, step: Step) -> bool:
        return step.node is not None and step.node.op_type in PRODUCTS and self.is_signal(step)

    def _is_in_range(self, largest: float) -> bool:
        """With room for inputs that were not seen. A mask of minus infinity is out of range too."""
        return largest == 0 or self._half.smallest <= largest <= self._half.largest / 2

    def _find_signals(self) -> None:
        pending = [
            flow
            for flow in self._steps.flows.values()
            if (is_weight(flow.constant.shape) if flow.constant else self._is_source(flow.writer))
        ]
        while pending:
            if (flow := pending.pop()) not in self.signals:
                self.signals.add(flow)
                pending += [written for read in flow.reads for written in read.step.writes]

    def _is_source(self, step: Step | None) -> bool:
        """Whether a step brings in numbers of which nothing is known, such as the bytes of an image."""
        if step is None or step.node is None:
            return step is not None and not step.reads
        if step.is_op("Cast") and not step.reads:
            source = self._steps.dtype(step.node.scope, step.node.input())
            return source != TensorProto.BOOL and source not in _WIDE_INTEGERS
        return is_quantizer(step.node) or not (step.reads or step.is_op("ConstantOfShape", "EyeLike"))

    def _mask_inputs(self) -> set[Flow]:
        """The model's inputs that go into a softmax, and into no product."""
        steps = self._steps.steps
        inputs = {flow for step in steps if step.is_port for flow in step.writes}
        scores = self._sources(read for step in steps for read in step.reads if _is_score(read))
        factors = (
            read for step in filter(self.is_layer, steps) for read in step.reads if not _is_score(read)
        )
        return (inputs & scores) - self._sources(factors)

    def _sources(self, reads: Iterable[Read]) -> set[Flow]:
        """What is read, back to the layers and the operators with bounded results."""
        found: set[Flow] = set()
        pending = list(reads)
        while pending:
            if (flow := pending.pop().flow) not in found:
                found.add(flow)
                if flow.writer and not (self.is_layer(flow.writer) or flow.writer.is_op(*_BOUNDS)):
                    pending += flow.writer.reads
        return found

    # Constants

    def _misfit(self, read: Read) -> str:
        flow, node = read.flow, read.step.node
        if flow.constant is None:
            return ""
        op_type = node.op_type if node else ""
        largest = self._extents.of(flow.scope, flow.name, flow.constant).largest
        is_operand = op_type in PRODUCTS
        if largest >= (
            self._half.largest if is_operand and self._half.dtype != TensorProto.FLOAT16 else MASK
        ):
            return TOO_LARGE
        is_added = op_type in _TOLERATES_SMALL or (is_operand and read.position > 1)
        if node and (op_type, read.position) == ("BatchNormalization", 4):
            # A subnormal variance has few digits left, unless epsilon drowns it.
            least = float(flow.constant.array.min(initial=np.inf)) + node.get("epsilon", 1e-5)
            return _TOO_SMALL if least < self._half.smallest / 8 else ""
        is_epsilon = op_type in ("Add", "Max") and any(map(_divides, _reads_of_results(read.step)))
        if flow.constant.size > 1 and not is_epsilon and (is_added or op_type.endswith("Normalization")):
            return ""
        if is_epsilon or _divides(read):
            sizes = np.abs(flow.constant.array)
            largest = float(sizes.min(initial=np.inf, where=sizes > 0))
        return _TOO_SMALL if 0 < largest < self._half.smallest else ""

    def _misfit_attribute(self, step: Step) -> str:
        """The value of a ConstantOfShape or an old Pad, or a factor."""
        for attribute in step.node.proto.attribute if step.node and not step.is_op("Clip") else ():
            if attribute.type == AttributeProto.FLOAT and attribute.name not in ("seed", "epsilon"):
                size = abs(attribute.f)
            elif step.is_op("ConstantOfShape") and attribute.t.data_type == TensorProto.FLOAT:
                size = float(np.abs(to_array(attribute.t)).max(initial=0))
            else:
                continue
            if MASK <= size < np.inf or 0 < size < self._half.smallest:
                return TOO_LARGE if size >= MASK else _TOO_SMALL
        return ""

    # Downstream

    def _spread_width(self, step: Step) -> bool:
        """Mark what a step writes, and say whether that is new."""
        reason = self._width_of_results(step) if step.writes else ""
        fresh = [
            flow
            for flow in (step.writes if reason else ())
            if flow not in self.wide or reason == TOO_LARGE != self.wide[flow]
        ]
        self.wide.update(dict.fromkeys(fresh, reason))
        if fresh and self._inverts(step):
            self._inverses.update(fresh)
        return bool(fresh)

    def _width_of_results(self, step: Step) -> str:
        reasons = [self._width(read) for read in step.reads]
        if step.is_op("Clip"):  # Large bounds stand for none.
            reasons[1:] = [reason for reason in reasons[1:] if reason != TOO_LARGE]
        passed = TOO_LARGE if TOO_LARGE in reasons else next(filter(None, reasons), "")
        if step.node is None:
            return passed
        if step.is_op(*_BOUNDS) or step.node.op_type.endswith("Normalization") or self._normalizes(step):
            return ""
        if self.is_layer(step):
            is_large = any(self._width(read) == TOO_LARGE and not _is_score(read) for read in step.reads)
            return TOO_LARGE if is_large else ""
        if passed == WHOLE and step.is_op("Sqrt") and not self.is_signal(step):
            return ""
        return passed or self._own_width(step)

    def _own_width(self, step: Step) -> str:
        node = step.node
        assert node
        if node.is_op("Cast", "CastLike"):
            return WHOLE if self._steps.dtype(node.scope, node.input()) in _WIDE_INTEGERS else ""
        if node.is_op("Range"):
            return WHOLE
        if _is_square(step) and any(_reduces(read.step) for read in _reads_of_results(step)):
            return _NORM
        if _is_square(step) or node.is_op(*_GROWS) or (node.is_op("Pow") and not 0 <= _exponent(step) <= 1):
            return _GROWING
        return self._misfit_attribute(step)

    def _width(self, read: Read) -> str:
        return self.misfits.get(read) or self.wide.get(read.flow, "")

    def _is_statistic(self, flow: Flow) -> bool:
        return flow in self.signals and self.wide.get(flow, TOO_LARGE) != TOO_LARGE

    def _normalizes(self, step: Step) -> bool:
        """Whether it divides a signal by its norm or its sum, or multiplies it by the inverse."""
        if len(step.reads) != 2 or not all(read.flow in self.signals for read in step.reads):
            return False
        first, second = (read.flow for read in step.reads)
        if step.is_op("Div"):
            return self._is_statistic(second)
        return step.is_op("Mul") and (first in self._inverses) != (second in self._inverses)

    def _inverts(self, step: Step) -> bool:
        if step.is_op("Reciprocal") or (step.is_op("Pow") and _exponent(step) < 0):
            return bool(step.reads) and self._is_statistic(step.reads[0].flow)
        if step.is_op("Div"):
            return bool(step.reads) and self._is_statistic(step.reads[-1].flow)
        return not step.is_op("Add", "Sub") and any(read.flow in self._inverses for read in step.reads)

    def _width_at(self, step: Step) -> str:
        reasons = [*(self.wide.get(flow, "") for flow in step.writes), *map(self._width, step.reads)]
        return next(filter(None, reasons), "")

    # Upstream

    def _spread_exactness(self) -> None:
        for step in self._steps.steps:
            if step.reason == _NORM and _is_square(step):
                _keep_centring(step)
        pending = [step for step in self._steps.steps if self._needs_exact(step)]
        seen = set(pending)
        while pending:
            step = pending.pop()
            step.reason = step.reason or _EXACT
            if not (self._is_boundary(step) and not self._needs_exact(step)):
                writers = [read.flow.writer for read in step.reads]
                fresh = [
                    other for other in writers if other and other not in seen and not self.is_layer(other)
                ]
                seen.update(fresh)
                pending += fresh
        # What is computed from sizes and small constants for a step in float32 is not rounded on the way.
        pending = [step for step in self._steps.steps if step.reason]
        while pending:
            step = pending.pop()
            for writer in (read.flow.writer for read in step.reads if read.flow not in self.signals):
                if writer and not writer.reason:
                    writer.reason = step.reason
                    pending.append(writer)

    def _is_boundary(self, step: Step) -> bool:
        is_norm = step.node is not None and step.node.op_type.endswith("Normalization")
        return is_norm or step.is_op(*_BOUNDS) or self._normalizes(step)

    def _needs_exact(self, step: Step) -> bool:
        if step.node and step.reads and step.is_op("Cast", "CastLike"):
            element = DTYPES.get(self._steps.dtype(step.node.scope, step.node.output()))
            return element is not None and (element.kind in ("int", "uint") or element.bits > 32)
        return bool(step.reads) and step.is_op(*_NEEDS_EXACT)


def _exponent(step: Step) -> float:
    """NaN unless it is one constant number."""
    assert step.node
    cast = step.node.source(1)
    exponent = cast.constant() if cast and cast.is_op("Cast", "CastLike") else step.node.constant(1)
    return float(exponent.item) if exponent and exponent.size == 1 else np.nan


def _is_square(step: Step) -> bool:
    if step.node and step.is_op("Mul"):
        return step.node.input(0) == step.node.input(1)
    return step.is_op("Pow") and _exponent(step) == 2


def _reads_of_results(step: Step) -> list[Read]:
    return [read for flow in step.writes for read in flow.reads]


def _is_score(read: Read) -> bool:
    return read.step.is_op("Softmax", "LogSoftmax") or (read.step.is_op("Attention") and read.position == 3)


def _divides(read: Read) -> bool:
    return read.step.node is not None and (read.step.node.op_type, read.position) in _DIVIDES


def _keep_running_sum(passage: Step) -> None:
    """A value that a loop adds to stops growing in 16 bits, once the terms are below its last digit."""
    for read in passage.reads if passage.node is None else ():
        path = [passage, read.flow.writer]
        while (last := path[-1]) and last.is_op("Identity") and last.reads:
            path.append(last.reads[0].flow.writer)
        if last and last.is_op("Add", "Sub", "Sum") and any(r.flow.writer is passage for r in last.reads):
            for step in filter(None, path):
                step.reason = step.reason or _GROWING


def _reduces(step: Step) -> bool:
    return step.is_op("ReduceMean", "ReduceSum", "GlobalAveragePool")


def _keep_centring(square: Step) -> None:
    """The `x - mean(x)` in front of the square belongs to the norm."""
    difference = square.reads[0].flow.writer if square.reads else None
    mean = difference.reads[-1].flow.writer if difference and difference.is_op("Sub") else None
    if difference and mean and _reduces(mean):
        difference.reason, mean.reason = difference.reason or _NORM, mean.reason or _NORM
