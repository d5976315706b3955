"""`verify` never agrees wrongly, and says where two models part."""

import copy
import json

import numpy as np
import pytest
from support.runnable import chain, model_of, noise

import onnxkit
from onnxkit import editing, numpy_helper
from onnxkit._tensors import is_lazy, lazy_tensor
from onnxkit.errors import RunError
from onnxkit.running import compare_layers, verify


def giving(value):
    """A model whose output is a constant."""
    return model_of("g (float[1] x) => (y) { y = Identity(c) }", c=value)


def floats(*numbers):
    return np.array(numbers, np.float32)


def test_the_figures_are_those_of_their_definitions():
    x, y = noise(600, 500).astype(float), (noise(600, 500) + noise(600, 500, seed=1) / 10).astype(float)
    (output,) = verify(giving(x), giving(y)).outputs
    assert output.max_error == pytest.approx(np.abs(x - y).max())
    assert output.relative_error == pytest.approx(np.linalg.norm(x - y) / np.linalg.norm(x))
    assert output.cosine == pytest.approx(np.sum(x * y) / np.linalg.norm(x) / np.linalg.norm(y))
    assert not verify(giving(x), giving(y), tolerance=output.relative_error * 0.99).agree
    assert verify(giving(x), giving(y), tolerance=output.relative_error * 1.01).agree


DIFFERENT = {
    "nan": (floats(1, 2), floats(1, np.nan)),
    "nan elsewhere": (floats(np.nan, 2), floats(1, np.nan)),
    "beside a nan": (floats(np.nan, 2), floats(np.nan, 3)),
    "infinity": (floats(1, 3e38), floats(1, np.inf)),
    "sign of infinity": (floats(1, np.inf), floats(1, -np.inf)),
    "beside an infinity": (floats(1, np.inf), floats(2, np.inf)),
    "beside a mask": (floats(1, -1e9, -1e9), floats(2, -1e9, -1e9)),
    "beside two masks": (floats(1, -1e9, -2e9), floats(2, -1e9, -2e9)),
    "beside masked scores": (floats(1, -9999, -10002), floats(1.2, -9999, -10002.2)),
    "in a mask": (floats(0, -1e9), floats(1, -1e9)),
    "zeros": (floats(0, 0), floats(0, 1e-20)),
    "tiny": (np.array([1e-200]), np.array([2e-200])),
    "huge": (np.array([1e200]), np.array([2e200])),
    "broadcast": (floats(1, 1), floats(1)),
    "rank": (floats(1), np.float32(1)),
    "empty": (np.zeros((0, 2), np.float32), np.zeros((0, 3), np.float32)),
    "width": (floats(1), np.array([1.0])),
    "kind": (floats(1), np.array([1])),
    "large integers": (np.array([2**60]), np.array([2**60 + 1])),
    "one boolean": (np.arange(100_000) > 0, np.arange(100_000) > 1),
    "strings": (np.array(["a", "b"], object), np.array(["a", "B"], object)),
}


@pytest.mark.parametrize(("x", "y"), DIFFERENT.values(), ids=DIFFERENT)
def test_values_that_differ(x, y):
    assert not verify(giving(x), giving(y), tolerance=0.1).agree
    assert not verify(giving(y), giving(x), tolerance=0.1).agree
    assert verify(giving(x), giving(x), tolerance=0).agree


def test_nothing_but_nan_is_no_agreement():
    model = model_of("g (float[3] x) => (y) { zero = Sub(x, x) bad = Div(zero, zero) y = Relu(bad) }")
    result = verify(model, model)
    assert not result.agree
    assert result.first_nan.node == "at_bad"


def test_an_output_of_zeros_is_pointed_out():
    assert verify(giving(floats(0, 0)), giving(floats(0, 0))).notes
    assert not verify(giving(floats(0, 1)), giving(floats(0, 1))).notes


def test_sequences_and_maps():
    def sequence(items):
        return model_of(f"g (float[2] x) => (y) {{ n = Neg(x) y = SequenceConstruct({items}) }}")

    def scores(labels, op="Identity"):
        body = f"s = {op}(x) y = ai.onnx.ml.ZipMap <classlabels_int64s = {labels}> (s)"
        return model_of(f"g (float[2, 2] x) => (y) {{ {body} }}", others=', "ai.onnx.ml": 1')

    assert verify(sequence("x, n"), sequence("x, n")).agree
    assert verify(scores([1, 2]), scores([1, 2])).agree
    for other in ("n, x", "x", "x, n, n"):
        assert not verify(sequence("x, n"), sequence(other)).agree
    for other in (scores([2, 1]), scores([1, 3]), scores([1, 2], "Neg")):
        assert not verify(scores([1, 2]), other).agree


@pytest.mark.parametrize(
    ("ports", "agree"),
    [
        ("(float[2] x) => (p, q, r)", True),
        ("(float[2] x) => (p, same)", True),
        ("(float[2] x) => (q, p)", False),
        ("(float[2] x) => (p)", False),
        ("(float[2] x) => (p, r)", False),
        ("(float[2] x, float[2] more) => (p, q)", False),
        ("(float[3] x) => (p, q)", False),
    ],
)
def test_other_inputs_and_outputs(ports, agree):
    body = "{ p = Sin(x) q = Cos(x) r = Exp(x) same = Cos(x) }"
    assert verify(model_of(f"g (float[2] x) => (p, q) {body}"), model_of(f"g {ports} {body}")).agree == agree


def test_other_widths_are_compared_on_request():
    a, b = (
        model_of(f"g ({kind}[8] x) => ({kind}[8] y) {{ y = Add(x, x) }}") for kind in ("float", "float16")
    )
    assert not verify(a, b).agree
    assert verify(a, b, ignore_types=True).agree


def test_a_size_that_was_baked_in_shows():
    a = model_of("g (float[batch, 6] x) => (y) { y = Reshape(x, s) }", s=[-1, 2, 3])
    for batch in (1, 2):
        assert not verify(
            a, model_of("g (float[batch, 6] x) => (y) { y = Reshape(x, s) }", s=[batch, 2, 3])
        ).agree
    assert verify(a, model_of("g (float[5, 6] x) => (y) { y = Reshape(x, s) }", s=[5, 2, 3])).agree


def test_both_branches_of_a_switch_run():
    def model(first, second):
        branches = (
            f"then_branch = t () => (a) {{ a = {first}(x) }}, else_branch = e () => (b) {{ b = {second}(x) }}"
        )
        return model_of(f"g (float[2] x, bool c) => (y) {{ y = If <{branches}> (c) }}")

    for other in (model("Sin", "Sin"), model("Cos", "Cos")):
        assert verify(model("Sin", "Cos"), other).first_difference.node == "at_y"


def test_the_changed_layer_is_named_whatever_the_names_and_the_order():
    changed = chain(changed=2)
    editing.rename(changed, {f"m{i}": f"m{(i + 1) % 4}" for i in range(4)})
    changed.graph.node.reverse()
    result = verify(chain(), changed)
    first = result.first_difference
    assert (first.node, first.value, first.other_value) == ("at_m2", "m2", "m3")
    assert result.layers[0].node == "at_m2"
    errors = {layer.value: layer.relative_error for layer in compare_layers(chain(), changed)}
    assert list(errors) == [node.output[0] for node in chain().graph.node]
    assert (errors["h2"], errors["m2"]) == (0, pytest.approx(0.1, rel=1e-3))


def test_a_difference_that_heals_is_not_blamed():
    text = "g (float[8] x) => (y) { a = Mul(x, p) b = Mul(a, q) c = Sin(b) d = Add(c, r) y = Cos(d) }"
    a = model_of(text, p=floats(2), q=floats(3), r=floats(0))
    b = model_of(text, p=floats(3), q=floats(2), r=floats(1))
    assert verify(a, b).first_difference.node == "at_d"


def test_the_origin_of_a_nan():
    text = "g (float[8] x) => (y) { a = Abs(x) b = Sub(a, c) root = Sqrt(b) d = Sin(root) y = Cos(d) }"
    result = verify(model_of(text, c=floats(0)), model_of(text, c=floats(9)))
    assert result.first_difference.node == "at_b"
    assert (result.first_nan.node, result.first_nan.model, result.first_overflow) == ("at_root", "B", None)


@pytest.mark.parametrize("place", ["main", "function"])
def test_float16_overflow_is_not_hidden_by_the_runtime(place):
    a = model_of("g (float[4] x) => (y) { big = Mul(x, x) root = Sqrt(big) y = Identity(root) }")
    halves = "h = Cast <to = 10> (x) big = Mul(h, h) root = Sqrt(big) y = Cast <to = 1> (root)"
    b = model_of(f"g (float[4] x) => (y) {{ {halves} }}")
    if place == "function":
        function = f'<domain: "my", opset_import: ["": 18]> F (x) => (y) {{ {halves} }}'
        b = model_of(f"g (float[4] x) => (y) {{ y = my.F(x) }} {function}", others=', "my": 1')
    assert verify(a, b, {"x": floats(1, 2, 3, 4)}).agree
    result = verify(a, b, {"x": floats(1, 2, 3, 1000)})
    assert not result.agree
    assert result.first_overflow.node == ("at_big" if place == "main" else "at_y")


def test_random_operators_draw_alike_or_are_named():
    def model(second, seed=""):
        body = f"p = RandomNormalLike {seed} (x) q = {second} s = Sub(p, q) y = Add(s, x)"
        return model_of(f"g (float[n] x) => (y) {{ {body} }}")

    original = model("RandomNormalLike(x)")
    assert verify(original, copy.copy(original)).agree
    assert not verify(original, model("Identity(p)")).agree
    first = verify(original, model("RandomNormalLike(x)", "<seed = 7.0>")).first_difference
    assert (first.node, first.cause) == ("at_p", "random")


def test_models_in_memory_are_not_changed_and_data_files_are_read(tmp_path):
    model = chain()
    before = model.SerializeToString()
    onnxkit.save(copy.copy(model), tmp_path / "m.onnx", save_as_external_data=True)
    assert verify(model, tmp_path / "m.onnx", tolerance=0).agree
    assert not verify(model, chain(changed=0)).agree
    assert model.SerializeToString() == before


def test_lazy_weights_are_computed_for_the_run():
    lazy = chain(changed=1)
    right = numpy_helper.to_array(chain().graph.initializer[1])
    lazy.graph.initializer[1].CopyFrom(lazy_tensor("w1", right.dtype, right.shape, lambda: right))
    assert verify(chain(), lazy, tolerance=0).agree
    assert is_lazy(lazy.graph.initializer[1])


def test_a_large_model_lends_its_weights_at_any_depth():
    """The unused weight puts it over the size from which weights are not copied."""
    rows = ", ".join(map(str, noise(2048).tolist()))
    branch = f"b () => (z) <float[2048] inner = {{{rows}}}> {{ z = Add(m, inner) }}"
    body = f"m = MatMul(x, w) y = If <then_branch = {branch}, else_branch = {branch}> (c)"
    text = f"g (float[1, 8] x, bool c) => (y) {{ {body} }}"
    small = model_of(text, w=noise(8, 2048))
    large = copy.copy(small)
    large.graph.initializer.append(numpy_helper.from_array(np.zeros(260 << 20, np.uint8), "unused"))
    assert verify(small, large).agree
    assert verify(model_of(text, w=noise(8, 2048, seed=1)), large).first_difference.node == "at_m"


def test_a_model_that_does_not_load_is_an_error():
    with pytest.raises(RunError, match=r"load B.*Nonsense"):
        verify(chain(), model_of("g (float[batch, 32] h0) => (h4) { h4 = Nonsense(h0) }"))


def test_a_quantized_model(minilm, minilm_int8):
    result = verify(minilm, minilm_int8)
    assert not result.agree
    assert 0.8 < result.outputs[0].cosine < 0.9999
    assert result.first_difference.node.startswith("/embeddings/")
    assert sum(layer.op_type == "MatMul" for layer in result.layers) == 48


def test_the_command(cli, tmp_path):
    a, b = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnxkit.save(chain(), a)
    onnxkit.save(chain(changed=1), b)
    same, different = cli("verify", a, a, "--json"), cli("verify", a, b, "--json")
    assert (same.exit_code, json.loads(same.stdout)["first_difference"]) == (0, None)
    assert (different.exit_code, json.loads(different.stdout)["first_difference"]["value"]) == (1, "m1")
    assert "at_m1" in cli("verify", a, b).stdout
    assert cli("verify", a, b, "--tolerance", 0.5).exit_code == 0
    assert cli("verify", a, b, "--tolerance", "nan").exit_code == 2


def test_edits_and_conversions_are_verified_before_they_are_written(cli, tmp_path):
    source, target = tmp_path / "a.onnx", tmp_path / "out.onnx"
    onnxkit.save(chain(), source, save_as_external_data=True)
    for command, *options in (
        ["convert", "--opset", 13],
        ["edit", "--dim", "batch=3", "--rename", "h0=h4", "--rename", "h4=h0", "--expose", "m1"],
    ):
        result = cli(command, source, "-o", target, *options, "--verify")
        assert (result.exit_code, "2 input sets" in result.stderr) == (0, True)


def test_a_result_that_differs_is_not_written(cli, tmp_path, monkeypatch):
    def spoil(model, *_):
        model.graph.node[1].op_type = "Sin"

    monkeypatch.setattr(editing, "sort", spoil)
    monkeypatch.setattr("onnxkit._operators.set_ir_version", spoil)
    source = tmp_path / "a.onnx"
    onnxkit.save(chain(), source)
    for target in (source, tmp_path / "out.onnx"):
        for command, *options in (["edit", "--sort"], ["convert", "--ir-version", 9]):
            result = cli(command, source, "-o", target, *options, "--verify")
            assert (result.exit_code, "at_h1" in result.stderr) == (1, True)
            assert list(tmp_path.iterdir()) == [source]
            assert onnxkit.load(source) == chain()


def test_a_random_node_keeps_its_seed_when_an_earlier_one_goes():
    text = "g (float[n] x) => (y) {{ {} r = RandomNormalLike(x) y = Add(x, r) }}"
    longer, shorter = model_of(text.format("unread = RandomNormalLike(x)")), model_of(text.format(""))
    assert verify(longer, shorter).agree
    assert verify(shorter, longer).agree


@pytest.mark.parametrize("name", ["masked_image", "upscaled", "variables"])
def test_data_is_not_taken_for_a_mask_or_a_factor(name):
    a, b = (model_of(f"g (float[16] {name}) => (y) {{ y = {op}({name}) }}") for op in ("Relu", "Abs"))
    assert not verify(a, b).agree


def test_an_array_is_no_input_set():
    with pytest.raises(TypeError, match="a dict of arrays"):
        verify(giving(floats(1)), giving(floats(1)), np.ones((2, 1), np.float32))
