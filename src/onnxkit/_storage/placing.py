"""Where each tensor is on disk already, which tensors share a new data file, and at which offsets."""

import copy
import functools
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from onnxkit._proto import ModelProto, TensorProto
from onnxkit._storage import system
from onnxkit._storage.external import DataFolder, Extent
from onnxkit._storage.files import read_file, warn
from onnxkit._storage.ownership import MAX_PADDING
from onnxkit._storage.plan import Content, Piece
from onnxkit._storage.references import (
    SIZE_THRESHOLD,
    Fault,
    Reference,
    drop_data,
    is_external,
    movable_tensors,
    read_reference,
    set_reference,
    stored_size,
)
from onnxkit._tensors import is_lazy, raw_size
from onnxkit._wire import defer_bytes, find_all, origin_of, release_pages, view_bytes
from onnxkit._wording import counted, human_size, quoted

_PAGE = 4096
_CACHE_LINE = 64
_COMPARED = 64 << 10  # At a time, since most tensors that differ do so at once.
_COPIED = 1024  # A field of up to this size has no origin.

Span: TypeAlias = tuple[int, int]
"""The start and end of some bytes in a file."""


class Home(NamedTuple):
    """Bytes on disk that equal a tensor's."""

    path: str
    extent: Extent

    @property
    def span(self) -> Span:
        return self.extent.start, self.extent.end


class Weight(NamedTuple):
    """A tensor on its way to a data file."""

    tensor: TensorProto
    size: int
    home: Home | None
    asked: int | None = None
    """The offset that the caller chose."""

    def is_in(self, path: str | None) -> bool:
        return self.home is not None and self.home.path == path


class Homes:
    """Finds the bytes of a tensor among those that models have in data files."""

    def __init__(self, data: Iterable[tuple[DataFolder, Mapping[str, list[Extent]]]]) -> None:
        self._by_origin: dict[tuple[system.Stamp, int, int], Home] = {}
        self._by_name: dict[tuple[str, int], list[Home]] = {}
        self._small: list[Home] = []
        self._read = functools.cache(functools.partial(read_file, mapped=True))
        for folder, files in data:
            for path, extents in files.items():
                with suppress(Fault):
                    if extents and (stamp := system.stamp_of(folder.readable(extents[0].location))):
                        for extent in extents:
                            self._add(Home(path, extent), stamp)

    def _add(self, home: Home, stamp: system.Stamp) -> None:
        extent = home.extent
        if extent.end > stamp.size:
            return
        if extent.size <= _COPIED:
            self._small.append(home)
        else:
            self._by_origin.setdefault((stamp, extent.start, extent.size), home)
            self._by_name.setdefault((extent.tensor.name, extent.size), []).append(home)

    def weigh(self, tensor: TensorProto, asked: int | None = None) -> Weight:
        size = stored_size(tensor)
        is_at_hand = raw_size(tensor) == size and not is_lazy(tensor)
        home = self._find(tensor.name, view_bytes(tensor, "raw_data")) if is_at_hand else None
        return Weight(tensor, size, home if home and asked in (None, home.extent.start) else None, asked)

    def _find(self, name: str, data: memoryview) -> Home | None:
        if len(data) <= _COPIED:
            equals = self._by_content.get(bytes(data))
            # Equal ones are handed out in turn, so that each tensor gets its own back.
            return None if not equals else equals.popleft() if len(equals) > 1 else equals[0]
        if (found := origin_of(data)) and (
            home := self._by_origin.get((found[0].stamp, found[1], len(data)))
        ):
            return home
        namesakes = self._by_name.get((name, len(data)), [])[:2]  # Many may have no name.
        return next((home for home in namesakes if same_bytes(data, self._bytes_of(home))), None)

    @functools.cached_property
    def _by_content(self) -> dict[bytes, deque[Home]]:
        homes: dict[bytes, deque[Home]] = {}
        for home in self._small:
            homes.setdefault(bytes(self._bytes_of(home)), deque()).append(home)
        return homes

    def _bytes_of(self, home: Home) -> memoryview:
        return self._read(home.path)[slice(*home.span)]


class Shard(NamedTuple):
    """The tensors of one data file, and the file that they come from."""

    weights: list[Weight]
    path: str | None = None


def shards_by_size(model: ModelProto, homes: Homes, max_file_size: int | None) -> list[Shard]:
    """Every large tensor, in order, in as many files as the limit takes."""
    weights = list(map(homes.weigh, large_tensors(model)))
    if not max_file_size:
        paths = {weight.home and weight.home.path for weight in weights}
        return [Shard(weights, paths.pop() if len(paths) == 1 else None)] if weights else []
    shards: list[Shard] = []
    shard_of = {}
    end = 0
    for weight in weights:
        if (tie := tie_of(weight)) not in shard_of:
            end = aligned(end, weight.size) + weight.size
            if not shards or end > max_file_size:
                shards.append(Shard([]))
                end = weight.size
            shard_of[tie] = shards[-1]
        shard_of[tie].weights.append(weight)
    if oversized := [shard.weights[0] for shard in shards if shard.weights[0].size > max_file_size]:
        warn(
            f"A tensor cannot be split, so {counted(len(oversized), 'data file')} will be over "
            f"{human_size(max_file_size)}. The first holds {quoted(oversized[0].tensor.name)}."
        )
    return shards


def shards_as_in(model: ModelProto, homes: Homes, sources: dict[str, ModelProto]) -> list[Shard]:
    """Each tensor where the sources have it or its namesake. A new large one joins the one before it."""
    places: dict[tuple[str, tuple[int, ...]], str | None] = {}
    for path, source in sources.items():
        folder = DataFolder.of(path)
        for tensor in find_all(source, TensorProto):
            with suppress(Fault):
                location = is_external(tensor) and read_reference(tensor).location
                places.setdefault(_identity(tensor), folder.entry(location) if location else None)
    inline_in = {system.real_path(path) for path in sources}
    latest = next(filter(None, places.values()), None)
    shards: dict[str, list[Weight]] = {}
    for tensor, size in movable_tensors(model, attributes=True):
        is_large = size >= SIZE_THRESHOLD
        file = places.get(_identity(tensor), latest if is_large else None)
        was_inline = file is None and _identity(tensor) in places
        if is_large and is_lazy(tensor):
            file = file or latest
        elif (was_inline and not is_large) or _file_behind(tensor) in inline_in:
            continue
        weight = homes.weigh(tensor)
        if file := weight.home.path if weight.home else file:
            shards.setdefault(file, []).append(weight)
            latest = file
    return [Shard(weights, path) for path, weights in shards.items()]


def _identity(tensor: TensorProto) -> tuple[str, tuple[int, ...]]:
    """What a tensor is known by across an edit. Those in attributes often have no name."""
    return tensor.name, tuple(tensor.dims)


def _file_behind(tensor: TensorProto) -> str | None:
    found = None if is_lazy(tensor) else origin_of(view_bytes(tensor, "raw_data"))
    return found[0].path if found else None


def large_tensors(model: ModelProto) -> Iterator[TensorProto]:
    movable = movable_tensors(model, attributes=True)
    return (tensor for tensor, size in movable if size >= SIZE_THRESHOLD)


def same_bytes(left: memoryview, right: memoryview) -> bool:
    # As bytes, which compare many times faster than views.
    if len(left) <= _COMPARED:
        return bytes(left) == bytes(right)
    try:
        return len(left) == len(right) and all(
            bytes(left[start : start + _COMPARED]) == bytes(right[start : start + _COMPARED])
            for start in range(0, len(left), _COMPARED)
        )
    finally:
        release_pages(left)
        release_pages(right)


def aligned(offset: int, size: int) -> int:
    """The first offset from `offset` on where a tensor may start. Runtimes map large ones by the page."""
    return offset + -offset % (_PAGE if size >= _PAGE else _CACHE_LINE)


def tie_of(weight: Weight) -> Hashable:
    """What tensors that share one range of a file have in common."""
    if weight.home:
        return weight.home.path, weight.home.span
    is_shared = raw_size(weight.tensor) > _COPIED and not is_lazy(weight.tensor)
    found = origin_of(view_bytes(weight.tensor, "raw_data")) if is_shared else None
    return (*found, weight.size) if found else id(weight.tensor)


def place(weights: Sequence[Weight], path: str, kept: Sequence[Span]) -> list[int]:
    """An offset for each weight in the new file at `path`, which keeps some spans of the old one."""
    asked = [weight.asked for weight in weights if weight.asked is not None]
    if not kept and len(asked) == len(weights) and _is_tidy(weights, asked):
        return asked

    def end(offsets: list[int]) -> int:
        ends = (offset + weight.size for weight, offset in zip(weights, offsets, strict=True))
        return max([*ends, *(end for _, end in kept)], default=0)

    packed = _fill(weights, {}, kept)
    settled = {tie_of(weight): weight.home.span for weight in weights if weight.home and weight.is_in(path)}
    # What has not changed stays where it is, unless that leaves holes which nothing fills.
    return min(_fill(weights, settled, kept), packed, key=end) if settled else packed


def _is_tidy(weights: Sequence[Weight], offsets: list[int]) -> bool:
    """Whether the offsets leave no overlap and no large hole."""
    end = 0
    for offset, size in sorted(zip(offsets, (weight.size for weight in weights), strict=True)):
        if not 0 <= offset - end <= MAX_PADDING:
            return False
        end = offset + size
    return True


def _fill(weights: Sequence[Weight], settled: Mapping[Hashable, Span], kept: Sequence[Span]) -> list[int]:
    """Give out offsets in order, using the holes between the spans that cannot move."""
    obstacles = joined([*settled.values(), *kept])[::-1]
    starts = {tie: start for tie, (start, _) in settled.items()}
    offsets, end = [], 0
    for weight in weights:
        if (tie := tie_of(weight)) not in starts:
            while obstacles and aligned(end, weight.size) + weight.size > obstacles[-1][0]:
                end = max(end, obstacles.pop()[1])
            starts[tie] = aligned(end, weight.size)
            end = starts[tie] + weight.size
        offsets.append(starts[tie])
    return offsets


def joined(spans: Iterable[Span]) -> list[Span]:
    """The same bytes as spans that are in order and do not touch."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        elif start < end:
            result.append((start, end))
    return result


def spans_of(extents: Iterable[Extent]) -> list[Span]:
    return joined((extent.start, extent.end) for extent in extents)


class DataFile(NamedTuple):
    """A file to write: the weights at their offsets, and the spans that it keeps of the old file."""

    location: str
    path: str
    weights: Sequence[Weight]
    offsets: Sequence[int]
    kept: Sequence[Span]

    def point_tensors_at(self, location: str) -> None:
        for weight, offset in zip(self.weights, self.offsets, strict=True):
            drop_data(weight.tensor)
            set_reference(weight.tensor, Reference(location, offset, weight.size))


def pieces_of(file: DataFile, requests: dict[int, list[Content]]) -> tuple[list[Piece], int]:
    """The contents of a data file, in the order of the model, and its size."""
    old = read_file(file.path, mapped=True) if file.kept else memoryview(b"")
    pieces = [Piece(start, old[start:end]) for start, end in file.kept]
    written: set[Span] = set()
    for (tensor, size, *_), offset in zip(file.weights, file.offsets, strict=True):
        if (offset, offset + size) not in written:
            written.add((offset, offset + size))
            is_at_hand = raw_size(tensor) and not is_lazy(tensor)
            pieces.append(Piece(offset, view_bytes(tensor, "raw_data") if is_at_hand else copy.copy(tensor)))
        pieces += (Piece(offset, request) for request in requests.get(id(tensor), []))
    return pieces, max(end for _, end in (*written, *file.kept))


def compute_once(
    model: ModelProto, files: list[DataFile], *, encoded_twice: bool
) -> dict[int, list[Content]]:
    """Have the lazy tensors that stay inline keep their values, where they would be computed again.

    Scales come from the same computation as their weight, so they must be asked for next to it.
    Returns those requests, by the tensor that they follow.
    """
    leaving = {id(weight.tensor) for file in files for weight in file.weights}
    lazy = [tensor for tensor in find_all(model, TensorProto) if is_lazy(tensor)] if files else []
    requests: dict[int, list[Content]] = {}
    latest = next((id(tensor) for tensor in lazy if id(tensor) in leaving), 0)
    for tensor in lazy:
        if id(tensor) in leaving:
            latest = id(tensor)
        elif encoded_twice or raw_size(tensor) < SIZE_THRESHOLD:
            requests.setdefault(latest, []).append(_keep_values(tensor))
    return requests


def _keep_values(tensor: TensorProto) -> Content:
    """Make a lazy tensor compute only once. Returns a content that does so, and writes nothing."""
    compute = functools.cache(functools.partial(view_bytes, copy.copy(tensor), "raw_data"))
    defer_bytes(tensor, "raw_data", raw_size(tensor), compute)
    return lambda _: compute()
