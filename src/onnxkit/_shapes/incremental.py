"""Inference one node at a time, for a graph that is being changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from onnxkit._graph import free_names, subgraphs
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto
from onnxkit._shapes.constants import read_constant, read_sparse
from onnxkit._shapes.engine import Engine, attribute_key
from onnxkit._shapes.options import Options
from onnxkit._shapes.results import TypedScope, Values
from onnxkit._shapes.values import NOTHING, OMITTED, Value
from onnxkit._shapes.visit import Visit

if TYPE_CHECKING:
    from onnxkit._storage import StrPath

Lookup = Callable[[str], Value]


def tensor_value(tensor: TensorProto | SparseTensorProto, model_path: StrPath | None = None) -> Value:
    """The type and, if it is small, the contents of a stored tensor. Weights are never read."""
    return read_sparse(tensor) if isinstance(tensor, SparseTensorProto) else read_constant(tensor, model_path)


class Inference:
    """The symbols and facts of one model. Of its declarations, only the inputs are believed."""

    def __init__(
        self,
        model: ModelProto,
        sizes: Mapping[str, int] | None = None,
        assume: Iterable[str] = (),
        model_path: StrPath | None = None,
    ) -> None:
        options = Options(
            use_declared=False,
            constant_defaults=model.ir_version < CONSTANTS_ARE_INPUTS_BELOW,
            model_path=model_path,
            sizes=sizes or {},
        )
        self._engine = Engine(options, model.functions)
        self.inputs(model.graph)  # Their names are not free for new symbols.

    def inputs(self, graph: GraphProto) -> dict[str, Value]:
        """The main graph's inputs. An initializer that one overrides is not looked at."""
        return {entry.name: self._engine.declarations.read_input(entry.type) for entry in graph.input}

    def node(
        self, node: NodeProto, lookup: Lookup, opsets: Mapping[str, int], *, always_runs: bool = False
    ) -> tuple[Value, ...]:
        """The outputs of a node, which are unknown if it is faulty.

        Say `always_runs` of a node of the main graph, and what it needs in order to run becomes a
        fact. A size that depends on data gets a new symbol each time that the node is inferred.
        """
        engine = self._engine
        imports = engine.imports(opsets)
        inputs = [lookup(name) if name else OMITTED for name in node.input]
        attributes = tuple(map(attribute_key, node.attribute))
        key = (node.op_type, node.domain, attributes, len(node.output), *inputs)
        results = imports.memo.get(key)
        if results is None:
            generated = len(engine.symbols.generated)
            visit = self._visit(node, lookup, opsets)
            known = engine.symbols.seen_as_sizes, engine.symbols.naturals
            if not always_runs:
                engine.symbols.seen_as_sizes, engine.symbols.naturals = map(set, known)
            results = visit.outputs(inputs)
            engine.symbols.seen_as_sizes, engine.symbols.naturals = known
            is_small = not any(isinstance(part, int) for part in attributes)
            if visit.reusable and is_small and generated == len(engine.symbols.generated):
                imports.memo[key] = results
        return tuple(results)

    def body_inputs(
        self, node: NodeProto, graph: GraphProto, lookup: Lookup, opsets: Mapping[str, int]
    ) -> list[Value]:
        """What holds of the inputs of one of a node's graphs in every iteration."""
        visit = self._visit(node, lookup, opsets)
        visit.outputs([lookup(name) if name else OMITTED for name in node.input])
        for subgraph in visit.subgraphs.values():
            if subgraph.graph is graph and subgraph.scope is not None and not visit.scope.faults:
                return [subgraph.scope[entry.name] for entry in graph.input]
        return [NOTHING] * len(graph.input)

    def _visit(self, node: NodeProto, lookup: Lookup, opsets: Mapping[str, int]) -> Visit:
        scope = TypedScope(GraphProto(), "graph", Values())
        for graph in subgraphs(node):
            scope.values.update((name, lookup(name)) for name in free_names(graph))
        return Visit(self._engine, scope, self._engine.imports(opsets), node, 0)
