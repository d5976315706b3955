"""Which tensors are quantized, and with what scale and zero point."""

from onnxkit._reports.quantization.dequantizing import Dequantizer
from onnxkit._reports.quantization.links import Link
from onnxkit._reports.quantization.report import (
    Quantization,
    QuantizedTensor,
    annotate_quantization,
    describe_link,
    layout_of,
    quantization,
    quantized_scopes,
)
from onnxkit._reports.quantization.tracing import trace
