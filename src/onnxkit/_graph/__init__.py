"""Traversal of the messages, which are the only graph: scopes, names, producers and consumers."""

from onnxkit._graph.dataflow import Dataflow
from onnxkit._graph.imports import (
    FunctionKey,
    callee_key,
    canonical_domain,
    function_key,
    local_functions,
    opset_versions,
)
from onnxkit._graph.names import (
    captured_names,
    defined_names,
    describe_node,
    free_names,
    initializer_names,
    input_names,
    output_names,
)
from onnxkit._graph.scopes import (
    Body,
    Scope,
    all_bodies,
    attribute_graphs,
    describe_body,
    nodes_with_subgraphs,
    scopes,
    subgraphs,
    top_bodies,
)
