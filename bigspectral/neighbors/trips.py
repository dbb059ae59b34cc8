"""Queries travel to the blocks in which their neighbours can be, and only their finds come back.

An itinerary says what goes where: its `cuts` divide a list, of groups or of visits, by block.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, MaybeArray
from bigspectral.blocks.refs import Exchange, RoundTrip
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import scan
from bigspectral.neighbors.exact import Visitor
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import EMPTY, empty_keys, offer_all
from bigspectral.neighbors.table_blocks import (
    CellList,
    Finds,
    Itinerary,
    Keys,
    NewRoutes,
    NewRows,
    QueryGroups,
    SearchBlock,
)
from bigspectral.numerics.groups import offsets, ranges

# A worker holds all of a block's visitors at once, so a wave sends each row this often at most.
_TRIPS_PER_WAVE = 4
#: The number of every new row, which no row of a table has.
NOBODY = np.iinfo(np.int32).max


@dataclass(frozen=True)
class _Trips(Block):
    """The groups that may have neighbours in each block but their own, block after block."""

    groups: np.ndarray
    cuts: np.ndarray
    n_groups: np.ndarray


@dataclass(frozen=True)
class _Party(QueryGroups):
    """Some groups as queries of their own."""

    #: Per query: its place among all, and the key of its last neighbour if it has any yet.
    places: np.ndarray
    last: MaybeArray = None


@dataclass(frozen=True)
class _Visitors(Itinerary):
    #: Each row's place among all new rows.
    places: np.ndarray


def search_abroad(
    engine: Engine,
    index: Index,
    queries: list,
    lists: Blocks[Keys],
    k: int,
    checkpoint: Checkpoint | None,
) -> Blocks[Keys]:
    """Exact lists, from those that are exact within each query's home block."""
    if (count := len(index.table.blocks)) == 1:
        return lists
    cells = [index.shared_cells] * len(lists)
    plans = engine.map(_plan_trips, queries, lists, cells, cell_bounds=index.cell_bounds)
    cuts, n_groups = (np.array(engine.pick(plans, key)) for key in ("cuts", "n_groups"))
    is_sent = np.diff(cuts) > 0
    n_waves = -(-cuts[:, -1].sum() // max(1, _TRIPS_PER_WAVE * n_groups.sum()))
    waves = np.add.outer(range(len(lists)), range(count)) % max(1, n_waves)
    for wave in range(n_waves):
        parties = Exchange(_send_groups, (queries, plans, lists), cuts, is_sent & (waves == wave))
        finds = RoundTrip(parties, partial(_search_others, k=k), index.blocks())
        lists = engine.map_durably(checkpoint and checkpoint / f"wave{wave}", _merge, lists, finds)
    return lists


def search_first(
    engine: Engine, index: Index, queries: Blocks[NewRows], k: int, is_exact: bool
) -> Blocks[Keys]:
    """The lists of new rows: from their routes, or if `is_exact` from their home blocks."""
    cuts = np.array(engine.pick(queries, "cuts"))
    send, search = (_send_home, _search_home) if is_exact else (_send_visitors, _make_visits)
    parties = Exchange(send, (queries,), cuts, np.diff(cuts) > 0)
    finds = RoundTrip(parties, partial(search, k=k), index.blocks())
    return engine.map(_collect, queries, finds, k=k)


def _plan_trips(
    queries: QueryGroups, lists: Keys, cells: CellList, cell_bounds: np.ndarray
) -> _Trips:

    homes = np.searchsorted(cell_bounds, queries.homes, "right") - 1
    is_wanted = np.zeros((len(cell_bounds) - 1, len(homes)), bool)
    if len(homes):
        for groups, wanted in Visitor(queries, lists.keys).wanted_cells(cells):
            is_wanted[np.searchsorted(cell_bounds, wanted, "right") - 1, groups] = True
    is_wanted[homes, np.arange(len(homes))] = False
    cuts = offsets(is_wanted.sum(axis=1))
    return _Trips(is_wanted.nonzero()[1], cuts, np.array(len(homes)))


def _party(queries: QueryGroups, groups: np.ndarray) -> _Party:

    firsts = queries.spans[groups]
    spans = offsets(sizes := queries.spans[groups + 1] - firsts)
    places = ranges(firsts, sizes)
    return _Party(
        tiles=scan.pack(scan.take_rows(queries.tiles, places)),
        numbers=queries.numbers[places],
        to_center=queries.to_center[places],
        spans=spans,
        homes=queries.homes[groups],
        centers=queries.centers[groups],
        places=places.astype(np.int32),
    )


def _send_groups(queries: QueryGroups, plan: _Trips, lists: Keys, span: slice) -> _Party:
    party = _party(queries, plan.groups[span])
    return replace(party, last=lists.keys[party.places, -1])


def _search_others(table: SearchBlock, party: _Party, k: int) -> Finds:
    # Full of the last neighbour so far, so that only nearer rows enter.
    last = party.last[:, None]
    visitor = Visitor(party, np.broadcast_to(last, (len(last), k)))
    visitor.visit_others(table)
    return _finds(party.places, visitor.keys, last)


def _send_home(queries: QueryGroups, span: slice) -> _Party:
    return _party(queries, np.arange(span.start, span.stop))


def _search_home(table: SearchBlock, party: _Party, k: int) -> Finds:
    visitor = Visitor(party, empty_keys(len(party.places), k))
    visitor.visit_home(table)
    visitor.visit_others(table)
    return _finds(party.places, visitor.keys)


def _send_visitors(queries: NewRoutes, span: slice) -> _Visitors:
    visitors = queries.visitors[span]
    places = np.flatnonzero(np.bincount(visitors)).astype(np.int32)
    return _Visitors(
        rows=queries.rows.take(places, axis=0),
        cells=queries.cells[span],
        visitors=places.searchsorted(visitors).astype(np.int32),
        places=places,
    )


def _make_visits(table: SearchBlock, party: _Visitors, k: int) -> Finds:
    count = len(party.places)
    keys, cells = empty_keys(count, k), party.cells - table.first_cell
    # New rows may come one at a time, which would not repay coding the cells.
    new = scan.Queries(party.rows, np.full(count, NOBODY, np.int32), keys)
    scan.visit(new, party.visitors, cells, scan.Cells.of(table))
    return _finds(party.places, keys)


def _finds(places: np.ndarray, keys: np.ndarray, last: np.ndarray | int = EMPTY) -> Finds:
    is_new = keys < last
    return Finds(places[is_new.nonzero()[0]], keys[is_new])


def _merge(lists: Keys, finds: Iterable[Finds]) -> Keys:
    keys = lists.keys.copy()
    for part in finds:
        offer_all(keys, part.finders, part.finds)
    return Keys(keys)


def _collect(queries: NewRows, finds: Iterable[Finds], k: int) -> Keys:
    return _merge(Keys(empty_keys(len(queries.order), k)), finds)
