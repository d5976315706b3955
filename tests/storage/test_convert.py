import shutil
import sys

import numpy as np
import onnxruntime
import pytest
from support.stored import (
    as_bytes,
    contents,
    listing,
    model_of,
    references,
    run_python,
    saved,
    stored,
    weights,
)

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper
from onnxkit.errors import ConvertError


def locations(path):
    return [entries.get("location") for entries in references(path).values()]


def test_a_trip_through_a_data_file_gives_the_same_bytes(tmp_path, cli, minilm):
    result = cli("convert", minilm, "-o", tmp_path / "external.onnx", "--external-data")
    assert "external.onnx.data (90." in result.stderr
    assert stored(tmp_path / "external.onnx") == stored(minilm)
    assert (
        cli("convert", tmp_path / "external.onnx", "-o", tmp_path / "inline.onnx", "--inline").exit_code == 0
    )
    assert (tmp_path / "inline.onnx").read_bytes() == minilm.read_bytes()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [None, None, None]),
        ({"size_threshold": 2000}, ["out.onnx.data", None, "out.onnx.data"]),
        ({"all_tensors_to_one_file": False}, ["out.onnx.data", "out.onnx.2.data", "out.onnx.3.data"]),
    ],
)
def test_the_layout_is_kept(tmp_path, options, expected):
    source = saved(tmp_path / "model.onnx", **options)
    before = contents(tmp_path)
    written = onnxkit.convert(source, tmp_path / "out.onnx")
    assert locations(tmp_path / "out.onnx") == expected
    assert stored(tmp_path / "out.onnx") == as_bytes(weights())
    assert {path: data for path, data in contents(tmp_path).items() if path not in written} == before


@pytest.mark.parametrize(("size", "limit"), [("24kB", 24_000), ("0.03 MiB", 31_457), ("20000", 20_000)])
def test_data_files_keep_to_a_size(tmp_path, cli, size, limit):
    arrays = weights(sizes=[2000, 300, 5000, 1025, 1025, 1025, 1025])
    cli(
        "convert",
        saved(tmp_path / "model.onnx", arrays),
        "-o",
        tmp_path / "out.onnx",
        "--max-file-size",
        size,
    )
    sizes = [path.stat().st_size for path in tmp_path.glob("*.data")]
    assert len(sizes) > 1
    assert max(sizes) <= limit
    assert stored(tmp_path / "out.onnx") == as_bytes(arrays)


def test_a_tensor_over_the_size_gets_a_file_and_a_warning(tmp_path, cli):
    result = cli(
        "convert", saved(tmp_path / "model.onnx"), "-o", tmp_path / "out.onnx", "--max-file-size", "10kB"
    )
    assert 'over 10.0 kB. The first holds "w2"' in result.stderr
    assert locations(tmp_path / "out.onnx") == ["out.onnx.data", "out.onnx.data", "out.onnx.2.data"]


@pytest.mark.parametrize(
    "flags",
    ["--inline --external-data", "--inline --max-file-size 1GB", "--max-file-size 0", "--max-file-size big"],
)
def test_wrong_usage(tmp_path, cli, flags):
    assert (
        cli("convert", saved(tmp_path / "model.onnx"), "-o", tmp_path / "out.onnx", *flags.split()).exit_code
        == 2
    )
    assert listing(tmp_path) == ["model.onnx"]


def test_a_model_is_not_written_under_the_suffix_of_a_weight_file(tmp_path):
    with pytest.raises(ConvertError, match="weights export"):
        onnxkit.convert(saved(tmp_path / "model.onnx"), tmp_path / "w.safetensors")


def test_stale_data_files_go(tmp_path):
    source, target = saved(tmp_path / "model.onnx"), tmp_path / "out.onnx"
    assert len(onnxkit.convert(source, target, max_file_size=20_000)) == 3
    onnxkit.convert(source, target, external_data=True)
    assert listing(tmp_path) == ["model.onnx", "out.onnx", "out.onnx.data"]
    onnxkit.convert(target, target, external_data=False)
    assert listing(tmp_path) == ["model.onnx", "out.onnx"]
    assert stored(target) == as_bytes(weights())


def test_converting_in_place_keeps_the_name_of_the_data(tmp_path):
    path = saved(tmp_path / "model.onnx", location="weights.bin")
    onnxkit.convert(path, path)
    assert listing(tmp_path) == ["model.onnx", "weights.bin"]
    assert stored(path) == as_bytes(weights())


@pytest.mark.parametrize("suffix", ["onnx", "json"])
def test_the_data_file_of_the_source_is_never_taken(tmp_path, suffix):
    source = saved(tmp_path / f"model.{suffix}", location="out.onnx.data")
    before = contents(tmp_path)
    onnxkit.convert(source, tmp_path / "out.onnx")
    assert set(locations(tmp_path / "out.onnx")) == {"out.onnx.2.data"}
    assert before.items() <= contents(tmp_path).items()


@pytest.mark.parametrize("external_data", [False, True])
def test_the_data_file_of_a_backup_is_left_alone(tmp_path, external_data):
    path = saved(tmp_path / "model.onnx", location="model.onnx.data")
    shutil.copy(path, tmp_path / "model.onnx.bak")
    onnxkit.convert(saved(tmp_path / "new.onnx", weights(1)), path, external_data=external_data)
    assert stored(path) == as_bytes(weights(1))
    assert stored(tmp_path / "model.onnx.bak") == as_bytes(weights())


@pytest.mark.parametrize("source", ["model.onnx", "data"])
def test_the_output_may_not_be_a_data_file_of_the_source(tmp_path, cli, source):
    saved(tmp_path / "model.onnx", location="data")
    before = contents(tmp_path)
    assert cli("convert", tmp_path / source, "-o", tmp_path / "data", "--inline").exit_code == 1
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", ["json", "TEXTPROTO", "onnxtxt"])
@pytest.mark.parametrize("options", [{}, {"location": "data"}])
def test_text_formats(tmp_path, cli, suffix, options):
    text = tmp_path / f"model.{suffix}"
    assert cli("convert", saved(tmp_path / "model.onnx", **options), "-o", text).exit_code == 0
    assert "Identity" in text.read_text("utf-8")
    assert cli("convert", text, "-o", tmp_path / "back.onnx").exit_code == 0
    assert stored(tmp_path / "back.onnx") == as_bytes(weights())


def test_the_opset_is_changed(tmp_path, cli):
    source = saved(tmp_path / "model.onnx", location="data")
    assert cli("convert", source, "-o", tmp_path / "old.onnx", "--opset", 13).exit_code == 0
    assert onnxkit.load(tmp_path / "old.onnx").opset_import[0].version == 13
    assert stored(tmp_path / "old.onnx") == as_bytes(weights())


def test_the_ir_version_is_set_or_refused(tmp_path, cli):
    cli("convert", saved(tmp_path / "model.onnx"), "-o", tmp_path / "old.onnx", "--ir-version", 7)
    assert onnxkit.load(tmp_path / "old.onnx").ir_version == 7
    onnxkit.save(
        model_of(tensors=[helper.make_tensor("w", TensorProto.INT4, [1], [1])]), tmp_path / "model.onnx"
    )
    with pytest.raises(ConvertError, match=r"(?i)int4"):
        onnxkit.convert(tmp_path / "model.onnx", tmp_path / "refused.onnx", ir_version=7)
    assert listing(tmp_path) == ["model.onnx", "old.onnx"]


def test_onnxruntime_runs_a_model_whose_attributes_were_large(tmp_path):
    values = np.arange(400, dtype=np.float32)
    leaves = dict.fromkeys(["nodes_nodeids", "nodes_featureids", "nodes_truenodeids"], [0] * 400)
    leaves |= dict.fromkeys(["nodes_falsenodeids", "target_nodeids", "target_ids"], [0] * 400)
    leaves |= dict.fromkeys(["nodes_treeids", "target_treeids"], range(400))
    leaves |= dict.fromkeys(
        ["nodes_values_as_tensor", "target_weights_as_tensor"], numpy_helper.from_array(values)
    )
    model = model_of()
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    model.graph.node.append(
        helper.make_node("Constant", [], ["x"], value=numpy_helper.from_array(values[None]))
    )
    forest = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], n_targets=1, nodes_modes=["LEAF"] * 400, **leaves
    )
    forest.domain = "ai.onnx.ml"
    model.graph.node.append(forest)
    model.graph.output.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1]))
    onnxkit.save(model, tmp_path / "model.onnx")
    assert len(onnxkit.convert(tmp_path / "model.onnx", tmp_path / "out.onnx", external_data=True)) == 2
    assert onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {})[0].item() == values.sum()


def test_a_model_over_the_limit_gets_external_data_unless_told_otherwise(tmp_path, cli, monkeypatch):
    source = saved(tmp_path / "model.onnx")
    for module in ("saving", "layout"):
        monkeypatch.setattr(f"onnxkit._storage.{module}.PROTOBUF_LIMIT", 20_000)
    assert "saved as external data" in cli("convert", source, "-o", tmp_path / "out.onnx").stderr
    assert set(locations(tmp_path / "out.onnx")) == {"out.onnx.data"}
    assert "--external-data" in cli("convert", source, "-o", tmp_path / "out.onnx", "--inline").stderr
    assert set(locations(tmp_path / "out.onnx")) == {None}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts private memory in RLIMIT_DATA")
def test_typed_fields_and_weight_files_are_streamed(tmp_path):
    code = """
        import os, re, resource, sys, numpy
        from onnxkit import convert, export_weights, import_weights
        os.chdir(sys.argv[1])
        limit = 1024 * int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) + (24 << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        convert("model.onnx", "out.onnx", external_data=True)
        for name in ("w.npz", "w.safetensors"):
            export_weights("model.onnx", name)
            import_weights("out.onnx", name, "out.onnx")
    """
    array = np.arange(4_000_000) % 100
    onnxkit.save(
        model_of(tensors=[helper.make_tensor("w", TensorProto.INT64, array.shape, array)]),
        tmp_path / "model.onnx",
    )
    assert run_python(code, tmp_path).stderr == b""
    assert (tmp_path / "out.onnx.data").read_bytes() == array.tobytes()


def test_annotations_stand_in_the_way_of_the_text_syntax_until_they_are_dropped(tmp_path, cli):
    model = model_of(weights())
    model.doc_string = "Kept"
    plain = onnxkit.printer.to_text(model)
    model.graph.node[0].doc_string = "A stack trace"
    model.graph.output[0].metadata_props.add(key="origin", value="torch")
    onnxkit.save(model, tmp_path / "m.onnx")
    command = ("convert", tmp_path / "m.onnx", "-o", tmp_path / "m.onnxtxt")

    refusal = cli(*command)
    assert refusal.exit_code == 1
    assert "--drop-annotations" in refusal.output
    assert cli(*command, "--drop-annotations").exit_code == 0
    assert (tmp_path / "m.onnxtxt").read_text("utf-8") == plain


@pytest.mark.parametrize("suffix", [".json", ".textproto", ".onnxtxt"])
def test_a_text_source_keeps_its_layout_and_its_data_file(tmp_path, suffix):
    source = saved(tmp_path / f"m{suffix}", location="m.bin")
    assert len(onnxkit.convert(source, tmp_path / "out.onnx")) == 2
    with pytest.raises(onnxkit.errors.ExternalDataError, match="being read"):
        onnxkit.convert(source, tmp_path / "m.bin")


def test_text_without_data_files_is_parsed_once(tmp_path, monkeypatch):
    source = saved(tmp_path / "m.json")
    serializer, calls = onnxkit.serialization.registry.get("json"), []
    parse = serializer.deserialize_proto
    monkeypatch.setattr(serializer, "deserialize_proto", lambda *args: calls.append(1) or parse(*args))
    onnxkit.convert(source, tmp_path / "out.onnx")
    assert len(calls) == 1


def test_the_data_file_counts_for_more_than_stale_data_in_the_message(tmp_path):
    source = saved(tmp_path / "m.onnx", location="m.bin")
    model = onnxkit.load(source, load_external_data=False)
    model.graph.initializer[0].raw_data = bytes(weights()["w0"].nbytes)
    source.write_bytes(model.SerializeToString())
    onnxkit.convert(source, tmp_path / "out.onnx")
    assert stored(tmp_path / "out.onnx") == stored(source) == as_bytes(weights())


@pytest.mark.parametrize("name", ["out.safetensors", "out.NPZ", "out.ort"])
def test_no_command_writes_a_model_under_the_suffix_of_another_format(tmp_path, cli, name):
    source = saved(tmp_path / "m.onnx")
    onnxkit.export_weights(source, tmp_path / "w.npz")
    for command in (["convert", source], ["weights", "import", source, tmp_path / "w.npz"]):
        assert cli(*command, "-o", tmp_path / name).exit_code == 1
    assert listing(tmp_path) == ["m.onnx", "w.npz"]


def test_paths_may_be_bytes(tmp_path):
    source, archive, target = (bytes(tmp_path / name) for name in ("m.onnx", "w.npz", "out.onnx"))
    saved(source, location="m.bin")
    onnxkit.convert(source, target)
    onnxkit.export_weights(target, archive)
    onnxkit.import_weights(source, archive, target)
    assert stored(tmp_path / "out.onnx") == as_bytes(weights())
