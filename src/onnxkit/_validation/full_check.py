"""The faults of inference that the full check of `onnx` rejects, which are not all of them."""

import re
from collections.abc import Iterator, Mapping

from onnxkit._graph import callee_key
from onnxkit._operators import schema_history
from onnxkit._proto import ModelProto, NodeProto
from onnxkit._shapes import Fault, TypedScope, analyze
from onnxkit._validation.context import Context
from onnxkit._validation.inference import report_fault
from onnxkit._wire import find_all, path_of

_TRUSTED_BY_ONNX = frozenset(
    {
        "BlackmanWindow",
        "CenterCropPad",
        "Compress",
        "DeformConv",
        "DequantizeLinear",
        "GRU",
        "HammingWindow",
        "HannWindow",
        "InstanceNormalization",
        "LSTM",
        "LayerNormalization",
        "MelWeightMatrix",
        "QuantizeLinear",
        "RMSNormalization",
        "RNN",
        "Range",
        "RotaryEmbedding",
        "Scatter",
        "ScatterElements",
        "ScatterND",
        "Slice",
        "SoftmaxCrossEntropyLoss",
        "Tile",
        "TopK",
    }
)
"""The operators of which `onnx` was found to compare the shapes of the inputs hardly or not at all."""


def check_as_onnx(model: ModelProto, context: Context) -> None:
    opaque = _opaque_to_onnx(model, context)
    first_opaque: dict[str, int] = {}
    for path in opaque:
        *_, (body, index) = _nodes_on(path)
        first_opaque.setdefault(body, index)
    analysis = analyze(model, model_path=context.options.data_path, as_onnx=True, skip=opaque)
    scopes = {scope.path: scope for scope in analysis.graph.walk()}
    for fault in analysis.faults:
        if not _escapes_onnx(fault, scopes, first_opaque):
            report_fault(fault, context.report)


def _escapes_onnx(fault: Fault, scopes: Mapping[str, TypedScope], first_opaque: Mapping[str, int]) -> bool:
    if fault.kind == "signature":
        # It does not count the values of a call, and notices only when the function's body lacks one.
        return not fault.path.startswith("functions")
    nodes = list(_nodes_on(fault.path))
    # After a node that it does not know, it holds the rest of that graph only to the type constraints.
    if fault.kind != "type" and any(index > first_opaque.get(body, index) for body, index in nodes):
        return True
    if fault.kind not in ("shape", "tolerated") or not nodes:
        return False
    body, index = nodes[-1]
    return scopes[body].body.node[index].op_type in _TRUSTED_BY_ONNX


def _nodes_on(path: str) -> Iterator[tuple[str, int]]:
    """Each node that a path leads through or to, as the path of its body and its index there."""
    for step in re.finditer(r"\.node\[(\d+)\]", path):
        yield path[: step.start()], int(step[1])


def _opaque_to_onnx(model: ModelProto, context: Context) -> list[str]:
    """The nodes of other vendors' domains, for some of which we have rules."""
    return [
        path_of(node)
        for node in find_all(model, NodeProto, "domain")
        if not schema_history(node.op_type, node.domain) and callee_key(node) not in context.functions
    ]
