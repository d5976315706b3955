"""The inference of one node: by its rule, its schema, or the local function that it calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from onnxkit._builders import get_attribute_value
from onnxkit._graph import canonical_domain, describe_node
from onnxkit._operators import Schema, find_schema, schema_history
from onnxkit._proto import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
)
from onnxkit._shapes.applying import Application
from onnxkit._shapes.constants import read_constant, read_sparse
from onnxkit._shapes.context import schema_rule
from onnxkit._shapes.faults import BadSignature, Fault, FaultKind, kind_of
from onnxkit._shapes.node import Node
from onnxkit._shapes.registry import find_rule
from onnxkit._shapes.results import TypedScope, Values
from onnxkit._shapes.subgraph import Subgraph
from onnxkit._shapes.type_protos import read_type
from onnxkit._shapes.values import NOTHING, OMITTED, Value
from onnxkit._wording import counted, quoted
from onnxkit.errors import InferenceError

if TYPE_CHECKING:
    from onnxkit._shapes.engine import Engine, Imports


class Visit:
    """The work on one node that the memo could not answer."""

    def __init__(
        self, engine: Engine, scope: TypedScope, imports: Imports, node: NodeProto, index: int
    ) -> None:
        self.engine, self.scope, self.imports, self.node, self.index = engine, scope, imports, node, index
        self.path = f"{scope.path}.node[{index}]"
        self.reusable = True
        self.is_open = False  # An attribute refers to one of a call, and there is no call.
        self.attributes: dict[str, AttributeProto] = {}
        self.subgraphs: dict[str, Subgraph] = {}
        for position, attribute in enumerate(node.attribute):
            self._add_attribute(position, attribute)

    def _add_attribute(self, position: int, attribute: AttributeProto) -> None:
        name = attribute.name
        if attribute.ref_attr_name:
            self.reusable = False
            self.is_open |= self.scope.attributes is None
            passed = (self.scope.attributes or {}).get(attribute.ref_attr_name)
            if passed is None:
                return
            attribute = passed
        self.attributes[name] = attribute
        if attribute.HasField("g"):
            self._add_subgraph(name, attribute.g, f"attribute[{position}].g")
        for item, graph in enumerate(attribute.graphs):
            self._add_subgraph(f"{name}[{item}]", graph, f"attribute[{position}].graphs[{item}]")

    def _add_subgraph(self, name: str, graph: GraphProto, place: str) -> None:
        def infer(inputs: Sequence[Value], carried: bool) -> TypedScope:
            inner = TypedScope(
                graph, f"{self.path}.{place}", Values(self.scope.values), self.scope.attributes
            )
            if self.engine.is_too_deep:
                inner.outputs = [NOTHING] * len(graph.output)
                return inner
            return self.engine.infer_graph(inner, graph, self.imports, inputs, carried=carried)

        self.reusable = False
        self.subgraphs[name] = Subgraph(graph, self.engine.depth, self.engine.symbols, infer)

    def outputs(self, inputs: Sequence[Value], schema: Schema | None = None) -> list[Value]:
        try:
            results = [] if self.is_open else self._infer(inputs, schema)
        except InferenceError as error:
            self._report(kind_of(error), str(error))
            results = []
        return self.finish(results)

    def finish(self, results: list[Value]) -> list[Value]:
        """Infer the subgraphs that no rule ran, and give each output of the node a value."""
        for name, subgraph in self.subgraphs.items():
            if subgraph.scope is None:
                subgraph.run()
            if subgraph.scope is not None:
                self.scope.subgraphs.setdefault(self.index, {})[name] = subgraph.scope
        count = len(self.node.output)
        return results[:count] + [NOTHING] * (count - len(results))

    def _infer(self, inputs: Sequence[Value], schema: Schema | None) -> list[Value]:
        op_type, domain = self.node.op_type, canonical_domain(self.node.domain)
        version = self.imports.versions.get(domain)
        if version is None:
            self._report("import", f"is of the domain {quoted(domain or 'ai.onnx')}, which is not imported")
            return []
        schema = schema or find_schema(op_type, version, domain)
        rule = find_rule(op_type, version, domain)
        if schema is None and schema_history(op_type, domain):
            rule = None  # The operator is newer than the opset.
        if rule is None and schema is not None:
            rule = schema_rule(schema, self.attributes, self.subgraphs)
        if rule is None and (callee := self.engine.find_function(self.node)):
            return self._call(*callee, inputs)
        if rule is None and schema is None:
            self.reusable = False  # Another overload may be a function.
            return []
        context = Node(op_type, version, len(self.node.output), self.engine.symbols)
        application = Application(context, rule, schema, self.attributes, self._decode)
        given = [None if value is OMITTED else value for value in inputs]
        results = application.outputs(given, check_types=self.engine.options.check_types)
        for complaint in context.tolerated:
            self._report("tolerated", complaint)
        return results

    def _call(self, position: int, function: FunctionProto, inputs: Sequence[Value]) -> list[Value]:
        self.reusable = False
        if len(self.node.output) > len(function.output):
            raise BadSignature(
                f"takes {counted(len(self.node.output), 'output')} from a function of {len(function.output)}"
            )
        body = self.engine.call(function, f"functions[{position}]", self.imports, inputs, self.attributes)
        if body is None:
            return []
        self.scope.calls[self.index] = body
        return body.outputs

    def _decode(self, name: str) -> Any:
        """An attribute's value as rules take it."""
        if name in self.subgraphs:
            return self.subgraphs[name]
        value = get_attribute_value(self.attributes[name])
        if not isinstance(value, list):
            return self._decode_item(value)
        return tuple(
            value if not value or isinstance(value[0], int | float) else map(self._decode_item, value)
        )

    def _decode_item(self, item: Any) -> Any:
        match item:
            case bytes():
                return item.decode(errors="replace")
            case TensorProto():
                return read_constant(item, self.engine.options.model_path)
            case SparseTensorProto():
                return read_sparse(item)
            case TypeProto():
                return read_type(item)
        return item

    def _report(self, kind: FaultKind, complaint: str) -> None:
        self.reusable = False
        self.scope.faults.append(Fault(self.path, kind, f"{describe_node(self.node)} {complaint}"))
