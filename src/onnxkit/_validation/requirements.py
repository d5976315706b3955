"""The words in which `operators` says what a node must be like.

A requirement takes a node, and gives what is wrong with it or None. It passes an attribute that is left out
or malformed, and raises `Unresolved` for one that refers to an attribute of its function.
"""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._graph import Node, Unresolved
from onnxkit._proto import TensorProto
from onnxkit._shapes import Value
from onnxkit._tensors import Array, np, to_array
from onnxkit._wire import Repeated, view_numbers
from onnxkit._wording import counted, printable, quoted
from onnxkit.errors import OnnxkitError

_R = TypeVar("_R")
Requirement: TypeAlias = Callable[[Node], str | None]
Size: TypeAlias = Callable[[Node, Sequence[Value]], object]
InputRequirement: TypeAlias = Callable[[Node, Sequence[Value]], str | None]


def values_in(node: Node, name: str) -> Sequence[Any]:
    """The values of an attribute that is given, as stored: a tree ensemble has too many to convert."""
    attribute = node.attributes.get(name)
    if attribute is not None and attribute.ref_attr_name:
        raise Unresolved(name)
    declared = node.schema.attributes.get(name) if node.schema else None
    if attribute is None or declared is None or attribute.type != declared.type:
        return ()
    value = getattr(attribute, ATTRIBUTE_FIELDS[attribute.type])
    return value if isinstance(value, Repeated) else [value]


def integers_in(node: Node, name: str) -> Array:
    items = values_in(node, name)
    return np.frombuffer(view_numbers(items) if isinstance(items, Repeated) else b"", "<i8")


def elements_in(node: Node, name: str) -> Array:
    """Those of an attribute that is a tensor of numbers. One that cannot be read has another finding."""
    for tensor in values_in(node, name):
        with suppress(OnnxkitError):
            if (array := to_array(tensor)).dtype.kind in "iuf":
                return array.ravel()
    return np.empty(0)


def length_of(node: Node, name: str) -> int:
    """The number of values in an attribute, or in the tensor that may take its place."""
    items = values_in(node, name) or values_in(node, f"{name}_as_tensor")
    return math.prod(items[0].dims) if len(items) == 1 and isinstance(items[0], TensorProto) else len(items)


def _spelt(value: object) -> str:
    if isinstance(value, str):
        return quoted(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _listed(words: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else words[0]


def one_of(
    name: str, *choices: str | int, also: Collection[str | int] = (), any_case: bool = False
) -> Requirement:
    """`also` has values that pass, and are not worth suggesting."""
    allowed = {str(choice).lower() if any_case else choice for choice in (*choices, *also)}

    def requirement(node: Node) -> str | None:
        for item in dict.fromkeys(values_in(node, name)):
            value = printable(item) if isinstance(item, bytes) else item
            if (value.lower() if any_case else value) not in allowed:
                return f"has {name} {_spelt(value)}, but it must be {_listed([*map(_spelt, choices)], 'or')}"
        return None

    return requirement


def flag(name: str) -> Requirement:
    return one_of(name, 0, 1)


def at_least(name: str, least: int) -> Requirement:
    def requirement(node: Node) -> str | None:
        lowest = min(values_in(node, name), default=least)
        return f"has {name} {lowest}, but it must be {least} or more" if lowest < least else None

    return requirement


def positive(name: str) -> Requirement:
    def requirement(node: Node) -> str | None:
        lowest = min(values_in(node, name), default=1)
        return None if lowest > 0 else f"has {name} {_spelt(lowest)}, but it must be above 0"

    return requirement


def not_empty(name: str) -> Requirement:
    def requirement(node: Node) -> str | None:
        is_empty = name in node.attributes and not values_in(node, name)
        return f"has no values in {name}, which must then be left out" if is_empty else None

    return requirement


def at_most_one(*names: str) -> Requirement:
    def requirement(node: Node) -> str | None:
        given = [name for name in names if values_in(node, name)]
        return f"has {_listed(given, 'and')}, which exclude each other" if given[1:] else None

    return requirement


def any_of(*names: str) -> Requirement:
    return holds(lambda node: any(values_in(node, name) for name in names), f"needs {_listed(names, 'or')}")


def same_length(first: str, *others: str, optional: bool = False) -> Requirement:
    """With `optional`, the others may be left out."""

    def requirement(node: Node) -> str | None:
        wanted = length_of(node, first)
        for name in others:
            found = length_of(node, name)
            if found != wanted and (found or not optional):
                return f"has {counted(found, 'value')} in {name}, but {wanted:,} in {first}"
        return None

    return requirement


def one_for_each(name: str, noun: str, count: Callable[[Node], int]) -> Requirement:
    """A list that, if it is given, has one value for each of something."""

    def requirement(node: Node) -> str | None:
        found, wanted = length_of(node, name), count(node)
        if found in (0, wanted) or wanted < 1:
            return None
        return f"has {counted(found, 'value')} in {name}, but needs one for each {noun}, and so {wanted:,}"

    return requirement


def indexes(name: str, noun: str, count: Callable[[Node], int]) -> Requirement:
    def requirement(node: Node) -> str | None:
        items, limit = integers_in(node, name), count(node)
        for index in (items.min(), items.max()) if items.size and limit > 0 else ():
            if not 0 <= index < limit:
                return f"has {index} in {name}, but only {counted(limit, noun)}"
        return None

    return requirement


def holds(condition: Callable[[Node], object], fault: str) -> Requirement:
    return lambda node: None if condition(node) else fault


def when(condition: Callable[[Node], object], requirement: Requirement) -> Requirement:
    return lambda node: requirement(node) if condition(node) else None


def since(opset: int, requirement: Requirement) -> Requirement:
    return when(lambda node: node.opset >= opset, requirement)


def before(opset: int, requirement: Requirement) -> Requirement:
    return when(lambda node: node.opset < opset, requirement)


def by_operator(*rows: tuple[str, list[_R]]) -> dict[str, list[_R]]:
    table: dict[str, list[_R]] = {}
    for op_types, requirements in rows:
        for op_type in op_types.split():
            table.setdefault(op_type, []).extend(requirements)
    return table


def number_in(node: Node, name: str, default: int = 0) -> int:
    number: int = next(iter(values_in(node, name)), default)
    return number


# Requirements that also take the values of the inputs


def size_of(position: int, axis: int | Callable[[Node], int]) -> Size:
    """The size of an input along an axis, or None if that is not known."""

    def size(node: Node, inputs: Sequence[Value]) -> object:
        dims, index = inputs[position].dims or (), axis(node) if callable(axis) else axis
        return dims[index] if -len(dims) <= index < len(dims) else None

    return size


def within(
    position: int, bounds: Callable[[Any], tuple[float, float]], size: Size | None = None, but: str = ""
) -> InputRequirement:
    """Each element of an input lies within `bounds(size)`, ends included, or is the attribute `but`."""

    def requirement(node: Node, inputs: Sequence[Value]) -> str | None:
        numbers = inputs[position].constant if position < len(inputs) else None
        extent = size(node, inputs) if size and numbers else 0
        if not numbers or not isinstance(extent, int) or node.schema is None:
            return None
        low, high = bounds(extent)
        exempt = values_in(node, but)
        for number in numbers:
            if not low <= number <= high and number not in exempt:
                allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                return f"has {_spelt(number)} in {node.schema.inputs[position].name}, which must be {allowed}"
        return None

    return requirement
