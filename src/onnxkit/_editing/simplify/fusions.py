"""Operators that an exporter spelt out, because the opset of its day lacked them."""

from __future__ import annotations

import math

from onnxkit._editing.simplify.common import followed_by, listed_ints, same_shape
from onnxkit._proto import TensorProto
from onnxkit._rewriting import (
    EditableNode,
    Part,
    Pattern,
    Tensor,
    constant,
    either,
    fixed_shape,
    op,
    optional,
    rule,
)
from onnxkit._tensors import DTYPES, np

# The norms work in float32 whatever they are given, and runtimes lack the others for doubles.
_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16)
_SINCE = {"HardSwish": 14, "LayerNormalization": 17, "Mish": 18, "Gelu": 20, "RMSNormalization": 23}


def _can_use(node: EditableNode, op_type: str) -> bool:
    return node.opset >= _SINCE[op_type] and node.result().dtype in _TYPES


def _mean(x: Part, name: str) -> Pattern:
    return op.ReduceMean(x, optional(constant()), keepdims=1).named(name)


def _root_of_mean_square(x: str) -> Pattern:
    square = either(op.Pow(x, 2), op.Mul(x, x))
    return op.Sqrt(op.Add(_mean(square, "spread"), constant("epsilon")))


@rule(
    op.Mul(
        "x", either(op.Reciprocal(op.Sqrt.named("root").shared()), op.Div(1, op.Sqrt.named("root").shared()))
    )
)
def divide_by_root(node: EditableNode, x: str, root: EditableNode) -> None:
    """A product with the reciprocal of a square root becomes a division, as norms are recognized by it."""
    if not node.attributes:  # The oldest Mul says by them how it broadcasts.
        node.become("Div", x, root.output())


@rule(op.Div("x", _root_of_mean_square("x")))
def fuse_norms(node: EditableNode, x: str, spread: EditableNode, epsilon: Tensor) -> None:
    """A spelt-out LayerNormalization or RMSNormalization becomes that operator."""
    axis = _first_axis(spread)
    if axis is None or epsilon.item is None or epsilon.rank > node.value().rank:
        return
    shape = fixed_shape(node.value()._replace(dims=node.value().shape[axis:]))
    if not shape or not all(shape) or node.result().dtype not in _TYPES:
        return
    ones = np.ones(shape, DTYPES[node.result().dtype].dtype)
    centred = node.source()
    found = centred and next(op.Sub("x", _mean("x", "mean")).matches(centred), None)
    if found and _first_axis(found["mean"]) == axis:
        if _can_use(node, "LayerNormalization"):
            node.become("LayerNormalization", found["x"], ones, axis=axis, epsilon=float(epsilon.item))
    elif _can_use(node, "RMSNormalization"):
        node.become("RMSNormalization", x, ones, axis=axis, epsilon=float(epsilon.item))


def _first_axis(mean: EditableNode) -> int | None:
    """The first of the axes of a mean, counted from the end, if they are all from there on."""
    rank = mean.value().rank
    axes = sorted(axis % rank - rank for axis in (listed_ints(mean, "axes", 1) if rank else None) or ())
    return axes[0] if axes and axes == list(range(axes[0], 0)) else None


@rule(op("Mul", "Add")(op("LayerNormalization", "RMSNormalization").named("norm"), constant("tensor")))
def fuse_into_norm(node: EditableNode, norm: EditableNode, tensor: Tensor) -> None:
    """A scale or a bias goes into the norm before it."""
    scale, bias = norm.constant(1), norm.constant(2)
    if scale is None or (norm.input(2) and bias is None) or any(norm.outputs[1:]):
        return
    fits = tensor.size == 1 or (tensor.size == scale.size and tensor.shape[-scale.rank :] == scale.shape)
    if not (
        fits
        and scale.rank
        and tensor.dtype == scale.dtype
        and same_shape(node, node.result().dims, norm.result().dims)
    ):
        return
    numbers = tensor.array.reshape(scale.shape if tensor.size > 1 else ())
    if (node.op_type == "Mul" or norm.op_type == "LayerNormalization") and (
        weights := followed_by(node, numbers, scale, bias)
    ):
        node.absorb(norm, norm.input(), *weights)


def _half_product(gate: Part) -> list[Pattern]:
    """`0.5 * x * gate`, however it is bracketed."""
    return [
        op.Mul(op.Mul("x", gate), 0.5),
        op.Div(op.Mul("x", gate), 2),
        op.Mul(either(op.Mul("x", 0.5), op.Div("x", 2)), gate),
        op.Mul("x", either(op.Mul(gate, 0.5), op.Div(gate, 2))),
    ]


_ERF = op.Add(op.Erf(either(op.Div("x", math.sqrt(2)), op.Mul("x", math.sqrt(0.5)))), 1)
_CUBE = either(op.Pow("x", 3), op.Mul(op.Mul("x", "x"), "x"))
_TANH = op.Add(op.Tanh(op.Mul(op.Add("x", op.Mul(_CUBE, 0.044715)), math.sqrt(2 / math.pi))).named("tanh"), 1)


@rule(*_half_product(either(_ERF, _TANH)))
def fuse_gelu(node: EditableNode, x: str, tanh: EditableNode | None) -> None:
    """A spelt-out Gelu becomes that operator."""
    if _can_use(node, "Gelu"):
        node.become("Gelu", x, approximate="tanh" if tanh else None)


_RELU6 = op.Clip(op.Add("x", 3), 0, 6)


@rule(
    op.Mul("x", op.HardSigmoid("x", alpha=1 / 6, beta=0.5)),
    op.Mul("x", op.Div(_RELU6, 6)),
    op.Div(op.Mul("x", _RELU6), 6),
)
def fuse_hard_swish(node: EditableNode, x: str) -> None:
    """A spelt-out HardSwish becomes that operator."""
    if _can_use(node, "HardSwish"):
        node.become("HardSwish", x)


@rule(op.Mul("x", op.Tanh(op.Softplus("x"))))
def fuse_mish(node: EditableNode, x: str) -> None:
    """A spelt-out Mish becomes that operator."""
    if _can_use(node, "Mish"):
        node.become("Mish", x)
