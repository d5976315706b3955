"""What `import onnx` gives after `install_as_onnx()`: onnxkit, with the version of ONNX that it matches."""

import importlib
from typing import Any

import onnxkit
from onnxkit._alias import finder

__version__ = finder.ONNX_VERSION

# `from onnx import *` must not bring names that only onnxkit has, and hide the program's own.
_SHARED = ("load", "save", "convert_model", "write_external")
__all__ = [name for name in onnxkit.__all__ if name[0].isupper() or name.startswith(_SHARED)]
__all__ += ["checker", "compose", "defs", "helper", "numpy_helper", "parser", "printer"]
__all__ += ["shape_inference", "utils", "version_converter"]


def __getattr__(name: str) -> Any:
    if f"onnx.{name}" in finder.MODULES:
        return importlib.import_module(f"onnx.{name}")
    if name not in onnxkit.__all__:
        raise AttributeError(finder.not_offered(f"onnx.{name}"))
    globals()[name] = getattr(onnxkit, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})
