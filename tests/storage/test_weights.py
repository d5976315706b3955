import json
import os

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors
import safetensors.numpy
from support.elements import NUMERIC_TYPES, assert_identical, sample
from support.stored import as_bytes, contents, held, listing, model_of, references, saved, stored, weights

import onnxkit
from onnxkit import TensorProto, helper
from onnxkit.errors import EditError, OnnxkitError

WRITERS = {"safetensors": safetensors.numpy.save_file, "npz": lambda arrays, path: np.savez(path, **arrays)}
READERS = {"safetensors": safetensors.numpy.load_file, "npz": lambda path: dict(np.load(path))}

every_format = pytest.mark.parametrize("suffix", WRITERS)


@every_format
def test_the_owners_of_the_formats_read_a_real_models_weights(tmp_path, cli, minilm_int8, suffix):
    assert cli("weights", "export", minilm_int8, "-o", tmp_path / f"w.{suffix}").exit_code == 0
    arrays = READERS[suffix](tmp_path / f"w.{suffix}")
    initializers = onnx.load(minilm_int8).graph.initializer
    assert len(arrays) == len(initializers)
    for tensor in initializers:
        assert_identical(arrays[tensor.name], onnx.numpy_helper.to_array(tensor))


@every_format
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 7), (2, 4)])
def test_every_type_goes_out_and_comes_back(tmp_path, suffix, shape):
    arrays = {f"w{code}": sample(code, shape) for code in NUMERIC_TYPES}
    path = tmp_path / f"w.{suffix.upper()}"
    assert onnxkit.export_weights(model_of(arrays), path) == list(arrays)
    blank = model_of({name: np.ones_like(array) for name, array in arrays.items()})
    onnxkit.import_weights(blank, path, tmp_path / "out.onnx")
    assert onnxkit.load(tmp_path / "out.onnx") == model_of(arrays)
    if suffix == "npz":
        assert as_bytes(READERS[suffix](path)) == as_bytes(arrays)
    else:
        raw = {tensor.name: tensor.raw_data for tensor in model_of(arrays).graph.initializer}
        assert {name: entry["data"] for name, entry in safetensors.deserialize(path.read_bytes())} == raw


def test_safetensors_has_its_own_names_for_the_types_that_it_knows(tmp_path):
    codes = {"BF16": TensorProto.BFLOAT16, "F8_E4M3": TensorProto.FLOAT8E4M3FN, "U8": TensorProto.INT4}
    onnxkit.export_weights(
        model_of({n: sample(c, (2, 4)) for n, c in codes.items()}), tmp_path / "w.safetensors"
    )
    entries = safetensors.deserialize((tmp_path / "w.safetensors").read_bytes())
    assert all(name == entry["dtype"] for name, entry in entries)
    with pytest.raises(EditError, match=r"int4 \[2, 4\] in the file, and int4 \[4, 2\] in the model"):
        transposed = model_of({"U8": sample(TensorProto.INT4, (4, 2))})
        onnxkit.import_weights(transposed, tmp_path / "w.safetensors", tmp_path / "out.onnx")


@every_format
def test_import_replaces_what_the_file_names_and_keeps_the_layout(tmp_path, cli, suffix):
    source, changed = saved(tmp_path / "model.onnx", location="data"), {"w1": weights(1)["w1"]}
    WRITERS[suffix](changed, tmp_path / f"w.{suffix}")
    result = cli("weights", "import", source, tmp_path / f"w.{suffix}", "-o", tmp_path / "out.onnx")
    assert "1 initializer replaced" in result.stderr
    assert stored(tmp_path / "out.onnx") == as_bytes(weights() | changed)
    assert references(tmp_path / "out.onnx")["w1"]["location"] == "out.onnx.data"
    assert stored(source) == as_bytes(weights())


@every_format
def test_every_mismatch_is_listed_and_nothing_is_written(tmp_path, cli, suffix):
    source = saved(tmp_path / "model.onnx", weights() | {"encoder.bias": np.zeros(2)})
    wrong = {
        "w0": np.zeros(2048, np.float16),
        "w1": np.zeros((3, 100), np.float32),
        "encoder.bais": np.zeros(2),
    }
    WRITERS[suffix](weights() | wrong, tmp_path / f"w.{suffix}")
    result = cli("weights", "import", source, tmp_path / f"w.{suffix}", "-o", tmp_path / "out.onnx")
    assert result.exit_code == 1
    assert sorted(line.strip() for line in result.stderr.splitlines()[1:]) == [
        '"encoder.bais" is not among the model\'s numeric initializers. Did you mean "encoder.bias"?',
        '"w0" is float16 [2048] in the file, and float32 [2048] in the model.',
        '"w1" is float32 [3, 100] in the file, and float32 [300] in the model.',
    ]
    assert listing(tmp_path) == ["model.onnx", f"w.{suffix}"]


def test_npz_in_every_spelling_of_numpy(tmp_path):
    matrix = np.arange(1_000_000, dtype=np.float32).reshape(500, 2000)
    arrays = {"fortran": np.asfortranarray(matrix), "big": matrix[:2].astype(">f4")}
    arrays |= {
        kind: matrix[0, :4].astype(getattr(ml_dtypes, kind)) for kind in ("bfloat16", "int4", "float8_e4m3fn")
    }
    np.savez_compressed(tmp_path / "w.npz", **arrays)
    blank = model_of({name: np.zeros_like(array) for name, array in arrays.items()})
    onnxkit.import_weights(blank, tmp_path / "w.npz", tmp_path / "out.onnx")
    assert held(onnxkit.load(tmp_path / "out.onnx")) == held(model_of(arrays))


@every_format
def test_subgraphs_may_repeat_a_name(tmp_path, suffix):
    def branching(first, second):
        model = model_of()
        bodies = [model_of({"/a/w": np.float32([value])}).graph for value in (first, second)]
        model.graph.node.append(
            helper.make_node("If", ["c"], [], else_branch=bodies[0], then_branch=bodies[1])
        )
        return model

    assert onnxkit.export_weights(branching(1, 2), tmp_path / f"w.{suffix}") == ["/a/w", "/a/w#2"]
    onnxkit.import_weights(branching(0, 0), tmp_path / f"w.{suffix}", tmp_path / "out.onnx")
    assert onnxkit.load(tmp_path / "out.onnx") == branching(1, 2)


def test_what_cannot_be_exported_is_named(tmp_path):
    model = model_of({"labels": np.array(["cat"]), "w": np.zeros(2)})
    with pytest.warns(UserWarning, match='leaves out 1 initializer: "labels"'):
        assert onnxkit.export_weights(model, tmp_path / "w.npz") == ["w"]
    model.graph.initializer[1].dims[0] = 3
    with pytest.raises(ValueError, match='"w" has 16 bytes'):
        onnxkit.export_weights(model, tmp_path / "w.npz")


def test_inputs_are_not_overwritten(tmp_path, cli):
    source = saved(tmp_path / "model.onnx", location="data.safetensors")
    onnxkit.export_weights(source, tmp_path / "w.npz")
    before = contents(tmp_path)
    assert cli("weights", "export", source, "-o", tmp_path / "data.safetensors").exit_code == 1
    assert cli("weights", "export", source, "-o", source).exit_code == 1
    assert cli("weights", "import", source, tmp_path / "w.npz", "-o", tmp_path / "w.npz").exit_code == 1
    assert contents(tmp_path) == before


@every_format
@pytest.mark.parametrize(("size", "words"), [(0, "is empty"), (20, "is truncated"), (9000, "is truncated")])
def test_a_short_file(tmp_path, suffix, size, words):
    WRITERS[suffix](weights(), tmp_path / f"w.{suffix}")
    os.truncate(tmp_path / f"w.{suffix}", size)
    with pytest.raises(onnxkit.DecodeError, match=words):
        onnxkit.import_weights(model_of(weights()), tmp_path / f"w.{suffix}", tmp_path / "out.onnx")


@pytest.mark.parametrize(
    "entry", [None, {}, {"data_offsets": [0, 4]}, {"data_offsets": [-8, 0]}, {"shape": "2"}]
)
def test_a_damaged_safetensors_header(tmp_path, entry):
    sound = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    header = json.dumps({"w0": entry and sound | entry}).encode()
    (tmp_path / "w.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    with pytest.raises(onnxkit.DecodeError, match="damaged header"):
        onnxkit.import_weights(
            model_of(weights(sizes=[2])), tmp_path / "w.safetensors", tmp_path / "out.onnx"
        )


@every_format
def test_any_changed_byte_is_an_error_of_ours_or_harmless(tmp_path, suffix):
    model, path = model_of(weights(sizes=[2])), tmp_path / f"w.{suffix}"
    onnxkit.export_weights(model, path)
    sound = path.read_bytes()
    refused = 0
    for index in range(len(sound)):
        path.write_bytes(sound[:index] + bytes([sound[index] ^ 0x0C]) + sound[index + 1 :])
        try:
            onnxkit.import_weights(model, path, tmp_path / f"{index}.onnx")
        except (OnnxkitError, OSError):
            refused += 1
    assert refused > len(sound) // 2


def test_import_restores_a_model_whose_data_file_is_lost(tmp_path):
    source = saved(tmp_path / "m.onnx", location="m.bin")
    onnxkit.export_weights(source, tmp_path / "w.safetensors")
    (tmp_path / "m.bin").unlink()
    onnxkit.import_weights(source, tmp_path / "w.safetensors", source)
    assert stored(source) == as_bytes(weights())
