import copy
import os

import numpy as np
import onnx
import onnxruntime
import pytest
from support.elements import every_numeric_type, sample
from support.stored import (
    as_bytes,
    contents,
    held,
    listing,
    model_of,
    references,
    run_python,
    saved,
    stored,
    weights,
)
from support.systems import not_on_windows, symlink, try_symlink

import onnxkit
from onnxkit import TensorProto, external_data_helper, helper, numpy_helper
from onnxkit.errors import ExternalDataError


def test_onnx_and_onnxruntime_read_what_is_saved(tmp_path):
    model = model_of(weights())
    before = copy.deepcopy(model)
    onnxkit.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    assert model == before
    assert listing(tmp_path) == ["model.onnx", "model.onnx.data"]
    assert stored(tmp_path / "model.onnx") == as_bytes(weights())
    assert [entries["offset"] for entries in references(tmp_path / "model.onnx").values()] == [
        "0",
        "8192",
        "12288",
    ]
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {})
    assert [output.tobytes() for output in outputs] == list(as_bytes(weights()).values())


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("one_file", [False, True])
def test_what_onnx_saves_loads_as_it_does_there(tmp_path, mmap, one_file):
    path, theirs = tmp_path / "model.onnx", onnx.load_from_string(model_of(weights()).SerializeToString())
    onnx.save(theirs, path, save_as_external_data=True, all_tensors_to_one_file=one_file)
    assert onnxkit.load(path, mmap=mmap).SerializeToString() == onnx.load(path).SerializeToString()


def test_tensors_are_reached_everywhere(tmp_path):
    def tensor(value):
        return numpy_helper.from_array(np.full(256, value, np.int64), f"t{value}")

    def graph(value):
        return helper.make_graph([], "body", [], [], [tensor(value)])

    def sparse(value):
        return helper.make_sparse_tensor(tensor(value), tensor(value + 1), [999])

    model = model_of(tensors=[tensor(0)])
    model.graph.sparse_initializer.append(sparse(1))
    model.graph.node.append(helper.make_node("A", [], [], g=graph(3), gs=[graph(4)]))
    model.functions.add().node.append(helper.make_node("B", [], [], g=graph(5)))
    model.training_info.add(initialization=graph(6), algorithm=graph(7))
    model.graph.node.append(helper.make_node("C", [], [], t=tensor(8), ts=[tensor(9)], s=sparse(10)))
    model.functions[0].attribute_proto.append(helper.make_attribute("default", tensor(12)))
    for convert_attribute, count in [(False, 8), (True, 13)]:
        path = tmp_path / "model.onnx"
        onnxkit.save(model, path, save_as_external_data=True, convert_attribute=convert_attribute)
        values = np.fromfile(tmp_path / "model.onnx.data", np.int64)
        assert sorted(values[::256]) == list(range(count))
        onnxkit.convert(path, tmp_path / "inline.onnx", external_data=False)
        assert onnxkit.load(tmp_path / "inline.onnx") == model


@every_numeric_type
def test_typed_fields_go_external(tmp_path, code):
    array = sample(code, (3, 7))
    typed = onnx.helper.make_tensor("w", code, array.shape, array)
    model = model_of(tensors=[TensorProto.FromString(typed.SerializeToString())])
    onnxkit.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    expected = onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(typed)).raw_data
    assert (tmp_path / "model.onnx.data").read_bytes() == expected


@pytest.mark.parametrize("code", [TensorProto.INT4, TensorProto.FLOAT6E2M3, TensorProto.COMPLEX64])
def test_a_long_typed_field_goes_external(tmp_path, code):
    array = sample(code, (600_001,))
    model = model_of(tensors=[helper.make_tensor("w", code, array.shape, array)])
    onnxkit.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    assert (tmp_path / "model.onnx.data").read_bytes() == numpy_helper.from_array(array).raw_data


def test_strings_empty_tensors_and_an_emptied_raw_data(tmp_path):
    typed = helper.make_tensor("typed", TensorProto.FLOAT, [2], [1, 2])
    typed.raw_data = b""
    model = model_of({"words": np.array(["a"]), "none": np.zeros((0, 3))}, [typed])
    onnxkit.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert references(tmp_path / "model.onnx")["words"] == {}
    tensors = onnxkit.load(tmp_path / "model.onnx", mmap=True).graph.initializer
    assert [numpy_helper.to_array(tensor).tolist() for tensor in tensors] == [["a"], [], [1, 2]]


def test_a_file_for_each_tensor_has_a_safe_name_of_its_own(tmp_path):
    names = ["w", "W", "a/b", "a:b", "../up", "..", "x" * 300, "x" * 301]
    arrays = dict(zip(names, weights(sizes=[300] * 8).values(), strict=True))
    path = saved(tmp_path / "model.onnx", arrays, all_tensors_to_one_file=False)
    assert len({name.lower() for name in listing(tmp_path)}) == 9
    assert stored(path) == as_bytes(arrays)


@not_on_windows("limit on descriptors that a mapping counts towards")
def test_1500_data_files_need_few_descriptors(tmp_path):
    path = saved(tmp_path / "model.onnx", weights(sizes=[256] * 1500), all_tensors_to_one_file=False)
    code = """
        import resource, sys, onnxkit
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        onnxkit.save(onnxkit.load(sys.argv[1], mmap=True), sys.argv[2])
    """
    assert run_python(code, path, tmp_path / "inline.onnx").stderr == b""
    assert stored(tmp_path / "inline.onnx") == stored(path)


def test_saving_over_the_mapped_files_replaces_them(tmp_path):
    path = saved(tmp_path / "model.onnx", location="data")
    model = onnxkit.load(path, mmap=True)
    array = numpy_helper.to_array(model.graph.initializer[2])
    del model.graph.initializer[:2]
    onnxkit.save(model, path, save_as_external_data=True, location="data")
    assert (tmp_path / "data").read_bytes() == array.tobytes() == weights()["w2"].tobytes()
    assert listing(tmp_path) == ["data", "model.onnx"]


def test_data_that_was_not_loaded_survives_saves_over_its_file(tmp_path):
    path = saved(tmp_path / "model.onnx", location="data")
    model = onnxkit.load(path, load_external_data=False)
    changed = {"w0": weights(1)["w0"], "new": weights(2)["w2"]}
    model.graph.initializer[0].raw_data = changed["w0"].tobytes()
    model.graph.initializer.append(numpy_helper.from_array(changed["new"], "new"))
    sizes = set()
    for _ in range(3):
        onnxkit.save(model, path, save_as_external_data=True, location="./data")
        assert stored(path) == as_bytes(weights() | changed)
        sizes.add((tmp_path / "data").stat().st_size)
    assert sizes == {32768 + 20000}


@pytest.mark.parametrize("options", [{"location": "data"}, {"all_tensors_to_one_file": False}])
def test_models_that_share_a_data_file_keep_their_weights(tmp_path, options):
    first = saved(tmp_path / "first.onnx", **options)
    sizes = []
    for seed in (1, 2, 2):
        arrays = weights() | {"w1": weights(seed)["w1"]}
        assert stored(saved(tmp_path / "second.onnx", arrays, **options)) == as_bytes(arrays)
        assert stored(first) == as_bytes(weights())
        sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    # Only a weight that is new is added.
    assert sizes[0] <= sizes[1] == sizes[2] < sizes[0] + 2000


def test_saving_elsewhere_without_the_data_warns(tmp_path):
    model = onnxkit.load(saved(tmp_path / "model.onnx", location="data"), load_external_data=False)
    (tmp_path / "out").mkdir()
    with pytest.warns(UserWarning, match="out.data.*load_external_data=True") as caught:
        onnxkit.save(model, tmp_path / "out" / "model.onnx")
    assert caught[0].filename == __file__


def test_a_model_is_not_saved_over_its_own_data(tmp_path):
    model = onnxkit.load(saved(tmp_path / "model.onnx", location="data"), load_external_data=False)
    before = contents(tmp_path)
    with pytest.raises(ExternalDataError, match="would overwrite"):
        onnxkit.save(model, tmp_path / "data")
    assert contents(tmp_path) == before


@pytest.fixture
def folder(tmp_path):
    """A model's folder with links out of it, and a file beside it that must stay private and whole."""
    folder = tmp_path / "models"
    folder.mkdir()
    (tmp_path / "private").write_bytes(bytes(8192))
    try_symlink(tmp_path / "private", folder / "link")
    try_symlink(tmp_path, folder / "up")
    (folder / "sub").mkdir()
    return folder


BAD_LOCATIONS = [
    "../private",
    "sub/../../private",
    "..\\private",
    "sub\\..\\..\\private",
    "{}/private",
    "link",
    "up/private",
]
BAD_LOCATIONS += ["C:\\private", "\\private", ".. /private", "sub", "data/", ".", "a\0b"]


@pytest.mark.parametrize("location", [*BAD_LOCATIONS, "model.onnx", "sub/../model.onnx", "missing/data"])
def test_bad_locations_are_not_written(folder, location):
    if location == "link" and not (folder / "link").is_symlink():
        pytest.skip("no symbolic links can be made here")
    before = contents(folder.parent)
    with pytest.raises(ExternalDataError):
        saved(folder / "model.onnx", location=location.format(folder.parent))
    assert contents(folder.parent) == before


@pytest.mark.parametrize("location", [*BAD_LOCATIONS, ""])
def test_bad_locations_are_not_read(folder, location):
    model = model_of(weights(sizes=[2048]))
    external_data_helper.set_external_data(model.graph.initializer[0], location.format(folder.parent))
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ExternalDataError, match='"w0"'):
        onnxkit.load(folder / "model.onnx")
    with pytest.raises(ExternalDataError, match='"w0"'):
        onnxkit.load_external_data_for_model(model, folder)


def test_subfolders_linked_folders_and_hard_links_work(folder):
    saved(folder / "model.onnx", location="sub/data")
    os.link(folder / "sub" / "data", folder / "backup")
    symlink(folder, folder.with_name("linked"))
    assert held(onnxkit.load(folder.with_name("linked") / "model.onnx")) == as_bytes(weights())
    assert held(onnxkit.load(folder / "up" / "models" / "model.onnx")) == as_bytes(weights())


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [("offset", "-1", "non-negative"), ("length", "1e3", "non-negative"), ("length", "8", "too small")],
)
def test_a_bad_entry_leaves_the_model_as_it_was(tmp_path, key, value, words):
    model = onnxkit.load(saved(tmp_path / "model.onnx", location="data"), load_external_data=False)
    model.graph.initializer[2].external_data.add(key=key, value=value)
    before = copy.deepcopy(model)
    with pytest.raises(ExternalDataError, match=words):
        onnxkit.load_external_data_for_model(model, tmp_path)
    assert model == before


def test_a_tensor_that_is_named_like_another_file_leaves_it_alone(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    for size in (500, 600):
        arrays = {name: np.full(size, size, np.float32) for name in ("config.json", "m.onnx", "w")}
        saved(tmp_path / "m.onnx", arrays, all_tensors_to_one_file=False)
        assert stored(tmp_path / "m.onnx") == as_bytes(arrays)
        assert listing(tmp_path) == ["config.json", "config.json_1", "m.onnx", "m.onnx_1", "w"]
    assert (tmp_path / "config.json").read_text("utf-8") == "{}"
