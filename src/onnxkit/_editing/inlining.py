"""Replacing the calls of local functions by their bodies."""

import graphlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from onnxkit._editing.calls import instantiate
from onnxkit._editing.imports import set_import
from onnxkit._editing.refusals import distinct, not_among
from onnxkit._editing.versions import bring_to_opset, changed_operators
from onnxkit._graph import (
    Body,
    FreshNames,
    FunctionKey,
    all_bodies,
    callee_key,
    function_key,
    local_functions,
    node_names,
    opset_versions,
    subgraphs,
    top_bodies,
    value_names,
)
from onnxkit._proto import FunctionProto, Message, ModelProto, NodeProto, ValueInfoProto, require_message
from onnxkit._rewriting import keep_where, substitute_locally
from onnxkit._wire import MAX_DEPTH, find_all
from onnxkit._wording import listed, quoted
from onnxkit.errors import EditError, ValidationError

MAX_NODES = 5_000_000
"""The most nodes that inlining makes. Thirty functions that each call the next twice ask for a billion."""

# A graph in a graph is three messages deep, and the innermost one needs room for its types.
_MAX_NESTING = (MAX_DEPTH - 10) // 3


def inline(model: ModelProto, names: Sequence[str] | None = None) -> None:
    """Replace the calls of local functions by their bodies, at every depth, and remove those functions.

    A function that imports another opset is converted to its caller's.

    Args:
        model: The model, which is changed in place.
        names: The functions, each as `name` or `domain.name`, with all their overloads. By default, all.
    """
    require_message(model, ModelProto)
    keys = local_functions(model).keys()
    if names is None:
        inline_keys(model, keys)
        return
    spellings: dict[str, list[FunctionKey]] = {}
    for key in keys:
        for spelling in (key[1], f"{key[0]}.{key[1]}"):
            spellings.setdefault(spelling, []).append(key)
    for name in distinct(names):
        if name not in spellings:
            raise not_among("The model", "function", name, spellings)
    inline_keys(model, {key for name in distinct(names) for key in spellings[name]})


def inline_keys(model: ModelProto, keys: Collection[FunctionKey]) -> None:
    functions = {key: function for key, function in local_functions(model).items() if key in keys}
    if not functions:
        return
    hosts = [body for body in top_bodies(model) if not _is_among(body, functions)]
    _refuse_endless(functions, hosts)
    plan = _Plan(model, functions)
    for host in hosts:
        plan.add_host(host)

    plan.carry_out()
    keep_where(model.functions, lambda function: function_key(function) not in functions)
    _drop_emptied_imports(model, {domain for domain, _, _ in functions})


def _drop_emptied_imports(model: ModelProto, domains: set[str]) -> None:
    users: list[NodeProto | FunctionProto] = [*find_all(model, NodeProto, "domain"), *model.functions]
    emptied = domains - {"", *(user.domain for user in users)}
    if opset_versions(model).keys() - emptied:
        keep_where(model.opset_import, lambda opset: opset.domain not in emptied)


def _is_among(body: Body, functions: Mapping[FunctionKey, FunctionProto]) -> bool:
    return isinstance(body, FunctionProto) and function_key(body) in functions


def _refuse_endless(functions: Mapping[FunctionKey, FunctionProto], hosts: list[Body]) -> None:
    def calls_in(root: Message) -> Counter[FunctionKey]:
        return Counter(map(callee_key, find_all(root, NodeProto)))

    calls = {key: calls_in(function) for key, function in functions.items()}
    sorter = graphlib.TopologicalSorter({key: [k for k in calls[key] if k in functions] for key in functions})
    sizes: dict[FunctionKey, int] = {}
    try:
        for key in sorter.static_order():
            sizes[key] = 1 + sum(count * sizes.get(callee, 1) for callee, count in calls[key].items())
    except graphlib.CycleError as error:
        cycle = listed(name for _, name, _ in error.args[1][1:])
        raise ValidationError(f"Cannot inline functions that call themselves: {cycle}.") from None
    if sum(count * sizes.get(key, 0) for host in hosts for key, count in calls_in(host).items()) > MAX_NODES:
        raise EditError(f"Inlining would make more than {MAX_NODES:,} nodes, which is the limit.")


@dataclass
class _Splice:
    """What takes the place of each call in one body, by the call's index."""

    body: Body
    nodes: dict[int, list[NodeProto]] = field(default_factory=dict)
    value_info: list[ValueInfoProto] = field(default_factory=list)


class _Plan:
    """Works out every replacement without touching the model."""

    def __init__(self, model: ModelProto, functions: Mapping[FunctionKey, FunctionProto]) -> None:
        self._model = model
        self._functions = functions
        self._own = local_functions(model).keys()
        self._values = FreshNames(value_names(model))
        self._node_names = FreshNames(node_names(model))
        self._splices: list[_Splice] = []
        self._model_versions = opset_versions(model)
        self._imports: list[tuple[ModelProto | FunctionProto, dict[str, int]]] = [
            (model, self._model_versions)
        ]
        self._host: Body = model.graph
        self._versions = self._model_versions

    def add_host(self, host: Body) -> None:
        self._host, self._versions = host, self._model_versions
        if isinstance(host, FunctionProto):
            self._versions = opset_versions(host)
            self._imports.append((host, self._versions))
        self._add_body(host, 0)

    def carry_out(self) -> None:
        # Inner bodies come first, so that they are complete by the time that their nodes are copied.
        for splice in self._splices:
            for index, nodes in reversed(splice.nodes.items()):
                splice.body.node[index : index + 1] = nodes
            splice.body.value_info.extend(splice.value_info)
        for importer, versions in self._imports:
            for domain in sorted(versions.keys() - opset_versions(importer).keys()):
                set_import(importer, domain, versions[domain])

    def _add_body(self, body: Body, depth: int) -> None:
        if depth > _MAX_NESTING:
            raise EditError(
                f"Inlining would nest graphs more than {_MAX_NESTING} deep, which no file can hold."
            )
        splice = _Splice(body)
        for index, node in enumerate(body.node):
            nodes = [node]
            if callee_key(node) in self._functions:
                nodes = splice.nodes[index] = self._expand(node, splice)
            for graph in (graph for holder in nodes for graph in subgraphs(holder)):
                self._add_body(graph, depth + 1)
        if splice.nodes:
            self._splices.append(splice)

    def _expand(self, call: NodeProto, splice: _Splice) -> list[NodeProto]:
        nodes, pending = [], [call]
        while pending:
            node = pending.pop()
            function = self._functions.get(callee_key(node))
            if function is None:
                nodes.append(node)
                continue
            self._refuse_lost_defaults(function, node)
            instance = self._in_host_opsets(instantiate(function, node, self._values, self._node_names))
            splice.value_info += instance.value_info
            pending += reversed(instance.node)
        return nodes

    def _in_host_opsets(self, instance: FunctionProto) -> FunctionProto:
        for domain, version in opset_versions(instance).items():
            wanted = self._versions.setdefault(domain, self._model_versions.get(domain, version))
            if changed_operators(instance, domain, wanted, self._own):
                instance = self._converted(instance, domain, wanted)
        return instance

    def _converted(self, instance: FunctionProto, domain: str, version: int) -> FunctionProto:
        holder = ModelProto(
            ir_version=self._model.ir_version, opset_import=instance.opset_import, functions=[instance]
        )
        bring_to_opset(holder, domain, version, self._own, f"To be inlined, {quoted(instance.name)}")
        converted = holder.functions[0]
        added = value_names(converted) - value_names(instance)
        renames = {name: self._values.make(name) for name in sorted(added)}
        for body in all_bodies(converted):
            substitute_locally(body, renames)
        return converted

    def _refuse_lost_defaults(self, function: FunctionProto, call: NodeProto) -> None:
        """A reference cannot say "or else this default", so the host must always supply the attribute."""
        host = self._host
        if not isinstance(host, FunctionProto):
            return
        have_defaults = {attribute.name for attribute in function.attribute_proto}
        passed_on = {a.ref_attr_name for a in call.attribute if a.ref_attr_name and a.name in have_defaults}
        passed_on -= {attribute.name for attribute in host.attribute_proto}
        if not passed_on:
            return
        for node in find_all(self._model, NodeProto):
            supplied = {attribute.name for attribute in node.attribute if not attribute.ref_attr_name}
            if callee_key(node) == function_key(host) and not passed_on <= supplied:
                raise EditError(
                    f"Cannot inline {quoted(function.name)} alone: its default would be lost where "
                    f"{quoted(host.name)} is called without {listed(passed_on - supplied)}. Inline both."
                )
