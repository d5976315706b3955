"""Functions of dimensions, each of which may be a number, an expression or `UNKNOWN`."""

import ast
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import TypeAlias

from onnxkit._shapes.expr import (
    MAX_DEGREE,
    MAX_TEXT,
    UNKNOWN,
    Atom,
    Dim,
    Expr,
    Monomial,
    exact_quotient,
    from_atom,
    from_terms,
    in_order,
    operand_text,
    spell_call,
    symbol,
    symbols_of,
    terms_of,
)
from onnxkit._wording import printable

# Bounds, from the one fact that no symbol is negative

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


# Arithmetic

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


def stands_in_for(dim: Dim, other: Dim) -> bool:
    """Whether `dim` is certainly `other`, except that it may be 1 where that is 0."""
    gap = dim - other
    return gap == 0 or (other != 0 and gap * other == 0 and lowest(gap) >= 0 and highest(gap) <= 1)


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
        if other == maximum(dim, 1) or stands_in_for(other, dim):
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


# Reading back what inference writes to `dim_param`

_Binary = Callable[[Dim, Dim], Dim]
_OPERATORS: dict[type[ast.operator], _Binary] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
# Those with capitals are SymPy's, which PyTorch writes.
_FUNCTIONS: dict[str, _Binary] = {
    "min": minimum,
    "max": maximum,
    "Min": minimum,
    "Max": maximum,
    "Mod": operator.mod,
}


@lru_cache(maxsize=4096)
def parse_dim(text: str) -> Dim:
    """The expression that `text` spells. Any other text is the name of a symbol."""
    if text.isidentifier() or len(text) > MAX_TEXT:
        return symbol(text)
    try:
        return build_dim(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        return symbol(text)


def evaluate(dim: Dim | str, sizes: Mapping[str, int]) -> int | None:
    """The number that a dimension or a `dim_param` comes to, or None if the sizes do not decide it."""
    if isinstance(dim, str):
        dim = symbol(dim)
    # A name may itself be a formula, as those of the inputs of a model that was cut from another are.
    spelt = {name: substitute(parse_dim(name), sizes) for name in symbols_of(dim) if name not in sizes}
    result = substitute(dim, {**spelt, **sizes})
    return result if isinstance(result, int) else None


def build_dim(tree: ast.expr) -> Dim:
    match tree:
        case ast.Constant(int(number)):
            return int(number)
        case ast.Name(name) | ast.Call(ast.Name("dim"), [ast.Constant(str(name))], []):
            return symbol(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -build_dim(operand)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))) if exponent <= MAX_DEGREE:
            return product([build_dim(base)] * exponent)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](build_dim(left), build_dim(right))
        case ast.Call(ast.Name(name), [_, _, *_] as operands, []) if name in _FUNCTIONS:
            return reduce(_FUNCTIONS[name], map(build_dim, operands))
    raise ValueError("not an expression of sizes")
