"""The cost of a model, in all and by module."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from onnxkit._graph import (
    Dataflow,
    ModulePath,
    Scope,
    all_bodies,
    initializer_names,
    lineage,
    module_name,
    node_modules,
)
from onnxkit._reports.cost.counting import MacCounter, MemoryMeter, ScopeMacs, Uncounted, is_free
from onnxkit._reports.sizes import input_symbols, require_symbols
from onnxkit._reports.sources import Opened, Source, open_source
from onnxkit._reports.stored import node_parameters
from onnxkit._shapes import UNKNOWN, Dim, TypedScope, analyze, compact_text, read_type, symbols_of, total
from onnxkit._wire import rows


@dataclass(frozen=True)
class ModuleCost:
    """A name scope with all that it holds. A shared weight belongs to the first node that reads it."""

    name: str
    """Such as `/encoder/layer.0`. The whole model is `/`."""
    depth: int
    nodes: int
    parameters: int
    macs: int | None
    macs_formula: str | None
    uncounted: int


@dataclass(frozen=True)
class Cost:
    """What one run takes. When `uncounted` or `unsized` lists anything, that figure is a lower bound."""

    macs: int | None
    """Multiply-accumulates. None while a symbol has no size, or if nothing could be counted."""
    macs_formula: str | None
    """The same as a Python expression in the symbols. None if it would be too long, or is unknown."""
    uncounted: tuple[Uncounted, ...]
    peak_activation_bytes: int | None
    """None while a dimension of an input has no size."""
    unsized: tuple[str, ...]
    """The activations that are missing from the peak."""
    free_symbols: tuple[str, ...]
    """The symbols that still need a size. One such as `range__3` depends on the data."""
    modules: tuple[ModuleCost, ...]
    """Each before those that it holds. Empty unless it was asked for."""


def cost(model: Source, dims: Mapping[str, int] | None = None, *, by_module: bool = False) -> Cost:
    """Count the multiply-accumulates and the activation memory of a model. No weights are read.

    Args:
        model: A model or its file.
        dims: Sizes for the symbols of the inputs, and for any other that the formula has.
        by_module: Also split parameters and cost by name scope.
    """
    return cost_of(open_source(model), dims or {}, by_module=by_module)


def cost_of(opened: Opened, dims: Mapping[str, int], *, by_module: bool) -> Cost:
    run = _Run(opened, dims)
    uncounted = run.sized_macs.all_uncounted()
    meter = MemoryMeter(run.dims)
    peak = meter.peak(run.sized) if run.inputs_have_sizes() else None
    in_formula = sorted(symbols_of(run.sized_macs.total))
    return Cost(
        macs=_number(run.sized_macs.total, len(uncounted)),
        macs_formula=_formula(run.symbolic_macs.total, len(run.symbolic_macs.uncounted), len(uncounted)),
        uncounted=tuple(uncounted),
        peak_activation_bytes=peak,
        unsized=tuple(meter.unsized),
        free_symbols=tuple(name for name in dict.fromkeys(run.symbols + in_formula) if name not in run.dims),
        modules=_modules(run) if by_module else (),
    )


class _Run:
    """The analyses of one model, made only if they are needed: a million nodes take seconds."""

    def __init__(self, opened: Opened, dims: Mapping[str, int]) -> None:
        self.model, self.path = opened
        self.dims = dims
        self.symbols = input_symbols(self.model)
        self._only_inputs_sized = dims.keys() <= set(self.symbols)
        inferred = set() if self._only_inputs_sized else self._inferred_symbols()
        require_symbols(dims, [*self.symbols, *sorted(inferred)])

    @cached_property
    def symbolic(self) -> TypedScope:
        return analyze(self.model, model_path=self.path, check_types=False).graph

    @cached_property
    def sized(self) -> TypedScope:
        """Numbers may settle what symbols leave open, but may also renumber the symbols that it makes."""
        if not (self.dims and self._only_inputs_sized):
            return self.symbolic
        sized = analyze(self.model, model_path=self.path, sizes=self.dims, check_types=False).graph
        if self._multiplies and symbols_of(MacCounter().count(sized).total) - set(self.symbols):
            return self.symbolic
        return sized

    @cached_property
    def symbolic_macs(self) -> ScopeMacs:
        return MacCounter().count(self.symbolic) if self._multiplies else ScopeMacs()

    @cached_property
    def sized_macs(self) -> ScopeMacs:
        if not (self.dims and self._multiplies):
            return self.symbolic_macs
        return MacCounter(self.dims).count(self.sized)

    def inputs_have_sizes(self) -> bool:
        graph = self.model.graph
        has_default = set(initializer_names(graph))
        fed = (read_type(entry.type) for entry in graph.input if entry.name not in has_default)
        return self.dims.keys() >= set(self.symbols) and all(value.is_complete for value in fed)

    @cached_property
    def _multiplies(self) -> bool:
        operators = (set(rows(body.node, "op_type", "domain")) for body in all_bodies(self.model))
        return not all(is_free(*operator) for used in operators for operator in used)

    def _inferred_symbols(self) -> set[str]:
        values = {value for scope in self.symbolic.walk() for value in scope.values.values()}
        dims = [*(dim for value in values for dim in value.dims or ()), *self.symbolic_macs.nodes.values()]
        return {name for dim in dims for name in symbols_of(dim)}


def _number(macs: Dim, uncounted: int) -> int | None:
    return macs if isinstance(macs, int) and (macs or not uncounted) else None


def _formula(macs: Dim, uncounted: int, reported: int) -> str | None:
    """None also when the formula lacks nodes that the number has, and the report does not list."""
    if macs is UNKNOWN or uncounted > reported or (uncounted and macs == 0):
        return None
    return compact_text(macs)


def _modules(run: _Run) -> tuple[ModuleCost, ...]:
    graph = run.model.graph
    flow = Dataflow(graph)
    module_of = node_modules(Scope(graph))
    nodes: Counter[ModulePath] = Counter({(): 0})
    for path, count in Counter(module_of).items():
        nodes.update(dict.fromkeys(lineage(path), count))

    def add_up(figures: Mapping[int, Dim]) -> defaultdict[ModulePath, list[Dim]]:
        parts: defaultdict[ModulePath, list[Dim]] = defaultdict(list)
        for index, figure in figures.items():
            for path in lineage(module_of[index]):
                parts[path].append(figure)
        return parts

    parameters: Counter[ModulePath] = Counter()
    for reader, count in node_parameters(graph, flow).items():
        parameters.update(dict.fromkeys(lineage(() if reader is None else module_of[reader]), count))
    sized, symbolic = add_up(run.sized_macs.nodes), add_up(run.symbolic_macs.nodes)
    gaps = add_up(dict.fromkeys(run.sized_macs.uncounted, 1))
    formula_gaps = add_up(dict.fromkeys(run.symbolic_macs.uncounted, 1))
    first_seen = {path: order for order, path in enumerate(nodes)}
    return tuple(
        ModuleCost(
            name=module_name(path),
            depth=len(path),
            nodes=nodes[path],
            parameters=parameters[path],
            macs=_number(total(sized[path]), len(gaps[path])),
            macs_formula=_formula(total(symbolic[path]), len(formula_gaps[path]), len(gaps[path])),
            uncounted=len(gaps[path]),
        )
        for path in sorted(nodes, key=lambda path: [first_seen[outer] for outer in lineage(path)])
    )
