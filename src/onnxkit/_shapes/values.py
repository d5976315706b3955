"""What is known of a value before the model runs: its type, its shape and, if small, its contents."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from typing import Any, Literal, NamedTuple, TypeAlias

from onnxkit._proto import TensorProto
from onnxkit._shapes.dims import Shape, format_shape, product
from onnxkit._shapes.expr import UNKNOWN, Dim, Expr, symbols_of
from onnxkit._tensors import DTYPES

MAX_ELEMENTS = 256
"""The contents of larger tensors are not followed."""

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE)
INTEGERS = frozenset(row.code for row in DTYPES.values() if row.kind in ("int", "uint") and row.bits >= 8)
FOLLOWED = frozenset({*FLOATS, *INTEGERS, TensorProto.BOOL})
"""The element types whose contents are followed."""


Kind: TypeAlias = Literal["tensor", "sparse_tensor", "sequence", "optional", "map", "opaque", "unknown"]


class Undetermined(Exception):
    """A rule asked for what is not known. Its outputs get their element types and no shape."""


class Ratio(NamedTuple):
    """A float such as `n / 2`, on its way to Floor, Ceil or Cast."""

    top: Dim
    bottom: int


class Value(NamedTuple):
    """One value of a graph. The fields say None for what is not known.

    `shape`, `rank`, `size`, `elements` and `ints` are for rules: where the answer is not known they
    end the rule, which then need not test for it.
    """

    dtype: int = 0
    """A `TensorProto.DataType`, 0 when unknown. For a map, that of its keys."""
    dims: Shape | None = None
    """The shape of a tensor, or None when even its rank is unknown."""
    data: tuple[Any, ...] | None = None
    """A small tensor's elements in row-major order, as numbers or expressions; a sequence's items."""
    kind: Kind = "tensor"
    element: Value | None = None
    """What a sequence, an optional or a map holds."""
    length: Dim = UNKNOWN
    """The number of items of a sequence."""

    @property
    def shape(self) -> Shape:
        if self.dims is None:
            raise Undetermined
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return product(self.shape)

    @property
    def is_small(self) -> bool:
        """Whether the shape is fixed, and small enough for the contents to be followed."""
        size = 1
        for dim in (UNKNOWN,) if self.dims is None else self.dims:
            if not isinstance(dim, int):
                return False
            size *= dim or 1
        return size <= MAX_ELEMENTS

    @property
    def elements(self) -> tuple[Dim, ...]:
        """The contents of a small integer tensor, with `UNKNOWN` for each that is not known."""
        if self.data is not None:
            return self.data
        if not (self.is_small and isinstance(size := self.size, int)):
            raise Undetermined
        return (UNKNOWN,) * size

    @property
    def constant(self) -> tuple[Any, ...] | None:
        """The contents when all are plain numbers, else None."""
        if self.data is None:
            return () if self.dims == (0,) else None
        return self.data if all(isinstance(item, int | float) for item in self.data) else None

    @property
    def ints(self) -> tuple[int, ...]:
        """The contents of an integer tensor, all of them plain numbers."""
        numbers = self.constant
        if numbers is None:
            raise Undetermined
        return numbers

    @property
    def item(self) -> Dim:
        """The only element of an integer tensor, or `UNKNOWN`."""
        return self.data[0] if self.data is not None and len(self.data) == 1 else UNKNOWN

    @property
    def is_complete(self) -> bool:
        """Whether the type and every dimension are known, as numbers or expressions."""
        if self.element is not None:
            return self.element.is_complete
        return self.kind == "opaque" or bool(
            self.dtype and self.dims is not None and UNKNOWN not in self.dims
        )

    def __str__(self) -> str:
        """`float32[batch, 3]`, `sequence(int64[?])`, and `float32[...]` when the rank is unknown."""
        name = DTYPES[self.dtype].name if self.dtype and self.dtype in DTYPES else "?"
        if self.kind in ("tensor", "sparse_tensor"):
            text = name + ("[...]" if self.dims is None else format_shape(self.dims))
            return text if self.kind == "tensor" else f"sparse {text}"
        if self.element is None:
            return self.kind
        return f"map({name}, {self.element})" if self.kind == "map" else f"{self.kind}({self.element})"


NOTHING = Value(kind="unknown")
"""A value of which nothing is known, not even that it is a tensor."""
OMITTED = Value(kind="unknown", length=0)
"""An optional input that is left out. Rules get None in its place."""


def sequence_of(element: Value, length: Dim = UNKNOWN) -> Value:
    return Value(kind="sequence", element=without_data(element), length=length)


def optional_of(element: Value) -> Value:
    return Value(kind="optional", element=without_data(element))


def map_of(key_dtype: int, element: Value) -> Value:
    return Value(key_dtype, kind="map", element=element)


def vector(dtype: int, elements: Iterable[Any]) -> Value:
    data = tuple(elements)
    return Value(dtype, (len(data),), data if len(data) <= MAX_ELEMENTS else None)


def without_data(value: Value) -> Value:
    return value._replace(data=None) if value.kind == "tensor" else value


# Making one value of two, and weakening one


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
