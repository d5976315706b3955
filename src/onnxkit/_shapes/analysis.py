"""The two ways into the engine: a whole model at once, and one node at a time while a graph is changed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from onnxkit._graph import Place, captured_names, subgraphs
from onnxkit._proto import GraphProto, ModelProto, NodeProto
from onnxkit._shapes.declarations import Declarations, Disbelieved
from onnxkit._shapes.dims import substitute
from onnxkit._shapes.engine import Engine
from onnxkit._shapes.expr import Dim
from onnxkit._shapes.facts import Facts
from onnxkit._shapes.inputs import Inputs, apply_assumptions, suggest
from onnxkit._shapes.quirks import Overruling
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.values import NOTHING, OMITTED, Value, map_dims

if TYPE_CHECKING:
    from onnxkit._storage import StrPath

_IR_WITHOUT_IMPORTS = (1, 2)

Lookup = Callable[[str], Value]


def analyze(
    model: ModelProto,
    *,
    model_path: StrPath | None = None,
    sizes: Mapping[str, int] | None = None,
    assume: Iterable[str] = (),
    use_declared: bool = True,
    as_onnx: bool = False,
    check_types: bool = True,
    skip: Collection[Place] = (),
) -> Analysis:
    """Infer every value of a model, without changing it. A faulty model gives faults, not an exception.

    Args:
        model: The model.
        model_path: Its file, beside which small constants are read if they were not loaded.
        sizes: Numbers for some of the inputs' symbols.
        assume: Comparisons of those symbols, such as `past + seq <= 1024`. One that is malformed or
            cannot hold raises `InferenceError`.
        use_declared: Whether `value_info`, and the shapes of outputs and of subgraphs' inputs, are
            compared with what is inferred, and fill its gaps. They may be stale, so whatever changes
            what a model computes passes False, and gets only shapes that follow from the inputs.
        as_onnx: Believe what `onnx` believes: an initializer that an input may override, and
            declarations over inferred expressions.
        check_types: Whether a broken type constraint is a fault, which leaves the outputs unknown.
        skip: The nodes, initializers and declarations that are known to be broken. Their values are
            unknown, and they give no fault.
    """
    belief = Overruling if as_onnx else Declarations if use_declared else Disbelieved
    inputs = Inputs(model.graph)
    engine = _engine(
        model, inputs, belief, sizes, assume, check_types=check_types, model_path=model_path, skip=skip
    )
    scope = TypedScope(model.graph, model, step="graph")
    if not scope.opsets and model.ir_version in _IR_WITHOUT_IMPORTS:
        scope.opsets = {"": 1}
    engine.infer_graph(scope, [_sized(value, engine) for value in inputs.values])
    facts = engine.facts
    if any(facts.simplify(dim) != dim for dim in facts.open_sizes):
        scope.map_values(facts.simplify_value)  # By what later nodes have shown.
    return Analysis(
        scope,
        frozenset(inputs.symbols),
        frozenset(inputs.unnamed),
        frozenset(engine.symbols.generated),
        facts,
    )


def suggest_assumptions(analysis: Analysis, dims: Iterable[Dim]) -> list[str]:
    """What a user could assume of the inputs to shorten those of some formulas that are long."""
    return suggest(dims, analysis.facts, analysis.input_symbols)


class Inference:
    """The symbols and facts of one model. It knows only what follows from the model's inputs."""

    def __init__(
        self,
        model: ModelProto,
        sizes: Mapping[str, int] | None = None,
        assume: Iterable[str] = (),
        model_path: StrPath | None = None,
    ) -> None:
        self._engine = _engine(model, Inputs(model.graph), Disbelieved, sizes, assume, model_path=model_path)
        self.facts = self._engine.facts
        self.fault_count = 0
        """Grows with each node that is faulty."""

    def forget_calls(self) -> None:
        """Say that the bodies of the model's local functions have changed."""
        self._engine.forget_calls()

    def inputs(self, graph: GraphProto) -> dict[str, Value]:
        """The main graph's inputs. An initializer that one overrides is not looked at."""
        values = Inputs(graph).values
        return {
            entry.name: _sized(value, self._engine) for entry, value in zip(graph.input, values, strict=True)
        }

    def node(
        self, node: NodeProto, lookup: Lookup, opsets: Mapping[str, int], *, always_runs: bool = False
    ) -> tuple[Value, ...]:
        """The outputs of a node, which are unknown if it is faulty.

        Say `always_runs` of a node of the main graph, and what it needs in order to run becomes a
        fact. A size that depends on data gets a new symbol each time that the node is inferred.
        """
        graph = GraphProto(node=[node])
        inputs = tuple([lookup(name) if name else OMITTED for name in node.input])
        results = self._engine.recall(graph, opsets, inputs)
        if results is None:
            with nullcontext() if always_runs else self.facts.supposing():
                scope = self._inferred(graph, lookup, opsets)
            self.fault_count += any(fault.kind != "tolerated" for fault in scope.faults)
            return tuple(map(scope.__getitem__, node.output))
        return tuple(map(self.facts.simplify_value, results))  # By what was learnt since.

    def body_inputs(
        self, node: NodeProto, graph: GraphProto, lookup: Lookup, opsets: Mapping[str, int]
    ) -> list[Value]:
        """What holds of the inputs of one of a node's graphs in every iteration."""
        with self.facts.supposing():
            scope = self._inferred(GraphProto(node=[node]), lookup, opsets)
        for held, inner in zip(subgraphs(node), scope.children.get(0, {}).values(), strict=True):
            if held is graph and not scope.faults:
                return [inner[entry.name] for entry in graph.input]
        return [NOTHING] * len(graph.input)

    def _inferred(self, graph: GraphProto, lookup: Lookup, opsets: Mapping[str, int]) -> TypedScope:
        scope = TypedScope(graph, step="graph")
        scope.opsets = opsets
        [node] = graph.node
        names = [*node.input, *(captured_names(node) if scope.children else ())]
        scope.values.update((name, lookup(name)) for name in names if name)
        self._engine.infer_nodes(scope)
        return scope


def _engine(
    model: ModelProto,
    inputs: Inputs,
    belief: type[Declarations],
    sizes: Mapping[str, int] | None,
    assume: Iterable[str],
    **options: Any,
) -> Engine:
    facts = Facts()
    defined = apply_assumptions(assume, sizes or {}, list(inputs.symbols), facts)
    inputs.bound_by_memory(facts)
    return Engine(model, belief(frozenset(inputs.symbols), defined), facts, **options)


def _sized(value: Value, engine: Engine) -> Value:
    return map_dims(value, lambda dim: substitute(dim, engine.declarations.sizes))
