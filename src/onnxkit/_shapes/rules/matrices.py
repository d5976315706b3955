"""Products of matrices, and Einstein summation."""

import re
from collections import Counter

from onnxkit._shapes.dims import broadcast_dim
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Shape,
    Value,
    agree,
    broadcast,
    differ,
    format_shape,
    require,
    require_broadcast_to,
    rule,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.operands import match_shape
from onnxkit._wording import counted, quoted
from onnxkit.errors import InferenceError

_ELLIPSIS = "..."
_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")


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


@rule("MatMulInteger")
def matmul(a: Value, b: Value) -> Shape:
    return matrix_product(shape_of_min_rank(a, 1, "A"), shape_of_min_rank(b, 1, "B"))


@rule("MatMul")
def matmul_with_facts(a: Value, b: Value, *, node: Node) -> Shape:
    """onnxruntime holds this product to its shapes even when it is empty, so they are facts."""
    shape = matmul(a, b)
    node.needs_equal(a.shape[-1], b.shape[-2:][0])
    node.broadcast(a.shape[:-2], b.shape[:-2])
    return shape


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


@rule("Einsum")
def einsum(*operands: Value, equation: str, node: Node) -> Shape:
    terms, result = parse_equation(equation)
    if len(terms) != len(operands):
        counts = f"{counted(len(terms), 'term')} for {counted(len(operands), 'input')}"
        raise InferenceError(f"has {counts} in {quoted(equation)}")
    sizes: dict[str, Dim] = {}
    batches = []
    for term, operand in zip(terms, operands, strict=True):
        labelled, batch = label_axes(term, operand)
        if _ELLIPSIS in term:
            batches.append(batch)
        for label, dim in labelled.items():
            known = sizes.get(label, 1)
            if 1 not in (known, dim) and isinstance(known, int) and isinstance(dim, int):
                agree(known, dim, f"the sizes of {quoted(label)}")
            sizes[label] = broadcast_dim(known, dim)
    if len(ranks := set(map(len, batches))) > 1:
        found = " and ".join(map(format_shape, batches))
        complaint = f"expected each ellipsis to stand for as many axes, found {found}"
        require(len(ranks - {0}) == 1, complaint)
        node.tolerate(complaint)
    before, ellipsis, after = result.partition(_ELLIPSIS)
    middle = broadcast(*batches) if ellipsis else ()
    return (*(sizes[label] for label in before), *middle, *(sizes[label] for label in after))


def parse_equation(equation: str) -> tuple[list[str], str]:
    """The term of each input, and that of the output."""
    text = equation.replace(" ", "")
    if not _EQUATION.fullmatch(text):
        raise InferenceError(f'expected an equation such as "ij,jk->ik", found {quoted(equation)}')
    left, arrow, result = text.partition("->")
    uses = Counter(filter(str.isalpha, left))
    if not arrow:
        result = _ELLIPSIS + "".join(sorted(label for label, count in uses.items() if count == 1))
    for label in filter(str.isalpha, result):
        if label not in uses:
            raise InferenceError(f"outputs {quoted(label)}, which no input has, in {quoted(equation)}")
        if result.count(label) != 1:
            raise InferenceError(f"outputs {quoted(label)} twice in {quoted(equation)}")
    return left.split(","), result


def label_axes(term: str, operand: Value) -> tuple[dict[str, Dim], Shape]:
    """The size of each label of a term, and the axes that its ellipsis stands for."""
    before, ellipsis, after = term.partition(_ELLIPSIS)
    labels = before + after
    shape = (UNKNOWN,) * len(labels) if operand.dims is None and not ellipsis else operand.shape
    spare = len(shape) - len(labels)
    if not (spare >= 0 if ellipsis else spare == 0):
        raise InferenceError(f"has the term {quoted(term)}, which does not fit {format_shape(shape)}")
    start, end = len(before), len(before) + spare
    sizes: dict[str, Dim] = {}
    for label, dim in zip(labels, shape[:start] + shape[end:], strict=True):
        sizes[label] = agree(sizes.get(label, UNKNOWN), dim, "the sizes of a label that one term repeats")
    return sizes, shape[start:end]
