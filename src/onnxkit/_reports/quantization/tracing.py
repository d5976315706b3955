"""Finds the quantized tensors of a scope from its annotations and its nodes, never from names."""

from collections.abc import Iterable, Iterator

from onnxkit._graph import Dataflow, input_names, output_names
from onnxkit._proto import FunctionProto, TensorProto
from onnxkit._reports.nodes import TypedNode
from onnxkit._reports.quantization.links import Link, has_many, is_quantized_operator, links_of
from onnxkit._reports.quantization.rescaling import Rescaling
from onnxkit._shapes import TypedScope
from onnxkit._wire import rows

SCALE_KEY = "SCALE_TENSOR"
ZERO_POINT_KEY = "ZERO_POINT_TENSOR"

_PLAIN_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)

# Operators whose results are elements of their first input, which so keep their quantization.
_MOVING = frozenset(
    [
        "DepthToSpace",
        "Expand",
        "Flatten",
        "Gather",
        "GatherElements",
        "GatherND",
        "Identity",
        "MaxPool",
        "NhwcMaxPool",
        "Pad",
        "Reshape",
        "Resize",
        "Slice",
        "SpaceToDepth",
        "Split",
        "Squeeze",
        "Tile",
        "Transpose",
        "Unsqueeze",
    ]
)


def trace(top: TypedScope) -> dict[TypedScope, dict[str, Link]]:
    """The quantized tensors of every scope by name, each under the scope that defines it if it can be."""
    found: dict[TypedScope, dict[str, Link]] = {}

    def visit(scope: TypedScope) -> dict[str, Link]:
        if scope not in found:
            found[scope] = {}
            tracer = _Tracer(scope)
            for graphs in scope.children.values():
                for graph in graphs.values():
                    tracer.add_all(_take_outer(graph, visit(graph)))
            for index, function in scope.calls.items():
                tracer.add_all(_as_caller_sees(tracer.node(index), function, visit(function)))
            found[scope] = tracer.finish()
        return found[scope]

    visit(top)
    return found


def _take_outer(graph: TypedScope, links: dict[str, Link]) -> list[Link]:
    """Remove and give those of a subgraph's links that name only outer values."""
    return [
        links.pop(link.name) for link in list(links.values()) if graph.values.keys().isdisjoint(link.names)
    ]


def _as_caller_sees(call: TypedNode, function: TypedScope, links: dict[str, Link]) -> Iterator[Link]:
    formal = [*input_names(function.body), *output_names(function.body)]
    inputs = [call.input_name(position) for position in range(len(function.body.input))]
    actual = {"": "", **dict(zip(formal, [*inputs, *call.proto.output], strict=False))}
    for link in links.values():
        if actual.get(link.name) and actual.keys() >= set(link.names):
            name, scale, zero_point, second_scale = (actual[name] for name in link.names)
            yield link._replace(name=name, scale=scale, zero_point=zero_point, second_scale=second_scale)


class _Tracer:
    def __init__(self, scope: TypedScope) -> None:
        self._scope = scope
        self._links: dict[str, Link] = {}
        self._operators = list(rows(scope.body.node, "op_type", "domain"))

    def node(self, index: int) -> TypedNode:
        return TypedNode(self._scope, self._scope.body.node[index])

    def add_all(self, links: Iterable[Link]) -> None:
        """The first word on a tensor stands, unless it lacks the scale."""
        for link in links:
            earlier = self._links.get(link.name)
            if earlier is None or (link.scale and not earlier.scale):
                self._links[link.name] = link

    def finish(self) -> dict[str, Link]:
        stated = {
            index: links_of(self.node(index))
            for index, operator in enumerate(self._operators)
            if is_quantized_operator(*operator)
        }
        for links in stated.values():
            self.add_all(links)
        self._apply_annotations()
        if self._links:
            flow = Dataflow(self._scope.body)
            op_types = [op_type for op_type, _ in self._operators]
            moves = [index for index, op_type in enumerate(op_types) if op_type in _MOVING]
            self._spread(flow, moves)
            rescaling = Rescaling(self._scope, flow, op_types)
            for index, links in stated.items():
                if "Integer" in op_types[index] and not any(link.scale for link in links):
                    self.add_all(rescaling.complete(index, links, self._links))
            self._spread(flow, moves)
        return self._links

    def _apply_annotations(self) -> None:
        """An annotation overrules the nodes, which still give what it leaves out."""
        body = self._scope.body
        for annotation in () if isinstance(body, FunctionProto) else body.quantization_annotation:
            name = annotation.tensor_name
            names = dict(rows(annotation.quant_parameter_tensor_names, "key", "value"))
            link = self._links.get(name) or Link(name, "", "", "")
            if SCALE_KEY in names:
                link = link._replace(scale=names[SCALE_KEY], second_scale="")
            zero_point = names.get(ZERO_POINT_KEY, link.zero_point)
            if name and (SCALE_KEY in names or ZERO_POINT_KEY in names):
                self._links[name] = link._replace(zero_point=zero_point, source="annotation")

    def _spread(self, flow: Dataflow, moves: list[int]) -> None:
        """Carry what is known through the nodes that only move elements: downwards, then upwards."""
        for index in moves:
            for output in self._moved_outputs(flow, index):
                self._carry(index, flow.reads[index][0], output, forwards=True)
        for index in reversed(moves):
            for output in self._moved_outputs(flow, index):
                self._carry(index, output, flow.reads[index][0], forwards=False)

    def _moved_outputs(self, flow: Dataflow, index: int) -> tuple[str, ...]:
        if not flow.reads[index]:
            return ()
        return flow.outputs[index] if self._operators[index][0] == "Split" else flow.outputs[index][:1]

    def _carry(self, index: int, source: str, target: str, *, forwards: bool) -> None:
        link = self._links.get(source)
        if link is None or not target or link.packed_type or self._is_yet_to_be_quantized(link):
            return
        if has_many(self._scope, link.scale) or has_many(self._scope, link.zero_point):
            axis = None if link.block_size else _moved_axis(self.node(index), link.axis, forwards)
            if axis is None:
                return
            link = link._replace(axis=axis)
        self.add_all([link._replace(name=target)])

    def _is_yet_to_be_quantized(self, link: Link) -> bool:
        return link.source == "annotation" and self._scope[link.name].dtype in _PLAIN_FLOATS


def _moved_axis(node: TypedNode, axis: int | None, forwards: bool) -> int | None:
    """Where an axis is on the other side of a node, if it is still whole there."""
    before, after = node.input(0).dims, node.output().dims
    if axis is None or not before or not after:
        return None
    # For each axis of the output, that of the input.
    origins: list[int | None] = []
    match node.proto.op_type:
        case "Identity":
            origins += range(len(before))
        case "Transpose":
            origins += node.attribute("perm", []) or reversed(range(len(before)))
        case "Gather":
            gathered = node.attribute("axis", 0) % len(before)
            indices = [None] * (len(after) - len(before) + 1)
            origins += [*range(gathered), *indices, *range(gathered + 1, len(before))]
    if forwards:
        return origins.index(axis % len(before)) if axis % len(before) in origins else None
    return origins[axis % len(after)] if len(origins) == len(after) else None
