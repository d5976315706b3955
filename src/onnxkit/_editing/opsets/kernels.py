"""The warning that onnxruntime has no kernel for an operator at the new opset."""

import warnings
from collections import Counter

from onnxkit._editing.opsets.draft import Job
from onnxkit._graph import Scope
from onnxkit._operators.kernel_gaps import RUNTIME, RUNTIME_OPSETS, Gap, gaps_at, nearest_with_kernels
from onnxkit._proto import TensorProto
from onnxkit._wording import counted


def warn_of_missing_kernels(job: Job) -> None:
    """Other runtimes may well have them, so the conversion stands."""
    gaps = gaps_at(job.target)
    found = Counter(op_type for scope in job.scopes if gaps for op_type in _newly_missing(job, scope, gaps))
    if not found:
        return
    nodes = " and ".join(counted(count, f"{op_type} node") for op_type, count in found.items())
    warnings.warn(
        f"The model is valid at opset {job.target}, but {RUNTIME} will not load it: it has no kernel there "
        f"for {nodes}. It would load at opset {nearest_with_kernels(found, job.target)}.",
        stacklevel=3,
    )


def _newly_missing(job: Job, scope: Scope, gaps: dict[str, Gap]) -> list[str]:
    return [
        node.op_type
        for node in scope.nodes(*gaps)
        if node.opset in RUNTIME_OPSETS and node.opset not in gaps[node.op_type].opsets
        if not gaps[node.op_type].is_for_doubles
        or job.facts.value(scope, node.input()).dtype == TensorProto.DOUBLE
    ]
