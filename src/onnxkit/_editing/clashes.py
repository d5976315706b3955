"""Making the names of two models distinct, before they become one."""

import warnings
from collections.abc import Mapping

from onnxkit._editing.imports import callees
from onnxkit._graph import (
    FreshNames,
    FunctionKey,
    all_bodies,
    callee_key,
    function_key,
    input_names,
    local_functions,
    node_names,
    output_names,
    value_names,
)
from onnxkit._proto import Message, ModelProto, NodeDeviceConfigurationProto, NodeProto
from onnxkit._rewriting import Renames, substitute_everywhere
from onnxkit._wire import find_all, rows
from onnxkit._wording import quoted


def settle_clashes(first: ModelProto, second: ModelProto, sources: Mapping[str, str]) -> dict[str, str]:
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
    calls = {key: callees(theirs[key]) & (ours.keys() | theirs.keys()) for key in shared}
    while differing := {key for key in shared if not calls[key] <= shared}:
        shared -= differing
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
