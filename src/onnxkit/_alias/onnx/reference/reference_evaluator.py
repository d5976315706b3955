"""`ReferenceEvaluator` on onnxruntime, plus what that lacks: untyped inputs, and the narrowest floats."""

import contextlib
import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnxkit import _storage
from onnxkit._builders import NEWEST_OPSET, make_model, make_node, make_opsetid
from onnxkit._editing.opsets.bodies import inline_operators
from onnxkit._graph import initializer_names, input_names, opset_versions, output_names, scopes
from onnxkit._proto import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
)
from onnxkit._running import Session, for_runtime, type_of
from onnxkit._tensors import DTYPES, ElementType, np, saturate_cast
from onnxkit.errors import RunError


class ReferenceEvaluator:
    """Runs a model, a graph, a function or a node. The model may also be a path, or bytes."""

    def __init__(
        self,
        proto: Any,
        opsets: Mapping[str, int] | None = None,
        functions: Iterable["ReferenceEvaluator | FunctionProto"] | None = None,
        verbose: int = 0,
        new_ops: Sequence[Any] | None = None,
        check_shape_annotations: bool = False,
    ) -> None:
        if new_ops:
            raise NotImplementedError("onnxkit's ReferenceEvaluator runs onnxruntime, and takes no new_ops.")
        if isinstance(proto, str | os.PathLike):
            proto = _storage.load(proto)
        elif isinstance(proto, bytes):
            proto = ModelProto.FromString(proto)
        self.proto_ = proto
        self._model = _as_model(proto, {"": NEWEST_OPSET, **(opsets or {})})
        self._model.functions.extend(getattr(function, "proto_", function) for function in functions or ())
        self.opsets = opset_versions(self._model)
        self.input_names = input_names(self._model.graph)
        self.output_names = output_names(self._model.graph)
        self._runner = _Runner(self._model)

    @property
    def input_types(self) -> list[TypeProto]:
        return [value.type for value in self._model.graph.input]

    @property
    def output_types(self) -> list[TypeProto]:
        return [value.type for value in self._model.graph.output]

    def run(
        self,
        output_names: Sequence[str] | None,
        feed_inputs: Mapping[str, Any],
        attributes: Mapping[str, Any] | None = None,
        intermediate: bool = False,
        check_shape_annotations: bool | None = None,
    ) -> Any:
        """The list of the outputs or, with `intermediate`, a dict of every value."""
        runner = _Runner(self._called_with(attributes)) if attributes else self._runner
        if not intermediate:
            return runner.run(output_names or self.output_names, feed_inputs)
        graph = self._model.graph
        names = initializer_names(graph) + [name for node in graph.node for name in node.output if name]
        return {**dict(zip(names, runner.run(names, feed_inputs), strict=True)), **feed_inputs}

    def _called_with(self, attributes: Mapping[str, Any]) -> ModelProto:
        if not isinstance(self.proto_, FunctionProto):
            raise ValueError("Only a function takes attributes.")
        model = copy.copy(self._model)
        model.graph.node[0].attribute.extend(make_node("", [], [], **attributes).attribute)
        return model


def _as_model(proto: Any, opsets: dict[str, int]) -> ModelProto:
    functions = []
    if isinstance(proto, ModelProto):
        return copy.copy(proto)
    if isinstance(proto, FunctionProto):
        functions = [proto.replace(domain=proto.domain or "local")]
        opsets = {functions[0].domain: 1, **opsets, **opset_versions(proto)}
        proto = make_node(
            proto.name, proto.input, proto.output, domain=functions[0].domain, overload=proto.overload
        )
    if isinstance(proto, NodeProto):
        opsets = {proto.domain: 1, **opsets}
        inputs, outputs = (
            [{"name": name} for name in dict.fromkeys(names) if name] for names in (proto.input, proto.output)
        )
        proto = GraphProto(name="main", node=[proto], input=inputs, output=outputs)
    if not isinstance(proto, GraphProto):
        raise TypeError(
            f"Cannot run {type(proto).__name__}. For a message of the onnx package, use from_onnx()."
        )
    imports = [make_opsetid(domain, version) for domain, version in opsets.items()]
    return make_model(proto, opset_imports=imports, functions=functions)


class _Runner:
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
