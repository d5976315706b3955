"""Steps of the elementwise operators, the reductions, Softmax and its kin, and Gemm."""

from onnxkit._editing.opsets.draft import Draft
from onnxkit._editing.opsets.steps.kinds import (
    Step,
    as_float32,
    is_floating,
    largest,
    list_to_input,
    take_like_input,
)
from onnxkit._editing.opsets.steps.lowerings import lower
from onnxkit._editing.opsets.steps.sizes import calculate, size_of, vector
from onnxkit._proto import TensorProto
from onnxkit._shapes import UNKNOWN, fixed
from onnxkit._tensors import DTYPES, cast_values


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
    least, most = _bound(node, 1, -1), _bound(node, 2, 1)
    if least is None or most is None or least > most:
        lower(node)
        return
    for index, name, bound in (1, "min", least), (2, "max", most):
        if node.input(index) or node.dtype() != TensorProto.FLOAT:
            node.set(name, bound)
    node.set_inputs(node.input())


def _bound(node: Draft, index: int, sign: int) -> float | None:
    """A bound of Clip, if an attribute can hold it."""
    if not is_floating(node.dtype()):
        return None
    numbers = node.value(index).constant if node.input(index) else (sign * largest(node.dtype()),)
    return float(numbers[0]) if numbers and as_float32(numbers[0]) == numbers[0] else None


CLIP_BOUNDS = Step(_clip_up, _clip_down)


def _lower_doubles(node: Draft) -> None:
    """Runtimes clip doubles only from opset 12, but have Max and Min for them from 8."""
    if node.target >= 8 and node.value().dtype == TensorProto.DOUBLE:
        lower(node)


CLIP_OF_DOUBLES = Step(down=_lower_doubles)


def _match_exponent_type(node: Draft) -> None:
    """The base and the exponent had one floating-point type."""
    base, exponent = node.value(0), node.value(1)
    if not (base.dtype and exponent.dtype) or (is_floating(base.dtype) and base.dtype == exponent.dtype):
        return
    numbers = exponent.constant if is_floating(base.dtype) else None
    if numbers is not None and tuple(cast_values(numbers, DTYPES[base.dtype]).tolist()) == numbers:
        node.set_input(1, node.constant("exponent", base.dtype, fixed(exponent.shape), numbers))
    elif base.dtype != TensorProto.INT64:
        node.set_inputs(*(node.cast(name, TensorProto.DOUBLE) for name in node.inputs))
        if base.dtype != TensorProto.DOUBLE:
            node.after("Cast", to=base.dtype)


POW_EXPONENT_TYPE = Step(down=_match_exponent_type)


def _floor_floats(node: Draft) -> None:
    """The remainder of floats had the sign of the dividend. With `fmod=0` it has that of the divisor."""
    if 0 not in node.choices("fmod") or not is_floating(node.dtype()) or node.get("fmod"):
        return
    divisor = node.inputs[1]
    rest, sign = node.before("Mod", *node.inputs, fmod=1), node.before("Sign", divisor)
    is_opposed = node.before("Less", node.before("Mul", rest, sign), node.scalar_like("zero", 0))
    floored = node.before("Where", is_opposed, node.before("Add", rest, divisor), rest)
    node.become("Mul", node.before("Abs", floored), sign)  # A zero takes the divisor's sign too.


MOD_OF_FLOATS = Step(down=_floor_floats)


def _search_backwards(node: Draft) -> None:
    """The last of equal elements is the first of the reversed axis."""
    if node.choices("select_last_index") == [0] or not node.pop("select_last_index"):
        return
    x, axis = node.inputs[0], node.get("axis")
    last = node.before("Squeeze", vector(node, calculate(node, "Sub", size_of(node, x, axis), 1)))
    node.set_input(0, node.before("Slice", x, *(vector(node, item) for item in (-1, -(2**63), axis, -1))))
    node.after("Abs")
    node.after("Sub", last)  # The one that is added last comes first.


LAST_INDEX = Step(down=_search_backwards)

_AXES_INPUT = list_to_input("axes", 1)


def _reduce_down(node: Draft) -> None:
    axes = node.contents(1) if node.input(1) else ()
    node.set_input(1, "")
    if axes:
        node.drop("noop_with_empty_axes")
        node.set("axes", axes)
    elif node.get("noop_with_empty_axes"):
        # To reduce no axis is to reduce a new one, of size 1.
        data = node.before("Unsqueeze", node.inputs[0], axes=[0], opset=11)
        node.become(node.op_type, data, axes=[0], keepdims=0)


REDUCE_AXES = Step(_AXES_INPUT.up, _reduce_down)


def _softmax_up(node: Draft) -> None:
    """It worked on all axes from `axis` on, taken as one. Now it works on `axis` alone."""
    (axis, *other_axes), dims = node.choices("axis"), node.value().dims
    if other_axes:
        axis = node.attributes["axis"]  # Flatten takes the reference, and has the same default.
    elif axis == -1:
        return
    elif dims is None:
        node.check_axis(axis)
    else:
        axis = node.axis(axis)
        long_axes = [index for index in range(axis, len(dims)) if dims[index] != 1]
        if len(long_axes) <= 1:
            node.set("axis", long_axes[0] if long_axes and dims[-1] == 1 else -1)
            return
    shape = node.shape_of(node.inputs[0])
    node.set_input(0, node.before("Flatten", node.inputs[0], axis=axis))
    node.set("axis", -1)
    # A 0 in the shape copies a size of the matrix, which is right for the first axis if it stayed apart.
    if node.target < 14 and dims and axis == 1 and all(isinstance(dim, int) and dim for dim in dims[1:]):
        node.after("Reshape", shape)
    else:
        node.after("Reshape", shape, allowzero=1, opset=14)


def _softmax_down(node: Draft) -> None:
    if node.value().dims is None and node.choices("axis") == [-1]:
        node.set("axis", -1)
        return
    if node.value().dims is None and node.op_type != "Hardmax":
        node.check_axis(node.get("axis"))
        lower(node)
        return
    dims, axis = node.shape(), node.axis(node.get("axis"))
    if any(dim != 1 for dim in dims[axis + 1 :]):
        swap = list(range(len(dims)))
        swap[axis], swap[-1] = swap[-1], axis
        node.set_input(0, node.before("Transpose", node.inputs[0], perm=swap))
        node.after("Transpose", perm=swap)
        axis = len(dims) - 1
    node.set("axis", axis)


SOFTMAX_AXIS = Step(_softmax_up, _softmax_down)


def _give_zero_bias(node: Draft) -> None:
    if not node.input(2):
        node.set_input(2, node.scalar_like("zero", 0))


GEMM_OPTIONAL_BIAS = Step(down=_give_zero_bias)


def _lower_unless_matrix(node: Draft) -> None:
    if len(node.value().dims or ()) != 2:
        lower(node)


GEMM_ANY_RANK = Step(down=_lower_unless_matrix)

_OLD_HAMMING = {"alpha": as_float32(25 / 46), "beta": as_float32(21 / 46)}


def _hamming_up(node: Draft) -> None:
    for name, value in _OLD_HAMMING.items():
        node.set(name, value)


def _hamming_down(node: Draft) -> None:
    if all(node.choices(name) == [value] for name, value in _OLD_HAMMING.items()):
        node.drop(*_OLD_HAMMING)
    else:
        lower(node)


HAMMING_COEFFICIENTS = Step(_hamming_up, _hamming_down)
