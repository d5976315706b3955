"""Sequences and optionals. The items of a short sequence are followed one by one."""

from collections.abc import Sequence
from functools import reduce

from onnxkit._shapes.rules import (
    NOTHING,
    UNKNOWN,
    Node,
    TypeMismatch,
    Value,
    agree,
    ceil_div,
    format_shape,
    normal_axis,
    optional_of,
    require,
    rule,
    sequence_of,
    total,
    with_dim,
)
from onnxkit._shapes.rules.joining import concat, cut
from onnxkit._shapes.rules.reshaping import unsqueeze
from onnxkit._shapes.values import MAX_ELEMENTS, join, same_type
from onnxkit._tensors import DTYPES
from onnxkit.errors import InferenceError


def item_of(sequence: Value) -> Value:
    """What holds of every item."""
    return sequence.element if sequence.kind == "sequence" and sequence.element is not None else NOTHING


def _listing(items: Sequence[Value], dtype: int) -> Value:
    sequence = sequence_of(reduce(join, items) if items else Value(dtype), len(items))
    return sequence._replace(data=tuple(items)) if len(items) <= MAX_ELEMENTS else sequence


def _require_items(*items: Value) -> None:
    for item in items:
        if item.element is not None or not same_type(items[0], item):
            raise TypeMismatch(f"expected tensors of one type, found {items[0]} and {item}")


def _place(sequence: Value, position: Value | None, *, past_end: bool = False) -> int | None:
    """The index in a sequence whose items are known. With no position, it is the last."""
    if sequence.data is None:
        return None
    count = len(sequence.data)
    index = count - 1 + past_end if position is None else position.item
    if not isinstance(index, int):
        return None
    if not -count <= index < count + past_end:
        raise InferenceError(f"has no position {index} in a sequence of {count}")
    return index + count if index < 0 else index


@rule("SequenceEmpty")
def empty(*, dtype: int = 1) -> Value:
    if dtype not in DTYPES:
        raise InferenceError(f"has dtype={dtype}, which is not an element type")
    return _listing([], dtype)


@rule("SequenceConstruct")
def construct(*items: Value) -> Value:
    _require_items(*items)
    return _listing(items, items[0].dtype)


@rule("SequenceInsert")
def insert(sequence: Value, item: Value, position: Value | None) -> Value:
    _require_items(item_of(sequence), item)
    index = _place(sequence, position, past_end=True)
    element = item if sequence.length == 0 and item.dtype else join(item_of(sequence), item)
    result = sequence_of(element, sequence.length + 1)
    if sequence.data is None or index is None or len(sequence.data) >= MAX_ELEMENTS:
        return result
    return result._replace(data=(*sequence.data[:index], item, *sequence.data[index:]))


@rule("SequenceErase")
def erase(sequence: Value, position: Value | None) -> Value:
    index = _place(sequence, position)
    if sequence.data is None or index is None:
        return sequence_of(item_of(sequence), sequence.length - 1)
    rest = (*sequence.data[:index], *sequence.data[index + 1 :])
    return _listing(rest, item_of(sequence).dtype) if rest else sequence._replace(data=(), length=0)


@rule("SequenceAt")
def at(sequence: Value, position: Value) -> Value:
    index = _place(sequence, position)
    return item_of(sequence) if sequence.data is None or index is None else sequence.data[index]


@rule("SequenceLength")
def length(sequence: Value) -> Value:
    return Value(dims=(), data=(sequence.length,))


@rule("SplitToSequence")
def split_to_sequence(x: Value, split: Value | None, *, axis: int, keepdims: int) -> Value:
    if x.dims is None:
        return sequence_of(Value(x.dtype))
    axis = normal_axis(axis, x.rank)
    whole = x.shape[axis]
    if split is None:
        shape = (*x.shape[:axis], *[1] * bool(keepdims), *x.shape[axis + 1 :])
        if x.data is None or not isinstance(whole, int):
            return sequence_of(Value(x.dtype, shape), whole)
        return _listing([part._replace(dims=shape) for part in cut(x, axis, (1,) * whole)], x.dtype)

    uneven = Value(x.dtype, with_dim(x.shape, axis, UNKNOWN))
    if split.dims is None:
        return sequence_of(uneven)
    if split.rank > 1:
        raise InferenceError(f"expected split to be a scalar or a list, found {format_shape(split.dims)}")
    if split.rank == 1:
        if not split.is_small:
            return sequence_of(uneven, split.dims[0])
        require(
            not any(isinstance(size, int) and size < 0 for size in split.elements), "has a negative split"
        )
        agree(total(split.elements), whole, "the sum of split and the size of the axis")
        return _listing(cut(x, axis, split.elements), x.dtype)

    chunk = split.item
    if isinstance(chunk, int) and chunk <= 0:
        raise InferenceError(f"expected a positive split, found {chunk}")
    count = ceil_div(whole, chunk)
    if isinstance(count, int) and 0 < count <= MAX_ELEMENTS:
        return _listing(cut(x, axis, (*[chunk] * (count - 1), whole - chunk * (count - 1))), x.dtype)
    return sequence_of(
        Value(x.dtype, with_dim(x.shape, axis, chunk)) if whole % chunk == 0 else uneven, count
    )


@rule("ConcatFromSequence")
def concat_from_sequence(sequence: Value, *, axis: int, new_axis: int, node: Node) -> Value:
    if new_axis not in (0, 1):
        raise InferenceError(f"expected new_axis to be 0 or 1, found {new_axis}")
    item = item_of(sequence)
    parts = list(sequence.data or [item])
    if all(part.dims is None for part in parts):
        return Value(item.dtype)
    if new_axis:
        parts = [
            part if part.dims is None else unsqueeze(part, Value(dims=(1,), data=(axis,))) for part in parts
        ]
    joined = concat(*parts, axis=axis)._replace(dtype=item.dtype)
    if sequence.data:
        return joined
    size = joined.shape[axis] * sequence.length
    return Value(item.dtype, with_dim(joined.shape, axis, node.or_new_symbol(size)))


@rule("Optional")
def optional(x: Value | None, *, type: Value | None = None) -> Value:
    content = type if x is None else x
    if content is None or content.kind == "optional":
        raise TypeMismatch("expected a tensor or a sequence, as the input or in the attribute type")
    return optional_of(content)


@rule("OptionalHasElement")
def has_element(x: Value | None) -> Value:
    is_known = x is None or x.kind in ("tensor", "sequence")
    return Value(dims=(), data=(int(x is not None),) if is_known else None)


@rule("OptionalGetElement")
def get_element(x: Value) -> Value | None:
    return x.element if x.kind == "optional" else x
