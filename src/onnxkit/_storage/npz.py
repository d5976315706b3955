"""NumPy's npz format: a zip archive with one .npy file for each array.

NumPy stores the types of ml_dtypes as opaque items, and those under 8 bits one to a byte.
"""

import math
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from onnxkit._proto import TensorProto
from onnxkit._storage.diagnosis import HEAD_SIZE, identify
from onnxkit._storage.system import LINGERING, map_scratch
from onnxkit._tensors import (
    DType,
    ElementType,
    byte_chunks,
    element_chunks,
    element_type,
    np,
    raw_layout,
)
from onnxkit._wording import quoted
from onnxkit.errors import DecodeError

_STEP = 3 << 16  # Elements or bytes at a time. Every packed type fills whole bytes in it.


def pack(tensors: dict[str, TensorProto], file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, tensor in tensors.items():
            element = element_type(tensor.data_type)
            header = {"descr": _stored_as(element).str, "fortran_order": False, "shape": tuple(tensor.dims)}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                member.writelines(_unpacked(tensor) if element.is_packed else byte_chunks(tensor))


def _stored_as(element: ElementType) -> DType:
    return element.dtype if element.module == "numpy" else np.dtype(f"V{element.byte_size(1)}")


def _unpacked(tensor: TensorProto) -> Iterator[memoryview]:
    return (elements.view(np.uint8).data for elements in element_chunks(tensor))


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: DType


class Reader:
    """An npz file, compressed or not. Nothing in it is unpickled."""

    def __init__(self, path: str) -> None:
        self._path = path
        with open(path, "rb") as file:
            head = file.read(HEAD_SIZE)
        if not zipfile.is_zipfile(path):
            fault = "is truncated." if head.startswith(b"PK") else identify(head, "an npz file")
            raise DecodeError(f"{path} {fault or ('is not an npz file.' if head else 'is empty.')}")
        self.signatures: dict[str, str] = {}
        with self._archive() as archive:
            for member_name in archive.namelist():
                if not member_name.endswith(".npy"):
                    fault = f"it holds {quoted(member_name)}, which is not an array"
                    raise DecodeError(f"{path} is a zip or PyTorch file, not an npz file: {fault}.")
                with archive.open(member_name) as member:
                    shape, _, dtype = _read_header(member)
                self.signatures[member_name.removesuffix(".npy")] = f"{dtype.name} {list(shape)}"

    def mismatch(self, name: str, tensor: TensorProto) -> str | None:
        """What the file has under this name, if it does not fit the tensor."""
        wanted = f"{_stored_as(element_type(tensor.data_type)).name} {list(tensor.dims)}"
        return None if self.signatures[name] == wanted else self.signatures[name]

    def read(self, tensors: dict[str, TensorProto], scratch_folder: str | None) -> dict[str, memoryview]:
        """Unpack the arrays into a nameless file and map it, so that they take no private memory."""
        spans = {}
        with (
            self._archive() as archive,
            tempfile.TemporaryFile(suffix=LINGERING, dir=scratch_folder) as scratch,
        ):
            for name, tensor in tensors.items():
                start = scratch.tell()
                with archive.open(f"{name}.npy") as member:
                    chunks = _as_raw_data(member, element_type(tensor.data_type), scratch_folder)
                    scratch.writelines(chunks)
                spans[name] = slice(start, scratch.tell())
            data = map_scratch(scratch)
        return {name: data[span] for name, span in spans.items()}

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except (
            zipfile.BadZipFile,
            zlib.error,
            tokenize.TokenError,
            EOFError,
            ValueError,
            RuntimeError,
        ) as error:
            raise DecodeError(f"{self._path} is damaged: {error}") from None


def _read_header(member: IO[bytes]) -> _Header:
    major, _ = np.lib.format.read_magic(member)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    return _Header(*read(member))


def _as_raw_data(member: IO[bytes], element: ElementType, scratch_folder: str | None) -> Iterator[memoryview]:
    shape, fortran_order, dtype = _read_header(member)
    count = math.prod(shape)
    steps = range(0, count, _STEP)
    chunks = (_read_exactly(member, min(_STEP, count - start) * dtype.itemsize) for start in steps)
    if fortran_order:
        with tempfile.TemporaryFile(suffix=LINGERING, dir=scratch_folder) as scratch:
            scratch.writelines(chunks)
            array = np.frombuffer(map_scratch(scratch), dtype).reshape(shape, order="F")
        parts = (array.flat[start : start + _STEP] for start in steps)
    else:
        parts = (np.frombuffer(chunk, dtype) for chunk in chunks)
    return (memoryview(raw_layout(part, element)) for part in parts)


def _read_exactly(member: IO[bytes], size: int) -> memoryview:
    data = member.read(size)
    if len(data) < size:
        raise EOFError(f"{quoted(member.name)} is shorter than its shape.")
    return memoryview(data)
