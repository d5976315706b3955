"""Quantizing and packing. The products and convolutions of quantized tensors stand with their kin."""

from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    Dim,
    Node,
    Outputs,
    Shape,
    TypeMismatch,
    Value,
    agree,
    ceil_div,
    differ,
    normal_axis,
    product,
    rule,
    shape_of_rank,
    with_dim,
)
from onnxkit._shapes.rules.operands import (
    at_least,
    match_shape,
    named_type,
    require_choice,
    scalar_size,
    share,
)
from onnxkit._tensors import DTYPES
from onnxkit.errors import InferenceError

_WORD_BITS: dict[int, int] = {TensorProto.UINT8: 8, TensorProto.UINT32: 32}

_BLOCKS = {
    "gguf:q4_0": (32, 18),
    "gguf:q4_1": (32, 20),
    "gguf:q5_0": (32, 22),
    "gguf:q5_1": (32, 24),
    "gguf:q8_0": (32, 34),
    "gguf:q8_1": (32, 36),
    "gguf:q2_k": (256, 84),
    "gguf:q3_k": (256, 110),
    "gguf:q4_k": (256, 144),
    "gguf:q5_k": (256, 176),
    "gguf:q6_k": (256, 210),
    "gguf:q8_k": (256, 292),
    "gguf:iq2_xxs": (256, 66),
    "gguf:iq2_xs": (256, 74),
    "gguf:iq3_xxs": (256, 98),
    "gguf:iq1_s": (256, 50),
    "gguf:iq4_nl": (32, 18),
    "gguf:iq3_s": (256, 110),
    "gguf:iq2_s": (256, 82),
    "gguf:iq4_xs": (256, 136),
    "gguf:iq1_m": (256, 56),
    "gguf:tq1_0": (256, 54),
    "gguf:tq2_0": (256, 66),
    "gguf:mxfp4": (32, 17),
    "gguf:nvfp4": (64, 36),
    "gguf:q1_0": (128, 18),
    "gguf:q2_0": (64, 18),
}
"""The elements and the bytes in a block of each format of DequantizePacked."""


@rule("QuantizeLinear")
def quantize_linear(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    _check_scale(x, scale, axis, block_size)
    named_type(output_dtype, "output_dtype")
    if zero_point is None:
        return Value(output_dtype or TensorProto.UINT8, x.dims)
    if output_dtype and zero_point.dtype and output_dtype != zero_point.dtype:
        raise TypeMismatch(
            f"expected a zero point of output_dtype, {Value(output_dtype)}, found {zero_point}"
        )
    return Value(output_dtype or zero_point.dtype, x.dims)


@rule("DequantizeLinear")
def dequantize_linear(
    x: Value, scale: Value, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Value:
    _check_scale(x, scale, axis, block_size)
    named_type(output_dtype, "output_dtype")
    return Value(output_dtype or scale.dtype, x.dims)


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Value) -> Outputs:
    return [x.dims, (), ()]


@rule("DequantizePacked", dtype="output_dtype")
def dequantize_packed(x: Value, *, format: str, shape: tuple[int, ...]) -> Shape:
    require_choice(format, _BLOCKS, "format")
    if not shape or min(shape) < 0:
        raise InferenceError(f"expected a shape of one or more sizes, found {list(shape)}")
    elements, size = _BLOCKS[format]
    blocks = product(shape[:-1]) * share(shape[-1], elements, "the last dimension", "the elements of a block")
    agree(shape_of_rank(x, 1, "x")[0], blocks * size, "the bytes of x and those that the shape needs")
    return shape


@rule("Pack", dtype="output_type")
def pack(x: Value, *, axis: int, output_type: int, **code: int) -> Shape:
    if output_type not in _WORD_BITS:
        name = DTYPES[output_type].name if output_type in DTYPES else output_type
        raise TypeMismatch(f"expected output_type uint8 or uint32, found {name}")
    group = _code_group(**code)
    return with_dim(x.shape, axis, _words(x.shape[normal_axis(axis, x.rank)], group, output_type))


@rule("Unpack")
def unpack(x: Value, count: Value, *, axis: int, node: Node, **code: int) -> Shape:
    group = _code_group(**code)
    shape_of_rank(count, 0, "count")
    length = scalar_size(count, "count", node)
    found = x.shape[normal_axis(axis, x.rank)]
    if x.dtype in _WORD_BITS:
        agree(found, _words(length, group, x.dtype), "the words of X and those that count needs")
    return with_dim(x.shape, axis, length)


def _check_scale(x: Value, scale: Value, axis: int, block_size: int) -> None:
    """One scale serves the whole tensor, each slice along `axis`, or each block of slices."""
    at_least(block_size, 0, "block_size")
    if x.dims is None or scale.dims is None or not any(differ(dim, 1) for dim in scale.dims):
        return
    length = x.dims[normal_axis(axis, x.rank)]
    expected = with_dim(x.dims, axis, ceil_div(length, block_size)) if block_size else (length,)
    match_shape(scale, expected, "a scale, along the axis of its input,")


def _code_group(
    bits: int | None = None, radix: int | None = None, group_size: int | None = None
) -> tuple[int, int]:
    """How many codes are packed together, and into how many bits."""
    if bits is not None and radix is None and group_size is None:
        if not 1 <= bits <= 8:
            raise InferenceError(f"expected bits from 1 to 8, found {bits}")
        return 1, bits
    if bits is not None or radix is None or group_size is None:
        raise InferenceError("expected either bits, or radix and group_size")
    if not 2 <= radix <= 256:
        raise InferenceError(f"expected a radix from 2 to 256, found {radix}")
    if not 1 <= group_size < 63 or radix**group_size >= 2**63:
        raise InferenceError(f"expected a group_size whose groups fit in an int64, found {group_size}")
    return group_size, (radix**group_size - 1).bit_length()


def _words(codes: Dim, group: tuple[int, int], dtype: int) -> Dim:
    group_size, group_bits = group
    return ceil_div(ceil_div(codes, group_size) * group_bits, _WORD_BITS[dtype])
