"""Steps of resizing, sampling and pooling."""

import math
from collections.abc import Callable

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.kinds import Step, as_float32, is_floating
from onnxkit._editing.opsets.steps.sizes import MAX_LISTED, size_of, vector
from onnxkit._proto import TensorProto
from onnxkit._shapes import UNKNOWN, Dim

_COORDINATES = "coordinate_transformation_mode"
_HALF_PIXELS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
_POLICIES: dict[str, Callable[[list[float]], float]] = {"not_larger": min, "not_smaller": max}
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda place: math.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: math.floor(place + 0.5),
}


def _floats(node: Draft, role: str, numbers: list[float]) -> str:
    return node.constant(role, TensorProto.FLOAT, [len(numbers)], numbers)


def _upsample_to_resize(node: Draft) -> None:
    if node.target >= 11:
        # Upsample never shrinks, which `_resize_up` could not tell from scales that are computed.
        _spell_out_resize(node, "floor")
        node.next_opset = 11
    node.rename("Resize")


UPSAMPLE_WITHDRAWN = Step(up=_upsample_to_resize)


def _resize_to_upsample(node: Draft) -> None:
    if min(node.contents(1), default=1) < 1:
        raise node.lacks("a scale under 1")
    node.rename("Upsample")


RESIZE_AS_UPSAMPLE = Step(down=_resize_to_upsample)


def _spell_out_resize(node: Draft, rounding: str) -> None:
    node.set_inputs(node.input(0), _floats(node, "roi", []) if node.target < 13 else "", node.input(1))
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
        node.set_inputs(shrunk, node.before("Max", scales, one))
    _spell_out_resize(node, rounding or "floor")


def _resize_down(node: Draft) -> None:
    """Opset 10 takes scales alone, and maps the coordinates in one way."""
    scales, coordinates, rounding = _scales(node), node.get(_COORDINATES), node.get("nearest_mode")
    is_whole = scales is not None and all(scale % 1 == 0 for scale in scales)
    if node.get("mode") != "nearest":
        is_same = (node.get("mode"), coordinates) == ("linear", "asymmetric")
    elif coordinates == "asymmetric":
        is_same = rounding == ("floor" if is_whole else _nearest_rounding(node, 2))
    elif coordinates in _HALF_PIXELS:  # With a whole scale, these repeat each element too.
        is_same = is_whole and rounding.startswith("round")
    else:
        is_same = is_whole and (coordinates, rounding) == ("tf_half_pixel_for_nn", "floor")
    if not is_same or (node.input(3) and not is_whole):
        _resample(node)
        return
    node.drop(_COORDINATES, "nearest_mode", "cubic_coeff_a", "exclude_outside", "extrapolation_value")
    node.set_inputs(
        node.inputs[0], _floats(node, "scales", scales or []) if node.input(3) else node.inputs[2]
    )


RESIZE_COORDINATES = Step(_resize_up, _resize_down)


def _resized_axes(node: Draft) -> list[int]:
    return [node.axis(axis) for axis in node.get("axes") or range(len(node.shape()))]


def _scales(node: Draft) -> list[float] | None:
    """The scales that a Resize is given, or that follow from its sizes. None if one is not known."""
    if not node.input(3):
        given = node.value(2).constant
        return None if given is None else list(given)
    dims, sizes = node.value().dims, node.value(3).data
    if dims is None or sizes is None or len(sizes) != len(axes := _resized_axes(node)):
        return None
    ratios = [_ratio(size, dims[axis]) for size, axis in zip(sizes, axes, strict=True)]
    known = [ratio for ratio in ratios if ratio is not None]
    if len(known) < len(ratios):
        return None
    choose = _POLICIES.get(node.get("keep_aspect_ratio_policy"))
    return [choose(known)] * len(known) if choose else known


def _ratio(size: Dim, dim: Dim) -> float | None:
    if UNKNOWN in (size, dim) or dim == 0:
        return None
    if isinstance(size, int) and isinstance(dim, int):
        return as_float32(size / dim)
    times = size // dim
    return float(times) if isinstance(times, int) and times * dim == size else None


def _resample(node: Draft) -> None:
    """Gather what each output element is made of, which takes a fixed size for each axis that changes."""
    node.require("mode", "nearest", "linear", "cubic")
    node.require(_COORDINATES, *_HALF_PIXELS, "align_corners", "asymmetric", "tf_half_pixel_for_nn")
    mode, coordinates, scales = node.get("mode"), node.get(_COORDINATES), _scales(node)
    if mode != "nearest" and not is_floating(node.dtype()):
        raise node.lacks(f"this {mode} resizing of integers")
    x, axes = node.inputs[0], _resized_axes(node)
    too_open = node.lacks(f"this {mode} resizing, with sizes that are not fixed or are huge,")
    if scales is None or len(scales) != len(axes):
        raise too_open
    for axis, scale in zip(axes, scales, strict=True):
        if scale == 1:
            continue
        size = node.shape()[axis]
        if not isinstance(size, int) or not (scale > 0 and size * max(scale, 1) <= MAX_LISTED):
            raise too_open
        count = int(as_float32(scale * size) + (0.5 if node.input(3) else 0))
        places = [_source(coordinates, index, scale, size, count) for index in range(count)]
        if mode == "nearest":
            node.require("nearest_mode", *_ROUNDINGS)
            picked = map(_ROUNDINGS[node.get("nearest_mode")], places)
            indices = node.ints("indices", [min(max(index, 0), size - 1) for index in picked])
            x = node.before("Gather", x, indices, axis=axis)
        else:
            x = _blend(node, x, axis, _filters(node, places, scale, size))
    node.become_producer_of(x)


def _source(coordinates: str, index: int, scale: float, size: int, count: int) -> float:
    """Where in the input an output element lies. It is rounded as runtimes do, which settles ties."""
    if coordinates == "asymmetric":
        return as_float32(index / scale)
    if coordinates == "align_corners":
        return as_float32(index * (size - 1) / (count - 1)) if count > 1 else 0
    centre = as_float32((index + 0.5) / scale)
    if coordinates == "tf_half_pixel_for_nn":
        return centre
    if coordinates == "half_pixel_symmetric":
        offset = as_float32(size / 2 * (1 - as_float32(count / as_float32(scale * size))))
        return as_float32(offset + (index + 0.5) / scale - 0.5)
    return 0 if coordinates == "pytorch_half_pixel" and count == 1 else as_float32(centre - 0.5)


def _filters(node: Draft, places: list[float], scale: float, size: int) -> list[list[tuple[int, float]]]:
    """For each place, the input elements around it and their weights."""
    is_cubic, slope, only_inside = (
        node.get("mode") == "cubic",
        node.get("cubic_coeff_a"),
        node.get("exclude_outside"),
    )
    stretch = min(scale, 1) if node.get("antialias") else 1
    reach = (2 if is_cubic else 1) / stretch

    def weight(distance: float) -> float:
        if not is_cubic:
            return 1 - distance
        if distance < 1:
            return float(((slope + 2) * distance - slope - 3) * distance**2 + 1)
        return float(slope * (distance - 1) * (distance - 2) ** 2)

    filters = []
    for place in places:
        near = range(math.floor(place - reach) + 1, math.ceil(place + reach))
        weights = {index: weight(abs(index - place) * stretch) for index in near}
        inside = {index: share for index, share in weights.items() if 0 <= index < size}
        weights = inside if only_inside and sum(inside.values()) else weights
        whole = sum(weights.values())
        filters.append([(min(max(index, 0), size - 1), share / whole) for index, share in weights.items()])
    return filters


def _blend(node: Draft, x: str, axis: int, filters: list[list[tuple[int, float]]]) -> str:
    width = max(map(len, filters), default=1)
    taps = []
    for (index, share), *others in filters:
        # A short filter repeats an element, since a weight of 0 would make NaN of infinity.
        repeats = width - len(others)
        taps += [(index, share / repeats)] * repeats + others
    dims, spare = [len(filters), width], [1] * (len(node.shape()) - axis - 1)
    indices = node.constant("indices", TensorProto.INT64, dims, (index for index, _ in taps))
    weights = node.constant("weights", node.dtype(), dims + spare, (share for _, share in taps))
    weighted = node.before("Mul", node.before("Gather", x, indices, axis=axis), weights)
    return node.before("ReduceSum", weighted, axes=[axis + 1], keepdims=0, opset=11)


def _replace_tf_coordinates(node: Draft) -> None:
    """These lie half an element further on than `half_pixel`, for which another rounding can make up."""
    if "tf_half_pixel_for_nn" not in node.choices(_COORDINATES):
        return
    rounding = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}.get(node.get("nearest_mode"))
    if rounding and (node.get(_COORDINATES), node.get("mode")) == ("tf_half_pixel_for_nn", "nearest"):
        node.set(_COORDINATES, "half_pixel")
        node.set("nearest_mode", rounding)
    else:
        _resample(node)


RESIZE_TF_COORDINATES = Step(up=_replace_tf_coordinates)


def _replace_symmetric(node: Draft) -> None:
    """These differ from `half_pixel` only where the output's size is rounded."""
    if "half_pixel_symmetric" not in node.choices(_COORDINATES):
        return
    if node.input(3):
        is_rounded = node.get("keep_aspect_ratio_policy") != "stretch"
    else:
        is_rounded = any(scale % 1 for scale in _scales(node) or [0.5]) and not _gives_whole_sizes(node)
    if is_rounded:
        _resample(node)
    elif node.get(_COORDINATES):
        node.set(_COORDINATES, "half_pixel")


def _gives_whole_sizes(node: Draft) -> bool:
    scales, dims = _scales(node), node.shape()
    pairs = zip(scales or (), (dims[axis] for axis in _resized_axes(node)), strict=False)
    return bool(scales) and all(scale * (dim if isinstance(dim, int) else 1) % 1 == 0 for scale, dim in pairs)


RESIZE_SYMMETRIC = Step(down=_replace_symmetric)


def _replace_options(node: Draft) -> None:
    """A policy bears only on sizes, and antialiasing only on what shrinks."""
    keeps_ratio = node.input(3) and node.choices("keep_aspect_ratio_policy") != ["stretch"]
    if keeps_ratio or (any(node.choices("antialias")) and min(_scales(node) or [0]) < 1):
        _resample(node)
    else:
        node.drop("keep_aspect_ratio_policy", "antialias")


RESIZE_OPTIONS = Step(down=_replace_options)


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
    is_cropped = "tf_crop_and_resize" in node.choices(_COORDINATES) and node.input(1)
    node.set_input(1, _region_of_every_axis(node, axes) if is_cropped else "")
    if node.input(3):
        node.set_input(3, _sizes_of_every_axis(node, axes))
        return
    ones, given = [1.0] * len(node.shape()), node.value(2).constant
    if given is None or len(given) != len(axes):
        spread = _floats(node, "ones", ones), node.ints("axes", axes), node.input(2)
        node.set_input(2, node.before("ScatterElements", *spread))
    else:
        scales = dict(zip(map(node.axis, axes), given, strict=True))
        node.set_input(2, _floats(node, "scales", [scales.get(axis, one) for axis, one in enumerate(ones)]))


def _region_of_every_axis(node: Draft, axes: tuple[int, ...]) -> str:
    rank, starts = len(node.shape()), list(map(node.axis, axes))
    whole = node.constant("region", node.dtype(1), [2 * rank], [0] * rank + [1] * rank)
    places = node.ints("places", starts + [rank + axis for axis in starts])
    return node.before("ScatterElements", whole, places, node.input(1))


def _sizes_of_every_axis(node: Draft, axes: tuple[int, ...]) -> str:
    x, dims, given = node.inputs[0], node.value().dims, node.value(3).constant
    if dims is None or given is None or len(given) != len(axes):
        return node.before("ScatterElements", node.shape_of(x), node.ints("axes", axes), node.inputs[3])
    sizes = dict(zip(map(node.axis, axes), given, strict=True))
    return vector(
        node, *(sizes[axis] if axis in sizes else size_of(node, x, axis) for axis in range(len(dims)))
    )


RESIZE_AXES = Step(down=_resize_every_axis)


def _require_planar(node: Draft) -> None:
    """If the rank is not known, a runtime will check it."""
    dims = node.value(0).dims or node.value(1).dims
    if dims is not None and len(dims) != 4:
        raise node.lacks(f"an input of rank {len(dims)}")


GRID_SAMPLE_ANY_RANK = Step(down=_require_planar)


def _padding_for_ceil_mode(node: Draft) -> tuple[list[int], bool]:
    """The pads that give the same windows without `ceil_mode`, and whether it may drop a window.

    It adds a last window that hangs over the end, unless that would start in the padding.
    """
    kernel = node.get("kernel_shape")
    count = len(kernel)
    strides = node.get("strides") or (1,) * count
    dilations = node.get("dilations") or (1,) * count
    pads = list(node.get("pads") or (0,) * (2 * count))
    if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count) or min(strides, default=1) < 1:
        raise Refusal("its strides, dilations and pads do not fit its kernel_shape")
    dims = node.value().dims or ()
    sizes = dims[2:] if len(dims) == count + 2 else (None,) * count
    drops = False
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        span = (kernel[axis] - 1) * dilations[axis] + 1
        start, end = pads[axis], pads[count + axis]
        overhang = -(start + size + end - span) % stride if isinstance(size, int) else stride - 1
        is_dropped = end + overhang >= span
        drops |= is_dropped
        if not (is_dropped and isinstance(size, int)):
            pads[count + axis] = min(end + overhang, span - 1)
    return pads, drops


def _pad_instead_of_ceil_mode(node: Draft) -> None:
    """Before opset 22 the text keeps the window that runtimes drop, so inference gives a wrong size."""
    if node.choices("ceil_mode") == [0] or node.get("auto_pad") != "NOTSET":
        return
    pads, drops = _padding_for_ceil_mode(node)
    if not drops and node.schema.since_version >= 22:
        return
    if tuple(pads) != (node.get("pads") or (0,) * len(pads)):
        is_too_wide = any(pad >= size for pad, size in zip(pads, node.get("kernel_shape") * 2, strict=True))
        if is_too_wide or node.get("count_include_pad"):
            raise node.lacks("the last window that ceil_mode gives it")
        node.set("pads", pads)
    node.drop("ceil_mode")


POOL_CEIL_MODE = Step(down=_pad_instead_of_ceil_mode)
