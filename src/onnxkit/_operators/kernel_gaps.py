"""The opsets at which onnxruntime lacks an operator that it runs at others, though a model is valid."""

from collections.abc import Collection
from typing import NamedTuple

from onnxkit._operators.registry import RANDOM_OPERATORS


class Gap(NamedTuple):
    opsets: range
    is_for_doubles: bool = False


RUNTIME = "onnxruntime 1.32"
RUNTIME_OPSETS = range(7, 29)

GAPS = {
    op_type: gap
    for op_types, gap in (
        (" ".join(RANDOM_OPERATORS), Gap(range(22, 29))),
        ("GlobalLpPool MaxRoiPool RoiAlign", Gap(range(22, 29))),
        ("DequantizeLinear QuantizeLinear", Gap(range(28, 29))),
        ("Optional OptionalGetElement OptionalHasElement", Gap(range(28, 29))),
        ("GridSample", Gap(range(16, 20), is_for_doubles=True)),
        ("Clip Max MaxPool Min", Gap(range(7, 8), is_for_doubles=True)),
    )
    for op_type in op_types.split()
}


def gaps_at(opset: int) -> dict[str, Gap]:
    return {op_type: gap for op_type, gap in GAPS.items() if opset in gap.opsets}


def nearest_with_kernels(op_types: Collection[str], opset: int) -> int:
    """The opset itself, unless one of the operators is in a gap there."""
    if gaps_at(opset).keys().isdisjoint(op_types):
        return opset
    usable = [other for other in RUNTIME_OPSETS if gaps_at(other).keys().isdisjoint(op_types)]
    return min(usable, key=lambda other: abs(other - opset))
