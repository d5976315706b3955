"""What one node says of the quantization of its inputs and outputs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnxkit._proto import TensorProto
from onnxkit._reports.nodes import TypedNode
from onnxkit._shapes import TypedScope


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
    packed_type: str = ""
    """The type of the elements, when the tensor itself only holds their bytes."""
    matrix: tuple[int, int] | None = None
    """The rows and columns of a matrix that is packed row by row, each padded to whole blocks."""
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
    "QMoE": (_Operand(2, 3, 11, 1), _Operand(5, 6, 12, 1), _Operand(8, 9, 13, 1)),
    "QOrderedMatMul": (_Operand(0, 1, None), _Operand(2, 3, None, -1), _Operand(None, 4, None)),
    "QOrderedGelu": (_Operand(0, 1, None), _Operand(None, 2, None)),
    "QOrderedLayerNormalization": (_Operand(0, 1, None), _Operand(None, 4, None)),
    "QuantizeWithOrder": (_Operand(None, 1, None),),
    "DequantizeWithOrder": (_Operand(0, 1, None),),
}


def _link(node: TypedNode, operand: _Operand) -> Link:
    name = node.output_name() if operand.tensor is None else node.input_name(operand.tensor)
    scale, zero_point = ("" if at is None else node.input_name(at) for at in operand[1:3])
    return Link(name, scale, zero_point, node.proto.op_type, operand.axis)


def _linear(node: TypedNode) -> Iterator[Link]:
    tensor = None if node.proto.op_type == "QuantizeLinear" else 0
    link = _link(node, _Operand(tensor, 1, 2, node.attribute("axis", 1)))
    yield link._replace(block_size=node.attribute("block_size", 0))


def _dynamic(node: TypedNode) -> Iterator[Link]:
    yield Link(node.output_name(0), node.output_name(1), node.output_name(2), node.proto.op_type)


def _bias(node: TypedNode, position: int) -> Link:
    """Its scale is that of the weights times that of the input."""
    return _link(node, _Operand(position, 4, None, -1))._replace(second_scale=node.input_name(1))


def _conv(node: TypedNode) -> Iterator[Link]:
    for operand in _Operand(0, 1, 2), _Operand(3, 4, 5, 0), _Operand(None, 6, 7):
        yield _link(node, operand)
    yield _bias(node, 8)


def _gemm(node: TypedNode) -> Iterator[Link]:
    yield _link(node, _Operand(0, 1, 2))
    yield _link(node, _Operand(3, 4, 5, 0 if node.attribute("transB", 0) else 1))
    yield _bias(node, 6)
    if node.input_name(7):
        yield _link(node, _Operand(None, 7, 8))


def _lstm(node: TypedNode) -> Iterator[Link]:
    """Each direction has one scale, or one for each of its columns."""
    for weight, scale in (1, 8), (2, 10):
        by_direction = len(node.input(scale).dims or ()) == 1
        yield _link(node, _Operand(weight, scale, scale + 1, 0 if by_direction else -1))


def _concat(node: TypedNode) -> Iterator[Link]:
    for first in range(2, len(node.proto.input), 3):
        yield _link(node, _Operand(first, first + 1, first + 2))
    yield _link(node, _Operand(None, 0, 1))


def _n_bits(node: TypedNode) -> Iterator[Link]:
    yield _link(node, _Operand(1, 2, 3, 1))._replace(
        block_size=node.attribute("block_size", 0),
        packed_type=f"uint{node.attribute('bits', 4)}",
        # With group indices, the blocks are not runs of a row.
        matrix=None if node.input_name(4) else (node.attribute("N", 0), node.attribute("K", 0)),
    )


def _bnb4(node: TypedNode) -> Iterator[Link]:
    packed_type = "nf4" if node.attribute("quant_type", 0) else "fp4"
    link = _link(node, _Operand(1, 2, None, 0))
    yield link._replace(block_size=node.attribute("block_size", 0), packed_type=packed_type)


def _gather_blocks(node: TypedNode) -> Iterator[Link]:
    link = _link(node, _Operand(0, 2, 3, node.attribute("quantize_axis", 1)))
    link = link._replace(block_size=node.attribute("block_size", 128))
    table, bits = node.input(0), node.attribute("bits", 4)
    match table.dims:
        case (int(rows), int(width)) if table.dtype == TensorProto.UINT8 and bits in (2, 4, 8):
            link = link._replace(packed_type=f"uint{bits}", matrix=(rows, width * 8 // bits))
    yield link


def _packed(node: TypedNode) -> Iterator[Link]:
    """The scales are among the tensor's own bytes."""
    yield _link(node, _Operand(0, None, None))._replace(packed_type=node.attribute("format", ""))


_READERS: dict[str, Callable[[TypedNode], Iterator[Link]]] = {
    "QuantizeLinear": _linear,
    "DequantizeLinear": _linear,
    "DynamicQuantizeLinear": _dynamic,
    "DequantizePacked": _packed,
    "QLinearConv": _conv,
    "QGemm": _gemm,
    "DynamicQuantizeLSTM": _lstm,
    "QLinearConcat": _concat,
    "MatMulNBits": _n_bits,
    "MatMulBnb4": _bnb4,
    "GatherBlockQuantized": _gather_blocks,
}


def is_quantized_operator(op_type: str, domain: str) -> bool:
    return domain in ("", "ai.onnx", "com.microsoft") and (op_type in _READERS or op_type in _OPERANDS)


def links_of(node: TypedNode) -> list[Link]:
    """What a quantized operator states outright."""
    op_type = node.proto.op_type
    if op_type in _READERS:
        return [link for link in _READERS[op_type](node) if link.name]
    return [link for operand in _OPERANDS[op_type] if (link := _link(node, operand)).name]


def has_many(scope: TypedScope, name: str) -> bool:
    """Whether a parameter is known to have more than one element."""
    dims = scope[name].dims if name else None
    return dims is not None and any(dim != 1 for dim in dims)
