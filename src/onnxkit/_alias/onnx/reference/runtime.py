"""onnxruntime, with what it lacks beside the reference: untyped inputs, and the types of ml_dtypes."""

import contextlib
import copy
import ctypes
import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from onnxkit._builders import NEWEST_OPSET, make_node, make_sequence_type_proto, make_tensor_type_proto
from onnxkit._editing.opsets import convert_opset
from onnxkit._graph import input_names, opset_versions, scopes
from onnxkit._operators import min_ir_version
from onnxkit._proto import GraphProto, ModelProto, TensorProto, TypeProto, ValueInfoProto
from onnxkit._tensors import (
    DTYPES,
    ElementType,
    array_from_bytes,
    element_type_of,
    from_array,
    np,
    saturate_cast,
)
from onnxkit.errors import MissingDependencyError

_OLDEST_RUNTIME_OPSET = 21  # of the oldest onnxruntime that the `run` extra allows

# As onnxruntime spells the types that it cannot hand to NumPy.
_BEYOND_NUMPY = {f"tensor({row.proto_name.lower()})" for row in DTYPES.values() if row.module != "numpy"}


class Runner:
    """Runs one model, and keeps its session for as long as the same is asked of it."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._request: object = None
        self._session: Any = None
        self._last_casts: list[ElementType | None] = []

    def run(self, outputs: Sequence[str], feeds: Mapping[str, Any]) -> list[Any]:
        feeds = {name: np.asarray(value) if np.isscalar(value) else value for name, value in feeds.items()}
        # An array that onnxruntime cannot take from NumPy goes in as an initializer.
        constants = [
            from_array(feeds.pop(name), name) for name in list(feeds) if _is_beyond_numpy(feeds[name])
        ]
        types = {name: _type_of(value) for name, value in feeds.items()}
        if self._request != (request := (list(outputs), types, constants)):
            model = _fitted(self._model, outputs, types, constants)
            self._last_casts = [_take_last_cast(model.graph, output) for output in model.graph.output]
            self._session, self._request = _open_session(model), request
        results = _run_session(self._session, feeds)
        return [
            saturate_cast(result, cast.dtype) if cast else result
            for result, cast in zip(results, self._last_casts, strict=True)
        ]


def _onnxruntime() -> Any:
    try:
        return importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            'Running a model needs onnxruntime: install onnxkit\'s "run" extra.'
        ) from error


def _is_beyond_numpy(value: Any) -> bool:
    return isinstance(value, np.ndarray) and element_type_of(value.dtype).module != "numpy"


def _type_of(value: Any) -> TypeProto:
    if isinstance(value, np.ndarray):
        return make_tensor_type_proto(element_type_of(value.dtype).code, None)
    return make_sequence_type_proto(_type_of(value[0])) if isinstance(value, list) and value else TypeProto()


def _fitted(
    original: ModelProto, outputs: Sequence[str], types: Mapping[str, TypeProto], constants: list[TensorProto]
) -> ModelProto:
    """The model with just these inputs and outputs, in versions that onnxruntime knows."""
    model = copy.copy(original)
    graph = model.graph
    declared = {value.name: value.type for value in graph.input if not value.type.HasField("tensor_type")}
    given = {*types, *(tensor.name for tensor in constants)}
    graph.initializer[:] = [tensor for tensor in graph.initializer if tensor.name not in given] + constants
    graph.input[:] = [
        ValueInfoProto(
            name=name, type=declared[name] if declared.get(name, TypeProto()).ByteSize() else found
        )
        for name, found in types.items()
    ]
    graph.output[:] = [ValueInfoProto(name=name) for name in outputs]
    _drop_overridden_defaults(model)
    if opset_versions(model).get("", 0) > _newest_opset_of_runtime():
        convert_opset(model, _newest_opset_of_runtime())
    model.ir_version = max(min_ir_version(model), 8)
    return model


def _drop_overridden_defaults(model: ModelProto) -> None:
    """onnxruntime refuses a body's input that has an initializer, even where the node always feeds it."""
    for scope in scopes(model):
        body, holder = scope.body, scope.holder
        if holder and isinstance(body, GraphProto):
            fed = input_names(body)[: len(holder.inputs)]
            body.initializer[:] = [tensor for tensor in body.initializer if tensor.name not in fed]


@functools.cache
def _newest_opset_of_runtime() -> int:
    """onnxruntime refuses an opset that is newer than itself, and has no call that says which."""
    graph = GraphProto(
        name="probe", node=[make_node("Constant", [], ["y"], value_int=0)], output=[{"name": "y"}]
    )
    for version in range(NEWEST_OPSET, _OLDEST_RUNTIME_OPSET, -1):
        with contextlib.suppress(_onnxruntime().capi.onnxruntime_pybind11_state.Fail):
            _open_session(ModelProto(ir_version=8, graph=graph, opset_import=[{"version": version}]))
            return version
    return _OLDEST_RUNTIME_OPSET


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


def _open_session(model: ModelProto) -> Any:
    runtime = _onnxruntime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # faults arrive as exceptions
    return runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _run_session(session: Any, feeds: Mapping[str, Any]) -> list[Any]:
    if not any(output.type in _BEYOND_NUMPY for output in session.get_outputs()):
        return list(session.run(None, feeds))
    wrap = _onnxruntime().OrtValue.ortvalue_from_numpy
    values = session.run_with_ort_values(None, {name: wrap(array.copy()) for name, array in feeds.items()})
    return [_array_of(value) if value.data_type() in _BEYOND_NUMPY else value.numpy() for value in values]


def _array_of(value: Any) -> Any:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return array_from_bytes(TensorProto(data_type=value.element_type(), dims=value.shape()), data).copy()
