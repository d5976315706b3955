"""The ONNX text syntax: `agraph (float[N] x) => (float[N] y) { y = Relu(x) }`."""

from onnxkit._formats.syntax.gaps import clear_annotations
from onnxkit._formats.syntax.parse_graphs import from_text, parse
from onnxkit._formats.syntax.print_graphs import to_text
