"""Writes a plan into its body. Nothing here can be refused."""

from onnxkit._builders import make_node
from onnxkit._editing.opsets.draft import Draft
from onnxkit._editing.opsets.plan import Plan
from onnxkit._proto import GraphProto, NodeProto
from onnxkit._rewriting import forget, keep_indices, reorder
from onnxkit._shapes import to_type_proto


def write_plan(plan: Plan) -> None:
    site, nodes = plan.site, plan.site.body.node
    for output, value in site.declarations:
        output.type.CopyFrom(to_type_proto(value))

    # New nodes go to the end, and one sort puts them in place: inserting each would be quadratic.
    def append(node: NodeProto) -> int:
        nodes.append(node)
        return len(nodes) - 1

    count = len(nodes)
    first = list(map(append, _add_constants(plan)))
    places: dict[int, list[int]] = {}
    gone: set[str] = set()
    for index, (draft, drafts) in plan.rewrites.items():
        node = nodes[index]
        gone |= set(node.output).difference(*(item.outputs for item in drafts), site.initializers)
        _write_draft(draft, node)
        if drafts != [draft]:
            places[index] = [index if item is draft else append(_as_node(item)) for item in drafts]
    if first or places:
        order = first + [place for index in range(count) for place in places.get(index, (index,))]
        reorder(nodes, order + [index for index, taken in places.items() if index not in taken])
        del nodes[len(order) :]
    if gone:
        forget(site.body, gone)


def _add_constants(plan: Plan) -> list[NodeProto]:
    """Add the initializers, or return the Constant nodes that stand in for them."""
    site = plan.site
    read = {name for _, drafts in plan.rewrites.values() for draft in drafts for name in draft.inputs}
    tensors = site.initializers | {name: tensor for name, tensor in site.constants.items() if name in read}
    if not (site.takes_initializers and isinstance(site.body, GraphProto)):
        return [make_node("Constant", [], [name], value=tensor) for name, tensor in tensors.items()]
    for name, tensor in tensors.items():
        site.body.initializer.append(tensor)
        site.body.initializer[-1].name = name
    return []


def _as_node(draft: Draft) -> NodeProto:
    attributes = list(draft.attributes.values())
    return NodeProto(op_type=draft.op_type, input=draft.inputs, output=draft.outputs, attribute=attributes)


def _write_draft(draft: Draft, node: NodeProto) -> None:
    """The attributes that stay are left in place, since they may hold graphs with plans of their own."""
    node.op_type = draft.op_type
    node.input[:], node.output[:] = draft.inputs, draft.outputs
    kept = {index: item.name for index, item in enumerate(node.attribute) if draft.keeps(item)}
    keep_indices(node.attribute, kept)
    node.attribute.extend(item for name, item in draft.attributes.items() if name not in kept.values())
