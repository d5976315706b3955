"""The file formats that `load` and `save` know, and the way to add one."""

from onnxkit._formats import ProtoSerializer, registry

__all__ = ["ProtoSerializer", "registry"]
