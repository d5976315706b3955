"""Steps of the operators that make, index, cut and reshape tensors."""

import math

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.kinds import (
    Step,
    as_float32,
    is_floating,
    take_as_tensor,
    take_like_input,
    take_single,
)
from onnxkit._editing.opsets.steps.lowerings import lower
from onnxkit._editing.opsets.steps.sizes import (
    MAX_LISTED,
    calculate,
    positions,
    positions_along,
    size_of,
    vector,
)
from onnxkit._graph import constant_value
from onnxkit._proto import TensorProto
from onnxkit._rewriting import Tensor
from onnxkit._shapes import UNKNOWN, fixed, lowest

_INT64_MAX = 2**63 - 1


def _constant_as_tensor(node: Draft) -> None:
    if any(name.startswith("value_") for name in node.attributes):
        given = [(name, item) for name in node.attributes for item in node.given(name)]
        tensor = constant_value((name, item) for name, item in given if item)
        if tensor is None or len(given) > len(node.attributes):
            raise Refusal("it does not have one value; if it is in a function, inline that first")
        node.become("Constant", value=tensor)


CONSTANT_FORMS = Step(down=_constant_as_tensor)


def _constant_as_initializer(node: Draft) -> None:
    """Constant made only floating-point tensors, but initializers always had every type."""
    attribute = node.attributes.get("value")
    if attribute is None or attribute.ref_attr_name or is_floating(attribute.t.data_type):
        return
    editable, home = node.edit(), node.job.home_of_constants(node.scope)
    if home.takes_initializers:
        name = node.output() if home is editable.scope else editable.fresh_name("Constant")
        tensor = Tensor(attribute.t).to_proto(name)
        if home is editable.scope:
            home.remove(editable)
        else:
            node.become("Identity", name)
        home.add_initializer(tensor)


CONSTANT_TYPES = Step(down=_constant_as_initializer)


def _size_of_axis(node: Draft, axis: int) -> str:
    """The name of a scalar that holds the size of an axis of the first input."""
    axis, dims = node.axis(axis), node.value().dims
    if dims is not None and isinstance(size := dims[axis], int):
        return node.scalar("size", size)
    return node.before("Gather", node.shape_of(node.inputs[0]), node.scalar("axis", axis))


def _may_be_negative(node: Draft, index: int) -> bool:
    data = node.value(index).data
    if data is None:
        return node.value(index).dims != (0,)
    return any(item < 0 if isinstance(item, int | float) else lowest(item) < 0 for item in data)


def _is_negative(node: Draft, numbers: str) -> str:
    if node.target >= 9:
        return node.before("Less", numbers, node.scalar("zero", 0))
    return node.before(
        "Less", node.cast(numbers, TensorProto.FLOAT), node.scalar("zero", 0, TensorProto.FLOAT)
    )


def _counted_from_front(node: Draft, indices: str, size: str) -> str:
    """`indices + size * (indices < 0)`, in int64."""
    indices = node.cast(indices, TensorProto.INT64)
    shift = node.before("Mul", node.cast(_is_negative(node, indices), TensorProto.INT64), size)
    return node.before("Add", indices, shift)


def _indices_down(node: Draft) -> None:
    if not _may_be_negative(node, 1):
        return
    size = _size_of_axis(node, node.get("axis"))
    indices, known = node.value(1), node.type_of(size).constant
    if known and indices.constant:
        shifted = [index + known[0] if index < 0 else index for index in indices.constant]
        node.set_input(1, node.constant("indices", indices.dtype, fixed(indices.shape), shifted))
    else:
        node.set_input(1, _counted_from_front(node, node.inputs[1], size))


NEGATIVE_INDICES = Step(down=_indices_down)


def _one_hot_down(node: Draft) -> None:
    if _may_be_negative(node, 0):
        depth = node.cast(node.inputs[1], TensorProto.INT64)
        if node.value(1).dims != ():
            depth = node.before("Squeeze", depth)
        indices = _counted_from_front(node, node.inputs[0], depth)
        # What is still negative is out of range, but some runtimes would count it from the back again.
        node.set_input(0, node.before("Where", _is_negative(node, indices), depth, indices))


ONE_HOT_NEGATIVE_INDICES = Step(down=_one_hot_down)


def _indices_as_int64(node: Draft) -> None:
    node.set_input(1, node.cast(node.inputs[1], TensorProto.INT64))


INT32_INDICES = Step(down=_indices_as_int64)


def _scatter_up(node: Draft) -> None:
    for axis in node.choices("axis"):
        node.check_axis(axis)
    node.rename("ScatterElements")


SCATTER_WITHDRAWN = Step(up=_scatter_up)


def _gather_stepped_axes(node: Draft) -> None:
    """Slice takes the whole of an axis that has a step, and a Gather picks from that."""
    steps = node.contents(4) if node.input(4) else ()
    if set(steps) - {1}:
        starts, ends = list(node.contents(1)), list(node.contents(2))
        axes = node.contents(3) if node.input(3) else range(len(steps))
        if 0 in steps or not len(starts) == len(ends) == len(axes) == len(steps):
            raise Refusal("its starts, ends, axes and steps do not fit together")
        for position, (axis, step) in enumerate(zip(map(node.axis, axes), steps, strict=True)):
            if step == 1:
                continue
            size = node.shape()[axis]
            if not isinstance(size, int) or size > MAX_LISTED:
                raise node.lacks("a step along an axis that is very long or has no fixed size")
            picked = range(size)[max(starts[position], -size) : ends[position] : step]
            node.after("Gather", node.ints("indices", picked), axis=axis)
            starts[position], ends[position] = 0, size
        node.set_inputs(
            node.input(), node.ints("starts", starts), node.ints("ends", ends), node.ints("axes", axes)
        )
    node.set_input(4, "")


SLICE_STEPS = Step(down=_gather_stepped_axes)


def _slice_axes_down(node: Draft) -> None:
    if node.input(3) and min(axes := node.contents(3), default=0) < 0:
        positive = [node.axis(axis) for axis in axes]
        node.set_input(3, node.constant("axes", node.dtype(3), [len(axes)], positive))


SLICE_NEGATIVE_AXES = Step(down=_slice_axes_down)

TOP_K_INPUT = Step(
    up=lambda node: node.set_input(1, node.ints("k", [node.pop("k")])),
    down=lambda node: node.set("k", take_single(node, 1)),
)


def _negate_for_smallest(node: Draft) -> None:
    if node.choices("largest") != [1] and is_floating(node.dtype()) and not node.pop("largest"):
        node.set_input(0, node.before("Neg", node.inputs[0]))
        node.after("Neg")


TOP_K_SMALLEST = Step(down=_negate_for_smallest)


def _pad_value_up(node: Draft) -> None:
    if node.choices("value") == [0]:
        node.drop("value")
    else:
        node.set_input(2, take_like_input(node, "value"))


def _pad_value_down(node: Draft) -> None:
    if node.input(2) and "constant" in node.choices("mode"):
        value = float(take_single(node, 2))
        if as_float32(value) != value and not math.isnan(value):
            raise Refusal(f"its constant_value, {value!r}, would be rounded to 32 bits")
        node.set("value", value)
    node.set_input(2, "")


PAD_VALUE = Step(_pad_value_up, _pad_value_down)


def _pad_every_axis(node: Draft) -> None:
    if not node.input(3):
        return
    axes, rank = [node.axis(axis) for axis in node.contents(3)], len(node.shape())
    places, given = [*axes, *(rank + axis for axis in axes)], node.value(1).constant
    if given is None:
        zeros = node.ints("pads", [0] * (2 * rank))
        node.set_input(1, node.before("ScatterElements", zeros, node.ints("places", places), node.inputs[1]))
    elif len(given) == len(places):
        pads = dict(zip(places, given, strict=True))
        node.set_input(1, node.ints("pads", [pads.get(place, 0) for place in range(2 * rank)]))
    else:
        raise Refusal("it must have two pads for each of its axes")
    node.set_input(3, "")


PAD_AXES = Step(down=_pad_every_axis)


def _wrap_by_gathering(node: Draft) -> None:
    if "wrap" not in node.choices("mode") or node.get("mode") != "wrap":
        return
    x, pads = node.inputs[0], node.contents(1)
    axes = node.contents(3) if node.input(3) else range(len(pads) // 2)
    if len(pads) != 2 * len(axes) or min(pads, default=0) < 0:
        raise node.lacks("wrapping with these pads")
    for axis, start, end in zip(axes, pads, pads[len(axes) :], strict=False):
        if start or end:
            size = size_of(node, node.inputs[0], axis)
            places = positions(node, calculate(node, "Add", size, start + end))
            shifted = node.before("Sub", places, node.scalar("start", start))
            x = node.before("Gather", x, node.before("Mod", shifted, vector(node, size)), axis=axis)
    node.become_producer_of(x)


PAD_WRAP = Step(down=_wrap_by_gathering)


def _lower_other_order(node: Draft) -> None:
    if "CRD" in node.choices("mode"):
        lower(node)


BLOCK_ORDER = Step(down=_lower_other_order)


def _reshape_down(node: Draft) -> None:
    """Without `allowzero` a 0 copies the input's size, which is no change if that is the same size."""
    if node.choices("allowzero") == [0]:
        return
    shape, dims = node.value(1), node.value(0).dims or ()
    sizes = shape.data if shape.dtype == TensorProto.INT64 else None
    doubtful = sizes is None or any(
        size is UNKNOWN or (lowest(size) < 1 and dims[axis : axis + 1] != (size,))
        for axis, size in enumerate(sizes)
    )
    # With allowzero, a shape that has a -1 may not have a 0.
    if doubtful and -1 not in (sizes or ()) and node.get("allowzero"):
        _put_zeros_in_place(node)
    node.drop("allowzero")


def _put_zeros_in_place(node: Draft) -> None:
    """Give the input a size of 0 wherever the shape has one, so that copying it is right.

    The input is then empty. Otherwise it only gains axes of size 1.
    """
    data, shape = node.inputs
    zero_or_one = node.before("Cast", node.before("Cast", shape, to=TensorProto.BOOL), to=TensorProto.INT64)
    flat = node.before("Reshape", data, node.ints("flat", [-1]))
    node.set_input(0, node.before("Expand", flat, zero_or_one))


RESHAPE_ALLOW_ZERO = Step(down=_reshape_down)


def _slice_shape(node: Draft) -> None:
    start, end = node.pop("start"), node.pop("end")
    if start or end is not None:
        ends = node.ints("ends", [_INT64_MAX if end is None else end])
        node.after("Slice", node.ints("starts", [start]), ends)


SHAPE_RANGE = Step(down=_slice_shape)


def _split_up(node: Draft) -> None:
    if not node.input(1):
        node.set("num_outputs", len(node.outputs))


def _split_down(node: Draft) -> None:
    """`num_outputs` lets the last part be smaller. Without it, unequal parts must be spelt out."""
    if node.pop("num_outputs") is None or node.input(1):
        return
    axis, dims, count = node.get("axis"), node.value().dims, len(node.outputs)
    size = UNKNOWN if dims is None else dims[node.axis(axis)]
    if count == 1 or size % count == 0:
        return
    if isinstance(size, int):
        part = -(-size // count)
        node.set_input(1, node.ints("split", [part] * (count - 1) + [size - part * (count - 1)]))
        return
    whole = node.before("Gather", node.shape_of(node.inputs[0]), node.scalar("axis", axis))
    rounded_up = node.before("Add", whole, node.scalar("rounding", count - 1))
    each = node.before("Div", rounded_up, node.scalar("count", count))
    parts = node.before("Mul", each, node.ints("parts", [1] * (count - 1) + [1 - count]))
    last = node.before("Mul", whole, node.ints("last", [0] * (count - 1) + [1]))
    node.set_input(1, node.before("Add", parts, last))


SPLIT_NUM_OUTPUTS = Step(_split_up, _split_down)


def _batch_axes_as_indices(node: Draft) -> None:
    """Each index gets its own position along the batch axes in front."""
    if node.choices("batch_dims") == [0]:
        return
    indices, rank, count = node.inputs[1], len(node.shape(1)), node.pop("batch_dims")
    if not 0 < count < rank:
        raise Refusal(f"its batch_dims, {count}, is out of range")
    column = vector(node, *(size_of(node, indices, axis) for axis in range(rank - 1)), 1)
    leading = [
        node.before("Expand", positions_along(node, indices, axis, rank), column) for axis in range(count)
    ]
    node.set_input(1, node.before("Concat", *leading, indices, axis=rank - 1))


GATHER_BATCH_AXES = Step(down=_batch_axes_as_indices)

DFT_AXIS = Step(
    up=lambda node: node.set_input(2, take_as_tensor(node, "axis")),
    down=lambda node: node.set("axis", node.axis(take_single(node, 2) if node.input(2) else -2)),
)
