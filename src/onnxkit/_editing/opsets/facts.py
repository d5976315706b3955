"""What is proved of a model's values and attribute references, over all calls of its functions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from typing import TypeAlias

from onnxkit._graph import (
    Body,
    FunctionKey,
    Node,
    Scope,
    all_bodies,
    bound_names,
    canonical_domain,
    free_names,
    function_key,
    input_names,
    local_functions,
    scopes,
)
from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, ModelProto, ValueInfoProto
from onnxkit._shapes import NOTHING, TypedScope, Value, analyze, join, tensor_value, to_type_proto
from onnxkit._wire import rows

_CALL_FIELDS = "domain", "op_type", "overload", "input"

Slot: TypeAlias = tuple[FunctionKey, str]
"""An attribute of a function."""


class Facts:
    """Each part waits until a node asks for it, and most never do. The model must not change."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._resolved: dict[Slot, list[AttributeProto | None]] = {}
        self.new_symbols: set[str] = set()
        """The names that inference has given to sizes that depend on data."""

    @cached_property
    def functions(self) -> dict[FunctionKey, FunctionProto]:
        return local_functions(self._model)

    @cached_property
    def _calls(self) -> dict[FunctionKey, list[Node]]:
        calls = defaultdict(list)
        for scope in scopes(self._model) if self.functions else ():
            for node in scope.nodes():
                if node.callee in self.functions:
                    calls[node.callee].append(node)
        return calls

    @cached_property
    def omits_inputs(self) -> bool:
        """Whether any call leaves out an input of its function."""
        counts = {key: len(function.input) for key, function in self.functions.items()}
        calls = (row for body in all_bodies(self._model) for row in rows(body.node, *_CALL_FIELDS))
        return any(
            sum(map(bool, inputs)) < counts.get((canonical_domain(domain), name, overload), 0)
            for domain, name, overload, inputs in calls
        )

    # Values

    def each(self, scope: Scope, name: str) -> list[Value]:
        """A value as each call of its function sees it. Outside functions there is one."""
        if seen := self._typed.get(id(scope.body)):
            return [typed[name] for typed in seen]
        stored = scope.constant(name)
        return [] if stored is None else [tensor_value(stored)]

    def value(self, scope: Scope, name: str) -> Value:
        """What holds of a value in every call."""
        return _common(self.each(scope, name))

    @cached_property
    def _typed(self) -> dict[int, list[TypedScope]]:
        """By the `id` of a body, which stays its own as long as `_bodies` holds it."""
        model = self._model
        typed: dict[int, list[TypedScope]] = defaultdict(list)
        self._bodies = all_bodies(model)
        if model.training_info:
            main = self._analyze_trained(model.graph, {}, typed)
            for training in model.training_info:
                for graph in (training.initialization, training.algorithm):
                    self._analyze_trained(graph, {name: main[name] for name in free_names(graph)}, typed)
        else:
            for scope in self._analyze(model).walk():
                typed[id(scope.body)].append(scope)
        for key in self._partly_seen(typed):
            for body in all_bodies(self.functions[key]):
                typed.pop(id(body), None)
        return typed

    def _analyze(self, model: ModelProto) -> TypedScope:
        analysis = analyze(model, use_declared=False, check_types=False)
        self.new_symbols |= analysis.new_symbols
        return analysis.graph

    def _analyze_trained(
        self, graph: GraphProto, outer: dict[str, Value], typed: dict[int, list[TypedScope]]
    ) -> TypedScope:
        """Analyze a copy in which what training sets, and what comes from the main graph, are inputs."""
        model = self._model
        copy = ModelProto(
            ir_version=model.ir_version,
            opset_import=model.opset_import,
            graph=graph,
            functions=model.functions,
        )
        trained = set(bound_names(model)).difference(input_names(graph))
        variables = outer | {
            item.name: Value(item.data_type, tuple(item.dims))
            for item in graph.initializer
            if item.name in trained
        }
        copy.graph.input.extend(
            ValueInfoProto(name=name, type=to_type_proto(value)) for name, value in variables.items()
        )
        copies = _bodies_of([copy.graph, *copy.functions])
        originals = dict(zip(map(id, copies), _bodies_of([graph, *model.functions]), strict=True))
        top = self._analyze(copy)
        for scope in top.walk():
            typed[id(originals[id(scope.body)])].append(scope)
        return top

    def _partly_seen(self, typed: dict[int, list[TypedScope]]) -> set[FunctionKey]:
        """The functions with a call that inference did not follow, of which the others prove nothing."""
        callees, pending = defaultdict(list), []
        for key, calls in self._calls.items():
            for call in calls:
                callees[id(call.scope.top.body)].append(key)
                seen = typed.get(id(call.scope.body), ())
                is_followed = seen and all(call.index in scope.calls for scope in seen)
                if not is_followed and id(call.scope.top.body) in typed:
                    pending.append(key)
        found = set()
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                pending += callees[id(self.functions[key])]
        return found

    # References

    def resolve(self, function: FunctionProto, name: str) -> list[AttributeProto | None]:
        """Each value that the function's attribute takes, with None for being left out."""
        wanted = function_key(function), name
        pending, entered = [wanted], set()
        while wanted not in self._resolved:  # Callers come first, without recursion: calls may nest deeply.
            slot = pending[-1]
            if slot in self._resolved:
                pending.pop()
            elif slot in entered:
                self._resolved[slot] = self._values_of(slot)
            else:
                entered.add(slot)
                pending += [
                    item for item in self._passed_to(slot) if isinstance(item, tuple) and item not in entered
                ]
        return self._resolved[wanted]

    def _passed_to(self, slot: Slot) -> Iterator[AttributeProto | Slot | None]:
        """What each call gives: an attribute, one of the calling function's, or nothing."""
        key, name = slot
        for call in self._calls[key]:
            given, caller = call.attributes.get(name), call.scope.function
            yield (
                (function_key(caller), given.ref_attr_name)
                if given and given.ref_attr_name and caller
                else given
            )

    def _values_of(self, slot: Slot) -> list[AttributeProto | None]:
        key, name = slot
        default = next((item for item in self.functions[key].attribute_proto if item.name == name), None)
        found: list[AttributeProto | None] = [default] if default and not self._calls[key] else []
        for passed in self._passed_to(slot):
            items = self._resolved.get(passed, []) if isinstance(passed, tuple) else [passed]
            found += [item or default for item in items]
        return list({item and item.SerializeToString(): item for item in found}.values())


def _common(values: list[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    if not values or any(value.kind != "tensor" for value in values):
        return NOTHING
    joined = reduce(join, values)
    is_one_type = all(value.dtype == joined.dtype for value in values)
    return joined if is_one_type else Value(dims=joined.dims)


def _bodies_of(roots: Iterable[Body]) -> list[Body]:
    return [body for root in roots for body in all_bodies(root)]
