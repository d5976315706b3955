"""Joining two models, the outputs of one to the inputs of the other."""

import copy
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

from onnxkit._editing.imports import add_imports, bring_to_opsets, callees, changed_operators, used_domains
from onnxkit._editing.refusals import not_among, require_main_values
from onnxkit._editing.shapes import (
    Symbols,
    correct,
    drop_impossible_branches,
    foreign_values,
    port_values,
    prove,
    refuse_new_faults,
)
from onnxkit._graph import (
    FreshNames,
    FunctionKey,
    all_bodies,
    callee_key,
    function_key,
    initializer_names,
    input_names,
    local_functions,
    node_names,
    opset_versions,
    output_names,
    value_names,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import (
    GraphProto,
    Message,
    ModelProto,
    NodeDeviceConfigurationProto,
    NodeProto,
    require_message,
)
from onnxkit._rewriting import (
    Renames,
    drop_named,
    keep_where,
    require_text,
    substitute_everywhere,
    substitute_in_model,
)
from onnxkit._shapes import UNKNOWN, Analysis, Dim, Value, analyze, read_type, reconcile, symbol, symbols_of
from onnxkit._wire import find_all, rows
from onnxkit._wording import listed, printable, quoted
from onnxkit.errors import EditError, InferenceError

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
    head, tail = copy.copy(first), copy.copy(second)
    given = port_values(head, retract_claims(head, sources.values()), sources.values())
    bound = _match_types(given, tail, sources)
    _align_versions(head, tail)
    _settle_symbols(head, tail, bound)
    merged = join(head, tail, sources)
    proved = prove(merged)
    correct(proved)
    analysis = analyze(merged) if foreign_values(merged, local_functions(merged)) else proved
    refuse_new_faults(analysis, [first, second], "The second model cannot take what the first gives:")
    drop_impossible_branches(merged, proved)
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
    sources = _settle_clashes(first, second, _disconnect(second.graph, sources))
    head, tail = first.graph, second.graph
    substitute_in_model(second, sources)

    connected = set(sources.values())
    untyped = connected - {entry.name for entry in (*head.input, *head.value_info, *tail.output)}
    head.value_info.extend(entry for entry in head.output if entry.name in untyped)
    drop_named(head.output, connected)
    annotated = {annotation.tensor_name for annotation in head.quantization_annotation}
    keep_where(tail.quantization_annotation, lambda annotation: annotation.tensor_name not in annotated)
    _append_graph(head, tail)

    add_imports(first, opset_versions(second))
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


# Types and versions


def retract_claims(model: ModelProto, sources: Collection[str]) -> Analysis:
    """What a model merely claims of the connected values must not reach the other. Returns what is proved."""
    proved = prove(model)
    sizes = [proved.graph[name].dims or (UNKNOWN,) for name in sources]
    is_sure = all(
        dim is not UNKNOWN and symbols_of(dim) <= proved.input_symbols for dims in sizes for dim in dims
    )
    correct(proved, None if is_sure else proved.graph.flow.upstream(sources))
    return proved


def _match_types(
    given: Mapping[str, Value], second: ModelProto, sources: Mapping[str, str]
) -> dict[str, Dim]:
    """Refuse connections of unlike types. Return what they make of the second model's symbols."""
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
    list_constants = [model for model in (first, second) if model.ir_version < CONSTANTS_ARE_INPUTS_BELOW]
    ours, theirs = opset_versions(first), opset_versions(second)
    versions = {
        domain: max(ours[domain], own) for domain, own in theirs.items() if ours.get(domain, own) != own
    }
    # onnxruntime's optimizer imports the newest version of every domain, used or not.
    for model, own, other in ((first, ours, second), (second, theirs, first)) if versions else ():
        changed = changed_operators(model, versions, local_functions(model))
        versions |= {domain: own[domain] for domain in changed.keys() - used_domains(other)}
    for ordinal, model in (("first", first), ("second", second)) if versions else ():
        bring_to_opsets(model, versions, local_functions(model), f"The {ordinal} model")
    first.ir_version = second.ir_version = max(first.ir_version, second.ir_version)
    if first.ir_version >= CONSTANTS_ARE_INPUTS_BELOW:
        # Left among the inputs, constants would turn into defaults, which runtimes cannot fold.
        for graph in (graph for model in list_constants for graph in find_all(model, GraphProto)):
            drop_named(graph.input, set(initializer_names(graph)))


# Names that clash


def _settle_clashes(first: ModelProto, second: ModelProto, sources: Mapping[str, str]) -> dict[str, str]:
    """Rename values, nodes, functions and device configurations, and return `sources` in the new names."""
    _settle_nodes(first, second)
    _settle_functions(first, second)
    _settle_configurations(first, second)
    in_first, in_second = _settle_values(first, second, sources)
    return {in_second.get(name, name): in_first.get(source, source) for name, source in sources.items()}


def rename_functions(model: ModelProto, names: Mapping[FunctionKey, str]) -> None:
    if not names:
        return
    for node in find_all(model, NodeProto):
        if callee_key(node) in names:
            node.op_type = names[callee_key(node)]
    for function in model.functions:
        if function_key(function) in names:
            function.name = names[function_key(function)]


def _settle_values(
    first: ModelProto, second: ModelProto, sources: Mapping[str, str]
) -> tuple[Renames, Renames]:
    """The second model gives way, except that an input or output keeps its name against an inner value."""
    first_names, second_names = _graph_names(first), _graph_names(second)
    first_shows = {*input_names(first.graph), *(set(output_names(first.graph)) - set(sources.values()))}
    second_shows = {*input_names(second.graph), *output_names(second.graph)} - sources.keys()
    fresh = FreshNames(first_names | second_names)
    in_first, in_second = {}, {}
    for name in sorted((first_names & second_names) - {""}, key=str):
        if name in second_shows and name not in first_shows:
            in_first[name] = fresh.make(name)
            continue
        in_second[name] = fresh.make(name)
        if name in second_shows:
            message = f"Both models have an input or output {quoted(name)}."
            warnings.warn(f"{message} The second's is now {quoted(in_second[name])}.", stacklevel=2)
    substitute_everywhere(first, in_first)
    substitute_everywhere(second, in_second)
    return in_first, in_second


def _graph_names(model: ModelProto) -> set[str]:
    """Those of functions are left out, since no graph can see them."""
    roots: list[Message] = [model.graph, *model.training_info]
    return {name for root in roots for name in value_names(root)}


def _settle_nodes(first: ModelProto, second: ModelProto) -> None:
    taken = node_names(first.graph)
    fresh = FreshNames(taken | node_names(second.graph))
    for body in all_bodies(second.graph):
        for index, (name,) in enumerate(rows(body.node, "name")):
            if name in taken:
                body.node[index].name = fresh.make(name)


def _settle_functions(first: ModelProto, second: ModelProto) -> None:
    """A function that both models define alike, down to those that it calls, stays to be shared."""
    ours, theirs = local_functions(first), local_functions(second)
    if not (ours or theirs):
        return
    first_uses, second_uses = callees(first) | ours.keys(), callees(second) | theirs.keys()
    shared = {key for key, function in theirs.items() if ours.get(key) == function}
    callers: dict[FunctionKey, list[FunctionKey]] = {}
    for key in shared:
        for callee in callees(theirs[key]):
            callers.setdefault(callee, []).append(key)
    differing = list((ours.keys() | theirs.keys()) - shared)
    while differing:
        tainted = shared.intersection(callers.get(differing.pop(), ()))
        shared -= tainted
        differing += tainted
    fresh = FreshNames(name for _, name, _ in first_uses | second_uses)
    # A function must not take the place of the other model's custom operator either.
    in_second, in_first = first_uses - shared, second_uses - theirs.keys()
    rename_functions(second, {key: fresh.make(key[1]) for key in theirs if key in in_second})
    rename_functions(first, {key: fresh.make(key[1]) for key in ours if key in in_first})


def _settle_configurations(first: ModelProto, second: ModelProto) -> None:
    ours = {entry.name: entry for entry in first.configuration}
    fresh = FreshNames([*ours, *(entry.name for entry in second.configuration)])
    renames = {}
    for entry in second.configuration:
        if ours.get(entry.name, entry) != entry:
            renames[entry.name] = fresh.make(entry.name)
            entry.name = renames[entry.name]
    for use in find_all(second, NodeDeviceConfigurationProto):
        if use.configuration_id in renames:
            use.configuration_id = renames[use.configuration_id]
