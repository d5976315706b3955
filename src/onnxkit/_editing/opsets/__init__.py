"""Bringing a model to another opset.

`steps.table` says what happened at each version of each operator, and `walk` takes a `Draft` of a node
across those versions. The changes are an `Editor`'s, so one refusal undoes them all.
"""

from onnxkit._editing.opsets.conversion import convert_opset
