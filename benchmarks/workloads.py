"""Write the benchmark models.

    python workloads.py FOLDER [NAME ...]

The files are written with the `onnx` package, so they owe nothing to onnxkit.
A file that is already there is kept.

nodes     100,000 nodes, no weights, 14 MB        nodes10   the same with 1,000,000 nodes
weights   1 GiB of weights inside one file        huge      3 GiB inside one file
external  1 GiB of weights in a data file         trees     a tree ensemble, 1M-entry attributes
varied    100,000 nodes whose shapes never repeat, so that no cache of results can answer
export    1 GiB in a data file, as an exporter leaves it: each weight behind a Transpose, each
          shape computed, each constant a node      export4   the same with 4 GiB
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 1024  # one WIDTH x WIDTH float matrix is 4 MiB
Shape = list[int | str | None]


def as_model(nodes: list[onnx.NodeProto], shape: Shape, last_shape: Shape | None = None) -> onnx.ModelProto:
    first = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    last = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, last_shape or shape)
    graph = helper.make_graph(nodes, "workload", [first], [last])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def chain(kinds: list[tuple[str, dict]], count: int) -> list[onnx.NodeProto]:
    """The first kind takes two inputs."""
    nodes, previous = [], "x"
    for i in range(count):
        op, attributes = kinds[i % len(kinds)]
        name = f"/model/layers.{i // 50}/block/op_{i}"
        inputs = [previous, "x"] if op == kinds[0][0] else [previous]
        previous = f"{name}_output_0"
        nodes.append(helper.make_node(op, inputs, [previous], name, **attributes))
    return nodes


def write_nodes(path: Path, count: int) -> None:
    kinds = [("Add", {}), ("Transpose", {"perm": [0, 1, 2]}), ("Relu", {}), ("Softmax", {"axis": -1})]
    onnx.save(as_model(chain(kinds, count), ["batch", "sequence", 64]), path)


def write_varied(path: Path) -> None:
    kinds = [
        ("Concat", {"axis": 2}),
        ("Transpose", {"perm": [0, 1, 2]}),
        ("Relu", {}),
        ("Softmax", {"axis": -1}),
    ]
    onnx.save(as_model(chain(kinds, 100_000), ["batch", "sequence", 64], ["batch", "sequence", None]), path)


def matmul_chain(layers: int) -> onnx.ModelProto:
    nodes = [
        helper.make_node("MatMul", [f"h{i - 1}" if i else "x", f"w{i}"], [f"h{i}"], f"layer{i}")
        for i in range(layers)
    ]
    return as_model(nodes, ["batch", WIDTH])


def matrices(layers: int) -> Iterator[onnx.TensorProto]:
    base = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), dtype=np.float32) / 32
    for i in range(layers):
        yield numpy_helper.from_array(np.roll(base, i), f"w{i}")


def field_header(number: int, length: int) -> bytes:
    header = bytearray([number << 3 | 2])
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length])


def write_inline(path: Path, layers: int) -> None:
    """Stream the graph in field order, since `onnx.save` stops at 2 GiB."""
    model = matmul_chain(layers)
    graph = model.graph
    before = onnx.GraphProto(node=graph.node, name=graph.name).SerializeToString()
    after = onnx.GraphProto(input=graph.input, output=graph.output).SerializeToString()
    sizes = [tensor.ByteSize() for tensor in matrices(layers)]
    length = len(before) + len(after) + sum(len(field_header(5, n)) + n for n in sizes)
    with path.open("wb") as file:
        file.write(onnx.ModelProto(ir_version=model.ir_version).SerializeToString())
        file.write(field_header(7, length) + before)
        for size, tensor in zip(sizes, matrices(layers), strict=True):
            file.write(field_header(5, size) + tensor.SerializeToString())
        file.write(after + onnx.ModelProto(opset_import=model.opset_import).SerializeToString())


def write_external(path: Path) -> None:
    model = matmul_chain(256)
    model.graph.initializer.extend(matrices(256))
    data = path.with_name(path.name + ".data")
    data.unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=data.name)


def write_export(path: Path, layers: int) -> None:
    """Of a layer's 12 nodes, 2 are needed: MatMul and Tanh."""
    nodes, weights, previous = [], [], "x"

    def add(op: str, *inputs: str, **attributes: object) -> str:
        name = f"/layers.{len(weights) - 1}/{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [f"{name}_output_0"], name, **attributes))
        return nodes[-1].output[0]

    def constant(value: object) -> str:
        return add("Constant", value=numpy_helper.from_array(np.array(value)))

    with path.with_name(path.name + ".data").open("wb") as data:
        for tensor in matrices(layers):
            size = len(tensor.raw_data)
            onnx.external_data_helper.set_external_data(tensor, path.name + ".data", data.tell(), size)
            data.write(tensor.raw_data)
            tensor.ClearField("raw_data")
            weights.append(onnx.TensorProto.FromString(tensor.SerializeToString()))
            product = add("MatMul", previous, add("Transpose", tensor.name))
            batch = add("Unsqueeze", add("Gather", add("Shape", product), constant(0)), constant([0]))
            shape = add("Concat", batch, constant([-1, WIDTH]), axis=0)
            previous = add("Tanh", add("Cast", add("Reshape", product, shape), to=onnx.TensorProto.FLOAT))
    model = as_model(nodes, ["batch", "sequence", WIDTH])
    model.graph.initializer.extend(weights)
    onnx.save(model, path)


def write_trees(path: Path) -> None:
    """333,333 stumps: a root and two leaves each."""
    trees = np.arange(333_333)
    rng = np.random.default_rng(0)
    node = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1,
        nodes_treeids=trees.repeat(3).tolist(),
        nodes_nodeids=[0, 1, 2] * len(trees),
        nodes_featureids=[0] * 3 * len(trees),
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"] * len(trees),
        nodes_values=rng.random(3 * len(trees)).tolist(),
        nodes_truenodeids=[1, 0, 0] * len(trees),
        nodes_falsenodeids=[2, 0, 0] * len(trees),
        target_treeids=trees.repeat(2).tolist(),
        target_nodeids=[1, 2] * len(trees),
        target_ids=[0] * 2 * len(trees),
        target_weights=rng.random(2 * len(trees)).tolist(),
    )  # fmt: skip
    model = as_model([node], ["batch", 1])
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    onnx.save(model, path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "nodes": lambda path: write_nodes(path, 100_000),
    "nodes10": lambda path: write_nodes(path, 1_000_000),
    "varied": write_varied,
    "weights": lambda path: write_inline(path, 256),
    "huge": lambda path: write_inline(path, 768),
    "external": write_external,
    "trees": write_trees,
    "export": lambda path: write_export(path, 256),
    "export4": lambda path: write_export(path, 1024),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(WRITERS):
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or WRITERS:
        target = folder / f"{name}.onnx"
        if not target.exists():
            WRITERS[name](target)
        print(target)
