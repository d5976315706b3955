"""Changes to repeated fields in linear time, which leave the items that stay attached."""

from collections.abc import Callable, Container
from typing import Any

from onnxkit._graph import Body, annotated_names
from onnxkit._proto import GraphProto
from onnxkit._wire import RepeatedMessages, rows


def keep_indices(items: RepeatedMessages[Any], kept: Container[int]) -> int:
    """Delete all other items, and return how many they were."""
    before = len(items)
    for index in reversed(range(before)):
        if index not in kept:
            del items[index]
    return before - len(items)


def keep_where(items: RepeatedMessages[Any], test: Callable[[Any], bool]) -> int:
    return keep_indices(items, {index for index, item in enumerate(items) if test(item)})


def keep_named(items: RepeatedMessages[Any], names: Container[str]) -> int:
    return keep_indices(items, {index for index, (name,) in enumerate(rows(items, "name")) if name in names})


def drop_named(items: RepeatedMessages[Any], names: Container[str]) -> int:
    kept = {index for index, (name,) in enumerate(rows(items, "name")) if name not in names}
    return keep_indices(items, kept)


def reorder(items: RepeatedMessages[Any], order: list[int]) -> None:
    held = list(items)  # An item keeps its identity only while it is held.
    rank = {id(held[index]): position for position, index in enumerate(order)}
    items.sort(key=lambda item: rank[id(item)])


def forget(body: Body, gone: set[str]) -> None:
    """Remove the types and annotations of values that no longer exist."""
    drop_named(body.value_info, gone)
    if isinstance(body, GraphProto):
        keep_where(body.quantization_annotation, lambda entry: gone.isdisjoint(annotated_names(entry)))
