import numpy as np
from common import run

# isort: split
import onnx
import onnx_graphsurgeon as gs

graph = gs.import_onnx(onnx.load("model.onnx"))
doubled = gs.Variable("doubled", np.float32, ["batch", 10])
graph.nodes.append(
    gs.Node("Mul", inputs=[graph.outputs[0], gs.Constant("two", np.float32([2]))], outputs=[doubled])
)
graph.outputs = [doubled]
model = gs.export_onnx(graph.fold_constants().cleanup().toposort())
onnx.checker.check_model(model, full_check=True)
np.testing.assert_allclose(run(model)[0], 2 * run("model.onnx")[0], rtol=1e-5)
