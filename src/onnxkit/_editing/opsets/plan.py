"""The changes to one body, worked out without touching it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.site import CONSTANTS_OF_ANY_TYPE, Site
from onnxkit._editing.opsets.walk import Route, bring_to_target, find_route
from onnxkit._graph import callee_key, canonical_domain, describe_node
from onnxkit._operators import find_schema
from onnxkit._proto import NodeProto
from onnxkit._shapes.values import OMITTED
from onnxkit._wire import path_of, rows
from onnxkit._wording import listed, quoted


@dataclass
class Plan:
    site: Site
    source: int
    rewrites: dict[int, tuple[Draft, list[Draft]]] = field(default_factory=dict)
    """By a node's index: its draft, and all that take its place, the draft among them unless it goes."""
    refusals: dict[int, str] = field(default_factory=dict)
    released: set[str] = field(default_factory=set)
    """The values that lost a reader."""

    def make(self) -> None:
        job = self.site.job
        harmless: set[Hashable] = set()
        nodes = rows(self.site.body.node, "op_type", "domain", "attribute", "input", "output")
        for index, (op_type, domain, attributes, inputs, outputs) in enumerate(nodes):
            if canonical_domain(domain) != job.domain:
                continue
            route = find_route(op_type, self.source, job.target, job.domain)
            if route.has_steps:
                self._convert(index, route)
            elif not route.is_clear:
                # Without steps, nodes of one signature fare alike, and a large model has few signatures.
                signature = op_type, attributes, self._types(route, inputs), self._types(route, outputs)
                if signature not in harmless and not self._convert(index, route):
                    harmless.add(signature)

    def _types(self, route: Route, names: tuple[str, ...]) -> Hashable:
        if not route.narrows_types:
            return tuple(map(bool, names))
        return tuple(bool(name) and tuple(self.site.each_value(name)) for name in names)

    def _convert(self, index: int, route: Route) -> bool:
        """Record what one node needs, and return whether that is anything."""
        node = self.site.body.node[index]
        draft = Draft(self.site, node.op_type, node.input, node.output, node.attribute, self.source)
        try:
            if self._is_call(node):
                return False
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

    def _is_call(self, node: NodeProto) -> bool:
        """Whether the node calls a local function that stands in the domain of the operators."""
        job = self.site.job
        if find_schema(node.op_type, self.source, job.domain) or callee_key(node) not in job.functions:
            return False
        if find_schema(node.op_type, job.target, job.domain):
            raise Refusal(f"it calls a function, and opset {job.target} has an operator of that name")
        return True

    def _clear_omitted_inputs(self, draft: Draft) -> None:
        for index, name in list(enumerate(draft.inputs)):
            omitted = {value is OMITTED for value in self.site.each_value(name)}
            if len(omitted) > 1:
                raise Refusal(f"only some calls of the function give {quoted(name)}; inline it first")
            if omitted == {True}:
                draft.set_input(index, "")

    def _check_surroundings(self, node: NodeProto, draft: Draft, drafts: list[Draft]) -> None:
        if node.device_configurations:
            specs = [spec for entry in node.device_configurations for spec in entry.sharding_spec]
            sharded = {spec.tensor_name for spec in specs}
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


def _is_as_drafted(node: NodeProto, draft: Draft) -> bool:
    return (
        (node.op_type, node.input[:], node.output[:]) == (draft.op_type, draft.inputs, draft.outputs)
        and len(node.attribute) == len(draft.attributes)
        and all(map(draft.keeps, node.attribute))
    )
