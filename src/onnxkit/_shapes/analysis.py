"""The way into the engine for a whole model."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from onnxkit._graph import opset_versions
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import ModelProto
from onnxkit._shapes.engine import Engine
from onnxkit._shapes.expr import UNKNOWN, symbol
from onnxkit._shapes.merging import forget
from onnxkit._shapes.options import Options
from onnxkit._shapes.results import Analysis, TypedScope, Values
from onnxkit._shapes.values import Value

if TYPE_CHECKING:
    from onnxkit._storage import StrPath

_IR_WITHOUT_IMPORTS = (1, 2)
_UNNAMED = re.compile(r"unnamed__\d+_\d+")


def analyze(
    model: ModelProto,
    *,
    model_path: StrPath | None = None,
    sizes: Mapping[str, int] | None = None,
    assume: Iterable[str] = (),
    use_declared: bool = True,
    as_onnx: bool = False,
    check_types: bool = True,
    skip: Collection[str] = (),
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
        skip: The paths of nodes, initializers and declarations that are known to be broken. Their
            values are unknown, and they give no fault.
    """
    constant_defaults = as_onnx or model.ir_version < CONSTANTS_ARE_INPUTS_BELOW
    options = Options(use_declared, as_onnx, check_types, constant_defaults, model_path, sizes or {}, skip)
    engine = Engine(options, model.functions)
    declared = [engine.declarations.read_input(entry.type) for entry in model.graph.input]
    unnamed: set[str] = set()
    inputs = [_with_symbols(value, f"unnamed__{index}", unnamed) for index, value in enumerate(declared)]
    versions = opset_versions(model) or ({"": 1} if model.ir_version in _IR_WITHOUT_IMPORTS else {})
    scope = engine.infer_graph(
        TypedScope(model.graph, "graph", Values()), model.graph, engine.imports(versions), inputs
    )
    if unnamed:
        _drop_symbols(scope, unnamed)
    return Analysis(scope, frozenset(engine.declarations.input_symbols), frozenset(engine.symbols.generated))


def _with_symbols(value: Value, label: str, unnamed: set[str]) -> Value:
    """An unnamed size of an input gets a symbol for the time being, so that it can cancel in a Reshape."""
    if value.dims is None:
        return value
    names = {axis: f"{label}_{axis}" for axis, dim in enumerate(value.dims) if dim is UNKNOWN}
    unnamed.update(names.values())
    dims = (symbol(names[axis]) if axis in names else dim for axis, dim in enumerate(value.dims))
    return value._replace(dims=tuple(dims))


def _drop_symbols(top: TypedScope, unnamed: set[str]) -> None:
    top.map_values(lambda value: forget(value, unnamed))
    for scope in top.walk():
        scope.faults = [replace(fault, message=_UNNAMED.sub("?", fault.message)) for fault in scope.faults]
