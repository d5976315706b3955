"""Models to shrink, and the oracles that judge the results."""

import copy
from collections import Counter

import numpy as np
import onnx
import onnx.reference
import onnxruntime

import onnxkit
from onnxkit import TensorProto, editing, numpy_helper, parser


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 0.3, shape).astype(np.float32)


def build(text, opset=17, ir_version=8, **weights):
    model = parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1]>\n{text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items()
    )
    return model


def shrunk(model, to, **options):
    """A copy that has been through a file and both checkers, and the report."""
    result = copy.copy(model)
    report = editing.shrink(result, to, **options)
    data = result.SerializeToString()
    assert report.bytes_after == len(data)
    onnx.checker.check_model(data, full_check=True)
    result = onnxkit.load_from_string(data)
    assert [finding for finding in onnxkit.check(result) if finding.severity == "error"] == []
    return result, report


def session(model, optimized_to=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if optimized_to else levels.ORT_DISABLE_ALL
    if optimized_to:
        options.optimized_model_filepath = str(optimized_to)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(model, feeds):
    return session(model).run(None, feeds)


def strictly(model, feeds):
    """NumPy rounds every float16 value, as a GPU does."""
    with np.errstate(all="ignore"):
        return onnx.reference.ReferenceEvaluator(onnx.load_from_string(model.SerializeToString())).run(
            None, feeds
        )


def error(expected, found):
    pairs = [(np.float64(a), np.float64(b)) for a, b in zip(expected, found, strict=True)]
    return np.max([np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs])


def bodies(model):
    pending = [model.graph, *model.functions]
    while pending:
        yield (body := pending.pop())
        pending += [a.g for node in body.node for a in node.attribute if a.HasField("g")]


def operators(model):
    return Counter(node.op_type for body in bodies(model) for node in body.node)


def matrices(model):
    """The element types of the stored tensors of 64 elements or more, by their number."""
    tensors = [tensor for body in bodies(model) for tensor in getattr(body, "initializer", ())]
    tensors += [a.t for body in bodies(model) for n in body.node for a in n.attribute if a.HasField("t")]
    return Counter(TensorProto.DataType.Name(t.data_type) for t in tensors if np.prod(t.dims) >= 64)
