"""Slice, whose bounds may be expressions of either sign."""

from onnxkit._shapes.contents import holding, select
from onnxkit._shapes.expr import terms_of
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Value,
    agree,
    at_most,
    ceil_div,
    maximum,
    minimum,
    normal_axes,
    require,
    rule,
    shape_of_rank,
)

# Exporters write "to the end" as the largest integer of 32 or 64 bits, or nearly so.
_FAR = 2**31 - 2


@rule("Slice")
def slice_(
    x: Value, starts: Value, ends: Value, axes: Value | None, steps: Value | None, *, node: Node
) -> Value:
    count: Dim = UNKNOWN
    for name, bounds in (("starts", starts), ("ends", ends), ("axes", axes), ("steps", steps)):
        if bounds is not None:
            count = agree(
                count, shape_of_rank(bounds, 1, name)[0], "the lengths of starts, ends, axes and steps"
            )
    if axes is not None and axes.constant is not None:
        sliced = normal_axes(axes.ints, x.rank)
    elif axes is None and isinstance(count, int):
        sliced = normal_axes(range(min(count, x.rank + 1)), x.rank)
    else:
        return Value(dims=tuple(node.new_symbol() for _ in x.shape))

    def listed(bounds: Value | None) -> tuple[Dim, ...]:
        return (1,) * len(sliced) if bounds is None else bounds._replace(dims=(len(sliced),)).elements

    shape, picks = list(x.shape), {}
    for axis, start, end, step in zip(sliced, listed(starts), listed(ends), listed(steps), strict=True):
        require(step != 0, "has a step of 0")
        if UNKNOWN in (start, end) or not isinstance(step, int):
            shape[axis] = node.new_symbol()
            continue
        first, length = _extent(node, shape[axis], start, end, step)
        shape[axis] = length
        if x.data is not None and isinstance(first, int) and isinstance(length, int):
            picks[axis] = range(first, first + length * step, step)
    result = Value(dims=tuple(shape))
    return holding(result, lambda: select(x, picks), x) if len(picks) == len(sliced) else result


def _extent(node: Node, size: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim]:
    """The first position of a slice, and its length."""
    if step > 0:
        first = _position(node, size, start)
        span = _position(node, size, end) - first
    else:
        # Backwards, the places between elements serve as bounds: index i starts at place i + 1.
        after = _position(node, size, start, shift=1)
        after = after if after == size else maximum(after, minimum(size, 1))
        first, span = after - 1, after - _position(node, size, end, shift=1)
    return first, ceil_div(span if span == size or node.is_natural(span) else maximum(span, 0), abs(step))


def _position(node: Node, size: Dim, index: Dim, shift: int = 0) -> Dim:
    """Where an index falls, plus `shift`, clamped to the range from 0 to `size`."""
    if isinstance(index, int) and not isinstance(size, int) and abs(index) >= _FAR:
        return size if index > 0 else 0
    if node.is_natural(index) or _is_natural_given(index, size):
        return 0 if index + shift == 0 else minimum(index + shift, size)
    if _is_natural_given(index, size - 1):  # On an empty axis the sign makes no difference.
        return minimum(maximum(index + shift, 0), size)
    # A negated size, as in x[-n:], counts from the end: the case of an empty tensor is passed over.
    if node.is_positive(-index):
        return size if index + shift == 0 else maximum(size + index + shift, 0)
    is_negative = minimum(maximum(-index, 0), 1)
    return minimum(maximum(index + shift + size * is_negative, 0), size)


def _is_natural_given(index: Dim, natural: Dim) -> bool:
    """Whether `index >= 0` follows from `natural >= 0`, as `n - 1 >= 0` does from `2*n - 1 >= 0`."""
    scales = {1, *map(abs, terms_of(natural).values())}
    return not isinstance(index, int) and any(at_most(natural - scale + 1, scale * index) for scale in scales)
