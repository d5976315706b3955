"""The ONNX text syntax: `agraph (float[N] x) => (float[N] y) { y = Relu(x) }`."""

from onnxkit._formats.syntax.gaps import clear_annotations
from onnxkit._formats.syntax.parsing import from_text, parse
from onnxkit._formats.syntax.printing import to_text
