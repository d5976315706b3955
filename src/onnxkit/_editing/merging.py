"""Joining two models, the outputs of one to the inputs of the other."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from onnxkit._editing.clashes import settle_clashes
from onnxkit._editing.faults import refuse_new_faults
from onnxkit._editing.imports import set_import, used_domains
from onnxkit._editing.refusals import not_among, require_main_values
from onnxkit._editing.symbols import Symbols
from onnxkit._editing.versions import bring_to_opset
from onnxkit._graph import (
    FreshNames,
    function_key,
    initializer_names,
    input_names,
    local_functions,
    opset_versions,
    output_names,
    value_names,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import GraphProto, ModelProto, NodeProto, require_message
from onnxkit._rewriting import drop_named, keep_where, require_text, substitute_in_model
from onnxkit._shapes import UNKNOWN, Dim, Value, analyze, read_type, reconcile, symbol, symbols_of
from onnxkit._wire import find_all
from onnxkit._wording import listed, printable, quoted
from onnxkit.errors import ConvertError, EditError, InferenceError

Connections: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]


def merge(first: ModelProto, second: ModelProto, connections: Connections = ()) -> ModelProto:
    """A new model that runs `first`, then `second`. Both stay as they are, and share their weights with it.

    Its inputs and outputs are those that are not connected, and its IR version and opsets are the
    higher of the two. Names that clash get a number; a warning tells of any such input or output.

    Args:
        first: The model that runs first.
        second: The model that it feeds.
        connections: Pairs of a value of `first`, usually an output, and an input of `second`.
    """
    require_message(first, ModelProto)
    require_message(second, ModelProto)
    sources = sources_of_inputs(first, second, connections)
    bound = _match_types(first, second, sources)
    parts = copy.copy(first), copy.copy(second)
    _align_versions(*parts)
    _settle_symbols(*parts, bound)
    merged = join(*parts, sources)
    refuse_new_faults(analyze(merged), [first, second], "The second model cannot take what the first gives:")
    return merged


def sources_of_inputs(first: ModelProto, second: ModelProto, connections: Connections) -> dict[str, str]:
    """For each connected input of the second model, the value of the first that feeds it."""
    inputs = input_names(second.graph)
    sources: dict[str, str] = {}
    for source, name in connections.items() if isinstance(connections, Mapping) else connections:
        require_text(source, name)
        if name not in inputs:
            raise not_among("The second model", "input", name, inputs)
        if sources.setdefault(name, source) != source:
            raise EditError(
                f"The input {quoted(name)} is connected to both {listed([sources[name], source])}."
            )
    require_main_values(first, sources.values(), "The first model")
    return sources


def join(first: ModelProto, second: ModelProto, sources: Mapping[str, str]) -> ModelProto:
    """Add `second` to `first`, and return that. Both are used up, and their versions must agree."""
    sources = settle_clashes(first, second, _disconnect(second.graph, sources))
    head, tail = first.graph, second.graph
    substitute_in_model(second, sources)

    connected = set(sources.values())
    untyped = connected - {entry.name for entry in (*head.input, *head.value_info, *tail.output)}
    head.value_info.extend(entry for entry in head.output if entry.name in untyped)
    drop_named(head.output, connected)
    annotated = {annotation.tensor_name for annotation in head.quantization_annotation}
    keep_where(tail.quantization_annotation, lambda annotation: annotation.tensor_name not in annotated)
    _append_graph(head, tail)

    versions = opset_versions(first)
    for domain, version in opset_versions(second).items():
        if domain not in versions:
            set_import(first, domain, version)
    functions, configurations = local_functions(first), {entry.name for entry in first.configuration}
    first.functions.extend(
        function for function in second.functions if function_key(function) not in functions
    )
    first.configuration.extend(entry for entry in second.configuration if entry.name not in configurations)
    first.training_info.extend(second.training_info)
    _append_notes(first, second)
    return first


def _disconnect(graph: GraphProto, sources: Mapping[str, str]) -> dict[str, str]:
    """Remove the connected inputs. One that is also an output keeps that name, through an Identity."""
    for declarations in (graph.input, graph.initializer, graph.value_info):
        drop_named(declarations, sources)
    keep_where(graph.sparse_initializer, lambda sparse: sparse.values.name not in sources)
    remaining = dict(sources)
    if handed_on := sources.keys() & output_names(graph):
        fresh = FreshNames(value_names(graph))
        for name in sorted(handed_on):
            inner = fresh.make(name)
            graph.node.insert(0, NodeProto(op_type="Identity", input=[inner], output=[name]))
            remaining[inner] = remaining.pop(name)
    return remaining


def _append_graph(head: GraphProto, tail: GraphProto) -> None:
    for field in GraphProto._fields.values():
        if field.repeated and field.name != "metadata_props":
            getattr(head, field.name).extend(getattr(tail, field.name))
    if isinstance(head.name, str) and isinstance(tail.name, str):
        head.name = f"{head.name}_{tail.name}"
    _append_notes(head, tail)


def _append_notes(first: ModelProto | GraphProto, second: ModelProto | GraphProto) -> None:
    """Keep the documentation and metadata of both. A key that they disagree on is kept twice."""
    texts = list(dict.fromkeys(filter(None, [first.doc_string, second.doc_string])))
    if texts and all(isinstance(text, str) for text in texts):
        first.doc_string = "\n\n".join(texts)
    present = {entry.key: entry.value for entry in first.metadata_props}
    keys = FreshNames([*present, *(entry.key for entry in second.metadata_props)])
    for entry in second.metadata_props:
        if entry.key not in present:
            first.metadata_props.append(entry)
        elif present[entry.key] != entry.value:
            old, entry.key = entry.key, keys.make(entry.key)
            first.metadata_props.append(entry)
            warnings.warn(
                f"Both models have the metadata {quoted(old)}. The second's is now {quoted(entry.key)}.",
                stacklevel=2,
            )


def _match_types(first: ModelProto, second: ModelProto, sources: Mapping[str, str]) -> dict[str, Dim]:
    """Refuse connections of unlike types. Return what they make of the second model's symbols."""
    given = analyze(first).graph
    expected = {entry.name: read_type(entry.type) for entry in second.graph.input}
    bound: dict[str, Dim] = {}
    for name, source in sources.items():
        try:
            reconcile(given[source], expected[name], lambda found, _: found)
            _bind(expected[name], given[source], bound)
        except InferenceError:
            raise EditError(
                f"Cannot connect {quoted(source)}, which is {given[source]}, "
                f"to {quoted(name)}, which takes {expected[name]}{_bindings(expected[name], bound)}."
            ) from None
        pairs = zip(expected[name].dims or (), given[source].dims or (), strict=False)
        if any(isinstance(wanted, int) and symbols_of(dim) for wanted, dim in pairs):
            warnings.warn(
                f"{quoted(source)} is {given[source]}, and {quoted(name)} takes only {expected[name]}. "
                "The merged model may not run at other sizes.",
                stacklevel=3,
            )
    return bound


def _bind(expected: Value, given: Value, bound: dict[str, Dim]) -> None:
    if expected.element and given.element:
        _bind(expected.element, given.element, bound)
    for wanted, dim in zip(expected.dims or (), given.dims or (), strict=False):
        if symbols_of(wanted) and dim is not UNKNOWN:
            earlier = bound.setdefault(str(wanted), dim)
            if isinstance(earlier, int) and isinstance(dim, int) and earlier != dim:
                raise InferenceError


def _bindings(expected: Value, bound: Mapping[str, Dim]) -> str:
    known = [f"{dim} = {bound[str(dim)]}" for dim in dict.fromkeys(expected.dims or ()) if str(dim) in bound]
    return f" with {printable(', '.join(known))}" if known else ""


def _settle_symbols(first: ModelProto, second: ModelProto, bound: Mapping[str, Dim]) -> None:
    """One name means one size in a model, so the second keeps a name of the first only if it is connected."""
    taken, symbols = Symbols(first).names, Symbols(second)
    fresh = FreshNames([*taken, *symbols.names])
    plain = {name for dim in symbols.meanings.values() for name in symbols_of(dim)}
    clashes = [name for name in taken if name in plain and name not in bound]
    symbols.replace({name: symbol(fresh.make(name)) for name in clashes} | dict(bound))


def _align_versions(first: ModelProto, second: ModelProto) -> None:
    parts = {"first": first, "second": second}
    list_constants = [model for model in parts.values() if model.ir_version < CONSTANTS_ARE_INPUTS_BELOW]
    for ordinal, model in parts.items():
        other = second if model is first else first
        for domain, version in opset_versions(other).items():
            own = opset_versions(model).get(domain, version)
            if own >= version:
                continue
            try:
                bring_to_opset(model, domain, version, local_functions(model), f"The {ordinal} model")
            except ConvertError:
                if domain in used_domains(other):
                    raise
                # onnxruntime's optimizer imports the newest version of every domain, used or not.
                bring_to_opset(other, domain, own, local_functions(other), "The other model")
    first.ir_version = second.ir_version = max(first.ir_version, second.ir_version)
    if first.ir_version >= CONSTANTS_ARE_INPUTS_BELOW:
        # Left among the inputs, constants would turn into defaults, which runtimes cannot fold.
        for graph in (graph for model in list_constants for graph in find_all(model, GraphProto)):
            drop_named(graph.input, set(initializer_names(graph)))
