"""What inference finds wrong with a model."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from onnxkit._graph import Place
from onnxkit.errors import InferenceError

FaultKind: TypeAlias = Literal["type", "shape", "declared", "tolerated", "signature", "import", "recursion"]


@dataclass(frozen=True)
class Fault:
    """One contradiction. What follows from it is left unknown, and is not reported again.

    The kinds are:

    - `type`: an input's type breaks the operator's constraints.
    - `shape`: shapes, constant inputs and attribute values cannot agree.
    - `declared`: the type that the model states for a value contradicts the inferred one.
    - `tolerated`: the node breaks the specification, but onnxruntime runs it.
    - `signature`: an input or attribute is missing or of the wrong sort.
    - `import`: the node's domain has no opset import.
    - `recursion`: a function calls itself, directly or not.
    """

    path: str
    """The node or declaration, as in `graph.node[41].attribute[0].g.node[2]`."""
    kind: FaultKind
    message: str
    """A sentence that names the node or value, to follow the path."""

    def __str__(self) -> str:
        return f"{self.path} {self.message}"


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
