import json
import re
import runpy
import shutil
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

import onnxkit
from onnxkit import schema

PROJECT = Path(__file__).parents[2]
SVG = "{http://www.w3.org/2000/svg}"
OPERATOR_SETS = ("OperatorSetProto", "OperatorProto")
REGENERATE = "run tools/generate_messages_page.py"

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def edges_in_dot():
    return set(re.findall(r'"(\S+)" -> "(\S+)" \[label="(.*?)"', schema.draw(format="dot")))


def edges_in_svg(text):
    """What a picture says, without the geometry, which differs between versions of Graphviz."""
    groups = ElementTree.fromstring(text).iterfind(f".//{SVG}g[@class='edge']")
    return {(*group.findtext(f"{SVG}title").split("->"), group.findtext(f"{SVG}text")) for group in groups}


def test_the_tree(cli):
    lines = cli("schema").stdout.splitlines()
    branches = [line.lstrip("│├└─ ") for line in lines]
    assert [line for line in lines if line.isidentifier()] == ["ModelProto", "SequenceProto"]
    assert "t, tensors → TensorProto" in branches
    assert "g, graphs → GraphProto (↑)" in branches
    assert "configuration_id → DeviceConfigurationProto (name reference)" in branches
    assert max(map(len, lines)) <= 80
    expanded = [branch.split()[-1] for branch in branches if branch and not branch.endswith(")")]
    assert sorted(expanded) == sorted(m.name for m in schema.describe() if m.name not in OPERATOR_SETS)


@pytest.mark.parametrize("name", ["TensorShapeProto", "tensorshape", "onnx.TensorShapeProto"])
def test_the_tree_of_one_message(cli, name):
    assert cli("schema", name).stdout == "TensorShapeProto\n└─ dim → TensorShapeProto.Dimension\n"
    assert schema.draw(onnxkit.TensorShapeProto) == cli("schema", name).stdout


def test_the_fields_are_those_of_onnx(cli):
    pool = onnx.ModelProto.DESCRIPTOR.file.pool
    for message in json.loads(cli("schema", "--json").stdout)["messages"]:
        expected = pool.FindMessageTypeByName(f"onnx.{message['name']}").fields
        listed = {(field["number"], field["name"], field["repeated"]) for field in message["fields"]}
        assert listed == {(field.number, field.name, field.is_repeated) for field in expected}


def test_the_field_list(cli):
    assert re.search(
        r"\n +8 +overload +string +IR 10\n", cli("schema", "NodeProto", "--format", "fields").stdout
    )
    assert max(map(len, cli("schema", "--format", "fields").stdout.splitlines())) <= 80


def test_an_unknown_message_is_wrong_usage(cli):
    result = cli("schema", "TensrProto")
    assert result.exit_code == 2
    assert 'Did you mean "TensorProto"?' in result.stderr


@needs_graphviz
def test_the_picture_has_every_edge(cli, tmp_path):
    assert cli("schema", "-o", tmp_path / "map.SVG").exit_code == 0
    assert edges_in_svg((tmp_path / "map.SVG").read_text("utf-8")) == edges_in_dot()
    assert ("AttributeProto", "TensorProto", "t, tensors") in edges_in_dot()


def test_a_missing_graphviz_is_explained_and_nothing_is_written(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = cli("schema", "--format", "svg", "-o", tmp_path / "map.svg")
    assert result.exit_code == 1
    assert "apt install graphviz" in result.stderr
    assert list(tmp_path.iterdir()) == []


@needs_graphviz
def test_the_page_zooms_about_the_pointer_and_pans(browse):
    page = browse(schema.draw(format="html"))
    page.keyboard.press("f")
    box = page.locator(".node", has_text="GraphProto").locator("path").bounding_box

    def centre():
        place = box()
        return place["x"] + place["width"] / 2, place["y"] + place["height"] / 2

    (x, y), width = centre(), box()["width"]
    page.mouse.move(x, y)
    with page.expect_console_message():
        page.evaluate("addEventListener('wheel', () => console.log('turned'))")
        page.mouse.wheel(0, -400)
    assert box()["width"] > 1.5 * width
    assert centre() == pytest.approx((x, y), abs=3)
    page.mouse.down()
    page.mouse.move(x + 100, y + 50, steps=3)
    page.mouse.up()
    assert centre() == pytest.approx((x + 100, y + 50), abs=3)


@needs_graphviz
def test_the_page_is_legible_at_first_and_answers_keys_and_clicks(browse):
    page = browse(schema.draw(format="html"))
    sizes = "texts => texts.map((text) => text.getAttribute('font-size') * text.getScreenCTM().a)"
    assert min(page.locator("text").evaluate_all(sizes)) >= 12
    root = page.locator(".node", has_text="ModelProto")
    start = root.bounding_box()
    assert 0 < start["x"] < 200
    assert 0 < start["y"] < 700

    root.click()
    lit = {title.partition("->")[2] for title in page.locator(".leaving > title").all_text_contents()}
    assert lit == {target for source, target, *_ in edges_in_dot() if source == "ModelProto"} != set()
    page.keyboard.press("Escape")
    assert page.locator(".leaving, .arriving").count() == 0
    page.keyboard.press("ArrowLeft")
    assert root.bounding_box()["x"] == pytest.approx(start["x"] + 80, abs=4)
    page.keyboard.press("+")
    assert root.bounding_box()["width"] == pytest.approx(1.25 * start["width"], abs=8)


def test_the_manuals_page_is_current():
    generator = runpy.run_path(str(PROJECT / "tools/generate_messages_page.py"))
    assert (PROJECT / "docs/messages.md").read_text("utf-8") == generator["page"](), REGENERATE
    assert edges_in_svg((PROJECT / "docs/messages.svg").read_text("utf-8")) == edges_in_dot(), REGENERATE
