"""Reads inferred types back out of a model, and holds them to what onnxruntime computes."""

import copy

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as state

import onnxkit
from onnxkit import helper, parser

RUNTIME_ERRORS = state.Fail, state.InvalidArgument, state.RuntimeException
"""How onnxruntime refuses a model, or the sizes of its inputs."""


def parse(graph, opset=21, functions=""):
    imports = f'["" : {opset}, "local" : 1]'
    return parser.parse_model(f"<ir_version: 10, opset_import: {imports}> g {graph} {functions}")


def types_of(graph):
    return {entry.name: entry.type for entry in (*graph.value_info, *graph.output)}


def dims_of(type_proto):
    """Numbers, texts and None, or None when there is no shape."""
    if not type_proto.tensor_type.HasField("shape"):
        return None
    shape = type_proto.tensor_type.shape
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in shape.dim]


def shapes(graph, opset=21, functions=""):
    """The inferred shape of each value of a graph that must have no fault."""
    model = parse(graph, opset, functions)
    assert onnxkit.infer(model).faults == []
    return {name: dims_of(proto) for name, proto in types_of(model.graph).items()}


def runner(model):
    """A function from inputs to the value of every output of every node."""
    exposed = copy.copy(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del exposed.graph.value_info[:], exposed.graph.output[:]
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options)
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def assert_never_wrong(model, values, sizes):
    """Evaluate each `dim_param` as Python. A new symbol takes its size from where it first stands alone."""
    sizes = dict(sizes)
    types = types_of(model.graph)
    for name, array in values.items():
        if name not in types or not types[name].HasField("tensor_type"):
            continue
        assert helper.tensor_dtype_to_np_dtype(types[name].tensor_type.elem_type) == array.dtype, name
        dims = dims_of(types[name])
        if dims is None:
            continue
        assert len(dims) == array.ndim, (name, dims, array.shape)
        for dim, actual in zip(dims, array.shape, strict=True):
            if isinstance(dim, str) and dim.isidentifier():
                sizes.setdefault(dim, actual)
        for dim, actual in zip(dims, array.shape, strict=True):
            expected = eval(dim, {}, sizes) if isinstance(dim, str) else dim
            assert expected in (None, actual), (name, dims, array.shape, sizes)
