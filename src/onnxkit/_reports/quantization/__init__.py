"""Which tensors are quantized, and with what scale and zero point.

`links` reads single nodes, `tracing` follows what they say through the graph, and `dequantizing` gives
the real values.
"""

from onnxkit._reports.quantization.dequantizing import Dequantizer
from onnxkit._reports.quantization.links import links_of
from onnxkit._reports.quantization.report import (
    FloatWeight,
    ModuleQuantization,
    Quantization,
    QuantizedTensor,
    Traced,
    annotate_quantization,
    quantization,
)
