"""The one way to change a graph. It knows no particular rule.

An `Editor` is what users hold. It opens a `Block`, which has a `Workspace` for each graph: a `Scope`
that stays true while its nodes change. `Types` follows the values, and `apply` runs rules. An edit
that takes a body whole, such as a cut or a renaming, uses the steps in `bulk` and `substitution`.
"""

from onnxkit._rewriting.block import Block
from onnxkit._rewriting.bulk import all_but, fit_names, needed_by, remove, running_order, splice
from onnxkit._rewriting.declarations import correct_declarations, for_interface
from onnxkit._rewriting.editor import Editor
from onnxkit._rewriting.evaluate import can_evaluate, evaluate, fixed_shape, is_rounded
from onnxkit._rewriting.lists import drop_named, forget, keep_named, keep_where, reorder
from onnxkit._rewriting.node import EditableNode, Operand
from onnxkit._rewriting.patterns import Part, Pattern, constant, either, op, optional
from onnxkit._rewriting.rules import Replacement, Rule, apply, rule, without_collection
from onnxkit._rewriting.substitution import (
    Renames,
    nested_names,
    rename_nested,
    require_text,
    substitute,
    substitute_everywhere,
    substitute_in_bindings,
    substitute_in_model,
    substitute_in_sharding,
    substitute_locally,
)
from onnxkit._rewriting.tensor import SMALL, Tensor, computed_together, from_bytes
from onnxkit._rewriting.workspace import CONSTANTS_OF_ANY_TYPE, Workspace
