"""Messages as bytes and as text: the binary format, textproto, JSON, the ONNX text syntax and streams."""

from onnxkit._formats.serializers import ProtoSerializer, registry
from onnxkit._formats.streams import read_delimited, write_delimited
