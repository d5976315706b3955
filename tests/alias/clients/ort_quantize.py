from common import IMAGE, assert_classifies_alike, operators

# isort: split
from onnxruntime import quantization


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"image": IMAGE}])

    def get_next(self):
        return next(self.batches, None)


quantization.quantize_dynamic("model.onnx", "dynamic.onnx", weight_type=quantization.QuantType.QUInt8)
assert "ConvInteger" in operators("dynamic.onnx")
assert_classifies_alike("dynamic.onnx", 0.05)

quantization.quant_pre_process("model.onnx", "prepared.onnx")
quantization.quantize_static("prepared.onnx", "static.onnx", Calibration(), per_channel=True)
assert "DequantizeLinear" in operators("static.onnx")
assert_classifies_alike("static.onnx", 0.05)

quantization.quantize_static(
    "model.onnx",
    "qlinear.onnx",
    Calibration(),
    quantization.QuantFormat.QOperator,
    use_external_data_format=True,
)
assert "QLinearConv" in operators("qlinear.onnx")
assert_classifies_alike("qlinear.onnx", 0.05)
