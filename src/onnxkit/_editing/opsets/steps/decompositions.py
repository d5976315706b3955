"""Newer operators, spelt out in older ones. Each follows the formula of the operator's definition."""

import math

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.arithmetic import is_floating
from onnxkit._proto import TensorProto

_MAX_GROUPS = 2**20


def or_equal(node: Draft) -> None:
    """GreaterOrEqual and LessOrEqual. Negating the opposite comparison would be wrong for NaN."""
    strict = node.op_type.removesuffix("OrEqual")
    if node.value().dtype and not is_floating(node.dtype()):
        node.become("Not", node.before(strict, *reversed(node.inputs)))
    else:
        node.become("Or", node.before(strict, *node.inputs), node.before("Equal", *node.inputs))


def cast_like(node: Draft) -> None:
    node.become("Cast", node.inputs[0], to=node.dtype(1))


def hard_swish(node: Draft) -> None:
    x = node.inputs[0]
    node.become("Mul", x, node.before("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def mish(node: Draft) -> None:
    x = node.inputs[0]
    node.become("Mul", x, node.before("Tanh", node.before("Softplus", x)))


def swish(node: Draft) -> None:
    x, alpha = node.inputs[0], node.get("alpha")
    scaled = x if alpha == 1 else node.before("Mul", x, node.scalar_like("alpha", alpha))
    node.become("Mul", x, node.before("Sigmoid", scaled))


def gelu(node: Draft) -> None:
    x = node.inputs[0]
    node.require("approximate", "none", "tanh")
    if node.get("approximate") == "tanh":
        cube = node.before("Pow", x, node.scalar_like("three", 3))
        inner = node.before("Add", x, node.before("Mul", cube, node.scalar_like("gelu_cubic", 0.044715)))
        slope = node.scalar_like("gelu_slope", math.sqrt(2 / math.pi))
        curve = node.before("Tanh", node.before("Mul", inner, slope))
    else:
        curve = node.before("Erf", node.before("Div", x, node.scalar_like("sqrt_two", math.sqrt(2))))
    doubled = node.before("Mul", x, node.before("Add", curve, node.scalar_like("one", 1)))
    node.become("Mul", doubled, node.scalar_like("half", 0.5))


def swi_glu(node: Draft) -> None:
    node.become("Mul", node.before("Swish", node.inputs[0], alpha=node.get("alpha")), node.inputs[1])


def ge_glu(node: Draft) -> None:
    dtype = node.dtype()
    precision = dtype if dtype == TensorProto.DOUBLE else TensorProto.FLOAT
    gate, linear = (node.cast(name, precision) for name in node.inputs)
    node.become("Mul", node.before("Gelu", gate, approximate=node.get("approximate")), linear)
    if precision != dtype:
        node.after(0, "Cast", to=dtype)


def trilu(node: Draft) -> None:
    x = node.inputs[0]
    shape, zero, one = node.before("Shape", x), node.scalar("zero", 0), node.scalar("one", 1)
    rows, columns = (
        node.before("Range", zero, node.before("Gather", shape, node.scalar("axis", axis)), one)
        for axis in (-2, -1)
    )
    diagonal = node.before("Unsqueeze", rows, node.ints("axes", [1]))
    if node.input(1):
        diagonal = node.before("Add", diagonal, node.inputs[1])
    is_cleared = node.before("Less" if node.get("upper") else "Greater", columns, diagonal)
    if node.dtype() == TensorProto.BOOL:
        node.become("And", node.before("Not", is_cleared), x)
    elif node.dtype() == TensorProto.STRING:
        raise node.lacks("Trilu of strings")
    else:
        node.become("Where", is_cleared, node.scalar_like("zero", 0), x)


def layer_normalization(node: Draft) -> None:
    (x, scale, bias), (y, mean, inverse_deviation) = map(node.input, range(3)), [*node.outputs, "", ""][:3]
    axes, precision = _normalized_axes(node), _precision(node)
    x = node.cast(x, precision)
    centred = node.before("Sub", x, node.before("ReduceMean", x, axes=axes, into=mean))
    deviation = _root_mean_square(node, centred, axes, precision)
    if inverse_deviation:
        node.before("Reciprocal", deviation, into=inverse_deviation)
    normalized = _cast_back(node, node.before("Div", centred, deviation), precision, 0)
    node.outputs = [y]
    if bias:
        node.become("Add", node.before("Mul", normalized, scale), bias)
    else:
        node.become("Mul", normalized, scale)


def rms_normalization(node: Draft) -> None:
    axes, precision = _normalized_axes(node), _precision(node)
    x = node.cast(node.inputs[0], precision)
    normalized = node.before("Div", x, _root_mean_square(node, x, axes, precision))
    node.become("Mul", _cast_back(node, normalized, precision, 1), node.inputs[1])


def mean_variance_normalization(node: Draft) -> None:
    """The older operator takes the mean's square from the squares' mean, which can give NaN."""
    dtype, axes = node.value().dtype, node.get("axes")
    is_half = dtype in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
    x = node.inputs[0] = node.cast(node.inputs[0], TensorProto.FLOAT) if is_half else node.inputs[0]
    over = (
        [node.ints("axes", [node.axis(axis) for axis in axes] if node.target < 11 else axes)] if axes else []
    )
    centred = node.before("Sub", x, node.before("ReduceMean", x, *over))
    deviation = node.before("Sqrt", node.before("ReduceMean", node.before("Mul", centred, centred), *over))
    node.become(
        "Div", centred, node.before("Add", deviation, node.scalar_like("epsilon", node.get("epsilon")))
    )
    if is_half:
        node.after(0, "Cast", to=dtype)


def gemm_of_any_rank(node: Draft) -> None:
    """Gemm took only matrices. If the rank is not known, a runtime will check it."""
    dims = node.value().dims
    if dims is None or len(dims) == 2:
        return
    (a, b, c), alpha, beta, rank = map(node.input, range(3)), node.get("alpha"), node.get("beta"), len(dims)
    if {alpha, beta} - {0, 1} and not is_floating(node.dtype()):
        raise node.lacks(f"scaling integers of rank {rank}")
    if node.get("transA") and rank > 2:
        a = node.before("Transpose", a, perm=[*range(rank - 2), rank - 1, rank - 2])
    if node.get("transB"):
        b = node.before("Transpose", b)
    if c and beta not in (0, 1):
        c = node.before("Mul", c, node.scalar_like("beta", beta))
    factor = node.scalar_like("alpha", alpha)
    node.become("MatMul", a, b)
    if alpha != 1:
        node.become("Mul", node.before("MatMul", a, b), factor)
    if c and beta:
        node.become("Add", node.before(node.op_type, *node.inputs), c)


def group_normalization(node: Draft) -> None:
    """InstanceNormalization of the groups. At opset 18 it was withdrawn, with a scale for each group."""
    (x, scale, bias), groups, epsilon = node.inputs, node.get("num_groups"), node.get("epsilon")
    if not 0 < groups <= _MAX_GROUPS:
        raise Refusal(f"its num_groups, {groups}, is out of range")
    grouping, shape = node.ints("groups", [0, groups, -1]), node.before("Shape", x)
    if node.schema.since_version == 18:
        grouped = node.before("Reshape", x, grouping)
        node.become(
            "Reshape", node.before("InstanceNormalization", grouped, scale, bias, epsilon=epsilon), shape
        )
        return
    precision = _precision(node)
    grouped = node.before("Reshape", node.cast(x, precision), grouping)
    ones = node.site.constant("ones", precision, [groups], [1] * groups)
    zeros = node.site.constant("zeros", precision, [groups], [0] * groups)
    normalized = node.before("InstanceNormalization", grouped, ones, zeros, epsilon=epsilon)
    normalized = _cast_back(node, node.before("Reshape", normalized, shape), precision, 0)
    by_channel = node.ints("channels", [-1] + [1] * (len(node.shape()) - 2))
    scaled = node.before("Mul", normalized, node.before("Reshape", scale, by_channel))
    node.become("Add", scaled, node.before("Reshape", bias, by_channel))


def _normalized_axes(node: Draft) -> list[int]:
    axis = node.get("axis")
    if axis == -1 and node.target >= 11:
        return [-1]
    return list(range(node.axis(axis), len(node.shape())))


def _precision(node: Draft) -> int:
    node.require(
        "stash_type", TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16
    )
    precision: int = node.get("stash_type")
    return precision


def _root_mean_square(node: Draft, x: str, axes: list[int], precision: int) -> str:
    square = node.before("Pow", x, node.scalar("two", 2, precision))
    mean = node.before("ReduceMean", square, axes=axes, opset=13)
    return node.before(
        "Sqrt", node.before("Add", mean, node.scalar("epsilon", node.get("epsilon"), precision))
    )


def _cast_back(node: Draft, name: str, precision: int, index: int) -> str:
    return name if node.value(index).dtype == precision else node.cast_like(name, index)
