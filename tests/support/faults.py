"""A sound model that uses most of the format, and single faults to plant in it."""

import copy
from functools import cache
from types import SimpleNamespace

import onnx

import onnxkit
from onnxkit import helper

SOURCE = """
<ir_version: 11, opset_import: ["" : 21, "local" : 1]>
main (float[2, 4] features, bool flag) => (float[2, 4] result)
<float[4] bias = {1, 2, 3, 4}, int8[2, 4] weights = {1, 2, 3, 4, 5, 6, 7, 8},
 float scale = {0.5}, int8 zero = {0}, float[2, 4] hidden>
{
    hidden = Add(features, bias)
    restored = DequantizeLinear(weights, scale, zero)
    joined = Concat<axis = 0>(hidden)
    product = Mul(joined, restored)
    picked = If(flag) <
        then_branch = yes () => (float[2, 4] positive) { positive = Relu(product) },
        else_branch = no () => (float[2, 4] negative) { negative = Neg(hidden) }
    >
    result = local.Leaky<slope = 0.5>(picked)
}
<domain: "local", opset_import: ["" : 21, "local" : 1]>
Leaky <slope> (source) => (target) {
    leaked = LeakyRelu<alpha: float = @slope>(source)
    target = Identity(leaked)
}
"""

TRAINING = """
step (float[4] gradient) => (float[4] updated) { updated = Sub(bias, gradient) }
"""


def parse(text):
    return onnxkit.load_from_string(onnx.parser.parse_model(text).SerializeToString())


def parse_graph(text):
    return onnxkit.GraphProto.FromString(onnx.parser.parse_graph(text).SerializeToString())


def sound_model():
    return copy.copy(_sound_model())


def parts_of(model):
    """Short names for the places that the faults go to."""
    graph = model.graph
    configuration = graph.node[0].device_configurations[0]
    return SimpleNamespace(
        model=model,
        graph=graph,
        add=graph.node[0],
        concat=graph.node[2],
        choice=graph.node[4],
        call=graph.node[5],
        branch=graph.node[4].attribute[0].g,
        function=model.functions[0],
        bias=graph.initializer[0],
        sparse=graph.sparse_initializer[0],
        annotation=graph.quantization_annotation[0],
        parameters=graph.quantization_annotation[0].quant_parameter_tensor_names,
        configuration=configuration,
        spec=configuration.sharding_spec[0],
        cut=configuration.sharding_spec[0].sharded_dim[0],
        step=model.training_info[0],
    )


@cache
def _sound_model():
    model = parse(SOURCE)
    graph = model.graph
    helper.set_model_props(model, {"author": "nobody"})
    graph.sparse_initializer.add(
        values=helper.make_tensor("mask", onnxkit.TensorProto.FLOAT, [2], [1, 2]),
        indices=helper.make_tensor("", onnxkit.TensorProto.INT64, [2], [1, 6]),
        dims=[2, 4],
    )
    parameters = [{"key": "SCALE_TENSOR", "value": "scale"}, {"key": "ZERO_POINT_TENSOR", "value": "zero"}]
    graph.quantization_annotation.add(tensor_name="weights", quant_parameter_tensor_names=parameters)

    model.configuration.add(name="quartet", num_devices=4)
    spec = graph.node[0].device_configurations.add(configuration_id="quartet").sharding_spec.add()
    spec.tensor_name = "features"
    spec.device.extend([0, -1])
    spec.index_to_device_group_map.add(key=-1, value=[2, 3])
    spec.sharded_dim.add(axis=1).simple_sharding.add(dim_value=4, num_shards=2)

    step = model.training_info.add(algorithm=parse_graph(TRAINING))
    step.update_binding.add(key="bias", value="updated")
    step.initialization.CopyFrom(
        parse_graph("reset () => (float[4] noise) { noise = RandomNormal<shape = [4]>() }")
    )
    step.initialization_binding.add(key="bias", value="noise")
    step.initialization_binding.add(key="mask", value="noise")
    return model


def move(items, one, other):
    items.insert(other, items.pop(one))


def put(items, index, value):
    items[index] = value


def set_external(tensor, **entries):
    tensor.ClearField("float_data")
    tensor.data_location = onnxkit.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)


def replace_concat(p, op_type, inputs, **attributes):
    """Put another node in place of the Concat."""
    p.concat.CopyFrom(helper.make_node(op_type, inputs, ["joined"], **attributes))
