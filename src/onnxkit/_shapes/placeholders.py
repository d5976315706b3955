"""Dimensions as code written for `onnx` expects them: names, plain formulas, and `unk__N` for the rest.

Such code, onnxruntime's optimizer for one, reads any other `dim_param` as a formula of its own symbols.
"""

from collections.abc import Iterator
from itertools import count

from onnxkit._proto import ModelProto, TensorShapeProto
from onnxkit._shapes.dims import substitute
from onnxkit._shapes.expr import UNKNOWN, Dim, Expr, symbol, symbols_of
from onnxkit._shapes.merging import map_dims
from onnxkit._shapes.results import Analysis
from onnxkit._shapes.values import Value
from onnxkit._wire import find_all


def use_placeholders(analysis: Analysis, model: ModelProto) -> None:
    """Rename an analysis's new symbols, and its formulas that are not plain."""
    unused = _unused_names(model)
    names: dict[Dim, Dim] = {}

    def placeholder(dim: Dim) -> Dim:
        if dim not in names:
            names[dim] = symbol(next(unused))
        return names[dim]

    def rename(dim: Dim) -> Dim:
        if not _is_plain(dim):
            return placeholder(dim)
        generated = sorted(symbols_of(dim) & analysis.new_symbols)
        return substitute(dim, {name: placeholder(symbol(name)) for name in generated})

    analysis.graph.map_values(lambda value: map_dims(value, rename))


def without_placeholders(value: Value, new_symbols: frozenset[str]) -> Value:
    """For a node or a function on its own, `onnx` leaves those dimensions empty."""
    return map_dims(
        value, lambda dim: dim if _is_plain(dim) and not symbols_of(dim) & new_symbols else UNKNOWN
    )


def _is_plain(dim: Dim) -> bool:
    """Whether it is free of broadcasts of symbols, and of names that have to be quoted."""
    if not isinstance(dim, Expr) or (dim.atom and dim.atom.kind == "symbol"):
        return True
    atoms = [atom for monomial in dim.terms for atom in monomial]
    if any(atom.kind == "broadcast" or "dim(" in atom.text for atom in atoms):
        return False
    return all(_is_plain(operand) for atom in atoms for operand in atom.operands)


def _unused_names(model: ModelProto) -> Iterator[str]:
    taken = {dim.dim_param for dim in find_all(model, TensorShapeProto.Dimension, "dim_param")}
    yield from (name for number in count() if (name := f"unk__{number}") not in taken)
