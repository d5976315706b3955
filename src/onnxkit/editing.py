"""Edits that leave a valid model, and an editor for your own passes.

Each edit changes a model in place, except `merge`, which makes a new one. It happens whole or not at
all: after an `EditError` the model is as it was. Weights are never copied.
"""

from onnxkit._editing.cut import cut, expose
from onnxkit._editing.dims import set_dims, set_shapes
from onnxkit._editing.inline import inline
from onnxkit._editing.merge import merge
from onnxkit._editing.opsets import convert_opset
from onnxkit._editing.prune import Pruned, prune, sort
from onnxkit._editing.rename import rename, set_metadata
from onnxkit._editing.simplify import Simplified, simplify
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
from onnxkit._shrinking import Kept, Shrunk, shrink

__all__ = [
    "EditableNode",
    "Editor",
    "Kept",
    "Pattern",
    "Pruned",
    "Rule",
    "Shrunk",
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
    "shrink",
    "simplify",
    "sort",
]
