import numpy as np
import pytest
from support.edits import assert_same, assert_valid, floats, names, op_types, parse, run, shape

import onnxkit

TEXT = """g (float[n, 2] x) => (float[n, 2] y) <float[2] w = {1, 2}> {
    y = local.f(a) a = Add(x, w) dead = Neg(x) }
function f (p) => (q) { q = Relu(p) }"""


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "my model.onnx"
    onnxkit.save(parse(TEXT), path)
    return path


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out.onnx"


def test_all_edits_at_once(cli, source, target):
    flags = "--sort --inline-functions --rename x=in --rename a=sum --shape in=m,2 --dim m=3 --expose a"
    result = cli("edit", source, "-o", target, *flags.split(), "--meta", "note=a=b", "--prune")
    assert result.exit_code == 0, result.output
    assert "Removed 1 node, 0 initializers" in result.output
    assert "output sum: float32[3, 2]" in result.output
    model = onnxkit.load(target)
    assert onnxkit.check(model) == []
    assert (op_types(model.graph), names(model.graph.input)) == (["Add", "Relu"], ["in"])
    assert model.metadata_props[0].value == "a=b"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("batch, 2", ["batch", 2]), ("[?,2]", [None, 2]), ("-1,2", [None, 2]), ("2*n,2", ["2*n", 2]), ("", [])],
)
def test_spellings_of_a_shape(cli, source, target, text, expected):
    assert cli("edit", source, "-o", target, "--sort", "--shape", f"x={text}").exit_code == 0
    assert shape(onnxkit.load(target), "x") == expected


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("edit --rename x=z --dim m=1", 1, 'my model.onnx: The model has no symbolic dimension "m"'),
        ("edit --rename x=y", 1, "already has"),
        ("edit --inline g", 1, 'no function "g"'),
        ("edit --rename x", 2, "OLD=NEW"),
        ("edit --rename x=p --rename x=q", 2, "given both"),
        ("edit --shape x=1x2", 2, "between commas"),
        ("edit --shape x=1,,2", 2, "between commas"),
        ("edit --shape x=-2,2", 2, "between commas"),
        ("cut --output yy", 1, 'Did you mean "y"'),
        ("cut", 2, "--output"),
    ],
)
def test_a_refusal_writes_nothing(cli, source, target, arguments, code, message):
    command, *flags = arguments.split()
    result = cli(command, source, "-o", target, *flags)
    assert (result.exit_code, target.exists()) == (code, False)
    assert message in result.output


def test_a_baked_size_is_reported(cli, source, target):
    text = "g (float[1, 4] x) => (float[1, 2, 2] y) <int64[3] s = {1, 2, 2}> { [view] y = Reshape(x, s) }"
    onnxkit.save(parse(text), source)
    result = cli("edit", source, "-o", target, "--shape", "x=batch,4")
    assert result.exit_code == 0
    assert 'baked into the constant "s" = [1, 2, 2], which Reshape "view"' in result.output


def weighted(path, value):
    """y = x + value, with the weights in `weights.bin`."""
    model = parse("g (float[512] x) => (float[512] y) { t = Add(x, w) y = Identity(t) }")
    model.graph.initializer.append(onnxkit.numpy_helper.from_array(np.full(512, value, np.float32), "w"))
    path.parent.mkdir()
    onnxkit.save(model, path, save_as_external_data=True, location="weights.bin")
    return path


def test_external_data_in_and_out(cli, tmp_path, target):
    first, second = weighted(tmp_path / "a" / "m.onnx", 1), weighted(tmp_path / "b" / "m.onnx", 10)
    zeros = {"x": floats(*[0] * 512)}
    assert cli("merge", first, second, "-o", target, "--connect", "y=x").exit_code == 0
    assert target.stat().st_size < 2048
    assert run(target, zeros)["y"][0] == 11
    assert cli("cut", target, "-o", target, "--output", "t").exit_code == 0
    assert cli("edit", target, "-o", target, "--rename", "w=bias").exit_code == 0
    assert run(target, zeros)["t"][0] == 1
    assert run(second, zeros)["y"][0] == 10
    assert_valid(target)


def test_a_real_model_computes_the_same_after_each_command(cli, real_model, tmp_path):
    model = onnxkit.load(real_model, mmap=True)
    ids = np.arange(20, 29).reshape(1, 9)
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    # Without noise, the voice is the same in each run.
    feeds |= {"input": ids, "input_lengths": np.array([9]), "scales": floats(0, 1, 0)}
    ((output, expected),) = run(real_model, feeds).items()
    batch, length = shape(model, model.graph.input[0].name)
    inner = model.graph.node[-1].input[0]
    edited, part, post, merged = (tmp_path / f"{name}.onnx" for name in ("edited", "part", "post", "merged"))
    tensor = f"float[{', '.join('?' * expected.ndim)}]"
    onnxkit.save(parse(f"g ({tensor} x) => ({tensor} out) {{ out = Neg(x) }}"), post)
    flags = ["--dim", f"{batch}=1", "--dim", f"{length}=9", "--expose", inner, "--rename", f"{output}=out"]

    assert cli("edit", real_model, "-o", edited, *flags, "--prune", "--sort").exit_code == 0
    assert cli("cut", edited, "-o", part, "--output", "out").exit_code == 0
    assert cli("merge", part, post, "-o", merged, "--connect", "out=x").exit_code == 0
    assert_valid(merged)
    assert_same(run(merged, feeds), {"out": -expected})
