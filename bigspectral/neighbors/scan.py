"""The direct search kernel: each query scans the cells that could hold its neighbours.

Distances are summed from differences, never expanded into dot products, so they are as accurate
for tight clusters far from the origin as anywhere else.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from bigspectral.numerics import simd

#: Rows per tile. A tile holds its rows column by column, so one vector is one column.
TILE = 32
_WIDTH = simd.lanes(TILE)


def pack(rows: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Float32 rows, taken in the given order, as tiles of shape (tiles, columns, TILE)."""
    order = np.arange(len(rows)) if order is None else order
    tiles = np.zeros((-(-len(order) // TILE), rows.shape[1], TILE), np.float32)
    _pack(np.ascontiguousarray(rows), order, tiles)
    return tiles


@njit(nogil=True, cache=True)
def _pack(rows: np.ndarray, order: np.ndarray, tiles: np.ndarray) -> None:
    for place in range(len(order)):
        for column in range(rows.shape[1]):
            tiles[place // TILE, column, place % TILE] = rows[np.uint64(order[place]), column]


def unpack(tiles: np.ndarray, size: int) -> np.ndarray:
    return np.ascontiguousarray(tiles.transpose(0, 2, 1)).reshape(-1, tiles.shape[1])[:size]


def take_rows(tiles: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return tiles[rows // TILE, :, rows % TILE]


@njit(nogil=True, cache=True)
def _four_by_tile(
    rows: np.ndarray,
    picks: np.ndarray,
    at: int,
    tiles: np.ndarray,
    tile: int,
    out: np.ndarray,
    place: int,
) -> None:
    """Squared distances from rows `picks[at : at + 4]` to a tile, into four rows of `out`."""
    n_columns, stride = rows.shape[1], out.shape[1]
    a, b, c, d = (
        np.uint32(picks[at]),
        np.uint32(picks[at + 1]),
        np.uint32(picks[at + 2]),
        np.uint32(picks[at + 3]),
    )
    to_a = to_b = to_c = to_d = simd.zeros(tiles, _WIDTH)
    for column in range(n_columns):
        values = simd.load(tiles, (tile * n_columns + column) * TILE, _WIDTH)
        da, db = values - rows[a, column], values - rows[b, column]
        dc, dd = values - rows[c, column], values - rows[d, column]
        to_a, to_b, to_c, to_d = to_a + da * da, to_b + db * db, to_c + dc * dc, to_d + dd * dd
    simd.store(out, place, to_a)
    simd.store(out, place + stride, to_b)
    simd.store(out, place + 2 * stride, to_c)
    simd.store(out, place + 3 * stride, to_d)


@njit(nogil=True, cache=True)
def _scan_cell(
    queries: np.ndarray,
    picks: np.ndarray,
    n_picks: int,
    selves: np.ndarray,
    tiles: np.ndarray,
    numbers: np.ndarray,
    start: int,
    stop: int,
    found: np.ndarray,
    squares: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Offer table rows start to stop to the sorted lists of the picked queries."""
    last = found.shape[1] - 1
    picks[n_picks] = picks[n_picks + 1] = picks[n_picks + 2] = picks[0]
    for at in range(0, n_picks, 4):
        for tile in range(start // TILE, (stop - 1) // TILE + 1):
            _four_by_tile(queries, picks, at, tiles, tile, buffer, np.int64(0))
            first = tile * TILE
            inside = (1 << min(stop - first, TILE)) - (1 << max(start - first, 0))
            for slot in range(min(4, n_picks - at)):
                query = np.uint32(picks[at + slot])
                hits = inside & simd.below(
                    simd.load(buffer, slot * TILE, _WIDTH), squares[query, last]
                )
                while hits:
                    lane = trailing_zeros(hits)
                    hits &= hits - 1
                    square, number = buffer[slot, lane], numbers[first + lane]
                    if square < squares[query, last] and number >= 0 and number != selves[query]:
                        place = last
                        while place > 0 and squares[query, place - 1] > square:
                            squares[query, place] = squares[query, place - 1]
                            found[query, place] = found[query, place - 1]
                            place -= 1
                        squares[query, place], found[query, place] = square, number


@njit(nogil=True, cache=True)
def scan(
    queries: np.ndarray,
    query_tiles: np.ndarray,
    selves: np.ndarray,
    bases: np.ndarray,
    spans: np.ndarray,
    candidates: np.ndarray,
    limits: np.ndarray,
    tiles: np.ndarray,
    numbers: np.ndarray,
    cells: np.ndarray,
    centers: np.ndarray,
    slacks: np.ndarray,
    margin: float,
    found: np.ndarray,
    squares: np.ndarray,
    picks: np.ndarray,
    to_centers: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Update `found` and `squares`, the queries' sorted neighbours and squared distances.

    Group g is queries `spans[g]` to `spans[g + 1]`, and visits the table cells
    `candidates[limits[g] : limits[g + 1]]`, which must be followed by three spare entries. A query
    scans a cell if it is nearer to its centre than its base + the cell's slack + margin × its own
    last distance. `numbers` and `selves` give global row numbers; a negative one is skipped.
    """
    last = found.shape[1] - 1
    for group in range(len(spans) - 1):
        lo, hi = spans[group], spans[group + 1]
        first = lo // TILE * TILE
        for at in range(limits[group], limits[group + 1], 4):
            for tile in range(lo // TILE, (hi - 1) // TILE + 1):
                _four_by_tile(
                    centers, candidates, at, query_tiles, tile, to_centers, tile * TILE - first
                )
            for slot in range(min(4, limits[group + 1] - at)):
                cell = candidates[at + slot]
                n_picks = 0
                for query in range(lo, hi):
                    bound = bases[query] + slacks[cell] + margin * np.sqrt(squares[query, last])
                    picks[n_picks] = query
                    n_picks += (to_centers[slot, query - first] <= bound * bound) & (
                        selves[query] >= 0
                    )
                _scan_cell(
                    queries,
                    picks,
                    n_picks,
                    selves,
                    tiles,
                    numbers,
                    cells[cell],
                    cells[cell + 1],
                    found,
                    squares,
                    buffer,
                )


def distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """All distances between two small sets of float32 rows."""
    tiles = pack(others)
    picks = np.minimum(np.arange(len(rows) + 3, dtype=np.int32), len(rows) - 1)
    out = np.empty((len(picks), len(tiles) * TILE), np.float32)
    _all_squares(np.ascontiguousarray(rows), picks, tiles, out)
    out = out[: len(rows)]
    return np.sqrt(out, out=out)[:, : len(others)]


@njit(nogil=True, cache=True)
def _all_squares(rows: np.ndarray, picks: np.ndarray, tiles: np.ndarray, out: np.ndarray) -> None:
    for at in range(0, len(rows), 4):
        for tile in range(len(tiles)):
            _four_by_tile(rows, picks, at, tiles, tile, out, at * out.shape[1] + tile * TILE)
