"""Bringing a model to another opset.

`steps.table` says what happened at each version of each operator. `walk` takes a `Draft` of a node
across those versions, and `conversion` writes the drafts into the model once all have arrived.
"""

from onnxkit._editing.opsets.conversion import convert_opset

__all__ = ["convert_opset"]
