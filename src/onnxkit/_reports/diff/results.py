"""What a comparison gives. "Before" is the first model, and "after" the second."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Change:
    """One fact of the interface, the versions or the metadata. None is a fact that a model lacks."""

    subject: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class NodeChange:
    """A node that was added, removed or changed."""

    kind: Literal["added", "removed", "changed"]
    name: str
    """The node's name, or else that of its first output."""
    op_type: str
    before: str | None
    """The node's path in the first model, such as `graph.node[41]`."""
    after: str | None
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class TensorChange:
    """A weight that both models have, with other values, type or shape."""

    name: str
    other_name: str
    """Its name in the second model."""
    before: str
    """The type and shape, such as `float32[384, 384]`."""
    after: str
    max_error: float | None
    """The largest absolute difference: infinite for NaN against a number, None if there is no measure."""
    relative_error: float | None
    """The Euclidean norm of the differences, over that of the first tensor."""
    dequantized: bool = False
    transposed: bool = False
    """The quantizer transposed the matrix, and it was compared so."""


@dataclass(frozen=True)
class Diff:
    """The differences of meaning between two models."""

    same: bool
    interface: tuple[Change, ...]
    versions: tuple[Change, ...]
    metadata: tuple[Change, ...]
    nodes: tuple[NodeChange, ...]
    tensors: tuple[TensorChange, ...]
    added_tensors: tuple[str, ...]
    removed_tensors: tuple[str, ...]
    renamed_values: int
    """The values that have another name in the same place. That is no difference."""
    renamed_nodes: int
