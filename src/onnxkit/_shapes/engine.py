"""Walks the nodes of every scope in order, and gives each its operator's rule or its function's body."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import setitem
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from onnxkit import _graph
from onnxkit._graph import FunctionKey, Place, attribute_value, canonical_domain, function_key, opset_versions
from onnxkit._operators import Schema, find_schema, runtime_schema, schema_history
from onnxkit._proto import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    Message,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
)
from onnxkit._shapes._loops import walk
from onnxkit._shapes.calls import Call, Inputs, Results
from onnxkit._shapes.context import schema_rule
from onnxkit._shapes.declarations import Boundary, Declarations
from onnxkit._shapes.facts import Facts
from onnxkit._shapes.faults import BadSignature, FaultKind, PlacedFault, RecursiveCall, kind_of
from onnxkit._shapes.node import Node, Subgraph, Symbols
from onnxkit._shapes.protos import read_type, tensor_value
from onnxkit._shapes.registry import find_rule
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import NOTHING, OMITTED, Value
from onnxkit._wire import find_all, rows
from onnxkit._wording import counted, quoted
from onnxkit.errors import InferenceError

if TYPE_CHECKING:
    from onnxkit._storage import StrPath

# Beyond these, outputs stay unknown: a few functions that each call the next twice never end.
_MAX_DEPTH = 80
_MAX_NODES_IN_CALLS = 1_000_000
_NODES_PER_CALL = 30  # what a call itself costs
_MAX_ATTRIBUTE_KEY = 1024

_FIELDS = ("op_type", "domain", "attribute", "input", "output")
_Rows: TypeAlias = Iterable[tuple[int, tuple[Any, ...]]]


class Steps(NamedTuple):
    """What the compiled walk over one scope's nodes works with."""

    calls: dict[Hashable, Call]
    """By operator, domain, version, attributes and number of outputs."""
    opsets: Mapping[str, int]
    prepare: Callable[[int, Hashable, Inputs], Call | Results | None]
    """For a node that has no call yet, is skipped or has an unknown input: its call, or its outputs."""
    skipped: Container[int | None]
    generated: list[str]
    memoize: Callable[[dict[Inputs, Results], Inputs, Results], None]
    report: Callable[[int, Call], None]
    stated: dict[str, list[Value]]
    meet: Callable[[int, str, Value], Value]
    """Applied to the outputs whose names are `stated`."""


class Engine:
    """One run of inference, with the memos that make it fast. See `analyze` for the arguments."""

    def __init__(
        self,
        model: ModelProto,
        declarations: Declarations,
        facts: Facts,
        *,
        check_types: bool = True,
        model_path: StrPath | None = None,
        skip: Collection[Place] = (),
    ) -> None:
        self.declarations = declarations
        self.facts = facts
        self.symbols = Symbols(declarations.input_symbols, facts)
        self.schemas: dict[tuple[str, str], Schema] = {}
        """By domain and operator, those to use in the place of the registered ones."""
        self._check_types = check_types
        self._model_path = model_path
        self._skipped: dict[int, dict[str, set[int | None]]] = {}
        for place in skip:
            if place.scope:
                by_field = self._skipped.setdefault(id(place.scope.body), {})
                by_field.setdefault(place.field, set()).add(place.index)
        self._open_functions: list[FunctionKey] = []
        self._nodes_in_calls = 0
        self._depth = 0
        self._model = model
        self._imports = opset_versions(model)
        self._functions = {function_key(item): (index, item) for index, item in enumerate(model.functions)}
        self._function_names = {key[:2] for key in self._functions}
        self.forget_calls()

    def forget_calls(self) -> None:
        """Forget what was concluded from the bodies of local functions."""
        self._bodies: dict[Hashable, TypedScope] = {}
        self._calls: dict[Hashable, Call] = {}

    # Scopes

    def infer_graph(self, scope: TypedScope, inputs: Sequence[Value], carried: bool = False) -> None:
        """Fill a graph's scope. Inputs `carried` round a loop may outgrow their declared shapes."""
        scope.reset()
        if self._depth >= _MAX_DEPTH:
            scope.results = [NOTHING] * len(scope.body.output)
            return
        boundary = self._boundary(scope)
        boundary.bind_initializers(self._model_path)
        boundary.bind_inputs(inputs, carried)
        boundary.read_declarations(carried)
        self.infer_nodes(scope, boundary)
        boundary.collect_outputs()

    def infer_function(
        self,
        function: FunctionProto,
        step: str,
        inputs: Sequence[Value],
        given: Mapping[str, AttributeProto],
    ) -> TypedScope | None:
        """Infer a function's body for one call. None when that is past the limits."""
        identity = function_key(function)
        if identity in self._open_functions:
            raise RecursiveCall("calls a function from within itself")
        if len(inputs) > len(function.input):
            raise BadSignature(
                f"passes {counted(len(inputs), 'input')} to a function of {len(function.input)}"
            )
        key = (identity, *inputs, *given, *map(_attribute_key, given.values()))
        if key in self._bodies:
            return self._bodies[key]
        self._nodes_in_calls += len(function.node) + _NODES_PER_CALL
        if self._depth >= _MAX_DEPTH or self._nodes_in_calls > _MAX_NODES_IN_CALLS:
            return None

        arguments = {attribute.name: attribute for attribute in function.attribute_proto} | dict(given)
        scope = TypedScope(function, self._model, None, step, arguments)
        # The model's imports stand in for missing ones. Copying all would be quadratic in the functions.
        used = {"", *(canonical_domain(node.domain) for node in find_all(function, NodeProto, "domain"))}
        inherited = {domain: self._imports[domain] for domain in used if domain in self._imports}
        scope.opsets = inherited | opset_versions(function)
        scope.values.update(dict.fromkeys(function.input, OMITTED))
        scope.values.update(zip(function.input, inputs, strict=False))
        generated = len(self.symbols.generated)
        self._open_functions.append(identity)
        self.infer_nodes(scope)
        self._open_functions.pop()
        scope.results = [NOTHING if scope[name] is OMITTED else scope[name] for name in function.output]
        if generated == len(self.symbols.generated):
            self.facts.memoize(self._bodies, key, scope)
        return scope

    def _boundary(self, scope: TypedScope) -> Boundary:
        return Boundary(scope, self.declarations, self._skipped.get(id(scope.body), {}))

    # Nodes

    def infer_nodes(self, scope: TypedScope, boundary: Boundary | None = None) -> None:
        """Infer the nodes of a scope that has the values from which they start."""
        boundary = boundary or self._boundary(scope)
        scope.values[""] = OMITTED
        self._depth += 1
        stop = self._walk(scope, boundary, enumerate(rows(scope.body.node, *_FIELDS)), in_order=False)
        if stop is not None:
            nodes = list(rows(scope.body.node, *_FIELDS))
            rest = ((index, nodes[index]) for index in scope.inferred_order if index >= stop)
            self._walk(scope, boundary, rest, in_order=True)
        self._depth -= 1
        del scope.values[""]
        boundary.report_conflicts()

    def recall(self, graph: GraphProto, opsets: Mapping[str, int], inputs: Inputs) -> Results | None:
        """The outputs of a graph's only node, if they are in the memo."""
        [(op_type, domain, attributes, _, outputs)] = rows(graph.node, *_FIELDS)
        call = self._calls.get((op_type, domain, opsets.get(domain), attributes, len(outputs)))
        return call.memo.get(inputs) if call else None

    def _walk(self, scope: TypedScope, boundary: Boundary, nodes: _Rows, *, in_order: bool) -> int | None:
        """Infer some nodes. Unless they are known to be in order, stop at one that may come too early."""
        skipped = boundary.skipped("node")

        def prepare(index: int, key: Hashable, inputs: Inputs) -> Call | Results | None:
            if not in_order and (NOTHING in inputs or index in scope.children) and not scope.flow.is_sorted:
                return None
            if index in skipped:
                return self._visit(scope, scope.node(index), None)
            if key not in self._calls:
                if not self._is_plain(node := scope.node(index)):
                    return self._visit(scope, node, inputs)
                self._calls[key] = self._new_call(node, {})
            return self._calls[key]

        steps = Steps(
            self._calls,
            scope.opsets,
            prepare,
            skipped,
            self.symbols.generated,
            self.facts.memoize if self.facts.is_supposing else setitem,
            partial(_report_all, scope),
            boundary.stated,
            boundary.meet,
        )
        return walk(nodes, scope.values, steps)

    def _is_plain(self, node: _graph.Node) -> bool:
        """Whether a node's outputs follow from its inputs, wherever it stands."""
        return (
            node.domain in node.scope.opsets
            and (node.domain, node.op_type) not in self._function_names
            and node.index not in node.scope.children
            and not any(attribute.ref_attr_name for attribute in node.proto.attribute)
        )

    def _visit(self, scope: TypedScope, node: _graph.Node, inputs: Inputs | None) -> Results:
        """A node with subgraphs or references, a call of a function, or one to skip, without `inputs`."""
        subgraphs = self._subgraphs(scope, node)
        results: Sequence[Value] = ()
        is_open = any(attribute.ref_attr_name for attribute in node.attributes.values())
        if inputs is None or is_open:
            pass
        elif node.domain not in scope.opsets:
            domain = quoted(node.domain or "ai.onnx")
            _report(scope, node.index, "import", f"is of the domain {domain}, which is not imported")
        elif node.callee in self._functions and not self._outranks_functions(node):
            results = self._call_function(scope, node, inputs)
        else:
            call = self._new_call(node, subgraphs)
            results = call.infer(inputs)
            _report_all(scope, node.index, call)
        for subgraph in subgraphs.values():
            if not subgraph.has_run:
                subgraph.run()
        return (*results, *[NOTHING] * len(node.outputs))[: len(node.outputs)]

    def _subgraphs(self, scope: TypedScope, node: _graph.Node) -> dict[str, Subgraph]:
        held = scope.held_by(node)
        if held:
            scope.children[node.index] = held
        return {
            name: Subgraph(inner, self._depth, self.symbols, self.infer_graph) for name, inner in held.items()
        }

    def _outranks_functions(self, node: _graph.Node) -> bool:
        """A standard operator does, and so does a user's rule. One of onnxruntime's own does not."""
        operator = node.op_type, node.opset, node.domain
        has_rule = find_rule(*operator) and not schema_history(node.op_type, node.domain)
        schema = find_schema(*operator)
        if schema is None:
            return bool(has_rule and not runtime_schema(*operator))
        return bool(find_rule(*operator) or schema.inference_function)

    def _call_function(self, scope: TypedScope, node: _graph.Node, inputs: Inputs) -> Sequence[Value]:
        position, function = self._functions[node.callee]
        try:
            if len(node.outputs) > len(function.output):
                taken = counted(len(node.outputs), "output")
                raise BadSignature(f"takes {taken} from a function of {len(function.output)}")
            body = self.infer_function(function, f"functions[{position}]", inputs, node.attributes)
        except InferenceError as error:
            _report(scope, node.index, kind_of(error), str(error))
            return ()
        if body is None:
            return ()
        scope.calls[node.index] = body
        return body.results

    def _new_call(self, node: _graph.Node, subgraphs: Mapping[str, Subgraph]) -> Call:
        operator, attributes = (node.op_type, node.opset, node.domain), node.attributes
        strict = self.schemas.get((node.domain, node.op_type)) or find_schema(*operator)
        schema = strict or runtime_schema(*operator)
        rule = find_rule(*operator)
        if schema is None and schema_history(node.op_type, node.domain):
            rule = None  # The operator is newer than the opset.
        if rule is None and schema is not None:
            rule = schema_rule(schema, attributes, subgraphs)
        model_path = self._model_path
        return Call(
            Node(node.op_type, node.opset, len(node.outputs), self.symbols),
            rule,
            schema,
            attributes,
            lambda name: subgraphs.get(name) or _decoded(attribute_value(attributes[name]), model_path),
            is_strict=strict is not None,
            check_types=self._check_types,
        )


def _report(scope: TypedScope, index: int, kind: FaultKind, complaint: str) -> None:
    scope.faults.append(PlacedFault(scope.place("node", index), kind, f"{scope.node(index)} {complaint}"))


def _report_all(scope: TypedScope, index: int, call: Call) -> None:
    while call.faults:
        _report(scope, index, *call.faults.pop(0))


def _decoded(value: Any, model_path: StrPath | None) -> Any:
    """An attribute's value as rules take it."""
    match value:
        case TensorProto() | SparseTensorProto():
            return tensor_value(value, model_path)
        case TypeProto():
            return read_type(value)
        case tuple([Message(), *_]):
            return tuple(_decoded(item, model_path) for item in value)
    return value


def _attribute_key(attribute: AttributeProto) -> Hashable:
    # The scope of the call keeps a large attribute alive, so its id stays its own.
    return attribute.SerializeToString() if attribute.ByteSize() <= _MAX_ATTRIBUTE_KEY else id(attribute)
