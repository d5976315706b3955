"""Models in files: loading, saving, external data and weight files.

A save has two steps. `plan` and, where there are data files, `layout` decide every file and range of
bytes, and refuse what is unsafe. `write` carries that out. The entry points are in `saving`.

Loading a large model takes about as long as importing all of this, so each name is imported on
first use. For the same reason paths are strings here, and `pathlib` is not used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnxkit._storage.external import external_fault, load_external_data_for_model, read_array
    from onnxkit._storage.files import StrPath, warn
    from onnxkit._storage.loading import (
        load,
        load_from_string,
        load_model,
        load_model_from_string,
        load_tensor,
        load_tensor_from_string,
        open_model,
    )
    from onnxkit._storage.references import (
        convert_model_to_external_data,
        external_tensors,
        holds_data,
        is_external,
    )
    from onnxkit._storage.saving import (
        save,
        save_model,
        save_tensor,
        write_external_data_tensors,
        write_file,
        write_model,
    )
    from onnxkit._storage.system import is_stdout
    from onnxkit._storage.unmapping import unmaps_files
    from onnxkit._storage.weights import export_weights, import_weights

_MODULES = {
    "external": ("external_fault", "load_external_data_for_model", "read_array"),
    "files": ("StrPath", "warn"),
    "loading": (
        "load",
        "load_from_string",
        "load_model",
        "load_model_from_string",
        "load_tensor",
        "load_tensor_from_string",
        "open_model",
    ),
    "references": ("convert_model_to_external_data", "external_tensors", "holds_data", "is_external"),
    "saving": (
        "save",
        "save_model",
        "save_tensor",
        "write_external_data_tensors",
        "write_file",
        "write_model",
    ),
    "system": ("is_stdout",),
    "unmapping": ("unmaps_files",),
    "weights": ("export_weights", "import_weights"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
