"""The multiply-accumulates of one node, for each operator that has any.

Only products of matrices count. Biases, activations and normalizations do not, and nothing is taken
off for padding or for a causal mask. A formula may fail on a shape that is unknown or wrong.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from onnxkit._reports.nodes import TypedNode
from onnxkit._shapes import UNKNOWN, Dim, Value, product
from onnxkit._shapes.dims import broadcast_dim
from onnxkit._shapes.rules.matrices import label_axes, parse_equation

Formula: TypeAlias = Callable[[TypedNode], Dim]

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "DynamicQuantizeLSTM": 4}


def _either(*choices: Dim) -> Dim:
    """The plainest of several spellings of one size."""
    return min(choices, key=lambda dim: (not isinstance(dim, int), dim is UNKNOWN))


def _matmul(node: TypedNode, right: int = 1) -> Dim:
    b = node.input(right).dims or (UNKNOWN,)
    return node.output().size * _either(node.input(0).shape[-1], b[-2] if len(b) > 1 else b[0])


def _gemm(node: TypedNode, right: int = 1) -> Dim:
    b = node.input(right).dims or (UNKNOWN, UNKNOWN)
    a = node.input(0).dims or (UNKNOWN, UNKNOWN)
    depth = _either(a[0 if node.attribute("transA", 0) else -1], b[1 if node.attribute("transB", 0) else 0])
    return node.output().size * depth


def _fused_matmul(node: TypedNode) -> Dim:
    rows_axis = 0 if node.attribute("transBatchA", 0) else -2
    a = node.input(0).shape
    return node.output().size * a[rows_axis if node.attribute("transA", 0) and len(a) > 1 else -1]


def _row_products(node: TypedNode) -> Dim:
    """Each result is the product of a row of the first input with a column of some weight."""
    return node.output().size * node.input(0).shape[-1]


def _linear_model(node: TypedNode) -> Dim:
    return product(node.input(0).shape[:-1]) * len(node.attribute("coefficients", []))


def _conv(node: TypedNode, kernel: int = 1) -> Dim:
    return node.output().size * product(node.input(kernel).shape[1:])


def _conv_transpose(node: TypedNode) -> Dim:
    return node.input(0).size * product(node.input(1).shape[1:])


def _einsum(node: TypedNode) -> Dim:
    """Operands are contracted from left to right, and a label is summed out after its last use."""
    terms, result = parse_equation(node.attribute("equation", ""))
    held: dict[str, Dim] = {}
    macs: Dim = 0
    for position, term in enumerate(terms):
        labelled, batch = label_axes(term, node.input(position))
        # The axes of an ellipsis are labelled from the right, as they broadcast.
        labelled |= {f".{axis}": dim for axis, dim in enumerate(reversed(batch))}
        held |= {label: broadcast_dim(held.get(label, 1), dim) for label, dim in labelled.items()}
        if position:
            macs += product(held.values())
        still_needed = "".join([*terms[position + 1 :], result])
        held = {label: dim for label, dim in held.items() if label[0] in still_needed}
    return macs


def _recurrent(node: TypedNode) -> Dim:
    *steps_and_batch, features = node.input(0).shape
    hidden = node.attribute("hidden_size", 0) or node.input(2).shape[-1]
    directions = 2 if node.attribute("direction", "") == "bidirectional" else 1
    per_step: Dim = directions * _GATES[node.proto.op_type] * hidden * (features + hidden)
    return product(steps_and_batch) * per_step


def _cached(node: TypedNode, position: int) -> Dim:
    return node.input(position).shape[-2] if node.input_name(position) else 0


def _length(keys: Value) -> Dim:
    """Of `[batch, heads, length, width]`, or of the layouts that have the length second."""
    return keys.shape[2 if keys.rank == 4 else 1]


def _attend(node: TypedNode, keys: Dim) -> Dim:
    """Each element of the queries meets each key, and each element of the result each value."""
    return (node.input(0).size + node.output().size) * keys


def _attention(node: TypedNode) -> Dim:
    return _attend(node, _length(node.input(1)) + _cached(node, 4))


def _flex_attention(node: TypedNode) -> Dim:
    return _attend(node, _length(node.input(1)))


def _multi_head_attention(node: TypedNode) -> Dim:
    if not node.input_name(1):
        return 2 * node.output().size * (node.input(0).shape[1] + _cached(node, 6))
    cached = node.input(8).item if node.input_name(8) else _cached(node, 6)
    return _attend(node, _length(node.input(1)) + cached)


def _group_query_attention(node: TypedNode) -> Dim:
    keys = node.input(6).item
    if keys is UNKNOWN:
        keys = node.input(0).shape[1] + _cached(node, 3)
    return 2 * node.output().size * keys


def _projected_attention(node: TypedNode, past: int) -> Dim:
    """One matrix gives the queries, keys and values."""
    batch, length, _ = node.input(0).shape
    weights = node.input(1)
    widths = node.attribute("qkv_hidden_sizes", []) or [weights.shape[1] // 3] * 3
    cached = UNKNOWN if node.attribute("past_present_share_buffer", 0) else _cached(node, past)
    per_token: Dim = weights.size + (widths[0] + widths[2]) * (length + cached)
    return batch * length * per_token


def _linear_attention(node: TypedNode) -> Dim:
    """A token updates the state and reads it, and under a delta rule first reads it with its key."""
    key_width: Dim = node.input(1).shape[-1] // node.attribute("kv_num_heads", 1)
    passes = 2 if "delta" in node.attribute("update_rule", "gated_delta") else 1
    return key_width * (passes * node.input(2).size + node.output().size)


def _of(domain: str, formulas: dict[str, Formula]) -> dict[tuple[str, str], Formula]:
    return {(name, domain): formula for names, formula in formulas.items() for name in names.split()}


FORMULAS: dict[tuple[str, str], Formula] = {
    **_of(
        "",
        {
            "MatMul MatMulInteger": _matmul,
            "QLinearMatMul": partial(_matmul, right=3),
            "GroupedMatMul": _row_products,
            "Gemm": _gemm,
            "Conv ConvInteger DeformConv CausalConvWithState": _conv,
            "QLinearConv": partial(_conv, kernel=3),
            "ConvTranspose": _conv_transpose,
            "Einsum": _einsum,
            "RNN GRU LSTM": _recurrent,
            "Attention": _attention,
            "LinearAttention": _linear_attention,
        },
    ),
    **_of("ai.onnx.ml", {"LinearClassifier LinearRegressor": _linear_model}),
    **_of("ai.onnx.preview", {"FlexAttention": _flex_attention}),
    **_of(
        "com.microsoft",
        {
            "DynamicQuantizeMatMul GemmFastGelu MatMulInteger16 MatMulIntegerToFloat": _matmul,
            "MatMulNBits MatMulBnb4 CDist": _row_products,
            "FusedMatMul FusedMatMulActivation TransposeMatMul": _fused_matmul,
            "FusedGemm GemmFloat8": _gemm,
            "QGemm": partial(_gemm, right=3),
            "FusedConv NhwcConv NhwcFusedConv": _conv,
            "QLinearConv": partial(_conv, kernel=3),
            "ConvTransposeWithDynamicPads": _conv_transpose,
            "DynamicQuantizeLSTM": _recurrent,
            "Attention": partial(_projected_attention, past=4),
            "QAttention": partial(_projected_attention, past=8),
            "MultiHeadAttention": _multi_head_attention,
            "GroupQueryAttention": _group_query_attention,
        },
    ),
}
"""By operator and domain."""
