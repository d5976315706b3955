import copy
import subprocess
import sys
import zlib

import pytest

import onnxkit
from onnxkit import serialization


class Compressed(serialization.ProtoSerializer):
    supported_format = "zlib"
    file_extensions = frozenset({".onnxZ"})

    def serialize_proto(self, proto):
        return zlib.compress(proto.SerializeToString())

    def deserialize_proto(self, serialized, proto):
        return type(proto).FromString(zlib.decompress(serialized))


@pytest.fixture
def registry(monkeypatch):
    """The registry, which forgets afterwards what the test has added."""
    for name, table in vars(serialization.registry).items():
        monkeypatch.setattr(serialization.registry, name, copy.copy(table))
    return serialization.registry


def test_a_registered_format_is_used_by_save_and_load(registry, tmp_path):
    registry.register(Compressed())
    model = onnxkit.ModelProto(ir_version=10, graph={"name": "g"})
    onnxkit.save(model, tmp_path / "model.onnxz")
    assert zlib.decompress((tmp_path / "model.onnxz").read_bytes()) == model.SerializeToString()
    assert onnxkit.load(tmp_path / "model.onnxz") == model


def test_unknown_formats_and_suffixes(registry):
    assert registry.get_format_from_file_extension(".yaml") is None
    with pytest.raises(ValueError, match="Use one of: protobuf, textproto, json, onnxtxt"):
        registry.get("yaml")


@pytest.mark.parametrize("format_name", ["protobuf", "textproto", "json", "onnxtxt"])
def test_only_messages_are_serialized(registry, format_name):
    with pytest.raises(TypeError, match="found dict"):
        registry.get(format_name).serialize_proto({})


def test_small_texts_need_neither_numpy_nor_protobufs_descriptors():
    script = """
import sys
from onnxkit import parser, printer, serialization
printer.to_text(parser.parse_graph("g () => () <float[2] w = {1, 2}> {}"))
print(*{"numpy", "google.protobuf.descriptor"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".txtpb", b'# comment\rgraph { node { op_type: "Relu" } }\r'),
        (".onnxtxt", b"# comment\rg (x) => (y) { # comment\r y = Relu (x) }\r"),
    ],
)
def test_a_carriage_return_ends_a_comment(tmp_path, suffix, text, ending):
    (tmp_path / f"m{suffix}").write_bytes(text + ending)
    assert [node.op_type for node in onnxkit.load(tmp_path / f"m{suffix}").graph.node] == ["Relu"]
