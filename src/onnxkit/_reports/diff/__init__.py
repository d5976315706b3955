"""The differences of meaning between two models.

`matching` pairs the nodes and values of two bodies, and `weights` their constants. Both only guess.
`report` then tests every pair, so a bad guess can lengthen the report but never hide a difference.
"""

from onnxkit._reports.diff.report import Comparison, Site, compare, diff, match_values
from onnxkit._reports.diff.results import Change, Diff, NodeChange, TensorChange
