"""Answers about a model: what it holds, what it costs and how it is quantized.

Each report takes a `ModelProto` or a path, and returns frozen dataclasses. A path is mapped, not read.
"""

from onnxkit._reports.cost import Cost, ModuleCost, Uncounted, cost
from onnxkit._reports.quantization import Quantization, QuantizedTensor, annotate_quantization, quantization
from onnxkit._reports.stored import Weight
from onnxkit._reports.summary import Port, Summary, summarize

__all__ = [
    "Cost",
    "ModuleCost",
    "Port",
    "Quantization",
    "QuantizedTensor",
    "Summary",
    "Uncounted",
    "Weight",
    "annotate_quantization",
    "cost",
    "quantization",
    "summarize",
]
