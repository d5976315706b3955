"""The cost of a model, in all and by module."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from onnxkit._graph import ModulePath, lineage, module_name, module_tree, node_modules
from onnxkit._reports.cost.counting import MacCounter, MemoryMeter, ScopeMacs, Uncounted, is_free
from onnxkit._reports.quantization import Traced
from onnxkit._reports.subject import Opened, Source, open_source
from onnxkit._reports.summary import Port, port_of
from onnxkit._shapes import (
    UNKNOWN,
    Dim,
    PlacedFault,
    TypedScope,
    Value,
    compact_text,
    input_symbols,
    is_long,
    read_type,
    require_symbols,
    substitute,
    suggest_assumptions,
    symbols_of,
    total,
)
from onnxkit._storage import unmaps_files, warn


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
    inferred_outputs: tuple[Port, ...]
    """The outputs at the given sizes. What the file declares only fills the gaps."""
    suggested_assumptions: tuple[str, ...]
    """Those that would shorten a long formula of the cost or of an output."""


@unmaps_files
def cost(
    model: Source,
    dims: Mapping[str, int] | None = None,
    *,
    by_module: bool = False,
    assume: Iterable[str] = (),
) -> Cost:
    """Count the multiply-accumulates and the activation memory of a model. No weights are read.

    Args:
        model: A model or its file.
        dims: Sizes for the symbols of the inputs, and for any other that the formula has.
        by_module: Also split parameters and cost by name scope.
        assume: Facts about the symbols, such as `past + seq <= 1024`, that shorten the formulas.
    """
    return cost_of(open_source(model, assume=assume), dims or {}, by_module=by_module)


def cost_of(opened: Opened, dims: Mapping[str, int], *, by_module: bool) -> Cost:
    run = SizedRun(opened, dims)
    if fault := run.first_misfit():
        warn(f"The model cannot run at these sizes, so the figures are void: {fault}")
    uncounted = run.sized_macs.all_uncounted()
    meter = MemoryMeter(run.dims)
    peak = meter.peak(run.sized) if run.inputs_have_sizes() else None
    in_formula = sorted(symbols_of(run.sized_macs.total))
    outputs = {name: run.output(name) for name in run.sized.outputs}
    formulas = [run.sized_macs.total, *(dim for value in outputs.values() for dim in value.dims or ())]
    long = list(filter(is_long, formulas))
    return Cost(
        macs=_number(run.sized_macs.total, len(uncounted)),
        macs_formula=_formula(run.symbolic_macs.total, len(run.symbolic_macs.uncounted), len(uncounted)),
        uncounted=tuple(uncounted),
        peak_activation_bytes=peak,
        unsized=tuple(meter.unsized),
        free_symbols=tuple(dict.fromkeys(run.open_symbols + in_formula)),
        modules=_modules(run) if by_module else (),
        inferred_outputs=tuple(port_of(name, value) for name, value in outputs.items()),
        suggested_assumptions=tuple(suggest_assumptions(opened.analysis, long)) if long else (),
    )


class SizedRun:
    """The analyses of one model: with its symbols, and with the sizes that were given."""

    def __init__(self, opened: Opened, dims: Mapping[str, int]) -> None:
        self.opened = opened
        self.dims = dims
        self.symbols = input_symbols(opened.model.graph)
        self._only_inputs_sized = dims.keys() <= set(self.symbols)
        self._multiplies = not all(is_free(*operator) for operator in opened.operators)
        inferred = set() if self._only_inputs_sized else self._inferred_symbols()
        require_symbols(dims, [*self.symbols, *sorted(inferred)])

    @property
    def symbolic(self) -> TypedScope:
        return self.opened.analysis.graph

    @cached_property
    def sized(self) -> TypedScope:
        """Numbers may settle what symbols leave open, but may also renumber the symbols that it makes."""
        if not (self.dims and self._only_inputs_sized):
            return self.symbolic
        sized = self.opened.analyze(self.dims).graph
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

    @cached_property
    def open_symbols(self) -> list[str]:
        """Those of the inputs that have no size, and that no assumption ties to the others."""
        used = {name for entry in self.sized.inputs for name in _symbols_in(self.sized[entry])}
        return [name for name in self.symbols if name in used and name not in self.dims]

    def first_misfit(self) -> PlacedFault | None:
        """A fault that the sizes bring about in a node which always runs."""
        old = {fault.path for fault in self.symbolic.faults}
        return next((new for new in self.sized.faults if new.kind == "shape" and new.path not in old), None)

    def inputs_have_sizes(self) -> bool:
        graph = self.sized
        fed = (graph[name] for name in graph.inputs if name not in graph.initializers)
        return not self.open_symbols and all(value.is_complete for value in fed)

    def output(self, name: str) -> Value:
        graph = self.sized
        value, declared = graph[name], read_type(self.opened.model.graph.output[graph.outputs[name]].type)
        if value.dims is None:
            return declared if value.kind in ("unknown", "tensor") and declared.kind != "unknown" else value
        stated = declared.dims if declared.dims and len(declared.dims) == len(value.dims) else value.dims
        dims = (other if dim is UNKNOWN else dim for dim, other in zip(value.dims, stated, strict=True))
        return value._replace(dims=tuple(substitute(dim, self.dims) for dim in dims))

    def _inferred_symbols(self) -> set[str]:
        values = {value for scope in self.symbolic.walk() for value in scope.values.values()}
        dims = [*(dim for value in values for dim in value.dims or ()), *self.symbolic_macs.nodes.values()]
        return {name for dim in dims for name in symbols_of(dim)}


def _symbols_in(value: Value) -> set[str]:
    own = {name for dim in value.dims or () for name in symbols_of(dim)}
    return own if value.element is None else own | _symbols_in(value.element)


def _number(macs: Dim, uncounted: int) -> int | None:
    return macs if isinstance(macs, int) and (macs or not uncounted) else None


def _formula(macs: Dim, uncounted: int, reported: int) -> str | None:
    """None also when the formula lacks nodes that the number has, and the report does not list."""
    if macs is UNKNOWN or uncounted > reported or (uncounted and macs == 0):
        return None
    return compact_text(macs)


def _modules(run: SizedRun) -> tuple[ModuleCost, ...]:
    graph = run.sized
    module_of = node_modules(graph)
    counts = Counter(module_of)
    for index, held in graph.children.items():
        inner = (scope for top in held.values() for scope in top.walk(calls=False))
        counts[module_of[index]] += sum(len(scope.body.node) for scope in inner)
    nodes: Counter[ModulePath] = Counter()
    for path, count in counts.items():
        nodes.update(dict.fromkeys(lineage(path), count))

    def add_up(figures: Mapping[int, Dim]) -> defaultdict[ModulePath, list[Dim]]:
        parts: defaultdict[ModulePath, list[Dim]] = defaultdict(list)
        for index, figure in figures.items():
            for path in lineage(module_of[index]):
                parts[path].append(figure)
        return parts

    parameters: Counter[ModulePath] = Counter()
    for reader, count in Traced.for_weighing(run.opened).parameters(graph).items():
        parameters.update(dict.fromkeys(lineage(() if reader is None else module_of[reader]), count))
    sized, symbolic = add_up(run.sized_macs.nodes), add_up(run.symbolic_macs.nodes)
    gaps = add_up(dict.fromkeys(run.sized_macs.uncounted, 1))
    formula_gaps = add_up(dict.fromkeys(run.symbolic_macs.uncounted, 1))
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
        for path in module_tree(counts)
    )
