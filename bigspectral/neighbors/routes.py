"""The approximate search: each row visits its own cell and a fixed number of the nearest others.

A visit offers the cell's rows to the visitor, and the visitor to them, which finds as much as
twice the visits would. Rows travel to the blocks that they visit, and what they find travels back.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Blocks, Engine, joined, shuffle
from bigspectral.blocks.refs import Exchange
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import codes, scan
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import empty_keys, found_of, offer_all
from bigspectral.neighbors.table_blocks import CellList, Finds, Itinerary, Keys, Routes, SearchBlock
from bigspectral.numerics.groups import sort_by_group

# A row chooses among the cells nearest to its own: this many for each visit, which take a fifth as
# long to measure as the visits do.
_CANDIDATES = 64
# Home cells whose candidates are found at once.
_BATCH = 64
# Among very many cells, so many of a batch pool this multiple of the candidates for all of it.
_SCOUTS, _POOL = 4, 8


@dataclass(frozen=True)
class _Travellers(Itinerary):
    """The rows of one block that visit another."""

    #: Per row: its own number, and the key of its last neighbour so far.
    numbers: np.ndarray
    last: np.ndarray


@dataclass(frozen=True)
class Hosted(Keys, Finds):
    """A block's lists after others' visits, and what the visitors found."""

    #: Where the finds for each of the visitors' blocks start.
    cuts: np.ndarray


def score_cells(rows: np.ndarray, cells: CellList, pool: np.ndarray | None = None) -> np.ndarray:
    """For a few rows, a score for every cell: the lower, the likelier it holds their neighbours."""
    tiles, handicaps = cells.center_tiles, cells.handicaps
    if pool is not None and len(pool) < len(handicaps):
        tiles, handicaps = scan.pack(cells.centers, pool), handicaps[pool]
    return scan.distances_to_tiles(rows, tiles, len(handicaps)) ** 2 + handicaps


def _pool(batch: np.ndarray, cells: CellList, count: int) -> np.ndarray:
    """The cells among which each of a batch of near centres has its `count` best.

    Scoring every cell for every other would cost more than the visits from 100 million rows on.
    """
    size = _POOL * (count + 1)
    if len(cells.centers) <= _SCOUTS * size:
        return np.arange(len(cells.centers))
    scouts = batch[np.linspace(0, len(batch) - 1, _SCOUTS).astype(int)]
    return np.unique(np.argpartition(score_cells(scouts, cells), size, axis=1)[:, :size])


def plan_routes(
    table: SearchBlock, cells: CellList, n_visits: int, cell_bounds: np.ndarray
) -> Routes:
    """A block's padded rows, with their visits away from home."""
    rows, homes = codes.padded_rows(table.tiles, len(table.numbers)), table.homes
    hosts = codes.encode(table, rows)
    keys, handicaps = empty_keys(len(rows), n_visits), cells.handicaps
    centers = scan.Queries(codes.pad(cells.centers), handicaps, keys)
    count = min(_CANDIDATES * n_visits, len(handicaps) - 1)
    for first in range(0, len(homes), _BATCH):
        batch = table.centers[first : first + _BATCH]
        pool = _pool(batch, cells, count)
        for cell, scores in enumerate(score_cells(batch, cells, pool), first):
            scores[pool == homes[cell]] = np.nan
            near = np.argpartition(scores, count)[:count]
            codes.rank(hosts, cell, centers, pool[near[np.argsort(scores[near])]])
    visits = by_cell(rows, found_of(keys))
    return Routes(
        **visits.arrays(), cuts=np.searchsorted(visits.cells, cell_bounds.astype(np.int32))
    )


def by_cell(rows: np.ndarray, routes: np.ndarray) -> Itinerary:
    """From a line of cells for each row. Cell −1 is no visit."""
    flat = routes.reshape(-1).astype(np.int32, copy=False)
    order, starts = sort_by_group(flat + 1, int(flat.max(initial=0)) + 2)
    order = order[starts[1] :]
    return Itinerary(rows, flat[order], order.astype(np.int32) // np.int32(routes.shape[1]))


def visit_within(table: SearchBlock, routes: Routes, k: int) -> Keys:
    hosts, first = codes.encode(table, routes.rows), table.first_cell.astype(np.int32)
    queries = scan.Queries(hosts.rows, hosts.numbers, empty_keys(len(hosts.rows), k))
    # The home cell first, whose neighbours rule out most rows of the others.
    findable = np.flatnonzero(hosts.numbers >= 0).astype(np.int32)
    homes = np.arange(len(hosts.centers), dtype=np.int32).repeat(np.diff(hosts.cells))
    codes.visit(queries, findable, homes[findable], hosts)
    codes.visit(queries, routes.visitors, routes.cells - first, hosts, queries.keys)
    return Keys(queries.keys)


def visit_across(
    engine: Engine,
    index: Index,
    routes: Blocks[Routes],
    lists: Blocks[Keys],
    checkpoint: Checkpoint | None,
) -> Blocks[Hosted]:
    """Nothing if no row leaves its own."""
    cuts, starts = np.array(engine.pick(routes, "cuts")), index.table.bounds[:-1].tolist()
    is_sent = (np.diff(cuts) > 0) & ~np.eye(len(cuts), dtype=bool)
    if not is_sent.any():
        return []
    travellers = Exchange(_send_visitors, (routes, lists, starts), cuts, is_sent)
    return engine.map_durably(
        checkpoint, _host, index.blocks(), routes, lists, travellers, bounds=index.table.bounds
    )


def return_finds(engine: Engine, index: Index, hosted: Blocks[Hosted]) -> Blocks[Keys]:
    """The lists, with what their rows found in other blocks."""
    finds = shuffle(engine, hosted, Finds)
    return engine.map(_take_finds, hosted, finds, index.table.bounds[:-1].tolist())


def _send_visitors(routes: Routes, lists: Keys, start: int, span: slice) -> _Travellers:
    sent, visitors = np.unique(routes.visitors[span], return_inverse=True)
    return _Travellers(
        rows=routes.rows.take(sent, axis=0),
        cells=routes.cells[span].copy(),
        visitors=visitors.astype(np.int32),
        numbers=sent + np.int32(start),
        last=lists.keys[sent, -1],
    )


def _host(
    table: SearchBlock,
    routes: Routes,
    lists: Keys,
    travellers: Iterable[_Travellers],
    bounds: np.ndarray,
) -> Hosted:

    hosts, own = codes.encode(table, routes.rows), lists.keys.copy()
    parts = [Finds(np.empty(0, np.int32), np.empty(0, np.int64))]
    for party in travellers:
        # Full of the last neighbour so far, so that only nearer rows enter.
        keys = party.last[:, None].repeat(own.shape[1], axis=1)
        queries = scan.Queries(party.rows, party.numbers, keys)
        cells = party.cells - table.first_cell.astype(np.int32)
        codes.visit(queries, party.visitors, cells, hosts, own)
        is_new = keys < party.last[:, None]
        parts.append(Finds(party.numbers.repeat(is_new.sum(1)), keys[is_new]))
    found = joined(parts)
    cuts = np.searchsorted(found.finders, bounds.astype(np.int32))
    return Hosted(**found.arrays(), keys=own, cuts=cuts)


def _take_finds(hosted: Hosted, finds: Iterable[Finds], start: int) -> Keys:
    keys = hosted.keys.copy()
    for part in finds:
        offer_all(keys, part.finders - np.int32(start), part.finds)
    return Keys(keys)
