"""`external_data_helper`, with the private walks over a model's tensors that optimum and Olive call."""

from collections.abc import Iterator

from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, ModelProto, TensorProto
from onnxkit._wire import find_all
from onnxkit.external_data_helper import *  # noqa: F403


def _get_all_tensors(onnx_model_proto: ModelProto) -> Iterator[TensorProto]:
    yield from _get_initializer_tensors(onnx_model_proto)
    yield from _get_attribute_tensors(onnx_model_proto)


def _get_initializer_tensors(onnx_model_proto: ModelProto) -> Iterator[TensorProto]:
    for body in _bodies(onnx_model_proto):
        for graph in find_all(body, GraphProto):
            yield from graph.initializer


def _get_attribute_tensors(onnx_model_proto: ModelProto) -> Iterator[TensorProto]:
    for body in _bodies(onnx_model_proto):
        for attribute in find_all(body, AttributeProto):
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors


def _bodies(model: ModelProto) -> list[GraphProto | FunctionProto]:
    return [model.graph, *model.functions]
