"""Converting a model, and holding the result to onnx's checker and to onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import onnxkit
from onnxkit.version_converter import convert_version


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def check(model):
    onnx.checker.check_model(model.SerializeToString(), full_check=True)


def assert_same(found, expected, tolerance=1e-5):
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, tolerance)
    elif expected is None:
        assert found is None
    elif np.asarray(expected).dtype.kind == "f":
        tolerance = max(tolerance, 4 * np.finfo(expected.dtype).eps)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def parse(opset, text, functions="", ir_version=10):
    """A model from a graph in the text syntax, without the graph's name."""
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>'
    return onnxkit.load_from_string(
        onnx.parser.parse_model(f"{header} g {text} {functions}").SerializeToString()
    )


def random_feeds(model, **given):
    """Values for the inputs that are not given. A named dimension gets the size 5."""
    rng = np.random.default_rng(0)
    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [5 if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
        feeds[value.name] = np.asarray(given.get(value.name, 3 * rng.standard_normal(shape))).astype(dtype)
    return feeds


def converted(model, target, **given):
    """The model at another opset, once it is shown to be valid and to compute the same values."""
    result = convert_version(model, target)
    check(result)
    feeds = random_feeds(model, **given)
    assert_same(run(result, feeds), run(model, feeds))
    return result


def op_types(body):
    return [node.op_type for node in body.node]
