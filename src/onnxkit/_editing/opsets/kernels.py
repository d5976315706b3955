"""The opsets at which onnxruntime lacks an operator that it runs at others, though a model is valid."""

import warnings
from collections import Counter
from typing import NamedTuple

from onnxkit._editing.opsets.draft import Job
from onnxkit._graph import Scope
from onnxkit._operators import RANDOM_OPERATORS
from onnxkit._proto import TensorProto
from onnxkit._wording import counted


class Gap(NamedTuple):
    opsets: range
    is_for_doubles: bool = False


_RUNTIME = "onnxruntime 1.32"
_OPSETS = range(7, 29)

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


def warn_of_missing_kernels(job: Job) -> None:
    """Other runtimes may well have them, so the conversion stands."""
    gaps = gaps_at(job.target)
    found = Counter(op_type for scope in job.scopes if gaps for op_type in _newly_missing(job, scope, gaps))
    if not found:
        return
    usable = [opset for opset in _OPSETS if not any(opset in gaps[op_type].opsets for op_type in found)]
    nearest = min(usable, key=lambda opset: abs(opset - job.target))
    nodes = " and ".join(counted(count, f"{op_type} node") for op_type, count in found.items())
    warnings.warn(
        f"The model is valid at opset {job.target}, but {_RUNTIME} will not load it: it has no kernel there "
        f"for {nodes}. It would load at opset {nearest}.",
        stacklevel=3,
    )


def _newly_missing(job: Job, scope: Scope, gaps: dict[str, Gap]) -> list[str]:
    return [
        node.op_type
        for node in scope.nodes(*gaps)
        if node.opset in _OPSETS and node.opset not in gaps[node.op_type].opsets
        if not gaps[node.op_type].is_for_doubles
        or job.facts.value(scope, node.input()).dtype == TensorProto.DOUBLE
    ]
