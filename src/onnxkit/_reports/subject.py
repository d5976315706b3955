"""The model that a report is about, and how its values and weights are read."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from onnxkit._graph import Node, Scope, Stored, all_bodies, canonical_domain, count_operators, values_of
from onnxkit._proto import ModelProto, SparseTensorProto, require_message
from onnxkit._shapes import NOTHING, UNKNOWN, Analysis, Dim, TypedScope, Value, analyze
from onnxkit._storage import open_model
from onnxkit._tensors import DTYPES, byte_size, element_count
from onnxkit.errors import TensorError

Source: TypeAlias = ModelProto | str | os.PathLike[str]
PlainShape: TypeAlias = tuple[int | str | None, ...]


@dataclass(frozen=True, eq=False)
class Opened:
    """A model, with what several reports on it share."""

    model: ModelProto
    path: str | None = None
    assume: tuple[str, ...] = ()

    @cached_property
    def analysis(self) -> Analysis:
        """With the inputs' sizes left as symbols. A million nodes take seconds, so it is made on demand."""
        return self._infer({})

    def analyze(self, sizes: Mapping[str, int]) -> Analysis:
        return self._infer(sizes) if sizes else self.analysis

    def _infer(self, sizes: Mapping[str, int]) -> Analysis:
        return analyze(self.model, model_path=self.path, sizes=sizes, assume=self.assume, check_types=False)

    @cached_property
    def operators(self) -> set[tuple[str, str]]:
        """Each that any body uses, with its domain."""
        return {(name, canonical_domain(domain)) for name, domain in count_operators(all_bodies(self.model))}


def open_source(source: Source, *, with_data: bool = False, assume: Iterable[str] = ()) -> Opened:
    """Map a file. Unless `with_data` is set, its data files need not exist."""
    assumptions = (assume,) if isinstance(assume, str) else tuple(assume)
    if isinstance(source, str | os.PathLike):
        return Opened(open_model(source, load_external_data=with_data), os.fspath(source), assumptions)
    require_message(source, ModelProto)
    return Opened(source, None, assumptions)


def operand(node: Node, position: int = 0) -> Value:
    """What inference knows of an input."""
    return _value(node, node.input(position))


def result(node: Node, position: int = 0) -> Value:
    return _value(node, node.output(position))


def _value(node: Node, name: str) -> Value:
    return node.scope[name] if name and isinstance(node.scope, TypedScope) else NOTHING


def stored_tensor(scope: Scope, name: str) -> Stored | None:
    """What the file holds for a value. Unlike a constant, it may be a default that a caller can override."""
    owner = scope.owner(name) if name else None
    return owner.initializers.get(name, owner.constant(name)) if owner else None


@dataclass(frozen=True)
class Weight:
    """A stored tensor. Of a sparse one, `elements` and `bytes` count only what is stored.

    One whose bytes hold packed codes has the type, the shape and the elements that they stand for.
    """

    name: str
    type: str
    shape: tuple[int, ...]
    elements: int
    bytes: int


def weigh(name: str, stored: Stored) -> Weight:
    """Measure a tensor as it is stored. One with impossible dimensions holds nothing."""
    values = values_of(stored)
    try:
        elements, size = element_count(values), byte_size(values)
        if isinstance(stored, SparseTensorProto):
            size += byte_size(stored.indices)
    except TensorError:
        elements = size = 0
    return Weight(name, type_name(values.data_type), tuple(stored.dims), elements, size)


def type_name(code: int) -> str:
    if code in DTYPES:
        return DTYPES[code].name
    return f"type {code}" if code else "?"


def is_plain_float(code: int) -> bool:
    return code in DTYPES and DTYPES[code].kind == "float" and DTYPES[code].bits >= 16


def plain_shape(dims: Iterable[Dim] | None) -> PlainShape | None:
    """A shape as JSON can hold it."""
    if dims is None:
        return None
    return tuple(dim if isinstance(dim, int) else None if dim is UNKNOWN else str(dim) for dim in dims)
