from common import assert_classifies_alike

# isort: split
import onnx
from onnxconverter_common import float16

model = float16.convert_float_to_float16(onnx.load("model.onnx"), keep_io_types=True)
assert onnx.TensorProto.FLOAT16 in {tensor.data_type for tensor in model.graph.initializer}
assert_classifies_alike(model, 0.01)
