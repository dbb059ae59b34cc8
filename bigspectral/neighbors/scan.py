"""The float32 search kernels, in which queries measure every row of the cells that they visit.

Distances are summed from differences, never expanded into dot products, so they are as accurate
for tight clusters far from the origin as anywhere else.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bigspectral.neighbors.lists import insert, make_key, square_of
from bigspectral.neighbors.table_blocks import SearchBlock
from bigspectral.numerics import simd
from bigspectral.numerics.kernels import njit

#: Rows per tile. A tile holds its rows column by column, so one vector is one column.
TILE = 32
_WIDTH = simd.lanes(TILE)
# Sums for four rows and so much of a tile keep the processor busy, and still fit its registers.
_PART = simd.lanes(TILE if simd.has_feature("avx512f") else TILE // 2)


class Queries(NamedTuple):
    rows: np.ndarray
    #: Their own row numbers. Those with a negative one are skipped.
    selves: np.ndarray
    #: Their lists, which a search updates in place.
    keys: np.ndarray


class Cells(NamedTuple):
    """All cells of a block, as `CellBlock` describes them. Rows numbered −1 cannot be found."""

    tiles: np.ndarray
    numbers: np.ndarray
    cells: np.ndarray
    centers: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, table: SearchBlock) -> Cells:
        return cls(table.tiles, table.numbers, table.cells, table.centers, table.radii)


class Visits(NamedTuple):
    """Queries `spans[g]` to `spans[g + 1]` try `candidates[limits[g] : limits[g + 1]]`."""

    spans: np.ndarray
    candidates: np.ndarray
    limits: np.ndarray


def pack(rows: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Float32 rows, taken in the given order, as tiles of shape (tiles, columns, TILE)."""
    order = np.arange(len(rows)) if order is None else order
    tiles = np.zeros((-(-len(order) // TILE), rows.shape[1], TILE), np.float32)
    _pack(np.ascontiguousarray(rows), order, tiles)
    return tiles


@njit(nogil=True, cache=True, _nrt=False)
def _pack(rows: np.ndarray, order: np.ndarray, tiles: np.ndarray) -> None:
    for place in range(len(order)):
        soon = order[min(place + 2 * simd.ROWS_AHEAD, len(order) - 1)] * rows.shape[1]
        for column in range(0, rows.shape[1], 16):
            simd.prefetch(rows, soon + column)
        for column in range(rows.shape[1]):
            tiles[place // TILE, column, place % TILE] = rows[np.uint64(order[place]), column]


def unpack(tiles: np.ndarray, size: int) -> np.ndarray:
    return take_rows(tiles, np.arange(size))


def take_rows(tiles: np.ndarray, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """These rows, in the first columns of `out` if it is given."""
    out = np.empty((len(rows), tiles.shape[1]), np.float32) if out is None else out
    _take(tiles, rows.astype(np.int64, copy=False), out)
    return out


@njit(nogil=True, cache=True, _nrt=False)
def _take(tiles: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(rows)):
        tile, lane = np.uint64(rows[place] // TILE), np.uint64(rows[place] % TILE)
        for column in range(tiles.shape[1]):
            out[place, column] = tiles[tile, column, lane]


@njit(nogil=True, cache=True, _nrt=False)
def _four_by_tile(
    rows: np.ndarray,
    picks: np.ndarray,
    at: int,
    tiles: np.ndarray,
    tile: int,
    out: np.ndarray,
    place: int,
    is_dot: bool,
) -> None:
    """Squared distances or dot products of rows `picks[at : at + 4]` and a tile, into `out`."""
    n_columns, stride = rows.shape[1], out.shape[1]
    a, b, c, d = (
        np.uint32(picks[at]),
        np.uint32(picks[at + 1]),
        np.uint32(picks[at + 2]),
        np.uint32(picks[at + 3]),
    )
    for lane in range(0, TILE, len(_PART)):
        to_a = to_b = to_c = to_d = simd.zeros(tiles, _PART)
        for column in range(n_columns):
            values = simd.load(tiles, (tile * n_columns + column) * TILE + lane, _PART)
            if is_dot:
                to_a, to_b = to_a + values * rows[a, column], to_b + values * rows[b, column]
                to_c, to_d = to_c + values * rows[c, column], to_d + values * rows[d, column]
                continue
            da, db = values - rows[a, column], values - rows[b, column]
            dc, dd = values - rows[c, column], values - rows[d, column]
            to_a, to_b, to_c, to_d = to_a + da * da, to_b + db * db, to_c + dc * dc, to_d + dd * dd
        simd.store(out, place + lane, to_a)
        simd.store(out, place + lane + stride, to_b)
        simd.store(out, place + lane + 2 * stride, to_c)
        simd.store(out, place + lane + 3 * stride, to_d)


@njit(forceinline=True)
def _lanes_between(first: int, start: int, stop: int) -> int:
    """Bits for the rows from start to stop in the tile that begins at row `first`."""
    return (1 << min(stop - first, TILE)) - (1 << max(start - first, 0))


@njit(forceinline=True, _nrt=False)
def _one_by_tile(rows: np.ndarray, row: int, tiles: np.ndarray, tile: int, out: np.ndarray) -> None:
    """The very squares that `_four_by_tile` gives, for a single row."""
    squares = simd.zeros(tiles, _WIDTH)
    for column in range(rows.shape[1]):
        step = simd.load(tiles, (tile * rows.shape[1] + column) * TILE, _WIDTH) - rows[row, column]
        squares = squares + step * step
    simd.store(out, 0, squares)


def visit(queries: Queries, visitors: np.ndarray, cells: np.ndarray, table: Cells) -> None:
    """Offer the rows of `cells[i]`, which ascend, to the list of query `visitors[i]`."""
    starts = cells.searchsorted(np.arange(len(table.cells)))
    if starts[0] < starts[-1]:
        spare = np.concatenate([visitors, np.zeros(3, np.int32)])
        _visit_cells(queries, spare, starts, table, np.empty((4, TILE), np.float32))


@njit(nogil=True, cache=True, _nrt=False)
def _visit_cells(
    queries: Queries, visitors: np.ndarray, starts: np.ndarray, table: Cells, buffer: np.ndarray
) -> None:
    for cell in range(len(starts) - 1):
        count = starts[cell + 1] - starts[cell]
        _visit(queries, visitors[starts[cell] :], count, table, cell, buffer)


@njit(nogil=True, cache=True, _nrt=False)
def _visit(
    queries: Queries, picks: np.ndarray, n_picks: int, table: Cells, cell: int, buffer: np.ndarray
) -> None:
    """`picks` has three spare entries."""
    (rows, selves, keys), tiles, numbers = queries, table.tiles, table.numbers
    start, stop = table.cells[cell], table.cells[cell + 1]
    # A literal False would compile the tile kernel a second time.
    last, no = keys.shape[1] - 1, np.bool_(False)
    for four in range(0, n_picks, 4):
        for row in range(start // TILE * TILE, stop, TILE):
            if n_picks - four == 1:
                _one_by_tile(rows, np.uint32(picks[four]), tiles, row // TILE, buffer)
            else:
                _four_by_tile(rows, picks, four, tiles, row // TILE, buffer, np.int64(0), no)
            inside = _lanes_between(row, start, stop)
            for pick in range(min(4, n_picks - four)):
                own = np.uint32(picks[four + pick])
                squares = simd.load(buffer, pick * TILE, _WIDTH)
                hits = inside & simd.below(squares, square_of(keys[own, last]))
                while hits:
                    lane = np.uint64(trailing_zeros(hits))
                    hits &= hits - 1
                    number = numbers[np.uint64(row) + lane]
                    if number >= 0 and number != selves[own]:
                        insert(keys, own, make_key(buffer[pick, lane], number))


def scan(queries: Queries, query_tiles: np.ndarray, visits: Visits, table: Cells) -> None:
    """Have each query visit its group's cells that reach nearer than its last neighbour."""
    longest = int(np.diff(visits.spans).max()) + 2 * TILE
    picks, lines = np.zeros(longest, np.int32), np.zeros((5, longest), np.float32)
    # Centres are measured four at a time.
    visits = visits._replace(candidates=np.append(visits.candidates, [0, 0, 0]).astype(np.int32))
    _scan(queries, query_tiles, visits, table, picks, lines, np.empty((4, TILE), np.float32))


@njit(nogil=True, cache=True, _nrt=False)
def _scan(
    queries: Queries,
    query_tiles: np.ndarray,
    visits: Visits,
    table: Cells,
    picks: np.ndarray,
    lines: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """`lines` take a group's squared distances to four centres, and last its queries' reaches."""
    (_, selves, keys), (spans, candidates, limits) = queries, visits
    last, stride, no = keys.shape[1] - 1, lines.shape[1], np.bool_(False)
    for group in range(len(spans) - 1):
        lo, hi = spans[group], spans[group + 1]
        if limits[group] == limits[group + 1]:
            continue
        first = lo // TILE * TILE
        for query in range(lo, hi):
            lines[4, query - first] = _reach(keys[query, last]) if selves[query] >= 0 else np.nan
        for at in range(limits[group], limits[group + 1]):
            slot, cell, n_picks = (at - limits[group]) % 4, candidates[at], 0
            for row in range(first, hi, TILE):
                if slot == 0:
                    tile, place = row // TILE, row - first
                    _four_by_tile(
                        table.centers, candidates, at, query_tiles, tile, lines, place, no
                    )
                bound = simd.load(lines, 4 * stride + row - first, _WIDTH) + table.radii[cell]
                excess = simd.load(lines, slot * stride + row - first, _WIDTH) - bound * bound
                hits = _lanes_between(row, lo, hi) & simd.below(excess, 1e-37)
                while hits:
                    picks[n_picks] = row + trailing_zeros(hits)
                    hits &= hits - 1
                    n_picks += 1
            picks[n_picks] = picks[n_picks + 1] = picks[n_picks + 2] = picks[0]
            _visit(queries, picks, n_picks, table, np.int64(cell), buffer)
            for query in picks[:n_picks]:
                lines[4, query - first] = _reach(keys[query, last])


@njit(forceinline=True)
def _reach(key: int) -> np.float32:
    """A key's distance, with room for rounding."""
    return np.float32(1.0001) * np.sqrt(square_of(key))


def distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """All distances between two small sets of float32 rows."""
    return distances_to_tiles(rows, pack(others), len(others))


def distances_to_tiles(rows: np.ndarray, tiles: np.ndarray, count: int) -> np.ndarray:
    return np.sqrt(squares_to_tiles(rows, tiles, count))


def squares_to_tiles(rows: np.ndarray, tiles: np.ndarray, count: int) -> np.ndarray:
    return _all_pairs(rows, tiles, False)[:, :count]


def nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Each row's nearest centre."""
    # The lanes past the last centre repeat the first, which wins their ties.
    tiles = pack(centers, np.append(np.arange(len(centers)), np.zeros(-len(centers) % TILE, int)))
    labels, step = np.empty(len(rows), np.int32), 4 * (1 + (1 << 15) // len(centers))
    for start in range(0, len(rows), step):
        labels[start : start + step] = _all_pairs(rows[start : start + step], tiles, False).argmin(
            1
        )
    return labels


def products(rows: np.ndarray, tiles: np.ndarray, count: int) -> np.ndarray:
    """Dot products with `count` packed rows. Unlike BLAS's, a row's do not depend on its batch."""
    return _all_pairs(rows, tiles, True)[:, :count]


def _all_pairs(rows: np.ndarray, tiles: np.ndarray, is_dot: bool) -> np.ndarray:
    picks = np.minimum(np.arange(len(rows) + 3, dtype=np.int32), len(rows) - 1)
    out = np.empty((len(picks), len(tiles) * TILE), np.float32)
    _fill_pairs(np.ascontiguousarray(rows), picks, tiles, out, is_dot)
    return out[: len(rows)]


@njit(nogil=True, cache=True, _nrt=False)
def _fill_pairs(
    rows: np.ndarray, picks: np.ndarray, tiles: np.ndarray, out: np.ndarray, is_dot: bool
) -> None:
    for at in range(0, len(rows), 4):
        for tile in range(len(tiles)):
            _four_by_tile(
                rows, picks, at, tiles, tile, out, at * out.shape[1] + tile * TILE, is_dot
            )
