"""The faults that only the inference of types and shapes can find."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

from onnxkit._graph import Place, Scope, canonical_domain
from onnxkit._proto import ModelProto
from onnxkit._shapes import NOTHING, FaultKind, PlacedFault, Value, analyze
from onnxkit._validation import codes
from onnxkit._validation.findings import Context, Report
from onnxkit._validation.names import Namespace
from onnxkit._validation.operators import check_attribute_values, check_input_values

LookUp: TypeAlias = Callable[[str], Value]

# Missing imports and recursion are left out: the walk has found them.
_KINDS: Mapping[FaultKind, codes.Kind] = {
    "type": codes.TYPE_MISMATCH,
    "shape": codes.SHAPE_MISMATCH,
    "declared": codes.WRONG_DECLARATION,
    "signature": codes.INVALID_CALL,
    "tolerated": codes.TOLERATED_SHAPES,
}


def check_inference(
    model: ModelProto, scopes: Sequence[Namespace], context: Context
) -> Callable[[Scope], LookUp]:
    """Return the way to the values of each scope. Nothing is concluded from the broken parts."""
    report = context.report
    skipped = [*report.broken, *_without_version(model, scopes, report)]
    analysis = analyze(model, model_path=context.data_path, skip=skipped)
    for fault in _without_consequences(analysis.faults, model, skipped, context):
        report_fault(fault, report)

    calls = {id(scope.body): scope.calls for scope in scopes}
    for typed in analysis.graph.walk(dead=False):
        if typed.arguments:  # Only now is it known what the references to attributes stand for.
            check_attribute_values(typed, calls.get(id(typed.body), ()), report)
        check_input_values(typed, calls.get(id(typed.body), ()), report)
    values = {id(typed.body): typed.values for typed in analysis.graph.walk()}
    analysis.graph.release()
    return lambda scope: values[id(scope.body)].__getitem__ if id(scope.body) in values else lambda _: NOTHING


def report_fault(fault: PlacedFault, report: Report) -> None:
    if kind := _KINDS.get(fault.kind):
        report.add(kind, fault.place, f"{fault.message}.")


def _without_version(model: ModelProto, scopes: Sequence[Namespace], report: Report) -> Iterator[Place]:
    """The nodes whose import is at fault, so that their operators are not known."""
    faulty: dict[Scope | None, set[str]] = {}
    for place in report.broken:
        if place.field == "opset_import" and place.index is not None:
            importer = place.scope.function if place.scope else None
            domain = (importer or model).opset_import[place.index].domain
            faulty.setdefault(place.scope, set()).add(canonical_domain(domain))
    for scope in scopes:
        if domains := faulty.get(scope.top if scope.function else None):
            yield from (node.place for node in scope.nodes() if node.domain in domains)


def _without_consequences(
    faults: list[PlacedFault], model: ModelProto, skipped: Collection[Place], context: Context
) -> list[PlacedFault]:
    """A value that contradicts its declaration may be the one at fault, and then so are its readers.

    That is taken to be the case when believing the declarations removes faults and adds none.
    """
    if len(faults) < 2 or all(fault.kind != "declared" for fault in faults):
        return faults
    believing = analyze(model, model_path=context.data_path, as_onnx=True, skip=skipped)
    left = {(fault.path, fault.kind) for fault in believing.faults}
    kept = [fault for fault in faults if (fault.path, fault.kind) in left]
    explains = left == {(fault.path, fault.kind) for fault in kept}
    return kept if explains and any(fault.kind == "declared" for fault in kept) else faults
