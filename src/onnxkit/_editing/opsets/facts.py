"""What inference knows of each value, in every body of a model."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from onnxkit._graph import Body, all_bodies, bound_names, free_names, input_names
from onnxkit._proto import GraphProto, ModelProto, ValueInfoProto
from onnxkit._shapes import NOTHING, TypedScope, Value, analyze, join, to_type_proto
from onnxkit._shapes.constants import stored_type


class Facts:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._bodies = all_bodies(model)  # A message keeps its id only while it is held.
        self._scopes: dict[int, list[TypedScope]] = defaultdict(list)
        if not model.training_info:
            for scope in analyze(model, check_types=False).graph.walk():
                self._scopes[id(scope.body)].append(scope)
            return
        main = self._analyze_trained(model.graph, {})
        for training in model.training_info:
            for graph in (training.initialization, training.algorithm):
                self._analyze_trained(graph, {name: main[name] for name in free_names(graph)})

    def each(self, body: Body, name: str) -> list[Value]:
        """A value as each call of its function sees it. Outside functions there is one."""
        return [scope[name] for scope in self._scopes[id(body)]]

    def value(self, body: Body, name: str) -> Value:
        """What holds of a value in every call."""
        return _common(self.each(body, name))

    def _analyze_trained(self, graph: GraphProto, outer: dict[str, Value]) -> TypedScope:
        """Analyze a copy in which what training sets, and what comes from the main graph, are inputs."""
        model = self._model
        copy = ModelProto(
            ir_version=model.ir_version,
            opset_import=model.opset_import,
            graph=graph,
            functions=model.functions,
        )
        trained = set(bound_names(model)).difference(input_names(graph))
        stored = {item.name: stored_type(item.data_type, tuple(item.dims)) for item in graph.initializer}
        variables = outer | {name: value for name, value in stored.items() if name in trained}
        copy.graph.input.extend(
            ValueInfoProto(name=name, type=to_type_proto(value)) for name, value in variables.items()
        )
        copies = _bodies_of([copy.graph, *copy.functions])
        originals = dict(zip(map(id, copies), _bodies_of([graph, *model.functions]), strict=True))
        top = analyze(copy, check_types=False).graph
        for scope in top.walk():
            self._scopes[id(originals[id(scope.body)])].append(scope)
        return top


def _bodies_of(roots: Iterable[Body]) -> list[Body]:
    return [body for root in roots for body in all_bodies(root)]


def _common(values: list[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    if not values or any(value.kind != "tensor" for value in values):
        return NOTHING
    joined = reduce(join, values)
    is_one_type = all(value.dtype == joined.dtype for value in values)
    return joined if is_one_type else Value(dims=joined.dims)
