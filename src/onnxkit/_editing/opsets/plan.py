"""The changes to one body: worked out first, and applied only when no node of any body was refused."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from onnxkit._builders import make_node
from onnxkit._editing.lists import keep_indices, reorder
from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.site import CONSTANTS_OF_ANY_TYPE, Site
from onnxkit._editing.opsets.walk import Route, bring_to_target, find_route
from onnxkit._editing.pruning import forget
from onnxkit._editing.refusals import describe_node, listed
from onnxkit._graph import FunctionKey, canonical_domain
from onnxkit._operators import find_schema
from onnxkit._proto import AttributeProto, GraphProto, NodeProto
from onnxkit._shapes.values import OMITTED
from onnxkit._wire import path_of, rows


@dataclass
class Plan:
    site: Site
    source: int
    rewrites: dict[int, tuple[Draft, list[Draft]]] = field(default_factory=dict)
    """By a node's index: its draft, and all that take its place, the draft among them unless it goes."""
    refusals: dict[int, str] = field(default_factory=dict)
    released: set[str] = field(default_factory=set)
    """The values that lost a reader."""

    def make(self, functions: set[FunctionKey]) -> None:
        job = self.site.job
        harmless: set[Hashable] = set()
        nodes = rows(self.site.body.node, "op_type", "domain", "overload", "attribute", "input", "output")
        for index, (op_type, domain, overload, attributes, inputs, outputs) in enumerate(nodes):
            if canonical_domain(domain) != job.domain:
                continue
            route = find_route(op_type, self.source, job.target, job.domain)
            if route.is_clear:
                continue
            if (job.domain, op_type, overload) in functions and not find_schema(
                op_type, self.source, job.domain
            ):
                if find_schema(op_type, job.target, job.domain):
                    self.refusals[index] = (
                        f"it calls a function, and opset {job.target} has an operator of that name"
                    )
                continue
            # Without steps, nodes of one signature fare alike, and a large model has few signatures.
            signature = (
                None
                if route.has_steps
                else (op_type, attributes, len(inputs), *self._types(route, inputs + outputs))
            )
            if signature not in harmless and not self._convert(index, route) and signature:
                harmless.add(signature)

    def _types(self, route: Route, names: tuple[str, ...]) -> list[Hashable]:
        if not route.narrows_types:
            return list(map(bool, names))
        return [bool(name) and tuple(self.site.each_value(name)) for name in names]

    def _convert(self, index: int, route: Route) -> bool:
        """Record what one node needs, and return whether that is anything."""
        node = self.site.body.node[index]
        attributes = list(node.attribute)
        draft = Draft(self.site, node.op_type, node.input, node.output, attributes, self.source)
        try:
            if route.has_steps and self.site.function:
                self._clear_omitted_inputs(draft)
            drafts = bring_to_target(draft)
            if drafts == [draft] and _is_as_drafted(node, draft):
                return False
            self._check_surroundings(node, draft, drafts)
        except Refusal as refusal:
            self.refusals[index] = str(refusal)
            return True
        self.rewrites[index] = draft, drafts
        self.released.update(set(node.input).difference(*(item.inputs for item in drafts)))
        return True

    def _clear_omitted_inputs(self, draft: Draft) -> None:
        for index, name in list(enumerate(draft.inputs)):
            omitted = {value is OMITTED for value in self.site.each_value(name)}
            if len(omitted) > 1:
                raise Refusal(f"only some calls of the function give {listed([name])}; inline it first")
            if omitted == {True}:
                draft.set_input(index, "")

    def _check_surroundings(self, node: NodeProto, draft: Draft, drafts: list[Draft]) -> None:
        if node.device_configurations:
            sharded = {
                spec.tensor_name for entry in node.device_configurations for spec in entry.sharding_spec
            }
            if lost := sharded.difference(draft.inputs, draft.outputs):
                raise Refusal(f"it shards {listed(sorted(lost))}, which would pass to another node")
        site = self.site
        takes_constants = site.takes_initializers or site.job.target >= CONSTANTS_OF_ANY_TYPE
        if not takes_constants and any(name in site.constants for item in drafts for name in item.inputs):
            raise draft.lacks("a constant in a function")

    def describe_refusals(self) -> list[str]:
        body = self.site.body
        path = path_of(body) if self.refusals else ""
        return [
            f"{path}.node[{index}], {describe_node(body.node[index])}: {reason}"
            for index, reason in self.refusals.items()
        ]

    def apply(self) -> None:
        nodes = self.site.body.node
        count = len(nodes)
        first = [self._append(node) for node in self._add_constants()]
        places: dict[int, list[int]] = {}
        gone: set[str] = set()
        for index, (draft, drafts) in self.rewrites.items():
            node = nodes[index]
            gone.update(
                set(node.output).difference(*(item.outputs for item in drafts), self.site.initializers)
            )
            _write(draft, node)
            if drafts != [draft]:
                places[index] = [
                    index if item is draft else self._append(_write(item, NodeProto())) for item in drafts
                ]
        if first or places:
            order = first + [place for index in range(count) for place in places.get(index, (index,))]
            reorder(nodes, order + [index for index, taken in places.items() if index not in taken])
            del nodes[len(order) :]
        if gone:
            forget(self.site.body, gone)

    def _append(self, node: NodeProto) -> int:
        self.site.body.node.append(node)
        return len(self.site.body.node) - 1

    def _add_constants(self) -> list[NodeProto]:
        """Add the initializers, and return the Constant nodes that stand in for them where there are none."""
        site = self.site
        read = {name for _, drafts in self.rewrites.values() for draft in drafts for name in draft.inputs}
        tensors = site.initializers | {name: item for name, item in site.constants.items() if name in read}
        if not (site.takes_initializers and isinstance(site.body, GraphProto)):
            return [make_node("Constant", [], [name], value=tensor) for name, tensor in tensors.items()]
        for name, tensor in tensors.items():
            site.body.initializer.append(tensor)
            site.body.initializer[-1].name = name
        return []


def _is_as_drafted(node: NodeProto, draft: Draft) -> bool:
    return (
        (node.op_type, node.input[:], node.output[:]) == (draft.op_type, draft.inputs, draft.outputs)
        and len(node.attribute) == len(draft.attributes)
        and all(_is_kept(attribute, draft) for attribute in node.attribute)
    )


def _is_kept(attribute: AttributeProto, draft: Draft) -> bool:
    drafted = draft.attributes.get(attribute.name)
    return drafted is attribute or drafted == attribute


def _write(draft: Draft, node: NodeProto) -> NodeProto:
    """The attributes that stay are left in place, since they may hold graphs with plans of their own."""
    node.op_type = draft.op_type
    node.input[:], node.output[:] = draft.inputs, draft.outputs
    kept = {index: item.name for index, item in enumerate(node.attribute) if _is_kept(item, draft)}
    keep_indices(node.attribute, kept)
    node.attribute.extend(item for name, item in draft.attributes.items() if name not in kept.values())
    return node
