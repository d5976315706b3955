"""The words in which message classes declare their fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from onnxkit._wire import Field, Message, Repeated, RepeatedMessages

if TYPE_CHECKING:
    from onnxkit._proto.enums import Enum

_T = TypeVar("_T")
_M = TypeVar("_M", bound=Message)


def int32(number: int) -> Field[int]:
    return Field(number, "int32")


def int64(number: int, *, oneof: str | None = None) -> Field[int]:
    return Field(number, "int64", oneof=oneof)


def uint64(number: int) -> Field[int]:
    return Field(number, "uint64")


def float32(number: int) -> Field[float]:
    return Field(number, "float")


def float64(number: int) -> Field[float]:
    return Field(number, "double")


def string(number: int, *, oneof: str | None = None) -> Field[str]:
    return Field(number, "string", oneof=oneof)


def binary(number: int) -> Field[bytes]:
    return Field(number, "bytes")


def enum(number: int, values: Enum) -> Field[int]:
    return Field(number, "enum", enum=values)


def repeated(number: int, item: Callable[[int], Field[_T]], *, packed: bool = False) -> Field[Repeated[_T]]:
    return Field(number, item(number).kind, repeated=True, packed=packed)


def message(number: int, cls: type[_M] | str, *, oneof: str | None = None) -> Field[_M]:
    """A message field. A class that does not exist yet is given by name, with an annotation for mypy."""
    return Field(number, "message", oneof=oneof, target=cls)


def messages(number: int, cls: type[_M] | str) -> Field[RepeatedMessages[_M]]:
    return Field(number, "message", repeated=True, target=cls)
