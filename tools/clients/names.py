"""Print each name of `onnx` that the tools' sources import or read, and that `import onnx` has here."""

import ast
import importlib.util
import pkgutil
import re
import warnings
from pathlib import Path

PACKAGES = [
    *("olive", "onnx2torch", "onnx_ir", "onnxmltools", "onnxoptimizer", "onnxruntime", "onnxscript"),
    *("onnxsim", "onnxslim", "optimum", "polygraphy", "tf2onnx", "torch", "transformers", "ultralytics"),
]
MENTION = re.compile(rb"\bonnx\b")


def names_in(source):
    nodes = list(ast.walk(ast.parse(source)))
    bound = {"onnx": "onnx"}
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
            bound |= {alias.asname: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            bound |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Assign) and is_lazy_import(node.value):
            bound[ast.unparse(node.targets[0])] = node.value.args[0].value.partition(">")[0]
    yield from bound.values()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            yield dotted(node, bound)


def is_lazy_import(node):
    """polygraphy's way to import: `mod.lazy_import("onnx>=1.8")`."""
    is_call = isinstance(node, ast.Call) and dotted(node.func, {}) == ".lazy_import"
    return is_call and isinstance(node.args[0], ast.Constant)


def dotted(node, bound):
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value, bound)}.{node.attr}"
    return bound.get(node.id, "") if isinstance(node, ast.Name) else ""


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folders = [
        path for name in PACKAGES for path in importlib.util.find_spec(name).submodule_search_locations
    ]
    sources = (path.read_bytes() for folder in folders for path in Path(folder).rglob("*.py"))
    names = {name for source in sources if MENTION.search(source) for name in names_in(source)}
    print(*sorted(name for name in names if name.startswith("onnx.") and exists(name)), sep="\n")
