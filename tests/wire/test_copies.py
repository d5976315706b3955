import copy
import weakref

import numpy as np
import onnx
import pytest

import onnxkit
from onnxkit import AttributeProto, GraphProto, NodeProto, TensorProto, _wire, helper, numpy_helper


def copy_from(node):
    other = NodeProto()
    other.CopyFrom(node)
    return other


def merge_from(node):
    other = NodeProto(name="other")
    other.MergeFrom(node)
    return other


COPIES = {
    "deepcopy": copy.deepcopy,
    "CopyFrom": copy_from,
    "MergeFrom": merge_from,
    "append": lambda node: GraphProto().node.append(node),
    "constructor": lambda node: GraphProto(node=[node]).node[0],
    "long list": lambda node: GraphProto(node=[node] * 100).node[0],
}


def decoded(graph):
    data = np.frombuffer(graph.SerializeToString(), np.uint8).copy()
    return _wire.decode(GraphProto, data), weakref.ref(data)


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("size", [0, 10, 50_000])
@pytest.mark.parametrize("changed", [False, True])
def test_the_copy_of_a_small_message_lets_its_file_go(way, size, changed):
    node = NodeProto(name="n", doc_string="d" * size)
    graph, file = decoded(GraphProto(node=[node], doc_string="d" * 1_000_000))
    if changed:
        graph.node[0].op_type = node.op_type = "Relu"
    kept = COPIES[way](graph.node[0])
    del graph
    assert file() is None
    assert kept == node


def test_weights_are_moved_without_a_copy_and_only_deepcopy_frees_them():
    graph, file = decoded(GraphProto(initializer=[numpy_helper.from_array(np.ones(1 << 17, np.int32))] * 10))

    def is_shared(tensor):
        return np.shares_memory(numpy_helper.to_array(tensor), file())

    assert is_shared(GraphProto(initializer=graph.initializer).initializer[0])
    assert is_shared(copy.copy(graph.initializer[0]))
    assert is_shared(copy.deepcopy(graph).initializer[0])
    assert not is_shared(copy.deepcopy(graph.initializer[0]))


def test_the_deep_copy_of_a_weight_lets_its_data_file_go(tmp_path):
    weights = [numpy_helper.from_array(np.full(5000, index), f"w{index}") for index in range(10)]
    model = helper.make_model(helper.make_graph([], "g", [], [], weights))
    onnxkit.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    loaded = onnxkit.load(tmp_path / "m.onnx").graph.initializer[3]
    before, after = map(numpy_helper.to_array, (loaded, copy.deepcopy(loaded)))
    assert (before == after).all() and not np.shares_memory(before, after)


@pytest.mark.parametrize("length", [0, 100, 200, 5000])
def test_a_long_list_of_new_nodes_is_like_any_other(length):
    def build(helper, node_class):
        nodes = [helper.make_node("Op", ["é" * length], ["y"], f"n{i}", axes=[i, -i]) for i in range(70)]
        graph = helper.make_graph([*nodes, node_class()], "g", [], [])
        nodes[0].name = "changed afterwards"
        graph.node[5].input.append("more")
        del graph.node[9]
        graph.node.insert(20, nodes[0])
        return helper.make_model(graph, ir_version=10, opset_imports=[]).SerializeToString()

    assert build(helper, NodeProto) == build(onnx.helper, onnx.NodeProto)


@pytest.mark.parametrize("before", [0, 3, 80])
@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("position", [slice(0, 0), slice(2, 2), slice(None)])
def test_many_messages_of_mixed_sizes_go_anywhere_in_a_list(before, loaded, position):
    new = [NodeProto(name=f"n{index}", doc_string="d" * (index % 7) ** 5) for index in range(150)]
    expected = [NodeProto(name=f"old{index}") for index in range(before)]
    graph = GraphProto(node=expected)
    if loaded:
        graph = GraphProto.FromString(graph.SerializeToString())
    graph.node[position] = map(copy.copy, new)
    graph.node.extend(graph.node)
    expected[position] = new
    assert graph.node == expected * 2 == GraphProto.FromString(copy.copy(graph).SerializeToString()).node


def test_a_search_sees_into_made_messages():
    tensor = TensorProto(name="t").__copy__()
    node = _wire.Maker(NodeProto, "attribute")([_wire.Maker(AttributeProto, "t")(tensor)])
    assert _wire.find_all(GraphProto(node=[node] * 70), TensorProto) == [tensor] * 70
