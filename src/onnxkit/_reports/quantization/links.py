"""What one node says of the quantization of its inputs and outputs."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

from onnxkit._graph import Node
from onnxkit._proto import TensorProto
from onnxkit._reports.subject import operand
from onnxkit._shapes import TypedScope
from onnxkit._wording import printable

FP4 = "float4_e2m1fn"


class Packing(NamedTuple):
    """How an operator of onnxruntime keeps a weight's codes in a tensor of bytes.

    The codes run along the last axis, low bits first, and each row may be padded. Zero points that are
    bytes are packed likewise, and an unsigned code that has none is offset by half its range.
    """

    type: str
    shape: tuple[int, ...] | None
    """That of the codes. None if it cannot be told."""
    bits: int = 0
    """0 if the layout is another, which only a kernel knows."""
    groups: str = ""
    """The tensor that gives the block of each column, when blocks are not runs."""


class Link(NamedTuple):
    """Ties a quantized tensor to its parameters, all by name. An empty name is one that is not there."""

    name: str
    scale: str
    zero_point: str
    source: str
    """The operator that shows it, or "annotation"."""
    axis: int | None = None
    """The axis of the parameters, should there be several. It may count from the end."""
    block_size: int = 0
    packing: Packing | None = None
    second_scale: str = ""
    """The other factor of a scale that is a product, as that of an int32 bias is."""

    @property
    def names(self) -> tuple[str, str, str, str]:
        return self.name, self.scale, self.zero_point, self.second_scale


class _Operand(NamedTuple):
    """Positions among a node's inputs. The tensor None is the first output."""

    tensor: int | None
    scale: int | None
    zero_point: int | None
    axis: int | None = None


_UNARY = _Operand(0, 1, 2), _Operand(None, 3, 4)
_BINARY = _Operand(0, 1, 2), _Operand(3, 4, 5), _Operand(None, 6, 7)
_OPERANDS = {
    "QLinearMatMul": (_Operand(0, 1, 2, -2), _Operand(3, 4, 5, -1), _Operand(None, 6, 7)),
    "MatMulInteger": (_Operand(0, None, 2, -2), _Operand(1, None, 3, -1)),
    "MatMulInteger16": (_Operand(0, None, None, -2), _Operand(1, None, None, -1)),
    "ConvInteger": (_Operand(0, None, 2), _Operand(1, None, 3, 0)),
    "MulInteger": (_Operand(0, None, 1), _Operand(2, None, 3)),
    "QLinearAdd": _BINARY,
    "QLinearMul": _BINARY,
    "QLinearAveragePool": _UNARY,
    "QLinearGlobalAveragePool": _UNARY,
    "QLinearLeakyRelu": _UNARY,
    "QLinearReduceMean": _UNARY,
    "QLinearSigmoid": _UNARY,
    "QLinearSoftmax": _UNARY,
    "QLinearWhere": (_Operand(1, 2, 3), _Operand(4, 5, 6), _Operand(None, 7, 8)),
    "DynamicQuantizeMatMul": (_Operand(1, 2, 3, -1),),
    "MatMulIntegerToFloat": (_Operand(0, 2, 4, -2), _Operand(1, 3, 5, -1)),
    "QAttention": (_Operand(0, 3, 6), _Operand(1, 4, 7, -1)),
    "QEmbedLayerNormalization": tuple(_Operand(tensor, tensor + 6, tensor + 11) for tensor in range(2, 7)),
    "QOrderedAttention": (_Operand(0, 1, None), *(_Operand(at, at + 3, None, -1) for at in (5, 6, 7))),
    "QOrderedLongformerAttention": (_Operand(0, 1, None), _Operand(2, 3, None), _Operand(8, 9, None)),
    "QOrderedMatMul": (_Operand(0, 1, None), _Operand(2, 3, None, -1), _Operand(None, 4, None)),
    "QOrderedGelu": (_Operand(0, 1, None), _Operand(None, 2, None)),
    "QOrderedLayerNormalization": (_Operand(0, 1, None), _Operand(None, 4, None)),
    "QuantizeWithOrder": (_Operand(None, 1, None),),
    "DequantizeWithOrder": (_Operand(0, 1, None),),
}


def _link(node: Node, at: _Operand) -> Link:
    name = node.output() if at.tensor is None else node.input(at.tensor)
    scale, zero_point = ("" if position is None else node.input(position) for position in at[1:3])
    return Link(name, scale, zero_point, node.op_type, at.axis)


def _fixed_shape(node: Node, position: int) -> tuple[int, ...]:
    """Empty unless every size is a number."""
    dims = operand(node, position).dims or ()
    sizes = tuple(dim for dim in dims if isinstance(dim, int))
    return sizes if sizes == dims else ()


def _unpacked_shape(node: Node, position: int, bits: int) -> tuple[int, ...] | None:
    """For rows that are not padded."""
    shape = _fixed_shape(node, position)
    return (*shape[:-1], shape[-1] * 8 // bits) if shape and bits > 0 else None


def _unsigned(bits: int, shape: tuple[int, ...] | None, *, is_prepacked: bool = False) -> Packing:
    return Packing(f"uint{bits}", shape, 0 if is_prepacked or not 0 < bits <= 8 else bits)


def _linear(node: Node) -> Iterator[Link]:
    tensor = None if node.op_type == "QuantizeLinear" else 0
    link = _link(node, _Operand(tensor, 1, 2, node.get("axis", 1)))
    yield link._replace(block_size=node.get("block_size", 0))


def _dynamic(node: Node) -> Iterator[Link]:
    yield Link(node.output(0), node.output(1), node.output(2), node.op_type)


def _bias(node: Node, position: int) -> Link:
    """Its scale is that of the weights times that of the input."""
    return _link(node, _Operand(position, 4, None, -1))._replace(second_scale=node.input(1))


def _conv(node: Node) -> Iterator[Link]:
    for at in _Operand(0, 1, 2), _Operand(3, 4, 5, 0), _Operand(None, 6, 7):
        yield _link(node, at)
    yield _bias(node, 8)


def _gemm(node: Node) -> Iterator[Link]:
    yield _link(node, _Operand(0, 1, 2))
    yield _link(node, _Operand(3, 4, 5, 0 if node.get("transB", 0) else 1))
    yield _bias(node, 6)
    if node.input(7):
        yield _link(node, _Operand(None, 7, 8))


def _lstm(node: Node) -> Iterator[Link]:
    """Each direction has one scale, or one for each of its columns."""
    for weight, scale in (1, 8), (2, 10):
        by_direction = len(operand(node, scale).dims or ()) == 1
        yield _link(node, _Operand(weight, scale, scale + 1, 0 if by_direction else -1))


def _concat(node: Node) -> Iterator[Link]:
    for first in range(2, len(node.inputs), 3):
        yield _link(node, _Operand(first, first + 1, first + 2))
    yield _link(node, _Operand(None, 0, 1))


def _n_bit_matrix(node: Node, at: _Operand, shape: tuple[int, int], prefix: str = "") -> Link:
    packing = _unsigned(
        node.get(f"{prefix}bits", 4), shape, is_prepacked=node.get("weight_prepacked", 0) != 0
    )
    return _link(node, at)._replace(axis=1, block_size=node.get(f"{prefix}block_size", 0), packing=packing)


def _n_bits(node: Node) -> Iterator[Link]:
    link = _n_bit_matrix(node, _Operand(1, 2, 3), (node.get("N", 0), node.get("K", 0)))
    yield link._replace(packing=link.packing and link.packing._replace(groups=node.input(4)))


def _fused_n_bits(node: Node, *widths: str) -> Iterator[Link]:
    """Several projections of one input, each with its scales and its bias."""
    for number, width in enumerate(widths):
        at = 3 + 3 * number
        yield _n_bit_matrix(node, _Operand(at, at + 1, None), (node.get(width, 0), node.get("K", 0)))


def _lora(node: Node) -> Iterator[Link]:
    rows, columns, rank = node.get("N", 0), node.get("K", 0), next(iter(_fixed_shape(node, 4)), 0)
    yield _n_bit_matrix(node, _Operand(1, 2, None), (rows, columns))
    yield _n_bit_matrix(node, _Operand(3, 4, None), (rank, columns), "lora_")
    yield _n_bit_matrix(node, _Operand(5, 6, None), (rows, rank), "lora_")


def _bnb4(node: Node) -> Iterator[Link]:
    packing = Packing("nf4" if node.get("quant_type", 0) else "fp4", (node.get("N", 0), node.get("K", 0)), 4)
    yield _link(node, _Operand(1, 2, None, 1))._replace(block_size=node.get("block_size", 0), packing=packing)


def _fp4_blocks(node: Node) -> Iterator[Link]:
    yield _link(node, _Operand(1, 2, None, 1))._replace(
        block_size=node.get("block_size", 16),
        packing=Packing(FP4, _unpacked_shape(node, 1, 4), 4),
        second_scale=node.input(3),
    )


def _fp8_blocks(node: Node) -> Iterator[Link]:
    yield _link(node, _Operand(1, 2, None, 1))._replace(block_size=node.get("block_size", 128))


def _gather_blocks(node: Node) -> Iterator[Link]:
    axis, shape, bits = node.get("quantize_axis", 1), _fixed_shape(node, 0), node.get("bits", 4)
    whole_axis = shape[axis] if -len(shape) <= axis < len(shape) else 0
    link = _link(node, _Operand(0, 2, 3, axis))._replace(block_size=node.get("block_size", 128) or whole_axis)
    is_packed = operand(node).dtype == TensorProto.UINT8
    yield link._replace(packing=_unsigned(bits, _unpacked_shape(node, 0, bits))) if is_packed else link


def _experts(node: Node) -> Iterator[Link]:
    """Three stacks of matrices, each `[experts, outputs, inputs]`."""
    kind, block_size = node.get("quant_type", "int"), max(node.get("block_size", 0), 0)
    for number, (at, whole_scale) in enumerate(((2, 15), (5, 16), (8, None)), 1):
        link = _link(node, _Operand(at, at + 1, 10 + number, 2 if block_size else 1))._replace(
            block_size=block_size
        )
        by_expert = node.input(whole_scale) if whole_scale else ""
        if kind == "int":
            bits = node.get(f"fc{number}_expert_weight_bits", 0) or node.get("expert_weight_bits", 4)
            is_prepacked = node.get("weights_prepacked", -1) == 1
            yield link._replace(
                packing=_unsigned(bits, _expert_shape(node, at, bits), is_prepacked=is_prepacked)
            )
        elif kind == "fp8":
            yield link if block_size else link._replace(scale=by_expert, axis=0)
        else:
            yield link._replace(
                axis=2,
                block_size=16 if kind == "nvfp4" else 32,
                packing=Packing(FP4, _expert_shape(node, at, 4)),
                second_scale=by_expert,
            )


def _expert_shape(node: Node, position: int, bits: int) -> tuple[int, ...] | None:
    """Older models declare the last two sizes the other way round, so the scales tell the outputs."""
    shape = _unpacked_shape(node, position, bits)
    match shape, _fixed_shape(node, position + 1):
        case [experts, *matrix], [_, outputs, *_] if outputs:
            return experts, outputs, math.prod(matrix) // outputs
    return shape


def _blob(node: Node, position: int, format_name: str, shape: tuple[int, ...]) -> Link:
    """The scales are among the tensor's own bytes."""
    packing = Packing(printable(format_name), shape if {type(size) for size in shape} == {int} else None)
    return _link(node, _Operand(position, None, None))._replace(packing=packing)


def _packed_tensor(node: Node) -> Iterator[Link]:
    yield _blob(node, 0, node.get("format", ""), node.get("shape", ()))


def _packed_rows(node: Node, position: int) -> Iterator[Link]:
    yield _blob(
        node, position, node.get("packed_type", ""), (*_fixed_shape(node, position)[:1], node.get("K", 0))
    )


def _packed_experts(node: Node) -> Iterator[Link]:
    up, down = _fixed_shape(node, 2), _fixed_shape(node, 4)
    yield _blob(node, 2, node.get("gate_type", ""), up[:2] + down[1:2])
    yield _blob(node, 3, node.get("up_type", ""), up[:2] + down[1:2])
    yield _blob(node, 4, node.get("down_type", ""), down[:2] + up[1:2])


def _packed_q4(node: Node) -> Iterator[Link]:
    yield _blob(node, 1, "uint4", operand(node, 2).constant or ())


_Reader: TypeAlias = Callable[[Node], Iterator[Link]]

PACKING_OPERATORS: dict[str, _Reader] = {
    "DequantizePacked": _packed_tensor,
    "GatherBlockQuantized": _gather_blocks,
    "GatherPacked": partial(_packed_rows, position=0),
    "MatMulBlockQuantizedFp4Weight": _fp4_blocks,
    "MatMulBnb4": _bnb4,
    "MatMulFpQ4": _packed_q4,
    "MatMulNBits": _n_bits,
    "MatMulNBitsMlp": lambda node: _fused_n_bits(node, "N", "N"),
    "MatMulNBitsQkv": lambda node: _fused_n_bits(node, "Nq", "Nkv", "Nkv"),
    "MatMulNBitsQLoRA": _lora,
    "MatMulPacked": partial(_packed_rows, position=1),
    "MoEPacked": _packed_experts,
    "QMoE": _experts,
}
_READERS: dict[str, _Reader] = {
    "QuantizeLinear": _linear,
    "DequantizeLinear": _linear,
    "DynamicQuantizeLinear": _dynamic,
    "QLinearConv": _conv,
    "QGemm": _gemm,
    "DynamicQuantizeLSTM": _lstm,
    "QLinearConcat": _concat,
    "MatMulBlockQuantizedFp8Weight": _fp8_blocks,
    **PACKING_OPERATORS,
}


def is_quantized_operator(op_type: str, domain: str) -> bool:
    return domain in ("", "ai.onnx", "com.microsoft") and (op_type in _READERS or op_type in _OPERANDS)


def links_of(node: Node) -> list[Link]:
    """What a quantized operator states outright."""
    reader = _READERS.get(node.op_type)
    links = reader(node) if reader else (_link(node, at) for at in _OPERANDS[node.op_type])
    return [link for link in links if link.name]


def has_many(scope: TypedScope, name: str) -> bool:
    """Whether a parameter is known to have more than one element."""
    dims = scope[name].dims if name else None
    return dims is not None and any(dim != 1 for dim in dims)
