from common import assert_classifies_alike, operators

# isort: split
import onnx
import onnxslim

model = onnx.load("model.onnx")
model.graph.node[0].input[0] = "same"
model.graph.node.insert(0, onnx.helper.make_node("Identity", ["image"], ["same"]))
onnxslim.slim(model, "slim.onnx")
assert "Identity" not in operators("slim.onnx")
assert_classifies_alike("slim.onnx")
