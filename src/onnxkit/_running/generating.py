"""Values for a model's inputs, chosen by what reads them and by their names."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from onnxkit._graph import Node, Scope, function_key, top_scopes
from onnxkit._proto import FunctionProto, TensorProto
from onnxkit._running.runner import Runner
from onnxkit._running.sizes import Sizer
from onnxkit._shapes import Dim, TypedScope, Value, analyze, evaluate
from onnxkit._tensors import DTYPES, Array, ElementType, np, to_array

Style: TypeAlias = Literal["varied", "tame"]
"""Tame values are floats between 0 and 1, and integers of 1, for a model that fails on varied ones."""

# For an operator that takes indices: the position of each such input, and that of the table.
_LOOKUPS = {
    "Gather": {1: 0},
    "GatherElements": {1: 0},
    "GatherND": {1: 0},
    "GatherBlockQuantized": {1: 0},
    "Scatter": {1: 0},
    "ScatterElements": {1: 0},
    "ScatterND": {1: 0},
    "ArrayFeatureExtractor": {1: 0},
    "NegativeLogLikelihoodLoss": {1: 0},
    "SoftmaxCrossEntropyLoss": {1: 0},
    "EmbedLayerNormalization": {0: 2, 1: 4, 8: 3},
    "QEmbedLayerNormalization": {0: 2, 1: 4},
}
_FIXED_AXES = {"ArrayFeatureExtractor": -1, "NegativeLogLikelihoodLoss": 1, "SoftmaxCrossEntropyLoss": 1}
_LENGTH_INPUTS = {"LSTM": 4, "GRU": 4, "RNN": 4, "ReverseSequence": 1}
# Those that hand on elements of their first input, and those that hand on elements of any.
_MOVERS = {
    *("Cast", "CastLike", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
    *("Tile", "Slice", "Split", "Gather", "GatherElements", "GatherND", "Pad", "Compress", "Abs", "Clip"),
}
_JOINERS = {"Concat", "Where", "Min", "Max"}
_WORDS = ("the", "cat", "sat", "on", "a", "Mat", "42", "café")
_FACTOR = re.compile(r"(scale|temp|temperature|speed|rate|std|stddev|var|variance|sigma)s?(?![a-z])")
_ITEMS = 3
_UNBOUNDED = 10


class Case(NamedTuple):
    """What one input set is made from."""

    number: int
    sizes: Mapping[str, int]
    style: Style
    random: np.random.Generator


class Uses(NamedTuple):
    """What the readers of an integer input tell of it."""

    bounds: list[Dim]
    is_length: bool


class Generator:
    def __init__(self, runner: Runner, sizer: Sizer) -> None:
        self._runner, self._sizer = runner, sizer
        self._uses: dict[str, Uses] = {}
        self.unsure: set[str] = set()
        """The inputs whose values were a blind guess."""

    def value(self, name: str, port: Value, shapes: Mapping[str, tuple[int, ...]], case: Case) -> Any:
        """`shapes` are those of all inputs."""
        if port.element is not None:
            items = [self.value(name, port.element, shapes, case) for _ in range(_ITEMS)]
            return items if port.kind == "sequence" else items[0]
        element, shape, random = DTYPES[port.dtype], shapes[name], case.random
        if element.kind == "string":
            return np.array(random.choice(_WORDS, shape), object)
        if re.search("mask(?!ed)", name.lower()):
            # PyTorch's padding masks mark what is left out.
            return np.full(shape, "pad" not in name.lower() or element.kind != "bool").astype(element.dtype)
        if element.kind == "bool":
            is_switch = math.prod(shape) == 1
            return np.full(shape, case.number % 2 == 0) if is_switch else random.random(shape) < 0.5
        if element.kind in ("float", "complex"):
            is_factor = len(shape) <= 1 and _FACTOR.search(name.lower())
            is_tame = is_factor or case.style == "tame"
            numbers = (
                random.uniform(0.5 if is_factor else 0.05, 0.95, shape)
                if is_tame
                else random.normal(size=shape)
            )
            return np.asarray(numbers).astype(element.dtype)
        return np.broadcast_to(self._integers(name, element, shapes, case), shape).astype(element.dtype, "C")

    def _integers(
        self, name: str, element: ElementType, shapes: Mapping[str, tuple[int, ...]], case: Case
    ) -> Array | int:
        shape, words = shapes[name], name.lower()
        if name not in self._uses:
            self._uses[name] = self._find_uses(name)
        limits = (evaluate(dim, case.sizes) for dim in self._uses[name].bounds)
        bound = min((max(limit, 1) for limit in limits if limit is not None), default=None)
        past = self._sizer.size_of("past", case.sizes, 0)
        length = self._sizer.size_of(
            "length", case.sizes, next((s[1] for s in shapes.values() if len(s) > 1), 1)
        )
        largest = (1 << element.bits - (element.kind == "int")) - 1
        if re.search(r"position|(?<![a-z])pos(?![a-z])", words):
            positions: Array = (past + np.arange(shape[-1] if shape else 1)).reshape(shape[-1:])
            return positions % bound if bound else positions
        if bound is not None:
            return np.asarray(case.random.integers(min(bound - 1, largest), size=shape, endpoint=True))
        if self._uses[name].is_length or re.search(r"len(gth)?s?(?![a-z])", words):
            if "seqlens_k" in words:  # GroupQueryAttention takes the last position.
                return past + length - 1
            return past if "past" in words else past + length if "total" in words else length
        if words in ("sr", "sample_rate", "sampling_rate"):
            return 16000
        if element.bits <= 8 and case.style == "varied" and len(shape) > 1:
            smallest = -largest - 1 if element.kind == "int" else 0
            return np.asarray(case.random.integers(smallest, largest, shape, endpoint=True))
        self.unsure.add(name)
        # Never 0, by which the model may divide.
        return 1 if case.style == "tame" else case.random.integers(1, min(_UNBOUNDED, largest + 1), shape)

    def _find_uses(self, name: str) -> Uses:
        bounds: list[Dim] = []
        is_length = False
        for node, position in self._readers(name):
            is_length |= _LENGTH_INPUTS.get(node.op_type) == position
            if (table := _LOOKUPS.get(node.op_type, {}).get(position)) is not None:
                dims = self._dims(node.scope, node.input(table))
                axis = _FIXED_AXES.get(node.op_type, node.get("axis", node.get("gather_axis", 0)))
                bounds += dims if node.op_type.endswith("ND") else dims[axis:][:1]
            elif node.is_op("OneHot") and position == 0:
                depth = node.scope.constant(node.input(1))
                bounds += map(int, to_array(depth).flat) if isinstance(depth, TensorProto) else ()
        return Uses(bounds, is_length)

    def _readers(self, name: str) -> Iterator[tuple[Node, int]]:
        """The nodes that an input's elements reach unchanged, at any depth, and as which of their inputs."""
        pending = [(self._runner.scope, name)]
        seen = set(pending)
        for scope, value in pending:
            for node in scope.consumers(value):
                onward = [(child, value) for child in scope.children.get(node.index, {}).values()]
                for position in (position for position, read in enumerate(node.inputs) if read == value):
                    yield node, position
                    if node.op_type in _JOINERS or (node.op_type in _MOVERS and position == 0):
                        onward += [(scope, output) for output in node.outputs]
                    if callee := self._functions.get(node.callee):
                        onward += [(callee, formal) for formal in list(callee.inputs)[position:][:1]]
                pending += [step for step in onward if step not in seen]
                seen.update(onward)

    def _dims(self, scope: Scope, name: str) -> list[Dim]:
        if (stored := scope.constant(name)) is not None:
            return list(stored.dims)
        typed = self._types.get(id(scope.body))
        return list(typed[name].dims or ()) if typed else []

    @cached_property
    def _types(self) -> dict[int, TypedScope]:
        return {id(scope.body): scope for scope in analyze(self._runner.model).graph.walk()}

    @cached_property
    def _functions(self) -> dict[tuple[str, str, str], Scope]:
        found = ((scope.body, scope) for scope in top_scopes(self._runner.model))
        return {function_key(body): scope for body, scope in found if isinstance(body, FunctionProto)}
