"""A tensor's data as it is laid out in a file, in pieces that need little memory."""

from collections.abc import Iterator

from onnxkit._proto import TensorProto
from onnxkit._storage.references import drop_reference, is_external
from onnxkit._tensors import tensor_bytes


def data_chunks(tensor: TensorProto) -> Iterator[memoryview]:
    if is_external(tensor):
        tensor = tensor.__copy__()
        drop_reference(tensor)
    yield tensor_bytes(tensor)
