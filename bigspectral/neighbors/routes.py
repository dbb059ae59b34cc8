"""The approximate search: each row visits its own cell and a fixed number of the nearest others.

A visit offers the cell's rows to the visitor, and the visitor to them, which finds as much as
twice the visits would. Rows travel to the blocks that they visit, and what they find travels back.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine, MaybeArray, joined, shuffle
from bigspectral.blocks.refs import Exchange
from bigspectral.blocks.stored import Checkpoint
from bigspectral.neighbors import codes, scan
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import empty_keys, found_of, offer_all
from bigspectral.neighbors.table_blocks import (
    CellBlock,
    CellList,
    Finds,
    Itinerary,
    Keys,
    SearchBlock,
)
from bigspectral.numerics.kernels import njit

# A row chooses among the cells nearest to its own: this many for each visit, which take a fifth as
# long to measure as the visits do.
_CANDIDATES = 64
# Home cells whose candidates are found at once.
_BATCH = 64
# Among very many cells, so many scouts pool this multiple of the candidates for a run of this many.
_SCOUTS, _POOL, _RUN = 4, 8, 256
#: Taking a row from its tile reads a cache line for each column, so wider rows are kept plain too.
PLAIN_ABOVE = 64


@dataclass(frozen=True)
class _Routes(Block):
    """The visits of a block's rows, as in an `Itinerary`."""

    cells: np.ndarray
    visitors: np.ndarray
    #: Where the visits to each block of the table start.
    cuts: np.ndarray
    #: The padded rows, if they are wide.
    rows: MaybeArray = None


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


def score_cells(rows: np.ndarray, cells: CellList) -> np.ndarray:
    """For a few rows, a score for every cell: the lower, the likelier it holds their neighbours."""
    return scan.squares_to_tiles(rows, cells.center_tiles, len(cells.handicaps)) + cells.handicaps


def _candidates(homes: np.ndarray, cells: CellList, count: int) -> Iterator[np.ndarray]:
    """For each home cell, so many other cells, the likeliest first."""
    for first in range(0, len(homes), _RUN):
        run = homes[first : first + _RUN]
        pool, pooled = _pool(run, cells, count)
        for batch in np.split(run, range(_BATCH, len(run), _BATCH)):
            for home, scores in zip(batch, score_cells(cells.centers[batch], pooled), strict=True):
                scores[pool.searchsorted(home)] = np.nan
                near = _lowest(scores, count)
                yield pool[near[np.argsort(scores[near])]]


def _pool(run: np.ndarray, cells: CellList, count: int) -> tuple[np.ndarray, CellList]:
    """The numbers of the cells among which each of a run has its `count` best, and those cells.

    Scoring every cell for every other would cost more than the visits from 100 million rows on.
    """
    size = _POOL * (count + 1)
    if len(cells.centers) <= _SCOUTS * size:
        return np.arange(len(cells.centers)), cells
    is_pooled = np.zeros(len(cells.centers), bool)
    is_pooled[run] = True
    scouts = run[np.linspace(0, len(run) - 1, _SCOUTS).astype(int)]
    for scores in score_cells(cells.centers[scouts], cells):
        is_pooled[_lowest(scores, size)] = True
    pool = np.flatnonzero(is_pooled)
    scored = {"center_tiles": scan.pack(cells.centers, pool), "handicaps": cells.handicaps[pool]}
    return pool, CellList.of_arrays(scored)


def _lowest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of so many scores, fewer than all. Partitioning values is the quicker by far."""
    places = np.flatnonzero(scores <= np.partition(scores, count - 1)[count - 1])
    return places if len(places) == count else np.argpartition(scores, count)[:count]


def plan_routes(
    table: SearchBlock, cells: CellList, n_visits: int, cell_bounds: np.ndarray
) -> _Routes:
    """A block's visits away from home."""
    hosts = _encode(table)
    rows, homes = hosts.rows, table.homes
    keys, handicaps = empty_keys(len(rows), n_visits), cells.handicaps
    centers = scan.Queries(codes.pad(cells.centers), handicaps, keys)
    count = min(_CANDIDATES * n_visits, len(handicaps) - 1)
    for cell, near in enumerate(_candidates(homes, cells, count)):
        codes.rank(hosts, cell, centers, near)
    visits = by_cell(rows, found_of(keys))
    cuts = np.searchsorted(visits.cells, cell_bounds.astype(np.int32))
    return _Routes(
        visits.cells, visits.visitors, cuts, rows if rows.shape[1] > PLAIN_ABOVE else None
    )


def _encode(table: SearchBlock, rows: MaybeArray = None) -> codes.Hosts:
    rows = codes.padded_rows(table.tiles, len(table.numbers)) if rows is None else rows
    return codes.encode(table, rows)


def by_cell(rows: np.ndarray, routes: np.ndarray) -> Itinerary:
    """From a line of cells for each row. Cell −1 is no visit."""
    routes = np.ascontiguousarray(routes, np.int32)
    cells, visitors = (np.empty(np.count_nonzero(routes >= 0), np.int32) for _ in range(2))
    _sort_visits(routes, np.zeros(int(routes.max(initial=0)) + 2, np.int64), cells, visitors)
    return Itinerary(rows, cells, visitors)


@njit(nogil=True, cache=True, _nrt=False)
def _sort_visits(
    routes: np.ndarray, starts: np.ndarray, cells: np.ndarray, visitors: np.ndarray
) -> None:
    """A counting sort. NumPy has one only for up to 65,536 cells."""
    for row in range(len(routes)):
        for slot in range(routes.shape[1]):
            starts[routes[row, slot] + 1] += np.int64(routes[row, slot] >= 0)
    for cell in range(len(starts) - 1):
        starts[cell + 1] += starts[cell]
        for at in range(starts[cell], starts[cell + 1]):
            cells[at] = cell
    for row in range(len(routes)):
        for slot in range(routes.shape[1]):
            cell = routes[row, slot]
            if cell >= 0:
                visitors[starts[cell]] = row
                starts[cell] += 1


def visit_within(table: SearchBlock, routes: _Routes, k: int) -> Keys:
    hosts, first = _encode(table, routes.rows), table.first_cell.astype(np.int32)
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
    routes: Blocks[_Routes],
    lists: Blocks[Keys],
    checkpoint: Checkpoint | None,
) -> Blocks[Hosted]:
    """Nothing if no row leaves its own."""
    cuts, starts = np.array(engine.pick(routes, "cuts")), index.table.bounds[:-1].tolist()
    is_sent = (np.diff(cuts) > 0) & ~np.eye(len(cuts), dtype=bool)
    if not is_sent.any():
        return []
    tiles = [block.only("tiles") for block in index.table.blocks]
    travellers = Exchange(_send_visitors, (tiles, routes, lists, starts), cuts, is_sent)
    return engine.map_durably(
        checkpoint, _host, index.blocks(), routes, lists, travellers, bounds=index.table.bounds
    )


def return_finds(
    engine: Engine, index: Index, hosted: Blocks[Hosted], checkpoint: Checkpoint | None
) -> Blocks[Keys]:
    """The lists, with what their rows found in other blocks."""
    finds = replace(shuffle(engine, hosted, Finds), is_light=True)
    starts = index.table.bounds[:-1].tolist()
    return engine.map_durably(checkpoint, _take_finds, hosted, finds, starts)


def _send_visitors(
    table: CellBlock, routes: _Routes, lists: Keys, start: int, span: slice
) -> _Travellers:
    sent, visitors = _distinct(routes.visitors[span], len(lists.keys))
    is_plain = routes.rows is not None
    return _Travellers(
        rows=routes.rows[sent] if is_plain else codes.pad(scan.take_rows(table.tiles, sent)),
        cells=routes.cells[span].copy(),
        visitors=visitors,
        numbers=sent + np.int32(start),
        last=lists.keys[sent, -1],
    )


def _distinct(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with the inverse, for rows of a block of this size, but with no sort."""
    is_used, places = np.zeros(size, bool), np.empty(size, np.int32)
    is_used[rows] = True
    used = np.flatnonzero(is_used).astype(np.int32)
    places[used] = np.arange(len(used), dtype=np.int32)
    return used, places.take(rows)


def _host(
    table: SearchBlock,
    routes: _Routes,
    lists: Keys,
    travellers: Iterable[_Travellers],
    bounds: np.ndarray,
) -> Hosted:
    hosts, own = _encode(table, routes.rows), lists.keys.copy()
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
