"""Walks the nodes of every scope in order, and gives each the rule of its operator."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnxkit._graph import FunctionKey, callee_key, function_key, opset_versions
from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, NodeProto
from onnxkit._shapes.boundary import Boundary
from onnxkit._shapes.conflicts import report_conflicts
from onnxkit._shapes.declarations import Conflict, Declarations
from onnxkit._shapes.faults import BadSignature, RecursiveCall
from onnxkit._shapes.node import Symbols
from onnxkit._shapes.options import Options
from onnxkit._shapes.results import TypedScope, Values
from onnxkit._shapes.values import NOTHING, OMITTED, Value
from onnxkit._shapes.visit import Visit
from onnxkit._wire import rows
from onnxkit._wording import counted

# Beyond these, outputs stay unknown: a few functions that each call the next twice never end.
_MAX_DEPTH = 80
_MAX_NODES_IN_CALLS = 1_000_000
_NODES_PER_CALL = 30  # what a call itself costs
_MAX_ATTRIBUTE_KEY = 1024


@dataclass
class Imports:
    """The opset versions in force, and the outputs of the nodes that were met under them."""

    versions: Mapping[str, int]
    memo: dict[tuple[Any, ...], list[Value]] = field(default_factory=dict)


class Engine:
    """One run of inference, with the memos that make it fast."""

    def __init__(self, options: Options, functions: Sequence[FunctionProto] = ()) -> None:
        self.options = options
        self.declarations = Declarations(options.sizes, overrule=options.as_onnx)
        self.symbols = Symbols(self.declarations.input_symbols)
        self._functions = {
            function_key(function): (index, function) for index, function in enumerate(functions)
        }
        self._imports: dict[Hashable, Imports] = {}
        self._calls: dict[Hashable, TypedScope] = {}
        self._open_calls: list[FunctionKey] = []
        self._nodes_in_calls = 0
        self.depth = 0

    def imports(self, versions: Mapping[str, int]) -> Imports:
        return self._imports.setdefault(frozenset(versions.items()), Imports(versions))

    def infer_graph(
        self,
        scope: TypedScope,
        graph: GraphProto,
        imports: Imports,
        inputs: Sequence[Value],
        *,
        carried: bool = False,
    ) -> TypedScope:
        """Fill a graph's scope. Inputs `carried` round a loop may outgrow their declared shapes."""
        boundary = Boundary(scope, graph, self.options, self.declarations)
        boundary.bind_initializers()
        boundary.bind_inputs(inputs, carried)
        self._walk(scope, imports, boundary.read_declarations(carried))
        boundary.collect_outputs()
        return scope

    def _walk(self, scope: TypedScope, imports: Imports, stated: Mapping[str, list[Value]]) -> None:
        values, memo = scope.values, imports.memo
        look_up = values.__getitem__
        # Outputs with new symbols are shared only by nodes that read the very same values.
        memo_by_name: dict[tuple[Any, ...], list[Value]] = {}
        conflicts: dict[int, list[Conflict]] = {}
        skipped = self.options.skipped(scope.path, "node")
        self.depth += 1
        nodes = rows(scope.body.node, "op_type", "domain", "attribute", "input", "output")
        for index, (op_type, domain, attributes, inputs, outputs) in enumerate(nodes):
            values[""] = OMITTED
            key = (op_type, domain, attributes, len(outputs), *map(look_up, inputs))
            results = memo.get(key) or memo_by_name.get((key, inputs))
            if index in skipped:
                results = Visit(self, scope, imports, scope.body.node[index], index).finish([])
            elif results is None:
                generated = len(self.symbols.generated)
                visit = Visit(self, scope, imports, scope.body.node[index], index)
                results = visit.outputs([values[name] for name in inputs])
                if visit.reusable and generated == len(self.symbols.generated):
                    memo[key] = results
                elif visit.reusable:
                    memo_by_name[key, inputs] = results
            for name, value in zip(outputs, results):  # noqa: B905 (the hot loop; the lengths are in the key)
                if name in stated:
                    for declaration in stated[name]:
                        value, conflict = self.declarations.merge(name, value, declaration)
                        if conflict:
                            conflicts.setdefault(index, []).append(conflict)
                            break
                values[name] = value
        values.pop("", None)
        self.depth -= 1
        if conflicts:
            scope.faults += report_conflicts(scope, conflicts, stated)

    def find_function(self, node: NodeProto) -> tuple[int, FunctionProto] | None:
        return self._functions.get(callee_key(node))

    @property
    def is_too_deep(self) -> bool:
        return self.depth >= _MAX_DEPTH

    def call(
        self,
        function: FunctionProto,
        path: str,
        caller: Imports,
        inputs: Sequence[Value],
        given: Mapping[str, AttributeProto],
    ) -> TypedScope | None:
        """Infer a function's body for one call. None when that is past the limits."""
        identity = function_key(function)
        if identity in self._open_calls:
            raise RecursiveCall("calls a function from within itself")
        if len(inputs) > len(function.input):
            raise BadSignature(
                f"passes {counted(len(inputs), 'input')} to a function of {len(function.input)}"
            )
        key = (identity, id(caller), *inputs, *given, *map(attribute_key, given.values()))
        if key in self._calls:
            return self._calls[key]
        self._nodes_in_calls += len(function.node) + _NODES_PER_CALL
        if self.is_too_deep or self._nodes_in_calls > _MAX_NODES_IN_CALLS:
            return None

        attributes = {attribute.name: attribute for attribute in function.attribute_proto} | dict(given)
        scope = TypedScope(function, path, Values(), attributes)
        scope.values.update(dict.fromkeys(function.input, OMITTED))
        scope.values.update(zip(function.input, inputs, strict=False))
        generated = len(self.symbols.generated)
        self._open_calls.append(identity)
        self._walk(scope, self.imports({**caller.versions, **opset_versions(function)}), {})
        self._open_calls.pop()
        scope.outputs = [NOTHING if scope[name] is OMITTED else scope[name] for name in function.output]
        if generated == len(self.symbols.generated):
            self._calls[key] = scope
        return scope


def attribute_key(attribute: AttributeProto) -> Hashable:
    # The scope of the call keeps a large attribute alive, so its id stays its own.
    return attribute.SerializeToString() if attribute.ByteSize() <= _MAX_ATTRIBUTE_KEY else id(attribute)
