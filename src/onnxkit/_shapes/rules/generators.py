"""Operators that make a tensor from nothing, or from a shape."""

import math
from typing import Any

from onnxkit._graph import CONSTANT_LITERALS
from onnxkit._proto import TensorProto
from onnxkit._shapes import contents
from onnxkit._shapes.contents import fixed, holding
from onnxkit._shapes.expr import Expr
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Shape,
    TypeMismatch,
    Value,
    ceil_div,
    differ,
    format_shape,
    maximum,
    normal_axis,
    require,
    rule,
    shape_of_rank,
    vector,
)
from onnxkit._shapes.values import INTEGERS
from onnxkit._wording import quoted
from onnxkit.errors import InferenceError


@rule("Constant")
def constant(**attributes: Any) -> Value:
    if len(attributes) != 1:
        raise InferenceError(f"expected one attribute that holds the value, found {len(attributes)}")
    name, value = attributes.popitem()
    if isinstance(value, Value):
        return value
    if name not in CONSTANT_LITERALS:
        raise InferenceError(f"expected an attribute that holds the value, found {quoted(name)}")
    dtype, _ = CONSTANT_LITERALS[name]
    return vector(dtype, value) if isinstance(value, tuple) else Value(dtype, (), (value,))


@rule("ConstantOfShape")
def constant_of_shape(shape: Value, *, value: Value | None = None, node: Node) -> Value:
    fill = Value(TensorProto.FLOAT, (1,), (0.0,)) if value is None else value
    if fill.size != 1:
        raise InferenceError(f"expected a value of one element, found {format_shape(fill.shape)}")
    shape_of_rank(shape, 1, "a shape")
    if shape.dtype not in (TensorProto.INT64, TensorProto.UNDEFINED):
        raise TypeMismatch(f"expected a shape of int64, found {shape}")
    if not shape.is_small:
        return Value(fill.dtype)
    result = Value(fill.dtype, node.sizes(shape))
    return holding(result, lambda: fill.elements * math.prod(fixed(result.shape)), fill)


@rule("Range")
def range_(start: Value, limit: Value, delta: Value, *, node: Node) -> Value:
    for name, bound in (("start", start), ("limit", limit), ("delta", delta)):
        # A list of one passes for a scalar, even in the functions of the specification.
        if bound.dims is not None and (bound.rank > 1 or differ(bound.size, 1)):
            raise InferenceError(f"expected a scalar {name}, found {format_shape(bound.dims)}")
    first, step = start.item, delta.item
    require(step != 0, "has a delta of 0")
    result = Value(dims=(node.or_new_symbol(_range_length(node, start.dtype, first, limit.item, step)),))
    if start.dtype not in INTEGERS:
        return result
    return holding(result, lambda: (first + i * step for i in range(*fixed(result.shape))))


def _range_length(node: Node, dtype: int, *bounds: Any) -> Dim:
    if all(isinstance(bound, float) for bound in bounds):
        span = contents.stored(node, bounds[1] - bounds[0], dtype)
        steps = span / bounds[2] if isinstance(span, float) else math.nan
        return max(math.ceil(steps), 0) if math.isfinite(steps) else UNKNOWN
    start, limit, delta = (int(x) if isinstance(x, float) and x.is_integer() else x for x in bounds)
    if not all(isinstance(bound, int | Expr) for bound in (start, limit, delta)):
        return UNKNOWN
    if node.at_most(delta, 0):
        start, limit, delta = limit, start, -delta
    elif not node.is_natural(delta):
        return UNKNOWN
    return ceil_div(limit - start if node.is_natural(limit - start) else maximum(limit - start, 0), delta)


@rule("RandomNormal", "RandomUniform", dtype="dtype")
def random(*, shape: tuple[int, ...]) -> Shape:
    return shape


@rule("RandomNormalLike", "RandomUniformLike", "Bernoulli", dtype="dtype")
def random_like(x: Value) -> Shape:
    return x.shape


@rule("EyeLike", dtype="dtype")
def eye_like(x: Value) -> Shape:
    return shape_of_rank(x, 2, "an input")


@rule("Multinomial", dtype="dtype")
def multinomial(x: Value, *, sample_size: int) -> Shape:
    return shape_of_rank(x, 2, "an input")[0], sample_size


@rule("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int, node: Node) -> Shape:
    if depth.dims is not None:
        single = depth.rank <= 1 and not differ(depth.size, 1)
        if not single:
            raise InferenceError(f"expected a depth of one element, found {format_shape(depth.dims)}")
    [count] = shape_of_rank(values, 1, "values")
    if differ(count, 2):
        raise InferenceError(f"expected 2 values, found {count}")
    if node.version < 11 and min(indices.constant or (0,)) < 0:
        node.tolerate("has a negative index, which needs opset 11")
    at = normal_axis(axis, indices.rank + 1)
    classes = node.or_new_symbol(contents.stored(node, depth.item, TensorProto.INT64))
    return (*indices.shape[:at], classes, *indices.shape[at:])
