"""`onnx.compose`: joining graphs and models. Unlike `editing.merge`, it refuses what clashes."""

import copy
from collections.abc import Sequence

from onnxkit._editing import as_onnx
from onnxkit._editing.merge import rename_functions as _rename_functions
from onnxkit._graph import all_bodies, local_functions, opset_versions
from onnxkit._operators import LATEST_OPSETS
from onnxkit._proto import IR_VERSION, GraphProto, ModelProto, require_message
from onnxkit._rewriting import substitute_everywhere, substitute_locally

__all__ = [
    "add_prefix",
    "add_prefix_graph",
    "check_overlapping_names",
    "expand_out_dim",
    "expand_out_dim_graph",
    "merge_graphs",
    "merge_models",
]


def check_overlapping_names(
    g1: GraphProto, g2: GraphProto, io_map: Sequence[tuple[str, str]] | None = None
) -> list[tuple[str, list[str]]]:
    """The names that both graphs have, by kind: `edge`, `value_info`, `initializer`, `sparse_initializer`."""
    require_message(g1, GraphProto)
    require_message(g2, GraphProto)
    return as_onnx.shared_names(g1, g2, {name for _, name in io_map or ()})


def merge_graphs(
    g1: GraphProto,
    g2: GraphProto,
    io_map: Sequence[tuple[str, str]],
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    prefix1: str | None = None,
    prefix2: str | None = None,
    name: str | None = None,
    doc_string: str | None = None,
) -> GraphProto:
    """`merge_models`, for two graphs."""
    require_message(g1, GraphProto)
    require_message(g2, GraphProto)
    m1, m2 = (ModelProto(ir_version=IR_VERSION, graph=graph) for graph in (g1, g2))
    return merge_models(m1, m2, io_map, inputs, outputs, prefix1, prefix2, name, doc_string).graph


def merge_models(
    m1: ModelProto,
    m2: ModelProto,
    io_map: Sequence[tuple[str, str]],
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    prefix1: str | None = None,
    prefix2: str | None = None,
    name: str | None = None,
    doc_string: str | None = None,
    producer_name: str | None = "onnx.compose.merge_models",
    producer_version: str | None = "1.0",
    domain: str | None = "",
    model_version: int | None = 1,
) -> ModelProto:
    """A new model in which outputs of `m1` feed inputs of `m2`. Their versions must agree.

    Args:
        m1: The model that runs first.
        m2: The model that it feeds.
        io_map: Pairs of an output of `m1` and an input of `m2`, without the prefixes.
        inputs: The inputs to keep, with the prefixes. By default, all that are not connected.
        outputs: The outputs to keep, likewise.
        prefix1: Put before the names of `m1`, so that the two have none in common.
        prefix2: Put before the names of `m2`.
        name: The name of the graph. By default, both names.
        doc_string: The documentation of the graph. By default, that of both.
        producer_name: A field of the new model, as are the arguments after it.
    """
    require_message(m1, ModelProto)
    require_message(m2, ModelProto)
    first, second = (add_prefix(m, p) if p else copy.copy(m) for m, p in ((m1, prefix1), (m2, prefix2)))
    pairs = [((prefix1 or "") + output, (prefix2 or "") + target) for output, target in io_map]
    merged = as_onnx.join_exactly(first, second, pairs, inputs, outputs)
    graph_fields = GraphProto(name=name, doc_string=doc_string)
    merged.graph.MergeFrom(graph_fields)
    for field in ("producer_name", "producer_version", "domain", "model_version"):
        merged.ClearField(field)
    merged.MergeFrom(
        ModelProto(
            producer_name=producer_name,
            producer_version=producer_version,
            domain=domain,
            model_version=model_version,
        )
    )
    return merged


def add_prefix_graph(
    graph: GraphProto,
    prefix: str,
    rename_nodes: bool | None = True,
    rename_edges: bool | None = True,
    rename_inputs: bool | None = True,
    rename_outputs: bool | None = True,
    rename_initializers: bool | None = True,
    rename_value_infos: bool | None = True,
    inplace: bool | None = False,
    name_map: dict[str, str] | None = None,
) -> GraphProto:
    """Put a prefix before the chosen kinds of name, in subgraphs too.

    `name_map` holds further renames, such as those of an enclosing graph, and receives these.
    """
    require_message(graph, GraphProto)
    chosen = as_onnx.ValueKinds(
        rename_edges, rename_inputs, rename_outputs, rename_initializers, rename_value_infos
    )
    renames = {} if name_map is None else name_map
    renames |= as_onnx.prefixed_names(graph, prefix, chosen)
    result = graph if inplace else copy.copy(graph)
    for body in all_bodies(result):
        substitute_locally(body, renames)
    as_onnx.prefix_labels(result, prefix, nodes=bool(rename_nodes), indices=bool(rename_initializers))
    return result


def add_prefix(
    model: ModelProto,
    prefix: str,
    rename_nodes: bool | None = True,
    rename_edges: bool | None = True,
    rename_inputs: bool | None = True,
    rename_outputs: bool | None = True,
    rename_initializers: bool | None = True,
    rename_value_infos: bool | None = True,
    rename_functions: bool | None = True,
    inplace: bool | None = False,
) -> ModelProto:
    """`add_prefix_graph` for a model, whose local functions and training information follow."""
    require_message(model, ModelProto)
    chosen = as_onnx.ValueKinds(
        rename_edges, rename_inputs, rename_outputs, rename_initializers, rename_value_infos
    )
    renames = as_onnx.prefixed_names(model.graph, prefix, chosen)
    result = model if inplace else copy.copy(model)
    substitute_everywhere(result, renames)
    as_onnx.prefix_labels(result.graph, prefix, nodes=bool(rename_nodes), indices=bool(rename_initializers))
    if rename_functions:
        _rename_functions(result, {key: as_onnx.prefixed(prefix, key[1]) for key in local_functions(result)})
    return result


def expand_out_dim_graph(graph: GraphProto, dim_idx: int, inplace: bool | None = False) -> GraphProto:
    """Give each output a new axis of size 1, with nodes of opset 13 or later. -1 puts it last."""
    require_message(graph, GraphProto)
    result = graph if inplace else copy.copy(graph)
    as_onnx.unsqueeze_outputs(result, dim_idx, LATEST_OPSETS[""])
    return result


def expand_out_dim(model: ModelProto, dim_idx: int, inplace: bool | None = False) -> ModelProto:
    """Give each output a new axis of size 1, with nodes of the model's opset. -1 puts it last."""
    require_message(model, ModelProto)
    result = model if inplace else copy.copy(model)
    as_onnx.unsqueeze_outputs(result.graph, dim_idx, opset_versions(model).get("", LATEST_OPSETS[""]))
    return result
