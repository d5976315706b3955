"""onnxruntime, with what it lacks beside the reference: untyped inputs, and Casts to the narrowest floats."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from typing import Any

from onnxkit._editing.opsets.bodies import inline_operators
from onnxkit._graph import input_names, scopes
from onnxkit._proto import GraphProto, ModelProto, TensorProto, TypeProto, ValueInfoProto
from onnxkit._running import Session, for_runtime, type_of
from onnxkit._tensors import DTYPES, ElementType, np, saturate_cast
from onnxkit.errors import RunError


class Runner:
    """Runs one model, and keeps its session for as long as the same is asked of it."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._request: object = None
        self._session: Any = None
        self._last_casts: list[ElementType | None] = []

    def run(self, outputs: Sequence[str], feeds: Mapping[str, Any]) -> list[Any]:
        feeds = {name: np.asarray(value) if np.isscalar(value) else value for name, value in feeds.items()}
        types = {name: type_of(value) for name, value in feeds.items()}
        if self._request != (request := (list(outputs), types)):
            model = _fitted(self._model, outputs, types)
            self._last_casts = [_take_last_cast(model.graph, output) for output in model.graph.output]
            self._session, self._request = _session(model), request
        results = self._session.run(feeds)
        return [
            saturate_cast(results[name], cast.dtype) if cast else results[name]
            for name, cast in zip(outputs, self._last_casts, strict=True)
        ]


def _session(model: ModelProto) -> Session:
    """Where onnxruntime has no kernel for an operator in some type, it may have those of its body."""
    try:
        return Session(model)
    except RunError:
        inline_operators(model, lambda op_type: True)
        with contextlib.suppress(RunError):
            return Session(model)
        raise


def _fitted(original: ModelProto, outputs: Sequence[str], types: Mapping[str, TypeProto]) -> ModelProto:
    """The model with just these inputs and outputs, in versions that onnxruntime knows."""
    model = copy.copy(original)
    graph = model.graph
    declared = {value.name: value.type for value in graph.input if not value.type.HasField("tensor_type")}
    graph.initializer[:] = [tensor for tensor in graph.initializer if tensor.name not in types]
    graph.input[:] = [
        ValueInfoProto(
            name=name, type=declared[name] if declared.get(name, TypeProto()).ByteSize() else found
        )
        for name, found in types.items()
    ]
    graph.output[:] = [ValueInfoProto(name=name) for name in outputs]
    _drop_overridden_defaults(model)
    return for_runtime(model)


def _drop_overridden_defaults(model: ModelProto) -> None:
    """onnxruntime refuses a body's input that has an initializer, even where the node always feeds it."""
    for scope in scopes(model):
        body, holder = scope.body, scope.holder
        if holder and isinstance(body, GraphProto):
            fed = input_names(body)[: len(holder.inputs)]
            body.initializer[:] = [tensor for tensor in body.initializer if tensor.name not in fed]


def _take_last_cast(graph: GraphProto, output: ValueInfoProto) -> ElementType | None:
    """onnxruntime has no Cast to floats of under 8 bits. Where one gives an output, NumPy does it."""
    for node in graph.node:
        if node.op_type == "Cast" and output.name in node.output:
            target = next((attribute for attribute in node.attribute if attribute.name == "to"), None)
            element = DTYPES.get(target.i) if target else None
            if target and element and element.kind == "float" and element.is_packed:
                if any(output.name in reader.input for reader in graph.node):
                    return None
                target.i = TensorProto.DOUBLE
                return element
    return None
