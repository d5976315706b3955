"""What is known of the symbols beyond that none is negative, and the formulas that this shortens.

A fact is assumed by the user, or is something that a node needs in order to run. All that follows from
it holds for the inputs on which the model runs.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from onnxkit._shapes.dims import broadcast_dim, lowest, maximum, minimum, product, substitute, total
from onnxkit._shapes.expr import UNKNOWN, Atom, Dim, Expr, from_atom, symbol, symbols_of, terms_of, text_of
from onnxkit._shapes.values import Value, map_dims

# A proof tries the facts of each symbol against each other, so both are limited.
_MAX_FACTS_OF_A_SYMBOL = 12
_MAX_STEPS = 2
_MAX_OPERATIONS = 6
_ABSENT: Any = object()


class Facts:
    """Each question is answered True only if that is certain."""

    def __init__(self) -> None:
        self.open_sizes: set[Dim] = set()
        """The sizes of tensors that a later fact may yet simplify."""
        self._least: dict[str, int] = {}
        self._naturals: dict[str, tuple[Expr, ...]] = {}
        """By symbol, the expressions with it that are zero or more."""
        self._zeros: dict[str, tuple[Expr, ...]] = {}
        self._divisors: dict[Dim, int] = {}
        self._proofs: dict[Dim, bool] = {}
        self._simplest: dict[Dim | Value, Any] = {}
        self._supposing = 0
        self._trail: list[tuple[dict[Any, Any], Any, Any]] = []

    # Asking

    def is_natural(self, dim: Dim) -> bool:
        if isinstance(dim, int):
            return dim >= 0
        proved = self._proofs.get(dim)
        if proved is None:
            proved = self._proofs[dim] = lowest(dim) >= 0 or (
                self._bear_on(dim)
                and any(self._prove(form, _MAX_STEPS) for form in {dim, self.simplify(dim)})
            )
        return proved

    def at_most(self, left: Dim, right: Dim) -> bool:
        return self.is_natural(right - left)

    def equal(self, left: Dim, right: Dim) -> bool:
        return self.simplify(left - right) == 0 or (self.at_most(left, right) and self.at_most(right, left))

    def differ(self, left: Dim, right: Dim) -> bool:
        gap = left - right
        is_indivisible = gap is not UNKNOWN and _reduced(gap) + _reduced(-gap) != 0  # as `2*n - 3` is
        return is_indivisible or self.at_most(1, gap) or self.at_most(gap, -1)

    def simplify(self, dim: Dim) -> Dim:
        """An equal size, without the minima, broadcasts and roundings that the facts decide."""
        if isinstance(dim, int) or dim.is_polynomial:
            return dim
        simplest: Dim | None = self._simplest.get(dim)
        if simplest is None:
            simplest = self._simplest[dim] = self._rebuilt(dim) if self._bear_on(dim) else dim
        return simplest

    def simplify_value(self, value: Value) -> Value:
        simplest: Value | None = self._simplest.get(value)
        if simplest is None:
            simplest = self._simplest[value] = map_dims(value, self.simplify)
        return simplest

    # Learning. What contradicts the facts is passed over: it comes from a node that cannot run.

    def learn_size(self, dim: Dim) -> Dim:
        """A tensor has this size, which so is not negative. Returns its simplest form."""
        if not isinstance(dim, Expr) or dim.is_plain:
            return dim
        self.learn_at_most(0, dim)
        if not dim.is_polynomial:
            self.open_sizes.add(dim := self.simplify(dim))
        return dim

    def learn_at_most(self, left: Dim, right: Dim) -> None:
        gap = self.simplify(right - left)
        if not _is_usable(gap) or self.at_most(left, right) or self.at_most(gap, -1):
            return
        gap = _reduced(gap)
        needs_all, cases = _cases(gap)
        cases = cases if needs_all else [case for case in cases if not self.at_most(case, -1)]
        if needs_all or len(cases) == 1:
            for case in cases:
                self.learn_at_most(0, case)
        self._raise_symbols(gap)
        if isinstance(gap, Expr) and not self.is_natural(gap):
            for name in gap.symbols:
                stronger = [old for old in self._naturals.get(name, ()) if lowest(old - gap) < 0]
                self._learn(self._naturals, name, (gap, *stronger)[:_MAX_FACTS_OF_A_SYMBOL])

    def learn_equal(self, left: Dim, right: Dim) -> None:
        zero = self.simplify(left - right)
        if not _is_usable(zero) or self.differ(zero, 0):
            return
        self.learn_at_most(zero, 0)
        self.learn_at_most(0, zero)
        zero = self.simplify(zero)
        if not isinstance(zero, Expr) or zero is UNKNOWN:
            return
        zero //= math.gcd(*zero.terms.values())
        for atom in atoms_of(zero):
            match atom:
                case Atom(kind="//", operands=(top, int(bottom))) if top % bottom in (zero, -zero):
                    self._learn(self._divisors, top, math.lcm(bottom, self._divisors.get(top, 1)))
        for name in symbols_of(zero):
            if zero not in (known := self._zeros.get(name, ())):
                self._learn(self._zeros, name, (zero, *known)[:_MAX_FACTS_OF_A_SYMBOL])

    def learn_broadcast(self, left: Dim, right: Dim) -> None:
        """Two sizes broadcast: they are equal, or one of them is 1."""
        if not _is_usable(left - right):
            return
        if self.differ(left, 1) and self.differ(right, 1):
            self.learn_equal(left, right)
        # A slice `[:n]` of 512 positions that meets n elements shows that n is at most 512.
        for atom in (*atoms_of(left), *atoms_of(right)):
            for small, large in (atom.operands, atom.operands[::-1]) if atom.kind == "min" else ():
                with self.supposing():
                    self.learn_at_most(large + 1, small)
                    clash = self.differ(left, right) and self.differ(left, 1) and self.differ(right, 1)
                if clash:
                    self.learn_at_most(small, large)

    @contextmanager
    def supposing(self) -> Iterator[None]:
        """Forget afterwards what is learnt inside, as from a branch that may not be taken."""
        mark, answers = len(self._trail), (self._proofs, self._simplest)
        self._supposing += 1
        try:
            yield
        finally:
            self._supposing -= 1
            while len(self._trail) > mark:
                table, key, old = self._trail.pop()
                if old is _ABSENT:
                    table.pop(key, None)
                else:
                    table[key] = old
            self._proofs, self._simplest = answers

    @property
    def is_supposing(self) -> bool:
        return self._supposing > 0

    def memoize(self, memo: dict[Any, Any], key: Any, conclusion: Any) -> None:
        """Keep a conclusion for as long as the facts from which it may have been drawn."""
        if self._trail:
            self._trail.append((memo, key, memo.get(key, _ABSENT)))
        memo[key] = conclusion

    def _learn(self, table: dict[Any, Any], key: Any, fact: Any) -> None:
        if self._supposing:
            self._trail.append((table, key, table.get(key, _ABSENT)))
        table[key] = fact
        self._proofs, self._simplest = {}, {}

    def _raise_symbols(self, natural: Dim) -> None:
        """From `n - 3`, that n is at least 3. From `m*n - 3`, that neither is 0."""
        match list(terms_of(natural).items()):
            case [((), constant), (monomial, 1)] if constant < 0:
                least = -constant if len(monomial) == 1 else 1
                for atom in monomial:
                    if atom.kind == "symbol" and least > self._least.get(atom.name, 0):
                        self._learn(self._least, atom.name, least)

    # Proving

    def _bear_on(self, dim: Expr) -> bool:
        return any(
            name in self._least or name in self._naturals or name in self._zeros for name in dim.symbols
        )

    def _smallest(self, name: str) -> int:
        least = self._least[name]
        return least + -least % self._divisors.get(symbol(name), 1)

    def _prove(self, dim: Dim, steps: int) -> bool:
        """Whether `dim` is zero or more, by taking from it up to `steps` expressions that are."""
        if not _is_usable(dim):
            return isinstance(dim, int) and dim >= 0
        shifts = {
            name: symbol(name) + self._smallest(name) for name in symbols_of(dim) if name in self._least
        }
        if lowest(substitute(dim, shifts)) >= 0:
            return True
        if not steps:
            return False
        facts = _of_symbols(self._naturals, dim)
        for fact in facts:
            shared = next(
                (term for term in fact.terms if term and terms_of(dim).get(term, 0) * fact.terms[term] > 0),
                (),
            )
            if shared:
                ours, theirs = abs(terms_of(dim)[shared]), abs(fact.terms[shared])
                if self._prove(theirs * dim - ours * fact + theirs - 1, steps - 1):
                    return True
        needs_all, cases = _cases(_reduced(dim)) if facts else (False, [])
        return (all if needs_all else any)(self._prove(case, steps - 1) for case in cases)

    # Simplifying

    def _rebuilt(self, dim: Expr) -> Dim:
        terms = []
        for monomial, factor in dim.terms.items():
            parts: list[Dim] = []
            for atom in monomial:
                factor, part = self._factor(factor, atom)
                parts.append(part)
            terms.append(factor * product(parts))
        rebuilt = total(terms)
        if rebuilt is UNKNOWN:
            return dim
        for zero in _of_symbols(self._zeros, rebuilt):
            rebuilt = _shortened(rebuilt, zero)
        return rebuilt

    def _factor(self, coefficient: int, atom: Atom) -> tuple[int, Dim]:
        """One atom of a term, simplified, and what is left of the term's coefficient."""
        operands = [self.simplify(operand) for operand in atom.operands]
        match atom.kind, operands:
            case "min", [left, right]:
                return coefficient, self._minimum(left, right)
            case "broadcast", _:
                return coefficient, reduce(self._broadcast, operands)
            case "//", [top, bottom]:
                if self.is_natural(top) and self.at_most(top + 1, bottom):
                    return coefficient, 0
                offset = terms_of(top).get((), 0)
                if (
                    isinstance(bottom, int)
                    and bottom > 0
                    and self._divisors.get(top - offset, 1) % bottom == 0
                ):
                    common = math.gcd(coefficient, bottom)
                    exact = (top - offset) // (bottom // common)
                    return coefficient // common, exact + offset // bottom * common
                return coefficient, UNKNOWN if bottom == 0 else top // bottom
        return coefficient, from_atom(atom)

    def _minimum(self, left: Dim, right: Dim) -> Dim:
        if self.at_most(left, right):
            return left
        return right if self.at_most(right, left) else minimum(left, right)

    def _broadcast(self, left: Dim, right: Dim) -> Dim:
        for one, other in ((left, right), (right, left)):
            if self.at_most(2, one) or (self.at_most(1, other) and self.at_most(other, one)):
                return one
        if self.equal(left, right):
            return min(left, right, key=lambda dim: len(text_of(dim)))
        if self.at_most(1, left) and self.at_most(1, right):
            return maximum(left, right)
        return broadcast_dim(left, right)


def atoms_of(dim: Dim) -> list[Atom]:
    """The variables of the polynomial, without those inside them."""
    return list(dict.fromkeys(atom for monomial in terms_of(dim) for atom in monomial))


def _is_usable(dim: Dim) -> bool:
    """Whether it is an expression, and not so intricate that a proof could take seconds."""
    if isinstance(dim, int) or dim is UNKNOWN:
        return False
    return dim.is_polynomial or dim.operations <= _MAX_OPERATIONS


def _of_symbols(table: dict[str, tuple[Expr, ...]], dim: Dim) -> list[Expr]:
    return list(dict.fromkeys(fact for name in sorted(symbols_of(dim)) for fact in table.get(name, ())))


def _reduced(dim: Dim) -> Dim:
    """The smallest expression that is negative just when `dim` is: `n - 2` for `2*n - 3`."""
    return dim // (math.gcd(*(factor for monomial, factor in terms_of(dim).items() if monomial)) or 1)


def _cases(dim: Dim) -> tuple[bool, list[Dim]]:
    """`dim >= 0` without one of its atoms: whether all of some expressions are natural, or any is."""
    for monomial, factor in terms_of(dim).items():
        match monomial:
            case (Atom(kind="min") as atom,):
                rest = dim - factor * from_atom(atom)
                return factor > 0, [rest + factor * operand for operand in atom.operands]
            case (Atom(kind="//", operands=(top, int(bottom))) as atom,) if abs(factor) == 1:
                rest = (dim - factor * from_atom(atom)) * bottom
                return True, [rest + top if factor > 0 else rest + bottom - 1 - top]
    return False, []


def _shortened(dim: Dim, zero: Expr) -> Dim:
    """`dim` less a multiple of `zero`, if that is shorter."""
    terms = terms_of(dim)
    multiples = (terms[term] // factor for term, factor in zero.terms.items() if term and term in terms)
    forms = [dim, *(dim - times * zero for times in multiples)]
    return min((form for form in forms if form is not UNKNOWN), key=lambda form: len(text_of(form)))
