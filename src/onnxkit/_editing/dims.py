"""Changing the sizes of a model's inputs, and of all that follows from them."""

import copy
import operator
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from onnxkit._editing.baked import baked_sizes
from onnxkit._editing.refusals import not_among
from onnxkit._editing.shapes import (
    LARGEST_SIZE,
    Symbols,
    carry_over,
    drop_impossible_branches,
    refuse_new_faults,
    sizes_in,
    write_size,
)
from onnxkit._graph import Dataflow, Scope, value_names
from onnxkit._proto import (
    ModelProto,
    ShardingSpecProto,
    TensorShapeProto,
    TypeProto,
    ValueInfoProto,
    require_message,
)
from onnxkit._rewriting import nested_names, require_text
from onnxkit._shapes import (
    UNKNOWN,
    Analysis,
    Dim,
    Shape,
    analyze,
    annotate,
    name_input_sizes,
    read_type,
    reconcile,
    symbol,
    symbols_of,
)
from onnxkit._wire import find_all
from onnxkit._wording import quoted
from onnxkit.errors import EditError, InferenceError

Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


def set_dims(model: ModelProto, sizes: Mapping[str, int]) -> None:
    """Give symbolic dimensions a size, in formulas too, and infer the shapes again.

    A size that some node cannot take is refused.
    """
    require_message(model, ModelProto)
    trial = copy.copy(model)
    name_input_sizes(trial.graph, sizes)
    symbols = Symbols(trial)
    known = symbols.names
    for name in sizes:
        if name not in known:
            raise not_among("The model", "symbolic dimension", name, known)
    numbers = {name: _number(size, name) for name, size in sizes.items()}
    writes = symbols.replace(numbers)
    analysis = _consistent_analysis(trial, model)

    name_input_sizes(model.graph, sizes)
    Symbols(model).write(writes)
    _record(analysis, trial, model)


def set_shapes(model: ModelProto, shapes: Shapes) -> None:
    """Give inputs other shapes, and infer the shapes again.

    A dimension is a number, a name, or None for an unnamed size. A shape that some node cannot take
    is refused. When a size becomes dynamic, a warning names each Reshape that has it baked in.
    """
    require_message(model, ModelProto)
    set_interface_shapes(model, shapes, {})


def set_interface_shapes(model: ModelProto, inputs: Shapes, outputs: Shapes) -> None:
    """`set_shapes`, with shapes for outputs too, which must agree with the inferred ones."""
    change = _ShapeChange(model, inputs)
    stated = _read_shapes(model.graph.output, outputs, "output")
    trial = copy.copy(model)
    change.apply(trial, trust_ranks=change.only_narrows)
    _write_shapes(trial.graph.output, stated)
    analysis = _consistent_analysis(trial, model)
    _require_agreement(analysis, stated)
    if change.frees_a_size:
        for message in baked_sizes(model, trial):
            warnings.warn(message, stacklevel=3)

    # Where inference cannot see, as behind an unknown operator, the old rank is the best that we have.
    change.apply(model, trust_ranks=change.keeps_ranks)
    _record(analysis, trial, model)
    _write_shapes(model.graph.output, stated)


class _ShapeChange:
    """New shapes for some inputs, and what they make untrue of the model's other declarations."""

    def __init__(self, model: ModelProto, shapes: Shapes) -> None:
        old = {entry.name: read_type(entry.type) for entry in model.graph.input}
        self._shapes = _read_shapes(model.graph.input, shapes, "input")
        known = [(dims, new) for name, new in self._shapes.items() if (dims := old[name].dims) is not None]
        self.keeps_ranks = all(len(dims) == len(new) for dims, new in known)
        changes = [pair for dims, new in known for pair in zip(dims, new, strict=False) if pair[0] != pair[1]]
        self.only_narrows = self.keeps_ranks and not any(isinstance(was, int) for was, _ in changes)
        self.frees_a_size = any(isinstance(was, int) and not isinstance(now, int) for was, now in changes)
        self._stale_symbols = {name for was, _ in changes for name in symbols_of(was)}
        self._stale_values = _downstream(model, list(shapes))
        remaining = {dim for name, value in old.items() for dim in self._shapes.get(name, value.dims or ())}
        self._successors = _successors(changes, remaining) if self.keeps_ranks else {}

    def apply(self, model: ModelProto, *, trust_ranks: bool) -> None:
        inputs = list(model.graph.input)
        fixed = set(map(id, inputs))
        stale: list[Any] = [
            entry
            for entry in find_all(model, ValueInfoProto)
            if entry.name in self._stale_values and id(entry) not in fixed
        ]
        stale += [
            spec for spec in find_all(model, ShardingSpecProto) if spec.tensor_name in self._stale_values
        ]
        if not trust_ranks:
            for tensor in (tensor for entry in stale for tensor in _tensor_types(entry)):
                tensor.ClearField("shape")
        self._forget_sizes(model, stale)
        _write_shapes(inputs, self._shapes)

    def _forget_sizes(self, model: ModelProto, entries: list[Any]) -> None:
        symbols = Symbols(model, entries)
        untrue = dict.fromkeys(self._stale_symbols, UNKNOWN) | self._successors
        if not self.only_narrows:
            for size in (size for entry in entries for size in sizes_in(entry, "dim_value")):
                write_size(size, UNKNOWN)
            # The old numbers may have gone into any formula.
            untrue |= {text: UNKNOWN for text, dim in symbols.meanings.items() if dim != symbol(text)}
        symbols.replace(untrue)


def _successors(changes: list[tuple[Dim, Dim]], remaining: set[Dim]) -> dict[str, Dim]:
    """The names that give way to one dimension in all the inputs, and so can be followed as in `set_dims`."""
    successors = dict(changes)
    lost = remaining | {was for was, now in changes if successors[was] != now}
    return {str(was): now for was, now in successors.items() if symbols_of(was) and was not in lost}


def _read_shapes(entries: Iterable[ValueInfoProto], shapes: Shapes, noun: str) -> dict[str, Shape]:
    types = {entry.name: read_type(entry.type) for entry in entries}
    for name, shape in shapes.items():
        if name not in types:
            raise not_among("The model", noun, name, types)
        if types[name].kind not in ("tensor", "sparse_tensor"):
            raise EditError(f"The {noun} {quoted(name)} is {types[name]}, and only a tensor has a shape.")
        if isinstance(shape, str):
            raise EditError(f"The shape of {quoted(name)} must be a list of dimensions, not a string.")
    return {name: tuple(_dimension(size, name) for size in shape) for name, shape in shapes.items()}


def _write_shapes(entries: Iterable[ValueInfoProto], shapes: Mapping[str, Shape]) -> None:
    for entry in entries:
        if entry.name not in shapes:
            continue
        shape, dims = _tensor_types(entry)[0].shape, shapes[entry.name]
        shape.SetInParent()
        # The denotations of the axes stay, unless the rank changes.
        if len(shape.dim) != len(dims):
            shape.dim[:] = [TensorShapeProto.Dimension() for _ in dims]
        for size, dim in zip(shape.dim, dims, strict=True):
            write_size(size, dim)


def _tensor_types(entry: ValueInfoProto) -> list[TypeProto.Tensor | TypeProto.SparseTensor]:
    return [*find_all(entry, TypeProto.Tensor), *find_all(entry, TypeProto.SparseTensor)]


def _downstream(model: ModelProto, inputs: list[str]) -> set[str]:
    """The names whose shapes may depend on those inputs. All of a subgraph or function may."""
    main = Scope(model.graph, model)
    reached, names = main.flow.downstream(inputs)
    holders = [main.node(index).proto for index in main.children if index in reached]
    computed = [training.algorithm for training in model.training_info]
    names.update(*map(nested_names, holders), *map(value_names, model.functions))
    return names.union(*(Dataflow(graph).producer for graph in computed))


def _dimension(size: int | str | None, owner: str) -> Dim:
    if isinstance(size, str):
        require_text(size)
        return symbol(size) if size else UNKNOWN
    return UNKNOWN if size is None else _number(size, owner)


def _number(size: int, owner: str) -> int:
    if not (hasattr(size, "__index__") and 0 <= size <= LARGEST_SIZE):
        raise EditError(
            f"A size for {quoted(owner)} must be a whole number from 0 to 2**63 - 1, not {size!r}."
        )
    return operator.index(size)


def _consistent_analysis(trial: ModelProto, model: ModelProto) -> Analysis:
    analysis = analyze(trial)
    refuse_new_faults(analysis, [model], "The model cannot take those sizes:")
    return analysis


def _require_agreement(analysis: Analysis, stated: Mapping[str, Shape]) -> None:
    for name, dims in stated.items():
        found = analysis.graph[name]
        try:
            reconcile(found, wanted := found._replace(dims=dims), lambda size, _: size)
        except InferenceError:
            raise EditError(f"The output {quoted(name)} is {found}, so it cannot be {wanted}.") from None


def _record(analysis: Analysis, trial: ModelProto, model: ModelProto) -> None:
    if drop_impossible_branches(model, analysis):
        analysis = analyze(model)
    else:
        carry_over(analysis, trial, model)
    annotate(analysis)
