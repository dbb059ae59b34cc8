"""The true neighbours, in all of the user's columns, of a few rows whose projections are searched.

They are found while the rows are projected, since no later step sees whole rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Blocks, Engine, NeighborLists
from bigspectral.inputs.rows import Chunk
from bigspectral.neighbors import codes, scan
from bigspectral.neighbors.lists import empty_keys, look_up, to_keys
from bigspectral.neighbors.projection import Projection
from bigspectral.neighbors.table_blocks import TableBlock

# Enough to know a recall to 0.015, for a twentieth of a fit's time.
_COUNT = 96
# Very wide rows have fewer, so that they hold at most this many values.
_VALUES = 2_000_000


class Witnesses(NamedTuple):
    rows: codes.Hosts | csr_array
    #: The length of their lists, which hold themselves too.
    k: int

    @classmethod
    def draw(cls, sample: Chunk, projection: Projection, k: int) -> Witnesses:
        n, d = sample.shape
        count = min(n, _COUNT, max(8, _VALUES // d) if isinstance(sample, np.ndarray) else n)
        rows = projection.prepare(sample[np.arange(count) * n // count])
        return cls(codes.as_one_cell(rows) if isinstance(rows, np.ndarray) else rows, k + 1)

    def empty_keys(self) -> np.ndarray:
        rows = self.rows.rows if isinstance(self.rows, codes.Hosts) else self.rows
        return empty_keys(rows.shape[0], self.k)

    def watch(self, keys: np.ndarray, index: np.ndarray, rows: Chunk, part: slice) -> None:
        """Offer the lists some prepared rows, whose numbers in the input are `index[part]`."""
        if isinstance(self.rows, codes.Hosts):
            # A list of zeros takes nothing, which leaves only the offers to the hosts.
            full = np.zeros((rows.shape[0], self.k), np.int64)
            codes.visit_all(scan.Queries(codes.pad(rows), index[part], full), self.rows, keys)
        else:
            own, theirs = (csr_array(x, dtype=np.float64) for x in (self.rows, rows))
            squares = own.power(2).sum(axis=1)[:, None] + theirs.power(2).sum(axis=1)
            squares -= 2 * (theirs @ own.T).toarray().T
            keys[:] = nearest_of([keys, to_keys(index[part], squares.clip(0))])


def nearest_of(lists: list[np.ndarray]) -> np.ndarray:
    """Lists merged into ones as long as the first."""
    return np.sort(np.hstack(lists), axis=1)[:, : lists[0].shape[1]].copy()


def true_recall(
    engine: Engine,
    truth: np.ndarray,
    table: Blocks[TableBlock],
    lists: Blocks[NeighborLists],
    bounds: np.ndarray,
) -> float:
    """The share of the witnesses' true neighbours in their finished lists. Copies are one row.

    `truth` holds row numbers of the input, each witness's own first, and −1 for none.
    """
    starts = bounds[:-1].tolist()
    index, located = np.hstack(
        engine.collect(_locate, table, lists, starts, wanted=np.unique(truth))
    )
    order = np.argsort(index)
    numbers = located[order[np.searchsorted(index, truth, sorter=order)]]
    own = numbers[:, 0]
    listed = np.column_stack([own, look_up(engine, _take_found, lists, bounds, own)])
    lines = np.arange(len(truth))[:, None] << 32
    return float(np.isin(lines + numbers, lines + listed)[:, 1:][truth[:, 1:] >= 0].mean())


def _locate(table: TableBlock, lists: NeighborLists, start: int, wanted: np.ndarray) -> np.ndarray:
    """The wanted input numbers that the block has, above the numbers that lists give for them."""
    rows = np.flatnonzero(np.isin(table.index, wanted))
    original = lists.original[rows]
    return np.array([table.index[rows], np.where(original < 0, start + rows, original)])


def _take_found(lists: NeighborLists, rows: np.ndarray) -> np.ndarray:
    return lists.found[rows]
