"""What a save will do, as data: every file, and every range of bytes in it.

Making a plan reads the disk and refuses what is unsafe, but changes nothing. `layout` adds a model's
data files to the plans made here, and `write` carries a plan out.
"""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import IO, NamedTuple, TypeAlias

from onnxkit._proto import TensorProto
from onnxkit._storage import system
from onnxkit._storage.files import Origin, PathOrFile, entry_path, is_path
from onnxkit._wire import Encoding, is_deferred, origin_of, view_bytes
from onnxkit.errors import ExternalDataError

DRAFT_MARK = ".saving-"
BACKUP_SUFFIX = ".old"
"""After the name of a draft, the second name of the file that it replaces."""

# Tells this process from an earlier one with its number, as a restarted container has.
_RUN = os.urandom(2).hex()

# Below this, listing the folder would cost more than the save.
_WORTH_A_SWEEP = 1 << 20

Content: TypeAlias = Encoding | memoryview | TensorProto | Callable[[IO[bytes]], object]
"""Bytes, a tensor's data, or a function that writes. Nothing is read or computed before its turn."""


class Piece(NamedTuple):
    offset: int
    content: Content


class Replacement(NamedTuple):
    """A file that is written as `draft`, and renamed to `path` when all files are complete."""

    path: str
    draft: str
    pieces: Sequence[Piece]
    size: int | None
    like: str | None
    """The file whose owner, mode and attributes it gets."""


class Stream(NamedTuple):
    """A pipe, a device or an open file, which can only be written directly."""

    target: PathOrFile
    pieces: Sequence[Piece]


class Addition(NamedTuple):
    """Bytes that go after those of a file, which is cut back to its `old_size` on a failure."""

    path: str
    old_size: int
    piece: Piece


class Plan(NamedTuple):
    output: Replacement | Stream | Addition | None
    data: Sequence[Replacement] = ()
    bridge: Replacement | None = None
    """A copy of the new model that refers to the drafts of its data, to stand in while they are renamed."""
    durable: bool = False
    """Whether drafts reach the disk before they are renamed, as they must if they replace anything."""
    sources: Sequence[Origin] = ()
    """The mapped files that may be read. If one has been rewritten by the end, the save fails."""
    stale: Sequence[str] = ()
    """The files to remove once the new ones are in place."""
    heirs: Sequence[tuple[Origin, str]] = ()
    """Loaded models, each with a location whose new file still has what they refer to."""


def plan_file(
    target: PathOrFile,
    pieces: Sequence[Piece],
    size: int | None,
    *,
    inputs: Collection[str] = (),
    sources: Sequence[Origin] | None = None,
) -> Plan:
    """The plan for one file, which must be none of the directory entries in `inputs`."""
    output = plan_output(target, pieces, size, inputs)
    sources = mapped_sources(inputs) if sources is None else sources
    if isinstance(output, Stream):
        return Plan(output, sources=sources)
    stale = abandoned_drafts(output.path) if is_worth_a_sweep([output]) else []
    return Plan(output, durable=os.path.exists(output.path), sources=sources, stale=stale)


def plan_output(
    target: PathOrFile, pieces: Sequence[Piece], size: int | None, inputs: Collection[str]
) -> Replacement | Stream:
    if not is_path(target):
        return Stream(target, pieces)
    path = os.fsdecode(target)
    refuse_overwriting(path, inputs)
    if system.is_stream(path) or system.is_held_empty(path):
        return Stream(path, pieces)
    return replacement(path, pieces, size, path)


def refuse_overwriting(path: str, inputs: Collection[str]) -> None:
    if inputs and _is_one_of(path, inputs):
        raise ExternalDataError(f"{path} is one of the files that are being read. Choose another output.")


def _is_one_of(path: str, entries: Collection[str]) -> bool:
    if not system.is_stream(path):
        return entry_path(path) in entries
    # A descriptor may be redirected to a file, which is then written in place.
    file = system.file_behind(path)
    return file is not None and file in map(system.stamp_of, entries)


def replacement(path: str, pieces: Sequence[Piece], size: int | None, output: str) -> Replacement:
    """One file of a save to `output`. It is as private as the file it replaces, or else as that output."""
    system.require_writable(path)
    name = f"{_draft_prefix(output)}{os.getpid()}-{_RUN}{os.urandom(6).hex()}"
    like = next(filter(os.path.isfile, (path, output)), None)
    return Replacement(path, system.long_path(os.path.join(os.path.dirname(path), name)), pieces, size, like)


def mapped_sources(inputs: Collection[str]) -> list[Origin]:
    """What a save may read. That is any mapped file, since a lazy tensor does not tell."""
    mapped = (origin for origin in Origin.in_use() if origin.mapping)
    # One that is spoilt already and is no input belongs to some other model.
    return [origin for origin in mapped if origin.path in inputs or not origin.was_rewritten()]


def sources_of(tensor: TensorProto) -> list[Origin]:
    """The same for one tensor, whose save must not cost more for each file that is mapped."""
    if is_deferred(tensor, "raw_data"):
        return mapped_sources(())
    found = filter(None, (origin_of(tensor), origin_of(view_bytes(tensor, "raw_data"))))
    return [origin for origin, _ in found if origin.mapping]


def is_worth_a_sweep(files: Sequence[Replacement]) -> bool:
    return sum(_WORTH_A_SWEEP if file.size is None else file.size for file in files) >= _WORTH_A_SWEEP


def abandoned_drafts(output: str) -> list[str]:
    """What killed saves to `output` have left."""
    folder, prefix = system.real_path(os.path.dirname(output)), _draft_prefix(output)
    with suppress(OSError):
        drafts = (name for name in os.listdir(folder) if name.startswith(prefix))
        return [os.path.join(folder, name) for name in drafts if _is_abandoned(name.removeprefix(prefix))]
    return []


def _draft_prefix(output: str) -> str:
    """A name that can be a tensor's location, and that leaves room for a suffix within 255 bytes."""
    name = os.path.basename(output)
    if name.isprintable() and "\\" not in name and len(os.fsencode(name)) <= 200:
        return name + DRAFT_MARK
    import zlib

    return f"{zlib.crc32(os.fsencode(name)):08x}{DRAFT_MARK}"


def _is_abandoned(suffix: str) -> bool:
    process, _, random = suffix.partition(".")[0].partition("-")
    if not (process.isdecimal() and len(random) == 16):
        return False
    return not random.startswith(_RUN) if int(process) == os.getpid() else system.has_ended(int(process))
