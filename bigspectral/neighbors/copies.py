"""Finds groups of near-copies, whose rows would list only one another and form islands.

A group is a connected set of rows that is far tighter than the spacing of ordinary rows, yet
sits among them. It is replaced by its first row, as exact copies already are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bigspectral.blocks import Blocks, Engine, NeighborLists
from bigspectral.blocks.records import Originals
from bigspectral.neighbors import scan
from bigspectral.neighbors.lists import found_of, squares_of
from bigspectral.neighbors.table import Table
from bigspectral.neighbors.table_blocks import CellBlock, Keys
from bigspectral.numerics.groups import group_sums

# The spacing of ordinary rows is this quantile of the distance to the last neighbour.
_ORDINARY = 0.75
# Two rows of a group are typically under this share of that spacing apart, and the group is this
# many times as dense. In few columns that is the stricter test, and spares real dense clusters.
_TIGHT = 1 / 3
_DENSER = 1e4
# A tight group farther than this many spacings from other rows is a cluster of its own.
_AMONG = 1.6


@dataclass(frozen=True)
class _Grouped(Originals):
    has_groups: np.ndarray


@dataclass(frozen=True)
class Regrouped(Keys, Originals):
    """Lists, with the copies that the search for them left out."""


def ordinary_spacing(engine: Engine, lists: Blocks[Keys]) -> float:
    last = np.concatenate(engine.collect(_sample_radii, lists))
    return float(np.sqrt(np.quantile(last, _ORDINARY))) if len(last) else 0.0


def _sample_radii(lists: Keys) -> np.ndarray:
    last = squares_of(lists.keys[:: 1 + len(lists.keys) // 2000, -1])
    return last[np.isfinite(last)]


def tight_groups(
    engine: Engine, table: Table, lists: Blocks[Keys], spacing: float
) -> Blocks | None:
    """Originals that also point each tight group at its first row; None if none."""
    copies = engine.map(
        _group_near_copies, table.blocks, lists, table.bounds[:-1].tolist(), spacing=spacing
    )
    return copies if any(engine.pick(copies, "has_groups")) else None


def _group_near_copies(table: CellBlock, lists: Keys, start: int, spacing: float) -> _Grouped:
    original = table.original.copy()
    tight = spacing * min(_TIGHT, _DENSER ** (-1 / table.tiles.shape[1]))
    close = np.flatnonzero(squares_of(lists.keys[:, -1]) < tight**2)
    if len(close) <= (k := lists.keys.shape[1]):
        return _Grouped(original, np.array(False))
    listed = found_of(lists.keys[close]) - start
    places = np.minimum(np.searchsorted(close, listed), len(close) - 1)
    row, slot = np.nonzero(close[places] == listed)
    links = coo_array((np.ones(len(row), bool), (row, places[row, slot])), shape=(len(close),) * 2)
    count, group = connected_components(links, directed=False)
    sizes = np.bincount(group)
    rows = scan.take_rows(table.tiles, close)
    rows -= (group_sums(rows, group, count) / sizes[:, None]).astype(np.float32)[group]
    apart = np.sqrt(2 * np.bincount(group, np.einsum("ij,ij->i", rows, rows)) / sizes)
    first = close[np.unique(group, return_index=True)[1]][group]
    # A chance clump of ordinary rows also lists rows around it; near-copies list only each other.
    in_block = np.bincount(group, ((listed >= 0) & (listed < len(original))).sum(axis=1))
    is_closed = np.bincount(group[row], minlength=count) == in_block
    is_copy = ((apart < tight) & is_closed & (sizes > k))[group] & (first != close)
    original[close[is_copy]] = start + first[is_copy]
    return _Grouped(original, np.array(is_copy.any()))


def keep_lone_groups(
    table: CellBlock, copies: Originals, before: Keys, after: Keys, start: int, spacing: float
) -> Regrouped:
    """The lists after grouping, but those before it for groups that are clusters of their own."""
    original = copies.original
    grouped = original != table.original
    leader = np.where(grouped, original - start, np.arange(len(original)))
    is_leader = np.bincount(leader[grouped], minlength=len(original)) > 0
    is_lone = (is_leader & (squares_of(after.keys[:, -1]) > (_AMONG * spacing) ** 2))[leader]
    return Regrouped(
        keys=np.where(is_lone[:, None], before.keys, after.keys),
        original=np.where(is_lone, table.original, original),
    )


def finish_lists(lists: Keys, copies: Originals, start: int) -> NeighborLists:
    """Lists with plain distances. A row at distance 0 from an earlier one becomes its copy.

    That catches identical rows that a block border kept apart.
    """
    found, distances = found_of(lists.keys), np.sqrt(squares_of(lists.keys))
    original = copies.original.copy()
    touching = np.flatnonzero(distances[:, 0] == 0)
    first = np.where(distances[touching] == 0, found[touching], np.iinfo(np.int32).max).min(axis=1)
    is_later = first < start + touching
    original[touching[is_later]] = first[is_later]
    return NeighborLists(found, distances, original)
