import sys

import numpy as np
from common import operators, run

# isort: split
import onnx
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from onnxruntime.transformers import optimizer

minilm = sys.argv[1]
ids = np.array([[101, 7592, 2088, 102]])
feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
expected = run(minilm, feeds)[0]

inferred = SymbolicShapeInference.infer_shapes(onnx.load(minilm), auto_merge=True)
shapes = [
    [dim.dim_param or dim.dim_value for dim in v.type.tensor_type.shape.dim]
    for v in inferred.graph.value_info
]
assert ["batch_size", "sequence_length", 1536] in shapes
np.testing.assert_allclose(run(inferred, feeds)[0], expected, atol=1e-5)

# At any other level it imports torch.
fused = optimizer.optimize_model(minilm, "bert", num_heads=12, hidden_size=384, opt_level=0)
fused.save_model_to_file("fused.onnx")
assert operators("fused.onnx").count("Attention") == 6
np.testing.assert_allclose(run("fused.onnx", feeds)[0], expected, atol=1e-3)
