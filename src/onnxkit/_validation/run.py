"""The order in which the rules run."""

import os

from onnxkit._graph import local_functions
from onnxkit._operators import field_ir_version
from onnxkit._proto import ModelProto, require_message
from onnxkit._storage import StrPath, open_model
from onnxkit._validation import codes, header
from onnxkit._validation.bodies import walk_graph
from onnxkit._validation.codes import Level
from onnxkit._validation.context import Context, Options
from onnxkit._validation.functions import check_calls, check_functions
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.report import Finding, Report
from onnxkit._validation.training import check_bindings, walk_step
from onnxkit._validation.undefined import Undefined
from onnxkit.errors import EncodeError


def check(model_or_path: ModelProto | StrPath) -> list[Finding]:
    """Find every fault of a model: errors first, then warnings, each in the order of the model.

    The model is not changed, and its weights are not read. Data files are checked only when a path
    is given. A file that does not parse raises `DecodeError`; a model that parsed never raises.
    """
    if isinstance(model_or_path, str | os.PathLike):
        return check_loaded(open_model(model_or_path, load_external_data=False), model_or_path)
    require_message(model_or_path, ModelProto)
    return check_loaded(model_or_path)


def check_loaded(model: ModelProto, model_path: StrPath | None = None) -> list[Finding]:
    """`check`, for a model that was read from `model_path` without its external data."""
    options = Options(None if model_path is None else os.fsdecode(model_path))
    return [entry.finding() for entry in examine(model, Level.BEYOND, options).entries()]


def examine(model: ModelProto, level: Level, options: Options) -> Report:
    report = Report(level)
    try:
        _examine(model, report, options)
    except EncodeError as error:  # Only a model that was built in memory can be this deep.
        report.add(codes.TOO_DEEP, "graph", f"The model cannot be saved: {error}.")
    return report


def _examine(model: ModelProto, report: Report, options: Options) -> None:
    header.check_text(model, report)
    header.check_metadata(model, report)
    ir_version = header.read_ir_version(model, report)
    opsets = header.read_opsets(model, ir_version, report)
    context = Context(report, ir_version, opsets, options, local_functions(model))
    tops = _walk(model, context)
    # The plain check takes less time than importing the rules of inference.
    if context.thorough:
        from onnxkit._validation.thorough import examine_thoroughly

        examine_thoroughly(model, tops, context)
    elif report.level == Level.FULL and not report.size:
        from onnxkit._validation.full_check import check_as_onnx

        check_as_onnx(model, context)


def _walk(model: ModelProto, context: Context) -> list[Namespace]:
    """Check the structure, and return the scopes that no node holds, the main graph's first."""
    main = Namespace(model.graph)
    tops = [main]
    if model.HasField("graph"):
        walk_graph(model.graph, main, context, main=True)
    else:
        context.report.add(codes.EMPTY_FIELD, "graph", "The model has no graph.")
    steps = [walk_step(info, main, context) for info in model.training_info] if context.thorough else []
    tops += [step.initialization for step in steps]
    # `onnx` ignores the functions of a model that is too old to have any.
    if context.thorough or context.ir_version >= field_ir_version(ModelProto, "functions"):
        tops += check_functions(model.functions, context)
        check_calls(model.functions, context.report)
    undefined = Undefined(model, context.report)
    for top in tops:
        undefined.settle(top)
    check_bindings(steps, main, context.report)
    return tops
