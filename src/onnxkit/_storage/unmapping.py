"""A function that is given a path leaves no file mapped.

Its caller may remove the file next. While that is mapped, Windows refuses, and NFS keeps it in its folder.
A mapping ends with the last reference to it, and two kinds outlast the call: cycles among the views
of a graph, and the frames of a traceback.
"""

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar, cast

from onnxkit._storage.files import Origin

_P = ParamSpec("_P")
_R = TypeVar("_R")


def unmaps_files(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Unmap what the function mapped, once it has returned or raised. A generator does so at its end."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        unmapping = _Unmapping()
        with unmapping:
            result = function(*args, **kwargs)
        return cast("_R", unmapping.after(result)) if isinstance(result, GeneratorType) else result

    return call


class _Unmapping:
    def __init__(self) -> None:
        self._start = Origin.next_number()

    def __enter__(self) -> None:
        self._callers_error = sys.exception()

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if error and self._is_due():
            self._clear_frames(error)
        # The young objects first: a large program's old ones take a tenth of a second.
        for generation in 1, 2:
            if self._is_due():
                gc.collect(generation)

    def after(self, items: Iterator[Any]) -> Iterator[Any]:
        with self:
            yield from items

    def _is_due(self) -> bool:
        return any(origin.number > self._start and origin.mapping is not None for origin in Origin.in_use())

    def _clear_frames(self, error: BaseException | None) -> None:
        import traceback

        while error and error is not self._callers_error:
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
