"""Checks on the inputs and attributes of layers, whose definitions give each input a fixed shape."""

from collections.abc import Collection

from onnxkit._shapes.rules import UNKNOWN, Dim, Node, Shape, Value, agree_shapes, differ, format_shape
from onnxkit._tensors import DTYPES
from onnxkit._wording import quoted
from onnxkit.errors import InferenceError


def match_shape(value: Value | None, expected: Shape, name: str) -> Shape:
    """Check an input, if present, against the shape that it must have. Returns what both tell."""
    if value is None or value.dims is None:
        return expected
    if value.rank != len(expected) or any(map(differ, value.dims, expected)):
        raise InferenceError(
            f"expected {name} of shape {format_shape(expected)}, found {format_shape(value.dims)}"
        )
    return agree_shapes(expected, value.dims, name)


def known_rank(*values: Value | None) -> int | None:
    """The rank of the first input that has one, among inputs whose ranks are equal."""
    return next((value.rank for value in values if value is not None and value.dims is not None), None)


def single(value: Value | None, name: str) -> Dim:
    """The contents of an input that holds one number."""
    if value is None:
        return UNKNOWN
    if value.dims and differ(value.size, 1):
        raise InferenceError(f"expected {name} to be one number, found {value}")
    return value.item


def scalar(value: Value | None, name: str, node: Node) -> Dim:
    """`single`, for an input that the specification also wants to be of rank 0."""
    number = single(value, name)
    if value is not None and value.dims:
        node.tolerate(f"expected {name} to be a scalar, found {value}")
    return number


def scalar_size(value: Value, name: str, node: Node, least: int = 0) -> Dim:
    """The contents of an input that is one size, or a new symbol when they depend on data."""
    return node.or_new_symbol(at_least(scalar(value, name, node), least, name))


def at_least(number: Dim, least: int, name: str) -> Dim:
    if isinstance(number, int) and number < least:
        raise InferenceError(f"expected {name} of {least} or more, found {number}")
    return number


def share(whole: Dim, parts: int, name: str, parts_name: str) -> Dim:
    """The size of each of some equal parts, such as heads or groups."""
    at_least(parts, 1, parts_name)
    if isinstance(whole, int) and whole % parts:
        raise InferenceError(f"expected {name} to be a multiple of {parts_name} ({parts}), found {whole}")
    return whole // parts


def named_type(code: int, name: str) -> int:
    """Check an attribute that names an element type, or is 0 for none."""
    if code and code not in DTYPES:
        raise InferenceError(f"expected {name} to be an element type, found {code}")
    return code


def require_choice(value: str, choices: Collection[str], name: str) -> None:
    if value not in choices:
        raise InferenceError(
            f"expected {name} to be one of {', '.join(map(quoted, choices))}, found {quoted(value)}"
        )
