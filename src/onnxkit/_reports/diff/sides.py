"""One of the two bodies under comparison."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import starmap

from onnxkit._graph import Body, Dataflow, canonical_domain, input_names, output_names
from onnxkit._reports.quantization import Dequantizer, Link, layout_of, quantized_scopes
from onnxkit._reports.sources import Opened
from onnxkit._reports.stored import Stored, constants
from onnxkit._shapes import TypedScope
from onnxkit._wire import path_of, rows

_MOST_SOURCES = 64


@lru_cache(maxsize=1024)
def _operator(op_type: str, domain: str, overload: str) -> tuple[str, str, str]:
    """One tuple for all the nodes of an operator."""
    return op_type, canonical_domain(domain), overload


class Version:
    """One of the two models."""

    def __init__(self, opened: Opened) -> None:
        self.opened = opened

    @cached_property
    def quantized(self) -> dict[str, tuple[TypedScope, dict[str, Link]]]:
        """By the path of the body."""
        return {path_of(scope.body): (scope, links) for scope, links in quantized_scopes(self.opened).items()}


class Side:
    """A body, indexed. A Constant node is a weight here, and not a node."""

    def __init__(
        self, version: Version, body: Body, opsets: Mapping[str, int], outer: Side | None = None
    ) -> None:
        self.version, self.body, self.opsets, self.outer = version, body, opsets, outer
        self.path = path_of(body)
        self.flow = Dataflow(body)
        self.inputs, self.outputs = input_names(body), output_names(body)
        self.constants = constants(body)
        self.defined = {*self.inputs, *self.constants, *self.flow.producer} - {""}
        self.operators = list(starmap(_operator, rows(body.node, "op_type", "domain", "overload")))
        self.attributes = [key for (key,) in rows(body.node, "attribute")]
        """For each node, a key that is equal only where the attributes are."""
        self.unmatched = dict.fromkeys(range(len(self.operators)))
        """The nodes that have no partner yet, in order."""
        for name in self.constants:
            index = self.flow.producer.get(name)
            if index is not None and self.operators[index][0] == "Constant":
                del self.unmatched[index]

    def unmatched_producer(self, name: str) -> int | None:
        index = self.flow.producer.get(name)
        return index if index in self.unmatched else None

    def owner(self, name: str) -> Side:
        """The scope that defines a name, or the outermost if none does."""
        return self if name in self.defined or self.outer is None else self.outer.owner(name)

    def sources(self, name: str) -> list[str]:
        """A value, and the nearest that it is made from by nodes with no partner."""
        found = [name]
        for value in found:
            side = self.owner(value)
            index = side.unmatched_producer(value)
            if index is not None and len(found) < _MOST_SOURCES:
                found += [
                    read for read in side.flow.reads[index][:_MOST_SOURCES] if read and read not in found
                ]
        return found

    def dequantizer(self, name: str) -> Dequantizer | None:
        if self.path not in self.version.quantized:
            return None
        scope, links = self.version.quantized[self.path]
        if name not in links:
            return None
        return Dequantizer.of(links[name], layout_of(links[name], scope), self._visible_constants)

    @cached_property
    def _visible_constants(self) -> ChainMap[str, Stored]:
        outer = ChainMap() if self.outer is None else self.outer._visible_constants
        return outer.new_child(self.constants)
