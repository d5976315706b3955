"""Saving as the commands do: in the layout of the source, and never at another model's cost."""

import copy
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from onnxkit._proto import PROTOBUF_LIMIT, ModelProto
from onnxkit._storage import layout, neighbours
from onnxkit._storage.atomic import DRAFT_MARK, is_stream
from onnxkit._storage.encoding import BINARY, StrPath, choose_format
from onnxkit._storage.external_reading import load_tensors
from onnxkit._storage.folder import DataFolder, entry_path
from onnxkit._storage.marking import default_location, stored_size
from onnxkit._storage.notices import warn
from onnxkit._storage.references import Reference, drop_reference, external_tensors, set_reference
from onnxkit._storage.saving import save_marked
from onnxkit._wording import human_size
from onnxkit.errors import ConvertError

_REFERENCE_SIZE = 512  # The most that a tensor's entries take in the model's file.


def write_model(
    model: ModelProto,
    path: StrPath,
    *,
    like: StrPath | Sequence[StrPath] = (),
    external_data: bool | None = None,
    max_file_size: int | None = None,
    also_read: Sequence[StrPath] = (),
) -> list[str]:
    """Save a model, without changing it, and return the paths of the files written, its own first.

    Args:
        model: The model. The data of its external tensors is taken from beside the first of `like`.
        path: The file to write, in the format of its suffix.
        like: The model files that were read. Their layout is kept, and their data files are left alone.
        external_data: Overrides the layout. Otherwise only a model over 2 GiB changes it, with a warning.
        max_file_size: The most bytes in one data file. It implies `external_data`.
        also_read: Other inputs, which must not be overwritten.
    """
    target = os.fsdecode(path)
    _refuse_other_formats(target)
    names = map(os.fsdecode, [like] if isinstance(like, str | bytes | os.PathLike) else like)
    sources = {name: neighbours.skeleton(name) for name in names}
    replaced = [name for name in sources if entry_path(target) in neighbours.names_of(name)]
    inputs = set(map(os.fsdecode, also_read))
    for name in sources.keys() - replaced:
        inputs |= {name, *neighbours.data_files_of(name, sources[name])}
    neighbours.refuse_overwriting(target, inputs)

    model = _with_all_data(model, next(iter(sources), target))
    if external_data or max_file_size:
        shards = layout.by_size(model, max_file_size)
    elif external_data is None and not is_stream(target):
        shards = _under_limit(model, layout.as_in(model, sources.values()), target)
    else:
        shards = []

    folder = DataFolder.of(target)
    old_files = neighbours.data_files_of(
        target, sources[replaced[0]] if replaced else neighbours.skeleton(target, BINARY)
    )
    is_spare = _spare_file_test(target, inputs)
    locations = _name_files(shards, folder, old_files if replaced else set(), is_spare)
    for location, shard in zip(locations, shards, strict=True):
        for tensor in shard.tensors:
            set_reference(tensor, Reference(location))
    save_marked(model, target, choose_format(None, target))

    _remove_stale(old_files - set(map(folder.entry, locations)), target, is_spare)
    return [target, *(os.path.join(os.path.dirname(target), location) for location in locations)]


def _with_all_data(model: ModelProto, model_path: str) -> ModelProto:
    """A copy of the model in which every tensor is inline, and mapped if it was in a file."""
    model = copy.copy(model)
    tensors = external_tensors(model)
    load_tensors(tensors, DataFolder.of(model_path), mapped=True)
    for tensor in tensors:
        drop_reference(tensor)
    return model


def _refuse_other_formats(target: str) -> None:
    """The name would promise what the file is not, and a file of that format may be there already."""
    suffix = os.path.splitext(target)[1].lower()
    if suffix in (".safetensors", ".npz"):
        raise ConvertError(f"{target} would hold weights, not a model. Use `onnxkit weights export`.")
    if suffix == ".ort":
        raise ConvertError(f"{target} has the suffix of a format that only onnxruntime writes. Use .onnx.")


def _under_limit(model: ModelProto, shards: list[layout.Shard], target: str) -> list[layout.Shard]:
    """The shards, unless they leave more in the model's file than protobuf can read."""
    size = model.ByteSize()
    moved = sum(stored_size(tensor) - _REFERENCE_SIZE for shard in shards for tensor in shard.tensors)
    if size - moved <= PROTOBUF_LIMIT:
        return shards
    shards = layout.by_size(model, None)
    if shards:
        warn(
            f"The model takes {human_size(size)}, and onnxruntime cannot open a file over 2 GiB, "
            f"so the weights of {target} are saved as external data."
        )
    return shards


def _spare_file_test(target: str, inputs: set[str]) -> Callable[[str], bool]:
    """Tells whether a path may be replaced or removed. The folder is searched once, if at all."""
    needed = neighbours.with_link_targets(inputs)
    used = functools.cache(lambda: neighbours.tensors_of_neighbours(target))
    return lambda path: path not in needed and not (os.path.lexists(path) and path in used())


def _name_files(
    shards: list[layout.Shard], folder: DataFolder, reusable: set[str], is_spare: Callable[[str], bool]
) -> list[str]:
    """`model.onnx.data`, `model.onnx.2.data` and so on, but a model saved in place keeps its names."""
    kept: dict[str, int] = {}
    for index, shard in enumerate(shards):
        if shard.location and shard.location.isprintable() and DRAFT_MARK not in shard.location:
            path = folder.entry(shard.location)
            if path in reusable and is_spare(path):
                kept.setdefault(path, index)
    locations = {index: shards[index].location for index in kept.values()}
    candidates = (default_location(folder.model_path or "", number) for number in itertools.count(1))
    fresh = (name for name in candidates if (path := folder.entry(name)) not in kept and is_spare(path))
    return [locations.get(index) or next(fresh) for index in range(len(shards))]


def _remove_stale(paths: set[str], target: str, is_spare: Callable[[str], bool]) -> None:
    """Remove the old model's data files, but only those that are named after it."""
    own = entry_path(target)
    for path in paths:
        named_after_model = os.path.dirname(path) == os.path.dirname(own) and path.startswith(own)
        if named_after_model and path.endswith("data") and is_spare(path):
            with suppress(OSError):
                os.unlink(path)
