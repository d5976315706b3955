"""What can be proved of an expression from the one fact that no symbol is negative."""

import math
from functools import lru_cache

from onnxkit._shapes.expr import UNKNOWN, Atom, Dim, Expr, Monomial, exact_quotient, from_atom, from_terms

# Each level of case analysis doubles the work.
_MAX_CASES = 4


@lru_cache(maxsize=4096)
def lowest(dim: Dim, cases: int = _MAX_CASES) -> float:
    """A number that `dim` is never below, or minus infinity."""
    if isinstance(dim, int):
        return dim
    if dim is UNKNOWN:
        return -math.inf
    bound = sum(factor * _span(monomial)[factor < 0] for monomial, factor in dim.terms.items())
    compound = [(atom, monomial) for monomial in dim.terms for atom in monomial if atom.operands]
    if not (cases and compound):
        return bound

    def urgency(pair: tuple[Atom, Monomial]) -> tuple[bool, bool, int]:
        """Outer atoms go first, and then a minimum that is added, whose cases must all be met."""
        atom, monomial = pair
        is_inner = any(other != atom and atom.text in other.text for other, _ in compound)
        return not is_inner, atom.kind == "min" and dim.terms[monomial] > 0, len(atom.text)

    atom, monomial = max(compound, key=urgency)
    match atom:
        case Atom(kind="//", operands=(top, Expr() as divisor)) if lowest(divisor) >= 0:
            return max(bound, _lowest_with_remainder(dim, atom, top, divisor, cases))
    others = list(monomial)
    others.remove(atom)
    if _span(tuple(others))[0] < 0:
        return bound
    factor = dim.terms[monomial]
    rest = dim - from_terms({monomial: factor})
    weight = from_terms({tuple(others): factor})
    match atom:
        case Atom(kind="min"):
            options = [lowest(rest + weight * operand, cases - 1) for operand in atom.operands]
            return max(bound, min(options) if factor > 0 else max(options))
        case Atom(kind="//", operands=(top, int(bottom))):
            scaled = lowest(rest * bottom + weight * (top - bottom + 1 if factor > 0 else top), cases - 1)
            return max(bound, -(-scaled // bottom)) if math.isfinite(scaled) else bound
    return bound


def _lowest_with_remainder(dim: Expr, quotient: Atom, top: Dim, bottom: Expr, cases: int) -> float:
    """`bottom*(top//bottom)`, which is how a remainder is held, is less than `bottom` below `top`."""
    part = from_terms({monomial: factor for monomial, factor in dim.terms.items() if quotient in monomial})
    times = exact_quotient(part, from_atom(quotient) * bottom)
    if not isinstance(times, int):
        return -math.inf
    return lowest(dim - part + times * (top - bottom + 1 if times > 0 else top), cases - 1)


def highest(dim: Dim) -> float:
    """A number that `dim` is never above, or infinity."""
    return -lowest(-dim)


def at_most(left: Dim, right: Dim) -> bool:
    """Whether `left <= right` is certain. False means that it is not proved."""
    return lowest(right - left) >= 0


def differ(left: Dim, right: Dim) -> bool:
    """Whether `left != right` is certain."""
    return left != right and (lowest(left - right) > 0 or lowest(right - left) > 0)


def _span(monomial: Monomial) -> tuple[float, float]:
    spans = [_atom_span(atom) for atom in monomial]
    if len(spans) == 1:
        return spans[0]
    if any(low < 0 for low, _ in spans):
        return -math.inf, math.inf
    highs = [high for _, high in spans]
    return math.prod(low for low, _ in spans), 0 if 0 in highs else math.prod(highs)


@lru_cache(maxsize=4096)
def _atom_span(atom: Atom) -> tuple[float, float]:
    match atom:
        case Atom(kind="min"):
            return min(map(lowest, atom.operands)), min(map(highest, atom.operands))
        case Atom(kind="//", operands=(top, int(bottom))):
            low, high = (x // bottom if math.isfinite(x) else x for x in (lowest(top), highest(top)))
            return low, high
        case Atom(kind="//", operands=(top, bottom)):
            return (0, highest(top)) if min(lowest(top), lowest(bottom)) >= 0 else (-math.inf, math.inf)
    return 0, math.inf
