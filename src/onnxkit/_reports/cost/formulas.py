"""The multiply-accumulates of one node, for each operator that has any.

Only products of matrices count. Biases, activations and normalizations do not, and nothing is taken
off for padding or for a causal mask. A formula may fail on a shape that is unknown or wrong.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from onnxkit._graph import Node
from onnxkit._reports.quantization import links_of
from onnxkit._reports.subject import operand, result
from onnxkit._shapes import UNKNOWN, Dim, Shape, Value, broadcast_dim, product, total
from onnxkit._shapes.rules.matrices import label_axes, parse_equation

Formula: TypeAlias = Callable[[Node], Dim]

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "DynamicQuantizeLSTM": 4}


def _either(*choices: Dim) -> Dim:
    """The plainest of several spellings of one size."""
    return min(choices, key=lambda dim: (not isinstance(dim, int), dim is UNKNOWN))


def _matmul(node: Node, right: int = 1) -> Dim:
    b = operand(node, right).dims or (UNKNOWN,)
    return result(node).size * _either(operand(node).shape[-1], b[-2] if len(b) > 1 else b[0])


def _gemm(node: Node, right: int = 1) -> Dim:
    b = operand(node, right).dims or (UNKNOWN, UNKNOWN)
    a = operand(node).dims or (UNKNOWN, UNKNOWN)
    depth = _either(a[0 if node.get("transA", 0) else -1], b[1 if node.get("transB", 0) else 0])
    return result(node).size * depth


def _fused_matmul(node: Node) -> Dim:
    rows_axis = 0 if node.get("transBatchA", 0) else -2
    a = operand(node).shape
    return result(node).size * a[rows_axis if node.get("transA", 0) and len(a) > 1 else -1]


def _row_products(node: Node) -> Dim:
    """Each result is the product of a row of the first input with a column of some weight."""
    return result(node).size * operand(node).shape[-1]


def _linear_model(node: Node) -> Dim:
    return product(operand(node).shape[:-1]) * len(node.get("coefficients", ()))


def _conv(node: Node, kernel: int = 1) -> Dim:
    return result(node).size * product(operand(node, kernel).shape[1:])


def _conv_transpose(node: Node) -> Dim:
    return operand(node).size * product(operand(node, 1).shape[1:])


def _einsum(node: Node) -> Dim:
    """Operands are contracted from left to right, and a label is summed out after its last use."""
    terms, output = parse_equation(node.get("equation", ""))
    held: dict[str, Dim] = {}
    macs: Dim = 0
    for position, term in enumerate(terms):
        labelled, batch = label_axes(term, operand(node, position))
        # The axes of an ellipsis are labelled from the right, as they broadcast.
        labelled |= {f".{axis}": dim for axis, dim in enumerate(reversed(batch))}
        held |= {label: broadcast_dim(held.get(label, 1), dim) for label, dim in labelled.items()}
        if position:
            macs += product(held.values())
        still_needed = "".join([*terms[position + 1 :], output])
        held = {label: dim for label, dim in held.items() if label[0] in still_needed}
    return macs


def _recurrent(node: Node) -> Dim:
    *steps_and_batch, features = operand(node).shape
    hidden = node.get("hidden_size", 0) or operand(node, 2).shape[-1]
    directions = 2 if node.get("direction", "") == "bidirectional" else 1
    per_step: Dim = directions * _GATES[node.op_type] * hidden * (features + hidden)
    return product(steps_and_batch) * per_step


def _cached(node: Node, position: int) -> Dim:
    return operand(node, position).shape[-2] if node.input(position) else 0


def _length(keys: Value) -> Dim:
    """Of `[batch, heads, length, width]`, or of the layouts that have the length second."""
    return keys.shape[2 if keys.rank == 4 else 1]


def _attend(node: Node, keys: Dim) -> Dim:
    """Each element of the queries meets each key, and each element of the result each value."""
    return (operand(node).size + result(node).size) * keys


def _attention(node: Node) -> Dim:
    return _attend(node, _length(operand(node, 1)) + _cached(node, 4))


def _flex_attention(node: Node) -> Dim:
    return _attend(node, _length(operand(node, 1)))


def _multi_head_attention(node: Node) -> Dim:
    if not node.input(1):
        return 2 * result(node).size * (operand(node).shape[1] + _cached(node, 6))
    cached = operand(node, 8).item if node.input(8) else _cached(node, 6)
    return _attend(node, _length(operand(node, 1)) + cached)


def _group_query_attention(node: Node) -> Dim:
    keys = operand(node, 6).item
    if keys is UNKNOWN:
        keys = operand(node).shape[1] + _cached(node, 3)
    return 2 * result(node).size * keys


def _projected_attention(node: Node, past: int) -> Dim:
    """One matrix gives the queries, keys and values."""
    batch, length, _ = operand(node).shape
    weights = operand(node, 1)
    widths = node.get("qkv_hidden_sizes", ()) or [weights.shape[1] // 3] * 3
    cached = UNKNOWN if node.get("past_present_share_buffer", 0) else _cached(node, past)
    per_token: Dim = weights.size + (widths[0] + widths[2]) * (length + cached)
    return batch * length * per_token


def _linear_attention(node: Node) -> Dim:
    """A token updates the state and reads it, and under a delta rule first reads it with its key."""
    key_width: Dim = operand(node, 1).shape[-1] // node.get("kv_num_heads", 1)
    passes = 2 if "delta" in node.get("update_rule", "gated_delta") else 1
    return key_width * (passes * operand(node, 2).size + result(node).size)


def _weight_shapes(node: Node) -> list[Shape]:
    """Those of a quantized operator, as they are when unpacked."""
    return [
        Value(dims=link.packing.shape).shape
        if link.packing
        else operand(node, node.inputs.index(link.name)).shape
        for link in links_of(node)
    ]


def _projections(node: Node) -> Dim:
    """Each row of the input meets every weight once."""
    return product(operand(node).shape[:-1]) * total(map(product, _weight_shapes(node)))


def _experts(node: Node) -> Dim:
    """Each token meets all the weights of the `k` experts that it is sent to."""
    if node.op_type == "MoE":
        stacks = [operand(node, position).shape for position in (2, 4, 6) if node.input(position)]
    else:
        stacks = _weight_shapes(node)
    per_token: Dim = node.get("k", 1) * total(product(stack[1:]) for stack in stacks)
    return product(operand(node).shape[:-1]) * per_token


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
            "MatMulNBits MatMulBnb4 MatMulFpQ4 MatMulPacked CDist": _row_products,
            "MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight": _row_products,
            "MatMulNBitsMlp MatMulNBitsQkv MatMulNBitsQLoRA": _projections,
            "MoE MoEPacked QMoE": _experts,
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
