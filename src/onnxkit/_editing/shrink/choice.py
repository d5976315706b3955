"""What the user wants left alone, and the record of what was."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from onnxkit._editing.shrink.numbers import FLOATS, Extent, extent_of
from onnxkit._graph import (
    FunctionKey,
    Node,
    Scope,
    function_key,
    local_functions,
    scopes,
    select_names,
    select_nodes,
)
from onnxkit._proto import ModelProto
from onnxkit._rewriting import Tensor, Workspace
from onnxkit._wording import printable
from onnxkit.errors import EditError

Key: TypeAlias = tuple[str, str]
"""A value, in any copy of a model: the path of the scope that defines it, and its name."""

ASKED = "asked for"
TOO_SENSITIVE = "the error would be too large"
TOO_SMALL = "too small to gain by it"
ALREADY_QUANTIZED = "part of the model's own quantization"
OVERRIDABLE = "an input's default, which --freeze makes a constant"

_LARGE = 1024


def is_weight(shape: Sequence[int]) -> bool:
    """A matrix or a long vector, as against a number, a few sizes or a list of frequencies."""
    long = [size for size in shape if size != 1]
    return all(long) and (len(long) > 1 or sum(long) >= _LARGE)


def is_quantizer(node: Node) -> bool:
    """Whether a node makes codes or reads them."""
    return any(word in printable(node.op_type) for word in ("uantize", "QLinear", "NBits", "Integer"))


class Selection:
    """The nodes that patterns name, with all that they hold or call.

    They are known by their outputs, which outlast a change of opset.
    """

    def __init__(self, model: ModelProto, patterns: Sequence[str]) -> None:
        self._outputs: set[tuple[FunctionKey | None, str]] = set()
        everywhere = list(scopes(model)) if patterns else []
        bodies = {id(scope.body): scope for scope in everywhere}
        functions = local_functions(model)
        pending = [node for pattern in patterns for node in _matching(everywhere, pattern)]
        while pending:
            if (node := pending.pop()) not in self:
                self._outputs.update(_marks(node))
                inner = list(node.scope.children.get(node.index, {}).values())
                inner += [bodies[id(functions[node.callee])]] if node.callee in functions else []
                pending += [other for scope in inner for other in scope.nodes()]

    def __contains__(self, node: Node) -> bool:
        return bool(self._outputs) and not self._outputs.isdisjoint(_marks(node))


def _marks(node: Node) -> Iterator[tuple[FunctionKey | None, str]]:
    function = node.scope.function
    return ((function_key(function) if function else None, name) for name in node.outputs if name)


def _matching(everywhere: list[Scope], pattern: str) -> list[Node]:
    """A pattern may also name weights, and then stands for their readers."""
    readers = [
        reader
        for scope in everywhere
        for name in select_names(pattern, scope.initializers)
        for inner in scope.walk()
        for reader in inner.consumers(name)
        if name in reader.inputs
    ]
    try:
        return readers + select_nodes(everywhere, [pattern])
    except EditError:
        if not readers:
            raise
        return readers


def float_constants(scope: Workspace) -> Iterator[tuple[str, Tensor]]:
    """Those of the body itself."""
    for name in [*scope.initializers, *(node.output() for node in scope.nodes("Constant"))]:
        if (tensor := scope.tensor(name)) and tensor.dtype in FLOATS:
            yield name, tensor


class Extents:
    """Each constant is read once, however many copies of the model ask."""

    def __init__(self) -> None:
        self._known: dict[Key, Extent] = {}

    def of(self, scope: Workspace, name: str, tensor: Tensor) -> Extent:
        if (key := (scope.path, name)) not in self._known:
            self._known[key] = extent_of(tensor)
        return self._known[key]


@dataclass(frozen=True)
class Kept:
    """What stayed in full precision for one reason."""

    reason: str
    nodes: tuple[str, ...]
    weights: tuple[str, ...]
    bytes: int
    """Those of the weights."""


@dataclass
class Record:
    """What one conversion did."""

    weights: dict[str, str] = field(default_factory=dict)
    casts: int = 0
    activations: int = 0
    _nodes: dict[str, list[str]] = field(default_factory=dict)
    _sizes: dict[str, list[tuple[str, int]]] = field(default_factory=dict)

    def keep_nodes(self, reason: str, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._nodes.setdefault(reason, []).append(node.label)

    def keep_weight(self, reason: str, name: str, size: int) -> None:
        self._sizes.setdefault(reason, []).append((name, size))

    @property
    def kept(self) -> tuple[Kept, ...]:
        found = []
        for reason in {**self._nodes, **self._sizes}:
            sizes = self._sizes.get(reason, [])
            names, total = tuple(name for name, _ in sizes), sum(size for _, size in sizes)
            found.append(Kept(reason, tuple(dict.fromkeys(self._nodes.get(reason, ()))), names, total))
        return tuple(sorted(found, key=lambda kept: (-kept.bytes, -len(kept.nodes))))
