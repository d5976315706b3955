"""Models for the tests of the reports."""

import copy
import json
import logging
import runpy
from pathlib import Path

import numpy as np
import onnx

import onnxkit
from onnxkit import numpy_helper

EXAMPLES = Path(__file__).parents[2] / "examples"


def model_of(text, opset=21, **weights):
    """A model from the text of its graph and functions, with arrays as initializers."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnxkit.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items()
    )
    return model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def saved(model, path, **options):
    onnxkit.save(copy.copy(model), path, **options)
    return path


def json_of(result):
    return json.loads(result.stdout)


def arrays_of(path):
    """The initializers, as `onnx` reads them."""
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


def classifier():
    return runpy.run_path(str(EXAMPLES / "build_model.py"))["build_model"]()


def renamed(model, seed=0, weights=True):
    """A copy in which the inner values and nodes of the main graph have new names, in a random order."""
    model = copy.copy(model)
    graph = model.graph
    names = [name for node in graph.node for name in node.output if name]
    names += [tensor.name for tensor in graph.initializer if weights]
    ports = {port.name for port in (*graph.input, *graph.output)}
    numbers = np.random.default_rng(seed).permutation(len(names))
    new = {name: f"v{number}" for name, number in zip(names, numbers, strict=True) if name not in ports}
    for node in graph.node:
        node.name = ""
        node.input[:] = [new.get(name, name) for name in node.input]
        node.output[:] = [new.get(name, name) for name in node.output]
    for tensor in graph.initializer:
        tensor.name = new.get(tensor.name, tensor.name)
    del graph.value_info[:]
    return model, new


def quantized_classifiers(folder):
    """The paths of the classifier, and of what onnxruntime's quantizers make of it."""
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):
        def __init__(self):
            self.feeds = ({"image": normal(1, 3, 32, 32, seed=seed)} for seed in range(2))

        def get_next(self):
            return next(self.feeds, None)

    paths = {name: folder / f"{name}.onnx" for name in ("float", "dynamic", *STATIC_FORMS)}
    saved(classifier(), paths["float"])
    logging.disable(logging.WARNING)
    quantization.quantize_dynamic(paths["float"], paths["dynamic"], weight_type=quantization.QuantType.QUInt8)
    for name, (form, per_channel) in STATIC_FORMS.items():
        quantization.quantize_static(
            paths["float"], paths[name], Images(), quantization.QuantFormat[form], per_channel=per_channel
        )
    logging.disable(logging.NOTSET)
    return paths


STATIC_FORMS = {
    "qdq": ("QDQ", False),
    "qdq_channels": ("QDQ", True),
    "operators": ("QOperator", False),
    "operators_channels": ("QOperator", True),
}
QUANTIZED_FORMS = ("dynamic", *STATIC_FORMS)
