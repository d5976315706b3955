"""Google's descriptors and classes for our messages, built from the field table."""

import functools
from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from onnxkit import _proto
from onnxkit._proto.base import Message
from onnxkit._proto.enums import Enum
from onnxkit._wire import Field


@functools.cache
def protobuf_class(cls: type[Message]) -> Any:
    """The class that Google's runtime has for one of ours. Messages pass between the two as bytes."""
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"onnx.{cls.__qualname__}"))


def enum_descriptor(full_name: str) -> Any:
    return _pool.FindEnumTypeByName(f"onnx.{full_name}")


def textproto(message: Message) -> str:
    return str(protobuf_class(type(message)).FromString(message.SerializeToString()))


def _describe_scope(scope: Mapping[str, Any], message_types: Any, enum_types: Any) -> None:
    for name, member in scope.items():
        if isinstance(member, Enum):
            enum_types.add(name=name, value=[{"name": key, "number": value} for key, value in member.items()])
        elif isinstance(member, type) and hasattr(member, "_fields"):
            _describe_message(member, message_types.add(name=name))


def _describe_message(cls: type, described: descriptor_pb2.DescriptorProto) -> None:
    _describe_scope(vars(cls), described.nested_type, described.enum_type)
    fields = [member for member in vars(cls).values() if isinstance(member, Field)]
    oneofs = list(dict.fromkeys(field.oneof for field in fields if field.oneof))
    for name in oneofs:
        described.oneof_decl.add(name=name)
    for field in fields:
        described.field.add(
            name=field.name,
            number=field.number,
            type=f"TYPE_{field.kind.upper()}",
            type_name=_type_name(field),
            label="LABEL_REPEATED" if field.repeated else "LABEL_OPTIONAL",
            oneof_index=oneofs.index(field.oneof) if field.oneof else None,
            options={"packed": True} if field.packed else None,
        )


def _type_name(field: Field[Any]) -> str | None:
    if field.message_type:
        return f".onnx.{field.message_type.__qualname__}"
    return f".onnx.{field.enum._full_name}" if field.enum else None


def _build_pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="onnx/onnx-ml.proto", package="onnx")
    _describe_scope(dict(sorted(vars(_proto).items())), file.message_type, file.enum_type)
    # A pool of our own, since the `onnx` package may have put these names in the default one.
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_pool = _build_pool()
