"""Symbolic integers, kept in one canonical form so that equal sizes are the same object.

An expression is a polynomial with integer coefficients. Its variables, the atoms, are symbols and
the few operations that a polynomial cannot spell: floor division, minimum and broadcasting.
"""

from __future__ import annotations

import keyword
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, reduce
from typing import Literal, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

INT64_MAX = 2**63 - 1

# Larger expressions help nobody, and would let a long chain of nodes take quadratic time.
MAX_TEXT = 600
_MAX_TERMS = 32
MAX_DEGREE = 12


class Atom(NamedTuple):
    """A variable of the polynomial. The text comes first, since it gives the canonical order."""

    text: str
    kind: Literal["symbol", "//", "min", "broadcast"]
    operands: tuple[Dim, ...] = ()
    name: str = ""


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]


class Expr:
    """A size that is not a plain number. It takes `+`, `-`, `*`, `//` and `%`, and prints as Python."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.is_polynomial = all(atom.kind == "symbol" for monomial in terms for atom in monomial)
        """Whether all its atoms are symbols."""
        self.is_plain = self.is_polynomial and all(factor > 0 for factor in terms.values())
        """Whether it is evidently not negative, too."""

    @cached_property
    def symbols(self) -> frozenset[str]:
        names: set[str] = set()
        for monomial in self.terms:
            for atom in monomial:
                names.update(*map(symbols_of, atom.operands) if atom.operands else [[atom.name]])
        return frozenset(names)

    @cached_property
    def operations(self) -> int:
        """How many divisions, minima and broadcasts it takes to write."""
        atoms = [atom for monomial in self.terms for atom in monomial if atom.operands]
        inner = [operand for atom in atoms for operand in atom.operands if isinstance(operand, Expr)]
        return len(atoms) + sum(operand.operations for operand in inner)

    @cached_property
    def atom(self) -> Atom | None:
        """The atom, when the expression is nothing more."""
        match list(self.terms.items()):
            case [((atom,), 1)]:
                return atom
        return None

    @cached_property
    def text(self) -> str:
        """The spelling inside a larger expression."""
        return _spell_as_maximum(self) or _spell(self.terms)

    def __repr__(self) -> str:
        return self.atom.name if self.atom and self.atom.name else self.text

    def __reduce__(self) -> str | tuple[Callable[[Terms], Dim], tuple[Terms]]:
        return "UNKNOWN" if self is UNKNOWN else (from_terms, (self.terms,))

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other)

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return _multiply(self, -1)

    def __sub__(self, other: Dim) -> Dim:
        return _add(self, -other)

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return UNKNOWN if other == 0 else self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self


Dim: TypeAlias = int | Expr

UNKNOWN = Expr({})
"""A size of which nothing is known. Arithmetic on it gives `UNKNOWN`; two of them need not be equal."""
UNKNOWN.text = "?"

_interned: WeakValueDictionary[frozenset[tuple[Monomial, int]], Expr] = WeakValueDictionary()


def from_terms(terms: Terms) -> Dim:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if not any(terms):
        return terms.get((), 0)
    if len(terms) > _MAX_TERMS or max(map(len, terms)) > MAX_DEGREE:
        return UNKNOWN
    if max(map(abs, terms.values())) > INT64_MAX:
        return UNKNOWN
    key = frozenset(terms.items())
    return _interned.get(key) or _interned.setdefault(key, Expr(dict(sorted(terms.items()))))


def from_atom(atom: Atom) -> Dim:
    if atom.operands and (len(atom.text) > MAX_TEXT or UNKNOWN in atom.operands):
        return UNKNOWN
    return from_terms({(atom,): 1})


def terms_of(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else {(): dim}


def symbols_of(dim: Dim) -> frozenset[str]:
    return dim.symbols if isinstance(dim, Expr) else frozenset()


def text_of(dim: Dim) -> str:
    return dim.text if isinstance(dim, Expr) else str(dim)


def operand_text(dim: Dim) -> str:
    """The spelling next to `*` or `//`."""
    bare = isinstance(dim, int) or (dim.atom is not None and dim.atom.kind in ("symbol", "min"))
    return text_of(dim) if bare else f"({text_of(dim)})"


def symbol(name: str) -> Dim:
    """A named size, zero or more.

    In a formula, a name that is itself one, as `past + 1` is, stands in brackets, and any other that
    Python cannot read is `dim('the name')`.
    """
    if _is_variable(name):
        return from_atom(Atom(name, "symbol", name=name))
    words = re.split(r" [+-] |\*|//", name)
    if len(words) > 1 and all(_is_variable(word) or re.fullmatch(r"[1-9][0-9]*", word) for word in words):
        return from_atom(Atom(f"({name})", "symbol", name=name))
    return from_atom(Atom(f"dim({name!r})", "symbol", name=name))


def _is_variable(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word) and word not in ("min", "max", "dim")


@lru_cache(maxsize=4096)
def _add(left: Expr, right: Dim) -> Dim:
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    total = dict(left.terms)
    for monomial, factor in terms_of(right).items():
        total[monomial] = total.get(monomial, 0) + factor
    return from_terms(total)


@lru_cache(maxsize=4096)
def _multiply(left: Expr, right: Dim) -> Dim:
    if right == 0:
        return 0
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    total: Terms = {}
    for first, first_factor in left.terms.items():
        for second, second_factor in terms_of(right).items():
            monomial = _monomial(first + second)
            total[monomial] = total.get(monomial, 0) + first_factor * second_factor
    return from_terms(total)


def _monomial(atoms: Monomial) -> Monomial:
    """In order, and with `n*min(n + m, 1)` as `n`: such a flag is 1 wherever the product is not 0."""
    flags = {
        atom: size
        for atom in atoms
        if atom.kind == "min" and atom.operands[1] == 1
        if isinstance(size := atom.operands[0], Expr) and size.is_plain
    }
    rest = [atom for atom in atoms if atom not in flags]
    needed = [atom for atom, size in flags.items() if not any(map(set(rest).issuperset, size.terms))]
    return tuple(sorted(rest + needed))


@lru_cache(maxsize=4096)
def _divide(top: Dim, bottom: Dim) -> Dim:
    if top is UNKNOWN or bottom is UNKNOWN or bottom == 0:
        return UNKNOWN
    if isinstance(bottom, int):
        return _divide_by_number(top, bottom) if bottom > 0 else -top // -bottom
    exact = exact_quotient(top, bottom)
    if exact is not None:
        return exact
    common = _common_factor([*terms_of(top).items(), *bottom.terms.items()])
    if common == 1:
        return _quotient_atom(top, bottom)
    return (exact_quotient(top, common) or UNKNOWN) // (exact_quotient(bottom, common) or UNKNOWN)


def _divide_by_number(top: Dim, bottom: int) -> Dim:
    """Take out whole multiples, so that what stays under the division is as small as can be."""
    whole = from_terms({monomial: factor // bottom for monomial, factor in terms_of(top).items()})
    rest = from_terms({monomial: factor % bottom for monomial, factor in terms_of(top).items()})
    if isinstance(rest, int):
        return whole
    common = math.gcd(bottom, *(factor for monomial, factor in rest.terms.items() if monomial))
    if common > 1:
        return whole + rest // common // (bottom // common)
    if bottom > 2 and all(factor == bottom - 1 for monomial, factor in rest.terms.items() if monomial):
        # `-n//7` is `-((n + 6)//7)`, so that a size padded to a multiple of 7 is seen to be one.
        return whole - (bottom - 1 - rest) // bottom
    for monomial, factor in rest.terms.items():
        match monomial:
            case (Atom(kind="//", operands=(inner, int(divisor))) as atom,) if factor == 1:
                return whole + ((rest - from_atom(atom)) * divisor + inner) // (divisor * bottom)
    return whole + _quotient_atom(rest, bottom)


def _quotient_atom(top: Dim, bottom: Dim) -> Dim:
    return from_atom(Atom(f"{operand_text(top)}//{operand_text(bottom)}", "//", (top, bottom)))


def _shared_atoms(monomials: Iterable[Monomial]) -> Counter[Atom]:
    return reduce(operator.and_, map(Counter, monomials))


def _common_factor(terms: list[tuple[Monomial, int]]) -> Dim:
    shared = _shared_atoms(monomial for monomial, _ in terms)
    return from_terms({tuple(shared.elements()): math.gcd(*(factor for _, factor in terms))})


def exact_quotient(top: Dim, bottom: Dim) -> Dim | None:
    """`top / bottom` by long division, or None when that leaves a remainder."""

    def leading(dim: Dim) -> tuple[Monomial, int]:
        return min(terms_of(dim).items(), key=_term_order)

    if bottom is UNKNOWN or bottom == 0:
        return None
    divisor, divisor_factor = leading(bottom)
    quotient: Dim = 0
    while top != 0:
        if top is UNKNOWN or quotient is UNKNOWN:
            return None
        monomial, factor = leading(top)
        if factor % divisor_factor or Counter(divisor) - Counter(monomial):
            return None
        remaining = Counter(monomial) - Counter(divisor)
        step = from_terms({tuple(remaining.elements()): factor // divisor_factor})
        quotient, top = quotient + step, top - step * bottom
    return quotient


def _term_order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return -len(term[0]), term[0]


def compact_text(dim: Dim) -> str:
    """A spelling for a long sum, with powers and the shared factors in front: `b*n*(3*n**2 + 5)`."""
    terms = terms_of(dim)
    if len(terms) > 1 and (shared := _shared_atoms(terms)):
        rest = {tuple((Counter(monomial) - shared).elements()): factor for monomial, factor in terms.items()}
        front = "*".join(_factor_texts(tuple(shared.elements()), powers=True))
        return f"{front}*({_spell(rest, powers=True)})"
    return _spell(terms, powers=True) if any(len(set(atoms)) < len(atoms) for atoms in terms) else str(dim)


def _factor_texts(monomial: Monomial, powers: bool) -> list[str]:
    texts = []
    for atom, count in Counter(monomial).items():
        if powers and count > 1:
            texts.append(f"{operand_text(from_atom(atom))}**{count}")
        else:
            texts += [f"({atom.text})" if atom.kind == "//" else atom.text] * count
    return texts


def _spell(terms: Terms, *, powers: bool = False) -> str:
    text = ""
    for monomial, factor in sorted(terms.items(), key=lambda term: (term[1] < 0, _term_order(term))):
        alone = len(monomial) == 1 and (factor == 1 or (factor == -1 and bool(text)))
        parts = [monomial[0].text] if alone else _factor_texts(monomial, powers)
        if abs(factor) != 1 or not monomial:
            parts.insert(0, str(abs(factor)))
        if text:
            text += " - " if factor < 0 else " + "
        elif factor < 0:
            text = "-"
        text += "*".join(parts)
    return text


def _spell_as_maximum(expr: Expr) -> str | None:
    """A maximum is held as `a + b - min(a, b)`, so that sums of both cancel, and is printed as `max`."""
    minima = [monomial for monomial in expr.terms if any(atom.kind == "min" for atom in monomial)]
    if len(minima) != 1 or len(minima[0]) != 1 or expr.terms[minima[0]] > 0:
        return None
    [(atom,)] = minima
    factor = expr.terms[atom,]
    rest = expr - factor * from_atom(atom)
    choices = [rest + factor * operand for operand in atom.operands]
    if UNKNOWN in choices or all(len(terms_of(choice)) > len(terms_of(rest)) for choice in choices):
        return None
    return spell_call("max", choices)


def in_order(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    """The canonical order of the operands of a function: by their text, numbers last."""
    return tuple(sorted(dims, key=lambda dim: (isinstance(dim, int), text_of(dim))))


def spell_call(function: str, operands: Iterable[Dim]) -> str:
    return f"{function}({', '.join(map(text_of, in_order(operands)))})"
