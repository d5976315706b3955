"""The fewest Casts: a minimum cut between the steps that must be wide and those that must be narrow."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TypeVar

_T = TypeVar("_T", bound=Hashable)


def near_side(groups: Iterable[Sequence[_T]], near: Collection[_T], far: Collection[_T]) -> set[_T]:
    """The least set that has all of `near` and none of `far`, and splits as few groups as any does.

    Paths from one to the other are found until there is none, each through groups that no other has. A
    search that fails has found a part of the answer, which no later search enters, so each stays local.
    """
    network = _Network()
    members: dict[_T, int] = {}
    starts: list[int] = []
    ends: set[int] = set()
    for group in groups:
        entry, exit = network.vertex(), network.vertex()
        network.room[entry][exit] = 1
        for member in group:
            if member in near:
                starts.append(entry)
            elif member in far:
                ends.add(exit)
            else:
                if member not in members:
                    members[member] = network.vertex()
                network.room[members[member]][entry] = network.room[exit][members[member]] = _UNLIMITED
    reached: set[int] = set()
    for start in starts:
        while start not in reached:
            network.push(start, ends, reached)
    return {*near, *(member for member, vertex in members.items() if vertex in reached)}


_UNLIMITED = 1 << 60


class _Network:
    def __init__(self) -> None:
        self.room: list[defaultdict[int, int]] = []
        """For each vertex, how many more paths may go to each other."""

    def vertex(self) -> int:
        self.room.append(defaultdict(int))
        return len(self.room) - 1

    def push(self, start: int, ends: set[int], reached: set[int]) -> None:
        """Take the shortest path to an end or, if there is none, add all that can be reached."""
        before, pending = {start: start}, deque([start])
        while pending:
            vertex = pending.popleft()
            if vertex in ends:
                while vertex != start:
                    self.room[before[vertex]][vertex] -= 1
                    self.room[vertex][before[vertex]] += 1
                    vertex = before[vertex]
                return
            for other, room in self.room[vertex].items():
                if room and other not in before and other not in reached:
                    before[other] = vertex
                    pending.append(other)
        reached.update(before)
