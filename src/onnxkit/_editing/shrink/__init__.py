"""The rewrites that make a model smaller. None of them runs it: `_shrinking` does that, and calls these.

A `Shrinker` finds the `weights` and raises the opset. For int8 and int4, `integers` stores them as codes,
and `activations` adds the pairs around the layers. For 16-bit floats, `steps` says which values must have
one type, `hazards` which must stay in float32, `cuts` where the Casts go, and `halves` writes that.
`numbers` computes each new tensor when it is read.
"""

from onnxkit._editing.shrink.choice import Kept, Key, Record
from onnxkit._editing.shrink.hazards import Range, Ranges
from onnxkit._editing.shrink.numbers import HALVES
from onnxkit._editing.shrink.shrinker import TYPES, Request, Rung, Shrinker
from onnxkit._editing.shrink.steps import Steps
