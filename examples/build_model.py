"""Build a small convolutional classifier of 32x32 images, with seeded, untrained weights.

Usage: python examples/build_model.py [PATH]
"""

import argparse
import math

import numpy as np

import onnxkit
from onnxkit import ModelProto, NodeProto, TensorProto, helper, numpy_helper

LABELS = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


class Network:
    """Collects nodes and weights, and names them the way PyTorch's exporter does."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def node(
        self, scope: str, op_type: str, inputs: list[str], output: str = "", **attributes: object
    ) -> str:
        name = f"{scope}/{op_type}"
        output = output or f"{name}_output_0"
        self.nodes.append(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output

    def weight(self, scope: str, role: str, values: np.ndarray) -> str:
        name = f"{scope}/{role}".strip("/").replace("/", ".")
        self.weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def weight_and_bias(self, scope: str, shape: tuple[int, ...]) -> list[str]:
        spread = math.sqrt(2 / math.prod(shape[1:]))
        return [
            self.weight(scope, "weight", self.random.normal(0, spread, shape)),
            self.weight(scope, "bias", self.random.normal(0, 0.01, shape[0])),
        ]

    def conv(self, scope: str, x: str, channels_in: int, channels_out: int) -> str:
        weights = self.weight_and_bias(scope, (channels_out, channels_in, 3, 3))
        return self.node(scope, "Conv", [x, *weights], kernel_shape=[3, 3], pads=[1, 1, 1, 1])


def build_model() -> ModelProto:
    net = Network()
    x = "image"
    for scope, channels in [("/features/block1", (3, 16)), ("/features/block2", (16, 32))]:
        x = net.conv(f"{scope}/conv", x, *channels)
        x = net.node(f"{scope}/relu", "Relu", [x])
        x = net.node(f"{scope}/pool", "MaxPool", [x], kernel_shape=[2, 2], strides=[2, 2])

    residual = net.conv("/features/block3/conv", x, 32, 32)
    x = net.node("/features/block3", "Add", [x, residual])
    x = net.node("/features/block3/relu", "Relu", [x])

    x = net.node("/classifier/pool", "GlobalAveragePool", [x])
    x = net.node("/classifier", "Flatten", [x], axis=1)
    weights = net.weight_and_bias("/classifier/linear", (len(LABELS), 32))
    x = net.node("/classifier/linear", "Gemm", [x, *weights], transB=1)
    net.node("/classifier", "Softmax", [x], output="probabilities", axis=1)

    graph = helper.make_graph(
        net.nodes,
        "classifier",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 32, 32])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", len(LABELS)])],
        net.weights,
    )
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", 21)],
        ir_version=10,
        producer_name="onnxkit-example",
        producer_version="1.0",
        doc_string="A small image classifier. Its weights are random.",
    )
    helper.set_model_props(model, {"task": "image-classification", "labels": ",".join(LABELS)})
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a small image classifier with random weights.")
    parser.add_argument("path", nargs="?", default="model.onnx", help="where to write it (model.onnx)")
    onnxkit.save(build_model(), parser.parse_args().path)
