"""Order and cycles, for nodes that feed each other and for functions that call each other."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

Edges: TypeAlias = Sequence[Collection[int]]
"""For each vertex, those that it leads to."""

_MOST_STEPS = 6


class CycleError(Exception):
    """There is no order. Each of `vertices` needs the next, and the last needs the first."""

    def __init__(self, vertices: list[int]) -> None:
        self.vertices = vertices


def stable_order(needs: Edges) -> list[int]:
    """The vertices, each after those that it needs.

    One moves only if it comes too late, and then to just before the first that needs it.
    """
    placed: dict[int, None] = {}
    waiting: dict[int, Iterator[int]] = {}  # Each vertex here needs the next one.
    for first in range(len(needs)):
        if all(map(placed.__contains__, needs[first])):
            placed[first] = None
            continue
        waiting[first] = iter(sorted(needs[first]))
        while waiting:
            vertex = next(reversed(waiting))
            needed = next((other for other in waiting[vertex] if other not in placed), None)
            if needed is None:
                placed[waiting.popitem()[0]] = None
            elif needed in waiting:
                chain = list(waiting)
                raise CycleError(chain[chain.index(needed) :])
            else:
                waiting[needed] = iter(sorted(needs[needed]))
    return list(placed)


def knots(edges: Edges) -> Iterator[set[int]]:
    """The strongly connected components that hold a cycle, by Kosaraju's method."""
    backward: list[list[int]] = [[] for _ in edges]
    for source, targets in enumerate(edges):
        for target in targets:
            backward[target].append(source)
    placed: set[int] = set()
    for root in reversed(_finishing_order(edges)):
        if root in placed:
            continue
        placed.add(root)
        members = [root]
        for member in members:
            sources = set(backward[member]) - placed
            placed |= sources
            members += sources
        if len(members) > 1 or root in edges[root]:
            yield set(members)


def shortest_cycle(start: int, knot: set[int], edges: Edges) -> list[int]:
    """The vertices from `start`, a member of the knot, up to the one that leads back to it."""
    reached_from: dict[int, int] = {}
    queue = deque([start])
    while start not in reached_from:
        source = queue.popleft()
        for target in edges[source]:
            if target in knot and target not in reached_from:
                reached_from[target] = source
                queue.append(target)
    cycle = [reached_from[start]]
    while cycle[-1] != start:
        cycle.append(reached_from[cycle[-1]])
    return cycle[::-1]


def describe_cycle(names: Sequence[str]) -> str:
    """`a -> b -> a`, with the middle of a long cycle left out."""
    if len(names) > _MOST_STEPS:
        names = [*names[:3], f"({len(names) - 4:,} more)", names[-1]]
    return " -> ".join([*names, names[0]])


def _finishing_order(edges: Edges) -> list[int]:
    finished: list[int] = []
    seen: set[int] = set()
    for root in range(len(edges)):
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(edges[root]))]
        while stack:
            vertex, targets = stack[-1]
            target = next((target for target in targets if target not in seen), None)
            if target is None:
                finished.append(vertex)
                stack.pop()
            else:
                seen.add(target)
                stack.append((target, iter(edges[target])))
    return finished
