"""The page in a real browser. `browse` fails any test that causes an error or a request."""

import numpy as np
import pytest
from support.browser import IN_FIREFOX, pinch
from support.drawings import BROKEN, CONTROL_FLOW, layered, model_of, parsed

import onnxkit
from onnxkit import numpy_helper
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
IS_IN_SIGHT = """(box) => {
  const { left, top, right, bottom } = box.getBoundingClientRect();
  const corners = [left + 8, right - 8].flatMap((x) => [top + 10, bottom - 3].map((y) => [x, y]));
  return corners.every(([x, y]) => box.contains(document.elementFromPoint(x, y)));
}"""
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const broken = [];
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/\\w+([.,]\\d+)*/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) broken.push(word);
    }
  }
  const parts = [...document.querySelectorAll("#details, .title, .key, #breadcrumb")];
  const cut = parts.filter((part) => part.scrollWidth > part.clientWidth);
  return [...broken, ...cut.map((part) => part.innerText)];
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


def navigate(page, script):
    """Within the page, which Playwright cannot wait for in Firefox."""
    page.evaluate(f"new Promise((done) => {{ addEventListener('popstate', () => done()); {script} }})")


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


def test_a_pinch_zooms_about_its_middle(show):
    page = show(layered())
    start = box(page, "encoder").bounding_box()
    pinch(page, start["x"] + 60, start["y"] + 10, 60, 120)
    page.wait_for_function("/scale\\(2/.test(document.getElementById('world').style.transform)")
    zoomed = box(page, "encoder").bounding_box()
    assert (zoomed["width"], zoomed["x"]) == pytest.approx((2 * start["width"], start["x"] - 60), abs=4)
    assert trail(page) == []


def test_back_forward_reload_and_a_link_keep_the_place(show):
    page = show(layered())
    for title in "encoder", "layer.1", "MatMul":
        box(page, title).click()
    place = ["encoder", "layer.1"], "/encoder/layer.1/MatMul"
    assert page.url.endswith("#encoder/layer.1:MatMul")
    navigate(page, "history.back()")
    navigate(page, "history.back()")
    assert (trail(page), page.locator(".selected").count()) == (["encoder"], 0)
    navigate(page, "history.forward()")
    navigate(page, "history.forward()")
    assert (trail(page), selection(page)) == place
    find(page, "w1")
    page.reload()
    assert (trail(page), selection(page), page.locator("#panel h1").inner_text()) == (*place, "w1")

    other = show(layered(5))
    navigate(other, f"location.hash = '{page.url.partition('#')[2]}'")
    assert (trail(other), selection(other)) == place
    navigate(other, "location.hash = 'encoder/gone/%:what'")
    assert trail(other) == ["encoder"]


def test_the_address_tells_namesakes_and_calls_apart(show):
    page = show(parsed(CONTROL_FLOW.replace("[first_call]", "").replace("[second_call]", "")))
    page.locator(".box", has_text="Twice").nth(1).click()
    page.reload()
    page.keyboard.press("Backspace")
    assert selection(page) == "y"


def test_the_selection_is_never_out_of_sight_or_under_the_small_map(show):
    names = [f"n{i}" for i in range(72)]
    nodes = [make_node("Neg", [names[i - 6] if i >= 6 else "x"], [n], n) for i, n in enumerate(names)]
    page = show(model_of([*nodes, make_node("Sum", names[-6:], ["y"])]))
    page.set_viewport_size({"width": 800, "height": 500})
    visit_all = f"""(names) => names.filter((name) => {{
      goTo(findMatches(name)[0].id, true);
      return !({IS_IN_SIGHT})(document.querySelector(".box.selected"));
    }})"""
    assert page.evaluate(visit_all, names) == []
    for key in "+++":
        page.keyboard.press(key)
    page.set_viewport_size({"width": 660, "height": 420})
    page.wait_for_function(f"({IS_IN_SIGHT})(document.querySelector('.box.selected'))")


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
        ("add  LAYER.1", "/encoder/layer.1/Add"),
        ("encoder w2", "/encoder/layer.2/MatMul"),
        ("Relu", "/encoder/layer.0/Relu"),
    ]:
        find(page, text)
        assert selection(page) == name
    page.keyboard.press("Enter")
    assert selection(page) == "/encoder/layer.1/Relu"
    find(page, "relu softmax")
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
    page.keyboard.press("t")
    dark = background()
    page.reload()
    assert background() == dark != light
    if not IN_FIREFOX:  # Playwright cannot change its system's theme.
        page.evaluate("localStorage.clear()")
        page.emulate_media(color_scheme="dark")
        page.reload()
        assert background() == dark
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


def test_outer_values_and_arguments_lead_to_where_they_are_made(show):
    page = show(
        parsed(CONTROL_FLOW.replace("y) {", "y) <float k = {3}> {", 1).replace("Neg (x)", "Mul (x, k)"))
    )
    box(page, "If").click()
    outer = page.locator("section", has_text="Outer values")
    assert outer.locator(".link").all_inner_texts() == ["x", "k"]
    outer.get_by_role("button", name="k").click()
    assert (trail(page), selection(page)) == (["If", "else_branch"], "in_else")

    for call, source in ("second_call", "first_call"), ("first_call", "repeat"):
        page.locator(".crumb").first.click()
        for title in call, "v":
            box(page, title).click()
        page.locator("section", has_text=f"Argument of {call}").locator(".link").click()
        assert (trail(page), selection(page)) == ([], source)


def test_an_exit_offers_all_its_readers(show):
    steps = {"/a/Abs": "x", "/a/Neg": "/a/Abs", "/c/one": "/a/Neg", "/b/two": "/a/Neg", "/b/three": "/a/Neg"}
    page = show(model_of([make_node("Neg", [source], [name], name) for name, source in steps.items()]))
    box(page, "a").click()
    page.locator(".port", has_text="/a/Neg").click()
    assert page.locator("#panel .link").all_inner_texts() == ["Neg /c/one", "Neg /b/two", "Neg /b/three"]
    page.locator("#panel .link").last.click()
    assert (trail(page), selection(page)) == (["b"], "/b/three")


def perturbed(count):
    """The later the layer, the further off its weight."""
    model = layered(count)
    for at, tensor in enumerate(model.graph.initializer):
        tensor.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(tensor) * (1.01 + at / 100), tensor.name)
        )
    return model


def test_stepping_through_changes_counts_shows_each_and_leaves_the_list_open(show):
    page = show(layered(12), diff=perturbed(12))
    notes = page.locator("#details .note b")
    page.get_by_role("button", name="4 more").first.click()
    assert notes.all_inner_texts() == [f"w{at}" for at in reversed(range(12))]
    notes.nth(9).click()
    for place, layer in ("10 of 12", 2), ("11 of 12", 1), ("12 of 12", 0), ("1 of 12", 11):
        assert (page.locator(".place").inner_text(), page.locator("#tour b").inner_text()) == (
            place,
            f"w{layer}",
        )
        assert selection(page) == f"/encoder/layer.{layer}/MatMul"
        assert page.locator(".box.selected").evaluate(IS_IN_SIGHT)
        page.keyboard.press("n")
    navigate(page, "history.back()")
    assert (trail(page), notes.count()) == ([], 12)


def test_a_module_lists_what_is_inside_it_and_ranks_its_parts(show):
    shapes = {"small": [8, 2], "large": [2, 16], "table": [100]}
    nodes = [
        make_node("MatMul", ["x", "small"], ["a"], "/m/cheap/MatMul"),
        make_node("MatMul", ["a", "large"], ["b"], "/m/dear/MatMul"),
        make_node("Mul", ["typo", "table"], ["c"], "/m/heavy/Mul"),
        make_node("Sum", ["b", "c", "other_typo"], ["y"], "/outside"),
    ]
    weights = [numpy_helper.from_array(np.ones(shape, np.float32), name) for name, shape in shapes.items()]
    page = show(model_of(nodes, weights))
    box(page, "m").click()

    def ranked(heading):
        return page.locator("section", has_text=heading).locator(".share > :first-child").all_inner_texts()

    assert ranked("Parts by MACs") == ["MatMul dear", "MatMul cheap"]
    assert ranked("Parts by parameters") == ["Mul heavy", "MatMul dear", "MatMul cheap"]
    (finding,) = page.locator("#details .note").all_inner_texts()
    assert '"typo"' in finding


def test_colour_by_error_and_by_time(show):
    changed = layered()
    changed.graph.initializer[1].CopyFrom(perturbed(3).graph.initializer[1])
    page = show(layered(), diff=changed, run=True, profile=True)

    def heats():
        return page.locator(".box.group").evaluate_all(
            "all => all.map((box) => +box.style.getPropertyValue('--heat'))"
        )

    def colour(title):
        return box(page, title).locator(".head").evaluate("head => getComputedStyle(head).backgroundColor")

    box(page, "encoder").click()
    assert heats()[0] == 0 < min(heats()[1:])
    page.get_by_role("button", name="added error", exact=True).click()
    assert heats() == pytest.approx([0, 1, 0], abs=0.1)
    assert colour("layer.0") != colour("layer.1")
    page.get_by_role("button", name="time", exact=True).click()
    assert max(heats()) == 1
    page.get_by_role("button", name="changes", exact=True).click()
    assert colour("layer.0") == colour("layer.1")
    page.locator("section", has_text="add the most error").locator(".share").first.click()
    assert selection(page) == "/encoder/layer.1/MatMul"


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


def test_a_real_model_is_tidy_in_a_narrow_window(show, minilm_int8):
    page = show(minilm_int8)
    page.set_viewport_size({"width": 800, "height": 700})
    for name in "encoder", "/encoder/layer.3", "layer.3 softmax", "layer.3 query MatMulInteger":
        find(page, name)
        assert page.locator(".line").count() > 5
        assert page.evaluate(WIRES_THROUGH_BOXES) == 0
        assert page.evaluate(BROKEN_WORDS) == []
