"""The settings of one run of inference."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxkit._storage import StrPath


@dataclass
class Options:
    """See `analyze`."""

    use_declared: bool = True
    as_onnx: bool = False
    check_types: bool = True
    constant_defaults: bool = True
    """Whether an initializer that is also an input of the model is a constant."""
    model_path: StrPath | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)
    skip: Collection[str] = ()

    def skipped(self, path: str, field_name: str) -> Container[int]:
        """The indices to pass over in a list of the body at `path`."""
        return self._skipped_by_list.get(f"{path}.{field_name}", ())

    @cached_property
    def _skipped_by_list(self) -> dict[str, set[int]]:
        indices: dict[str, set[int]] = {}
        for path in self.skip:
            if path.endswith("]"):
                owner, _, index = path[:-1].rpartition("[")
                indices.setdefault(owner, set()).add(int(index))
        return indices
