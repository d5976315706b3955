"""Steps below opset 7, where broadcasting and inference had to be asked for."""

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.kinds import Step
from onnxkit._proto import TensorProto
from onnxkit._shapes import UNKNOWN
from onnxkit._wording import quoted

_COMMUTATIVE = {"Add", "And", "Equal", "Mul", "Or", "Xor"}


def _align_second_input(node: Draft) -> None:
    """The second input was lined up with the first at `axis`. NumPy lines their last axes up."""
    broadcast, axis = node.pop("broadcast"), node.pop("axis")
    if broadcast and axis is not None:
        own = len(node.shape(1))
        needed = len(node.shape(0)) - node.axis(axis)
        if 0 < own < needed:
            node.set_input(1, node.before("Unsqueeze", node.inputs[1], axes=list(range(own, needed))))


def _ask_for_broadcasting(node: Draft) -> None:
    """The second input could only be one element, or have a run of the first one's axes."""
    if node.inputs[0] == node.inputs[1]:
        return
    if node.op_type in _COMMUTATIVE and len(node.shape(0)) < len(node.shape(1)):
        node.set_inputs(*reversed(node.inputs))
    first, second = node.shape(0), node.shape(1)
    if first == second and UNKNOWN not in first:
        return
    long_axes, offset = [axis for axis, dim in enumerate(second) if dim != 1], len(first) - len(second)
    start, end = (long_axes[0], long_axes[-1] + 1) if long_axes else (0, 0)
    if offset < 0 or UNKNOWN in second or first[offset + start : offset + end] != second[start:end]:
        raise node.lacks("broadcasting of this kind")
    node.set("broadcast", 1)
    if 0 < end - start < len(second):
        ones = [*range(start), *range(end, len(second))]
        node.set_input(1, node.before("Squeeze", node.inputs[1], axes=ones))
        node.set("axis", offset + start)


NUMPY_BROADCASTING = Step(_align_second_input, _ask_for_broadcasting)


def _refuse_slope_by_channel(node: Draft) -> None:
    slope = node.shape(1)
    if len(slope) == 1 and slope != (1,) and len(node.shape(0)) > 2:
        raise Refusal("before opset 7 it is not defined which axis a vector of slopes follows")


def _refuse_broadcast_slope(node: Draft) -> None:
    slope = node.shape(1)
    if set(slope) - {1} and (slope != node.shape(0) or UNKNOWN in slope):
        raise node.lacks("broadcasting the slope")


PRELU_BROADCASTING = Step(_refuse_slope_by_channel, _refuse_broadcast_slope)


def _gemm_either_way(node: Draft) -> None:
    for index in 0, 1:
        if (dims := node.value(index).dims) is not None and len(dims) != 2:
            raise Refusal(f"{quoted(node.inputs[index])} is not a matrix")
    if node.opset < node.target:
        node.drop("broadcast")
    else:
        node.set("broadcast", 1)


GEMM_BROADCASTING = Step(_gemm_either_way, _gemm_either_way)


def _say_is_test(node: Draft) -> None:
    if node.op_type == "Dropout" or not any(node.outputs[1:]):
        node.set("is_test", 1)


IS_TEST = Step(lambda node: node.drop("is_test"), _say_is_test)

OUTPUT_SEQUENCE = Step(
    up=lambda node: node.drop("output_sequence"),
    down=lambda node: node.set("output_sequence", int(bool(node.output()))),
)

# The mean and the variance were updated in place, and the attribute that says so was required.
BATCH_NORM_IN_PLACE = Step(down=lambda node: node.set("consumed_inputs", [0, 0, 0, 1, 1]))


def _type_as_number(node: Draft) -> None:
    name = node.get("to")
    if name.upper() not in TensorProto.DataType.keys():  # noqa: SIM118
        raise Refusal(f"it casts to {quoted(name)}, which is no element type")
    node.set("to", TensorProto.DataType.Value(name.upper()))


def _type_as_name(node: Draft) -> None:
    node.require("to", *TensorProto.DataType.values())
    node.set("to", TensorProto.DataType.Name(node.get("to")))


CAST_TYPE = Step(_type_as_number, _type_as_name)


def _scale_every_axis(node: Draft) -> None:
    node.set("scales", [1.0, 1.0, node.pop("height_scale"), node.pop("width_scale")])


def _scale_height_and_width(node: Draft) -> None:
    scales = node.pop("scales")
    if len(scales) != 4 or scales[:2] != (1, 1):
        raise node.lacks("scaling other axes than height and width")
    node.set("height_scale", scales[2])
    node.set("width_scale", scales[3])


UPSAMPLE_SCALES = Step(_scale_every_axis, _scale_height_and_width)
