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
    # The second name of each old file that has been touched, or `None` if there was no such file.
    touched: dict[str, str | None] = {}

    def replace(target: str, draft: str) -> None:
        touched[target] = _duplicate(drafts, target) if os.path.lexists(target) else None
        rename(draft, target)

    try:
        if bridge:
            replace(drafts.path, bridge)
            _settle(drafts, [drafts.path])
        for target, draft in data.items():
            replace(target, _duplicate(drafts, draft) if bridge else draft)
        _settle(drafts, list(data))
        rename(model, drafts.path)
    except BaseException:
        # An interrupt may come just after a rename, so the drafts that are left tell how far it got.
        if os.path.lexists(model) and not (bridge and os.path.lexists(bridge)):
            try:
                _undo(touched)
            except BaseException:
                drafts.keep(data.values())  # The bridge may still be in place.
                raise
        raise
    _settle(drafts, [drafts.path])


def _undo(touched: dict[str, str | None]) -> None:
    for target, old in reversed(touched.items()):
        if old:
            rename(old, target)
        elif os.path.lexists(target):
            os.unlink(target)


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
