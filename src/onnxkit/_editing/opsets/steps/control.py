"""Steps of If and Scan."""

from onnxkit._editing.opsets.draft import Draft
from onnxkit._editing.opsets.steps.kinds import Step
from onnxkit._graph import output_names
from onnxkit._shapes import UNKNOWN, Value, differ, to_type_proto


def _results(node: Draft, attribute: str) -> list[Value]:
    """What is proved of the outputs of one of the node's graphs."""
    graph = node.scope.children.get(node.node.index, {}).get(attribute)
    return [node.job.facts.value(graph, name) for name in output_names(graph.body)] if graph else []


def _require_equal_branches(node: Draft) -> None:
    shapes = [[value.dims for value in _results(node, name)] for name in ("then_branch", "else_branch")]
    for one, other in zip(*shapes, strict=False):
        if one is not None and other is not None and (len(one) != len(other) or any(map(differ, one, other))):
            raise node.lacks("giving different shapes from its two branches")


IF_BRANCH_SHAPES = Step(down=_require_equal_branches)


def _wrap(node: Draft, inner: str, outer: str) -> None:
    """Pass the first axis of every input through one operator, and of every output through another."""
    node.set_inputs(*(node.before(inner, name, axes=[0]) for name in node.inputs))
    for index, name in enumerate(node.outputs):
        if name:
            node.after(outer, output=index, axes=[0])


def _scan_up(node: Draft) -> None:
    if node.input(0):
        raise node.lacks("sequence_lens")
    node.set_inputs(*node.inputs[1:])
    if not any((node.value(index).dims or ())[:1] == (1,) for index in range(len(node.inputs))):
        raise node.lacks("scanning a batch of more than one")
    if directions := node.pop("directions"):
        node.set("scan_input_directions", directions)
    _wrap(node, "Squeeze", "Unsqueeze")


def _scan_down(node: Draft) -> None:
    for name in ("scan_input_axes", "scan_output_axes", "scan_output_directions"):
        if not any(node.get(name) or ()):
            node.drop(name)
    if directions := node.pop("scan_input_directions"):
        node.set("directions", directions)
    _wrap(node, "Unsqueeze", "Squeeze")
    node.set_inputs("", *node.inputs)


SCAN_BATCH_AXIS = Step(_scan_up, _scan_down)


def _scan_axes_down(node: Draft) -> None:
    for name, values in (("scan_input_axes", node.inputs), ("scan_output_axes", node.outputs)):
        axes = node.get(name) or ()
        if min(axes, default=0) < 0:
            shapes = [node.type_of(value).dims for value in values[-len(axes) :]]
            ranks = [len(dims) for dims in shapes if dims]
            if len(ranks) != len(axes):
                raise node.lacks(f"a negative axis in {name}, on a value of unknown rank,")
            node.set(name, [axis % rank for axis, rank in zip(axes, ranks, strict=True)])


SCAN_NEGATIVE_AXES = Step(down=_scan_axes_down)


def _declare_body_outputs(node: Draft) -> None:
    """Runtimes need the ranks of these, and before opset 14 cannot infer them through a Reshape."""
    for index, value in enumerate(_results(node, "body") if node.target < 14 else ()):
        is_declared = node.attributes["body"].g.output[index].type.tensor_type.HasField("shape")
        if value.dtype and value.dims is not None and not is_declared:
            dims = tuple(dim if isinstance(dim, int) else UNKNOWN for dim in value.dims)
            node.edit().attributes["body"].g.output[index].type.CopyFrom(
                to_type_proto(Value(value.dtype, dims))
            )


SCAN_OUTPUT_RANKS = Step(down=_declare_body_outputs)
