"""The row of each box and the order within each row. Only this module calls fast-sugiyama."""

from collections.abc import Iterator, Sequence

import fast_sugiyama

from onnxkit._viewer.layout.cells import Link, Spot


def order(count: int, links: Sequence[Link]) -> Iterator[list[list[Spot]]]:
    """The rows of each connected piece of an acyclic graph of `count` cells."""
    pairs = list(dict.fromkeys((link.source, link.target) for link in links))
    linked = sorted({cell for pair in pairs for cell in pair})
    # The library numbers the lanes after the cells, whose numbers must therefore have no gaps.
    number = {cell: at for at, cell in enumerate(linked)}
    edges = [(number[source], number[target]) for source, target in pairs]
    for positions, _, _, steps in fast_sugiyama.from_edges(edges, dummy_vertices=True) if edges else ():
        heights = {y: row for row, y in enumerate(sorted({y for _, (_, y) in positions}, reverse=True))}
        spots = {
            at: Spot(linked[int(at)] if int(at) < len(linked) else None, heights[y], x)
            for at, (x, y) in positions
        }
        for upper, lower in steps or ():
            spots[upper].below.append(spots[lower])
            spots[lower].above.append(spots[upper])
        rows: list[list[Spot]] = [[] for _ in heights]
        for spot in sorted(spots.values(), key=lambda spot: spot.hint):
            rows[spot.row].append(spot)
        yield rows
    yield from ([[Spot(cell, 0, 0)]] for cell in range(count) if cell not in number)
