"""NumPy, imported on first use: it takes longer to import than most models take to load."""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Array", "DType", "np"]


class _LateModule:
    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module(self._module_name), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _LateModule("numpy")

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
DType: TypeAlias = "np.dtype[Any]"
