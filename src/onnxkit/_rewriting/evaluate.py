"""The results of a node whose inputs are constant, where they can be had for certain."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from onnxkit._proto import TensorProto
from onnxkit._rewriting.kernels import KERNELS, Function, Kernel, Undefined
from onnxkit._rewriting.node import EditableNode
from onnxkit._rewriting.tensor import SMALL, Tensor
from onnxkit._shapes import Value
from onnxkit._tensors import DTYPES, Array, np

_RESHAPING = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal"})
_NOT_COMPUTED = (Undefined, ArithmeticError, LookupError, ValueError, TypeError)


def can_evaluate(node: EditableNode) -> bool:
    return not node.domain and (node.op_type in KERNELS or node.op_type in _RESHAPING)


def is_rounded(node: EditableNode, results: Sequence[Tensor]) -> bool:
    """Whether a runtime may give a neighbouring number for an element of the results."""
    kernel = KERNELS.get(node.op_type)
    if not (kernel and DTYPES[results[0].dtype].kind == "float"):
        return False
    if not (kernel.rounds or _computes_in_half(node, kernel)):
        return False
    if results[0].size <= SMALL and (node.op_type == "Pow" or not kernel.rounds):
        inputs = list(map(node.constant, range(len(node.inputs))))
        call = _bind(kernel, node, [tensor is not None for tensor in inputs])
        with np.errstate(all="ignore"):
            wide = call(*(tensor.array.astype(np.float64) for tensor in inputs if tensor))
        return not np.array_equal(wide, results[0].array)
    return True


def _computes_in_half(node: EditableNode, kernel: Kernel) -> bool:
    """Some runtimes round each float16 result, and others hand it on in float32."""
    return node.result().dtype == TensorProto.FLOAT16 and (kernel.rounds or node.op_type in _ARITHMETIC)


def evaluate(node: EditableNode, inputs: Sequence[Tensor | None]) -> list[Tensor] | None:
    """The outputs, lazy where they are large. None if they cannot be had for certain."""
    results = [node.result(position) for position in range(len(node.outputs))]
    if not (can_evaluate(node) and all(result.dtype and result.kind == "tensor" for result in results)):
        return None
    shapes = list(map(fixed_shape, results))
    given = [tensor for tensor in inputs if tensor is not None]
    try:
        if node.op_type in _RESHAPING:
            return None if shapes[0] is None else [given[0].reshape(shapes[0])]
        kernel = KERNELS[node.op_type]
        dtypes = [tensor.dtype for tensor in given] + [result.dtype for result in results]
        if not (kernel.moves or all(map(_is_plain, dtypes))):
            return None
        call = _bind(kernel, node, [tensor is not None for tensor in inputs])
        if None in shapes and node.op_type not in ("NonZero", "Compress"):
            return None
        in_half = _computes_in_half(node, kernel)
        is_sure = kernel.is_total and (kernel.moves or all(DTYPES[code].kind == "float" for code in dtypes))
        is_small = all(math.prod(shape or ()) <= SMALL for shape in shapes)
        # What is to be computed later must not fail then. Many small outputs come from one call.
        if in_half or not is_sure or (is_small and len(shapes) > 1):
            out_of_range: Literal["raise", "ignore"] = "raise" if in_half else "ignore"
            with np.errstate(all="ignore", over=out_of_range, under=out_of_range if is_small else "ignore"):
                arrays = _as_list(call(*(tensor.array for tensor in given)))
                shapes = [
                    np.shape(array) if shape is None else shape
                    for array, shape in zip(arrays, shapes, strict=True)
                ]
                checked = [_checked(*parts) for parts in zip(arrays, results, shapes, strict=True)]
            if all(array.size <= SMALL for array in checked):
                return list(map(Tensor, checked))
        return [
            Tensor.computed(
                result.dtype, shape or (), partial(_output, call, position, result, shape), *given
            )
            for position, (result, shape) in enumerate(zip(results, shapes, strict=True))
        ]
    except _NOT_COMPUTED:
        return None


def fixed_shape(value: Value) -> tuple[int, ...] | None:
    dims: Any = value.dims
    return dims if dims is not None and all(isinstance(dim, int) for dim in dims) else None


def _is_plain(dtype: int) -> bool:
    element = DTYPES[dtype]
    return element.module == "numpy" and element.kind not in ("string", "complex")


def _bind(kernel: Kernel, node: EditableNode, present: Sequence[bool]) -> Function:
    """A function of the arrays that are given. It holds no node, since a lazy tensor will hold it."""
    if not node.attributes.keys() <= set(kernel.parameters):
        raise Undefined  # Such as the `broadcast` and `axis` of the oldest versions.
    code = kernel.function.__code__
    by_position = kernel.parameters[: min(len(present), code.co_argcount)]
    values = {name: node[name] for name in kernel.parameters if name not in by_position}
    keywords = {
        name: Tensor(value).array if isinstance(value, TensorProto) else value
        for name, value in values.items()
        if value is not None
    }
    if "parts" in kernel.parameters:
        keywords["parts"] = len(node.outputs)
    return partial(_call, kernel.function, tuple(present), keywords)


def _call(function: Function, present: Sequence[bool], keywords: dict[str, Any], *arrays: Array) -> Any:
    given = iter(arrays)
    return function(*(next(given) if is_given else None for is_given in present), **keywords)


def _as_list(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


def _output(
    call: Function, position: int, value: Value, shape: tuple[int, ...] | None, *arrays: Array
) -> Array:
    return _checked(_as_list(call(*arrays))[position], value, shape)


def _checked(result: Any, value: Value, shape: tuple[int, ...] | None) -> Array:
    array = np.asarray(result, DTYPES[value.dtype].dtype if not isinstance(result, np.ndarray) else None)
    if array.shape != shape:
        raise Undefined
    return array.astype(DTYPES[value.dtype].dtype, copy=False)
