"""Operators spelt out in simpler ones, by the formulas of their definitions.

A lowering adds nodes of `LOWERING_OPSET`, and returns the name of the first output's value. The same
one serves a target that lacks the operator, a target that lacks it for a type, and a function body.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps import attention
from onnxkit._editing.opsets.steps.kinds import is_floating, largest, take_like_input
from onnxkit._editing.opsets.steps.sizes import (
    MAX_LISTED,
    calculate,
    positions_along,
    reshape,
    size_of,
    vector,
)
from onnxkit._proto import TensorProto

Lowering: TypeAlias = Callable[[Draft], str]

LOWERING_OPSET = 18

LOWERINGS: dict[str, Lowering] = {
    "Attention": attention.attention,
    "RotaryEmbedding": attention.rotary_embedding,
}


def lower(node: Draft) -> None:
    """Put simpler nodes in this one's place."""
    node.next_opset = LOWERING_OPSET
    node.become_producer_of(LOWERINGS[node.op_type](node))


def _lowers(*op_types: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(op_types, lowering))
        return lowering

    return register


# Comparisons


@_lowers("GreaterOrEqual", "LessOrEqual")
def _or_equal(node: Draft) -> str:
    """Negating the opposite comparison would be wrong for NaN."""
    strict = node.op_type.removesuffix("OrEqual")
    if node.value().dtype and not is_floating(node.dtype()):
        return node.before("Not", node.before(strict, *reversed(node.inputs)))
    return node.before("Or", node.before(strict, *node.inputs), node.before("Equal", *node.inputs))


@_lowers("Equal")
def _equal(node: Draft) -> str:
    differ = node.before("Or", node.before("Less", *node.inputs), node.before("Greater", *node.inputs))
    if is_floating(node.dtype()):
        for name in node.inputs:
            differ = node.before("Or", differ, node.before("IsNaN", name))
    return node.before("Not", differ)


@_lowers("Max", "Min")
def _extreme_integer(node: Draft) -> str:
    (best, *others), dtype = node.inputs, node.dtype()
    # Runtimes compare uint64 but do not select it, and a cast to int64 keeps its bits.
    carrier = TensorProto.INT64 if dtype == TensorProto.UINT64 else dtype
    for other in others:
        is_better = node.before("Greater" if node.op_type == "Max" else "Less", other, best)
        best = node.cast(
            node.before("Where", is_better, node.cast(other, carrier), node.cast(best, carrier)), dtype
        )
    return best


@_lowers("Clip")
def _clip(node: Draft) -> str:
    """A bound that is left out is the type's largest finite number, so infinity does not pass."""
    x = node.inputs[0]
    for index, op_type, sign in (1, "Max", -1), (2, "Min", 1):
        if bound := node.input(index):
            x = node.before(op_type, x, bound)
        elif is_floating(node.dtype()):
            x = node.before(op_type, x, node.scalar_like("limit", sign * largest(node.dtype())))
    return x


@_lowers("CastLike")
def _cast_like(node: Draft) -> str:
    rounding: dict[str, Any] = node.attributes
    return node.before("Cast", node.inputs[0], to=node.dtype(1), opset=node.opset, **rounding)


# Activations


def _where_negative(node: Draft, then: str) -> str:
    x = node.inputs[0]
    return node.before("Where", node.before("Less", x, node.scalar_like("zero", 0)), then, x)


def _exponential_unit(node: Draft, exponent: str, alpha: str) -> str:
    less_one = node.before("Sub", node.before("Exp", exponent), node.scalar_like("one", 1))
    return _where_negative(node, node.before("Mul", alpha, less_one))


@_lowers("Relu")
def _relu(node: Draft) -> str:
    return node.before("Max", node.inputs[0], node.scalar_like("zero", 0))


@_lowers("LeakyRelu", "PRelu")
def _leaky_relu(node: Draft) -> str:
    slope = node.input(1) or take_like_input(node, "alpha")
    return _where_negative(node, node.before("Mul", node.inputs[0], slope))


@_lowers("Elu")
def _elu(node: Draft) -> str:
    return _exponential_unit(node, node.inputs[0], take_like_input(node, "alpha"))


@_lowers("Selu")
def _selu(node: Draft) -> str:
    return node.before("Mul", _elu(node), take_like_input(node, "gamma"))


@_lowers("Celu")
def _celu(node: Draft) -> str:
    alpha = take_like_input(node, "alpha")
    return _exponential_unit(node, node.before("Div", node.inputs[0], alpha), alpha)


@_lowers("ThresholdedRelu")
def _thresholded_relu(node: Draft) -> str:
    x = node.inputs[0]
    passes = node.before("Greater", x, take_like_input(node, "alpha"))
    return node.before("Where", passes, x, node.scalar_like("zero", 0))


@_lowers("HardSigmoid")
def _hard_sigmoid(node: Draft) -> str:
    scaled = node.before("Mul", node.inputs[0], take_like_input(node, "alpha"))
    line = node.before("Add", scaled, take_like_input(node, "beta"))
    return node.before("Clip", line, node.scalar_like("zero", 0), node.scalar_like("one", 1))


@_lowers("HardSwish")
def _hard_swish(node: Draft) -> str:
    x = node.inputs[0]
    return node.before("Mul", x, node.before("HardSigmoid", x, alpha=1 / 6, beta=0.5))


@_lowers("Softsign")
def _softsign(node: Draft) -> str:
    x = node.inputs[0]
    return node.before("Div", x, node.before("Add", node.scalar_like("one", 1), node.before("Abs", x)))


@_lowers("Mish")
def _mish(node: Draft) -> str:
    x = node.inputs[0]
    return node.before("Mul", x, node.before("Tanh", node.before("Softplus", x)))


@_lowers("Swish")
def _swish(node: Draft) -> str:
    x = scaled = node.inputs[0]
    if node.is_always_passed("alpha") or node.get("alpha") != 1:
        scaled = node.before("Mul", x, take_like_input(node, "alpha"))
    return node.before("Mul", x, node.before("Sigmoid", scaled))


@_lowers("SwiGLU")
def _swi_glu(node: Draft) -> str:
    return node.before("Mul", _swish(node), node.inputs[1])


@_lowers("Gelu")
def _gelu(node: Draft) -> str:
    x = node.inputs[0]
    node.require("approximate", "none", "tanh")
    if node.get("approximate") == "tanh":
        cube = node.before("Pow", x, node.scalar_like("three", 3))
        inner = node.before("Add", x, node.before("Mul", cube, node.scalar_like("gelu_cubic", 0.044715)))
        slope = node.scalar_like("gelu_slope", math.sqrt(2 / math.pi))
        curve = node.before("Tanh", node.before("Mul", inner, slope))
    else:
        curve = node.before("Erf", node.before("Div", x, node.scalar_like("sqrt_two", math.sqrt(2))))
    # Halving comes first, since twice the largest number is infinite.
    half = node.before("Mul", x, node.scalar_like("half", 0.5))
    return node.before("Mul", half, node.before("Add", curve, node.scalar_like("one", 1)))


@_lowers("GeGLU")
def _ge_glu(node: Draft) -> str:
    dtype = node.dtype()
    node.set_inputs(*(node.cast(name, _at_least_float(dtype)) for name in node.inputs))
    return node.cast(node.before("Mul", _gelu(node), node.inputs[1]), dtype)


@_lowers("Softmax", "LogSoftmax")
def _softmax(node: Draft) -> str:
    x, axes = node.inputs[0], node.ints("axes", [node.get("axis")])
    shifted = node.before("Sub", x, node.before("ReduceMax", x, axes))
    powers = node.before("Exp", shifted)
    total = node.before("ReduceSum", powers, axes)
    if node.op_type == "Softmax":
        return node.before("Div", powers, total)
    return node.before("Sub", shifted, node.before("Log", total))


# Normalization


def _at_least_float(*dtypes: int) -> int:
    """The type to compute in. One that is not known may be double."""
    return TensorProto.FLOAT if {0, TensorProto.DOUBLE}.isdisjoint(dtypes) else TensorProto.DOUBLE


def _stash_type(node: Draft) -> int:
    node.require(
        "stash_type", TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16
    )
    stash_type: int = node.get("stash_type")
    return stash_type


def _trailing_axes(node: Draft) -> str:
    axis = node.get("axis")
    node.check_axis(axis)
    return node.ints("axes", range(axis, 0 if axis < 0 else len(node.shape())))


def _root_mean_square(node: Draft, x: str, axes: str, precision: int) -> str:
    mean = node.before("ReduceMean", node.before("Pow", x, node.scalar("two", 2, precision)), axes)
    epsilon = node.scalar("epsilon", node.get("epsilon"), precision)
    return node.before("Sqrt", node.before("Add", mean, epsilon))


@_lowers("LayerNormalization")
def _layer_normalization(node: Draft) -> str:
    """`stash_type` is there to raise the precision, and runtimes never lower it for doubles."""
    x, scale, bias = map(node.input, range(3))
    axes, stash_type = _trailing_axes(node), _stash_type(node)
    precision = _at_least_float(node.value().dtype, stash_type)
    x = node.cast(x, precision)
    mean = node.before("ReduceMean", x, axes)
    centred = node.before("Sub", x, mean)
    deviation = _root_mean_square(node, centred, axes, precision)
    if node.output(1):
        node.before("Cast", mean, to=stash_type, into=node.output(1))
    if node.output(2):
        node.before("Cast", node.before("Reciprocal", deviation), to=stash_type, into=node.output(2))
    scaled = node.before("Mul", node.cast_like(node.before("Div", centred, deviation), 1), scale)
    return node.before("Add", scaled, bias) if bias else scaled


@_lowers("RMSNormalization")
def _rms_normalization(node: Draft) -> str:
    axes, precision = _trailing_axes(node), _at_least_float(node.value().dtype, _stash_type(node))
    x = node.cast(node.inputs[0], precision)
    normalized = node.before("Div", x, _root_mean_square(node, x, axes, precision))
    return node.before("Mul", node.cast_like(normalized, 1), node.inputs[1])


@_lowers("MeanVarianceNormalization")
def _mean_variance_normalization(node: Draft) -> str:
    precision = _at_least_float(node.value().dtype)
    x, axes = node.cast(node.inputs[0], precision), node.ints("axes", node.get("axes"))
    epsilon = node.get("epsilon") if "epsilon" in node.schema.attributes else 1e-9
    centred = node.before("Sub", x, node.before("ReduceMean", x, axes))
    deviation = node.before("Sqrt", node.before("ReduceMean", node.before("Mul", centred, centred), axes))
    padded = node.before("Add", deviation, node.scalar("epsilon", epsilon, precision))
    return node.cast_like(node.before("Div", centred, padded))


@_lowers("GroupNormalization")
def _group_normalization(node: Draft) -> str:
    """At opset 18, where it was withdrawn, it has a scale for each group and not for each channel."""
    (x, scale, bias), groups, epsilon = node.inputs, node.get("num_groups"), node.get("epsilon")
    if not 0 < groups <= MAX_LISTED:
        raise Refusal(f"its num_groups, {groups}, is out of range")
    is_by_group = node.schema.since_version == 18
    precision = node.dtype() if is_by_group else _stash_type(node)
    grouped = node.before("Reshape", node.cast(x, precision), node.ints("groups", [0, groups, -1]))
    if precision == TensorProto.DOUBLE:  # Runtimes have no InstanceNormalization of doubles.
        axes = node.ints("axes", [2])
        centred = node.before("Sub", grouped, node.before("ReduceMean", grouped, axes))
        normalized = node.before("Div", centred, _root_mean_square(node, centred, axes, precision))
    else:
        ones = node.constant("ones", precision, [groups], [1] * groups)
        zeros = node.constant("zeros", precision, [groups], [0] * groups)
        normalized = node.before("InstanceNormalization", grouped, ones, zeros, epsilon=epsilon)

    def scaled(value: str, rank: int) -> str:
        by_channel = node.ints("channels", [-1] + [1] * (rank - 2))
        product = node.before("Mul", value, node.before("Reshape", scale, by_channel))
        return node.before("Add", product, node.before("Reshape", bias, by_channel))

    shape = node.shape_of(x)
    if is_by_group:
        return node.before("Reshape", scaled(normalized, 3), shape)
    return scaled(node.cast_like(node.before("Reshape", normalized, shape)), len(node.shape()))


# Matrices and blocks


@_lowers("Gemm")
def _gemm(node: Draft) -> str:
    (a, b, c), alpha, beta = map(node.input, range(3)), node.get("alpha"), node.get("beta")
    if {alpha, beta} - {0, 1} and not is_floating(node.dtype()):
        raise node.lacks("scaling integers that are not matrices")
    if node.get("transA") and (rank := len(node.shape())) > 1:
        a = node.before("Transpose", a, perm=[*range(rank - 2), rank - 1, rank - 2])
    if node.get("transB"):
        b = node.before("Transpose", b)
    product = node.before("MatMul", a, b)
    if alpha != 1:
        product = node.before("Mul", product, node.scalar_like("alpha", alpha))
    if not (c and beta):
        return product
    if beta != 1:
        c = node.before("Mul", c, node.scalar_like("beta", beta))
    return node.before("Add", product, c)


@_lowers("GroupedMatMul")
def _grouped_mat_mul(node: Draft) -> str:
    """Each token gets a copy of its groups' weights, which takes far more memory than a kernel does."""
    tokens, weights, groups, bias = map(node.input, range(4))
    if node.get("transB"):
        weights = node.before("Transpose", weights, perm=[0, 2, 1])
    rows = node.before("Unsqueeze", tokens, node.ints("axes", [1, 2]))
    products = node.before("MatMul", rows, node.before("Gather", weights, groups))
    result = node.before("Squeeze", products, node.ints("axes", [2]))
    return node.before("Add", result, node.before("Gather", bias, groups)) if bias else result


@_lowers("Trilu")
def _trilu(node: Draft) -> str:
    x = node.inputs[0]
    shape, zero, one = node.shape_of(x), node.scalar("zero", 0), node.scalar("one", 1)
    rows, columns = (
        node.before("Range", zero, node.before("Gather", shape, node.scalar("axis", axis)), one)
        for axis in (-2, -1)
    )
    diagonal = node.before("Unsqueeze", rows, node.ints("axes", [1]))
    if node.input(1):
        diagonal = node.before("Add", diagonal, node.inputs[1])
    is_cleared = node.before("Less" if node.get("upper") else "Greater", columns, diagonal)
    if node.dtype() == TensorProto.BOOL:
        return node.before("And", node.before("Not", is_cleared), x)
    if node.dtype() == TensorProto.STRING:
        return node.before("Where", is_cleared, node.constant("empty", TensorProto.STRING, [], [b""]), x)
    return node.before("Where", is_cleared, node.scalar_like("zero", 0), x)


@_lowers("TensorScatter")
def _tensor_scatter(node: Draft) -> str:
    (cache, update, starts), rank = map(node.input, range(3)), len(node.shape())
    axis = node.axis(node.get("axis"))
    node.require("mode", "linear", "circular")
    places = positions_along(node, update, axis, rank)
    if starts:
        places = node.before(
            "Add", places, node.before("Unsqueeze", starts, node.ints("axes", range(1, rank)))
        )
    if node.get("mode") == "circular":
        places = node.before("Mod", places, vector(node, size_of(node, cache, axis)))
    indices = node.before("Expand", places, node.shape_of(update))
    return node.before("ScatterElements", cache, indices, update, axis=axis)


@_lowers("DepthToSpace", "SpaceToDepth")
def _move_blocks(node: Draft) -> str:
    x, block, is_crd = node.inputs[0], node.get("blocksize"), node.get("mode") == "CRD"
    if block < 1:
        raise Refusal(f"its blocksize, {block}, is out of range")
    batch, channels, *plane = (size_of(node, x, axis) for axis in range(4))
    if node.op_type == "DepthToSpace":
        depth = calculate(node, "Div", channels, block * block)
        parts = [depth, block, block, *plane] if is_crd else [block, block, depth, *plane]
        perm = [0, 1, 4, 2, 5, 3] if is_crd else [0, 3, 4, 1, 5, 2]
        height, width = (calculate(node, "Mul", size, block) for size in plane)
    else:
        depth = calculate(node, "Mul", channels, block * block)
        height, width = (calculate(node, "Div", size, block) for size in plane)
        parts = [channels, height, block, width, block]
        perm = [0, 1, 3, 5, 2, 4] if is_crd else [0, 3, 5, 1, 2, 4]
    moved = node.before("Transpose", reshape(node, x, batch, *parts), perm=perm)
    return reshape(node, moved, batch, depth, height, width)


@_lowers("BlackmanWindow", "HammingWindow", "HannWindow")
def _window(node: Draft) -> str:
    """A sum of cosines."""
    terms = {
        "BlackmanWindow": [0.42, 0.5, 0.08],
        "HammingWindow": [25 / 46, 21 / 46],
        "HannWindow": [0.5] * 2,
    }
    weights = terms[node.op_type]
    if "alpha" in node.schema.attributes:
        weights = [node.get("alpha"), node.get("beta")]
    dtype = node.get("output_datatype")
    precision = _at_least_float(dtype)

    def number(value: float) -> str:
        return node.scalar("number", value, precision)

    size = node.cast(node.inputs[0], precision)
    period = size if node.get("periodic") else node.before("Sub", size, number(1))
    phase = node.before("Div", node.before("Range", number(0), size, number(1)), period)
    result = number(weights[0])
    for order, weight in enumerate(weights[1:], 1):
        wave = node.before("Cos", node.before("Mul", phase, number(2 * math.pi * order)))
        result = node.before("Add", result, node.before("Mul", wave, number(weight * (-1) ** order)))
    return node.cast(result, dtype)
