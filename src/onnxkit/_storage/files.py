"""What loading and saving share: the names of files, their bytes and origins, and their formats."""

import itertools
import os
import sys
import warnings
from _weakref import ref  # `weakref` would add a tenth to the first load of a large graph.
from typing import IO, Any, ClassVar, TypeAlias, TypeGuard, TypeVar

from onnxkit._proto import Message
from onnxkit._storage import system
from onnxkit._wire import Encoding, decode, encode_chunks, with_origin
from onnxkit.errors import DecodeError, FileChangedError

StrPath: TypeAlias = str | os.PathLike[str]
PathOrFile: TypeAlias = StrPath | IO[bytes]
_M = TypeVar("_M", bound=Message)

BINARY = "protobuf"
TEXT_FORMATS = ("textproto", "json", "onnxtxt")
_PATH_TYPES = (str, bytes, os.PathLike)


def is_path(file: object) -> TypeGuard[StrPath]:
    return isinstance(file, _PATH_TYPES)


def name_of(file: Any) -> str | None:
    """A path as text, or the name of a file object that has one."""
    name = file if is_path(file) else getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, _PATH_TYPES) else None


def require_file(file: object, method: str) -> None:
    """Refuse what is neither a path nor a file object with that method."""
    if isinstance(file, bytes) and b"\0" in file:
        raise TypeError("Expected a path or a file object, found a file's contents. See load_from_string.")
    if not (is_path(file) or hasattr(file, method)):
        raise TypeError(f"Expected a path or a file object, found {type(file).__name__}.")


def path_behind(file: Any) -> str | None:
    """Where an open file is on disk. A name alone proves nothing: a zip's members have names too."""
    name = name_of(file)
    try:
        return name if name and os.path.samestat(os.fstat(file.fileno()), os.stat(name)) else None
    except (AttributeError, OSError):
        return None


def entry_path(path: str) -> str:
    """The one absolute name of a directory entry. A link in the last place is not followed."""
    folder, name = os.path.split(path)
    return system.entry_in(system.real_path(folder), name)


def link_chain(path: str) -> list[str]:
    """The entry of a path, and then each one that it leads to as a symbolic link."""
    chain = [entry_path(path)]
    while os.path.islink(chain[-1]) and chain[-1] not in chain[:-1]:
        chain.append(entry_path(os.path.join(os.path.dirname(chain[-1]), os.readlink(chain[-1]))))
    return chain


class Origin:
    """A file as it was when it was read. `origin_of` finds it from the bytes and from their messages."""

    _all: ClassVar[set["ref[Origin]"]] = set()
    next_number = itertools.count().__next__

    def __init__(self, path: str, stamp: system.Stamp) -> None:
        self.number = self.next_number()
        """One that was read later has a higher number."""
        self.links = link_chain(path)
        self.folder, self.path = os.path.dirname(self.links[0]), self.links[-1]
        self.stamp = stamp
        self.mapping: memoryview | None = None
        self.data_files: dict[str, system.Stamp] = {}
        """For a model that was loaded without its data, the file that each location led to."""
        self.references: set[tuple[tuple[Any, ...], ...]] = set()
        """And the `external_data` entries of each of its tensors."""
        self._all.add(ref(self, self._all.discard))

    @classmethod
    def in_use(cls) -> list["Origin"]:
        """The origins of all the bytes that this process still holds."""
        return [origin for reference in tuple(cls._all) if (origin := reference())]

    def was_rewritten(self) -> bool:
        """Whether the file was changed in place. Replacing or deleting it leaves what was read whole."""
        now = system.stamp_of(self.path)
        return now is not None and now.identity == self.stamp.identity and now != self.stamp

    def require_unchanged(self) -> None:
        if self.was_rewritten():
            raise FileChangedError(f"{self.path} was rewritten while it was being read.")

    def require_same_data_files(self) -> None:
        for location, stamp in self.data_files.items():
            path = os.path.join(self.folder, location)
            if system.stamp_of(path) not in (None, stamp):
                raise FileChangedError(f"{path} changed while its model was being read.")


def read_file(path: str, *, mapped: bool) -> memoryview:
    """All of a file. A pipe or a device can only be read, whatever `mapped` says."""
    with system.open_directly(path, "rb") as file:
        stamp = system.stamp_of(file.fileno())
        if not (stamp and stamp.size):
            return memoryview(file.read())
        origin = Origin(path, stamp)
        if mapped:
            origin.mapping = system.map_whole(file.fileno(), origin.path)
            return with_origin(origin.mapping, origin)
        data = system.read_range(file.fileno(), 0, stamp.size, path)
    origin.require_unchanged()
    return with_origin(data, origin)


def choose_format(format: str | None, name: str | None) -> str:
    suffix = os.path.splitext(name or "")[1].lower()
    if format or suffix in ("", ".onnx"):
        return format or BINARY
    from onnxkit._formats import registry

    return registry.get_format_from_file_extension(suffix) or BINARY


def encode(message: Message, format: str) -> Encoding:
    if format == BINARY:
        return encode_chunks(message)
    from onnxkit._formats import registry

    return Encoding(registry.get(format).serialize_proto(message))


def parse(cls: type[_M], data: memoryview | bytes | str, format: str, name: str | None = None) -> _M:
    """Decode `data`, which nothing may change afterwards. Errors speak of the file `name`."""
    try:
        return _parse(cls, data, format)
    except DecodeError as error:
        from onnxkit._storage.diagnosis import HEAD_SIZE, explain, identify

        expected = f"an ONNX {cls.__name__.removesuffix('Proto').lower()}"
        view = memoryview(data[:HEAD_SIZE].encode(errors="replace") if isinstance(data, str) else data)
        if format == BINARY:
            raise explain(error, view, name or "The input", expected) from None
        if name:
            fault = identify(bytes(view[:HEAD_SIZE]), expected) if view else "is empty."
            error.args = (f"{name} {fault}" if fault else f"{name}: {error}",)
        raise


def _parse(cls: type[_M], data: memoryview | bytes | str, format: str) -> _M:
    if format != BINARY:
        from onnxkit._formats import registry

        text = data if isinstance(data, str) else bytes(data)
        message: _M = registry.get(format).deserialize_proto(text, cls())
        return message
    if isinstance(data, str):
        raise TypeError("The binary format is read from bytes, not from str.")
    return decode(cls, data)


def warn(message: str) -> None:
    """Point at the user's line, however deep in onnxkit the warning arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "onnxkit":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
