import onnx
import pytest

import onnxkit

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_graphs_print_as_in_onnx(operator_cases):
    for case in operator_cases[::3]:
        expected = onnx.helper.printable_graph(onnx.ModelProto.FromString(case.model).graph, "> ")
        graph = onnxkit.ModelProto.FromString(case.model).graph
        assert onnxkit.helper.printable_graph(graph, "> ") == expected, case.name


@pytest.mark.parametrize("inputs", ["", "x", "w", "xw"])
def test_inputs_and_initializers_print_as_in_onnx(inputs):
    def text(h):
        values = [h.make_tensor_value_info(name, 1, [None, "n"]) for name in inputs]
        return h.printable_graph(
            h.make_graph([], "g", values, [], [h.make_tensor(n, 1, [], [1]) for n in "wb"])
        )

    assert text(onnxkit.helper) == text(onnx.helper)


def test_attributes_print_as_in_onnx():
    def texts(h):
        scalar = h.make_tensor("t", 7, [], [3])
        values = [1, 0.1, "it's", "é" * 70, b"\xff", scalar, h.make_tensor("t", 1, [1], [3])]
        values += [h.make_graph([], "g", [], []), h.make_sparse_tensor(scalar, scalar, [1])]
        values += [h.make_tensor_type_proto(1, [2])]
        attributes = [h.make_attribute("k", each) for value in values for each in (value, [value, value])]
        printed = [h.printable_attribute(each, subgraphs=True) for each in [*attributes, h.AttributeProto()]]
        return [(text, [graph.name for graph in graphs]) for text, graphs in printed]

    assert texts(onnxkit.helper) == texts(onnx.helper)


def test_printable_graph_points_to_the_printer():
    with pytest.warns(DeprecationWarning, match="to_text"):
        onnxkit.helper.printable_graph(onnxkit.GraphProto())
