"""Makes `import onnx` give onnxkit. `onnxkit alias off` removes the copy that is in site-packages.

Python runs this as it starts: as `sitecustomize` under `alias run`, or through a `.pth` file after
`alias on`. So it imports nothing until `onnx` is asked for. The copy outlives upgrades and the removal of
onnxkit, and therefore relies on one public function only.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_IS_FOR_ONE_COMMAND = __name__ == "sitecustomize"


class _Trigger:
    """A finder that hands over to onnxkit's own, once that is needed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        # Importing onnxkit here, under the global import lock, could deadlock with another thread.
        if name == "onnx" and (_IS_FOR_ONE_COMMAND or _has_onnxkit()):
            from importlib.machinery import ModuleSpec

            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        if not _has_onnxkit():
            message = "`onnxkit alias run` needs onnxkit in the Python that imports onnx: " + sys.executable
            raise ImportError(message, name="onnxkit")
        __import__("onnxkit").install_as_onnx()
        module = __import__("onnx")
        spec.loader_state = module.__spec__
        return module

    def exec_module(self, module: "Any") -> None:
        module.__spec__ = module.__spec__.loader_state

    def find_distributions(self, context: object = None) -> "Iterator[Any]":
        if getattr(context, "name", None) == "onnx" and _has_onnxkit():
            earlier = list(sys.meta_path)
            __import__("onnxkit").install_as_onnx()
            finder: Any = sys.meta_path[0]
            if finder not in earlier:
                yield from finder.find_distributions(context)


def _has_onnxkit() -> bool:
    from importlib.util import find_spec

    # A mere folder of that name, such as an uninstall may leave, has no origin.
    return bool(getattr(find_spec("onnxkit"), "origin", None))


_trigger = _Trigger()


def install() -> None:
    if _trigger not in sys.meta_path:
        sys.meta_path.insert(0, _trigger)


if _IS_FOR_ONE_COMMAND:
    import os

    install()
    # Make way for the `sitecustomize` that this one hides. If there is none, `site` ignores the error.
    sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")
