"""Inputs are read from what users have, or are generated so that the model runs."""

import ml_dtypes
import numpy as np
import pytest
from support.runnable import chain, model_of, noise

import onnxkit
from onnxkit import numpy_helper
from onnxkit.errors import InferenceError, OnnxkitError, RunError
from onnxkit.running import make_inputs, run


def decoder(total="total"):
    ports = f'int64[batch, seq] ids, int64[batch, "{total}"] attention_mask, int64[batch, seq] position_ids'
    body = """
        words = Gather(table, ids) places = Gather(table, position_ids) h = Add(words, places)
        keys = Concat <axis = 1> (past_key, h)
        mask = Cast <to = 1> (attention_mask) column = Unsqueeze(mask, last) y = Mul(keys, column)"""
    return model_of(
        f"g ({ports}, float[batch, past, 4] past_key) => (y) {{ {body} }}", table=noise(50, 4), last=[2]
    )


def sizes_of(feeds):
    return feeds["past_key"].shape[1], feeds["ids"].shape[1], feeds["attention_mask"].shape[1]


@pytest.mark.parametrize("total", ["total", "past + seq", "past + 1"])
def test_a_decoder_with_a_cache(total):
    sets = make_inputs(decoder(total))
    for feeds in sets:
        past, seq, both = sizes_of(feeds)
        assert seq > 1 and both == past + seq
        assert feeds["attention_mask"].all()
        assert feeds["position_ids"][0].tolist() == list(range(past, both))
        assert feeds["ids"].min() >= 0 and 25 < feeds["ids"].max() < 50
    assert {sizes_of(feeds)[0] > 0 for feeds in sets} == {False, True}
    assert len({feeds["ids"].shape[0] for feeds in sets}) == 2


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({"dims": {"seq": 1, "past": 9}}, lambda past, seq, total: (past, seq, total) == (9, 1, 10)),
        ({"dims": {"total": 30}}, lambda past, seq, total: past + seq == total == 30),
        ({"shapes": {"ids": [3, 4]}}, lambda past, seq, total: seq == 4),
        ({"assume": ["past + seq <= 4", "past >= 2"]}, lambda past, seq, total: total <= 4 and past >= 2),
        ({"assume": ["seq % 16 == 0", "total == past + seq"]}, lambda past, seq, total: seq in (16, 32)),
    ],
)
def test_sizes_on_request(options, holds):
    assert all(holds(*sizes_of(feeds)) for feeds in make_inputs(decoder(), **options))


def test_what_is_given_decides_the_sizes_of_the_rest():
    (feeds,) = make_inputs(decoder(), {"ids": [[1, 2, 3]]})
    assert feeds["ids"].tolist() == [[1, 2, 3]]
    assert feeds["position_ids"].shape == (1, 3)


def test_the_seed_decides():
    first, again, other = (make_inputs(chain(), seed=seed, count=3) for seed in (1, 1, 2))
    assert all(np.array_equal(x["h0"], y["h0"]) for x, y in zip(first, again, strict=True))
    assert not np.array_equal(first[0]["h0"], other[0]["h0"])
    assert not np.array_equal(first[0]["h0"], first[2]["h0"])


def test_indices_are_followed_into_functions_and_subgraphs():
    branch = "b () => (z) { z = my.Look(table, flat) }"
    text = f"""g (int32[4, 50] x, bool c) => (y) {{
        flat = Flatten(x) y = If <then_branch = {branch}, else_branch = {branch}> (c) }}
        <domain: "my", opset_import: ["": 18]> Look (t, i) => (o) {{ o = Gather <axis = 1> (t, i) }}"""
    feeds, _ = make_inputs(model_of(text, others=', "my": 1', table=noise(9, 3)))
    assert set(feeds["x"].flat) == {0, 1, 2}


@pytest.mark.parametrize(
    "text",
    [
        "g (float[a, b] x, float[c, d] z) => (y) { y = Add(x, z) }",
        "g (float[?, ?] x, float[?, ?] z) => (y) { y = Add(x, z) }",
        "g (float[n, 3, h, w] x) => (y) { y = SpaceToDepth <blocksize = 32> (x) }",
        "g (float[1, 1, t] x) => (y) <int64[1] i = {9000}> { y = Gather <axis = 2> (x, i) }",
        "g (float[n, 4] x) => (y) { y = Log(x) }",
        "g (float[n, 4] x, int64[1] k) => (y, i) { y, i = TopK(x, k) }",
        "g (float[t, n, 2] x, int64[n] sizes) => (y) { y = ReverseSequence(x, sizes) }",
        "g (string[n] x) => (y) { y = Identity(x) }",
        "g (seq(float[2]) x) => (y) { y = ConcatFromSequence <axis = 0> (x) }",
        "g (optional(float[2]) x) => (y) { y = OptionalGetElement(x) }",
        "g (bfloat16[2] x) => (y) { y = Cast <to = 1> (x) }",
    ],
)
def test_generated_inputs_run(text):
    for output in run(model_of(text)).outputs:
        assert not output.nans and 0 not in output.shape


def test_a_voice_speaks(piper):
    (audio,) = run(piper).outputs
    assert audio.shape[-1] > 1000 and -1 <= audio.minimum < -0.01


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("g (float[77] x, int64[2] target) => (y) { y = Reshape(x, target) }", "target"),
        ("g (float[] free) => (y) { y = Relu(free) }", "free"),
        ("g (map(int64, float) table) => (y) { y = Identity(table) }", "table"),
    ],
)
def test_it_says_which_input_it_cannot_guess(text, name):
    with pytest.raises(RunError, match=f'"{name}".*--inputs'):
        make_inputs(model_of(text))


def test_files_and_folders(tmp_path):
    arrays = [noise(size, 32) for size in range(1, 12)]
    for number, array in enumerate(arrays):
        (tmp_path / f"test_data_set_{number}").mkdir()
        onnxkit.save_tensor(numpy_helper.from_array(array), tmp_path / f"test_data_set_{number}/input_0.pb")
    (tmp_path / "my samples").mkdir()
    np.savez(tmp_path / "my samples/a.npz", h0=arrays[0].astype(np.float64))
    with (tmp_path / "my samples/b.NPZ").open("wb") as file:
        np.savez_compressed(file, arrays[1])
    for path, expected in {
        "": arrays,
        "test_data_set_3": arrays[3:4],
        "my samples": arrays[:2],
        "my samples/a.npz": arrays[:1],
    }.items():
        found = [feeds["h0"] for feeds in make_inputs(chain(), tmp_path / path)]
        assert [array.tolist() for array in found] == [array.tolist() for array in expected]


def test_types_that_numpy_lacks_go_through_a_file(cli, tmp_path):
    onnxkit.save(model_of("g (bfloat16[2] x) => (y) { y = Identity(x) }"), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.array([1.5, -2], ml_dtypes.bfloat16).view("V2"))
    cli("run", tmp_path / "m.onnx", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["y"].view(ml_dtypes.bfloat16).tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"inputs": {"idz": [[1]]}}, RunError, '"idz"'),
        ({"inputs": {"ids": [[1.5]]}}, RunError, r"float64\[1, 1\].*int64\[batch, seq\]"),
        ({"inputs": {"ids": [1]}}, RunError, r"int64\[1\]"),
        ({"inputs": {"ids": [[50]]}}, RunError, "at_words"),
        ({"inputs": []}, RunError, "empty"),
        ({"dims": {"sequence": 1}}, InferenceError, '"sequence"'),
        ({"shapes": {"ids": [1]}}, RunError, '"ids"'),
        ({"dims": {"seq": 1}, "assume": ["seq > 2"]}, RunError, "seq > 2"),
        ({"dims": {"seq": 10**12}}, RunError, '"ids"'),
    ],
)
def test_requests_that_do_not_fit(options, error, words):
    with pytest.raises(error, match=words):
        make_inputs(decoder(), **options)


def test_files_that_hold_no_inputs(tmp_path):
    np.savez(tmp_path / "pickled.npz", h0=np.array([{}], object))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "pickled.npz").read_bytes()[:100])
    (tmp_path / "page.npz").write_text("<html>")
    (tmp_path / "empty").mkdir()
    for name in ("pickled.npz", "cut.npz", "page.npz", "empty"):
        with pytest.raises(OnnxkitError, match=name):
            make_inputs(chain(), tmp_path / name)
