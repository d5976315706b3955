"""Stands for each of the modules that protoc generates in `onnx`."""

from onnxkit import _proto
from onnxkit._proto import *  # noqa: F403

DESCRIPTOR = _proto.ModelProto.DESCRIPTOR.file
globals().update(_proto.Version.items() + _proto.OperatorStatus.items())
