"""What is public is promised for good: `public_api.txt` may gain lines and optional parameters, no more."""

import inspect
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest

import onnxkit

ROOT = Path(__file__).parents[1]
reference = SimpleNamespace(**runpy.run_path(ROOT / "tools/generate_reference.py"))
CONSTRUCTED_BY_USERS = ("Editor", "ExternalDataInfo", "Extractor", "OpSchema", "Tensor")


def python_surface():
    for module in reference.public_modules():
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (reference.plain_signature(value) if inspect.isfunction(value) else "")
            if inspect.isclass(value) and not reference.is_message_class(value):
                for member in {**vars(value), **inspect.get_annotations(value)}:
                    content = vars(value).get(member)
                    is_constructor = member == "__init__" and name in CONSTRUCTED_BY_USERS
                    if inspect.isfunction(content) and (is_constructor or not member.startswith("_")):
                        yield f"{path}.{member}{reference.plain_signature(content)}"
                    elif not member.startswith("_"):
                        yield f"{path}.{member}"


def command_surface():
    for context in reference.commands():
        for parameter in context.command.params:
            yield f"{context.command_path} {' '.join(parameter.opts)}"


def keys(value, path):
    """The keys of an object and of the objects in its lists. Other nested objects are maps of names."""
    for key, content in value.items():
        yield f"{path}.{key}"
        if isinstance(content, list) and content and isinstance(content[0], dict):
            yield from keys(content[0], f"{path}.{key}[]")


def json_surface(cli, folder):
    model, other, sharded = (folder / name for name in ("model.onnx", "other.onnx", "sharded.onnx"))
    subprocess.run([sys.executable, ROOT / "examples/build_model.py", model], check=True)
    subprocess.run([sys.executable, ROOT / "examples/tensor_parallel.py", sharded], check=True)
    changed = onnxkit.load(model)
    weight = changed.graph.initializer[0]
    weight.CopyFrom(onnxkit.numpy_helper.from_array(onnxkit.numpy_helper.to_array(weight) + 1, weight.name))
    onnxkit.save(changed, folder / "tuned.onnx")
    changed.graph.node.add(op_type="QuantizeLinear", input=["image", weight.name], output=["unused"])
    changed.producer_name = "another"
    onnxkit.save(changed, other)
    for command in [
        ["info", model, "--by-module"],
        ["check", other],
        ["diff", model, other],
        ["quant", other],
        ["shards", sharded],
        ["infer", model, "-o", folder / "out.onnx"],
        ["verify", model, folder / "tuned.onnx"],
        ["run", model, "--profile"],
        ["simplify", model, "-o", folder / "out.onnx"],
        ["schema"],
        ["alias", "status"],
    ]:
        yield from keys(json.loads(cli(*command, "--json").stdout), f"onnxkit {command[0]} --json ")


def test_the_public_api_is_as_pinned(cli, tmp_path):
    surface = sorted({*python_surface(), *command_surface(), *json_surface(cli, tmp_path)})
    (tmp_path / "public_api.txt").write_text("\n".join(surface) + "\n")
    pinned = (ROOT / "tests/public_api.txt").read_text("utf-8").splitlines()
    assert surface == pinned, f"today's surface is in {tmp_path / 'public_api.txt'}"


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8").split() == reference.render().split(), (
        "run tools/generate_reference.py"
    )


@pytest.mark.parametrize("context", reference.commands(), ids=lambda context: context.command_path)
def test_each_command_shows_an_example(context):
    assert f"  {context.command_path}" in context.get_help()


def functions_of_messages():
    """Each public function whose first parameter takes a message, with the name of that class."""
    for module in reference.public_modules():
        for name in module.__all__:
            value = getattr(module, name)
            if not (inspect.isfunction(value) or name in ("Editor", "Extractor")) or name == "to_onnx":
                continue
            first, *_ = *inspect.signature(value).parameters.values(), None
            annotation = str(getattr(first, "annotation", ""))
            classes = [
                cls
                for cls in onnx.__all__
                if cls.endswith("Proto") and re.search(rf"\b{cls}\b(?!\.)", annotation)
            ]
            if classes and not re.search(r"Iterable|Sequence\[|list\[", annotation):
                yield pytest.param(value, classes[-1], id=f"{module.__name__}.{name}")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("function", "class_name"), list(functions_of_messages()))
def test_a_message_of_the_onnx_package_works_or_is_refused_clearly(
    function, class_name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]>'
        "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {y = Add(x, w)}"
    )
    samples = [model, model.graph, model.graph.node[0], model.graph.initializer[0], model.graph.input[0]]
    message = next(
        (sample for sample in samples if type(sample).__name__ == class_name), getattr(onnx, class_name)()
    )
    _, *others = inspect.signature(function).parameters.values()
    required = [p for p in others if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    def outcome(argument):
        fillers = {p.name: filler(p, argument) for p in required}
        try:
            result = function(argument, **fillers)
            return list(result) if inspect.isgenerator(result) else result, None
        except Exception as error:
            return None, error

    _, error = outcome(message)
    if error and "from_onnx" not in str(error):
        assert repr(error) == repr(outcome(onnxkit.from_onnx(message))[1])


def filler(parameter, message):
    """Some value of about the right type, so that a call gets as far as looking at its message."""
    annotation = str(parameter.annotation)
    for hint, value in [("Proto", message), ("Mapping", {}), ("dict", {}), ("[", []), ("int", 1)]:
        if hint in annotation and "Path" not in annotation:
            return value
    return "x"
