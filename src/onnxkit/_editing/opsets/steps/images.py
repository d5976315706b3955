"""Steps of resizing, sampling and pooling."""

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.kinds import Step
from onnxkit._proto import TensorProto

_COORDINATES = "coordinate_transformation_mode"


def _floats(node: Draft, role: str, numbers: list[float]) -> str:
    return node.site.constant(role, TensorProto.FLOAT, [len(numbers)], numbers)


def _upsample_to_resize(node: Draft) -> None:
    if node.target >= 11:
        # Upsample never shrinks, which `_resize_up` could not tell from scales that are computed.
        _spell_out_resize(node, "floor")
        node.next_opset = 11
    node.op_type = "Resize"


UPSAMPLE_WITHDRAWN = Step(up=_upsample_to_resize)


def _resize_to_upsample(node: Draft) -> None:
    if min(node.contents(1), default=1) < 1:
        raise node.lacks("a scale under 1")
    node.op_type = "Upsample"


RESIZE_AS_UPSAMPLE = Step(down=_resize_to_upsample)


def _spell_out_resize(node: Draft, rounding: str) -> None:
    node.inputs.insert(1, _floats(node, "roi", []) if node.target < 13 else "")
    node.set(_COORDINATES, "asymmetric")
    if "nearest" in node.choices("mode"):
        node.set("nearest_mode", rounding)


def _nearest_rounding(node: Draft, index: int) -> str | None:
    """Resize 10 rounds down along an axis that grows, and up along one that shrinks. None is either."""
    scales = node.value(index).constant
    if scales is None or min(scales, default=1) < 1 < max(scales):
        return None
    return "ceil" if min(scales, default=1) < 1 else "floor"


def _resize_up(node: Draft) -> None:
    rounding = _nearest_rounding(node, 1)
    if rounding is None and node.get("mode") == "nearest":
        data, scales = node.inputs
        one = node.scalar("one", 1, TensorProto.FLOAT)
        shrinking = node.before("Min", scales, one)
        shrunk = node.before(
            "Resize",
            data,
            _floats(node, "roi", []),
            shrinking,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="ceil",
        )
        node.inputs = [shrunk, node.before("Max", scales, one)]
    _spell_out_resize(node, rounding or "floor")


def _resize_down(node: Draft) -> None:
    node.require(_COORDINATES, "asymmetric")
    node.require("mode", "nearest", "linear")
    if node.input(3):
        node.inputs[2:] = [_whole_scales(node)]
    if "nearest" in node.choices("mode"):
        node.contents(2)
        node.require("nearest_mode", _nearest_rounding(node, 2))
    node.drop(_COORDINATES, "nearest_mode", "cubic_coeff_a", "extrapolation_value")
    node.inputs = [node.inputs[0], node.inputs[2]]


def _whole_scales(node: Draft) -> str:
    """The scales that give a Resize's `sizes`. Fractions would be rounded, so they must be whole."""
    dims, sizes = node.shape(), node.value(3).data
    if sizes is not None and len(sizes) == len(dims) and 0 not in dims:
        scales = [size // dim for size, dim in zip(sizes, dims, strict=True)]
        whole = [scale for scale in scales if isinstance(scale, int)]
        if tuple(scale * dim for scale, dim in zip(whole, dims, strict=False)) == sizes:
            return _floats(node, "scales", list(map(float, whole)))
    raise node.lacks("resizing to sizes that are not whole multiples of the input's")


RESIZE_COORDINATES = Step(_resize_up, _resize_down)


def _omit_empty_scales(node: Draft) -> None:
    if node.input(3):
        node.set_input(2, "")


def _give_empty_inputs(node: Draft) -> None:
    for index in (1, 2):
        if not node.input(index):
            node.set_input(index, _floats(node, "empty", []))


RESIZE_OPTIONAL_INPUTS = Step(_omit_empty_scales, _give_empty_inputs)


def _resize_every_axis(node: Draft) -> None:
    axes = node.pop("axes")
    if not axes:
        return
    if "tf_crop_and_resize" in node.choices(_COORDINATES):
        raise node.lacks("a region of only some axes")
    node.set_input(1, "")
    if node.input(3):
        shape = node.before("Shape", node.inputs[0])
        node.inputs[3] = node.before("ScatterElements", shape, node.ints("axes", axes), node.inputs[3])
        return
    ones, given = [1.0] * len(node.shape()), node.value(2).constant
    if given is None or len(given) != len(axes):
        spread = _floats(node, "ones", ones), node.ints("axes", axes), node.input(2)
        node.set_input(2, node.before("ScatterElements", *spread))
    else:
        scales = dict(zip(map(node.axis, axes), given, strict=True))
        node.inputs[2] = _floats(node, "scales", [scales.get(axis, one) for axis, one in enumerate(ones)])


RESIZE_AXES = Step(down=_resize_every_axis)


def _require_planar(node: Draft) -> None:
    """If the rank is not known, a runtime will check it."""
    dims = node.value().dims
    if dims is not None and len(dims) != 4:
        raise node.lacks(f"an input of rank {len(dims)}")


GRID_SAMPLE_ANY_RANK = Step(down=_require_planar)


def _last_windows(node: Draft) -> set[str]:
    """For each axis, what is known of the window that `ceil_mode` adds.

    It is "inside" if it starts in the input, "outside" if it starts in the padding, and
    "unknown" if that depends on the size. An axis that gets no such window is left out.
    """
    kernel = node.get("kernel_shape")
    count = len(kernel)
    strides = node.get("strides") or (1,) * count
    dilations = node.get("dilations") or (1,) * count
    pads = node.get("pads") or (0,) * (2 * count)
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count) or min(strides, default=1) < 1:
        raise Refusal("its strides, dilations and pads do not fit its kernel_shape")
    dims = node.value().dims or ()
    sizes = dims[2:] if len(dims) == count + 2 else (None,) * count
    found = set()
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        span = (kernel[axis] - 1) * dilations[axis] + 1
        start, end = pads[axis], pads[count + axis]
        if not isinstance(size, int):
            found.add("inside" if end + stride <= span else "unknown")
        elif overhang := -(start + size + end - span) % stride:
            found.add("outside" if end + overhang >= span else "inside")
    return found


def _pool_either_way(node: Draft) -> None:
    """From opset 22, `ceil_mode` adds no window that would start in the padding."""
    if node.choices("ceil_mode") == [0] or node.get("auto_pad") != "NOTSET":
        return
    windows = _last_windows(node)
    if windows == {"outside"} and node.opset > node.target:
        node.drop("ceil_mode")
    elif windows - {"inside"}:
        raise Refusal(
            "with ceil_mode its last window may start in the padding, and opset 22 drops that window"
        )


POOL_LAST_WINDOW = Step(_pool_either_way, _pool_either_way)
