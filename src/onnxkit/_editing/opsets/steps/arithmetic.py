"""Steps of the elementwise operators, the reductions, Softmax and its kin, and Gemm."""

import math
import struct

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.kinds import Step, list_to_input, take_as_tensor
from onnxkit._proto import TensorProto
from onnxkit._shapes import UNKNOWN
from onnxkit._shapes.contents import fixed
from onnxkit._tensors import DTYPES, cast_values

_FLOAT32_MAX = 3.4028234663852886e38


def as_float32(number: float) -> float:
    """What a float attribute keeps of a number."""
    if abs(number) > _FLOAT32_MAX:
        return math.copysign(math.inf, number)
    rounded: float = struct.unpack("f", struct.pack("f", number))[0]
    return rounded


def is_floating(dtype: int) -> bool:
    return dtype in DTYPES and DTYPES[dtype].kind == "float"


def take_like_input(node: Draft, name: str) -> str:
    """Remove a float attribute, and return it as a scalar of the first input's type."""
    if node.value().dtype and not is_floating(node.dtype()):
        raise Refusal(f"its {name} is a float, and its input is not")
    if node.is_always_passed(name):
        return node.cast_like(take_as_tensor(node, name))
    return node.scalar_like(name, node.pop(name))


def _align_second_input(node: Draft) -> None:
    """The second input was lined up with the first at `axis`. NumPy lines their last axes up."""
    broadcast, axis = node.pop("broadcast"), node.pop("axis")
    if broadcast and axis is not None:
        own = len(node.shape(1))
        needed = len(node.shape(0)) - node.axis(axis)
        if 0 < own < needed:
            node.inputs[1] = node.before("Unsqueeze", node.inputs[1], axes=list(range(own, needed)))


NUMPY_BROADCASTING = Step(up=_align_second_input)


def _refuse_slope_by_channel(node: Draft) -> None:
    slope = node.shape(1)
    if len(slope) == 1 and slope != (1,) and len(node.shape(0)) > 2:
        raise Refusal("before opset 7 it is not defined which axis a vector of slopes follows")


PRELU_BROADCASTING = Step(up=_refuse_slope_by_channel)


def _require_equal_shapes(node: Draft) -> None:
    if len(set(node.inputs)) > 1:
        shape, *others = {node.shape(index) for index in range(len(node.inputs))}
        if others or UNKNOWN in shape:
            raise node.lacks("broadcasting, which its inputs may need,")


VARIADIC_BROADCASTING = Step(down=_require_equal_shapes)


def _clip_up(node: Draft) -> None:
    # The attributes default to the limits of float32, and the inputs to those of the type.
    for index, name in enumerate(("min", "max"), 1):
        if name in node.attributes or node.value().dtype != TensorProto.FLOAT:
            node.set_input(index, take_like_input(node, name))


def _clip_down(node: Draft) -> None:
    data, low, high = map(node.input, range(3))
    least, most = _bound(node, 1, -math.inf), _bound(node, 2, math.inf)
    if least is None or most is None or least > most:
        if low and high:
            node.become("Min", node.before("Max", data, low), high)
        else:
            node.become("Max" if low else "Min", data, low or high)
        return
    for name, given, bound in (("min", low, least), ("max", high, most)):
        if given or node.dtype() == TensorProto.DOUBLE:
            node.set(name, bound)
    del node.inputs[1:]


def _bound(node: Draft, index: int, unbounded: float) -> float | None:
    """A bound of Clip, if an attribute can hold it."""
    numbers = node.value(index).constant if node.input(index) else (unbounded,)
    return float(numbers[0]) if numbers and as_float32(numbers[0]) == numbers[0] else None


CLIP_BOUNDS = Step(_clip_up, _clip_down)


def _match_exponent_type(node: Draft) -> None:
    base, exponent = node.value(0), node.value(1)
    if not is_floating(base.dtype) or base.dtype == exponent.dtype or exponent.constant is None:
        return
    if tuple(cast_values(exponent.constant, DTYPES[base.dtype]).tolist()) == exponent.constant:
        node.inputs[1] = node.site.constant("exponent", base.dtype, fixed(exponent.shape), exponent.constant)


POW_EXPONENT_TYPE = Step(down=_match_exponent_type)


def _refuse_floored_floats(node: Draft) -> None:
    if 0 in node.choices("fmod") and is_floating(node.value().dtype):
        raise node.lacks("fmod=0 on floating-point numbers")


MOD_OF_FLOATS = Step(down=_refuse_floored_floats)

_AXES_INPUT = list_to_input("axes", 1)


def _reduce_down(node: Draft) -> None:
    axes = node.contents(1) if node.input(1) else ()
    node.set_input(1, "")
    if axes:
        node.drop("noop_with_empty_axes")
        node.set("axes", axes)


REDUCE_AXES = Step(_AXES_INPUT.up, _reduce_down)


def _softmax_up(node: Draft) -> None:
    """It worked on all axes from `axis` on, taken as one. Now it works on `axis` alone."""
    (axis, *other_axes), dims = node.choices("axis"), node.value().dims
    if other_axes:
        axis = node.attributes["axis"]  # Flatten takes the reference, and has the same default.
    elif axis == -1:
        return
    elif dims is not None:
        axis = node.axis(axis)
        long_axes = [index for index in range(axis, len(dims)) if dims[index] != 1]
        if len(long_axes) <= 1:
            node.set("axis", long_axes[0] if long_axes and dims[-1] == 1 else -1)
            return
    shape = node.before("Shape", node.inputs[0])
    node.inputs[0] = node.before("Flatten", node.inputs[0], axis=axis)
    node.set("axis", -1)
    # Without allowzero, a size of 0 in the shape would not be taken as it is.
    if node.target >= 14:
        node.after(0, "Reshape", shape, allowzero=1, opset=14)
    else:
        node.after(0, "Reshape", shape)


def _softmax_down(node: Draft) -> None:
    if node.choices("axis") == [-1] and node.value().dims is None:
        node.set("axis", -1)
        return
    dims, axis = node.shape(), node.axis(node.get("axis"))
    if any(dim != 1 for dim in dims[axis + 1 :]):
        swap = list(range(len(dims)))
        swap[axis], swap[-1] = swap[-1], axis
        node.inputs[0] = node.before("Transpose", node.inputs[0], perm=swap)
        node.after(0, "Transpose", perm=swap)
        axis = len(dims) - 1
    node.set("axis", axis)


SOFTMAX_AXIS = Step(_softmax_up, _softmax_down)


def _give_zero_bias(node: Draft) -> None:
    if not node.input(2):
        node.set_input(2, node.scalar_like("zero", 0))


GEMM_OPTIONAL_BIAS = Step(down=_give_zero_bias)
