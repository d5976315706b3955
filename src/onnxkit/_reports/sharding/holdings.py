"""The parts of the weights that each device holds."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from onnxkit._graph import input_names
from onnxkit._reports.sharding.slices import Region, Shard, covered, region_of
from onnxkit._reports.stored import Stored, constants, initializers, weigh
from onnxkit._shapes import TypedScope

_MOST_CALLS = 100_000


class WeightKey(NamedTuple):
    graph: str
    name: str
    is_initializer: bool


View: TypeAlias = ChainMap[str, WeightKey | None]
"""The weight behind each name that a scope can read."""


def weights_in_view(top: TypedScope) -> tuple[dict[WeightKey, Stored], list[tuple[TypedScope, View]]]:
    """All the weights, and each scope with its view. A function comes once for each call."""
    weights: dict[WeightKey, Stored] = {}
    views: list[tuple[TypedScope, View]] = [(top, ChainMap())]
    for scope, view in views:
        own = dict(initializers(scope.body))
        for name, tensor in constants(scope.body).items():
            view[name] = key = WeightKey(scope.path, name, name in own)
            weights[key] = tensor
        for graphs in scope.subgraphs.values():
            views += (
                (graph, view.new_child(dict.fromkeys(input_names(graph.body)))) for graph in graphs.values()
            )
        for index, function in scope.calls.items() if len(views) < _MOST_CALLS else ():
            passed = map(view.get, scope.body.node[index].input)
            views.append((function, ChainMap(dict(zip(input_names(function.body), passed, strict=False)))))
    return weights, views


class Holdings:
    """Under one configuration."""

    def __init__(self, weights: Mapping[WeightKey, Stored]) -> None:
        self.weights = weights
        self.regions: defaultdict[int, dict[WeightKey, set[Region]]] = defaultdict(dict)
        """By device. A weight has several when nodes cut it in different ways."""

    def place(self, key: WeightKey, shards: Iterable[Shard]) -> bool:
        """False if the shards do not say which elements they hold."""
        for shard in shards:
            region = region_of(shard, self.weights[key].dims)
            if region is None:
                return False
            for device in shard.devices:
                self.regions[device].setdefault(key, set()).add(region)
        return True

    def bytes_on(self, device: int) -> int:
        return sum(self._share(key, regions) for key, regions in self.regions.get(device, {}).items())

    def whole_bytes(self, keys: Iterable[WeightKey]) -> int:
        return sum(weigh(key.name, self.weights[key]).bytes for key in keys)

    def unplaced_bytes(self) -> int:
        placed = {key for held in self.regions.values() for key in held}
        return self.whole_bytes(key for key in self.weights if key.is_initializer and key not in placed)

    def _share(self, key: WeightKey, regions: set[Region]) -> int:
        """In proportion, which also serves for strings and for sparse tensors."""
        weight = weigh(key.name, self.weights[key])
        whole = math.prod(weight.shape)
        return -(-weight.bytes * covered(regions) // whole) if whole > 0 else 0
