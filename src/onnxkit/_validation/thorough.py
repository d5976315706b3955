"""The rules that `onnx` has no part of. Each stays away from what an earlier one found broken."""

import re

from onnxkit._graph import Body, canonical_domain
from onnxkit._proto import FunctionProto, GraphProto, ModelProto, NodeDeviceConfigurationProto, NodeProto
from onnxkit._shapes import NOTHING
from onnxkit._validation import codes, header
from onnxkit._validation.context import Context
from onnxkit._validation.devices import Devices
from onnxkit._validation.inference import check_inference
from onnxkit._validation.liveness import check_liveness
from onnxkit._validation.namespace import Namespace
from onnxkit._validation.quantization import check_annotations
from onnxkit._validation.report import Report
from onnxkit._wire import find_all, path_of

# What follows the path of a node or a sparse initializer in that of one of its tensors.
_TENSOR_STEPS = re.compile(r"(\.attribute\[\d+\]\.(t|(sparse_)?tensors?(\[\d+\])?))?(\.values|\.indices)?$")


def examine_thoroughly(model: ModelProto, tops: list[Namespace], context: Context) -> None:
    """`tops` are the scopes that no node holds, the main graph's first."""
    report = context.report
    broken = _broken_parts(report)
    typed_scopes = check_inference(model, broken | _without_version(model, broken), context)
    broken = _broken_parts(report)
    devices = Devices(model, report)
    has_sharding = bool(find_all(model, NodeDeviceConfigurationProto))

    scopes = list(dict.fromkeys(scope for top in tops for scope in top.inward()))
    for scope in scopes:
        body, path = scope.body, path_of(scope.body)
        look_up = typed_scopes[path].values.__getitem__ if path in typed_scopes else lambda _: NOTHING
        if isinstance(body, GraphProto):
            header.check_node_names(body, broken, path, report)
            check_annotations(body, scope, look_up, report)
        if path.rpartition(".attribute")[0] in broken:
            scope.lose_read(len(body.node))  # It may be an output of this graph that its node misses.
        if has_sharding:
            devices.check_nodes(scope, look_up, broken)
    for scope in scopes:
        check_liveness(scope, report, broken, main=scope is tops[0])

    if "ir_version" not in broken:
        header.check_newer_parts(model, report)
    header.check_size(model, context.options.model_path, report)


def _broken_parts(report: Report) -> set[str]:
    """The paths of the nodes, initializers and declarations whose types cannot be trusted."""
    paths = report.error_paths(but=(codes.EXTERNAL_FILE, codes.INVALID_TEXT))
    return {_TENSOR_STEPS.sub("", path, count=1) for path in paths}


def _without_version(model: ModelProto, broken: set[str]) -> set[str]:
    """The paths of the nodes whose import is at fault, so that their operators are not known."""
    paths: set[str] = set()
    importers: list[tuple[ModelProto | FunctionProto, Body]] = [(model, model.graph)]
    for importer, body in importers + [(function, function) for function in model.functions]:
        domains = {canonical_domain(item.domain) for item in importer.opset_import if path_of(item) in broken}
        if domains:
            nodes = find_all(body, NodeProto)
            paths.update(path_of(node) for node in nodes if canonical_domain(node.domain) in domains)
    return paths
