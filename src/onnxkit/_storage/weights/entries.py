"""What the two formats of weight files have in common."""

from typing import NamedTuple

from onnxkit._proto import TensorProto
from onnxkit._tensors import element_type


class Signature(NamedTuple):
    """The type and shape of a weight. A type that ONNX has goes by its name in the table of types."""

    type: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, tensor: TensorProto) -> "Signature":
        return cls(element_type(tensor.data_type).name, tuple(tensor.dims))

    def __str__(self) -> str:
        return f"{self.type} {list(self.shape)}"
