"""onnxruntime, for models of any size, opset and element type. Nothing else imports it."""

import contextlib
import copy
import ctypes
import functools
import importlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from onnxkit._builders import NEWEST_OPSET, make_node, make_sequence_type_proto, make_tensor_type_proto
from onnxkit._editing.opsets import convert_opset
from onnxkit._graph import (
    FreshNames,
    Scope,
    all_bodies,
    count_operators,
    opset_versions,
    output_names,
    value_names,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW, min_ir_version
from onnxkit._operators.kernel_gaps import nearest_with_kernels
from onnxkit._proto import GraphProto, ModelProto, TensorProto, TypeProto
from onnxkit._tensors import DTYPES, array_from_bytes, element_type_of, from_array, np, tensor_bytes, to_array
from onnxkit.errors import ConvertError, MissingDependencyError, RunError

Values: TypeAlias = dict[str, Any]
"""By name: an array for a tensor, a list for a sequence, a dict for a map, None for an empty optional."""

LARGEST_COPIED = 256 << 20
"""The weights of a larger model are lent to onnxruntime where they lie."""
_SMALLEST_LENT = 4096  # Below it are sizes and axes, which onnxruntime needs as constants.
_OLDEST_RUNTIME_OPSET = 23  # of the oldest onnxruntime that the `run` extra allows

# As onnxruntime spells the types that it cannot hand to NumPy.
_BEYOND_NUMPY = {f"tensor({row.proto_name.lower()})" for row in DTYPES.values() if row.module != "numpy"}
# Its messages hold a status code, and the place and signature of the C++ function that failed.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ (?:[^(\n]*::[^(\n]*\(.*?\)(?: const)? |\w+ )"
    r"(?:\[with .*?\] )?"
)


class Session:
    """A model that onnxruntime has loaded with its own rewrites off, so that each node runs as written.

    Args:
        model: As `for_runtime` gives it. It is not changed.
        name: What errors call the model.
        lend: Feed the weights to each run, which copies nothing, but forgoes kernels that repack them.
        optimize: Let onnxruntime rewrite the model after all, as it does by default.
        profile_to: How the path of a file of timings starts.
    """

    def __init__(
        self,
        model: ModelProto,
        name: str = "the model",
        *,
        lend: bool = False,
        optimize: bool = False,
        profile_to: str = "",
    ) -> None:
        runtime = _onnxruntime()
        self.name = name
        self._outputs = output_names(model.graph)
        self._weights: Values = {}
        if lend:
            model = copy.copy(model)
            self._weights = {name: _lent(tensor) for name, tensor in _weights_to_inputs(model).items()}
        options = runtime.SessionOptions()
        if not optimize:
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # This is the order of the file. By default every weight would be transposed before any is used.
        options.execution_order = runtime.ExecutionOrder.PRIORITY_BASED
        options.log_severity_level = 4  # Faults arrive as exceptions.
        # Two sessions take turns, so the one that is idle must not hold a core.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if profile_to:
            options.enable_profiling, options.profile_file_prefix = True, profile_to
        with _translated(f"onnxruntime cannot load {name}"):
            self._session = runtime.InferenceSession(
                model.SerializeToString(), options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        self._is_beyond_numpy = any(output.type in _BEYOND_NUMPY for output in self._session.get_outputs())

    def run(self, feeds: Mapping[str, Any]) -> Values:
        with _translated(f"onnxruntime cannot run {self.name}"):
            if self._is_beyond_numpy:
                wrapped = {name: _lent(from_array(array)) for name, array in feeds.items()}
                results = map(_array_of, self._session.run_with_ort_values(None, self._weights | wrapped))
            else:
                results = self._session.run(None, self._weights | {n: _fed(v) for n, v in feeds.items()})
            # An array that is not copied keeps the session's whole arena alive.
            owned = (value.copy() if isinstance(value, np.ndarray) else value for value in results)
            return dict(zip(self._outputs, owned, strict=True))

    def end_profiling(self) -> str:
        """Write the timings, and give the path of their file."""
        return str(self._session.end_profiling())


def for_runtime(original: ModelProto, name: str = "the model") -> ModelProto:
    """A copy that shares the weights, in versions that onnxruntime knows."""
    model = copy.copy(original)
    if needs_older_opset(model):
        op_types = [op_type for op_type, _ in count_operators(all_bodies(model))]
        try:
            convert_opset(model, nearest_with_kernels(op_types, _newest_opset()))
        except ConvertError as error:
            raise RunError(
                f"onnxruntime knows opset {_newest_opset()}, and {name} is newer: {error}"
            ) from None
    if model.ir_version < CONSTANTS_ARE_INPUTS_BELOW:
        constants = Scope(model.graph).initializers
        model.graph.input[:] = [entry for entry in model.graph.input if entry.name not in constants]
    model.ir_version = max(min_ir_version(model), 8)
    return model


def needs_older_opset(model: ModelProto) -> bool:
    version = opset_versions(model).get("", 0)
    return version > _OLDEST_RUNTIME_OPSET and version > _newest_opset()


def type_of(value: Any) -> TypeProto:
    """The type of an array or of a list of them, without sizes. Empty where the value does not tell."""
    if isinstance(value, np.ndarray):
        return make_tensor_type_proto(element_type_of(value.dtype).code, None)
    return make_sequence_type_proto(type_of(value[0])) if isinstance(value, list) and value else TypeProto()


def _onnxruntime() -> Any:
    try:
        return importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            'Running a model needs onnxruntime, which is the "run" extra. Run `pip install onnxruntime`.'
        ) from error


@contextlib.contextmanager
def _translated(heading: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's exceptions have no class in common.
        raise RunError(f"{heading}: {' '.join(_NOISE.sub('', str(error)).split())}") from error


@functools.cache
def _newest_opset() -> int:
    """onnxruntime refuses an opset that is newer than itself, and has no call that says which."""
    graph = GraphProto(
        name="probe", node=[make_node("Constant", [], ["y"], value_int=0)], output=[{"name": "y"}]
    )
    for version in range(NEWEST_OPSET, _OLDEST_RUNTIME_OPSET, -1):
        with contextlib.suppress(RunError):
            Session(ModelProto(ir_version=8, graph=graph, opset_import=[{"version": version}]))
            return version
    return _OLDEST_RUNTIME_OPSET


def _weights_to_inputs(model: ModelProto) -> dict[str, TensorProto]:
    """Take the large tensors out of the main graph and its subgraphs, and make each an input."""
    names = FreshNames(value_names(model))
    taken: dict[str, TensorProto] = {}
    for scope in reversed(list(Scope(model.graph, model).walk())):
        graph, large = scope.body, {name: t for name, t in scope.stored().items() if _is_worth_lending(t)}
        assert isinstance(graph, GraphProto)
        if not large:
            continue
        fed = {name: names.make(name) if scope.parent else name for name in large}
        taken |= {fed[name]: copy.copy(t) for name, t in large.items() if isinstance(t, TensorProto)}
        links = [make_node("Identity", [outer], [name]) for name, outer in fed.items() if outer != name]
        graph.node[:] = links + [node for node in graph.node if large.keys().isdisjoint(node.output)]
        graph.initializer[:] = [tensor for tensor in graph.initializer if tensor.name not in large]
    declared = {entry.name for entry in model.graph.input}
    for name, tensor in taken.items():
        if name not in declared:
            model.graph.input.add(name=name, type=make_tensor_type_proto(tensor.data_type, tensor.dims))
    return taken


def _is_worth_lending(tensor: object) -> bool:
    if not isinstance(tensor, TensorProto) or tensor.data_type not in DTYPES:
        return False
    return tensor.data_type != TensorProto.STRING and tensor.ByteSize() >= _SMALLEST_LENT


def _fed(value: Any) -> Any:
    is_beyond_numpy = isinstance(value, np.ndarray) and element_type_of(value.dtype).module != "numpy"
    return _lent(from_array(value)) if is_beyond_numpy else value


def _lent(tensor: TensorProto) -> Any:
    """An `OrtValue` over the tensor's own bytes, unless they are packed."""
    values, element = _onnxruntime().OrtValue, DTYPES[tensor.data_type]
    if element.is_packed:
        value = values.ortvalue_from_shape_and_type(list(tensor.dims), element.code)
        data = np.frombuffer(tensor_bytes(tensor), np.uint8)
        ctypes.memmove(value.data_ptr(), data.ctypes.data, min(data.size, value.tensor_size_in_bytes()))
        return value
    array = to_array(tensor)
    if element.module == "numpy":
        return values.ortvalue_from_numpy(array)
    return values.ortvalue_from_numpy_with_onnx_type(array.view(f"uint{element.bits}"), element.code)


def _array_of(value: Any) -> Any:
    if value.data_type() not in _BEYOND_NUMPY:
        return value.numpy()
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return array_from_bytes(TensorProto(data_type=value.element_type(), dims=value.shape()), data)
