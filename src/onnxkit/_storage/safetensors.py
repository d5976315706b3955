"""The safetensors format: the length of a JSON header, the header, and the bytes of each tensor."""

import json
from typing import Any, NamedTuple

from onnxkit._proto import TensorProto
from onnxkit._storage.diagnosis import HEAD_SIZE, identify
from onnxkit._storage.files import read_file
from onnxkit._storage.plan import Piece
from onnxkit._tensors import byte_size, element_count, element_type
from onnxkit._wording import quoted
from onnxkit.errors import DecodeError

METADATA = "__metadata__"
_MAX_HEADER = 100_000_000  # The format's own limit.

_CODES = {
    "bool": "BOOL",
    "uint8": "U8",
    "uint16": "U16",
    "uint32": "U32",
    "uint64": "U64",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    "float6_e2m3fn": "F6_E2M3",
    "float6_e3m2fn": "F6_E3M2",
    "float4_e2m1fn": "F4",
}
_TYPES = {code: name for name, code in _CODES.items()}


class Signature(NamedTuple):
    """The type and shape of a weight. A type that ONNX has goes by its name in the table of types."""

    type: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, tensor: TensorProto) -> "Signature":
        return cls(element_type(tensor.data_type).name, tuple(tensor.dims))

    def __str__(self) -> str:
        return f"{self.type} {list(self.shape)}"


def lay_out(tensors: dict[str, TensorProto]) -> tuple[list[Piece], int]:
    """The pieces of a file, and its size."""
    # The format allows no padding, so the widest types go first, which aligns them all.
    names = sorted(tensors, key=lambda name: -element_type(tensors[name].data_type).bits)
    header: dict[str, Any] = {}
    offset = 0
    for name in names:
        tensor = tensors[name]
        stored, end = _stored_as(tensor), offset + byte_size(tensor)
        header[name] = {"dtype": _CODES[stored.type], "shape": stored.shape, "data_offsets": [offset, end]}
        if stored != Signature.of(tensor):
            header.setdefault(METADATA, {})[_note_key(name)] = str(Signature.of(tensor))
        offset = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    head = len(text).to_bytes(8, "little") + text
    data = [Piece(len(head) + header[name]["data_offsets"][0], tensors[name]) for name in names]
    return [Piece(0, memoryview(head)), *data], len(head) + offset


class Reader:
    """A mapped safetensors file."""

    def __init__(self, path: str) -> None:
        self._path = path
        data = read_file(path, mapped=True)
        start = 8 + int.from_bytes(data[:8], "little")
        if bytes(data[8:9]) != b"{" or start > _MAX_HEADER:
            fault = identify(bytes(data[:HEAD_SIZE]), "a safetensors file") if data else "is empty."
            raise DecodeError(f"{path} {fault or 'is not a safetensors file.'}")
        self._require(start, len(data), "its header")
        self.signatures: dict[str, Signature] = {}
        self._data: dict[str, memoryview] = {}
        try:
            header = json.loads(bytes(data[8:start]))
            self._notes = dict(header.pop(METADATA, None) or {})
            for name, entry in header.items():
                begin, end = map(_count, entry["data_offsets"])
                self._require(start + end, len(data), quoted(name))
                shape = tuple(map(_count, entry["shape"]))
                self.signatures[name] = Signature(_TYPES.get(entry["dtype"], str(entry["dtype"])), shape)
                self._data[name] = data[start + begin : start + end]
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise DecodeError(f"{path} has a damaged header: {error!r}.") from None

    def mismatch(self, name: str, tensor: TensorProto) -> str | None:
        """What the file has under this name, if it does not fit the tensor."""
        wanted = str(Signature.of(tensor))
        if self.signatures[name] != _stored_as(tensor):
            return str(self._notes.get(_note_key(name), self.signatures[name]))
        noted = str(self._notes.get(_note_key(name), wanted))
        return None if noted == wanted else noted

    def read(self, tensors: dict[str, TensorProto], scratch_folder: str | None) -> dict[str, memoryview]:
        for name, tensor in tensors.items():
            if len(self._data[name]) != byte_size(tensor):
                held = f"{len(self._data[name]):,} bytes for {self.signatures[name]}"
                raise DecodeError(f"{self._path} has a damaged header: {quoted(name)} has {held}.")
        return self._data

    def _require(self, needed: int, size: int, part: str) -> None:
        if needed > size:
            raise DecodeError(f"{self._path} is truncated: {part} ends at byte {needed:,} of {size:,}.")


def _stored_as(tensor: TensorProto) -> Signature:
    """A type that the format lacks is stored as its bytes, and so are elements that end inside a byte."""
    element = element_type(tensor.data_type)
    if element.name in _CODES and element_count(tensor) * element.bits % 8 == 0:
        return Signature.of(tensor)
    return Signature("uint8", (byte_size(tensor),))


def _note_key(name: str) -> str:
    return f"onnx_type:{name}"


def _count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value} is not a size")
    return value
