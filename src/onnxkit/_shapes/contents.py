"""The contents of small tensors: what operators do to their elements, and how they move them.

An element of an integer or boolean tensor is a `Dim`. One of a float tensor is a Python float, an
expression for a whole number, or a `Ratio`. An expression is kept only where its type is known to
hold it exactly: a size that passes through int32 or float32 needs a bound, or it becomes `UNKNOWN`.
"""

import math
import operator
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

from onnxkit._proto import TensorProto
from onnxkit._shapes.dims import Shape, at_most, ceil_div, differ, highest, maximum, minimum, product
from onnxkit._shapes.expr import UNKNOWN, Atom, Dim, Expr, exact_quotient, terms_of
from onnxkit._shapes.node import Node
from onnxkit._shapes.values import FLOATS, Ratio, Value
from onnxkit._tensors import DTYPES

_MAX_DIVISOR = 4096
_EXACT_IN_DOUBLES = 2**53
_EXACT_UP_TO: dict[int, int] = {TensorProto.FLOAT: 2**24, TensorProto.DOUBLE: _EXACT_IN_DOUBLES}
"""Each float type holds every whole number up to here."""
_MOST_ELEMENTS = 2**32
_LONGEST_SQUARE_SIDE = 2**24


def _truncated_quotient(node: Node, top: Dim, bottom: Dim) -> Dim:
    if bottom == 0:
        return UNKNOWN
    if not node.is_natural(bottom):
        return _truncated_quotient(node, -top, -bottom) if at_most(bottom, 0) else UNKNOWN
    if node.is_natural(top) or exact_quotient(top, bottom) is not None:
        return top // bottom
    below = maximum(-top, 0) // bottom
    return maximum(top, 0) // bottom - (0 if highest(below) == 0 else below)


def remainder(node: Node, top: Dim, bottom: Dim, truncated: bool) -> Dim:
    if bottom == 0:
        return UNKNOWN
    if not truncated:
        return top % bottom
    top, bottom = through_double(node, top), through_double(node, bottom)
    return top - _truncated_quotient(node, top, bottom) * bottom


def _less(node: Node, left: Dim, right: Dim) -> Dim:
    if isinstance(left, int) and isinstance(right, int):
        return int(left < right)
    if node.at_most(left + 1, right):
        return 1
    if node.at_most(right, left):
        return 0
    return minimum(maximum(right - left, 0), 1)


def _equal(node: Node, left: Dim, right: Dim) -> Dim:
    if left == right and left is not UNKNOWN:
        return 1
    below, above = _less(node, left, right), _less(node, right, left)
    return 0 if differ(left, right) or 1 in (below, above) else 1 - below - above


def choose(node: Node, flag: Dim, yes: Any, no: Any) -> Any:
    """What Where does. A flag that depends on sizes is an expression that comes to 0 or 1."""
    if flag == 1 or yes == no:
        return yes
    if flag == 0:
        return no
    yes, no = _whole(yes), _whole(no)
    if UNKNOWN in (flag, yes, no):
        return UNKNOWN
    for extreme, (left, right) in ((minimum, (yes, no)), (maximum, (no, yes))):
        if flag in (_less(node, left, right), 1 - _less(node, right, left)):
            return extreme(yes, no)
    return no + flag * (yes - no)


def _power(node: Node, base: Dim, exponent: Dim) -> Dim:
    if not (isinstance(exponent, int) and 0 <= exponent < 64):
        return UNKNOWN
    return through_double(node, product([base] * exponent))


def through_double(node: Node, dim: Dim) -> Dim:
    """Runtimes work out the powers, reductions and truncated remainders of integers in doubles."""
    return dim if _lies_within(node, dim, -_EXACT_IN_DOUBLES, _EXACT_IN_DOUBLES) else UNKNOWN


_ON_WHOLE_NUMBERS: Mapping[str, Callable[[Node, Dim, Dim], Dim]] = {
    "Add": lambda _, a, b: a + b,
    "Sum": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Mul": lambda _, a, b: a * b,
    "Div": _truncated_quotient,
    "Pow": _power,
    "Min": lambda _, a, b: minimum(a, b),
    "Max": lambda _, a, b: maximum(a, b),
    "Equal": _equal,
    "Less": _less,
    "Greater": lambda node, a, b: _less(node, b, a),
    "LessOrEqual": lambda node, a, b: 1 - _less(node, b, a),
    "GreaterOrEqual": lambda node, a, b: 1 - _less(node, a, b),
    "And": lambda _, a, b: a * b,
    "Or": lambda _, a, b: 1 - (1 - a) * (1 - b),
    "Xor": lambda _, a, b: a + b - 2 * a * b,
}
_ON_FLOATS: Mapping[str, Callable[[float, float], Any]] = {
    "Add": operator.add,
    "Sum": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a / b if b else UNKNOWN,
    "Min": min,
    "Max": max,
    "Equal": operator.eq,
    "Less": operator.lt,
    "Greater": operator.gt,
    "LessOrEqual": operator.le,
    "GreaterOrEqual": operator.ge,
}


def combine(node: Node, op_type: str, dtype: int, left: Any, right: Any) -> Any:
    """Apply a binary operator to elements of type `dtype`. The result has yet to be `stored`."""
    if dtype not in FLOATS:
        return _ON_WHOLE_NUMBERS[op_type](node, left, _whole(right))
    if isinstance(left, float) and isinstance(right, float) and op_type in _ON_FLOATS:
        return _ON_FLOATS[op_type](left, right) if math.isfinite(left + right) else UNKNOWN
    if op_type == "Div":
        divisor = _whole(right)
        usable = isinstance(divisor, int) and 0 < divisor <= _MAX_DIVISOR
        return _ratio(_whole(left), divisor) if isinstance(divisor, int) and usable else UNKNOWN
    if op_type == "Mul":
        for size, scale in ((left, right), (right, left)):
            if scale == 0:
                return UNKNOWN  # The product may be a NaN, or a zero of either sign.
            if isinstance(scale, float) and math.isfinite(scale):
                top, bottom = scale.as_integer_ratio()
                return _ratio(_whole(size) * top, bottom) if bottom <= _MAX_DIVISOR else UNKNOWN
    result = _ON_WHOLE_NUMBERS[op_type](node, _whole(left), _whole(right))
    return UNKNOWN if isinstance(result, int) and abs(result) > _EXACT_UP_TO[dtype] else result


def operation(node: Node, op_type: str, dtype: int) -> Callable[[Any, Any], Any]:
    """One step of a sum or the like, which rounds and overflows by itself."""
    return lambda left, right: stored(node, combine(node, op_type, dtype, left, right), dtype)


def _whole(element: Any) -> Dim:
    if isinstance(element, float):
        return int(element) if element.is_integer() and abs(element) <= 2**24 else UNKNOWN
    return element if isinstance(element, int | Expr) else UNKNOWN


def _ratio(top: Dim, bottom: int) -> Dim | Ratio:
    exact = top if top is UNKNOWN else exact_quotient(top, bottom)
    return Ratio(top, bottom) if exact is None else exact


def transform(op_type: str, element: Any) -> Any:
    """Apply a unary operator. The result has yet to be `stored`."""
    match op_type, element:
        case "Floor", Ratio(top, bottom):
            return top // bottom
        case "Ceil", Ratio(top, bottom):
            return ceil_div(top, bottom)
        case _, Ratio():
            return UNKNOWN
        case _, float() if not math.isfinite(element):
            return UNKNOWN
        case "Floor", float():
            return math.copysign(math.floor(element), element)
        case "Ceil", float():
            return math.copysign(math.ceil(element), element)
        case "Round", float():
            return math.copysign(round(element), element)
        case "Floor" | "Ceil" | "Round", _:
            return element
        case "Sqrt", float() if element >= 0:
            return math.sqrt(element)
        case "Reciprocal", float() if element:
            return 1 / element
        case "Neg", _:
            return -element
        case "Not", _:
            return 1 - element
        case "Abs", _:
            return maximum(element, -element) if isinstance(element, Expr) else abs(element)
        case "Relu", _:
            return maximum(element, 0) if isinstance(element, Expr) else max(element, 0)
    return UNKNOWN


def stored(node: Node, element: Any, dtype: int) -> Any:
    """The element as a tensor of one of the `FOLLOWED` types holds it: what Cast does."""
    if dtype == TensorProto.BOOL:
        if isinstance(element, int | float):
            return int(bool(element))
        flag = _whole(element)
        return flag if at_most(0, flag) and at_most(flag, 1) else 1 - _equal(node, flag, 0)
    if dtype in FLOATS:
        return _stored_float(node, element, dtype)
    if isinstance(element, Ratio):
        element = _truncated_quotient(node, *element)
    elif isinstance(element, float):
        element = int(element) if math.isfinite(element) else UNKNOWN
    row = DTYPES[dtype]
    least = -(1 << row.bits - 1) if row.kind == "int" else 0
    return element if _lies_within(node, element, least, least + (1 << row.bits) - 1) else UNKNOWN


def _lies_within(node: Node, dim: Dim, least: int, most: int) -> bool:
    if isinstance(dim, int):
        return least <= dim <= most
    if most > _MOST_ELEMENTS and _magnitude(dim) <= most:
        return least < 0 or node.is_natural(dim)
    return node.at_most(least, dim) and node.at_most(dim, most)


@lru_cache(maxsize=4096)
def _magnitude(dim: Dim) -> int:
    """How large an expression gets in a run that a machine can hold, for the types of 64 bits.

    Different sizes multiply to a number of elements. Powers of one size and large factors go beyond that.
    """

    def largest(atom: Atom) -> int:
        return max(map(_magnitude, atom.operands), default=_MOST_ELEMENTS)

    total = 0
    for monomial, factor in terms_of(dim).items():
        repeats = len(monomial) - len(set(monomial))
        total += abs(factor) * max(map(largest, monomial), default=1) * _LONGEST_SQUARE_SIDE**repeats
    return total


def _stored_float(node: Node, element: Any, dtype: int) -> Any:
    limit = _EXACT_UP_TO[dtype]
    if isinstance(element, Ratio):
        # Nearer to the limit, a quotient may round to the next whole number.
        return element if _lies_within(node, element.top, -limit // 2, limit // 2) else UNKNOWN
    if isinstance(element, Expr):
        return element if _lies_within(node, element, -limit, limit) else UNKNOWN
    if dtype == TensorProto.DOUBLE:
        return float(element)
    if isinstance(element, int) and abs(element) > _EXACT_IN_DOUBLES:
        return UNKNOWN  # By way of a double it would be rounded twice.
    try:
        return struct.unpack("<f", struct.pack("<f", element))[0]
    except OverflowError:
        return UNKNOWN


# Moving elements about, as NumPy would


def fixed(shape: Shape) -> tuple[int, ...]:
    """The shape of a value that `is_small`, or has contents."""
    return cast(tuple[int, ...], shape)


def holding(result: Value, compute: Callable[[], Iterable[Any]], *sources: Value) -> Value:
    """`result` with the contents that `compute` gives, if it is small and those of all sources are known."""
    if any(source.data is None for source in sources) or not result.is_small:
        return result
    return result._replace(data=tuple(compute()))


def select(value: Value, picks: Mapping[int, Sequence[int]], order: Sequence[int] | None = None) -> list[Any]:
    """The elements at the positions picked for some axes, the others whole, with the axes in `order`."""
    shape, elements = fixed(value.shape), value.elements
    strides = [1] * len(shape)
    for axis in reversed(range(1, len(shape))):
        strides[axis - 1] = strides[axis] * shape[axis]
    offsets = [0]
    for axis in range(len(shape)) if order is None else order:
        positions = picks.get(axis, range(shape[axis]))
        offsets = [offset + position * strides[axis] for offset in offsets for position in positions]
    return [elements[offset] for offset in offsets]


def stretch(value: Value, shape: Shape) -> Sequence[Any]:
    """The elements, broadcast or tiled to `shape`."""
    if value.dims == shape:
        return value.elements
    own = (1,) * (len(shape) - value.rank) + fixed(value.shape)
    picks = {axis: [i % own[axis] for i in range(size)] for axis, size in enumerate(fixed(shape))}
    return select(value._replace(dims=own), picks)


def concatenate(parts: Sequence[Value], axis: int) -> list[Any]:
    rows = math.prod(fixed(parts[0].shape)[:axis])
    joined: list[Any] = []
    for row in range(rows):
        for part in parts:
            width = len(part.elements) // rows
            joined += part.elements[row * width : (row + 1) * width]
    return joined
