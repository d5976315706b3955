"""Puts off protobuf's runtime, which takes longer to import than all of onnxkit."""

import importlib
from typing import Any


def descriptors() -> Any:
    return importlib.import_module("onnxkit._proto.descriptors")


class LazyDescriptor:
    """The `DESCRIPTOR` of a message class."""

    def __get__(self, instance: object, owner: type) -> Any:
        return descriptors().protobuf_class(owner).DESCRIPTOR if hasattr(owner, "_fields") else None
