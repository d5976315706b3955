import inspect

import onnx.external_data_helper
import pytest
from support.stored import as_bytes, held, listing, model_of, references, saved, stored, weights

import onnxkit
from onnxkit import external_data_helper as external
from onnxkit import numpy_helper
from onnxkit.errors import ExternalDataError


def test_every_function_of_onnx_is_there_with_its_arguments():
    theirs = onnx.external_data_helper
    own = [name for name, item in vars(theirs).items() if getattr(item, "__module__", "") == theirs.__name__]
    assert sorted(name for name in own if not name.startswith("_")) == sorted(external.__all__)
    for name in external.__all__:
        ours, expected = (
            inspect.signature(getattr(module, name)).parameters for module in (external, theirs)
        )
        assert [(p.name, p.default) for p in ours.values()] == [
            (p.name, p.default) for p in expected.values()
        ]


def test_marking_and_then_saving_names_the_data_after_each_model(tmp_path):
    model = model_of(weights())
    external.convert_model_to_external_data(model, size_threshold=2000)
    assert list(map(external.uses_external_data, model.graph.initializer)) == [True, False, True]
    assert held(model) == as_bytes(weights())
    for name in ("a.onnx", "b.onnx"):
        onnxkit.save(model, tmp_path / name)
        assert stored(tmp_path / name) == as_bytes(weights())
    assert listing(tmp_path) == ["a.onnx", "a.onnx.data", "b.onnx", "b.onnx.data"]


def test_unmarking_keeps_the_data_inline(tmp_path):
    model = model_of(weights())
    external.convert_model_to_external_data(model)
    external.convert_model_from_external_data(model)
    onnxkit.save(model, tmp_path / "model.onnx")
    assert listing(tmp_path) == ["model.onnx"]


def test_data_that_is_not_loaded_cannot_be_marked_or_unmarked(tmp_path):
    model = onnxkit.load(saved(tmp_path / "model.onnx", location="data"), load_external_data=False)
    with pytest.raises(ExternalDataError, match="Load its data"):
        external.convert_model_from_external_data(model)
    with pytest.raises(ExternalDataError, match="holds no data"):
        external.set_external_data(model.graph.initializer[0], "other")


@pytest.mark.parametrize(("asked", "given"), [([40, 0], [40, 0]), ([0, 8], [0, 64]), ([0, 2**40], [0, 64])])
def test_chosen_offsets_are_kept_unless_they_overlap_or_leave_a_void(tmp_path, asked, given):
    model = model_of(weights(sizes=[10, 10]))
    for tensor, offset in zip(model.graph.initializer, asked, strict=True):
        external.set_external_data(tensor, "data", offset)
    onnxkit.save(model, tmp_path / "model.onnx")
    assert [int(entries["offset"]) for entries in references(tmp_path / "model.onnx").values()] == given
    assert stored(tmp_path / "model.onnx") == held(model)


def test_writing_the_data_by_itself_empties_the_tensors(tmp_path):
    model = model_of(weights())
    external.convert_model_to_external_data(model, location="data")
    assert external.write_external_data_tensors(model, tmp_path) is model
    assert model.ByteSize() < 1000
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert stored(tmp_path / "model.onnx") == as_bytes(weights())


def test_single_tensors_are_appended_and_read_back(tmp_path):
    tensors = [numpy_helper.from_array(array, name) for name, array in weights().items()]
    for tensor in tensors:
        external.set_external_data(tensor, "data")
        external.save_external_data(tensor, tmp_path)
    assert (tmp_path / "data").read_bytes() == b"".join(as_bytes(weights()).values())
    with pytest.raises(ExternalDataError, match="must be between"):
        external.save_external_data(tensors[0], tmp_path)
    tensors[1].ClearField("raw_data")
    external.load_external_data_for_tensor(tensors[1], tmp_path)
    assert tensors[1].raw_data == weights()["w1"].tobytes()
    assert not external.uses_external_data(tensors[1])


def test_entries():
    tensor = numpy_helper.from_array(weights()["w0"], "w")
    external.set_external_data(tensor, "data", 8, 16, checksum="abc")
    external.remove_external_data_field(tensor, "length")
    tensor.external_data.add(key="colour", value="red")
    with pytest.warns(UserWarning, match='unknown external data key: "colour"'):
        info = external.ExternalDataInfo(tensor)
    assert vars(info) == {"location": "data", "offset": 8, "length": None, "checksum": "abc", "basepath": ""}
