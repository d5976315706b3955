"""The sizes of a model's inputs: their symbols, and what a caller says or might say of them."""

import ast
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from onnxkit._proto import GraphProto, TensorShapeProto
from onnxkit._shapes.dims import build_dim, product, substitute
from onnxkit._shapes.expr import MAX_TEXT, UNKNOWN, Dim, operand_text, symbol, symbols_of, terms_of, text_of
from onnxkit._shapes.facts import Facts, atoms_of
from onnxkit._shapes.protos import read_type
from onnxkit._shapes.values import Value
from onnxkit._tensors import DTYPES
from onnxkit._wire import find_all
from onnxkit._wording import printable, quoted, suggestion
from onnxkit.errors import InferenceError

_ADDRESSABLE_BITS = 8 * 2**48
_LONGEST_READABLE = 48
_SMALLEST_LIMIT = 32  # A size is usually above a smaller number in a minimum, and below a larger one.
_MOST_LISTED = 10
_MOST_SUGGESTED = 6
_MOST_TRIED = 16
_LONE_EQUALS = re.compile(r"(?<![<>=!])=(?!=)(?=[^'\"]*$)")


class Inputs:
    """The types of the main graph's inputs. A size without a name gets one: `x_dim0` for axis 0 of x."""

    def __init__(self, graph: GraphProto) -> None:
        self.symbols: dict[str, Dim] = {}
        """In the order of first use. Every name is one symbol, however it is spelt."""
        self.unnamed: dict[str, tuple[int, int]] = {}
        """The symbols that the model does not have, each with its input's position and its axis."""
        declared = [(entry.name, read_type(entry.type, self._symbol)) for entry in graph.input]
        self.values = [self._named(position, *pair) for position, pair in enumerate(declared)]

    def bound_by_memory(self, facts: Facts) -> None:
        """No address space holds 2**31 large images, so the size of such a batch passes through int32."""
        for value in self.values:
            size = product(value.dims or ())
            if value.dtype in DTYPES and not isinstance(size, int) and len(symbols_of(size)) == 1:
                bits = size * DTYPES[value.dtype].bits
                if max(terms_of(bits).values(), default=0) > _ADDRESSABLE_BITS >> 31:
                    facts.learn_at_most(bits, _ADDRESSABLE_BITS)

    def _symbol(self, name: str) -> Dim:
        return self.symbols.setdefault(name, symbol(name))

    def _named(self, position: int, input_name: str, value: Value) -> Value:
        if value.dims is None or UNKNOWN not in value.dims:
            return value
        stem = "_".join(re.findall(r"\w+", printable(input_name), re.ASCII))
        stem = stem if stem.isidentifier() else f"input_{stem or position}"
        dims = list(value.dims)
        for axis in (axis for axis, dim in enumerate(value.dims) if dim is UNKNOWN):
            name = f"{stem}_dim{axis}"
            while name in self.symbols:
                name += f"_{position}"
            self.unnamed[name] = position, axis
            dims[axis] = self._symbol(name)
        return value._replace(dims=tuple(dims))


def input_values(graph: GraphProto) -> dict[str, Value]:
    """The main graph's inputs as inference sees them."""
    return {entry.name: value for entry, value in zip(graph.input, Inputs(graph).values, strict=True)}


def input_symbols(graph: GraphProto) -> list[str]:
    return list(Inputs(graph).symbols)


def name_input_sizes(graph: GraphProto, names: Container[str]) -> None:
    """Write some of the symbols of unnamed sizes into the inputs."""
    for name, (position, axis) in Inputs(graph).unnamed.items():
        if name in names:
            find_all(graph.input[position], TensorShapeProto)[0].dim[axis].dim_param = name


def require_symbols(sizes: Mapping[str, int], known: Sequence[str], also: Container[str] = ()) -> None:
    """Refuse a size that would be ignored, or that no dimension can have. `also` are accepted unlisted."""
    for name, size in sizes.items():
        if name not in known and name not in also:
            listed = ", ".join(map(printable, list(dict.fromkeys(known))[:_MOST_LISTED])) or "none"
            hint = suggestion(name, known) or f" It has {listed}."
            raise InferenceError(f"The model has no symbolic dimension {quoted(name)}.{hint}")
        if not isinstance(size, int) or size < 0:
            raise InferenceError(f"The size of {quoted(name)} must be an int of 0 or more, not {size!r}.")


def apply_assumptions(
    texts: Iterable[str], sizes: Mapping[str, int], known: Sequence[str], facts: Facts
) -> dict[str, Dim]:
    """Teach the facts some assumptions. Returns `sizes`, with the symbols that an equation defines."""
    claims = [
        (text, *claim)
        for text in ([texts] if isinstance(texts, str) else texts)
        for claim in parse_assumption(text)
    ]
    defined: dict[str, Dim] = dict(sizes)
    for _, left, right, is_equation in claims:
        require_symbols(dict.fromkeys(sorted(symbols_of(left) | symbols_of(right)), 0), known)
        if is_equation and (solved := _solve(substitute(left, defined), substitute(right, defined))):
            defined = {name: substitute(size, solved) for name, size in defined.items()} | solved
    for text, left, right, is_equation in claims:
        gap = substitute(right - left, defined)
        is_false = facts.differ(gap, 0) if is_equation else facts.at_most(gap, -1)
        names = (symbols_of(left) | symbols_of(right)) & defined.keys()
        if is_false or any(facts.at_most(defined[name], -1) for name in names):
            others = " together with the others and the sizes given" if len(claims) + len(sizes) > 1 else ""
            raise InferenceError(f"The assumption {quoted(text)} cannot hold{others}.")
        (facts.learn_equal if is_equation else facts.learn_at_most)(0, gap)
        for name in sorted(names):
            facts.learn_at_most(0, defined[name])
    return defined


def parse_assumption(text: str) -> Iterator[tuple[Dim, Dim, bool]]:
    """Each comparison of a chain, as `left <= right`, and whether it is an equation instead."""
    try:
        tree = (
            ast.parse(_LONE_EQUALS.sub("==", text.strip()), mode="eval").body
            if len(text) <= MAX_TEXT
            else None
        )
        sides = list(map(build_dim, [tree.left, *tree.comparators])) if isinstance(tree, ast.Compare) else []
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        tree, sides = None, []
    signs = tree.ops if isinstance(tree, ast.Compare) and UNKNOWN not in sides else [ast.NotEq()]
    for sign, (left, right) in zip(signs, pairwise(sides or [0, 0]), strict=False):
        match sign:
            case ast.Eq() | ast.LtE() | ast.Lt():
                yield left + isinstance(sign, ast.Lt), right, isinstance(sign, ast.Eq)
            case ast.GtE() | ast.Gt():
                yield right + isinstance(sign, ast.Gt), left, False
            case _:
                raise InferenceError(
                    f"The assumption {quoted(text)} is no comparison of sizes by ==, <=, <, >= or >, "
                    'such as "past + seq <= 1024" or "height % 32 == 0".'
                )


def _solve(left: Dim, right: Dim) -> dict[str, Dim]:
    """The symbol that an equation defines: one that stands alone on a side, or its only one."""
    zero = left - right
    atoms = [side.atom for side in (left, right) if not isinstance(side, int) and side.atom]
    for atom in atoms + (atoms_of(zero) if len(atoms_of(zero)) == 1 else []):
        factor = terms_of(zero).get((atom,), 0)
        if atom.kind == "symbol" and factor:
            rest = factor * symbol(atom.name) - zero
            if atom.name not in symbols_of(rest) and rest % factor == 0:
                return {atom.name: rest // factor}
    return {}


def is_long(dim: Dim) -> bool:
    """Whether a formula is more than a person would read. Long names do not make it so."""
    if isinstance(dim, int) or len(dim.text) <= _LONGEST_READABLE:
        return False
    short = substitute(dim, {name: symbol(f"size{index}") for index, name in enumerate(sorted(dim.symbols))})
    return short is UNKNOWN or len(text_of(short)) > _LONGEST_READABLE


def suggest(dims: Iterable[Dim], facts: Facts, symbols: Container[str]) -> list[str]:
    """Assumptions about `symbols` that would shorten the long formulas, the most telling first."""
    long = [dim for dim in dict.fromkeys(dims) if is_long(dim)][:_MOST_TRIED]
    chosen: list[str] = []

    def length_with(left: Dim, sign: str, right: Dim) -> int:
        with facts.supposing():
            _suppose(facts, left, sign, right)
            return sum(len(text_of(facts.simplify(dim))) for dim in long)

    with facts.supposing():
        while len(chosen) < _MOST_SUGGESTED:
            simplest = list(map(facts.simplify, long))
            guesses = dict.fromkeys(guess for dim in simplest for guess in _guesses(dim))
            usable = [
                guess for guess in guesses if all(name in symbols for name in symbols_of(guess[0] - guess[2]))
            ]
            lengths = {guess: length_with(*guess) for guess in usable[:_MOST_TRIED]}
            best = min(lengths, key=lengths.__getitem__, default=None)
            if best is None or lengths[best] >= sum(len(text_of(dim)) for dim in simplest):
                break
            _suppose(facts, *best)
            chosen.append(spell_assumption(*best))
    return chosen


def _guesses(dim: Dim) -> Iterator[tuple[Dim, str, Dim]]:
    """What is usually so of the innermost atoms: nothing is empty, cut short, broadcast or rounded."""
    for atom in atoms_of(dim):
        if not all(isinstance(operand, int) or operand.is_polynomial for operand in atom.operands):
            yield from (guess for operand in atom.operands for guess in _guesses(operand))
            continue
        match atom.kind, sorted(atom.operands, key=lambda operand: len(terms_of(operand))):
            case "broadcast", [first, second, *_]:
                yield first, "==", second
            case "min", _ if isinstance(atom.operands[1], int):
                size, limit = atom.operands
                yield size, ">=" if isinstance(limit, int) and limit < _SMALLEST_LIMIT else "<=", limit
            case "min", [first, second]:
                yield first, "==", second
            case "//", _ if isinstance(atom.operands[1], int):
                top, bottom = atom.operands
                yield (top - terms_of(top).get((), 0)) % bottom, "==", 0


def _suppose(facts: Facts, left: Dim, sign: str, right: Dim) -> None:
    if sign == "==":
        facts.learn_equal(left, right)
    else:
        facts.learn_at_most(*((left, right) if sign == "<=" else (right, left)))


def spell_assumption(left: Dim, sign: str, right: Dim) -> str:
    """As `parse_assumption` takes it: a remainder with `%`, and a name that is a formula in `dim('...')`."""
    text = f"{text_of(left)} {sign} {text_of(right)}"
    for atom in atoms_of(left):
        if atom.kind == "//":
            top, bottom = atom.operands
            text = f"{operand_text(top)} % {bottom} == 0"
    for name in symbols_of(left) | symbols_of(right):
        text = text.replace(f"({name})", f"dim({name!r})") if not name.isidentifier() else text
    return text
