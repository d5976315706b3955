"""The faults that only the inference of types and shapes can find."""

from collections.abc import Collection, Mapping

from onnxkit._proto import ModelProto
from onnxkit._shapes import Fault, FaultKind, TypedScope, analyze
from onnxkit._validation import codes
from onnxkit._validation.context import Context
from onnxkit._validation.report import Report

# Missing imports and recursion are left out: the walk has found them.
_KINDS: Mapping[FaultKind, codes.Kind] = {
    "type": codes.TYPE_MISMATCH,
    "shape": codes.SHAPE_MISMATCH,
    "declared": codes.WRONG_DECLARATION,
    "signature": codes.INVALID_CALL,
    "tolerated": codes.TOLERATED.at(codes.Level.FULL),
}


def check_inference(model: ModelProto, broken: Collection[str], context: Context) -> dict[str, TypedScope]:
    """Return the values of each scope by its path. Nothing is concluded from the `broken` parts."""
    analysis = analyze(model, model_path=context.options.data_path, skip=broken)
    for fault in _without_consequences(analysis.faults, model, broken, context):
        report_fault(fault, context.report)
    return {scope.path: scope for scope in analysis.graph.walk()}


def report_fault(fault: Fault, report: Report) -> None:
    if kind := _KINDS.get(fault.kind):
        report.add(kind, fault.path, f"{fault.message}.")


def _without_consequences(
    faults: list[Fault], model: ModelProto, broken: Collection[str], context: Context
) -> list[Fault]:
    """A value that contradicts its declaration may be the one at fault, and then so are its readers.

    That is taken to be the case when believing the declarations removes faults and adds none.
    """
    if len(faults) < 2 or all(fault.kind != "declared" for fault in faults):
        return faults
    believing = analyze(model, model_path=context.options.data_path, as_onnx=True, skip=broken)
    left = {(fault.path, fault.kind) for fault in believing.faults}
    kept = [fault for fault in faults if (fault.path, fault.kind) in left]
    explains = left == {(fault.path, fault.kind) for fault in kept}
    return kept if explains and any(fault.kind == "declared" for fault in kept) else faults
