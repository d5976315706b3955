"""Name scopes, which tell the module that an exporter took each node from, and its parameters."""

import re
from typing import TypeAlias

from onnxkit._graph import Body, Dataflow, all_bodies, nodes_with_subgraphs, subgraphs
from onnxkit._proto import NodeProto
from onnxkit._reports.stored import initializers, weigh
from onnxkit._wire import rows
from onnxkit._wording import printable

ModulePath: TypeAlias = tuple[str, ...]

_MAX_DEPTH = 32  # Every level has a row of its own, so a name of many slashes would take quadratic time.
# PyTorch's newer exporter gives flat names, and keeps the scopes under this key.
_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"


def module_path(name: str) -> ModulePath:
    """`/encoder/layer.0/MatMul` is in `("encoder", "layer.0")`."""
    return tuple(filter(None, printable(name).split("/")[:-1]))[:_MAX_DEPTH]


def node_modules(body: Body, flow: Dataflow) -> list[ModulePath]:
    """The module of each node. One with no scope that only prepares constants joins its reader's."""
    nodes = body.node
    by_prefix: dict[str, ModulePath] = {}
    modules = []
    for index, (name, metadata) in enumerate(rows(nodes, "name", "metadata_props")):
        label = printable(name or next(iter(flow.outputs[index]), ""))
        prefix = label[: label.rfind("/") + 1]
        if prefix not in by_prefix:
            by_prefix[prefix] = module_path(prefix)
        modules.append((metadata and _torch_module(nodes[index])) or by_prefix[prefix])

    if any(modules) and not all(modules):
        for index in reversed(_constant_nodes(body, flow)):
            readers = (reader for name in flow.outputs[index] for reader in flow.consumers.get(name, ()))
            modules[index] = modules[index] or modules[next(readers, index)]
    return modules


def node_parameters(body: Body, flow: Dataflow) -> dict[int | None, int]:
    """The elements of the initializers that each node is the first to read, or holds in its subgraphs.

    Those that no node reads are under None.
    """
    counts: dict[int | None, int] = {}
    for name, tensor in initializers(body):
        reader = next(iter(flow.consumers.get(name, ())), None)
        counts[reader] = counts.get(reader, 0) + weigh(name, tensor).elements
    for index, node in nodes_with_subgraphs(body).items():
        inner = (inner for graph in subgraphs(node) for inner in all_bodies(graph))
        held = sum(weigh(*entry).elements for graph in inner for entry in initializers(graph))
        counts[index] = counts.get(index, 0) + held
    return counts


def _constant_nodes(body: Body, flow: Dataflow) -> list[int]:
    known = {"", *(name for name, _ in initializers(body))}
    found = []
    for index, names in enumerate(flow.reads):
        if known.issuperset(names):
            known.update(flow.outputs[index])
            found.append(index)
    return found


def _torch_module(node: NodeProto) -> ModulePath:
    """`['', 'encoder', 'encoder.layer.0', 'linear']` ends with the node's own name."""
    text = dict(rows(node.metadata_props, "key", "value")).get(_TORCH_SCOPES, "")
    scopes = re.findall(r"'([^']*)'", printable(text))[:-1]
    parts = (scope.removeprefix(f"{outer}.") for outer, scope in zip(["", *scopes], scopes, strict=False))
    return tuple(filter(None, parts))[:_MAX_DEPTH]
