"""Functions of dimensions, each of which may be a number, an expression or `UNKNOWN`."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import TypeAlias

from onnxkit._shapes.bounds import at_most, highest, lowest
from onnxkit._shapes.expr import (
    UNKNOWN,
    Atom,
    Dim,
    Expr,
    from_atom,
    from_terms,
    in_order,
    operand_text,
    spell_call,
    terms_of,
)
from onnxkit._wording import printable

Shape: TypeAlias = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    return reduce(operator.mul, dims, 1)


def total(dims: Iterable[Dim]) -> Dim:
    return reduce(operator.add, dims, 0)


def ceil_div(top: Dim, bottom: Dim) -> Dim:
    """`ceil(top / bottom)` for a positive `bottom`."""
    return (top + bottom - 1) // bottom


def minimum(left: Dim, right: Dim) -> Dim:
    """The smaller of two dimensions, as a number or an expression."""
    if isinstance(left, int) and isinstance(right, int):
        return min(left, right)
    return _minimum(left, right)


def maximum(left: Dim, right: Dim) -> Dim:
    """The larger of two dimensions, as a number or an expression."""
    return left - minimum(left, right) + right


@lru_cache(maxsize=4096)
def _minimum(left: Dim, right: Dim) -> Dim:
    if at_most(left, right):
        return left
    if at_most(right, left):
        return right
    if left - right is UNKNOWN:
        return UNKNOWN
    # What both sides share goes outside: min(2*n - 2, 0) is 2*min(n, 1) - 2.
    gap = terms_of(left - right)
    scale = math.gcd(*gap.values())
    first = from_terms({monomial: factor // scale for monomial, factor in gap.items() if factor > 0})
    second = from_terms({monomial: -factor // scale for monomial, factor in gap.items() if factor < 0})
    return left + scale * (_minimum_atom(first, second) - first)


def _minimum_atom(first: Dim, second: Dim) -> Dim:
    for outer, other in ((first, second), (second, first)):
        scale = math.gcd(*terms_of(outer).values())
        if other == 1 and scale > 1 and lowest(outer) >= 0:
            return minimum(outer // scale, 1)
        for monomial, factor in terms_of(outer).items():
            if len(monomial) == 1 and monomial[0].kind == "min":
                rest = outer - from_terms({monomial: factor})
                one, two = (rest + factor * operand for operand in monomial[0].operands)
                if at_most(other, one) or at_most(other, two):
                    return minimum(other, two if at_most(other, one) else one)
    return from_atom(Atom(spell_call("min", (first, second)), "min", in_order((first, second))))


def broadcast_dim(left: Dim, right: Dim) -> Dim:
    """The size that two sizes broadcast to, given that they do."""
    if left == right or right == 1:
        return left
    if left == 1 or isinstance(right, int):
        return right
    return left if isinstance(left, int) else _broadcast(left, right)


@lru_cache(maxsize=4096)
def _broadcast(left: Expr, right: Expr) -> Dim:
    members: set[Dim] = set()
    for dim, other in ((left, right), (right, left)):
        limit = highest(other)
        if lowest(dim) > 1 or (1 <= limit < math.inf and other == minimum(dim, int(limit))):
            return dim
        if other == maximum(dim, 1):
            return dim
        members.update(dim.atom.operands if dim.atom and dim.atom.kind == "broadcast" else [dim])
    largest, smallest = _unbeaten(members, at_most), _unbeaten(members, lambda a, b: at_most(b, a))
    size = spell_call("max", largest) if len(largest) > 1 else operand_text(largest[0])
    # The maximum alone would be wrong for 0 against 1.
    text = f"{size}*{spell_call('min', [*smallest, 1])}"
    return from_atom(Atom(text, "broadcast", in_order({*largest, *smallest})))


def _unbeaten(dims: set[Dim], loses_to: Callable[[Dim, Dim], bool]) -> list[Dim]:
    kept = list(in_order(dims))
    for dim in kept[:]:
        if any(other != dim and loses_to(dim, other) for other in kept):
            kept.remove(dim)
    return kept


def substitute(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    """Put sizes in the place of the symbols that they name, and simplify."""
    if isinstance(dim, int) or dim.symbols.isdisjoint(sizes):
        return dim
    return total(
        factor * product(_substitute_atom(atom, sizes) for atom in monomial)
        for monomial, factor in dim.terms.items()
    )


def _substitute_atom(atom: Atom, sizes: Mapping[str, Dim]) -> Dim:
    if atom.kind == "symbol":
        return sizes.get(atom.name, from_atom(atom))
    operands = [substitute(operand, sizes) for operand in atom.operands]
    if atom.kind == "//":
        top, bottom = operands
        return UNKNOWN if bottom == 0 else top // bottom
    return reduce(minimum if atom.kind == "min" else broadcast_dim, operands)


def format_shape(shape: Iterable[Dim]) -> str:
    """`[batch, 2*n, ?]`."""
    return printable(f"[{', '.join(map(str, shape))}]")
