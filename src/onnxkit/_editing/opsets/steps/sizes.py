"""Arithmetic on sizes, which takes nodes only where a size is not known before the model runs."""

import operator
from itertools import groupby
from typing import TypeAlias

from onnxkit._editing.opsets.draft import Draft

Size: TypeAlias = int | str
"""A number, or the name of an int64 vector of one element."""

MAX_LISTED = 2**16
"""The longest axis for whose positions a step writes a constant."""

_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.floordiv}


def size_of(node: Draft, name: str, axis: int) -> Size:
    dims = node.type_of(name).dims
    if dims is not None and -len(dims) <= axis < len(dims) and isinstance(size := dims[axis], int):
        return size
    return node.before("Gather", node.shape_of(name), node.ints("axis", [axis]))


def calculate(node: Draft, op_type: str, left: Size, right: Size) -> Size:
    if isinstance(left, int) and isinstance(right, int) and (right or op_type != "Div"):
        result: int = _ARITHMETIC[op_type](left, right)
        return result
    return node.before(op_type, vector(node, left), vector(node, right))


def vector(node: Draft, *sizes: Size) -> str:
    """The name of an int64 vector of these sizes."""
    parts: list[str] = []
    for are_numbers, run in groupby(sizes, lambda size: isinstance(size, int)):
        items = list(run)
        parts += [node.ints("sizes", list(map(int, items)))] if are_numbers else map(str, items)
    return parts[0] if len(parts) == 1 else node.before("Concat", *parts, axis=0)


def reshape(node: Draft, name: str, *sizes: Size) -> str:
    """A value in exactly this shape, in which 0 is a size like any other."""
    return node.before("Reshape", name, vector(node, *sizes), allowzero=1)


def positions(node: Draft, count: Size) -> str:
    """The name of the vector 0, 1, ... `count` - 1."""
    limit = node.scalar("count", count) if isinstance(count, int) else node.before("Squeeze", count)
    return node.before("Range", node.scalar("zero", 0), limit, node.scalar("one", 1))


def positions_along(node: Draft, name: str, axis: int, rank: int) -> str:
    """The positions along an axis of a value of this rank, in a shape that broadcasts to the value."""
    line = positions(node, size_of(node, name, axis))
    trailing = range(1, rank - axis)
    return node.before("Unsqueeze", line, node.ints("axes", trailing), opset=13) if trailing else line
