"""The way into the engine for a whole model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from onnxkit._graph import opset_versions
from onnxkit._proto import ModelProto
from onnxkit._shapes.constants import read_constant
from onnxkit._shapes.engine import Engine, Options
from onnxkit._shapes.expr import UNKNOWN, Dim, symbol
from onnxkit._shapes.merging import forget
from onnxkit._shapes.results import Analysis, TypedScope, Values
from onnxkit._shapes.type_protos import read_type
from onnxkit._shapes.values import Value
from onnxkit._wire import rows

if TYPE_CHECKING:
    from onnxkit._storage import StrPath

_FIRST_IR_WITH_DEFAULTS = 4


def analyze(
    model: ModelProto,
    *,
    model_path: StrPath | None = None,
    sizes: Mapping[str, int] | None = None,
    use_declared: bool = True,
    as_onnx: bool = False,
    check_types: bool = True,
) -> Analysis:
    """Infer every value of a model, without changing it. A faulty model gives faults, not an exception.

    Args:
        model: The model.
        model_path: Its file, beside which small constants are read if they were not loaded.
        sizes: Numbers for some of the inputs' symbols.
        use_declared: Whether `value_info`, and the types of outputs and of subgraphs' inputs, are
            compared with what is inferred, and fill its gaps.
        as_onnx: Believe what `onnx` believes: an initializer that an input may override, and
            declarations over inferred expressions.
        check_types: Whether a broken type constraint is a fault, which leaves the outputs unknown.
    """
    engine = Engine(Options(use_declared, as_onnx, check_types, model_path), model.functions)
    scope = TypedScope(model.graph, "graph", Values())
    unnamed: set[str] = set()
    inputs = _read_inputs(engine, model, scope, sizes or {}, unnamed)
    versions = opset_versions(model) or ({"": 1} if model.ir_version in (1, 2) else {})
    engine.infer_graph(scope, model.graph, engine.imports(versions), inputs, check_shapes=True)
    if unnamed:
        _forget_everywhere(scope, unnamed)
    return Analysis(scope, frozenset(engine.declarations.input_symbols))


def _read_inputs(
    engine: Engine, model: ModelProto, scope: TypedScope, sizes: Mapping[str, int], unnamed: set[str]
) -> list[Value]:
    def read_name(name: str) -> Dim:
        engine.declarations.input_symbols.add(name)
        return sizes.get(name, symbol(name))

    def identified(dim: Dim, name: str) -> Dim:
        """An unnamed size gets a symbol for the time being, so that it can cancel in a Reshape."""
        if dim is not UNKNOWN:
            return dim
        unnamed.add(name)
        return symbol(name)

    graph = model.graph
    defaults = {name: index for index, (name,) in enumerate(rows(graph.initializer, "name"))}
    trusts_defaults = engine.options.as_onnx or model.ir_version < _FIRST_IR_WITH_DEFAULTS
    inputs = []
    for index, entry in enumerate(graph.input):
        value = read_type(entry.type, read_name)
        if entry.name in defaults:
            default = read_constant(graph.initializer[defaults[entry.name]], engine.options.model_path)
            merged, conflict = engine.declarations.merge(entry.name, default, value)
            if conflict:
                scope.faults.append(conflict.fault(f"graph.input[{index}]", "has an initializer of"))
            elif trusts_defaults or value.kind == "unknown":
                value = merged
        if value.dims is not None:
            dims = (identified(dim, f"input[{index}].shape[{axis}]") for axis, dim in enumerate(value.dims))
            value = value._replace(dims=tuple(dims))
        inputs.append(value)
    return inputs


def _forget_everywhere(top: TypedScope, names: set[str]) -> None:
    weakened: dict[Value, Value] = {}
    for scope in top.walk():
        scope.outputs = [forget(value, names) for value in scope.outputs]
        for name, value in scope.values.items():
            if value not in weakened:
                weakened[value] = forget(value, names)
            scope.values[name] = weakened[value]
