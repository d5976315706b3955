"""Sharing out a model's tensors among data files, as the commands do."""

from collections.abc import Collection
from typing import NamedTuple

from onnxkit._proto import ModelProto, TensorProto
from onnxkit._storage.data_files import aligned
from onnxkit._storage.marking import SIZE_THRESHOLD, movable_tensors
from onnxkit._storage.notices import warn
from onnxkit._storage.references import external_tensors, is_external, read_entries
from onnxkit._wire import find_all
from onnxkit._wording import counted, human_size, quoted


class Shard(NamedTuple):
    """The tensors of one data file."""

    tensors: list[TensorProto]
    location: str | None = None
    """Where the source had them."""


def by_size(model: ModelProto, max_file_size: int | None) -> list[Shard]:
    """Every large tensor, in order, in as many files as the limit takes."""
    shards: list[Shard] = []
    oversized = []
    end = 0
    for tensor, size in movable_tensors(model, attributes=True):
        if size < SIZE_THRESHOLD:
            continue
        end = aligned(end, size) + size
        if not shards or (max_file_size and end > max_file_size):
            shards.append(Shard([]))
            end = size
        shards[-1].tensors.append(tensor)
        if max_file_size and size > max_file_size:
            oversized.append(tensor)
    if max_file_size and oversized:
        warn(
            f"A tensor cannot be split, so {counted(len(oversized), 'data file')} will be over "
            f"{human_size(max_file_size)}. The first holds {quoted(oversized[0].name)}."
        )
    return shards


def as_in(model: ModelProto, sources: Collection[ModelProto]) -> list[Shard]:
    """Each tensor where the sources, loaded without their data, have it. A new large one joins the last."""
    if not any(map(external_tensors, sources)):
        return []
    places: dict[tuple[str, tuple[int, ...]], tuple[int, str] | None] = {}
    for index, source in enumerate(sources):
        for tensor in find_all(source, TensorProto):
            location = read_entries(tensor).get("location", "")
            places.setdefault(_identity(tensor), (index, location) if is_external(tensor) else None)
    latest = next(filter(None, places.values()), None)
    files: dict[tuple[int, str], list[TensorProto]] = {}
    for tensor, size in movable_tensors(model, attributes=True):
        if place := places.get(_identity(tensor), latest if size >= SIZE_THRESHOLD else None):
            files.setdefault(place, []).append(tensor)
            latest = place
    return [Shard(tensors, location) for (_, location), tensors in files.items()]


def _identity(tensor: TensorProto) -> tuple[str, tuple[int, ...]]:
    """What a tensor is known by across an edit. Those in attributes often have no name."""
    return tensor.name, tuple(tensor.dims)
