from common import assert_classifies_alike

# isort: split
import onnx_ir as ir
from onnx_ir.passes import common as passes

model = ir.load("model.onnx")
ir.passes.Sequential(
    passes.InlinePass(),
    passes.ShapeInferencePass(),
    passes.CommonSubexpressionEliminationPass(),
    passes.DeduplicateInitializersPass(),
    passes.RemoveUnusedNodesPass(),
    passes.TopologicalSortPass(),
    passes.CheckerPass(full_check=True),
)(model)
assert all(value.shape is not None for node in model.graph for value in node.outputs)
ir.save(model, "passed.onnx", external_data="passed.data")
assert_classifies_alike("passed.onnx")
assert_classifies_alike(ir.to_proto(ir.load("model.onnx")))
