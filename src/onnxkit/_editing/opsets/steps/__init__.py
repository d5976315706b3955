"""What changed at each version of each operator, and how a node crosses that change."""

from onnxkit._editing.opsets.steps.table import find_steps
