"""The models that `onnx` builds to test backends, with the types of their outputs taken away."""

import numpy as np
import onnx
from support.inferred import dims_of

import onnxkit
from onnxkit import helper


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def untyped(case, *, constant_inputs):
    model = onnxkit.load_from_string(case.model)
    for output in model.graph.output:
        output.ClearField("type")
    if constant_inputs:
        for entry, value in list(zip(model.graph.input, map(as_array, case.inputs), strict=False)):
            if isinstance(value, np.ndarray | np.generic) and entry.type.HasField("tensor_type"):
                model.graph.initializer.append(onnxkit.numpy_helper.from_array(value, entry.name))
                model.graph.input.remove(entry)
    return model


def judge(proto, truth):
    """Whether a type is "wrong" about a true value, "exact", or only "partial"."""
    truth = as_array(truth)
    if proto.HasField("optional_type"):
        return "partial" if truth is None else judge(proto.optional_type.elem_type, truth)
    if proto.HasField("sequence_type"):
        verdicts = {judge(proto.sequence_type.elem_type, item) for item in truth}
        return next((verdict for verdict in ("wrong", "partial") if verdict in verdicts), "exact")
    if not proto.HasField("tensor_type"):
        return "partial"
    truth = np.asarray(truth)
    if proto.tensor_type.elem_type != helper.np_dtype_to_tensor_dtype(truth.dtype):
        return "wrong"
    dims = dims_of(proto)
    if dims is None:
        return "partial"
    pairs = zip(dims, truth.shape, strict=False)
    if len(dims) != truth.ndim or any(isinstance(dim, int) and dim != size for dim, size in pairs):
        return "wrong"
    return "exact" if dims == list(truth.shape) else "partial"


def verdicts(cases, *, constant_inputs):
    found = {"wrong": [], "exact": [], "partial": [], "faults": []}
    for case in cases:
        model = untyped(case, constant_inputs=constant_inputs)
        found["faults"] += [f"{case.name}: {fault}" for fault in onnxkit.infer(model).faults]
        for output, truth in zip(model.graph.output, case.outputs, strict=True):
            found[judge(output.type, truth)].append(case.name)
    return found


def test_none_is_wrong_and_more_are_exact_than_with_onnx(operator_cases):
    found = verdicts(operator_cases, constant_inputs=False)
    assert (found["wrong"], found["faults"]) == ([], [])
    assert len(found["exact"]) > 2047


def test_none_is_wrong_when_the_inputs_are_constants(operator_cases):
    found = verdicts(operator_cases, constant_inputs=True)
    assert (found["wrong"], found["faults"]) == ([], [])
    assert len(found["exact"]) > 2047
