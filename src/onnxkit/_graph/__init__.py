"""The one way to read a graph. The messages are the only graph; a `Scope` and a `Node` are views of them."""

from onnxkit._graph.bodies import (
    Body,
    all_bodies,
    attribute_graphs,
    count_operators,
    describe_body,
    nodes_with_subgraphs,
    subgraphs,
    top_bodies,
)
from onnxkit._graph.constants import CONSTANT_LITERALS, Stored, constant_value, initializers, values_of
from onnxkit._graph.dataflow import Dataflow, first_same_call
from onnxkit._graph.imports import (
    FunctionKey,
    callee_key,
    canonical_domain,
    function_key,
    local_functions,
    opset_versions,
)
from onnxkit._graph.modules import (
    TORCH_SCOPES,
    ModulePath,
    lineage,
    module_name,
    module_tree,
    modules_by_scope,
    node_modules,
    node_words,
    select_groups,
    select_names,
    select_nodes,
)
from onnxkit._graph.names import (
    FreshNames,
    annotated_names,
    bound_names,
    captured_names,
    defined_names,
    describe_node,
    free_names,
    initializer_names,
    input_names,
    node_names,
    output_names,
    training_reads,
    value_names,
)
from onnxkit._graph.node import Node, Unresolved, attribute_value, bind_attributes
from onnxkit._graph.order import CycleError, Edges, describe_cycle, knots, shortest_cycle, stable_order
from onnxkit._graph.scope import Place, Scope, scopes, top_scopes
