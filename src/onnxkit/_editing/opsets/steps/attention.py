"""Attention and RotaryEmbedding in the operators that every runtime has."""

import math
from functools import partial, reduce

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.sizes import MAX_LISTED, Size, calculate, positions, size_of, vector
from onnxkit._proto import TensorProto
from onnxkit._shapes import UNKNOWN, Dim, total

_MASK, _PAST_KEY, _PAST_VALUE, _LENGTHS = 3, 4, 5, 6
_SWAP_HEADS = [0, 2, 1, 3]
_END = 2**63 - 1


def attention(node: Draft) -> str:
    dtype = node.dtype()
    precision = _precision(dtype)
    is_packed = _is_packed(node, "q_num_heads", 0, 1, 2)
    query, key, value = node.inputs[:3]
    if is_packed:
        query, key, value = (
            node.before("Transpose", _split_heads(node, name, heads), perm=_SWAP_HEADS)
            for name, heads in ((query, "q_num_heads"), (key, "kv_num_heads"), (value, "kv_num_heads"))
        )
    key = _cached(node, key, node.input(_PAST_KEY), node.output(1))
    value = _cached(node, value, node.input(_PAST_VALUE), node.output(2))

    shared = _for_each_query_head(node, query, key, value)
    product = _scaled_product(node, node.cast(query, precision), node.cast(shared[0], precision), precision)
    capped = product
    if cap := node.get("softcap"):
        limit = node.scalar("softcap", cap, precision)
        capped = node.before("Mul", node.before("Tanh", node.before("Div", product, limit)), limit)
    bias = _bias(node, query, key, precision)
    biased = node.before("Add", capped, bias) if bias else capped
    weights = _probabilities(node, biased, bias, precision)
    if node.output(3):
        node.require("qk_matmul_output_mode", 0, 1, 2, 3)
        shown = (product, capped, biased, weights)[node.get("qk_matmul_output_mode")]
        node.before("Identity", node.cast(shown, dtype), into=node.output(3))

    result = node.before("MatMul", weights, node.cast(shared[1], precision))
    if is_packed:
        width = calculate(node, "Mul", node.get("q_num_heads"), size_of(node, value, 3))
        result = node.before("Transpose", result, perm=_SWAP_HEADS)
        result = node.before("Reshape", result, vector(node, 0, 0, width))
    return node.cast(result, dtype)


def _precision(dtype: int) -> int:
    """Few runtimes do arithmetic in bfloat16."""
    return TensorProto.FLOAT if dtype == TensorProto.BFLOAT16 else dtype


def _is_packed(node: Draft, heads: str, *indices: int) -> bool:
    """Whether these inputs, which have one rank, hold all their heads in the last axis."""
    if not node.get(heads):
        return False
    known = next((index for index in indices if node.value(index).dims is not None), 0)
    return len(node.shape(known)) == 3


def _split_heads(node: Draft, name: str, attribute: str) -> str:
    """Reshape gets no -1, which an empty sequence would leave open."""
    heads = node.get(attribute)
    if not heads or heads < 1:
        raise Refusal(f"its inputs of rank 3 need a positive {attribute}")
    width = calculate(node, "Div", size_of(node, name, 2), heads)
    return node.before("Reshape", name, vector(node, 0, 0, heads, width))


def _cached(node: Draft, new: str, past: str, present: str) -> str:
    if past:
        return node.before("Concat", past, new, axis=2, into=present)
    return node.before("Identity", new, into=present) if present else new


def _for_each_query_head(node: Draft, query: str, *shared: str) -> list[str]:
    """Repeat the heads of the keys and the values, each of which serves a run of query heads."""
    wanted, given = _known_size(node, query, 1), _known_size(node, shared[0], 1)
    if given == 1 or (wanted == given and given is not UNKNOWN):
        return list(shared)
    heads = size_of(node, query, 1)
    run = calculate(node, "Div", heads, size_of(node, shared[0], 1))
    if isinstance(heads, int) and isinstance(run, int) and run and heads <= MAX_LISTED:
        sources = node.ints("heads", [head // run for head in range(heads)])
    else:
        sources = node.before("Div", positions(node, heads), vector(node, run))
    return [node.before("Gather", name, sources, axis=1) for name in shared]


def _known_size(node: Draft, name: str, axis: int) -> Dim:
    dims = node.type_of(name).dims or ()
    return dims[axis] if -len(dims) <= axis < len(dims) else UNKNOWN


def _scaled_product(node: Draft, query: str, key: str, precision: int) -> str:
    """Each side takes the root of the scale, so that the product does not overflow first."""
    scale = node.get("scale")
    if scale is None:
        width = size_of(node, query, 3)
        if isinstance(width, int):
            scale = 1 / math.sqrt(width or 1)
        else:
            root = node.before("Sqrt", node.before("Sqrt", node.cast(width, precision)))
            left = right = node.before("Reciprocal", root)
    if scale is not None:
        right = node.scalar("scale", math.sqrt(abs(scale)), precision)
        left = node.scalar("scale", math.copysign(math.sqrt(abs(scale)), scale), precision)
    turned = node.before("Transpose", key, perm=[0, 1, 3, 2])
    return node.before("MatMul", node.before("Mul", query, left), node.before("Mul", turned, right))


def _bias(node: Draft, query: str, key: str, precision: int) -> str:
    """What is added to the scores: minus infinity where a key is hidden. Empty if there is nothing."""
    conditions, added = _hidden_by_position(node, query, key), ""
    if node.input(_MASK):
        mask = padded_mask(node, precision) if node.schema.since_version >= 24 else node.input(_MASK)
        if node.dtype(_MASK) == TensorProto.BOOL:
            conditions.append(node.before("Not", mask))
        else:
            added = node.cast(mask, precision)
    if not conditions:
        return added
    is_hidden = reduce(partial(node.before, "Or"), conditions)
    hidden = node.scalar("hidden", -math.inf, precision)
    return node.before("Where", is_hidden, hidden, added or node.scalar("zero", 0, precision))


def _windows(node: Draft) -> tuple[int, int]:
    """How far a query sees to the left and to the right. A negative number is no limit."""
    left, right = (node.get(f"{side}_window_size") for side in ("left", "right"))
    return -1 if left is None else left, 0 if node.get("is_causal") else -1 if right is None else right


def _hidden_by_position(node: Draft, query: str, key: str) -> list[str]:
    """Conditions that hide a key from a query, each of which broadcasts to the scores."""
    (left, right), lengths = _windows(node), node.input(_LENGTHS)
    if max(left, right) < 0 and not lengths:
        return []
    conditions, columns = [], positions(node, size_of(node, key, 2))
    if lengths:
        lengths = node.before("Unsqueeze", lengths, node.ints("axes", [1, 2, 3]))
        conditions.append(node.before("GreaterOrEqual", columns, lengths))
    if max(left, right) < 0:
        return conditions
    count = size_of(node, query, 2)
    rows = node.before("Unsqueeze", positions(node, count), node.ints("axes", [1]))
    if past := node.input(_PAST_KEY):
        rows = node.before("Add", rows, vector(node, size_of(node, past, 2)))
    elif lengths:
        rows = node.before("Add", rows, node.before("Sub", lengths, vector(node, count)))
    ahead = node.before("Sub", columns, rows)
    if left >= 0:
        conditions.append(node.before("Less", ahead, node.scalar("left", -left)))
    if right >= 0:
        conditions.append(node.before("Greater", ahead, node.scalar("right", right)))
    return conditions


def _probabilities(node: Draft, scores: str, bias: str, precision: int) -> str:
    """Softmax, but zeros for a query from which every key is hidden."""
    asked = _precision(node.get("softmax_precision") or precision)
    weights = node.cast(node.before("Softmax", node.cast(scores, asked), axis=-1), precision)
    if not (node.input(_MASK) or node.input(_LENGTHS) or _windows(node)[0] >= 0):
        return weights
    best = node.before("ReduceMax", bias, node.ints("axes", [-1]))
    sees_nothing = node.before("Equal", best, node.scalar("hidden", -math.inf, precision))
    return node.before("Where", sees_nothing, node.scalar("zero", 0, precision), weights)


def _mask_fits(node: Draft) -> bool:
    """Whether the mask is known to have a column for each key."""
    parts = [_known_size(node, name, -2) for name in (node.input(1), node.input(_PAST_KEY)) if name]
    columns = _known_size(node, node.input(_MASK), -1)
    return UNKNOWN not in (*parts, columns) and columns == total(parts)


def _key_count(node: Draft) -> Size:
    count = size_of(node, node.input(1), -2)
    past = node.input(_PAST_KEY)
    return calculate(node, "Add", size_of(node, past, 2), count) if past else count


def padded_mask(node: Draft, precision: int) -> str:
    """From opset 24, the keys for which the mask has no column are hidden."""
    mask = node.input(_MASK)
    if not mask or _mask_fits(node):
        return mask
    missing = calculate(node, "Sub", _key_count(node), size_of(node, mask, -1))
    pads, last = vector(node, 0, missing), node.ints("axes", [-1])
    if node.dtype(_MASK) == TensorProto.BOOL:
        return node.before("Pad", mask, pads, "", last)
    hidden = node.scalar("hidden", -math.inf, precision)
    return node.before("Pad", node.cast(mask, precision), pads, hidden, last)


def expanded_mask(node: Draft) -> str:
    """Before opset 24, a mask of one column stands for all keys."""
    mask = node.input(_MASK)
    columns = _known_size(node, mask, -1)
    if not mask or _mask_fits(node) or (isinstance(columns, int) and columns != 1):
        return mask
    return node.before("Expand", mask, vector(node, _key_count(node)))


def rotary_embedding(node: Draft) -> str:
    dtype, is_packed = node.dtype(), _is_packed(node, "num_heads", 0)
    x, cosines, sines = (node.cast(name, _precision(dtype)) for name in node.inputs[:3])
    if is_packed:
        x = _split_heads(node, x, "num_heads")
    if ids := node.input(3):
        cosines, sines = node.before("Gather", cosines, ids), node.before("Gather", sines, ids)
    heads_axis = node.ints("axes", [2 if is_packed else 1])
    cosines, sines = (node.before("Unsqueeze", name, heads_axis) for name in (cosines, sines))

    def part(start: Size, end: Size, step: int = 1) -> str:
        return node.before("Slice", x, *(vector(node, size) for size in (start, end, 3, step)))

    turned = node.get("rotary_embedding_dim")
    width = turned or size_of(node, x, 3)
    if is_interleaved := node.get("interleaved"):
        first, second = part(0, width, 2), part(1, width, 2)
    else:
        half = calculate(node, "Div", width, 2)
        first, second = part(0, half), part(half, width)
    parts = [
        node.before("Sub", node.before("Mul", cosines, first), node.before("Mul", sines, second)),
        node.before("Add", node.before("Mul", sines, first), node.before("Mul", cosines, second)),
    ]
    if is_interleaved:
        pairs = [node.before("Unsqueeze", name, node.ints("axes", [4])) for name in parts]
        parts = [node.before("Reshape", node.before("Concat", *pairs, axis=4), vector(node, 0, 0, 0, width))]
    if turned and turned != _known_size(node, x, 3):
        parts.append(part(turned, _END))
    result = node.before("Concat", *parts, axis=3) if parts[1:] else parts[0]
    if is_packed:
        result = node.before("Reshape", result, vector(node, 0, 0, size_of(node, node.inputs[0], 2)))
    return node.cast(result, dtype)
