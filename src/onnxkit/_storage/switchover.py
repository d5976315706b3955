"""Putting a model and its data files in place together.

Two renames are not atomic: between them the old model would read the new data at its old offsets.
So the first rename puts in a bridge, a copy of the new model that refers to the data's drafts. Then
no model reads the real names, and they can be given to the new data. The last rename puts in the
model that refers to those. At every moment the file on disk has all the old weights or all the new.
"""

import os
import shutil
from contextlib import suppress

from onnxkit._storage.atomic import Drafts, rename


def needs_bridge(model_path: str, data_paths: list[str]) -> bool:
    return os.path.exists(model_path) and any(map(os.path.lexists, data_paths))


def switch(drafts: Drafts, model: str, data: dict[str, str], bridge: str | None) -> None:
    """Rename complete drafts: the `model`, and the `data` by their targets. A failure is undone."""
    old_data = {target: drafts.reserve(target) for target in data if os.path.lexists(target)}
    old_model = _duplicate(drafts, drafts.path) if bridge else None
    try:
        if bridge:
            rename(bridge, drafts.path)
            _settle(drafts, [drafts.path])
        for target, draft in data.items():
            source = _duplicate(drafts, draft) if bridge else draft
            if target in old_data:
                with suppress(FileNotFoundError):
                    rename(target, old_data[target])
            rename(source, target)
        _settle(drafts, list(data))
        rename(model, drafts.path)
    except BaseException:
        started = not (bridge and os.path.lexists(bridge))
        if started and os.path.lexists(model):
            _undo(drafts, data, old_data, old_model)
        raise
    _settle(drafts, [drafts.path])


def _undo(drafts: Drafts, data: dict[str, str], old_data: dict[str, str], old_model: str | None) -> None:
    displaced = {target: kept for target, kept in old_data.items() if os.path.lexists(kept)}
    # Until the old model is back, the bridge needs its data, and the old data has no other name.
    needed = [*data.values(), *displaced.values()]
    drafts.keep(needed)
    with suppress(OSError):
        for target in data:
            if os.path.lexists(target) and (target in displaced or target not in old_data):
                os.unlink(target)
        for target, kept in displaced.items():
            rename(kept, target)
        if old_model:
            rename(old_model, drafts.path)
        for draft in filter(os.path.lexists, needed):
            os.unlink(draft)


def _duplicate(drafts: Drafts, path: str) -> str:
    """A second name for a file, or a copy where the file system has no hard links."""
    name = drafts.reserve(path)
    try:
        os.link(path, name, follow_symlinks=False)
    except OSError:
        with open(path, "rb") as original, drafts.create(path) as copy:
            shutil.copyfileobj(original, copy)
        return str(copy.name)
    return name


def _settle(drafts: Drafts, paths: list[str]) -> None:
    """Have the renames so far reach the disk, so that a power cut cannot reorder the steps."""
    if not drafts.durable:
        return
    for folder in {os.path.dirname(path) or "." for path in paths}:
        with suppress(OSError):  # Not every file system can sync a folder.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
