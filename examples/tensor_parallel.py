"""Shard a two-layer perceptron over several devices, and show that the shards give the same result.

The first matrix is cut by columns and the second by rows. Each device then works alone up to the
end, where the devices' results are summed.

Usage: python examples/tensor_parallel.py [PATH] [--devices N]
"""

import argparse

import numpy as np

import onnxkit
from onnxkit import ModelProto, TensorProto, helper, numpy_helper, reports

WIDTH, HIDDEN = 64, 256


def build_model() -> ModelProto:
    random = np.random.default_rng(0)
    shapes = {"up.weight": (WIDTH, HIDDEN), "up.bias": (HIDDEN,), "down.weight": (HIDDEN, WIDTH)}
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "up.weight", "up.bias"], ["hidden"], "up"),
            helper.make_node("Relu", ["hidden"], ["active"], "relu"),
            helper.make_node("MatMul", ["active", "down.weight"], ["y"], "down"),
        ],
        "perceptron",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", WIDTH])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", WIDTH])],
        [
            numpy_helper.from_array(random.normal(0, 0.1, shape).astype(np.float32), name)
            for name, shape in shapes.items()
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def shard(model: ModelProto, devices: range) -> None:
    by_columns = {"up.weight": 1, "up.bias": 0, "hidden": 1}
    reports.annotate_node(model, "up", "tp", devices=devices, split=by_columns, replicate=["x"])
    reports.annotate_node(model, "relu", "tp", devices=devices, split={"hidden": 1, "active": 1})
    by_rows = {"active": 1, "down.weight": 0}
    reports.annotate_node(model, "down", "tp", devices=devices, split=by_rows, replicate=["y"])


def forward(x: np.ndarray, up: np.ndarray, bias: np.ndarray, down: np.ndarray) -> np.ndarray:
    return np.maximum(x @ up + bias, 0) @ down


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a perceptron that is sharded over several devices.")
    parser.add_argument("path", nargs="?", default="sharded.onnx", help="where to write it (sharded.onnx)")
    parser.add_argument("--devices", type=int, default=2, help="how many devices (2)")
    arguments = parser.parse_args()
    devices = range(arguments.devices)

    model = build_model()
    shard(model, devices)
    onnxkit.save(model, arguments.path)

    x = np.random.default_rng(1).normal(size=(4, WIDTH)).astype(np.float32)
    weights = model.graph.initializer
    whole = forward(x, *map(numpy_helper.to_array, weights))
    parts = [
        forward(x, *(reports.weight_slice(model, weight.name, device) for weight in weights))
        for device in devices
    ]
    print(
        f"The sum over {len(devices)} devices is within {np.abs(sum(parts) - whole).max():.1e} of the whole."
    )
    print(f"Wrote {arguments.path}. Try: onnxkit shards {arguments.path}")


if __name__ == "__main__":
    main()
