"""Weights as codes and scales, in the forms of which onnxruntime makes its fast kernels.

It fuses a DequantizeLinear into a MatMul or a plain Gemm only if that is its one reader. So each use
has a DequantizeLinear of its own, and a weight is stored the way round in which it is multiplied.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from onnxkit._editing.shrink.choice import Key, Record
from onnxkit._editing.shrink.numbers import INTEGERS, Layout, narrowed, packed_for_runtime, quantized
from onnxkit._editing.shrink.weights import LAYERS, Use, Weight
from onnxkit._operators import RUNTIME_DOMAIN
from onnxkit._proto import TensorProto
from onnxkit._rewriting import EditableNode, Tensor, Workspace
from onnxkit._tensors import DTYPES, np
from onnxkit._wording import printable

# The opsets in which DequantizeLinear learnt it.
BY_CHANNEL, WITH_HALVES, IN_BLOCKS = 13, 19, 21

_DEFAULT_BLOCKS = {"int4": 32, "int8": 0}
_RUNTIME_BLOCK = 128  # onnxruntime's own operators know no scales by channel.
_SHORTEST_BLOCK = 16
_MINOR = 0.02  # A table that is this share of all weights, or less, holds positions: each token needs it.


class Scheme(NamedTuple):
    """How one weight is stored."""

    type: str
    block_size: int
    is_symmetric: bool
    form: Literal["standard", "MatMulNBits", "GatherBlockQuantized"] = "standard"


class Quantized(NamedTuple):
    """A layer that now reads codes."""

    node: EditableNode
    position: int
    rank: int
    scales: Tensor
    is_by_channel: bool
    """Whether it has int8 codes with one scale for each of its own channels."""


@dataclass(frozen=True)
class Style:
    """What the user has chosen for all weights."""

    block_size: int | None
    runtime_operators: bool
    is_symmetric: bool
    for_activations: bool
    """Whether it is all spelt out and annotated, as the integer kernels of accelerators expect."""

    def scheme(self, weight: Weight, wanted: str, total: int) -> Scheme:
        """`total` is the number of elements in all weights."""
        main = weight.main_use
        name = "int8" if main.is_lookup and weight.tensor.size < _MINOR * total else wanted
        # The rows of an embedding have no outliers for a zero point to make room for.
        is_symmetric = self.is_symmetric or self.for_activations or (main.is_lookup and name == "int8")
        # onnxruntime makes an int8 kernel of a stack of matrices too. That takes only one block a column.
        if self.for_activations and main.node.is_op("MatMul") and weight.tensor.rank > 2:
            column = weight.tensor.shape[weight.axes.summed]
            return Scheme(name, column if name == "int8" else self.block_size or _DEFAULT_BLOCKS[name], True)
        # The first filter of an image model has three channels, and a depthwise one has one.
        if weight.tensor.shape[weight.axes.summed] < _SHORTEST_BLOCK and weight.tensor.rank > 2:
            return Scheme("int8", 0, is_symmetric)
        needs_channels = self.for_activations and name == "int8"
        block_size = _DEFAULT_BLOCKS[name] if self.block_size is None or needs_channels else self.block_size
        if self.runtime_operators and main.dtype != TensorProto.BFLOAT16:
            if all(use.order == main.order and _is_product(use) for use in weight.uses):
                return Scheme(name, block_size or _RUNTIME_BLOCK, is_symmetric, "MatMulNBits")
            if name == "int4" and all(use.order == (0, 1) and use.is_lookup for use in weight.uses):
                return Scheme(name, block_size or _RUNTIME_BLOCK, is_symmetric, "GatherBlockQuantized")
        return Scheme(name, block_size, is_symmetric)


def _is_product(use: Use) -> bool:
    return use.node.is_op("MatMul") and use.position == 1 and len(use.order) == 2


def opset_for(weight: Weight, scheme: Scheme) -> int:
    if scheme.form != "standard":
        return 1
    if scheme.block_size or scheme.type == "int4":
        return IN_BLOCKS
    return BY_CHANNEL if weight.main_use.dtype == TensorProto.FLOAT else WITH_HALVES


def schemes_for(
    weights: list[Weight], style: Style, types: Mapping[Key, str]
) -> Iterator[tuple[Weight, Scheme]]:
    total = sum(weight.tensor.size for weight in weights)
    for weight in weights:
        if not weight.reason and types.get(weight.key) in INTEGERS:
            yield weight, style.scheme(weight, types[weight.key], total)


def quantize_weights(
    weights: list[Weight], style: Style, types: Mapping[Key, str], record: Record
) -> list[Quantized]:
    """Give each weight its type: an integer one, or "float16". One that has none stays."""
    layers: list[Quantized] = []
    for weight in weights:
        if types.get(weight.key) == "float16":
            _store_as_float16(weight)
            record.weights[weight.name] = "float16"
    for weight, scheme in schemes_for(weights, style, types):
        record.weights[weight.name] = scheme.type
        if scheme.form == "standard":
            layers += _Codes(weight, scheme, style.for_activations).connect()
        else:
            _use_runtime_operator(weight, scheme)
    return layers


def annotate(scope: Workspace, name: str, scale: str, zero_point: str = "") -> None:
    """Record the parameters of a quantized value. A function has no place for them."""
    if scope.takes_initializers:
        pairs = [("SCALE_TENSOR", scale), ("ZERO_POINT_TENSOR", zero_point)]
        scope.body.quantization_annotation.add(  # type: ignore[union-attr]
            tensor_name=name, quant_parameter_tensor_names=[{"key": k, "value": v} for k, v in pairs if v]
        )


def _store(weight: Weight, suffix: str, tensor: Tensor) -> str:
    name = weight.scope.block.names.make(f"{printable(weight.name)}_{suffix}")
    weight.scope.add_constant(name, tensor)
    return name


def _store_all(weight: Weight, parts: list[Tensor]) -> list[str]:
    """Side by side, so that a save computes them once."""
    return [_store(weight, *pair) for pair in zip(("quantized", "scale", "zero_point"), parts, strict=False)]


def _store_as_float16(weight: Weight) -> None:
    scope = weight.scope
    readers = list(scope.readers(weight.name))
    half = _store(weight, "float16", narrowed(weight.tensor, TensorProto.FLOAT16))
    scope.redirect(weight.name, scope.holder_of(readers[0]).before("Cast", half, to=TensorProto.FLOAT))


class _Codes:
    """One weight in standard operators."""

    def __init__(self, weight: Weight, scheme: Scheme, for_activations: bool) -> None:
        self._weight, self._scheme = weight, scheme
        main, axes = weight.main_use, weight.axes
        self._order = _wanted_order(main)
        axis = self._order.index(axes.summed if scheme.block_size else axes.channels)
        is_for_biases = for_activations and main.node.is_op(*LAYERS) and bool(main.node.input(2))
        has_int8_kernels = for_activations and scheme.type == "int8"
        is_paired = has_int8_kernels and any(_may_saturate(weight, use) for use in weight.uses)
        paired_axis = self._order.index(axes.summed) if is_paired else None
        self._layout = Layout(axis, scheme.block_size, scheme.is_symmetric, is_for_biases, paired_axis)
        parts = quantized(weight.tensor, self._order, INTEGERS[scheme.type], self._layout, main.dtype)
        self._scales = parts[1]
        is_spelt_out = for_activations and not main.is_lookup
        self._names = _store_all(weight, parts[: 2 if scheme.is_symmetric and not is_spelt_out else 3])
        if for_activations:
            annotate(weight.scope, *self._names)

    def connect(self) -> Iterator[Quantized]:
        for use in self._weight.uses:
            if use.is_lookup and use.order == self._order:
                self._look_up(use)
                continue
            use.node.set_input(use.position, self._dequantized(use))
            if _is_turned_gemm(use):
                use.node.set("transB", None)
            if use.axes and use.node.is_op(*LAYERS):
                is_own = self._order[self._layout.axis] == use.axes.channels
                is_by_channel = is_own and self._scheme[:2] == ("int8", 0)
                yield Quantized(use.node, use.position, len(use.order), self._scales, is_by_channel)

    def _dequantized(self, use: Use) -> str:
        """A tied weight is transposed as codes, which a runtime does once, when it loads the model."""
        node, (axis, block_size, *_), names = use.node, self._layout, self._names
        perm = [self._order.index(axis) for axis in _wanted_order(use)]
        if perm != sorted(perm):
            turned = names if block_size else names[:1]
            names = [*(node.before("Transpose", name, perm=perm) for name in turned), *names[len(turned) :]]
        if node.scope is not self._weight.scope and len(perm) == 2:
            # onnxruntime refuses to load a product whose codes or scales lie in an outer graph. It folds a
            # Transpose that moves nothing into a constant of the subgraph, where it would drop an Identity.
            few = [0, 1] if block_size else [0]
            names = [
                node.before("Transpose", name, perm=few if place else [0, 1]) if name in self._names else name
                for place, name in enumerate(names)
            ]
        return node.before("DequantizeLinear", *names, axis=perm.index(axis), block_size=block_size or None)

    def _look_up(self, use: Use) -> None:
        """Only the rows that are asked for are dequantized."""
        node, (codes, *parameters) = use.node, self._names
        indices = node.input(1)
        if self._scheme.type == "int4":  # Gather takes no int4.
            codes = node.before("Cast", codes, to=TensorProto.INT8)
            parameters[1:] = [node.before("Cast", name, to=TensorProto.INT8) for name in parameters[1:]]
        if not self._layout.block_size:
            # A column broadcasts along the rows, whatever the rank of the indices.
            parameters = [node.before("Unsqueeze", name, np.array([1], np.int64)) for name in parameters]
        scales, *zero_points = [node.before("Gather", name, indices) for name in parameters]
        node.set_input(0, codes)
        if block_size := self._layout.block_size:
            node.after("DequantizeLinear", scales, *zero_points, axis=-1, block_size=block_size)
            return
        last = node.after("Cast", to=use.dtype)
        for name in zero_points:
            last = last.after("Sub", node.before("Cast", name, to=use.dtype))
        last.after("Mul", scales)


def _may_saturate(weight: Weight, use: Use) -> bool:
    """ConvTranspose has no integer kernel, and that of a depthwise convolution adds products one by one."""
    if not use.node.is_op("Conv"):
        return use.node.is_op("MatMul", "Gemm")
    filters, channels = (weight.tensor.shape[axis] for axis in use.order[:2])
    is_depthwise = channels == 1 and filters == use.node.get("group", 1)
    return not is_depthwise


def _is_turned_gemm(use: Use) -> bool:
    return use.node.is_op("Gemm") and use.position == 1 and bool(use.node["transB"])


def _wanted_order(use: Use) -> tuple[int, ...]:
    return use.order[::-1] if _is_turned_gemm(use) else use.order


def _use_runtime_operator(weight: Weight, scheme: Scheme) -> None:
    integer, main, block_size = INTEGERS[scheme.type], weight.main_use, scheme.block_size
    layout = Layout(1, block_size, scheme.is_symmetric)
    if scheme.form == "MatMulNBits":
        parts = packed_for_runtime(weight.tensor, main.order[::-1], integer, layout, main.dtype)
    else:
        parts = quantized(weight.tensor, main.order, integer, layout, main.dtype)
    stored, *parameters = _store_all(weight, parts[: 2 if scheme.is_symmetric else 3])
    rows, columns = (weight.tensor.shape[axis] for axis in main.order)
    # Level 4 multiplies in 8-bit integers, as the kernel does that the standard form is fused into.
    product = {"K": rows, "N": columns, "bits": DTYPES[integer.dtype].bits, "accuracy_level": 4}
    for use in weight.uses:
        node = use.node
        operands = (stored, node.input(1)) if use.is_lookup else (node.input(0), stored)
        attributes = {"gather_axis": 0, "quantize_axis": 1} if use.is_lookup else product
        node.become(
            scheme.form, *operands, *parameters, domain=RUNTIME_DOMAIN, block_size=block_size, **attributes
        )
