"""Weights and arithmetic in a 16-bit type, with a Cast wherever the type changes."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass

from onnxkit._editing.shrink.choice import (
    ALREADY_QUANTIZED,
    ASKED,
    OVERRIDABLE,
    TOO_SENSITIVE,
    TOO_SMALL,
    Extents,
    Key,
    Record,
    Selection,
    is_quantizer,
    is_weight,
)
from onnxkit._editing.shrink.cuts import near_side
from onnxkit._editing.shrink.hazards import Hazards, Ranges
from onnxkit._editing.shrink.numbers import Half, narrowed
from onnxkit._editing.shrink.steps import UNKNOWN_TYPES, Flow, Read, Step, Steps
from onnxkit._editing.shrink.weights import scales_codes
from onnxkit._proto import GraphProto, TensorProto
from onnxkit._rewriting import Block, EditableNode, Tensor, Workspace
from onnxkit._tensors import DTYPES, np
from onnxkit._wording import printable

_PINNED = "sharded or annotated"
_SAVES_CASTS = "between others, where it saves Casts"
_BEFORE_QUANTIZER = "in front of the model's own quantization"
_SCALES_INPUT = "the scaling of an input"
# For these reasons a node's weights stay too. For the others, only its arithmetic does.
_UNTOUCHED = (ASKED, TOO_SENSITIVE, ALREADY_QUANTIZED, _PINNED, UNKNOWN_TYPES)


@dataclass
class Halving:
    """What the user has chosen."""

    half: Half
    selection: Selection
    extents: Extents
    ranges: Ranges
    weights_only: bool
    convert_io: bool

    def apply(self, block: Block, sensitive: Container[Key], record: Record) -> None:
        """Convert all but the `sensitive` weights and the layers that use them."""
        steps = Steps(block, self.half.dtype)
        self._leave_untouched(steps, sensitive)
        hazards = Hazards(steps, self.half, self.extents, self.ranges)
        _keep_before_quantizers(steps)
        if not self.convert_io:
            _keep_scaling_of_inputs(steps)
        narrow = set() if self.weights_only else self._choose(steps, hazards)
        for step in () if self.weights_only else steps.steps:
            if step.node and step not in narrow and (step.writes or step.reads) and not step.is_op("Cast"):
                record.keep_nodes(step.reason or _SAVES_CASTS, [step.node])
        writer = _Writer(steps, hazards, narrow, self.half.dtype, record)
        writer.write()
        for scope in block.scopes():
            writer.correct_declarations(scope)

    def _leave_untouched(self, steps: Steps, sensitive: Container[Key]) -> None:
        """With the nodes that lie between them and their weights."""
        for step in steps.steps:
            nodes = [step.node] if step.node else [read.node for read in step.reads if read.node]
            step.reason = next(filter(None, map(self._protection, nodes)), step.reason)
        stored = steps.handed_on(flow for flow in steps.flows.values() if flow.constant)
        for flow in steps.handed_on(flow for flow in stored if (flow.scope.path, flow.name) in sensitive):
            for read in flow.reads:
                read.step.reason = TOO_SENSITIVE
        pending = [step for step in steps.steps if step.reason in _UNTOUCHED]
        while pending:
            step = pending.pop()
            for writer in (read.flow.writer for read in step.reads if read.flow in stored):
                if writer and writer.reason not in _UNTOUCHED:
                    writer.reason = step.reason
                    pending.append(writer)

    def _protection(self, node: EditableNode) -> str:
        if node in self.selection:
            return ASKED
        if is_quantizer(node) or scales_codes(node):
            return ALREADY_QUANTIZED
        # A runtime fuses a node with the DequantizeLinear nodes in front of it, unless a Cast comes between.
        if any(source and source.is_op("DequantizeLinear") for source in map(node.source, range(2))):
            return ALREADY_QUANTIZED
        if node.is_op("Gather") and any(is_quantizer(r) or scales_codes(r) for r in node.readers()):
            return ALREADY_QUANTIZED
        return _PINNED if node.is_pinned else ""

    def _choose(self, steps: Steps, hazards: Hazards) -> set[Step]:
        """Layers and the readers of weights are narrow. What lies between goes where it needs no Cast."""

        def is_anchor(step: Step) -> bool:
            reads_weight = any(read.flow.constant and read.flow.constant.size > 1 for read in step.reads)
            return step.is_port or hazards.is_layer(step) or (reads_weight and hazards.is_signal(step))

        wide = {step for step in steps.steps if step.reason or (step.is_port and not self.convert_io)}
        anchors = {step for step in steps.steps if step not in wide and is_anchor(step)}
        groups = (
            [flow.writer, *(read.step for read in flow.reads if not _takes_either(read))]
            for flow in steps.flows.values()
            if flow.writer
        )
        return set(steps.steps) - near_side(groups, wide, anchors)


def _keep_before_quantizers(steps: Steps) -> None:
    """The least rounding there flips codes. It is worth that only where it halves a matrix."""
    pending = [step for step in steps.steps if step.is_op("QuantizeLinear", "DynamicQuantizeLinear")]
    seen = set(pending)
    while pending:
        step = pending.pop()
        constants = [read.flow.constant for read in step.reads if read.flow.constant]
        if not any(constant.rank > 1 and is_weight(constant.shape) for constant in constants):
            step.reason = step.reason or _BEFORE_QUANTIZER
        writers = {read.flow.writer for read in step.reads if read.flow.writer} - seen
        seen |= writers
        pending += writers


def _keep_scaling_of_inputs(steps: Steps) -> None:
    """Prices, years and samples of sound may fit only after `(x - mean) / deviation`."""
    raw = {flow for step in steps.steps if step.is_port for flow in step.writes}
    for step in steps.steps:
        others = [read.flow.constant for read in step.reads if read.flow not in raw]
        is_scaling = step.is_op("Add", "Sub", "Mul", "Div") and len(others) == 1 < len(step.reads)
        if is_scaling and others[0] and not is_weight(others[0].shape):
            step.reason = step.reason or _SCALES_INPUT
            raw.update(step.writes)


def _takes_either(read: Read) -> bool:
    """A Cast to a third type needs none in front of it."""
    return read.step.is_op("Cast") and not read.step.writes and read.step.reason not in _UNTOUCHED


class _Writer:
    def __init__(self, steps: Steps, hazards: Hazards, narrow: set[Step], dtype: int, record: Record) -> None:
        self._steps, self._hazards, self._narrow = steps, hazards, narrow
        self._dtype, self._record = dtype, record
        self._halves: set[tuple[Workspace | None, str]] = set()
        """The values that were float32, or are new, and now have the narrow type."""

    def write(self) -> None:
        for step in self._steps.steps:
            if step.node and step.writes and step in self._narrow:
                self._set_type(step.node)
        for flow in self._steps.flows.values():
            if flow.constant:
                self._write_constant(flow, flow.constant)
            else:
                self._write_computed(flow)
        for step in self._steps.steps if self._narrow else ():
            if step.node and step.is_op("Cast") and step.reason not in _UNTOUCHED:
                self._remove_if_idle(step, step.node)

    def correct_declarations(self, scope: Workspace) -> None:
        body = scope.body
        ports = [*body.input, *body.output] if isinstance(body, GraphProto) else []
        for entry in [*ports, *body.value_info]:
            if entry.type.tensor_type.elem_type and self._is_half(scope, entry.name):
                entry.type.tensor_type.elem_type = self._dtype

    def _is_half(self, scope: Workspace, name: str) -> bool:
        return (scope.owner(name), name) in self._halves

    def _set_type(self, node: EditableNode) -> None:
        if node.is_op("Cast"):
            node.set("to", self._dtype)
        elif node.is_op("ConstantOfShape"):
            value = Tensor(np.zeros(1, np.float32) if node["value"] is None else node["value"])
            node.set("value", narrowed(value, self._dtype))

    def _write_computed(self, flow: Flow) -> None:
        is_narrow = flow.writer in self._narrow
        others = [r for r in flow.reads if (r.step in self._narrow) != is_narrow and not _takes_either(r)]
        if flow.writer and flow.writer.reason == OVERRIDABLE:
            self._record.keep_weight(OVERRIDABLE, flow.name, flow.scope.initializers[flow.name].ByteSize())
        if any(read.node is None for read in others):
            self._cast_on_exit(flow, is_narrow)
            return
        if is_narrow:
            self._halves.add((flow.scope, flow.name))
        if others:
            self._cast(flow, others, to_narrow=not is_narrow)

    def _cast_on_exit(self, flow: Flow, is_narrow: bool) -> None:
        """An output keeps its name, so it is the node's own result that gets a new one."""
        node = flow.scope.producer(flow.name)
        assert node
        to = TensorProto.FLOAT if is_narrow else self._dtype
        cast = node.after("Cast", output=node.outputs.index(flow.name), to=to)
        self._record.casts += 1
        _reconnect(
            (r for r in flow.reads if (r.step in self._narrow) == is_narrow or _takes_either(r)), cast.input()
        )
        self._halves.add((flow.scope, cast.input() if is_narrow else flow.name))

    def _write_constant(self, flow: Flow, tensor: Tensor) -> None:
        """A weight is stored once. It is narrow, unless a reader needs every bit of it."""
        narrow = [read for read in flow.reads if read.step in self._narrow]
        wide = [read for read in flow.reads if read.step not in self._narrow]
        exact = [read for read in wide if not (is_weight(tensor.shape) and self._may_round(read))]
        if flow.reads and not exact and not flow.scope.is_kept(flow.name):
            flow.scope.set_constant(flow.name, narrowed(tensor, self._dtype))
            self._halves.add((flow.scope, flow.name))
            if tensor.size > 1:
                self._record.weights[flow.name] = DTYPES[self._dtype].name
            if wide := [read for read in wide if not _takes_either(read)]:
                self._cast(flow, wide, to_narrow=False)
            return
        if exact and tensor.size > 1:
            reason = self._hazards.misfits.get(exact[0]) or exact[0].step.reason or TOO_SMALL
            self._record.keep_weight(reason, flow.name, tensor.nbytes)
        if narrow and is_weight(tensor.shape):
            self._cast(flow, narrow, to_narrow=True)
        elif narrow:
            name = flow.scope.block.names.make(self._name(flow, self._dtype))
            flow.scope.add_constant(name, narrowed(tensor, self._dtype))
            self._halves.add((flow.scope, name))
            _reconnect(narrow, name)

    def _may_round(self, read: Read) -> bool:
        step = read.step
        if read.node is None or read in self._hazards.misfits or step.reason in _UNTOUCHED:
            return False
        return not step.reason or self._hazards.is_layer(step)

    def _cast(self, flow: Flow, reads: list[Read], *, to_narrow: bool) -> None:
        to = self._dtype if to_narrow else TensorProto.FLOAT
        scope, reader = flow.scope, reads[0].node
        assert reader
        name = scope.block.names.make(self._name(flow, to))
        (scope.producer(flow.name) or scope.holder_of(reader)).add("Cast", [flow.name], [name], {"to": to})
        self._record.casts += 1
        if to_narrow:
            self._halves.add((scope, name))
        _reconnect(reads, name)

    def _remove_if_idle(self, step: Step, cast: EditableNode) -> None:
        """The model's own Cast may now give the type that it gets."""
        source = TensorProto.FLOAT if step.reads else self._steps.dtype(cast.scope, cast.input())
        if self._is_half(cast.scope, cast.input()):
            source = self._dtype
        if source == cast.get("to", -1) and not cast.scope.is_output(cast.output()):
            cast.replace_with(cast.input())

    def _name(self, flow: Flow, dtype: int) -> str:
        return f"{printable(flow.name)}_{DTYPES[dtype].name}"


def _reconnect(reads: Iterable[Read], name: str) -> None:
    for read in reads:
        if read.node:
            read.node.set_input(read.position, name)
