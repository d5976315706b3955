import copy
import gc
import pickle
import sys
import threading
import tracemalloc
from collections.abc import MutableSequence

import numpy as np
import onnx
import pytest

import onnxkit
from onnxkit import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto
from onnxkit.errors import EncodeError
from onnxkit.helper import make_node


def loaded_graph(count=3):
    nodes = [NodeProto(name=f"n{i}", input=[f"v{i}"]) for i in range(count)]
    return GraphProto.FromString(GraphProto(node=nodes).SerializeToString())


def names(graph):
    return [node.name for node in GraphProto.FromString(graph.SerializeToString()).node]


def test_reading_makes_nothing_present_and_any_write_does():
    value = ValueInfoProto()
    dims = value.type.tensor_type.shape.dim
    assert value.SerializeToString() == b""
    dims.extend([])
    assert value.type.tensor_type.HasField("shape")


def test_a_held_child_keeps_its_identity_and_its_place():
    graph = loaded_graph(200)
    node = graph.node[150]
    del graph.node[:100]
    graph.node.insert(0, NodeProto(name="first"))
    assert graph.node[51] is node
    node.name = "renamed"
    assert names(graph)[51] == "renamed"


@pytest.mark.parametrize(
    "remove",
    [
        lambda graph: graph.node.remove(NodeProto(name="n0", input=["v0"])),
        lambda graph: graph.ClearField("node"),
        lambda graph: graph.Clear(),
        lambda graph: graph.CopyFrom(GraphProto()),
    ],
)
def test_a_removed_child_lives_on_alone(remove):
    graph = loaded_graph()
    node = graph.node[0]
    remove(graph)
    node.name = "alone"
    assert node.input == ["v0"]
    assert "alone" not in names(graph)


def test_a_child_outlives_its_parents():
    inputs = loaded_graph().node[1].input
    inputs.append("more")
    gc.collect()
    assert inputs == ["v1", "more"]


def test_iteration_follows_the_live_list():
    node = loaded_graph().node[0]
    seen = []
    for name in node.input:
        seen.append(name)
        if len(seen) < 3:
            node.input.append(name + "+")
    assert seen == ["v0", "v0+", "v0++"]


def test_repeated_fields_are_full_mutable_sequences():
    graph = loaded_graph(4)
    assert isinstance(graph.node, MutableSequence)
    graph.node[0], graph.node[1] = graph.node[1], graph.node[0]
    graph.node[2:] = [NodeProto(name="x")]
    graph.node += [NodeProto(name="y")]
    graph.node[::2] = [NodeProto(name="p"), NodeProto(name="q")]
    assert names(graph) == ["p", "n0", "q", "y"]
    assert (graph.node.index(NodeProto(name="q")), graph.node.count(NodeProto(name="y"))) == (2, 1)
    assert [node.name for node in reversed(graph.node)] == ["y", "q", "n0", "p"]


def test_a_bad_item_leaves_the_list_as_it_was():
    tensor = TensorProto(dims=[1])
    with pytest.raises(TypeError, match=r"TensorProto\.dims takes an int, found str"):
        tensor.dims.extend([2, "three"])
    assert tensor.dims == [1]


def test_numpy_values_are_taken():
    attribute = AttributeProto(i=np.int8(3), f=np.float32(0.5), ints=np.arange(3), name=np.str_("a"))
    assert (attribute.i, attribute.f, attribute.ints, type(attribute.name)) == (3, 0.5, [0, 1, 2], str)


def test_calls_that_crash_protobuf():
    model = ModelProto(graph={"node": [{"attribute": [{"g": {"name": "inner"}}]}]})
    model.graph.node[0].attribute[0].g.CopyFrom(model.graph)
    assert model.graph.node[0].attribute[0].g.node[0].attribute[0].g.name == "inner"
    model.graph.CopyFrom(model.graph.node[0].attribute[0].g)
    model.graph.node.extend(model.graph.node)
    assert len(model.graph.node) == 2
    dims = TensorProto().dims
    del dims[::2]
    assert dims == []


@pytest.mark.parametrize("write", [True, False])
def test_a_chain_of_100_000_messages(write):
    root = leaf = TypeProto()
    for _ in range(100_000):
        leaf = leaf.sequence_type.elem_type
    if write:
        leaf.denotation = "deep"
        for action in (TypeProto.SerializeToString, TypeProto.ByteSize, copy.deepcopy, str):
            with pytest.raises(onnxkit.errors.EncodeError):
                action(root)
    assert root.HasField("sequence_type") == write
    assert len(repr(root)) < 200
    del root, leaf


def test_values_that_change_the_list_while_it_is_changed():
    tensor = TensorProto(dims=range(100))

    class Meddler:
        def __index__(self):
            tensor.dims.clear()
            return 50

    tensor.dims.insert(90, Meddler())
    assert tensor.dims == [50]
    with pytest.raises(IndexError):
        tensor.dims[Meddler()] = 1
    graph = loaded_graph()
    with pytest.raises(ValueError, match="changed"):
        graph.node.sort(key=lambda node: graph.node.clear() or node.name)


def test_a_dict_that_holds_itself():
    fields = {}
    fields["sequence_type"] = {"elem_type": fields}
    with pytest.raises(TypeError):
        TypeProto(**fields)


def test_a_field_refuses_another_class():
    with pytest.raises(TypeError):
        TensorProto.metadata_props.__get__(NodeProto(), NodeProto)
    with pytest.raises(TypeError, match="from_onnx"):
        GraphProto().node.append(onnx.NodeProto())
    names = NodeProto().input
    with pytest.raises(TypeError):
        type(names).__new__(type(names))
    assert list(type(iter(names))()) == []


def test_copies_are_deep_and_share_weights():
    graph = GraphProto(initializer=[TensorProto(name="w", raw_data=bytes(8 << 20), float_data=[0.0] * 10**6)])
    tracemalloc.start()
    copies = [
        copy.copy(graph),
        copy.deepcopy(graph),
        graph.replace(name="g"),
        GraphProto(initializer=graph.initializer),
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    for other in copies:
        other.initializer[0].float_data[0] = 1
        other.initializer[0].name = "changed"
    assert (graph.initializer[0].name, graph.initializer[0].float_data[0]) == ("w", 0)


def test_replace():
    node = NodeProto(name="a", op_type="Add", input=["x", "y"])
    assert node.replace(input=["z"], name=None) == node.__replace__(input=["z"], name=None)
    assert node.replace(input=["z"], name=None) == NodeProto(op_type="Add", input=["z"])
    assert node == NodeProto(name="a", op_type="Add", input=["x", "y"])
    with pytest.raises(ValueError, match="inptu"):
        node.replace(inptu=[])


def test_pickle_and_hash():
    dimension = onnxkit.TensorShapeProto.Dimension(dim_param="n")
    assert pickle.loads(pickle.dumps(dimension)) == dimension
    for unhashable in (dimension, NodeProto().input):
        with pytest.raises(TypeError):
            hash(unhashable)


def test_a_walk_and_a_refused_write_leak_nothing():
    def work():
        graph = loaded_graph(100)
        for node in graph.node:
            node.input.extend(node.input)
            node.attribute.add(name="a", ints=range(100)).t.dims.append(1)
        graph.MergeFrom(copy.deepcopy(graph))
        with pytest.raises(TypeError):
            graph.node.extend([NodeProto(name="x" * 50), 1])

    work()
    gc.collect()
    before = sys.getallocatedblocks()
    for _ in range(50):
        work()
    gc.collect()
    assert sys.getallocatedblocks() - before < 200


def test_threads_read_one_model_at_once():
    graph, results = loaded_graph(3000), []

    def read():
        results.append([(node.name, *node.input) for node in graph.node])

    threads = [threading.Thread(target=read) for _ in range(8)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert results == [[(f"n{i}", f"v{i}") for i in range(3000)]] * 8


@pytest.mark.parametrize(("text", "also"), [(b"a\xff", UnicodeDecodeError), ("a\ud800", UnicodeEncodeError)])
@pytest.mark.parametrize(
    "make", [lambda text: NodeProto(input=[text]), lambda text: make_node("", [text], [])]
)
def test_text_that_is_not_utf8_is_refused_with_the_field_and_the_text(text, also, make):
    with pytest.raises(EncodeError, match=r'^NodeProto.input takes UTF-8 text, found "a\\') as caught:
        make(text)
    assert isinstance(caught.value, also)


@pytest.mark.parametrize("values", [[], [1, 2]])
@pytest.mark.parametrize(
    "field", ["float_data", "double_data", "int32_data", "uint64_data", "dims", "string_data"]
)
def test_numpy_sees_a_list_in_the_type_of_its_field(field, values):
    fields = {field: [bytes([value]) for value in values] if field == "string_data" else values}
    ours, theirs = (np.asarray(getattr(cls(**fields), field)) for cls in (TensorProto, onnx.TensorProto))
    assert (ours.dtype, ours.tolist(), ours.flags.writeable) == (theirs.dtype, theirs.tolist(), True)


def test_merged_bytes_that_switch_a_oneof_away_and_back_start_it_afresh():
    first = ValueInfoProto(type={"tensor_type": {"shape": {"dim": [{"dim_value": 1}]}}}).SerializeToString()
    more = ValueInfoProto(type={"sequence_type": {}}).SerializeToString() + first
    ours, theirs = (cls.FromString(first) for cls in (ValueInfoProto, onnx.ValueInfoProto))
    ours.MergeFromString(more)
    theirs.MergeFromString(more)
    assert ours == ValueInfoProto.FromString(theirs.SerializeToString()) == ValueInfoProto.FromString(first)
