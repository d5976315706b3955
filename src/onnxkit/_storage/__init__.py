"""Models in files: loading, atomic saving, external data and weight files.

Loading a large model takes about as long as importing all of this, so each name is imported on
first use. For the same reason paths are strings here, and `pathlib` is not used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnxkit._storage.atomic import atomic_write
    from onnxkit._storage.encoding import StrPath
    from onnxkit._storage.external_reading import external_fault, load_external_data_for_model, read_array
    from onnxkit._storage.external_writing import write_external_data_tensors
    from onnxkit._storage.loading import (
        load,
        load_from_string,
        load_model,
        load_model_from_string,
        load_tensor,
        load_tensor_from_string,
        open_model,
    )
    from onnxkit._storage.marking import convert_model_to_external_data
    from onnxkit._storage.references import external_tensors, holds_data, is_external
    from onnxkit._storage.rewriting import write_model
    from onnxkit._storage.saving import save, save_model, save_tensor
    from onnxkit._storage.weights import export_weights, import_weights

__all__ = [
    "StrPath",
    "atomic_write",
    "convert_model_to_external_data",
    "export_weights",
    "external_fault",
    "external_tensors",
    "holds_data",
    "import_weights",
    "is_external",
    "load",
    "load_external_data_for_model",
    "load_from_string",
    "load_model",
    "load_model_from_string",
    "load_tensor",
    "load_tensor_from_string",
    "open_model",
    "read_array",
    "save",
    "save_model",
    "save_tensor",
    "write_external_data_tensors",
    "write_model",
]

_MODULES = {
    "atomic": ("atomic_write",),
    "encoding": ("StrPath",),
    "external_reading": ("external_fault", "load_external_data_for_model", "read_array"),
    "external_writing": ("write_external_data_tensors",),
    "loading": (
        "load",
        "load_from_string",
        "load_model",
        "load_model_from_string",
        "load_tensor",
        "load_tensor_from_string",
        "open_model",
    ),
    "marking": ("convert_model_to_external_data",),
    "references": ("external_tensors", "holds_data", "is_external"),
    "rewriting": ("write_model",),
    "saving": ("save", "save_model", "save_tensor"),
    "weights": ("export_weights", "import_weights"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
