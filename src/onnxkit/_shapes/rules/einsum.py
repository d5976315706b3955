"""Einstein summation."""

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
    format_shape,
    require,
    rule,
)
from onnxkit._wording import counted, quoted

_ELLIPSIS = "..."
_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")


@rule("Einsum")
def einsum(*operands: Value, equation: str, node: Node) -> Shape:
    terms, result = parse_equation(equation)
    counts = f"{counted(len(terms), 'term')} for {counted(len(operands), 'input')}"
    require(len(terms) == len(operands), f"has {counts} in {quoted(equation)}")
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
    require(_EQUATION.fullmatch(text), f'expected an equation such as "ij,jk->ik", found {quoted(equation)}')
    left, arrow, result = text.partition("->")
    uses = Counter(filter(str.isalpha, left))
    if not arrow:
        result = _ELLIPSIS + "".join(sorted(label for label, count in uses.items() if count == 1))
    for label in filter(str.isalpha, result):
        require(label in uses, f"outputs {quoted(label)}, which no input has, in {quoted(equation)}")
        require(result.count(label) == 1, f"outputs {quoted(label)} twice in {quoted(equation)}")
    return left.split(","), result


def label_axes(term: str, operand: Value) -> tuple[dict[str, Dim], Shape]:
    """The size of each label of a term, and the axes that its ellipsis stands for."""
    before, ellipsis, after = term.partition(_ELLIPSIS)
    labels = before + after
    shape = (UNKNOWN,) * len(labels) if operand.dims is None and not ellipsis else operand.shape
    spare = len(shape) - len(labels)
    require(
        spare >= 0 if ellipsis else spare == 0,
        f"has the term {quoted(term)}, which does not fit {format_shape(shape)}",
    )
    start, end = len(before), len(before) + spare
    sizes: dict[str, Dim] = {}
    for label, dim in zip(labels, shape[:start] + shape[end:], strict=True):
        sizes[label] = agree(sizes.get(label, UNKNOWN), dim, f"the sizes of {quoted(label)} in one term")
    return sizes, shape[start:end]
