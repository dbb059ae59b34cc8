"""Moves rows to the block that holds most of their neighbours, so that blocks follow the graph.

Blocks are first cut by straight borders, which strand a fringe of each cluster among strangers.
Those rows thicken every halo and, having nobody to merge with, spoil the coarse levels.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import (
    Block,
    Blocks,
    Engine,
    NeighborLists,
    Values,
    Wanted,
    fetch,
    joined,
    with_halo,
)
from bigspectral.blocks.records import Indexed
from bigspectral.blocks.refs import Exchange
from bigspectral.graph.blocked import localize
from bigspectral.graph.graph_blocks import Columns
from bigspectral.numerics.groups import offsets, ranges, sort_by_group

# A halo under this share of the rows costs less than moving them would.
_THIN = 0.1
# The first ballot takes about half of what any number can, and each later one half of the rest.
_BALLOTS = 4
# Only the nearest vote, since counting costs the square of their number.
_VOTERS = 10
# No block grows past this multiple of the mean, for which the plan has room.
_LARGEST = 1.2


@dataclass(frozen=True)
class MovedLists(NeighborLists, Indexed):
    """Lists whose rows have left the table's order."""


@dataclass(frozen=True)
class _Homes(Values):
    """The block that each row is to be in, and how many rows that makes for each block."""

    counts: np.ndarray


@dataclass(frozen=True)
class _Wishes(Block):
    """The rows that would rather be in another block, and which that is."""

    rows: np.ndarray
    wish: np.ndarray
    #: Per block: the rows that are in it, and those that wish to be.
    tally: np.ndarray


@dataclass(frozen=True)
class _Renumbered(Block):
    """Each row's neighbours and original by their new numbers, and the rows in their new order."""

    listed: np.ndarray
    order: np.ndarray


class Migration(NamedTuple):
    #: The neighbour lists in the new blocks and numbers.
    lists: Blocks[MovedLists]
    bounds: np.ndarray
    #: For the rows of each old block, their new numbers.
    numbers: Blocks[Values]


def migrate(
    engine: Engine, lists: Blocks[NeighborLists], indexed: Blocks[Indexed], bounds: np.ndarray
) -> Migration | None:
    """`indexed` has each row's `index` in the input. None if the halos are thin already."""
    if (count := len(lists)) <= 2:
        return None
    listed = engine.map(_find_listed_rows, lists, bounds[:-1].tolist())
    wanted = Wanted.of(engine, listed, bounds)
    if wanted.cuts[:, -1].sum() < _THIN * bounds[-1]:
        return None
    homes = engine.map(_stay, listed, range(count))
    for _ in range(_BALLOTS):
        wishes = engine.map(_vote, listed, homes, fetch(homes, wanted), count=count)
        sizes, arrivals = np.sum(engine.pick(wishes, "tally"), axis=0)
        room = np.maximum(_LARGEST * bounds[-1] / count - sizes, 0)
        homes = engine.map(_admit, homes, wishes, shares=room / np.maximum(arrivals, 1))
    moved = np.array(engine.pick(homes, "counts"))
    new_bounds = offsets(moved.sum(axis=0))
    numbers = engine.map(_number_rows, homes, new_bounds[:-1] + moved.cumsum(axis=0) - moved)
    renumbered = engine.map(_renumber, listed, numbers, fetch(numbers, wanted))
    del listed, wanted
    # A block that all its rows have left is no more.
    moved = moved[:, moved.any(axis=0)]
    cuts = np.pad(moved.cumsum(axis=1), ((0, 0), (1, 0)))
    arrivals = Exchange(_send_lists, (renumbered, lists, indexed), cuts, moved > 0)
    return Migration(engine.map(joined, arrivals), np.unique(new_bounds), numbers)


def _find_listed_rows(lists: NeighborLists, start: int) -> Columns:
    """Each row's neighbours and then its original."""
    listed = np.column_stack([lists.found, lists.original])
    columns, halo = localize(listed, start, len(listed))
    return Columns(halo, columns)


def _stay(listed: Columns, number: int) -> Values:
    return Values(np.full(len(listed.columns), number, np.int16))


def _vote(listed: Columns, homes: Values, halo: Iterable, count: int) -> _Wishes:
    """Each row wishes to be with most of its neighbours. A tie keeps it where it is."""
    own, columns = homes.x, listed.columns
    known = np.append(with_halo(own, halo, len(listed.halo)), np.int16(-1))
    votes = known.take(columns[:, :-1][:, :_VOTERS].T, mode="wrap")
    copies = np.flatnonzero(columns[:, -1] >= 0)
    votes[:, copies] = known[columns[copies, -1]]
    rows = np.flatnonzero(2 * (votes == own).sum(axis=0, dtype=np.int8) < len(votes))
    votes = np.vstack([own[rows], votes[:, rows]])
    tallies = sum((votes == vote).view(np.int8) for vote in votes) * (votes >= 0)
    wish = votes[tallies.argmax(axis=0), np.arange(len(rows))]
    rows, wish = rows[wish != votes[0]], wish[wish != votes[0]]
    tally = np.array([np.bincount(blocks, minlength=count) for blocks in (own, wish)])
    return _Wishes(rows, wish, tally)


def _admit(homes: Values, wishes: _Wishes, shares: np.ndarray) -> _Homes:
    """Grant each block's share of the wishes for it, to the first rows that have them."""
    order, starts = sort_by_group(wishes.wish, len(shares))
    rows, wish, home = wishes.rows[order], wishes.wish[order], homes.x.copy()
    is_granted = np.arange(1, len(rows) + 1) - starts[wish] <= (shares * np.diff(starts))[wish]
    home[rows[is_granted]] = wish[is_granted]
    return _Homes(home, np.bincount(home, minlength=len(shares)))


def _number_rows(homes: _Homes, firsts: np.ndarray) -> Values:
    order = sort_by_group(homes.x, len(firsts))[0]
    number = np.empty(len(order), np.int32)
    number[order] = ranges(firsts, homes.counts)
    return Values(number)


def _renumber(listed: Columns, numbers: Values, halo: Iterable) -> _Renumbered:
    known = np.append(with_halo(numbers.x, halo, len(listed.halo)), np.int32(-1))
    order = np.argsort(numbers.x, kind="stable").astype(np.int32)
    return _Renumbered(known.take(listed.columns, mode="wrap"), order)


def _send_lists(
    renumbered: _Renumbered, lists: NeighborLists, indexed: Indexed, span: slice
) -> MovedLists:
    rows = renumbered.order[span]
    listed = renumbered.listed.take(rows, axis=0)
    return MovedLists(
        found=listed[:, :-1].copy(),
        distances=lists.distances.take(rows, axis=0),
        original=listed[:, -1].copy(),
        index=indexed.index[rows],
    )
