"""Ways to make one `Value` of two, and to weaken one."""

from collections.abc import Callable, Set
from typing import Any

from onnxkit._shapes.expr import UNKNOWN, Dim, Expr, symbols_of
from onnxkit._shapes.faults import TypeMismatch
from onnxkit._shapes.scalars import Ratio
from onnxkit._shapes.values import Value
from onnxkit.errors import InferenceError


def same_type(left: Value, right: Value) -> bool:
    """Whether the types may be equal, shapes apart."""
    if "unknown" in (left.kind, right.kind):
        return True
    if left.kind != right.kind or (left.dtype and right.dtype and left.dtype != right.dtype):
        return False
    if left.element is not None and right.element is not None:
        return same_type(left.element, right.element)
    return left.kind != "opaque" or left.data == right.data


def join(left: Value, right: Value) -> Value:
    """What holds of a value that is either of two, of the same type."""
    if left == right:
        return left
    if "unknown" in (left.kind, right.kind):
        return type_only(right if left.kind == "unknown" else left)
    dtype = left.dtype or right.dtype
    if left.element is not None and right.element is not None:
        # An empty sequence says nothing of the shapes of items.
        filled = [value.element for value in (left, right) if value.length != 0 and value.element]
        element = filled[0] if len(filled) == 1 else join(left.element, right.element)
        return Value(dtype, kind=left.kind, element=element, length=_either(left.length, right.length))
    if left.dims is None or right.dims is None or len(left.dims) != len(right.dims):
        return Value(dtype, kind=left.kind)
    data = None
    if left.dims == right.dims and left.data is not None and right.data is not None:
        data = tuple(map(_either, left.data, right.data))
    is_useful = data is not None and any(element is not UNKNOWN for element in data)
    return Value(dtype, tuple(map(_either, left.dims, right.dims)), data if is_useful else None, left.kind)


def _either(left: Dim, right: Dim) -> Dim:
    return left if left == right else UNKNOWN


def reconcile(inferred: Value, declared: Value, choose: Callable[[Dim, Dim], Dim]) -> Value:
    """Add what a model declares of a value to what was inferred. `choose` settles two symbolic sizes.

    Raises `TypeMismatch` for contradicting types, and `InferenceError` for contradicting shapes.
    """
    if inferred.kind == "unknown" or declared.kind == "unknown":
        return declared if inferred.kind == "unknown" else inferred
    if not same_type(inferred, declared):
        raise TypeMismatch
    merged = inferred._replace(dtype=inferred.dtype or declared.dtype)
    if inferred.element is not None and declared.element is not None:
        return merged._replace(element=reconcile(inferred.element, declared.element, choose))
    if inferred.dims is None or declared.dims is None:
        return merged._replace(dims=declared.dims if inferred.dims is None else inferred.dims)
    if len(inferred.dims) != len(declared.dims):
        raise InferenceError

    def settle(found: Dim, stated: Dim) -> Dim:
        if isinstance(found, int) and isinstance(stated, int) and found != stated:
            raise InferenceError
        if isinstance(found, int) or stated is UNKNOWN:
            return found
        return stated if found is UNKNOWN else choose(found, stated)

    return merged._replace(dims=tuple(map(settle, inferred.dims, declared.dims)))


def type_only(value: Value) -> Value:
    if value.kind == "opaque":
        return value
    return Value(value.dtype, kind=value.kind, element=value.element and type_only(value.element))


def map_dims(value: Value, change: Callable[[Dim], Dim]) -> Value:
    """Apply a function to every expression in a value: in its shape, its contents and its items."""

    def changed(part: Any) -> Any:
        if isinstance(part, Expr):
            return change(part)
        if isinstance(part, Ratio):
            return UNKNOWN if (top := change(part.top)) is UNKNOWN else Ratio(top, part.bottom)
        return map_dims(part, change) if isinstance(part, Value) else part

    dtype, dims, data, kind, element, length = value
    result = Value(
        dtype,
        dims and tuple([dim if isinstance(dim, int) else change(dim) for dim in dims]),
        data and tuple(map(changed, data)),
        kind,
        element and map_dims(element, change),
        length if length is UNKNOWN else changed(length),
    )
    return value if result == value else result


def forget(value: Value, names: Set[str]) -> Value:
    """Make unknown whatever depends on the named symbols."""
    return (
        map_dims(value, lambda dim: dim if names.isdisjoint(symbols_of(dim)) else UNKNOWN) if names else value
    )
