"""Which cells each query visits, and the visits themselves.

Queries are a block with `tiles`, `to_center`, and groups that share a home cell: `spans`
(offsets), `homes` (the cells' global numbers), and those cells' `centers` and `spreads`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block
from bigspectral.neighbors import scan
from bigspectral.neighbors.lists import empty_keys, squares_of
from bigspectral.numerics.groups import offsets

# Groups of queries whose visits are planned at once.
_BATCH = 256


@dataclass(frozen=True)
class Rule:
    """How far a search looks.

    A query visits a cell if that cell's centre is at most `margin` neighbour distances farther
    from it than its own, and the two centres are at most `reach` times their spreads apart. With
    no `reach` it visits every cell that the triangle inequality cannot rule out: an exact search.
    """

    margin: float = 1.0
    reach: float | None = None


class Visitor:
    """One block of queries and the neighbours found for them so far."""

    def __init__(self, queries: Block, selves: np.ndarray, lists: Block, rule: Rule) -> None:
        """`selves` holds the queries' own numbers; those with a negative one are skipped."""
        self.queries, self.selves, self.rule = queries, selves, rule
        self.keys = lists["keys"].copy()
        self._rows: np.ndarray | None = None

    @property
    def lists(self) -> Block:
        return {"keys": self.keys}

    def visit_home(self, table: Block) -> None:
        """Scan each query's own cell, if it is in this block, to get a first bound."""
        cells = self.queries["homes"] - table["first_cell"]
        here = (cells >= 0) & (cells < len(table["centers"]))
        self._scan(table, self.queries["spans"], cells[here], offsets(here))

    def visit_others(self, table: Block) -> None:
        """Scan the other cells of this block that the rule allows, nearest first."""
        for groups, (group, cell, apart) in self._pairs(table):
            order = np.argsort(group << 32 | apart.view(np.int32))
            limits = offsets(np.bincount(group, minlength=groups.stop - groups.start))
            self._scan(
                table, self.queries["spans"][groups.start : groups.stop + 1], cell[order], limits
            )

    def visit_all(self, table: Block) -> None:
        """Scan every cell, for queries that form one group with no home."""
        n_cells = len(table["centers"])
        self._scan(table, offsets([len(self.selves)]), np.arange(n_cells), offsets([n_cells]))

    def wanted_cells(self, cells: Block) -> np.ndarray:
        """Which of these cells any query may visit."""
        wanted = np.zeros(len(cells["centers"]), bool)
        for _, (_, cell, _) in self._pairs(cells):
            wanted[cell] = True
        return wanted

    def _pairs(self, table: Block) -> Iterator[tuple[slice, tuple[np.ndarray, ...]]]:
        """Batches of groups, each with the (group, cell, distance) of its allowed visits."""
        queries, reach = self.queries, self.rule.reach
        spans = queries["spans"]
        extent = np.where(
            self.selves >= 0, queries["to_center"] + np.sqrt(squares_of(self.keys[:, -1])), 0
        )
        near = np.maximum.reduceat(extent[: spans[-1]], spans[:-1]) * np.float32(1.0001)
        far = table["radii"]
        if reach is not None:
            # A group whose lists are not full yet must look everywhere.
            near = np.where(np.isinf(near), near, queries["spreads"] * np.float32(reach))
            far = table["spreads"] * np.float32(reach)
        tiles = scan.pack(table["centers"])
        for start in range(0, len(near), _BATCH):
            groups = slice(start, min(start + _BATCH, len(near)))
            centers = queries["centers"][groups]
            # Consecutive groups lie together, so one ball around them rules out the far cells.
            middle = centers.mean(axis=0, keepdims=True)
            ball = (np.linalg.norm(centers - middle, axis=1) + near[groups]).max() * 1.001
            cells = np.flatnonzero(
                scan.distances_to_tiles(middle, tiles, len(far))[0] <= ball + far
            )
            apart = scan.distances_to_tiles(centers, scan.pack(table["centers"], cells), len(cells))
            group, place = np.nonzero(apart <= near[groups, None] + far[cells])
            away = cells[place] + table["first_cell"] != queries["homes"][groups][group]
            group, place = group[away], place[away]
            yield groups, (group, cells[place], apart[group, place])

    def _scan(
        self, table: Block, spans: np.ndarray, candidates: np.ndarray, limits: np.ndarray
    ) -> None:
        if not len(candidates):
            return
        if self._rows is None:
            self._rows = scan.unpack(self.queries["tiles"], len(self.selves))
        is_exact = self.rule.reach is None
        longest = int(np.diff(spans).max()) + 2 * scan.TILE
        scan.scan(
            self._rows,
            self.queries["tiles"],
            self.selves,
            np.zeros(len(self.selves), np.float32) if is_exact else self.queries["to_center"],
            spans,
            np.append(candidates, [0, 0, 0]).astype(np.int32),
            limits,
            table["tiles"],
            table["numbers"],
            table["cells"],
            table["centers"],
            table["radii"] if is_exact else np.zeros_like(table["radii"]),
            np.float32(self.rule.margin * 1.0001),
            self.keys,
            np.zeros(longest, np.int32),
            np.zeros(longest, np.float32),
            np.empty((4, longest), np.float32),
            np.empty((4, scan.TILE), np.float32),
        )


def empty_lists(n_rows: int, k: int) -> Block:
    return {"keys": empty_keys(n_rows, k)}
