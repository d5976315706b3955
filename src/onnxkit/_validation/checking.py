"""The order in which the rules run. Each stays away from what an earlier one found broken."""

import os

from onnxkit._graph import Place, local_functions
from onnxkit._operators import field_ir_version
from onnxkit._proto import GraphProto, ModelProto
from onnxkit._storage import StrPath
from onnxkit._validation import codes
from onnxkit._validation import model as model_rules
from onnxkit._validation.findings import Context, Entry, Report
from onnxkit._validation.functions import check_functions
from onnxkit._validation.graph import check_node_names, walk_graph
from onnxkit._validation.names import Namespace, check_liveness, check_undefined
from onnxkit.errors import EncodeError

_WITHOUT_MEANING = frozenset(
    kind.code
    for kind in (
        *(codes.TOO_DEEP, codes.UNDEFINED_VALUE, codes.OUT_OF_SCOPE, codes.CYCLE, codes.DUPLICATE_VALUE),
        *(codes.MISSING_OPSET, codes.WRONG_ARITY, codes.MISSING_ATTRIBUTE, codes.INVALID_ATTRIBUTE),
        *(codes.INVALID_REFERENCE, codes.INVALID_CALL, codes.RECURSIVE_FUNCTION, codes.INVALID_TENSOR),
    )
)


def check_loaded(model: ModelProto, model_path: StrPath | None = None) -> list[Entry]:
    """`check` with places as data, for a model that was read from `model_path` without its external data."""
    path = None if model_path is None else os.fsdecode(model_path)
    report = Report()
    context, tops = check_structure(model, report, thorough=True, model_path=path)
    if tops:
        _check_meaning(model, tops, context)
    for top in tops:
        top.release()
    return report.entries()


def meaningless_parts(model: ModelProto) -> list[Entry]:
    """The faults that leave open what a model computes, so that no rewrite can keep it."""
    report = Report(lambda kind, _: kind.code in _WITHOUT_MEANING)
    check_structure(model, report, thorough=False, model_path=None, data_files=False)
    return report.entries()


def check_structure(
    model: ModelProto, report: Report, *, thorough: bool, model_path: str | None, data_files: bool = True
) -> tuple[Context, list[Namespace]]:
    """Walk the model. It gives the scopes that no node holds, the main graph's first; none if too deep."""
    model_rules.check_metadata(model, report)
    ir_version = model_rules.read_ir_version(model, report)
    opsets = model_rules.read_opsets(model, ir_version, report)
    context = Context(report, ir_version, opsets, thorough, model_path, data_files, local_functions(model))
    try:
        model_rules.check_text(model, report)
    except EncodeError as error:  # Only a model that was built in memory can be this deep.
        report.add(codes.TOO_DEEP, Place(None, "graph"), f"The model cannot be saved: {error}.")
        return context, []

    main = Namespace(model.graph, model, step="graph")
    if model.HasField("graph"):
        walk_graph(model.graph, main, context, main=True)
    else:
        report.add(codes.EMPTY_FIELD, main.place(), "The model has no graph.")
    training = model.training_info if thorough else []
    steps = [model_rules.walk_step(info, position, main, context) for position, info in enumerate(training)]
    tops = [main, *(step.initialization for step in steps)]
    if thorough or ir_version >= field_ir_version(ModelProto, "functions"):
        tops += check_functions(model, context)
    check_undefined(tops, report)
    model_rules.check_bindings(steps, main, report)
    return context, tops


def _check_meaning(model: ModelProto, tops: list[Namespace], context: Context) -> None:
    # Checking the structure takes less time than importing these.
    from onnxkit._validation.devices import check_devices
    from onnxkit._validation.inference import check_inference
    from onnxkit._validation.operators import check_attribute_values
    from onnxkit._validation.quantization import check_annotations, check_scales

    report = context.report
    scopes = [scope for top in tops for scope in top.walk()]
    for scope in scopes:
        check_attribute_values(scope, scope.calls, report)
    values = check_inference(model, scopes, context)
    for scope in scopes:
        if scope.holder and report.is_broken(scope.holder.place):
            scope.lose_read(len(scope.body.node))  # It may be an output of this graph that its node misses.
    check_devices(model, scopes, values, report)
    for scope in scopes:
        check_scales(scope, context)
        if isinstance(scope.body, GraphProto):
            check_node_names(scope, report)
            check_annotations(scope.body, scope, values(scope), report)
    for scope in scopes:
        check_liveness(scope, report)
    model_rules.check_newer_parts(model, report)
    model_rules.check_size(model, context.model_path, report)
