"""QuantizeLinear and DequantizeLinear pairs around the layers, from which a runtime makes integer kernels."""

from __future__ import annotations

from collections.abc import Iterable

from onnxkit._editing.shrink.choice import Extents, Record, Selection, is_quantizer
from onnxkit._editing.shrink.hazards import TOO_LARGE, WHOLE, Hazards, Range, Ranges
from onnxkit._editing.shrink.integers import Quantized, annotate
from onnxkit._editing.shrink.numbers import HALVES
from onnxkit._editing.shrink.steps import Flow, Steps
from onnxkit._editing.shrink.weights import MASK
from onnxkit._proto import TensorProto
from onnxkit._rewriting import Block, EditableNode, Tensor
from onnxkit._tensors import np
from onnxkit._wording import printable

_NO_SIGNAL = "its input is a mask or a size, or has no finite range"
_HIGHEST_CODE = 255
_LARGEST_BIAS = 2**30
# Between quantized layers they are quantized too, so that an image model never leaves the integers.
_LINKS = ("Add", "Concat", "AveragePool", "GlobalAveragePool", "MaxPool")


class Activations:
    """Make it before the weights are quantized, and call `quantize` afterwards."""

    def __init__(self, block: Block, selection: Selection, extents: Extents, ranges: Ranges) -> None:
        self._selection, self._ranges = selection, ranges
        self._steps = Steps(block, TensorProto.FLOAT16)
        self._hazards = Hazards(self._steps, HALVES["float16"], extents, {})
        self._stored = self._steps.handed_on(flow for flow in self._steps.flows.values() if flow.constant)
        self._outputs: dict[Flow, Range] = {}
        """The values that are quantized where they are made, for all their readers."""
        self._inputs: dict[Flow, list[tuple[EditableNode, int]]] = {}
        """The others, with the inputs that are to read them quantized."""

    def quantize(self, layers: Iterable[Quantized], record: Record) -> None:
        by_node = {layer.node: layer for layer in layers}
        for step in self._steps.steps if by_node else ():
            node = step.node
            if node is None or node in self._selection or node.is_pinned:
                continue
            flows = {read.position: read.flow for read in step.reads}
            if layer := by_node.get(node):
                self._add_layer(layer, flows.get(1 - layer.position), record)
            elif node.is_op("MatMul") and len(flows) == 2 and all(map(self._range, flows.values())):
                for position, flow in flows.items():
                    self._inputs.setdefault(flow, []).append((node, position))
            elif node.is_op(*_LINKS) and flows and all(flow in self._outputs for flow in flows.values()):
                self._add_output(node, self._outputs[flows[0]] if node.is_op("MaxPool") else None)
        for flow in {**self._outputs, **self._inputs}:
            self._write_pair(flow)
            record.activations += 1

    def _range(self, flow: Flow | None) -> Range | None:
        """None for what must not be quantized."""
        if (
            flow is None
            or flow not in self._hazards.signals
            or self._hazards.wide.get(flow) in (TOO_LARGE, WHOLE)
        ):
            return None
        source = flow.scope.producer(flow.name)
        seen = self._outputs.get(flow) or self._ranges.get(flow.name)
        if flow in self._stored or seen is None or (source and is_quantizer(source)):
            return None
        return (
            seen
            if seen.largest > 0 and -seen.low < MASK and seen.high < np.inf and not seen.is_mask
            else None
        )

    def _add_layer(self, layer: Quantized, data: Flow | None, record: Record) -> None:
        node = layer.node
        if data is None or (seen := self._range(data)) is None:
            record.keep_nodes(_NO_SIGNAL, [node])
            return
        self._inputs.setdefault(data, []).append((node, 1 - layer.position))
        # A MatMul has a kernel that gives floats. The others have none.
        if not node.is_op("MatMul"):
            self._add_output(node)
            if layer.is_by_channel and layer.position == 1:
                _quantize_bias(layer, _parameters(seen)[0], record)

    def _add_output(self, node: EditableNode, seen: Range | None = None) -> None:
        """After a Relu or a Clip that follows, since quantizing then does its work."""
        readers = node.readers()
        is_alone = len(readers) == 1 and not node.scope.is_kept(node.output())
        if (
            seen is None
            and is_alone
            and readers[0].is_op("Relu", "Clip")
            and readers[0] not in self._selection
        ):
            node = readers[0]
        flow = self._steps.flow(node.scope, node.output())
        if flow and (own := self._range(flow)) and not node.scope.is_kept(flow.name):
            self._outputs[flow] = seen or own

    def _write_pair(self, flow: Flow) -> None:
        seen = self._range(flow)
        assert seen
        scale, zero_point = _parameters(seen)
        scope, stem = flow.scope, printable(flow.name)
        names = [scope.block.names.make(f"{stem}_{suffix}") for suffix in ("scale", "zero_point")]
        scope.add_constant(names[0], Tensor(np.array(scale, np.float32)))
        scope.add_constant(names[1], Tensor(np.array(zero_point, np.uint8)))
        if flow in self._outputs and (source := scope.producer(flow.name)):
            codes = source.after("QuantizeLinear", *names).after("DequantizeLinear", *names).input()
        else:
            first = scope.holder_of(self._inputs[flow][0][0])
            codes = first.before("QuantizeLinear", flow.name, *names)
            for node, position in self._inputs[flow]:
                node.set_input(position, node.before("DequantizeLinear", codes, *names))
        annotate(scope, codes, *names)


def _parameters(seen: Range) -> tuple[float, int]:
    """The scale and the zero point. Zero is always a code, since padding is made of it."""
    low, high = min(seen.low, 0), max(seen.high, 0)
    scale = float(np.float32(max((high - low) / _HIGHEST_CODE, 2.0**-100)))
    return scale, round(-low / scale)


def _quantize_bias(layer: Quantized, input_scale: float, record: Record) -> None:
    """An integer kernel adds the bias to its sums, so it must have their scale."""
    node, scales = layer.node, layer.scales
    bias = node.constant(2)
    if bias is None or bias.shape != scales.shape:
        return
    steps = scales.array * np.float32(input_scale)
    with np.errstate(all="ignore"):
        codes = np.round(bias.array.astype(np.float64) / steps)
    if np.abs(codes).max() < _LARGEST_BIAS:
        scope, name = node.scope, node.input(2)
        names = [scope.block.names.make(f"{printable(name)}_{suffix}") for suffix in ("quantized", "scale")]
        scope.add_constant(names[0], Tensor(codes.astype(np.int32)))
        scope.add_constant(names[1], Tensor(steps))
        node.set_input(2, node.before("DequantizeLinear", *names, axis=0))
        annotate(scope, *names)
        record.weights[name] = "int32"
    else:  # onnxruntime would quantize it all the same, and overflow.
        spread = (-1, *[1] * (layer.rank - 2))
        node.set_input(2, None)
        node.after("Add", bias.array.reshape(spread) * np.float32(node.get("beta", 1.0)))
