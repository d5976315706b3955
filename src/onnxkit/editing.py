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
from onnxkit._editing.simplify import Simplified, simplify
from onnxkit._editing.sizes import set_dims, set_shapes
from onnxkit._editing.sorting import sort
from onnxkit._rewriting import (
    EditableNode,
    Editor,
    Pattern,
    Rule,
    Tensor,
    constant,
    either,
    op,
    optional,
    rule,
)

__all__ = [
    "EditableNode",
    "Editor",
    "Pattern",
    "Pruned",
    "Rule",
    "Simplified",
    "Tensor",
    "constant",
    "convert_opset",
    "cut",
    "either",
    "expose",
    "inline",
    "merge",
    "op",
    "optional",
    "prune",
    "rename",
    "rule",
    "set_dims",
    "set_metadata",
    "set_shapes",
    "simplify",
    "sort",
]
