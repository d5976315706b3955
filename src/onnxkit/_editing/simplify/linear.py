"""Scales, biases, norms and Pads go into the Conv, Gemm or MatMul beside them."""

from __future__ import annotations

from typing import Any

from onnxkit._editing.simplify.common import (
    FULL_BROADCASTING,
    followed_by,
    freed_bytes,
    is_affordable,
    is_filled_with,
    is_positive,
    listed_ints,
)
from onnxkit._proto import TensorProto
from onnxkit._rewriting import EditableNode, Operand, Tensor, constant, op, rule
from onnxkit._tensors import DTYPES, Array, np

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_LAYER = op("Conv", "ConvTranspose", "Gemm", "MatMul").named("layer")
_GEMM_BROADCASTS = 7
# A factor beyond this could take a weight out of its type's range, where the result was still within it.
_LARGEST_FACTOR = 1e8


@rule(op.BatchNormalization(_LAYER, *map(constant, ("scale", "shift", "mean", "variance"))))
def fuse_batch_norm(
    node: EditableNode, layer: EditableNode, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor
) -> None:
    """A BatchNormalization goes into the weights of the Conv, Gemm or MatMul before it."""
    is_training = node["training_mode"] or any(node.outputs[1:]) or node["is_test"] == 0
    shape = _channel_shape(layer)
    if is_training or node["spatial"] == 0 or shape is None or not _takes_bias(layer):
        return
    if all(tensor.shape == shape[:1] for tensor in (scale, shift, mean, variance)):
        with np.errstate(all="ignore"):
            factor = _doubles(scale) / np.sqrt(_doubles(variance) + node["epsilon"])
            _absorb(node, layer, factor, _doubles(shift) - _doubles(mean) * factor)


@rule(op("Mul", "Div")(_LAYER, constant("factor")))
def fuse_scale(node: EditableNode, layer: EditableNode, factor: Tensor) -> None:
    """A factor for each channel goes into the weights of the Conv, Gemm or MatMul before it."""
    if (numbers := _by_channel(node, layer, factor)) is not None:
        with np.errstate(all="ignore"):
            _absorb(node, layer, numbers if node.op_type == "Mul" else 1 / numbers, None)


@rule(op("Add", "Sub")(_LAYER, constant("bias")))
def fuse_bias(node: EditableNode, layer: EditableNode, bias: Tensor) -> None:
    """A bias goes into the Conv or Gemm before it, and makes a Gemm of a MatMul of matrices."""
    if (numbers := _by_channel(node, layer, bias)) is not None and _takes_bias(layer):
        _absorb(node, layer, None, numbers if node.op_type == "Add" else -numbers)


@rule(op("Mul", "Add")(op.BatchNormalization.named("norm"), constant("tensor")))
def fuse_into_batch_norm(node: EditableNode, norm: EditableNode, tensor: Tensor) -> None:
    """A factor or a bias for each channel goes into the BatchNormalization before it."""
    scale, shift, rank = norm.constant(1), norm.constant(2), norm.result().rank
    if not (scale and shift and scale.rank == 1 and scale.dtype == shift.dtype == tensor.dtype):
        return
    padded = (1,) * (rank - tensor.rank) + tensor.shape
    fits = len(padded) == rank and (tensor.size == 1 or padded == (1, scale.size, *[1] * (rank - 2)))
    if not fits or scale.dtype not in _FLOATS or any(norm.outputs[1:]) or node.attributes:
        return
    if weights := followed_by(node, tensor.array.ravel(), scale, shift):
        node.absorb(norm, norm.input(), *weights, *norm.inputs[3:])


def _takes_bias(layer: EditableNode) -> bool:
    return layer.op_type != "MatMul" or layer.value().rank == 2


def _doubles(tensor: Tensor) -> Array:
    return tensor.array.astype(np.float64)


def _channel_shape(layer: EditableNode) -> tuple[int, ...] | None:
    """The shape that a number for each channel has in the layer's result. None if the weight is not fit."""
    weight = layer.constant(1)
    if weight is None or weight.dtype not in _FLOATS or not weight.size or layer.opset < _GEMM_BROADCASTS:
        return None
    if layer.op_type in ("Gemm", "MatMul"):
        return (weight.shape[0 if layer["transB"] else 1],) if weight.rank == 2 else None
    if weight.rank < 3 or layer["group"] < 1:
        return None
    channels = weight.shape[0] if layer.op_type == "Conv" else weight.shape[1] * layer["group"]
    return channels, *[1] * (weight.rank - 2)


def _by_channel(node: EditableNode, layer: EditableNode, tensor: Tensor) -> Array | None:
    """A number for each channel, if that is what the tensor broadcasts to."""
    shape = _channel_shape(layer)
    if shape is None or node.opset < FULL_BROADCASTING - 1:
        return None
    rank = len(shape) + 1 if layer.op_type != "MatMul" else 1 if tensor.rank < 2 else layer.result().rank
    padded = (1,) * (len(shape) - tensor.rank) + tensor.shape
    if tensor.rank > rank or (tensor.size > 1 and padded != (1,) * (len(padded) - len(shape)) + shape):
        return None
    return np.broadcast_to(_doubles(tensor).ravel(), shape[0]) if tensor.size else None


def _absorb(node: EditableNode, layer: EditableNode, factor: Array | None, shift: Array | None) -> None:
    """Let the node be a layer that gives `layer * factor + shift`."""
    weight, bias = layer.constant(1), layer.constant(2)
    assert weight is not None
    if layer.input(2) and bias is None:
        return
    new_weight: Operand = layer.input(1)
    total = None if bias is None else _doubles(bias) * (layer["beta"] if layer.op_type == "Gemm" else 1)
    if factor is not None:
        if (
            not (np.abs(factor) < _LARGEST_FACTOR).all()
            or (np.abs(factor[factor != 0]) < 1 / _LARGEST_FACTOR).any()
        ):
            return
        if not is_affordable(node, weight.nbytes, freed_bytes(layer, 1)):
            return
        new_weight = _scaled(layer, weight, factor)
        if weight.dtype == TensorProto.FLOAT16 and not _can_be_undone(layer, weight, new_weight, factor):
            return
        total = None if total is None else total * factor
    if shift is not None:
        total = shift if total is None else total + shift
    with np.errstate(all="ignore"):
        new_bias = None if total is None else total.astype(DTYPES[weight.dtype].dtype)
    if new_bias is None or np.isfinite(new_bias).all():
        node.absorb(layer, layer.input(), new_weight, new_bias, beta=None)
        if node.op_type == "MatMul" and new_bias is not None:
            node.become("Gemm", *node.inputs)


def _can_be_undone(layer: EditableNode, weight: Tensor, scaled: Tensor, factor: Array) -> bool:
    """Whether scaling has lost no more than a rounding. float16 has little room at either end."""
    with np.errstate(all="ignore"):
        before, after = _doubles(weight), _doubles(_scaled(layer, scaled, 1 / factor))
        return bool(np.abs(after - before).max() <= np.abs(before).max() * 2**-9)


def _scaled(layer: EditableNode, weight: Tensor, factor: Array) -> Tensor:
    shape: tuple[int, ...] = weight.shape
    if layer.op_type == "ConvTranspose":
        # Its weight has the input channels first, and the output channels of one group second.
        groups = layer["group"]
        shape, spread = (groups, weight.shape[0] // groups, weight.shape[1], -1), (groups, 1, -1, 1)
    elif layer.op_type == "Conv" or layer["transB"]:
        shape, spread = (len(factor), -1), (-1, 1)  # type: ignore[assignment]
    else:
        spread = (-1,)  # type: ignore[assignment]
    factors = factor.reshape(spread).astype(np.float64 if weight.dtype == TensorProto.DOUBLE else np.float32)

    def scale(array: Array) -> Any:
        return (array.reshape(shape) * factors).reshape(array.shape)

    return weight.map(scale)


@rule(op.Gemm)
def fuse_transpose_into_gemm(node: EditableNode) -> None:
    """A Gemm takes in the Transpose of an operand."""
    for position, flag in enumerate(("transA", "transB")):
        inner = node.source(position)
        if inner and inner.is_op("Transpose") and inner["perm"] in (None, (1, 0)):
            source = inner.source()
            if not (source and source.op_type == "DequantizeLinear"):
                transposed = int(not node[flag])
                node.set_input(position, inner.input())
                node.set(flag, transposed)


@rule(op("Conv", "AveragePool"))
def fuse_pad(node: EditableNode) -> None:
    """A Pad of zeros around the spatial axes goes into the Conv or AveragePool after it."""
    pad = node.source()
    if not (
        pad and pad.is_op("Pad") and pad["mode"] == "constant" and node["auto_pad"] in ("NOTSET", "VALID")
    ):
        return
    if not (is_filled_with(pad.constant(2), 0) if pad.input(2) else not pad["value"]):
        return
    amounts = _amounts(pad)
    if amounts is None or min(map(min, amounts)) < 0 or any(map(any, amounts[:2])):
        return
    added = [pair[side] for side in (0, 1) for pair in amounts[2:]]
    own = node["pads"] if node["pads"] and node["auto_pad"] == "NOTSET" else [0] * len(added)
    if len(own) != len(added) or not added:
        return
    pads = [first + second for first, second in zip(own, added, strict=True)]
    if node.op_type == "AveragePool":
        is_counted = node["count_include_pad"] or (node["count_include_pad"] == 0 and not any(own))
        fits = all(amount < size for amount, size in zip(pads, node["kernel_shape"] * 2, strict=True))
        if node["ceil_mode"] or not (is_counted and fits) or set(node["dilations"] or [1]) != {1}:
            return
        # onnxruntime pools no tensor that is empty before it is padded.
        if not all(is_positive(node, size) for size in pad.value().shape[2:]):
            return
        node.set("count_include_pad", 1)
    node.set_input(0, pad.input())
    node.set("pads", pads)
    node.set("auto_pad", None)


def _amounts(pad: EditableNode) -> list[tuple[int, int]] | None:
    """What a Pad adds before and after each axis."""
    numbers = listed_ints(pad, "pads", 1)
    if not numbers:
        return None
    half = len(numbers) // 2
    axes = pad.value(3).ints if pad.input(3) else range(half)
    amounts = [(0, 0)] * (pad.result().rank if pad.input(3) else half)
    for position, axis in enumerate(axes):
        amounts[axis] = numbers[position], numbers[position + half]
    return amounts
