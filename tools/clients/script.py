"""A model in onnxscript, whose compiler looks for names among a module's globals."""

from onnxscript import FLOAT, script
from onnxscript import opset18 as op


@script()
def halve_until_small(x: FLOAT[4]) -> FLOAT[4]:
    for _ in range(3):
        if op.ReduceMax(x, keepdims=0) > 1.0:  # noqa: SIM108
            x = x / 2.0
        else:
            x = op.Identity(x)
    return x
