"""Putting one name in the place of another, wherever a model can mention a value. Nothing is checked."""

from collections.abc import Callable, Container, Mapping
from typing import Any, TypeAlias

from onnxkit._graph import Body, defined_names, nodes_with_subgraphs, subgraphs, value_names
from onnxkit._proto import FunctionProto, GraphProto, Message, ModelProto, NodeProto, TrainingInfoProto
from onnxkit._wire import Repeated, RepeatedMessages, find_all, rows
from onnxkit.errors import EditError

Renames: TypeAlias = Mapping[str, str]


def require_text(*texts: str) -> None:
    """Refuse what a string field cannot hold, before anything has been changed."""
    for text in texts:
        try:
            str.encode(text)
        except (TypeError, UnicodeEncodeError):
            raise EditError(f"Expected text that UTF-8 can hold, found {text!a}.") from None


def substitute(body: Body, renames: Renames) -> None:
    """Rename values, all at once, in a body and in those of its subgraphs that can see them."""
    if not renames:
        return
    substitute_locally(body, renames)
    for node in nodes_with_subgraphs(body).values():
        for graph in subgraphs(node):
            substitute(graph, _reaching(graph, renames))


def substitute_in_model(model: ModelProto, renames: Renames) -> None:
    """Rename values of the main graph, which the training algorithms continue."""
    substitute(model.graph, renames)
    for training in model.training_info:
        substitute(training.algorithm, renames)
        reaching = _reaching(training.initialization, renames)
        substitute(training.initialization, reaching)
        substitute_in_bindings(training, renames, reaching)


def substitute_everywhere(model: ModelProto, renames: Renames) -> None:
    """Rename in all graphs, whichever defines the name. The new names must be distinct and unused."""
    if not renames:
        return
    roots: list[Message] = [model.graph, *model.training_info]
    for graph in (graph for root in roots for graph in find_all(root, GraphProto)):
        substitute_locally(graph, renames)
    for training in model.training_info:
        substitute_in_bindings(training, renames, renames)


def substitute_in_bindings(training: TrainingInfoProto, main: Renames, initialization: Renames) -> None:
    _in_field(training.update_binding, "key", main)
    _in_field(training.update_binding, "value", main)
    _in_field(training.initialization_binding, "key", main)
    _in_field(training.initialization_binding, "value", initialization)


def substitute_locally(body: Body, renames: Renames) -> None:
    """Rename in the body's own fields, and not in its subgraphs."""
    old_names = renames.keys()
    nodes = body.node
    for index, (inputs, outputs) in enumerate(rows(nodes, "input", "output")):
        if not old_names.isdisjoint(inputs + outputs):
            substitute_in_node(nodes[index], renames)
    substitute_in_declarations(body, renames)


def substitute_in_declarations(body: Body, renames: Renames) -> None:
    """Rename in all of the body's own fields but its nodes."""
    _in_field(body.value_info, "name", renames)
    if isinstance(body, FunctionProto):
        _in_list(body.input, renames)
        _in_list(body.output, renames)
        return
    for named in (body.input, body.output, body.initializer):
        _in_field(named, "name", renames)
    for sparse in body.sparse_initializer:
        if sparse.values.name in renames:
            sparse.values.name = renames[sparse.values.name]
    _in_field(body.quantization_annotation, "tensor_name", renames)
    for annotation in body.quantization_annotation:
        _in_field(annotation.quant_parameter_tensor_names, "value", renames)


def substitute_in_node(node: NodeProto, renames: Renames) -> None:
    _in_list(node.input, renames)
    _in_list(node.output, renames)
    substitute_in_sharding(node, renames)


def substitute_in_sharding(node: NodeProto, renames: Renames) -> None:
    for configuration in node.device_configurations:
        _in_field(configuration.sharding_spec, "tensor_name", renames)


def rename_nested(body: Body, new_name: Callable[[str], str], only: Container[str] | None = None) -> None:
    """Rename what the subgraphs of a body define, so that it cannot hide a value from further out."""
    for graph in find_all(body, GraphProto):
        if graph is not body:
            names = sorted((name for name in defined_names(graph) if only is None or name in only), key=str)
            substitute(graph, {name: new for name in names if (new := new_name(name)) != name})


def nested_names(root: Message) -> set[str]:
    """What the graphs below `root` define."""
    graphs = (graph for graph in find_all(root, GraphProto) if graph is not root)
    return {name for graph in graphs for name in defined_names(graph)}


def _reaching(graph: GraphProto, renames: Renames) -> Renames:
    """The renames of outer values that a subgraph mentions and does not shadow."""
    # Going by the subgraph's names keeps many renames over many subgraphs linear.
    return {name: renames[name] for name in value_names(graph) - defined_names(graph) if name in renames}


def _in_list(names: Repeated[str], renames: Renames) -> None:
    for index, name in enumerate(names):
        if name in renames:
            names[index] = renames[name]


def _in_field(items: RepeatedMessages[Any], field: str, renames: Renames) -> None:
    for index, (name,) in enumerate(rows(items, field)):
        if name in renames:
            setattr(items[index], field, renames[name])
