"""Replacing the calls of local functions by their bodies."""

import copy
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from onnxkit._editing.imports import (
    Importer,
    add_imports,
    bring_to_opsets,
    changed_operators,
    keep_imports,
    used_domains,
)
from onnxkit._editing.refusals import distinct, not_among
from onnxkit._editing.shapes import foreign_values
from onnxkit._graph import (
    Body,
    CycleError,
    FreshNames,
    FunctionKey,
    all_bodies,
    bind_attributes,
    callee_key,
    describe_node,
    function_key,
    local_functions,
    node_names,
    opset_versions,
    stable_order,
    subgraphs,
    top_bodies,
    value_names,
)
from onnxkit._proto import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    Message,
    ModelProto,
    NodeProto,
    TensorShapeProto,
    ValueInfoProto,
    require_message,
)
from onnxkit._rewriting import (
    fit_names,
    keep_named,
    keep_where,
    rename_nested,
    require_text,
    splice,
    substitute_locally,
)
from onnxkit._wire import MAX_DEPTH, find_all
from onnxkit._wording import counted, listed, printable, quoted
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
    hosts = [
        body for body in top_bodies(model) if isinstance(body, GraphProto) or function_key(body) not in keys
    ]
    _refuse_endless(functions, hosts)
    plan = _Plan(model, functions)
    for host in hosts:
        plan.add_host(host)

    plan.carry_out()
    keep_where(model.functions, lambda function: function_key(function) not in functions)
    emptied = {key[0] for key in functions} - used_domains(model) - {kept.domain for kept in model.functions}
    keep_imports(model, opset_versions(model).keys() - emptied)


def _refuse_endless(functions: Mapping[FunctionKey, FunctionProto], hosts: list[Body]) -> None:
    def calls_in(root: Message) -> Counter[int | None]:
        """By the position of the function, and under None for other nodes."""
        return Counter(positions.get(callee_key(node)) for node in find_all(root, NodeProto))

    positions = {key: position for position, key in enumerate(functions)}
    calls = list(map(calls_in, functions.values()))
    try:
        order = stable_order([[callee for callee in counts if callee is not None] for counts in calls])
    except CycleError as error:
        names = [name for _, name, _ in functions]
        cycle = listed(map(names.__getitem__, error.vertices))
        raise ValidationError(f"Cannot inline functions that call themselves: {cycle}.") from None
    sizes: dict[int | None, int] = {}
    for position in order:
        sizes[position] = 1 + sum(count * sizes.get(callee, 1) for callee, count in calls[position].items())
    if sum(count * sizes.get(key, 0) for host in hosts for key, count in calls_in(host).items()) > MAX_NODES:
        raise EditError(f"Inlining would make more than {MAX_NODES:,} nodes, which is the limit.")


class _Plan:
    """Works out every replacement without touching the model."""

    def __init__(self, model: ModelProto, functions: Mapping[FunctionKey, FunctionProto]) -> None:
        self._model = model
        self._functions = functions
        self._own = local_functions(model).keys()
        self._values = FreshNames(value_names(model))
        self._node_names = FreshNames(node_names(model))
        self._splices: list[tuple[Body, dict[int, list[NodeProto]], list[ValueInfoProto]]] = []
        self._host: Body = model.graph
        self._versions = self._model_versions = opset_versions(model)
        self._imports: list[tuple[Importer, dict[str, int]]] = [(model, self._versions)]

    def add_host(self, host: Body) -> None:
        self._host, self._versions = host, self._model_versions
        if isinstance(host, FunctionProto):
            self._versions = opset_versions(host)
            self._imports.append((host, self._versions))
        self._add_body(host, 0)

    def carry_out(self) -> None:
        # Inner bodies come first, so that they are complete by the time that their nodes are copied.
        for body, replacements, declared in self._splices:
            splice(body, replacements)
            body.value_info.extend(declared)
        for importer, versions in self._imports:
            add_imports(importer, versions)

    def _add_body(self, body: Body, depth: int) -> None:
        if depth > _MAX_NESTING:
            raise EditError(
                f"Inlining would nest graphs more than {_MAX_NESTING} deep, which no file can hold."
            )
        replacements: dict[int, list[NodeProto]] = {}
        declared: list[ValueInfoProto] = []
        for index, node in enumerate(body.node):
            nodes = [node]
            if callee_key(node) in self._functions:
                nodes = replacements[index] = self._expand(node, declared)
            for graph in (graph for holder in nodes for graph in subgraphs(holder)):
                self._add_body(graph, depth + 1)
        if replacements:
            self._splices.append((body, replacements, declared))

    def _expand(self, call: NodeProto, declared: list[ValueInfoProto]) -> list[NodeProto]:
        nodes, pending = [], [call]
        while pending:
            node = pending.pop()
            function = self._functions.get(callee_key(node))
            if function is None:
                nodes.append(node)
                continue
            self._refuse_lost_defaults(function, node)
            instance = self._in_host_opsets(self._instance(function, node))
            declared += instance.value_info
            pending += reversed(instance.node)
        return nodes

    def _instance(self, function: FunctionProto, call: NodeProto) -> FunctionProto:
        """A copy of the function whose nodes read and define the call's values, with its attributes."""
        prefix = printable(call.name or function.name)

        def name_value(name: str) -> str:
            return self._values.make(f"{prefix}/{printable(name)}")

        instance = copy.copy(function)
        bound, repeats = _bind_values(function, call)
        # Declarations are those of one call at best, and a runtime would believe them of this one.
        if instance.value_info:
            keep_named(instance.value_info, foreign_values(function, self._own) - bound.keys())
        for size in find_all(instance, TensorShapeProto.Dimension, "dim_param"):
            size.ClearField("dim_param")
        fit_names(
            instance, bound, name_value, lambda name: self._node_names.make(f"{prefix}/{printable(name)}")
        )
        for source, name in repeats:
            instance.node.add(op_type="Identity", input=[source], output=[name])
        if _resolve_references(instance, call):
            rename_nested(instance, name_value)
        _inherit_devices(instance, call)
        return instance

    def _in_host_opsets(self, instance: FunctionProto) -> FunctionProto:
        wanted = {
            domain: self._versions.setdefault(domain, self._model_versions.get(domain, version))
            for domain, version in opset_versions(instance).items()
        }
        require_text(*wanted)
        if not changed_operators(instance, wanted, self._own):
            return instance
        holder = ModelProto(
            ir_version=self._model.ir_version, opset_import=instance.opset_import, functions=[instance]
        )
        bring_to_opsets(holder, wanted, self._own, f"To be inlined, {quoted(instance.name)}")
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
        if passed_on and (lost := passed_on - self._always_supplied.get(function_key(host), passed_on)):
            raise EditError(
                f"Cannot inline {quoted(function.name)} alone: its default would be lost where "
                f"{quoted(host.name)} is called without {listed(lost)}. Inline both."
            )

    @cached_property
    def _always_supplied(self) -> dict[FunctionKey, set[str]]:
        supplied: dict[FunctionKey, set[str]] = {}
        for node in find_all(self._model, NodeProto):
            names = {attribute.name for attribute in node.attribute if not attribute.ref_attr_name}
            supplied.setdefault(callee_key(node), names).intersection_update(names)
        return supplied


def _bind_values(function: FunctionProto, call: NodeProto) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """The call's name for each input and output, and the pairs of its names that are one value inside."""
    require_text(*call.input, *call.output)
    for noun, given, formals in (
        ("input", call.input, function.input),
        ("output", call.output, function.output),
    ):
        if any(given[len(formals) :]):
            raise EditError(
                f"Cannot inline {describe_node(call)}: it has {counted(len(given), noun)}, "
                f"and its function has {len(formals)}."
            )
    bound = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
    repeats = []
    for formal, actual in zip(function.output, call.output, strict=False):
        if actual and formal in bound:
            repeats.append((bound[formal], actual))
        elif actual:
            bound[formal] = actual
    return bound, repeats


def _resolve_references(instance: FunctionProto, call: NodeProto) -> bool:
    """Returns whether that brought in a graph."""
    if not find_all(instance, AttributeProto, "ref_attr_name"):
        return False
    arguments = {attribute.name: attribute for attribute in (*instance.attribute_proto, *call.attribute)}
    for node in find_all(instance, NodeProto, "attribute"):
        bound = bind_attributes(node.attribute, arguments)
        keep_named(node.attribute, bound)
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                name = attribute.name
                attribute.CopyFrom(bound[name])
                attribute.name = name
    return any(find_all(attribute, GraphProto) for attribute in arguments.values())


def _inherit_devices(instance: FunctionProto, call: NodeProto) -> None:
    """Each node runs in the call's pipeline stage, and shards the call's tensors as the call did."""
    for configuration in call.device_configurations:
        for node in instance.node:
            if all(
                own.configuration_id != configuration.configuration_id for own in node.device_configurations
            ):
                node.device_configurations.append(configuration)
                specs, tensors = node.device_configurations[-1].sharding_spec, {*node.input, *node.output}
                specs[:] = [spec for spec in specs if spec.tensor_name in tensors]
