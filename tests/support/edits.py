"""Building, running and judging models, for the tests of the edits."""

import copy
from contextlib import contextmanager

import numpy as np
import onnxruntime
import pytest

import onnxkit
from onnxkit.errors import EditError


def parse(text, opset=18, ir_version=10):
    """A model from the text syntax. `function` stands for the heading of one in the domain `local`."""
    imports = f'opset_import: ["": {opset}, "local": 1]'
    text = text.replace("function ", f'<domain: "local", {imports}> ')
    return onnxkit.parser.parse_model(f"<ir_version: {ir_version}, {imports}> {text}")


def run(model, feeds, optimized=False):
    """The outputs by name. Feeds that the model does not take are left out."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnxkit.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    taken = {entry.name for entry in session.get_inputs() + session.get_overridable_initializers()}
    results = session.run(None, {name: array for name, array in feeds.items() if name in taken})
    return dict(zip((entry.name for entry in session.get_outputs()), results, strict=True))


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


def assert_valid(model):
    assert [finding for finding in onnxkit.check(model) if finding.severity == "error"] == []


@contextmanager
def refused(model, match, error=EditError):
    """The block must raise, and leave the model as it was."""
    before = copy.copy(model)
    with pytest.raises(error, match=match):
        yield
    assert model == before


def names(entries):
    return [entry.name for entry in entries]


def op_types(body):
    return [node.op_type for node in body.node]


def shape(model, name):
    """As declared, with None for an unknown dimension."""
    graph = model.graph
    (entry,) = (entry for entry in (*graph.input, *graph.output, *graph.value_info) if entry.name == name)
    dims = entry.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims]


def floats(*values):
    return np.array(values, np.float32)
