"""The geometry of a window that slides over an image, which convolutions and pools share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from onnxkit._shapes.rules import Dim, Shape, ceil_div, minimum, require
from onnxkit._shapes.rules.operands import at_least, require_choice
from onnxkit._wording import counted

_SAME = ("SAME_UPPER", "SAME_LOWER")


class Slide(NamedTuple):
    """How the window moves along one axis."""

    extent: Dim
    """From the first element of the kernel to its last, dilation included."""
    stride: int
    before: int
    after: int
    same: bool
    """The padding is whatever makes the output `ceil(size / stride)` long."""

    def slack(self, size: Dim) -> Dim:
        """How far the window can move."""
        return size + self.before + self.after - self.extent

    def positions(self, size: Dim) -> Dim:
        """The number of places where the whole window fits."""
        if self.same:
            return ceil_div(size, self.stride)
        slack = self.slack(size)
        require(
            not isinstance(slack, int) or slack >= 0,
            f"cannot fit a window of {self.extent} in an axis of {slack + self.extent}, padding included",
        )
        return slack // self.stride + 1

    def covering_positions(self, size: Dim) -> Dim:
        """For `ceil_mode`: the last window may overhang, but may not start in the padding."""
        if self.same:
            return self.positions(size)
        return ceil_div(size + self.before + minimum(self.after + self.stride - self.extent, 0), self.stride)

    def spread(self, size: Dim, extra: int = 0) -> Dim:
        """The reverse of `positions`, for transposed convolution and unpooling."""
        full = (size - 1) * self.stride + self.extent + extra
        return minimum(full, size * self.stride) if self.same else full - self.before - self.after


def slides(kernel: Shape, attributes: Mapping[str, Any]) -> list[Slide]:
    """Read `strides`, `dilations`, `pads` and `auto_pad`."""
    count = len(kernel)
    auto_pad = attributes.get("auto_pad") or "NOTSET"
    require_choice(auto_pad, ("NOTSET", "VALID", *_SAME), "auto_pad")
    strides = per_axis(attributes.get("strides"), count, 1, "strides")
    dilations = per_axis(attributes.get("dilations"), count, 1, "dilations")
    pads = per_axis(attributes.get("pads"), 2 * count, 0, "pads")
    if auto_pad != "NOTSET":
        pads = (0,) * len(pads)
    return [
        Slide(
            (at_least(size, 1, "a kernel size") - 1) * dilation + 1, stride, before, after, auto_pad in _SAME
        )
        for size, dilation, stride, before, after in zip(
            kernel, dilations, strides, pads[:count], pads[count:], strict=True
        )
    ]


def per_axis(values: Sequence[int] | None, count: int, least: int, name: str) -> Sequence[int]:
    """An attribute that lists numbers, whose smallest valid value is also its default."""
    if not values:
        return (least,) * count
    require(len(values) == count, f"expected {name} with {counted(count, 'value')}, found {list(values)}")
    require(min(values) >= least, f"expected {name} of {least} or more, found {list(values)}")
    return values
