"""Products of matrices."""

from onnxkit._shapes.rules import (
    Node,
    Shape,
    Value,
    agree,
    broadcast,
    differ,
    format_shape,
    require_broadcast_to,
    rule,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.operands import match_shape
from onnxkit.errors import InferenceError


def matrix_product(left: Shape, right: Shape) -> Shape:
    """The shape of NumPy's `matmul`, which takes a vector on either side."""
    inner, columns = (right[-2], right[-1:]) if len(right) > 1 else (right[0], ())
    if differ(left[-1], inner):
        raise InferenceError(
            f"cannot multiply {format_shape(left)} by {format_shape(right)}: "
            f"the inner dimensions, {format_shape([left[-1], inner])}, must be equal"
        )
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


def transposed(shape: Shape) -> Shape:
    """With the last two axes swapped. A vector stays as it is."""
    return *shape[:-2], *reversed(shape[-2:])


@rule("MatMul", "MatMulInteger")
def matmul(a: Value, b: Value) -> Shape:
    return matrix_product(shape_of_min_rank(a, 1, "A"), shape_of_min_rank(b, 1, "B"))


@rule("QLinearMatMul")
def qlinear_matmul(a: Value, a_scale: Value, a_zero_point: Value, b: Value) -> Shape:
    return matmul(a, b)


@rule("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
    node: Node,
) -> Shape:
    if a.dims is not None and a.rank == 1:
        node.tolerate(f"expected A of rank 2, found {format_shape(a.dims)}")
        a = a._replace(dims=(1, *a.dims))
    shape = batched_gemm(Value(a.dtype, shape_of_rank(a, 2, "A")), b, c, transA=transA, transB=transB)
    return shape if broadcast else match_shape(c, shape, "C, without broadcast,")


@rule("Gemm", since=29)
def batched_gemm(a: Value, b: Value, c: Value | None = None, *, transA: int, transB: int) -> Shape:
    left, right = shape_of_min_rank(a, 1, "A"), shape_of_rank(b, 2, "B")
    shape = matrix_product(transposed(left) if transA else left, transposed(right) if transB else right)
    require_broadcast_to(c, shape, "C")
    return shape


@rule("GroupedMatMul")
def grouped_matmul(
    x: Value, weights: Value, indices: Value, bias: Value | None = None, *, transB: int
) -> Shape:
    rows, depth = shape_of_rank(x, 2, "input")
    groups, *matrix = shape_of_rank(weights, 3, "weights")
    inner, columns = matrix[::-1] if transB else matrix
    indexed_rows, selections = shape_of_rank(indices, 2, "group_indices")
    agree(depth, inner, "the inner dimensions")
    _, columns = match_shape(bias, (groups, columns), "bias")
    return agree(rows, indexed_rows, "the rows of input and group_indices"), selections, columns
