"""Patterns: a node, with the nodes and constants that its inputs must come from.

    op.Relu(op.Conv("x", constant("weight"), optional("bias")).named("conv"))

A string matches any value, and binds its name. A name that occurs twice must be the same value.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from onnxkit._graph import Node, Unresolved
from onnxkit._rewriting.tensor import Tensor

Part: TypeAlias = "Pattern | _Constant | _Either | _Optional | str | float"
Bindings: TypeAlias = dict[Any, Any]
"""What each name stands for. The inner nodes that must have no other readers are under their `id`."""

_COMMUTATIVE = frozenset({"Add", "Mul", "And", "Or", "Xor", "Equal", "Sum", "Mean"})
_CLOSE = 2**-22  # A number in a pattern matches its rounding to float32, and that of a neighbour.


@dataclass(frozen=True)
class Pattern:
    """Matches a node. Make one with `op`."""

    op_types: frozenset[str]
    domain: str = ""
    inputs: tuple[Part, ...] | None = None
    attributes: Mapping[str, Any] | None = None
    name: str = ""
    is_shared: bool = False

    def __call__(self, *inputs: Part, **attributes: Any) -> Pattern:
        """With these inputs, or any if none is given, and these values of attributes."""
        stored = {name: _as_stored(value) for name, value in attributes.items()}
        return replace(self, inputs=inputs or None, attributes=stored or None)

    def named(self, name: str) -> Pattern:
        """Binds the node to a name."""
        return replace(self, name=name)

    def shared(self) -> Pattern:
        """Matches also where the node's value has readers outside the match, so that it will stay."""
        return replace(self, is_shared=True)

    @cached_property
    def is_bare(self) -> bool:
        """Whether it asks for nothing but the operator."""
        return not (self.inputs or self.attributes or self.name)

    def matches(self, node: Node, bound: Bindings | None = None) -> Iterator[Bindings]:
        """Each way in which the node matches. Other readers of the inner nodes are not looked at."""
        if self.op_types and (node.op_type not in self.op_types or node.domain != self.domain):
            return
        try:
            if self.attributes and any(
                _as_stored(node[key]) != value for key, value in self.attributes.items()
            ):
                return
        except Unresolved:
            return
        bound = _bind(bound or {}, self.name, node)
        if bound is None:
            return
        if self.inputs is None:
            yield bound
        elif not any(node.inputs[len(self.inputs) :]):
            yield from _match_inputs(node, self.inputs, 0, bound)
            if len(self.inputs) == 2 and node.op_type in _COMMUTATIVE and not node.domain:
                yield from _match_inputs(node, self.inputs[::-1], 0, bound)


class _Operators:
    """`op.Add` is the pattern of an Add. `op("Add", "Sub")` is that of either, and `op()` of any node."""

    def __call__(self, *op_types: str, domain: str = "") -> Pattern:
        return Pattern(frozenset(op_types), domain)

    def __getattr__(self, op_type: str) -> Pattern:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        return self(op_type)


op = _Operators()


@dataclass(frozen=True)
class _Constant:
    name: str


@dataclass(frozen=True)
class _Either:
    choices: tuple[Part, ...]


@dataclass(frozen=True)
class _Optional:
    part: Part


def constant(name: str = "") -> Part:
    """Matches a constant, and binds its `Tensor`. An initializer that a caller may override is none."""
    return _Constant(name)


def either(*choices: Part) -> Part:
    """Matches what any of the choices does."""
    return _Either(choices)


def optional(part: Part) -> Part:
    """Matches also an input that is left out. The rule then gets None for its names."""
    return _Optional(part)


def names_in(part: Part) -> set[str]:
    """All that a match may bind."""
    match part:
        case Pattern():
            return {part.name}.union(*map(names_in, part.inputs or ()))
        case _Either():
            return set().union(*map(names_in, part.choices))
        case _Optional():
            return names_in(part.part)
        case _Constant():
            return {part.name}
    return {part} if isinstance(part, str) else set()


def _as_stored(value: Any) -> Any:
    """An attribute holds a float in 32 bits."""
    if isinstance(value, list | tuple):
        return tuple(map(_as_stored, value))
    return array("f", [value])[0] if isinstance(value, float) else value


def _match_inputs(node: Node, parts: tuple[Part, ...], position: int, bound: Bindings) -> Iterator[Bindings]:
    if position == len(parts):
        yield bound
        return
    for more in _match_input(node, position, parts[position], bound):
        yield from _match_inputs(node, parts, position + 1, more)


def _match_input(node: Node, position: int, part: Part, bound: Bindings) -> Iterator[Bindings]:
    name = node.input(position)
    more: Bindings | None = None
    if isinstance(part, _Optional):
        yield from _match_input(node, position, part.part, bound) if name else [bound]
    elif isinstance(part, _Either):
        for choice in part.choices:
            yield from _match_input(node, position, choice, bound)
    elif not name:
        return
    elif isinstance(part, str):
        more = _bind(bound, part, name)
    elif isinstance(part, Pattern):
        source = node.source(position)
        if source and source.outputs[0] == name and (not part.op_types or source.op_type in part.op_types):
            yield from part.matches(source, bound if part.is_shared else {**bound, id(source): source})
    elif (tensor := _tensor_of(node, position)) is not None:
        if isinstance(part, _Constant):
            more = _bind(bound, part.name, tensor)
        elif _is_number(tensor, part):
            more = bound
    if more is not None:
        yield more


def _tensor_of(node: Node, position: int) -> Tensor | None:
    # A node that is being edited keeps its tensors, and with them what they were computed from.
    if kept := getattr(node, "constant", None):
        tensor: Tensor | None = kept(position)
        return tensor
    return Tensor.held_in(node.scope.constant(node.input(position)))


def _is_number(tensor: Tensor, number: float) -> bool:
    """A constant of rank 1 and more could raise the rank of the result, and so is left to `constant`."""
    if tensor.shape or tensor.array.dtype.kind in "OSUc":
        return False
    rounded = tensor.array.dtype.type(number) if tensor.array.dtype.kind not in "iub" else number
    return math.isclose(tensor.item, float(rounded), rel_tol=_CLOSE if tensor.nbytes == 4 else 0)


def _bind(bound: Bindings, name: str, value: Any) -> Bindings | None:
    if not name:
        return bound
    if name in bound:
        return bound if bound[name] == value else None
    return {**bound, name: value}
