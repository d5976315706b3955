"""Bringing a model to another opset.

`steps.table` says what happened at each version of each operator. `walk` takes a `Draft` of a node
across those versions, and `plan` does so for every node of a body. Only when no node was refused does
`writing` touch the model.
"""

from onnxkit._editing.opsets.conversion import convert_opset
