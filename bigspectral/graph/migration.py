"""Moves rows to the block that holds most of their neighbours, so that blocks follow the graph.

Blocks are first cut by straight borders, which strand a fringe of each cluster among strangers.
Those rows thicken every halo and, having nobody to merge with, spoil the coarse levels.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, Wanted, fetch, joined, with_halo
from bigspectral.blocks.refs import Exchange
from bigspectral.graph.blocked import localize
from bigspectral.numerics.groups import offsets, sort_by_group

# A halo under this share of the rows costs less than moving them would.
_THIN = 0.1
# The first ballot takes about half of what any number can, and each later one half of the rest.
_BALLOTS = 4
_VOTERS = 10
# No block grows past this multiple of the mean, for which the plan has room.
_LARGEST = 1.2


class Migration(NamedTuple):
    #: The neighbour lists in the new blocks and numbers, each row with its `index` in the input.
    lists: Blocks
    bounds: np.ndarray
    #: For the rows of each old block, their new `number`.
    numbers: Blocks


def migrate(engine: Engine, lists: Blocks, indexed: Blocks, bounds: np.ndarray) -> Migration | None:
    """From blocks of `found`, `distances` and `original`, and of `index`. None if needless."""
    if (count := len(lists)) <= 2:
        return None
    listed = engine.map(_find_listed_rows, lists, bounds[:-1].tolist())
    wanted = Wanted.of(engine, listed, bounds)
    if wanted.cuts[:, -1].sum() < _THIN * bounds[-1]:
        return None
    homes = engine.map(_stay, listed, range(count))
    for _ in range(_BALLOTS):
        wishes = engine.map(_vote, listed, homes, fetch(homes, "home", wanted), count=count)
        sizes, arrivals = np.sum(engine.pick(wishes, "tally"), axis=0)
        room = np.maximum(_LARGEST * bounds[-1] / count - sizes, 0)
        homes = engine.map(_admit, homes, wishes, shares=room / np.maximum(arrivals, 1))
    moved = np.array(engine.pick(homes, "counts"))
    new_bounds = offsets(moved.sum(axis=0))
    numbers = engine.map(_number_rows, homes, new_bounds[:-1] + moved.cumsum(axis=0) - moved)
    renumbered = engine.map(_renumber, listed, numbers, fetch(numbers, "number", wanted))
    del listed, wanted
    # A block that all its rows have left is no more.
    moved = moved[:, moved.any(axis=0)]
    cuts = np.pad(moved.cumsum(axis=1), ((0, 0), (1, 0)))
    arrivals = Exchange(_send_lists, (renumbered, lists, indexed), cuts, moved > 0)
    return Migration(engine.map(joined, arrivals), np.unique(new_bounds), numbers)


def _find_listed_rows(lists: Block, start: int) -> Block:
    """Each row's neighbours and then its original."""
    listed = np.column_stack([lists["found"], lists["original"]])
    columns, halo = localize(listed, start, len(listed))
    return {"columns": columns, "halo": halo}


def _stay(listed: Block, number: int) -> Block:
    return {"home": np.full(len(listed["columns"]), number, np.int16)}


def _vote(listed: Block, homes: Block, halo: Iterable, count: int) -> Block:
    """The `rows` that would rather be in another block, and their `wish`. A tie keeps a row."""
    own, columns = homes["home"], listed["columns"]
    known = np.append(with_halo(own, halo, len(listed["halo"])), np.int16(-1))
    votes = known.take(columns[:, :-1][:, :_VOTERS].T, mode="wrap")
    copies = np.flatnonzero(columns[:, -1] >= 0)
    votes[:, copies] = known[columns[copies, -1]]
    rows = np.flatnonzero(2 * (votes == own).sum(axis=0, dtype=np.int8) < len(votes))
    votes = np.vstack([own[rows], votes[:, rows]])
    tallies = sum((votes == vote).view(np.int8) for vote in votes) * (votes >= 0)
    wish = votes[tallies.argmax(axis=0), np.arange(len(rows))]
    rows, wish = rows[wish != votes[0]], wish[wish != votes[0]]
    tally = np.array([np.bincount(blocks, minlength=count) for blocks in (own, wish)])
    return {"rows": rows, "wish": wish, "tally": tally}


def _admit(homes: Block, wishes: Block, shares: np.ndarray) -> Block:
    """Grant each block's share of the wishes for it, to the first rows that have them."""
    order, starts = sort_by_group(wishes["wish"], len(shares))
    rows, wish, home = wishes["rows"][order], wishes["wish"][order], homes["home"].copy()
    is_granted = np.arange(1, len(rows) + 1) - starts[wish] <= (shares * np.diff(starts))[wish]
    home[rows[is_granted]] = wish[is_granted]
    return {"home": home, "counts": np.bincount(home, minlength=len(shares))}


def _number_rows(homes: Block, firsts: np.ndarray) -> Block:
    order, starts = sort_by_group(homes["home"], len(firsts))
    number = np.empty(len(order), np.int32)
    number[order] = np.arange(len(order)) + np.repeat(firsts - starts[:-1], homes["counts"])
    return {"number": number}


def _renumber(listed: Block, numbers: Block, halo: Iterable) -> Block:
    known = np.append(with_halo(numbers["number"], halo, len(listed["halo"])), np.int32(-1))
    order = np.argsort(numbers["number"], kind="stable").astype(np.int32)
    return {"listed": known.take(listed["columns"], mode="wrap"), "order": order}


def _send_lists(renumbered: Block, lists: Block, indexed: Block, span: slice) -> Block:
    rows = renumbered["order"][span]
    listed = renumbered["listed"].take(rows, axis=0)
    return {
        "found": listed[:, :-1].copy(),
        "original": listed[:, -1].copy(),
        "distances": lists["distances"].take(rows, axis=0),
        "index": indexed["index"][rows],
    }
