"""A workspace for an edit that touches few nodes of a large graph."""

from collections import Counter
from functools import cached_property
from itertools import chain

from onnxkit._graph import nodes_with_subgraphs
from onnxkit._rewriting.lists import reorder
from onnxkit._rewriting.node import EditableNode
from onnxkit._rewriting.workspace import Workspace
from onnxkit._wire import Links, rows


class Excerpt(Workspace):
    """It has views only of the nodes that were asked for, by `node` or `producer`, and of those with graphs.

    `nodes` and `readers` know no others, and no node moves. So each value must keep its name and its
    rank, and a new node may read only what is defined before its own.
    """

    def _view_nodes(self) -> None:
        self._links = Links(self.body.node, "input", "output", {})
        self._count = len(self.body.node)
        self._viewed: dict[int, EditableNode] = {}
        self._viewed_reads: Counter[str] = Counter()
        self._local.update(chain.from_iterable(outputs for (outputs,) in rows(self.body.node, "output")))
        self._local.discard("")
        # A subgraph's readers count for the graphs around it, so all must be known.
        for index in range(self._count) if self.parent else nodes_with_subgraphs(self.body):
            self.node(index)

    def node(self, index: int) -> EditableNode:
        if (node := self._viewed.get(index)) is None:
            node = self._viewed[index] = EditableNode(self, index, self.body.node[index])
            self._nodes.append(node)
            self._producers.update((name, node) for name in node.outputs if name)
            self._start_reading(node, node.inputs)
            for name in node.inputs:
                self._viewed_reads[name] += 1
            self.block.enrol([node])
        return node

    def defines(self, name: str) -> bool:
        return super().defines(name) or self._unviewed_writer(name) is not None

    def producer(self, name: str) -> EditableNode | None:
        index = self._unviewed_writer(name)
        return super().producer(name) if index is None else self.node(index)

    def is_needed(self, name: str) -> bool:
        if super().is_needed(name):
            return True
        return self._links.is_read(name) and self._all_reads[name] > self._viewed_reads[name]

    @cached_property
    def _all_reads(self) -> Counter[str]:
        return Counter(chain.from_iterable(self._links.reads()))

    def _unviewed_writer(self, name: str) -> int | None:
        index = self._links.writer_of(name)
        return None if index in self._viewed else index

    def _write_order(self) -> None:
        """After this the indices are no longer true, so it ends the edit."""
        if len(self._nodes) == len(self._viewed) and all(node.is_alive for node in self._nodes):
            return
        by_rank: dict[int, list[int]] = {index: [] for index in (-1, *self._viewed)}
        for node in self.running_order():
            by_rank[node.rank].append(node.index)
        order = [index for rank in range(-1, self._count) for index in by_rank.get(rank, (rank,))]
        reorder(self.body.node, order + [node.index for node in self._nodes if not node.is_alive])
        del self.body.node[len(order) :]
