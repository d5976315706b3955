"""What `compose` and `utils` need beyond the edits: a strict cut and join, prefixes, and a new axis."""

import copy
from collections.abc import Container, Sequence
from typing import NamedTuple

from onnxkit._builders import make_node, make_tensor
from onnxkit._editing.cut import cut
from onnxkit._editing.merge import join, retract_claims, sources_of_inputs
from onnxkit._editing.refusals import distinct, not_among, require_main_values
from onnxkit._graph import (
    Dataflow,
    FreshNames,
    defined_names,
    initializer_names,
    input_names,
    opset_versions,
    output_names,
    value_names,
)
from onnxkit._proto import GraphProto, ModelProto, NodeProto, TensorProto, TensorShapeProto
from onnxkit._rewriting import nested_names, require_text, substitute
from onnxkit._wire import find_all, rows
from onnxkit._wording import listed, printable, quoted
from onnxkit.errors import EditError

_AXES_ARE_INPUTS_FROM = 13


class ValueKinds(NamedTuple):
    """Which values get a prefix."""

    edges: bool | None
    inputs: bool | None
    outputs: bool | None
    initializers: bool | None
    value_infos: bool | None


def cut_exactly(model: ModelProto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """`cut` without patterns, which keeps the imports and refuses a forgotten input. The model is used up."""
    require_main_values(model, [*distinct(inputs), *distinct(outputs)])
    imports = copy.copy(model.opset_import)
    cut(model, inputs=inputs, outputs=outputs)
    model.opset_import[:] = imports
    covered = {*distinct(inputs), *initializer_names(model.graph)}
    if inputs and (forgotten := [name for name in input_names(model.graph) if name not in covered]):
        raise EditError(f"The outputs also depend on {listed(forgotten)}, which the inputs leave out.")


def join_exactly(
    first: ModelProto,
    second: ModelProto,
    pairs: Sequence[tuple[str, str]],
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
) -> ModelProto:
    """Join two models that need no settling, and keep some of the inputs and outputs. Both are used up."""
    _refuse_differences(first, second)
    offered = {entry.name: copy.copy(entry) for entry in first.graph.output}
    for output, _ in pairs:
        if output not in offered:
            raise not_among("The first model", "output", output, offered)
    sources = sources_of_inputs(first, second, pairs)
    for kind, names in shared_names(first.graph, second.graph, sources):
        if clashes := [name for name in names if name not in sources]:
            raise EditError(f"Both graphs have the {kind} names {listed(clashes)}. Give one a prefix.")
    if sources:
        retract_claims(first, sources.values())
    merged = join(first, second, sources)
    if inputs or outputs:
        graph = merged.graph
        kept = outputs or output_names(graph)
        graph.output.extend(offered[name] for name in dict.fromkeys(sources.values()))
        cut_exactly(merged, inputs or input_names(graph), kept)
    return merged


def _refuse_differences(first: ModelProto, second: ModelProto) -> None:
    cure = "`editing.merge` would settle that."
    if first.ir_version != second.ir_version:
        raise EditError(f"The models have the IR versions {first.ir_version} and {second.ir_version}. {cure}")
    versions = opset_versions(first)
    for domain, version in opset_versions(second).items():
        if versions.get(domain, version) != version:
            name = quoted(domain or "ai.onnx")
            raise EditError(f"The models have the opsets {versions[domain]} and {version} of {name}. {cure}")
    metadata = {entry.key: entry.value for entry in first.metadata_props}
    for entry in second.metadata_props:
        if metadata.get(entry.key, entry.value) != entry.value:
            raise EditError(f"The models disagree on the metadata {quoted(entry.key)}. {cure}")


def prefixed_names(graph: GraphProto, prefix: str, chosen: ValueKinds) -> dict[str, str]:
    """The renames that put a prefix before the chosen kinds of value. Those of subgraphs count as edges."""
    require_text(prefix)
    interface = {*input_names(graph), *output_names(graph)}
    kinds = [
        (
            chosen.edges,
            (Dataflow(graph).producer.keys() | nested_names(graph) - defined_names(graph)) - interface,
        ),
        (chosen.inputs, set(input_names(graph))),
        (chosen.outputs, set(output_names(graph))),
        (chosen.initializers, set(initializer_names(graph))),
        (chosen.value_infos, {name for (name,) in rows(graph.value_info, "name")} - interface),
    ]
    renames = {name: prefixed(prefix, name) for wanted, names in kinds if wanted for name in names if name}
    if clashes := (value_names(graph) - renames.keys()).intersection(renames.values()):
        raise EditError(
            f"The prefix {quoted(prefix)} would give two values the name {listed(sorted(clashes))}."
        )
    return renames


def prefix_labels(graph: GraphProto, prefix: str, *, nodes: bool, indices: bool) -> None:
    """Prefix the names that no edge refers to: of nodes, and of the indices of sparse initializers."""
    for body in find_all(graph, GraphProto):
        labelled: list[NodeProto | TensorProto] = [*body.node] if nodes else []
        labelled += [sparse.indices for sparse in body.sparse_initializer if indices]
        for item in labelled:
            if item.name:
                item.name = prefixed(prefix, item.name)


def prefixed(prefix: str, name: str) -> str:
    return prefix + (name if isinstance(name, str) else printable(name))


def shared_names(
    first: GraphProto, second: GraphProto, connected: Container[str]
) -> list[tuple[str, list[str]]]:
    """The names of each kind that both graphs have, apart from the edges of connected inputs."""
    ours, theirs = _names_by_kind(first), _names_by_kind(second)
    theirs["edge"] = [name for name in theirs["edge"] if name not in connected]
    shared = {kind: list(filter(set(theirs[kind]).__contains__, dict.fromkeys(ours[kind]))) for kind in ours}
    return [(kind, names) for kind, names in shared.items() if names]


def _names_by_kind(graph: GraphProto) -> dict[str, list[str]]:
    edges = [name for inputs, outputs in rows(graph.node, "input", "output") for name in inputs + outputs]
    sparse = [tensor.name for item in graph.sparse_initializer for tensor in (item.values, item.indices)]
    return {
        "edge": [name for name in input_names(graph) + edges + output_names(graph) if name],
        "value_info": [name for (name,) in rows(graph.value_info, "name")],
        "initializer": [name for (name,) in rows(graph.initializer, "name")],
        "sparse_initializer": [name for name in sparse if name],
    }


def unsqueeze_outputs(graph: GraphProto, axis: int, opset: int) -> None:
    """Give each output one more axis, of size 1."""
    _require_room(graph, axis)
    names = output_names(graph)
    fresh = FreshNames(value_names(graph))
    inner = {name: fresh.make(f"{name}_without_axis") for name in dict.fromkeys(names)}
    substitute(graph, inner)
    if opset >= _AXES_ARE_INPUTS_FROM:
        axes = make_tensor(fresh.make(f"{printable(graph.name)}_new_axis"), TensorProto.INT64, [1], [axis])
        graph.node.append(make_node("Constant", [], [axes.name], value=axes))
        graph.node.extend(make_node("Unsqueeze", [old, axes.name], [name]) for name, old in inner.items())
    else:
        graph.node.extend(make_node("Unsqueeze", [old], [name], axes=[axis]) for name, old in inner.items())
    for entry, name in zip(graph.output, names, strict=True):
        entry.name = name
        tensor = entry.type.tensor_type
        if tensor.HasField("shape"):
            tensor.shape.dim.insert(
                axis % (len(tensor.shape.dim) + 1), TensorShapeProto.Dimension(dim_value=1)
            )


def _require_room(graph: GraphProto, axis: int) -> None:
    inputs = set(input_names(graph))
    for entry in graph.output:
        require_text(entry.name)
        tensor, name = entry.type.tensor_type, quoted(entry.name)
        rank = len(tensor.shape.dim)
        if entry.name in inputs:
            raise EditError(f"The output {name} is also an input, so it cannot get another shape.")
        if entry.type.WhichOneof("value") not in (None, "tensor_type"):
            raise EditError(f"The output {name} is not a tensor, so it cannot get another axis.")
        if tensor.HasField("shape") and not -rank - 1 <= axis <= rank:
            raise EditError(
                f"The output {name} has rank {rank}, so a new axis must be from {-rank - 1} to {rank}."
            )
