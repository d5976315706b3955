"""Run a model, time it, or check that two models compute the same. It needs the `run` extra.

Each function takes a `ModelProto`, which it does not change, or a path, which is mapped.
"""

from onnxkit._running import (
    Difference,
    GroupTime,
    Layer,
    NodeTime,
    Origin,
    OutputError,
    Profile,
    Run,
    ValueSummary,
    Verification,
    compare_layers,
    make_inputs,
    run,
    trace,
    verify,
)

__all__ = [
    "Difference",
    "GroupTime",
    "Layer",
    "NodeTime",
    "Origin",
    "OutputError",
    "Profile",
    "Run",
    "ValueSummary",
    "Verification",
    "compare_layers",
    "make_inputs",
    "run",
    "trace",
    "verify",
]
