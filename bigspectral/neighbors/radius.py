"""All pairs of rows within a distance, for the ε graph and the full graph."""

from collections.abc import Iterable

import numpy as np

from bigspectral.blocks import Blocks, Engine, Pairs, Pieces, joined
from bigspectral.neighbors import scan
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.table_blocks import CellList, SearchBlock

# Distances computed at once.
_BATCH = 1 << 22
# Float32 rounding must not drop a pair that is exactly at the radius.
_SLACK = 1 + 1e-6


def share_within(sample: np.ndarray, radius: float) -> float:
    """The share of pairs of different rows within the radius."""
    some = sample[:: 1 + len(sample) ** 2 // (4 * _BATCH)]
    n_close = int((scan.distances(some, sample) <= radius).sum()) - len(some)
    return n_close / max(1, len(some) * (len(sample) - 1))


def pairs_within(engine: Engine, index: Index, radius: float) -> Blocks[Pairs]:
    """The pairs of each block's rows, the diagonal included."""
    blocks = index.blocks()
    wanted = engine.collect(_find_reachable, blocks, cells=index.cells, radius=radius * _SLACK)
    pieces = [Pieces(blocks[b] for b in index.blocks_with(cells)) for cells in wanted]
    return engine.map(_find_pairs, blocks, pieces, radius=radius * _SLACK)


def _reachable(
    table: SearchBlock, cell: int, others: SearchBlock | CellList, radius: float
) -> np.ndarray:
    apart = np.linalg.norm(others.centers - table.centers[cell], axis=1)
    return apart <= table.radii[cell] + others.radii + radius


def _find_reachable(table: SearchBlock, cells: CellList, radius: float) -> np.ndarray:
    wanted = np.zeros(len(cells.radii), bool)
    for cell in range(len(table.radii)):
        wanted |= _reachable(table, cell, cells, radius)
    return np.flatnonzero(wanted)


def _find_pairs(table: SearchBlock, others: Iterable[SearchBlock], radius: float) -> Pairs:
    parts = []
    for other in others:
        starts, sizes = other.cells[:-1], np.diff(other.cells)
        for cell, (lo, hi) in enumerate(zip(table.cells[:-1], table.cells[1:], strict=True)):
            near = np.flatnonzero(_reachable(table, cell, other, radius))
            if not len(near):
                continue
            members = np.concatenate([np.arange(starts[c], starts[c] + sizes[c]) for c in near])
            queries = scan.take_rows(table.tiles, np.arange(lo, hi))
            for some in np.array_split(members, -(-len(members) * len(queries) // _BATCH)):
                distances = scan.distances(queries, scan.take_rows(other.tiles, some))
                row, column = np.nonzero(distances <= radius)
                found = other.numbers[some[column]]
                parts.append(Pairs((lo + row).astype(np.int32), found, distances[row, column]))
    return joined(parts)
