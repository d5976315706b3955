"""Turns whatever `ReferenceEvaluator` is given into a model that a runtime accepts."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnxkit import _storage
from onnxkit._alias.onnx.reference.runtime import Runner
from onnxkit._builders import NEWEST_OPSET, make_model, make_node, make_opsetid
from onnxkit._graph import initializer_names, input_names, opset_versions, output_names
from onnxkit._proto import FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto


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
        self._runner = Runner(self._model)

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
        runner = Runner(self._called_with(attributes)) if attributes else self._runner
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
