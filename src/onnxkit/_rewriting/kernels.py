"""What an operator gives for constant inputs, in NumPy.

A kernel takes inputs by position and attributes by name, so that one serves the versions before and
after an attribute became an input. Where runtimes may differ, it raises `Undefined`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from onnxkit._proto import TensorProto
from onnxkit._rewriting.tensor import SMALL
from onnxkit._tensors import DTYPES, Array, np

Function: TypeAlias = Callable[..., Any]


class Undefined(Exception):
    """The specification leaves the result open, or makes it an error."""


class Kernel(NamedTuple):
    function: Function
    parameters: tuple[str, ...]
    moves: bool
    """It only moves elements, and so takes every type."""
    is_total: bool
    """For floating-point data whose shapes fit, it cannot fail."""
    rounds: bool
    """The last bit of a floating-point result depends on the runtime."""


KERNELS: dict[str, Kernel] = {}


def _kernel(
    *op_types: str, moves: bool = False, is_total: bool = False, rounds: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        KERNELS.update(dict.fromkeys(op_types, Kernel(function, parameters, moves, is_total, rounds)))
        return function

    return register


def _require(condition: Any) -> None:
    if not condition:
        raise Undefined


def _ints(values: Any) -> list[int]:
    return [int(value) for value in np.ravel(values)]


def _is_float(array: Array) -> bool:
    return array.dtype.kind == "f"


def _without_nan(*arrays: Array) -> None:
    _require(not any(_is_float(array) and np.isnan(array).any() for array in arrays))


# Element by element


def _ufunc(name: str, *arrays: Array) -> Any:
    return getattr(np, name)(*arrays)


def _in_double(name: str, array: Array) -> Any:
    return _ufunc(name, array.astype(np.float64))


for _op_type, _name in {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Neg": "negative",
    "Abs": "absolute",
    "Sqrt": "sqrt",
    "Floor": "floor",
    "Ceil": "ceil",
    "Round": "rint",
    "IsNaN": "isnan",
    "Equal": "equal",
    "Less": "less",
    "Greater": "greater",
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
    "Not": "logical_not",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "BitwiseNot": "invert",
}.items():
    _kernel(_op_type, is_total=True)(lambda *arrays, name=_name: _ufunc(name, *arrays))

for _op_type in ("Exp", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Asin", "Acos", "Atan"):
    _name = _op_type.replace("A", "arc").lower()
    _kernel(_op_type, is_total=True, rounds=True)(lambda *arrays, name=_name: _in_double(name, *arrays))


@_kernel("Div", is_total=True)
def _div(top: Array, bottom: Array) -> Any:
    if _is_float(top):
        return top / bottom
    _require(bottom.all() and not (top == np.iinfo(top.dtype).min)[top < 0].any())
    return (top - np.fmod(top, bottom)) // bottom


@_kernel("Mod")
def _mod(top: Array, bottom: Array, *, fmod: int = 0) -> Any:
    _require(bottom.all() and (fmod or not _is_float(top)))
    # onnxruntime takes the C remainder of integers in doubles.
    _require(
        _is_float(top)
        or not fmod
        or max(np.abs(array.astype(float)).max(initial=0) for array in (top, bottom)) < 2**53
    )
    return np.fmod(top, bottom) if fmod else np.mod(top, bottom)


@_kernel("Pow", is_total=True, rounds=True)
def _pow(base: Array, exponent: Array) -> Any:
    result = base.astype(np.float64) ** exponent.astype(np.float64)
    if not _is_float(base):
        _require(
            ((result == np.floor(result)) & (np.abs(result) < min(2**53, np.iinfo(base.dtype).max))).all()
        )
    return result


@_kernel("Reciprocal", is_total=True)
def _reciprocal(x: Array) -> Any:
    return x.dtype.type(1) / x


@_kernel("Sigmoid", is_total=True, rounds=True)
def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x.astype(np.float64)))


@_kernel("Softplus", is_total=True, rounds=True)
def _softplus(x: Array) -> Any:
    return np.logaddexp(0, x.astype(np.float64))


@_kernel("IsInf", is_total=True)
def _is_inf(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@_kernel("Erf", rounds=True)
def _erf(x: Array) -> Any:
    _require(_is_float(x) and x.size <= SMALL)
    return np.reshape(list(map(math.erf, x.flat)), x.shape)


@_kernel("Sign")
def _sign(x: Array) -> Any:
    _without_nan(x)
    return np.sign(x)


@_kernel("Relu")
def _relu(x: Array) -> Any:
    return _max(x, np.zeros((), x.dtype))


@_kernel("Max")
def _max(*arrays: Array) -> Any:
    _without_nan(*arrays)
    return reduce(np.maximum, arrays)


@_kernel("Min")
def _min(*arrays: Array) -> Any:
    _without_nan(*arrays)
    return reduce(np.minimum, arrays)


@_kernel("Sum", is_total=True, rounds=True)
def _sum(*arrays: Array) -> Any:
    return reduce(np.add, arrays)


@_kernel("Mean", is_total=True, rounds=True)
def _mean(*arrays: Array) -> Any:
    return _sum(*arrays) / len(arrays)


@_kernel("Clip")
def _clip(x: Array, min: Any = None, max: Any = None) -> Any:
    # A bound that is left out is the largest finite number, for some runtimes.
    _require(not _is_float(x) or np.isfinite(x).all())
    x = x if min is None else _max(x, np.asarray(min, x.dtype).reshape(()))
    return x if max is None else _min(x, np.asarray(max, x.dtype).reshape(()))


@_kernel("Where", moves=True, is_total=True)
def _where(condition: Array, x: Array, y: Array) -> Any:
    return np.where(condition, x, y)


@_kernel("Cast", is_total=True)
def _cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "") -> Any:
    target = DTYPES[to].dtype
    if _is_float(x) and target.kind in "iu":
        limits = np.iinfo(target)
        whole = np.trunc(x.astype(np.float64))
        _require(((whole >= limits.min) & (whole < limits.max + 1)).all())
    if to == TensorProto.FLOAT16 and x.dtype.itemsize > 2 and x.dtype != np.float32:
        # Some runtimes go through float32, and so round twice. A weight is not read to find out.
        _require(x.size <= SMALL and np.array_equal(x.astype(np.float32).astype(target), x.astype(target)))
    return x.astype(target)


# Moving elements


@_kernel("Transpose", moves=True, is_total=True)
def _transpose(x: Array, *, perm: Sequence[int] | None = None) -> Any:
    return x.transpose(perm)


@_kernel("Concat", moves=True, is_total=True)
def _concat(*arrays: Array, axis: int = 1) -> Any:
    return np.concatenate(arrays, axis)


@_kernel("Split", moves=True, is_total=True)
def _split(x: Array, split: Any = None, *, axis: int = 0, num_outputs: int = 0, parts: int) -> Any:
    sizes = [-(-x.shape[axis] // parts)] * parts if split is None else _ints(split)
    return np.split(x, np.cumsum(sizes)[:-1], axis)


@_kernel("Slice", moves=True, is_total=True)
def _slice(x: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    count = len(starts)
    index = [slice(None)] * x.ndim
    listed = range(count) if axes is None else _ints(axes), [1] * count if steps is None else _ints(steps)
    for start, end, axis, step in zip(_ints(starts), _ints(ends), *listed, strict=True):
        if step < 0:
            # Python gives nothing for a start before the first element, and ONNX gives that element.
            start = max(start, -x.shape[axis])
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


@_kernel("Gather", moves=True)
def _gather(x: Array, indices: Array, *, axis: int = 0) -> Any:
    return np.take(x, indices, axis)


@_kernel("GatherElements", moves=True)
def _gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Any:
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return x[tuple(index)]


@_kernel("GatherND", moves=True)
def _gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Any:
    _require(not batch_dims)
    return x[tuple(np.moveaxis(indices, -1, 0))]


@_kernel("ScatterND", moves=True)
def _scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Any:
    index = tuple(np.moveaxis(indices, -1, 0))
    places = np.arange(math.prod(x.shape[: len(index)])).reshape(x.shape[: len(index)])[index]
    _require(reduction == "none" and np.unique(places).size == places.size)
    result = x.copy()
    result[index] = updates
    return result


@_kernel("ScatterElements", moves=True)
def _scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Any:
    index: list[Array] = list(np.indices(indices.shape))
    index[axis] = indices
    return _scatter_nd(x, np.stack(index, -1), updates, reduction=reduction)


@_kernel("Compress", moves=True)
def _compress(x: Array, condition: Array, *, axis: int | None = None) -> Any:
    _require(x.size <= SMALL)
    return np.compress(condition, x, axis)


@_kernel("Expand", moves=True, is_total=True)
def _expand(x: Array, shape: Array) -> Any:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(_ints(shape))))


@_kernel("Tile", moves=True, is_total=True)
def _tile(x: Array, repeats: Array) -> Any:
    return np.tile(x, _ints(repeats))


@_kernel("Pad", moves=True)
def _pad(x: Array, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Any:
    amounts = _ints(pads)
    _require(min(amounts, default=0) >= 0 and x.dtype.kind in "fiub")
    widths = [(0, 0)] * x.ndim
    for position, axis in enumerate(range(x.ndim) if axes is None else _ints(axes)):
        widths[axis] = amounts[position], amounts[position + len(amounts) // 2]
    if mode != "constant":
        # Runtimes differ where an amount is more than one reflection gives.
        _require(all(max(pair) < size for pair, size in zip(widths, x.shape, strict=True)))
        _require(mode in ("edge", "reflect", "wrap"))
        return np.pad(x, widths, mode)  # type: ignore[call-overload]
    return np.pad(x, widths, constant_values=np.asarray(0 if value is None else value, x.dtype).reshape(()))


@_kernel("Trilu")
def _trilu(x: Array, k: Any = None, *, upper: int = 1) -> Any:
    return (np.triu if upper else np.tril)(x, 0 if k is None else int(k.item()))


# New elements


@_kernel("ConstantOfShape", moves=True, is_total=True)
def _constant_of_shape(shape: Array, *, value: Any = None) -> Any:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), _ints(shape))


@_kernel("Range")
def _range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Any:
    # Runtimes multiply or add up, which is the same only for whole numbers that the type holds.
    ends = [float(array.item()) for array in (start, limit, delta)]
    exact = 2 ** (np.finfo(start.dtype).nmant if _is_float(start) else 53)
    _require(all(number.is_integer() and abs(number) <= exact for number in ends))
    return np.arange(*map(int, ends))


@_kernel("EyeLike")
def _eye_like(x: Array, *, dtype: int = 0, k: int = 0) -> Any:
    return np.eye(x.shape[0], x.shape[1], k, bool)


@_kernel("OneHot")
def _one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Any:
    # A negative index counts from the end only in later versions.
    _require(not _is_float(indices) and indices.min(initial=0) >= 0)
    is_hot = indices[..., None] == np.arange(int(depth.item()))
    return np.where(np.moveaxis(is_hot, -1, axis), values[1], values[0])


@_kernel("NonZero")
def _non_zero(x: Array) -> Any:
    _require(x.ndim and x.size <= SMALL)
    return np.array(np.nonzero(x), np.int64)


# Many elements into one


def _reduced(function: Function, x: Array, axes: Any, keepdims: int, noop: int) -> Any:
    chosen = tuple(() if axes is None else _ints(axes))
    _require(x.size and (chosen or not noop))
    _without_nan(x)
    # onnxruntime takes some integers through doubles, and saturates others.
    wide = function(x.astype(np.float64), axis=chosen or None, keepdims=bool(keepdims))
    if x.dtype.kind in "iu":
        _require((np.abs(wide) < min(2**53, np.iinfo(x.dtype).max)).all() and (wide == np.floor(wide)).all())
    return wide


_REDUCTIONS: dict[str, Function] = {
    "ReduceSum": lambda x, **how: x.sum(**how),
    "ReduceProd": lambda x, **how: x.prod(**how),
    "ReduceMean": lambda x, **how: x.mean(**how),
    "ReduceMax": lambda x, **how: x.max(**how),
    "ReduceMin": lambda x, **how: x.min(**how),
    "ReduceL1": lambda x, **how: np.abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt(np.square(x).sum(**how)),
    "ReduceSumSquare": lambda x, **how: np.square(x).sum(**how),
}

for _op_type in _REDUCTIONS:

    def _reduce(
        x: Array,
        axes: Any = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
        name: str = _op_type,
    ) -> Any:
        return _reduced(_REDUCTIONS[name], x, axes, keepdims, noop_with_empty_axes)

    _kernel(_op_type, rounds=_op_type not in ("ReduceMax", "ReduceMin"))(_reduce)


for _op_type in ("ArgMax", "ArgMin"):

    def _arg(
        x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0, name: str = _op_type
    ) -> Any:
        _without_nan(x)
        find = partial(getattr(np, name.lower()), axis=axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - find(np.flip(x, axis)) if select_last_index else find(x)

    _kernel(_op_type)(_arg)


@_kernel("Softmax", rounds=True)
def _softmax(x: Array, *, axis: int = -1) -> Any:
    # Along any other axis, the versions differ.
    _require(axis in (-1, x.ndim - 1) and np.isfinite(x).all())
    powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@_kernel("CumSum", rounds=True)
def _cum_sum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Any:
    _require(not (exclusive or reverse))
    return np.cumsum(x, int(axis.item()), np.float64 if _is_float(x) else x.dtype)


@_kernel("MatMul", is_total=True, rounds=True)
def _mat_mul(left: Array, right: Array) -> Any:
    # Doubles keep the result the same, whichever BLAS adds in whichever order.
    return left.astype(np.float64) @ right.astype(np.float64) if _is_float(left) else left @ right


@_kernel("Gemm", rounds=True)
def _gemm(
    left: Array,
    right: Array,
    bias: Any = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    _require(_is_float(left) and beta)  # With a `beta` of 0, some runtimes do not read the bias.
    product = alpha * _mat_mul(left.T if transA else left, right.T if transB else right)
    return product if bias is None else product + beta * bias.astype(np.float64)


@_kernel("Einsum", rounds=True)
def _einsum(*arrays: Array, equation: str) -> Any:
    _require(_is_float(arrays[0]) and math.prod(array.size for array in arrays) <= SMALL**2)
    return np.einsum(equation.replace(" ", ""), *(array.astype(np.float64) for array in arrays))
