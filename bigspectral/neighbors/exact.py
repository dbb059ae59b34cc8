"""The exact search: each query visits every cell that the triangle inequality cannot rule out."""

from collections.abc import Iterator

import numpy as np

from bigspectral.neighbors import scan
from bigspectral.neighbors.lists import squares_of
from bigspectral.neighbors.table_blocks import CellList, QueryGroups, SearchBlock
from bigspectral.numerics.groups import offsets

# Groups of queries whose visits are planned at once.
_BATCH = 256


class Visitor:
    """One block of queries and the neighbours found for them so far."""

    def __init__(self, queries: QueryGroups, keys: np.ndarray) -> None:
        self.queries, self.keys = queries, keys.copy()
        self._rows: np.ndarray | None = None

    def visit_home(self, table: SearchBlock) -> None:
        """Scan each query's own cell, if it is in this block, to get a first bound."""
        cells = self.queries.homes - table.first_cell
        here = (cells >= 0) & (cells < len(table.centers))
        self._scan(table, self.queries.spans, cells[here], offsets(here))

    def visit_others(self, table: SearchBlock) -> None:
        """Scan the other cells of this block that may hold a neighbour, nearest first."""
        for groups, (group, cell, apart) in self._pairs(
            table, scan.pack(table.centers), int(table.first_cell)
        ):
            order = np.argsort(group << 32 | apart.view(np.int32))
            limits = offsets(np.bincount(group, minlength=groups.stop - groups.start))
            self._scan(
                table, self.queries.spans[groups.start : groups.stop + 1], cell[order], limits
            )

    def wanted_cells(self, cells: CellList) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In batches, the groups and the cells of the visits that may be needed."""
        for groups, (group, cell, _) in self._pairs(cells, cells.center_tiles, 0):
            yield groups.start + group, cell

    def _pairs(
        self, table: SearchBlock | CellList, tiles: np.ndarray, first_cell: int
    ) -> Iterator[tuple[slice, tuple[np.ndarray, ...]]]:
        """Batches of groups, each with the (group, cell, distance) of its allowed visits."""
        queries, spans = self.queries, self.queries.spans
        extent = np.where(
            self.queries.numbers >= 0, queries.to_center + np.sqrt(squares_of(self.keys[:, -1])), 0
        )
        near = np.maximum.reduceat(extent[: spans[-1]], spans[:-1]) * np.float32(1.0001)
        far = table.radii

        for start in range(0, len(near), _BATCH):
            groups = slice(start, min(start + _BATCH, len(near)))
            centers = queries.centers[groups]
            # Consecutive groups lie together, so one ball around them rules out the far cells.
            middle = centers.mean(axis=0, keepdims=True)
            ball = (np.linalg.norm(centers - middle, axis=1) + near[groups]).max() * 1.001
            cells = np.flatnonzero(
                scan.distances_to_tiles(middle, tiles, len(far))[0] <= ball + far
            )
            apart = scan.distances_to_tiles(centers, scan.pack(table.centers, cells), len(cells))
            group, place = np.nonzero(apart <= near[groups, None] + far[cells])
            away = cells[place] + first_cell != queries.homes[groups][group]
            group, place = group[away], place[away]
            yield groups, (group, cells[place], apart[group, place])

    def _scan(
        self, table: SearchBlock, spans: np.ndarray, candidates: np.ndarray, limits: np.ndarray
    ) -> None:
        if not len(candidates):
            return
        if self._rows is None:
            self._rows = scan.unpack(self.queries.tiles, len(self.queries.numbers))
        scan.scan(
            scan.Queries(self._rows, self.queries.numbers, self.keys),
            self.queries.tiles,
            scan.Visits(spans, candidates, limits),
            scan.Cells.of(table),
        )


def search_all(rows: np.ndarray, numbers: np.ndarray, keys: np.ndarray, table: SearchBlock) -> None:
    """Update the lists of a few rows that have no home cell, from every cell of the block."""
    n_cells = len(table.centers)
    visits = scan.Visits(offsets([len(rows)]), np.arange(n_cells), offsets([n_cells]))
    scan.scan(scan.Queries(rows, numbers, keys), scan.pack(rows), visits, scan.Cells.of(table))
