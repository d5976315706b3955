"""What inference finds wrong with a model."""

from typing import Literal, NamedTuple, TypeAlias

from onnxkit._graph import Place
from onnxkit.errors import InferenceError

FaultKind: TypeAlias = Literal["type", "shape", "declared", "tolerated", "signature", "import", "recursion"]


class PlacedFault(NamedTuple):
    """A `Fault` with its place as data, which holds on to the model."""

    place: Place
    kind: FaultKind
    message: str

    @property
    def path(self) -> str:
        return str(self.place)

    def __str__(self) -> str:
        return f"{self.place} {self.message}"


class TypeMismatch(InferenceError):
    """Raised by a rule for a fault of kind `type`. A plain `InferenceError` is of kind `shape`."""


class RecursiveCall(InferenceError):
    """Raised for a fault of kind `recursion`."""


class BadSignature(InferenceError):
    """Raised for a fault of kind `signature`."""


_KINDS: dict[type, FaultKind] = {TypeMismatch: "type", BadSignature: "signature", RecursiveCall: "recursion"}


def kind_of(error: InferenceError) -> FaultKind:
    return _KINDS.get(type(error), "shape")
