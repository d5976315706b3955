"""Changes of element type."""

from onnxkit._proto import TensorProto
from onnxkit._shapes import scalars
from onnxkit._shapes.rules import Node, Shape, TypeMismatch, Value, require, rule
from onnxkit._tensors import DTYPES


@rule("Cast")
def cast(x: Value, *, to: int | str, node: Node) -> Value:
    # The first version names the type in words.
    dtype = dict(TensorProto.DataType.items()).get(to, 0) if isinstance(to, str) else to
    require(dtype in DTYPES, f"casts to {to!r}, which is not an element type")
    return cast_like(x, Value(dtype), node=node)


@rule("CastLike")
def cast_like(x: Value, like: Value, *, node: Node) -> Value:
    if x.data is None or like.dtype not in scalars.FOLLOWED:
        return Value(like.dtype, x.dims)
    return Value(like.dtype, x.dims, tuple(scalars.stored(node, element, like.dtype) for element in x.data))


@rule("BitCast", dtype="to")
def bit_cast(x: Value, *, to: int) -> Shape:
    if x.dtype in DTYPES and to in DTYPES and DTYPES[x.dtype].bits != DTYPES[to].bits:
        raise TypeMismatch(
            f"cannot read {DTYPES[x.dtype].name} as {DTYPES[to].name}, which has another width"
        )
    return x.shape
