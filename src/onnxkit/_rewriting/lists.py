"""Changes to repeated fields in linear time, which leave the items that stay attached."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from onnxkit._graph import Body, annotated_names
from onnxkit._proto import GraphProto
from onnxkit._wire import RepeatedMessages, rows


def drop_indices(items: RepeatedMessages[Any], indices: Sequence[int]) -> int:
    """Delete the items at some ascending positions, a run at a time, and return how many they were."""
    end = len(indices)
    for start in reversed(range(end)):
        if not start or indices[start - 1] + 1 != indices[start]:
            del items[indices[start] : indices[end - 1] + 1]
            end = start
    return len(indices)


def keep_where(items: RepeatedMessages[Any], test: Callable[[Any], bool]) -> int:
    return drop_indices(items, [index for index, item in enumerate(items) if not test(item)])


def keep_named(items: RepeatedMessages[Any], names: Container[str]) -> int:
    return drop_indices(
        items, [index for index, (name,) in enumerate(rows(items, "name")) if name not in names]
    )


def drop_named(items: RepeatedMessages[Any], names: Container[str]) -> int:
    return drop_indices(items, [index for index, (name,) in enumerate(rows(items, "name")) if name in names])


def reorder(items: RepeatedMessages[Any], order: Sequence[int]) -> None:
    held = list(items)  # An item keeps its identity only while it is held.
    rank = {id(held[index]): position for position, index in enumerate(order)}
    items.sort(key=lambda item: rank[id(item)])


def forget(body: Body, gone: set[str]) -> None:
    """Remove the types and annotations of values that no longer exist."""
    drop_named(body.value_info, gone)
    if isinstance(body, GraphProto):
        keep_where(body.quantization_annotation, lambda entry: gone.isdisjoint(annotated_names(entry)))
