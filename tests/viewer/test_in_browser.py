"""The page in Chromium. `browse` fails any test that causes an error or a request."""

import pytest
from support.drawings import BROKEN, CONTROL_FLOW, layered, model_of, parsed

import onnxkit
from onnxkit.helper import make_node

WIRES_THROUGH_BOXES = """() => {
  const inner = (box) => [box.offsetLeft + 1, box.offsetTop + 1, box.offsetWidth - 2, box.offsetHeight - 2];
  const boxes = [...document.querySelectorAll(".box")].map(inner);
  return [...document.querySelectorAll(".line")].filter((line) => {
    for (let at = 0; at < line.getTotalLength(); at += 6) {
      const { x, y } = line.getPointAtLength(at);
      if (boxes.some(([left, top, w, h]) => x > left && x < left + w && y > top && y < top + h)) return true;
    }
  }).length;
}"""


@pytest.fixture
def show(browse):
    return lambda model, **options: browse(onnxkit.view(model, **options).html)


def box(page, title):
    return page.locator(".box", has=page.get_by_text(title, exact=True)).first


def trail(page):
    return page.locator(".crumb").all_inner_texts()[1:]


def selection(page):
    return page.locator(".box.selected").get_attribute("title")


def find(page, text):
    page.locator("input[type=search]").fill(text)
    page.keyboard.press("Enter")


def test_zoom_pan_and_fit(show):
    page = show(layered())
    place = box(page, "encoder").bounding_box
    start = place()
    page.mouse.move(start["x"] + 10, start["y"] + 10)
    with page.expect_console_message():
        page.evaluate("addEventListener('wheel', () => console.log('turned'))")
        page.mouse.wheel(0, -400)
    zoomed = place()
    factor = zoomed["width"] / start["width"]
    assert factor > 1.5
    assert zoomed["x"] + 10 * factor == pytest.approx(start["x"] + 10, abs=2)

    page.mouse.down()
    page.mouse.move(start["x"] + 110, start["y"] + 60, steps=3)
    page.mouse.up()
    assert (place()["x"], place()["y"]) == pytest.approx((zoomed["x"] + 100, zoomed["y"] + 50), abs=2)
    assert trail(page) == [], "a drag that starts on a module must not open it"
    page.get_by_role("button", name="Fit").click()
    assert place() == start


def test_open_select_follow_and_go_back(show):
    page = show(layered())
    for title in "encoder", "layer.1", "MatMul":
        box(page, title).click()
    assert trail(page) == ["encoder", "layer.1"]
    assert page.locator(".label").first.inner_text() == "float32[batch, 8]"
    panel = page.locator("#panel")
    assert "/encoder/layer.1/MatMul" in panel.inner_text()
    assert panel.locator(".histogram > span").count() == 32

    panel.get_by_role("button", name="/encoder/layer.0/Relu_out").click()
    assert (trail(page), selection(page)) == (["encoder", "layer.0"], "/encoder/layer.0/Relu")
    page.locator(".crumb").first.click()
    assert (trail(page), selection(page)) == ([], "/encoder")


def test_search_finds_nodes_values_weights_and_operators(show):
    page = show(layered())
    for text, name in [
        ("layer.2/Add", "/encoder/layer.2/Add"),
        ("/encoder/layer.0/Relu_out", "/encoder/layer.0/Relu"),
        ("w1", "/encoder/layer.1/MatMul"),
        ("softmax", "head"),
        ("Relu", "/encoder/layer.0/Relu"),
    ]:
        find(page, text)
        assert selection(page) == name
    page.keyboard.press("Enter")
    assert selection(page) == "/encoder/layer.1/Relu"
    find(page, "no such thing")
    assert page.locator("#matches").inner_text() == "No match"


def test_the_keyboard(show):
    page = show(layered())
    for key in "Enter", "ArrowDown", "Enter", "Enter", "ArrowDown":
        page.keyboard.press(key)
    assert (trail(page), selection(page)) == (["encoder"], "/encoder/layer.1")
    page.keyboard.press("Backspace")
    assert trail(page) == []
    page.keyboard.type("/head\n")
    assert selection(page) == "head"


def test_light_and_dark(show):
    page = show(layered())

    def background():
        return page.locator("#stage").evaluate("stage => getComputedStyle(stage).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.get_by_role("button", name="Light or dark").click()
    assert background() == light


def test_branches_loops_and_functions_open(show):
    page = show(parsed(CONTROL_FLOW))
    for title in "If", "else_branch", "x":
        box(page, title).click()
    assert (trail(page), selection(page)) == ([], "x")
    find(page, "in_loop")
    assert trail(page) == ["Loop"]
    page.locator(".crumb").first.click()
    box(page, "second_call").click()
    assert trail(page) == ["Twice"]
    page.keyboard.press("Backspace")
    assert selection(page) == "second_call"


def test_findings_are_listed_and_lead_to_their_nodes(show):
    page = show(parsed(BROKEN))
    page.locator(".note", has_text="hiden").click()
    assert page.locator(".box.selected.error").get_attribute("title") == "typo"
    box(page, "Endless").click()
    box(page, "deeper").click()
    assert trail(page) == ["Endless"]


def test_differences_are_coloured(show):
    page = show(layered(2), diff=layered(3))
    box(page, "encoder").click()
    assert page.locator(".box.added").get_attribute("title") == "/encoder/layer.2"
    page.locator(".tally", has_text="added").click()
    assert "added" in page.locator(".box.selected").get_attribute("class")


def test_strings_from_the_model_stay_text(show):
    text = "</script><img src=x onerror=alert(1)><!--<script>{{script}}\"'&amp;"
    node = make_node(text, [text], ["\u2028?????"], f"{text}!", text, text, **{text: text})
    model = model_of([node], inputs=[text])
    model.graph.name = model.doc_string = model.producer_name = text
    page = show(onnxkit.load_from_string(model.SerializeToString().replace(b"?????", b"\xff\xfe\0<b")))
    assert page.title() == text
    find(page, f"{text}!")
    assert page.locator("#panel h1").inner_text() == text
    assert "\\xff\\xfe\\x00<b" in page.locator("#panel").inner_text()
    assert page.locator("img").count() == 0


def test_an_empty_model(show):
    page = show(onnxkit.ModelProto())
    page.keyboard.press("Enter")
    assert "has no graph" in page.locator("#panel").inner_text()


def test_a_notebook_shows_a_working_page(browse):
    frame = browse(onnxkit.view(layered())._repr_html_()).frame_locator("iframe")
    frame.get_by_title("/encoder", exact=True).click()
    assert trail(frame) == ["encoder"]


def test_the_curves_of_a_real_model_miss_every_box(show, minilm_int8):
    page = show(minilm_int8)
    for name in "encoder", "/encoder/layer.3", "/encoder/layer.3/attention/self/Softmax":
        find(page, name)
        assert page.locator(".line").count() > 5
        assert page.evaluate(WIRES_THROUGH_BOXES) == 0
