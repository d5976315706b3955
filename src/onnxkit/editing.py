"""Edits that leave a valid model, and an editor for your own passes.

Each edit changes a model in place, except `merge`, which makes a new one. It happens whole or not at
all: after an `EditError` the model is as it was. Weights are never copied.
"""

from onnxkit._editing.cutting import cut, expose
from onnxkit._editing.inlining import inline
from onnxkit._editing.merging import merge
from onnxkit._editing.metadata import set_metadata
from onnxkit._editing.opsets import convert_opset
from onnxkit._editing.pruning import Pruned, prune
from onnxkit._editing.renaming import rename
from onnxkit._editing.sizes import set_dims, set_shapes
from onnxkit._editing.sorting import sort
from onnxkit._rewriting import Editor

__all__ = [
    "Editor",
    "Pruned",
    "convert_opset",
    "cut",
    "expose",
    "inline",
    "merge",
    "prune",
    "rename",
    "set_dims",
    "set_metadata",
    "set_shapes",
    "sort",
]
