"""The registry that maps a format's name, or a file's suffix, to its serializer."""

import importlib
from collections.abc import Collection
from typing import Any, Protocol, TypeVar

from onnxkit._wire import Message
from onnxkit._wording import quoted

_M = TypeVar("_M", bound=Message)


class ProtoSerializer(Protocol):
    """A file format that `load` and `save` can use, once it is registered."""

    supported_format: str
    """The name that `format=` takes."""
    file_extensions: Collection[str]
    """The suffixes that select the format, each with its dot."""

    def serialize_proto(self, proto: Any) -> Any:
        """Return the bytes of a file that holds `proto`."""

    def deserialize_proto(self, serialized: Any, proto: _M) -> _M:
        """Return the message in `serialized`. `proto` gives its class, and may be filled and returned."""


class Registry:
    """The known formats. A later registration takes over a name or a suffix."""

    def __init__(self) -> None:
        self._by_name: dict[str, ProtoSerializer] = {}
        self._names_by_suffix: dict[str, str] = {}

    def register(self, serializer: ProtoSerializer) -> None:
        name = serializer.supported_format
        self._by_name[name] = serializer
        self._names_by_suffix.update((suffix.lower(), name) for suffix in serializer.file_extensions)

    def get(self, fmt: str) -> ProtoSerializer:
        """Return the serializer of a format, or raise `ValueError`."""
        if fmt not in self._by_name:
            raise ValueError(
                f"There is no format {quoted(str(fmt))}. Use one of: {', '.join(self._by_name)}."
            )
        return self._by_name[fmt]

    def get_format_from_file_extension(self, file_extension: str) -> str | None:
        """Return the format that a suffix such as `.json` selects, in any letter case, or `None`."""
        return self._names_by_suffix.get(file_extension.lower())


class _Binary:
    supported_format = "protobuf"
    file_extensions: Collection[str] = frozenset({".onnx", ".pb"})

    def serialize_proto(self, proto: Message) -> bytes:
        return _require_message(proto).SerializeToString()

    def deserialize_proto(self, serialized: bytes, proto: _M) -> _M:
        proto.ParseFromString(serialized)
        return proto


class _Text:
    """A text format. Its module offers `to_text` and `from_text`, and is imported on first use."""

    def __init__(self, name: str, module: str, *suffixes: str) -> None:
        self.supported_format = name
        self.file_extensions: Collection[str] = frozenset(suffixes)
        self._module = f"{__package__}.{module}"

    def serialize_proto(self, proto: Message) -> bytes:
        text: str = importlib.import_module(self._module).to_text(_require_message(proto))
        return text.encode()

    def deserialize_proto(self, serialized: bytes | str, proto: _M) -> _M:
        proto.CopyFrom(importlib.import_module(self._module).from_text(serialized, type(proto)))
        return proto


def _require_message(proto: object) -> Message:
    if not isinstance(proto, Message):
        raise TypeError(f"Expected an ONNX message, found {type(proto).__name__}.")
    return proto


registry = Registry()
registry.register(_Binary())
registry.register(_Text("textproto", "textproto", ".textproto", ".txtpb", ".prototxt", ".pbtxt"))
registry.register(_Text("json", "protojson", ".json", ".onnxjson"))
registry.register(_Text("onnxtxt", "syntax", ".onnxtxt", ".onnxtext"))
