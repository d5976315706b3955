"""Build messages from the ONNX text syntax.

Each function raises `ParseError`, with the line, the column and what was expected there.
"""

from onnxkit._formats.syntax import parse as _parse
from onnxkit._proto import FunctionProto, GraphProto, ModelProto, NodeProto
from onnxkit.errors import ParseError

__all__ = ["ParseError", "parse_function", "parse_graph", "parse_model", "parse_node"]


def parse_model(model_text: str) -> ModelProto:
    """Parse a header such as `<ir_version: 10, opset_import: ["" : 21]>`, a graph and any functions."""
    return _parse(model_text, ModelProto)


def parse_graph(graph_text: str) -> GraphProto:
    """Parse a graph such as `main (float[N] x) => (float[N] y) { y = Relu(x) }`."""
    return _parse(graph_text, GraphProto)


def parse_function(function_text: str) -> FunctionProto:
    """Parse a function such as `<domain: "local"> Twice (x) => (y) { y = Add(x, x) }`."""
    return _parse(function_text, FunctionProto)


def parse_node(node_text: str) -> NodeProto:
    """Parse a node such as `y = Softmax <axis = 1> (x)`."""
    return _parse(node_text, NodeProto)
