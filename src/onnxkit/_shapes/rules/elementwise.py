"""Operators that work element by element, with or without broadcasting, and casts."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from onnxkit._proto import TensorProto
from onnxkit._shapes import contents
from onnxkit._shapes.contents import holding, stretch
from onnxkit._shapes.rules import (
    Node,
    Output,
    Shape,
    TypeMismatch,
    Value,
    agree_shapes,
    broadcast,
    differ,
    format_shape,
    normal_axis,
    rule,
    shape_of_min_rank,
)
from onnxkit._shapes.rules.operands import require_choice
from onnxkit._shapes.values import FOLLOWED, INTEGERS
from onnxkit._tensors import DTYPES
from onnxkit.errors import InferenceError

_COMPARISONS = ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
_UNARY = """
    Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Cos Cosh Elu Erf Exp Expm1 Gelu HardSigmoid HardSwish
    IsInf IsNaN LeakyRelu Log Log1p Mish Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Swish Tan Tanh
    ThresholdedRelu
"""


@rule(*_UNARY.split())
def same_shape(x: Value) -> Shape:
    return x.shape


@rule("Identity")
def identity(x: Value) -> Value:
    return x


@rule("Abs", "Ceil", "Floor", "Neg", "Not", "Reciprocal", "Relu", "Round", "Sqrt")
def unary(x: Value, *, node: Node) -> Output:
    if x.data is None:
        return x.shape
    return _computed(node, x.dtype, partial(contents.transform, node.op_type), x)


@rule("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", *_COMPARISONS)
def binary(a: Value, b: Value, *, node: Node) -> Output:
    if node.version < 7:
        return a.shape  # Only the second operand was broadcast.
    if a.data is None and b.data is None:
        return node.broadcast(a.shape, b.shape)
    dtype = TensorProto.BOOL if node.op_type in _COMPARISONS else a.dtype
    return _computed(node, dtype, partial(contents.combine, node, node.op_type, a.dtype), a, b)


@rule("Mod")
def mod(a: Value, b: Value, *, fmod: int, node: Node) -> Output:
    if a.dtype not in INTEGERS:
        return broadcast(a.shape, b.shape)
    return _computed(node, a.dtype, partial(contents.remainder, node, truncated=bool(fmod)), a, b)


@rule("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mean")
def broadcasting(*operands: Value) -> Shape:
    return broadcast(*(operand.shape for operand in operands))


@rule("Min", "Max", "Sum")
def variadic(*operands: Value, node: Node) -> Value:
    step = contents.operation(node, node.op_type, operands[0].dtype)
    return _computed(node, operands[0].dtype, lambda *elements: reduce(step, elements), *operands)


@rule("Where")
def where(condition: Value, x: Value, y: Value, *, node: Node) -> Value:
    return _computed(node, x.dtype, partial(contents.choose, node), condition, x, y)


@rule("Clip", since=11)
def clip(x: Value, low: Value | None, high: Value | None, *, node: Node) -> Output:
    for op_type, limit in (("Max", low), ("Min", high)):
        if limit is not None:
            step = partial(contents.combine, node, op_type, x.dtype)
            x = _computed(node, x.dtype, step, x, Value(x.dtype, (), (limit.item,) if limit.data else None))
    return x


rule("Clip")(same_shape)


@rule("PRelu")
def prelu(x: Value, slope: Value, *, node: Node) -> Shape:
    if node.version < 7 or slope.dims is None:
        return x.shape
    shape = broadcast(x.shape, slope.dims)
    grown = (dim == 1 and differ(size, 1) for dim, size in zip(x.shape, shape, strict=False))
    if len(shape) > x.rank or any(grown):
        node.tolerate(f"has a slope {format_shape(slope.dims)} larger than its input {format_shape(x.shape)}")
    return shape


@rule("SwiGLU", "GeGLU")
def gated(a: Value, b: Value, *, approximate: str = "none") -> Shape:
    require_choice(approximate, ("none", "tanh"), "approximate")
    if a.dims is None or b.dims is None:
        return b.shape if a.dims is None else a.shape
    return agree_shapes(a.dims, b.dims, "the shapes of A and B")


@rule("Softmax", "LogSoftmax", "Hardmax", "LogCumSumExp")
def along_axis(x: Value, *, axis: int, node: Node) -> Shape:
    if node.version >= 11:
        normal_axis(axis, x.rank)
    return x.shape


@rule("Trilu")
def trilu(x: Value) -> Shape:
    return shape_of_min_rank(x, 2, "an input")


def _computed(node: Node, dtype: int, function: Callable[..., Any], *operands: Value) -> Value:
    """Broadcast the operands, and apply `function` to their elements if any of those are known."""
    result = Value(dims=node.broadcast(*[operand.shape for operand in operands]))
    if all(operand.data is None for operand in operands) or dtype not in FOLLOWED:
        return result
    if not all(operand.is_small and operand.dtype in FOLLOWED for operand in operands):
        return result

    def compute() -> list[Any]:
        columns = zip(*(stretch(operand, result.shape) for operand in operands), strict=True)
        return [contents.stored(node, function(*column), dtype) for column in columns]

    return holding(result, compute)


@rule("Cast")
def cast(x: Value, *, to: int | str, node: Node) -> Value:
    # The first version names the type in words.
    dtype = dict(TensorProto.DataType.items()).get(to, 0) if isinstance(to, str) else to
    if dtype not in DTYPES:
        raise InferenceError(f"casts to {to!r}, which is not an element type")
    return cast_like(x, Value(dtype), node=node)


@rule("CastLike")
def cast_like(x: Value, like: Value, *, node: Node) -> Value:
    if x.data is None or like.dtype not in FOLLOWED:
        return Value(like.dtype, x.dims)
    return Value(like.dtype, x.dims, tuple(contents.stored(node, element, like.dtype) for element in x.data))


@rule("BitCast", dtype="to")
def bit_cast(x: Value, *, to: int) -> Shape:
    if x.dtype in DTYPES and to in DTYPES and DTYPES[x.dtype].bits != DTYPES[to].bits:
        raise TypeMismatch(
            f"cannot read {DTYPES[x.dtype].name} as {DTYPES[to].name}, which has another width"
        )
    return x.shape
