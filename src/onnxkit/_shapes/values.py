"""What is known of a value before the model runs: its type, its shape and, if small, its contents."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

from onnxkit._shapes.dims import Shape, format_shape, product
from onnxkit._shapes.expr import UNKNOWN, Dim
from onnxkit._tensors import DTYPES

MAX_ELEMENTS = 256
"""The contents of larger tensors are not followed."""

Kind: TypeAlias = Literal["tensor", "sparse_tensor", "sequence", "optional", "map", "opaque", "unknown"]


class Undetermined(Exception):
    """A rule asked for what is not known. Its outputs get their element types and no shape."""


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
