"""Where the inference of `onnx` has ways of its own: what it believes, and how it names dimensions.

Code written for it, onnxruntime's optimizer for one, expects names, plain formulas, and `unk__N` for the
rest. It reads any other `dim_param` as a formula of its own symbols.
"""

from collections.abc import Callable, Iterator, Set
from functools import cache
from itertools import count

from onnxkit._proto import ModelProto, TensorShapeProto
from onnxkit._shapes.declarations import Conflict, Declarations
from onnxkit._shapes.dims import parse_dim, substitute
from onnxkit._shapes.expr import UNKNOWN, Dim, Expr, symbol, symbols_of
from onnxkit._shapes.facts import atoms_of
from onnxkit._shapes.node import GENERATED_NAME
from onnxkit._shapes.results import Analysis
from onnxkit._shapes.values import Value
from onnxkit._wire import find_all


class Overruling(Declarations):
    """A declaration stands against an inferred expression, and against a contradiction."""

    believes_defaults = True
    checks_passed_outputs = False

    def settle(self, conflict: Conflict) -> tuple[Value, Conflict | None]:
        return conflict.stated, conflict

    def choose(self, found: Dim, stated: Dim) -> Dim:
        return stated

    def meaning(self, text: str) -> Dim:
        if GENERATED_NAME.search(text):
            return UNKNOWN
        dim = parse_dim(text)
        return dim if isinstance(dim, Expr) and str(dim) == text else symbol(text)


def with_placeholders(analysis: Analysis, model: ModelProto) -> Callable[[Dim], Dim]:
    """A function that renames an analysis's new symbols, and its formulas that are not plain."""
    unused = _unused_names(model)
    placeholder = cache(lambda _: symbol(next(unused)))

    @cache
    def rename(dim: Dim) -> Dim:
        if symbols_of(dim) & analysis.unnamed_symbols:
            return UNKNOWN
        if not _is_plain(dim):
            return placeholder(dim)
        generated = sorted(symbols_of(dim) & analysis.new_symbols)
        return substitute(dim, {name: placeholder(symbol(name)) for name in generated})

    return rename


def without_placeholders(dim: Dim, made_up: Set[str]) -> Dim:
    """For a node or a function on its own, `onnx` leaves those dimensions empty."""
    return dim if _is_plain(dim) and not symbols_of(dim) & made_up else UNKNOWN


def _is_plain(dim: Dim) -> bool:
    """Whether it is free of broadcasts of symbols, and of names that have to be quoted."""
    if not isinstance(dim, Expr) or (dim.atom and dim.atom.kind == "symbol"):
        return True
    atoms = atoms_of(dim)
    if any(atom.kind == "broadcast" or "dim(" in atom.text for atom in atoms):
        return False
    return all(_is_plain(operand) for atom in atoms for operand in atom.operands)


def _unused_names(model: ModelProto) -> Iterator[str]:
    taken = {dim.dim_param for dim in find_all(model, TensorShapeProto.Dimension, "dim_param")}
    yield from (name for number in count() if (name := f"unk__{number}") not in taken)
