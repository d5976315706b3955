"""The faults that only the inference of types and shapes can find."""

from collections.abc import Collection, Mapping

from onnxkit._graph import callee_key
from onnxkit._operators import schema_history
from onnxkit._proto import ModelProto, NodeProto
from onnxkit._shapes import Fault, FaultKind, TypedScope, analyze
from onnxkit._validation import codes
from onnxkit._validation.context import Context
from onnxkit._wire import find_all, path_of

# Missing imports and recursion are left out: the walk has found them.
_KINDS: Mapping[FaultKind, codes.Kind] = {
    "type": codes.TYPE_MISMATCH,
    "shape": codes.SHAPE_MISMATCH,
    "declared": codes.WRONG_DECLARATION,
    "signature": codes.INVALID_CALL,
    "tolerated": codes.TOLERATED.at(codes.Level.FULL),
}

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


def check_inference(model: ModelProto, broken: Collection[str], context: Context) -> dict[str, TypedScope]:
    """Return the values of each scope by its path. Nothing is concluded from the `broken` parts."""
    options = context.options
    analysis = analyze(
        model,
        model_path=options.model_path if options.data_files else None,
        as_onnx=not context.thorough,
        skip=broken if context.thorough else _opaque_to_onnx(model, context),
    )
    scopes = {scope.path: scope for scope in analysis.graph.walk()}
    for fault in analysis.faults:
        if kind := _KINDS.get(fault.kind):
            kind = kind.accepted() if _escapes_onnx(fault, scopes) else kind
            context.report.add(kind, fault.path, f"{fault.message}.")
    return scopes


def _escapes_onnx(fault: Fault, scopes: Mapping[str, TypedScope]) -> bool:
    if fault.kind == "signature":
        # It does not count the values of a call, and notices only when the function's body lacks one.
        return not fault.path.startswith("functions")
    scope_path, _, index = fault.path.rpartition(".node[")
    if fault.kind not in ("shape", "tolerated") or not index[:-1].isdigit():
        return False
    return scopes[scope_path].body.node[int(index[:-1])].op_type in _TRUSTED_BY_ONNX


def _opaque_to_onnx(model: ModelProto, context: Context) -> list[str]:
    """The nodes of other vendors' domains, for some of which we have rules."""
    return [
        path_of(node)
        for node in find_all(model, NodeProto, "domain")
        if not schema_history(node.op_type, node.domain) and callee_key(node) not in context.functions
    ]
