"""A new opset brings operators, and none may be left without a rule."""

from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from onnxkit import defs
from onnxkit._operators import runtime_schema
from onnxkit._shapes.registry import find_rule


def test_every_version_of_every_operator_has_a_rule():
    versions = [(item.name, item.since_version, item.domain) for item in defs.get_all_schemas_with_history()]
    assert len(versions) >= 675
    assert [version for version in versions if find_rule(*version) is None] == []


def test_each_operator_that_onnxruntime_adds_and_runs_has_a_rule():
    kernels = {(kernel.op_name, 1, kernel.domain) for kernel in get_all_opkernel_def()}
    added = [kernel for kernel in kernels if runtime_schema(*kernel)]
    assert len(added) > 90
    assert [kernel for kernel in added if find_rule(*kernel) is None] == []
