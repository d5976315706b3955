"""Small models to draw, and a reader of the data in their pages."""

import json
import re
from itertools import combinations, pairwise

import numpy as np

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper, parser

HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>\n'

CONTROL_FLOW = """
flow (float[batch, 4] x, bool wanted, int64 trips) => (float[batch, 4] y) {
  [choose] chosen = If (wanted) <
    then_branch = yes () => (float[batch, 4] a) { [in_then] a = Relu (x) },
    else_branch = no () => (float[batch, 4] b) { [in_else] b = Neg (x) }>
  [repeat] looped = Loop (trips, wanted, chosen) <
    body = step (int64 i, bool go, float[batch, 4] s) => (bool again, float[batch, 4] t) {
      again = Identity (go)
      [in_loop] t = Add (s, x)
    }>
  [first_call] once = local.Twice (looped)
  [second_call] y = local.Twice (once)
}
<domain: "local", opset_import: ["" : 21]>
Twice (v) => (w) { [in_function] w = Add (v, v) }
"""

BROKEN = """
broken (float[2, 3] x) => (float[2, 3] y, float[2] never) {
  ["/a/first"] p = Add (x, q)
  ["/a/second"] q = Relu (p)
  [own_input] r = Add (r, x)
  [typo] s = Mul (x, hiden)
  [again] s = Neg (x)
  [endless] t = local.Endless (s)
  [last] y = Sum (t, q, r)
}
<domain: "local", opset_import: ["local" : 1]>
Endless (v) => (w) { [deeper] w = local.Endless (v) }
<domain: "local", opset_import: ["" : 21]>
Uncalled (v) => (w) { [idle] w = Relu (v) }
"""


def parsed(text):
    return parser.parse_model(HEADER + text)


def model_of(nodes, weights=(), inputs=("x",)):
    """The output is that of the last node."""
    names = (*inputs, nodes[-1].output[0])
    *ins, out = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 8]) for name in names)
    graph = helper.make_graph(nodes, "net", ins, [out], list(weights))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def layered(count=3):
    """Layers under `/encoder`, each a MatMul, an Add of the shared `mask`, and a Relu."""
    nodes, weights, last = [], [], "x"
    for layer in range(count):
        scope = f"/encoder/layer.{layer}"
        values = np.linspace(-1, 3, 64, dtype=np.float32).reshape(8, 8)
        weights.append(numpy_helper.from_array(values, f"w{layer}"))
        for op_type, others in ("MatMul", [f"w{layer}"]), ("Add", ["mask"]), ("Relu", []):
            name = f"{scope}/{op_type}"
            nodes.append(helper.make_node(op_type, [last, *others], [f"{name}_out"], name))
            last = f"{name}_out"
    nodes.append(helper.make_node("Softmax", [last], ["y"], "head", axis=-1))
    return model_of(nodes, weights, ("x", "mask"))


class Drawn:
    """The data of a model's page."""

    def __init__(self, model, **options):
        self.html = onnxkit.view(model, **options).html
        self.data = json.loads(re.search('type="application/json">(.*?)</script>', self.html)[1])
        self.items = self.data["items"]
        for item in self.items:
            for signal in (self.data["signals"][index] for index in item.get("out", ())):
                if "suffix" in signal:
                    signal["name"] = item["name"] + self.data["texts"][signal["suffix"]]

    def find(self, name):
        return next(id for id, item in enumerate(self.items) if item.get("name") == name)

    def face(self, id):
        style, title, caption, rows = self.data["faces"][self.items[id]["face"]]
        return {"style": style, "title": title, "caption": caption, "rows": dict(rows)}

    def sections(self, id):
        return {heading: dict(rows) for heading, rows in self.data["details"][self.items[id]["more"]][2]}

    def signal(self, name):
        return next(signal for signal in self.data["signals"] if signal["name"] == name)

    def titles(self, holder=0):
        boxes = (id for id, item in enumerate(self.items) if item["up"] == holder and "inlined" not in item)
        return [self.face(id)["title"] for id in boxes]

    def ports(self, holder=0):
        return [tuple(self.data["faces"][face][:2]) for face, _ in self.data["views"][str(holder)]["ports"]]

    def largest_view(self):
        return max(len(layout["boxes"]) for layout in self.data["layouts"])

    def check_geometry(self):
        for layout in self.data["layouts"]:
            check_layout(layout)


def check_layout(layout):
    """Nothing overlaps, and each wire joins its two boxes and meets no other."""
    boxes = layout["boxes"]
    for a, b in combinations(boxes + [label for label in layout["labels"] if label[2]], 2):
        assert not _overlap(a, b)
    for source, target, *numbers in layout["wires"]:
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
        for (x, y), box, side in (points[0], boxes[source], 1), (points[-1], boxes[target], 0):
            assert box[0] < x < box[0] + box[2]
            assert y == box[1] + side * box[3]
        # A curve stays within the rectangle of its ends.
        for (x1, y1), (x2, y2) in pairwise(points):
            assert y1 <= y2
            assert not any(_overlap((min(x1, x2), y1, abs(x2 - x1), y2 - y1), box) for box in boxes)


def _overlap(a, b):
    return a[0] < b[0] + b[2] and b[0] < a[0] + a[2] and a[1] < b[1] + b[3] and b[1] < a[1] + a[3]
