"""Between messages and bytes, in the format that an argument or a file's suffix chooses."""

import os
from typing import IO, Any, TypeAlias, TypeGuard, TypeVar

from onnxkit._proto import Message
from onnxkit._wire import Encoding, decode, encode_chunks
from onnxkit.errors import DecodeError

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
