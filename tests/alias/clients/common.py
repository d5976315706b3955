"""What each client script starts with: the alias, a small model, and onnxruntime as the judge."""

import atexit
import os
import sys

import numpy as np
import onnxruntime

import onnxkit

onnxkit.install_as_onnx()

IMAGE = np.random.default_rng(0).standard_normal((2, 3, 32, 32), dtype=np.float32)


def run(model, feeds=None):
    source = model if isinstance(model, str) else model.SerializeToString()
    return onnxruntime.InferenceSession(source).run(None, feeds or {"image": IMAGE})


def assert_classifies_alike(model, tolerance=1e-5):
    np.testing.assert_allclose(run(model)[0], run("model.onnx")[0], atol=tolerance)


def operators(model):
    return [node.op_type for node in (onnxkit.load(model) if isinstance(model, str) else model).graph.node]


@atexit.register
def fail_if_the_real_package_was_imported():
    for name, module in sys.modules.items():
        if name.split(".")[0] == "onnx" and not module.__name__.startswith("onnxkit"):
            print(f"the real {name} was imported", file=sys.stderr, flush=True)
            os._exit(1)
