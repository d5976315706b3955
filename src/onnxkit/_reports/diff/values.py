"""Compares tensors and attributes by their values, a piece at a time, whichever way each is stored."""

from __future__ import annotations

import copy
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from onnxkit._graph import Stored, attribute_graphs, attribute_value, values_of
from onnxkit._proto import AttributeProto, GraphProto, SparseTensorProto, TensorProto
from onnxkit._reports.subject import type_name
from onnxkit._shapes import format_shape
from onnxkit._tensors import (
    CHUNK,
    DATA_FIELDS,
    Array,
    array_chunks,
    byte_chunks,
    data_fault,
    describe,
    element_chunks,
    from_array,
    np,
    to_array,
    to_dense,
)
from onnxkit._wire import present_fields, view_numbers
from onnxkit._wording import counted, printable, quoted
from onnxkit.errors import TensorError

_PLAIN_FIELDS = ("ref_attr_name", "i", "s", "ints", "strings", "tp", "type_protos")
_MOST_SHOWN = 8


class Errors(NamedTuple):
    largest: float | None = None
    relative: float | None = None


def type_text(stored: Stored) -> str:
    return type_name(values_of(stored).data_type) + format_shape(stored.dims)


def is_numeric(stored: Stored) -> bool:
    """Whether it is a whole, sound tensor of numbers."""
    tensor = values_of(stored)
    return not (data_fault(tensor) or tensor.data_type == TensorProto.STRING or tensor.HasField("segment"))


def are_same(a: Stored, b: Stored) -> bool:
    """Whether type, shape and values agree. Every NaN equals every other, and -0.0 is not 0.0."""
    if type_text(a) != type_text(b):
        return False
    if isinstance(a, SparseTensorProto) or isinstance(b, SparseTensorProto):
        return _sparse_are_same(a, b)
    if not (is_numeric(a) and is_numeric(b)):
        return _data_only(a) == _data_only(b)
    # Copying a piece, to compare it as bytes, is many times faster than comparing the views.
    if all(bytes(x) == bytes(y) for x, y in zip(byte_chunks(a, CHUNK), byte_chunks(b, CHUNK), strict=True)):
        return True
    return all(map(_pieces_are_same, element_chunks(a), element_chunks(b)))


def errors_between(a: Stored, b: Stored) -> Errors:
    """The errors of two tensors of any types, or none if their elements cannot be set side by side."""
    if list(a.dims) != list(b.dims) or not (is_numeric(a) and is_numeric(b)):
        return Errors()
    try:
        return measure(*_aligned(a, b))
    except TensorError:
        return Errors()


def measure(first: Iterable[Array], second: Iterable[Array]) -> Errors:
    largest = error_squares = squares = 0.0
    with np.errstate(all="ignore"):
        for x, y in zip(first, second, strict=True):
            errors, sizes = _distances(x, y), np.abs(_widened(x))
            largest = max(largest, float(errors.max()))
            error_squares += _squares(errors)
            piece_squares = _squares(sizes)
            if not math.isfinite(piece_squares):
                piece_squares = _squares(sizes[np.isfinite(sizes)])
            squares += piece_squares
    if not error_squares or not squares or math.isinf(error_squares):
        return Errors(largest, math.inf if error_squares else 0.0)
    return Errors(largest, math.sqrt(error_squares / squares))


def _data_only(tensor: TensorProto) -> TensorProto:
    data = copy.copy(tensor)
    for field in present_fields(tensor):
        if field.name not in (*DATA_FIELDS, "segment"):
            data.ClearField(field.name)
    return data


def _squares(piece: Array) -> float:
    """Not `np.dot`, whose threads cost more than they save on a piece."""
    return float(np.einsum("i,i", piece, piece))


def _widened(piece: Array) -> Array:
    return piece.astype(np.complex128 if piece.dtype.kind == "c" else np.float64, copy=False)


def _distances(x: Array, y: Array) -> Array:
    if x.dtype == y.dtype and x.dtype.name in ("int64", "uint64"):
        # Neighbours above 2**53 are one and the same float.
        gaps: Array = np.maximum(x, y).view(np.uint64) - np.minimum(x, y).view(np.uint64)
        return gaps.astype(np.float64)
    x, y = _widened(x), _widened(y)
    distances: Array = np.abs(x - y)
    if np.isnan(distances.max()):
        distances[np.isnan(distances)] = math.inf
        distances[(x == y) | (np.isnan(x) & np.isnan(y))] = 0
    return distances


def _pieces_are_same(x: Array, y: Array) -> bool:
    """For pieces whose bytes may differ in padding, in a NaN's payload, or in how they spell True."""
    if x.dtype.kind in "iu":
        return bool(np.array_equal(x, y))
    if x.dtype.kind == "b":
        return bool(np.array_equal(x.view(np.uint8) != 0, y.view(np.uint8) != 0))
    with np.errstate(all="ignore"):
        x, y = _widened(x).view(np.float64), _widened(y).view(np.float64)
    return bool(((x.view(np.uint64) == y.view(np.uint64)) | (np.isnan(x) & np.isnan(y))).all())


def _sparse_are_same(a: Stored, b: Stored) -> bool:
    try:
        if is_numeric(a) and is_numeric(b):
            return all(map(_pieces_are_same, *_aligned(a, b)))
        if values_of(a).data_type == TensorProto.STRING:
            first, second = map(_dense, _without_gaps(a, b))
            return bool(np.array_equal(first, second))
    except TensorError:
        pass  # A damaged tensor is still the same as its copy.
    return a == b


def _aligned(a: Stored, b: Stored) -> tuple[Iterator[Array], Iterator[Array]]:
    first, second = (
        element_chunks(stored) if isinstance(stored, TensorProto) else array_chunks(to_dense(stored))
        for stored in _without_gaps(a, b)
    )
    return first, second


def _dense(stored: Stored) -> Array:
    return to_array(stored) if isinstance(stored, TensorProto) else to_dense(stored)


def _without_gaps(a: Stored, b: Stored) -> tuple[Stored, Stored]:
    """Of two sparse tensors, only the places where either has a value: their shape may be vast."""
    if isinstance(a, TensorProto) or isinstance(b, TensorProto):
        return a, b
    positions = [_positions(a), _positions(b)]
    places = np.union1d(*positions)
    first, second = (
        SparseTensorProto(
            values=sparse.values, indices=from_array(np.searchsorted(places, at)), dims=[len(places)]
        )
        for sparse, at in zip((a, b), positions, strict=True)
    )
    return first, second


def _positions(sparse: SparseTensorProto) -> Array:
    indices = to_array(sparse.indices) if sparse.HasField("indices") else np.zeros(0, np.int64)
    if indices.ndim == 1 and indices.dtype.kind == "i":
        return indices
    try:
        return np.asarray(np.ravel_multi_index(tuple(indices.T), tuple(sparse.dims)))
    except (TypeError, ValueError):
        raise TensorError(f"{describe(sparse.values.name)} has indices that do not fit its shape.") from None


def changed_attributes(
    old: Mapping[str, AttributeProto],
    new: Mapping[str, AttributeProto],
    old_defaults: Mapping[str, Any],
    new_defaults: Mapping[str, Any],
) -> Iterator[tuple[str, str, str]]:
    """The name and both values of each that differs. The contents of graphs are for the caller to compare."""
    for name in {**old, **new}:
        if name in old and name in new:
            if not _are_same(old[name], new[name]):
                yield name, _text(old[name]), _text(new[name]) + _remark(old[name], new[name])
        elif name in old:
            if not _spells(old[name], default := new_defaults.get(name)):
                yield name, _text(old[name]), _value_text(default)
        elif not _spells(new[name], default := old_defaults.get(name)):
            yield name, _value_text(default), _text(new[name])


def _spells(attribute: AttributeProto, default: Any) -> bool:
    """Compared as text, in which 1 is not 1.0 and 0.0 is not -0.0."""
    return (
        default is not None
        and not attribute.ref_attr_name
        and repr(attribute_value(attribute)) == repr(default)
    )


def _are_same(a: AttributeProto, b: AttributeProto) -> bool:
    if a.type and b.type and a.type != b.type:
        return False
    first, second = _tensors_of(a), _tensors_of(b)
    return (
        all(getattr(a, field) == getattr(b, field) for field in _PLAIN_FIELDS)
        and struct.pack("f", a.f) == struct.pack("f", b.f)
        and bytes(view_numbers(a.floats)) == bytes(view_numbers(b.floats))
        and len(attribute_graphs(a)) == len(attribute_graphs(b))
        and len(first) == len(second)
        and all(map(are_same, first, second))
    )


def _tensors_of(attribute: AttributeProto) -> list[Stored]:
    single = (getattr(attribute, field) for field in ("t", "sparse_tensor") if attribute.HasField(field))
    return [*single, *attribute.tensors, *attribute.sparse_tensors]


def _text(attribute: AttributeProto) -> str:
    if attribute.ref_attr_name:
        return f"@{printable(attribute.ref_attr_name)}"
    return _value_text(attribute_value(attribute))


def _value_text(value: Any) -> str:
    match value:
        case tuple() if len(value) > _MOST_SHOWN:
            return counted(len(value), "value")
        case tuple():
            return f"[{', '.join(map(_value_text, value))}]"
        case str():
            return quoted(value[:200])
        case int():
            return str(value)
        case float():
            return f"{value:.8g}"
        case TensorProto() | SparseTensorProto():
            return type_text(value)
    return "a graph" if isinstance(value, GraphProto) else "a type" if value is not None else "none"


def _remark(before: AttributeProto, after: AttributeProto) -> str:
    """Says more where both values would read alike."""
    if _text(before) != _text(after):
        return ""
    largest = errors_between(before.t, after.t).largest if before.HasField("t") else None
    return ", with other contents" if largest is None else f", off by up to {largest:.3g}"
