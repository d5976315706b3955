import copy

import pytest
from support.systems import wipe_mapped

import onnxkit
from onnxkit import GraphProto, ModelProto, TensorProto, numpy_helper
from onnxkit.errors import FileChangedError

USES = {
    "name": lambda model: model.graph.node[0].name,
    "loop": lambda model: [node.name for node in model.graph.node],
    "weights": lambda model: numpy_helper.to_array(model.graph.initializer[0]),
    "raw_data": lambda model: model.graph.initializer[0].raw_data,
    "edit": lambda model: model.graph.node.pop(),
    "serialize": lambda model: copy.copy(model).SerializeToString(),
    "compare": lambda model: model == ModelProto(graph={}),
    "fields": lambda model: model.ListFields(),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize("size", [1, 5000])
def test_a_file_that_was_emptied_gives_an_error_and_no_crash(tmp_path, use, read_before, size):
    weight = TensorProto(dims=[size], data_type=TensorProto.UINT8, raw_data=bytes(size))
    path = tmp_path / "model.onnx"
    onnxkit.save(ModelProto(graph=GraphProto(node=[{"name": "n"}] * (size + 1), initializer=[weight])), path)
    model = onnxkit.load(path, mmap=True)
    if read_before:
        USES[use](model)
    wipe_mapped(path)
    with pytest.raises(FileChangedError, match="rewritten"):
        USES[use](model)
    assert "rewritten" in repr(model)


def test_a_list_that_is_indexed_often_gives_its_old_items_or_an_error(tmp_path):
    names = [f"node {index}" for index in range(500)]
    nodes = [{"name": name, "doc_string": "d" * 2000 * (index == 7)} for index, name in enumerate(names)]
    onnxkit.save(ModelProto(graph={"node": nodes}), tmp_path / "model.onnx")
    model = onnxkit.load(tmp_path / "model.onnx", mmap=True)
    held = model.graph.node[3]
    assert [model.graph.node[index].name for index in range(500)] == names
    model.graph.node[400].name = names[400] = "renamed"
    del model.graph.node[300], names[300]
    assert [node.name for node in ModelProto.FromString(model.SerializeToString()).graph.node] == names
    assert model.graph.node[3] is held

    wipe_mapped(tmp_path / "model.onnx")
    assert model.graph.node[450].name == names[450]
    for index in (3, 7):
        with pytest.raises(FileChangedError):
            model.graph.node[index]


def test_a_list_that_was_filled_anew_still_notices(tmp_path):
    onnxkit.save(ModelProto(graph={"node": [{"name": "node"}] * 500}), tmp_path / "model.onnx")
    model = onnxkit.load(tmp_path / "model.onnx", mmap=True)
    model.graph.node[:] = model.graph.node[::-1]
    wipe_mapped(tmp_path / "model.onnx")
    with pytest.raises(FileChangedError):
        model.graph.node[0]
