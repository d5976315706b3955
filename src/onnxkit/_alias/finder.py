"""The import hook that answers for `onnx` and its submodules."""

import functools
import importlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

ONNX_VERSION = "1.24.0"

_STAND_IN = "onnxkit._alias.onnx"
_PUBLIC = (
    "checker",
    "compose",
    "defs",
    "helper",
    "inliner",
    "numpy_helper",
    "parser",
    "printer",
    "serialization",
    "shape_inference",
    "tools.update_model_dims",
    "utils",
)
_ALIAS_ONLY = (
    "_mapping",
    "backend",
    "backend.base",
    "backend.test",
    "external_data_helper",
    "model_container",
    "onnx_cpp2py_export",
    "onnx_cpp2py_export.checker",
    "onnx_cpp2py_export.defs",
    "reference",
    "reference.ops",
    "reference.reference_evaluator",
    "tools",
    "tools.replace_constants",
    "version",
    "version_converter",
)
_GENERATED = (
    "onnx_pb",
    "onnx_ml_pb2",
    "onnx_data_pb",
    "onnx_data_pb2",
    "onnx_operators_pb",
    "onnx_operators_ml_pb2",
)
MODULES = {
    "onnx": _STAND_IN,
    **{f"onnx.{name}": f"onnxkit.{name}" for name in _PUBLIC},
    **{f"onnx.{name}": f"{_STAND_IN}.{name}" for name in _ALIAS_ONLY},
    **{f"onnx.{name}": f"{_STAND_IN}.onnx_pb" for name in _GENERATED},
}


def install_as_onnx() -> None:
    """Make `import onnx`, and its submodules, give onnxkit, whether or not `onnx` is installed.

    Call it before anything imports `onnx`. It lasts for the rest of the process.
    """
    if _finder in sys.meta_path:
        return
    if sys.modules.get("onnx"):
        raise RuntimeError(
            "The real onnx package is already imported, and its classes cannot be swapped for onnxkit's. "
            "Call onnxkit.install_as_onnx() first, before importing onnx or any package that uses it."
        )
    sys.modules.pop("onnx", None)
    sys.meta_path.insert(0, _finder)


def not_offered(name: str) -> str:
    return f"onnxkit stands in for onnx in this program, and does not offer {name}."


def _refuse_attribute(module_name: str, name: str) -> NoReturn:
    raise AttributeError(not_offered(f"{module_name}.{name}"))


class _Finder:
    """Both the finder and the loader of the names in `MODULES`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in MODULES:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        # `from onnx import x` asks for x below the stand-in's own name.
        is_missing_part = name.rpartition(".")[0] == _STAND_IN and name not in MODULES.values()
        if name.startswith("onnx.") or is_missing_part:
            raise ModuleNotFoundError(not_offered(name.replace(_STAND_IN, "onnx")))
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = importlib.import_module(MODULES[spec.name])
        vars(module).setdefault("__getattr__", functools.partial(_refuse_attribute, spec.name))
        spec.loader_state = module.__spec__
        return module

    def exec_module(self, module: Any) -> None:
        """Give the module its own spec back, which the import has replaced."""
        module.__spec__ = module.__spec__.loader_state

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Some packages ask `importlib.metadata` whether `onnx` is there, and how new it is."""
        if getattr(context, "name", None) == "onnx":
            yield _distribution()


def _distribution() -> Any:
    # These take longer to import than onnxkit does.
    from importlib.metadata import Distribution
    from pathlib import Path

    class StandIn(Distribution):
        def read_text(self, filename: str) -> str | None:
            metadata = f"Metadata-Version: 2.1\nName: onnx\nVersion: {ONNX_VERSION}\n"
            return metadata if filename == "METADATA" else None

        def locate_file(self, path: Any) -> Any:
            return Path(__file__).parent / path

    return StandIn()


_finder = _Finder()
