"""Rules out far rows by one byte a column, five times as fast as float32 can measure them.

A code is a row's offset from the centre of a cell, scaled and rounded. It is at most `_LONGEST`
long, so the dot product of two fits 16 bits however many columns there are. Its rounding error is
about 0.2% of the product of their lengths. The few rows that it lets through are measured exactly.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bigspectral.neighbors import scan
from bigspectral.neighbors.lists import (
    EMPTY,
    empty_keys,
    found_of,
    insert,
    make_key,
    offer,
    square_of,
)
from bigspectral.neighbors.table_blocks import SearchBlock
from bigspectral.numerics import simd
from bigspectral.numerics.groups import offsets
from bigspectral.numerics.kernels import njit

# Rows in a tile of codes, and the part of it whose sums for four visitors fit the registers.
_LANES = 32
_WIDTH = simd.lanes(_LANES)
_PART = simd.lanes(_LANES if simd.has_feature("avx512vnni") else _LANES // 2)
# The columns of plain rows are padded to a multiple of this, and taken so many at a time.
_STEP = 16
_COLUMNS = simd.lanes(_STEP)
# Added to each product so that it errs on the near side: over five times its rounding error.
_SLACK = 400
_LONGEST = int((2**15 - _SLACK) ** 0.5)
# The hosts' bytes are shifted to be unsigned, and two products must not saturate 16 bits.
_SHIFT = 64
_LARGEST = _SHIFT - 1
# Adding and subtracting this rounds a float32.
_ROUNDER = np.float32(1.5 * 2**23)
# Keeps a bound under the distance where a code is zero, and only float32 rounding parts the two.
_SHRINK = np.float32(0.9999)
# Coding a row to find its nearest centre pays with this many centres, and its square in values.
_MANY = 100


class Hosts(NamedTuple):
    """The rows of a block, coded cell by cell. Each cell starts a new tile of `_LANES` lanes."""

    rows: np.ndarray
    numbers: np.ndarray
    centers: np.ndarray
    #: The first row and the first lane of each cell.
    cells: np.ndarray
    lanes: np.ndarray
    #: Shape (tiles, columns / 4, `_LANES`): each word holds four columns of one row.
    words: np.ndarray
    #: Per lane: the offset's squared length, infinite if it cannot be found, and −2 units.
    squares: np.ndarray
    factors: np.ndarray


class _Workspace(NamedTuple):
    """For four rows that visit a cell together."""

    words: np.ndarray
    #: Per row: the offset's squared length, the length of a unit of its code, and the number from
    #: which its products start.
    squares: np.ndarray
    units: np.ndarray
    starts: np.ndarray
    #: Per row, a lower bound on its squared distance to each host, and each host's own reach.
    bounds: np.ndarray
    reaches: np.ndarray
    #: Room for one tile of bounds.
    lowest: np.ndarray

    @classmethod
    def to(cls, hosts: Hosts) -> _Workspace:
        lines = simd.aligned_zeros((6, int(np.diff(hosts.lanes).max())))
        words = np.zeros((4, hosts.rows.shape[1] // 4), np.int32)
        squares, units = np.zeros((2, 4), np.float32)
        return cls(words, squares, units, np.zeros(4, np.int32), lines[:4], lines[4], lines[5])


class _Turn(NamedTuple):
    """One row of a workspace, which is to measure the hosts with bounds from `least` to `most`."""

    query: np.uint32
    slot: int
    cell: int
    least: np.float32
    most: np.float32


def padded_rows(tiles: np.ndarray, count: int) -> np.ndarray:
    """The first rows of tiles, in the form that the functions here take."""
    rows = simd.aligned_zeros((count, -(-tiles.shape[1] // _STEP) * _STEP))
    return scan.take_rows(tiles, np.arange(count), rows)


def pad(rows: np.ndarray) -> np.ndarray:
    if not (spare := -rows.shape[1] % _STEP):
        return np.ascontiguousarray(rows)
    return np.concatenate([rows, np.zeros((len(rows), spare), np.float32)], axis=1)


def encode(table: SearchBlock, rows: np.ndarray) -> Hosts:
    """A block of a table, given its padded rows."""
    return _encode_cells(rows, table.numbers, table.cells, table.centers)


def _encode_cells(
    rows: np.ndarray, numbers: np.ndarray, cells: np.ndarray, centers: np.ndarray
) -> Hosts:
    lanes = offsets(-(-np.diff(cells) // _LANES) * _LANES)
    words = simd.aligned_zeros((lanes[-1] // _LANES, -(-centers.shape[1] // 4), _LANES))
    terms = np.full(lanes[-1], np.inf, np.float32), np.zeros(lanes[-1], np.float32)
    hosts = Hosts(rows, numbers, pad(centers), cells, lanes, words.view(np.int32), *terms)
    _encode_hosts(hosts, _Workspace.to(hosts))
    return hosts


def as_one_cell(rows: np.ndarray) -> Hosts:
    """A few rows, numbered so that no row of a table is any of them."""
    numbers = np.iinfo(np.int32).max - np.arange(len(rows), dtype=np.int32)
    center = rows.mean(axis=0, keepdims=True)
    return _encode_cells(pad(rows), numbers, offsets([len(rows)]), center)


@njit(nogil=True, cache=True, _nrt=False)
def _encode(rows: np.ndarray, row: int, center: np.ndarray, work: _Workspace, slot: int) -> None:
    stride = rows.shape[1]
    squares = peaks = sums = simd.zeros(rows, _COLUMNS)
    for column in range(0, stride, _STEP):
        offset = simd.load(rows, row * stride + column, _COLUMNS) - simd.load(
            center, column, _COLUMNS
        )
        squares, peaks = squares + offset * offset, simd.maximum(peaks, offset * offset)
    square = simd.total(squares)
    # Rounding lengthens a code by at most half a unit a column, and at most doubles it.
    length = max(np.float32(_LONGEST) - np.sqrt(np.float32(stride / 4)), np.float32(_LONGEST / 2))
    unit = np.sqrt(max(square / (length * length), simd.largest(peaks) / np.float32(_LARGEST**2)))
    scale = np.float32(1) / unit if unit > 1e-18 else np.float32(0)
    for column in range(0, stride, _STEP):
        offset = simd.load(rows, row * stride + column, _COLUMNS) - simd.load(
            center, column, _COLUMNS
        )
        code = offset * scale + _ROUNDER - _ROUNDER
        simd.store_bytes(work.words, (slot * stride + column) // 4, code)
        sums = sums + code
    work.squares[slot], work.units[slot] = square * _SHRINK, unit
    work.starts[slot] = (_SLACK - _SHIFT * np.int32(simd.total(sums))) & 0xFFFF


@njit(nogil=True, cache=True, _nrt=False)
def _encode_hosts(hosts: Hosts, work: _Workspace) -> None:
    for cell in range(len(hosts.centers)):
        for row in range(hosts.cells[cell], hosts.cells[cell + 1]):
            if hosts.numbers[row] >= 0:
                lane = np.uint64(hosts.lanes[cell] + row - hosts.cells[cell])
                _encode(hosts.rows, row, hosts.centers[cell], work, np.int64(0))
                hosts.squares[lane], hosts.factors[lane] = work.squares[0], -2 * work.units[0]
                tile = hosts.words[lane // np.uint64(_LANES)]
                for word in range(len(tile)):
                    # Adds `_SHIFT` to each byte, with no carry from one to the next.
                    shifted = (work.words[0, word] & 0x7F7F7F7F) ^ 0x40404040
                    tile[word, lane % np.uint64(_LANES)] = shifted


@njit(nogil=True, cache=True, _nrt=False)
def _bound(hosts: Hosts, cell: int, work: _Workspace) -> None:
    """Fill the workspace's `bounds`."""
    words, n_words, start = hosts.words, hosts.words.shape[1], hosts.lanes[cell]
    for first in range(start, hosts.lanes[cell + 1], len(_PART)):
        a, b = simd.full(work.starts[0], _PART), simd.full(work.starts[1], _PART)
        c, d = simd.full(work.starts[2], _PART), simd.full(work.starts[3], _PART)
        tile = first // _LANES * _LANES * n_words + first % _LANES
        for word in range(n_words):
            codes = simd.load(words, tile + word * _LANES, _PART)
            a = simd.add_byte_products(a, codes, work.words[0, word])
            b = simd.add_byte_products(b, codes, work.words[1, word])
            c = simd.add_byte_products(c, codes, work.words[2, word])
            d = simd.add_byte_products(d, codes, work.words[3, word])
        squares = simd.load(hosts.squares, first, _PART)
        factors = simd.load(hosts.factors, first, _PART)
        for slot, sums in ((0, a), (1, b), (2, c), (3, d)):
            products = simd.byte_totals(sums) * work.units[slot]
            bounds = products * factors + (squares + work.squares[slot])
            simd.store(work.bounds, slot * work.bounds.shape[1] + first - start, bounds)


def rank(hosts: Hosts, cell: int, others: scan.Queries, picks: np.ndarray) -> None:
    """List for each row of a cell the picked others with the lowest rough squared distance.

    The others' `selves` are added to those squares, and their `keys` are the hosts' lists.
    """
    _rank(hosts, cell, others, picks, _Workspace.to(hosts))


@njit(nogil=True, cache=True, _nrt=False)
def _rank(
    hosts: Hosts, cell: int, others: scan.Queries, picks: np.ndarray, work: _Workspace
) -> None:
    (rows, handicaps, keys), bounds, reaches = others, work.bounds, work.reaches
    start, size = hosts.cells[cell], hosts.cells[cell + 1] - hosts.cells[cell]
    for lane in range(len(reaches)):
        reaches[lane] = np.inf
    for at in range(0, len(picks), 4):
        for slot in range(min(4, len(picks) - at)):
            _encode(rows, np.int64(picks[at + slot]), hosts.centers[cell], work, slot)
            work.squares[slot] += handicaps[picks[at + slot]]
        _bound(hosts, cell, work)
        for slot in range(min(4, len(picks) - at)):
            for first in range(0, size, _LANES):
                lowest = simd.load(bounds, slot * bounds.shape[1] + first, _WIDTH)
                hits = simd.below(lowest, simd.load(reaches, first, _WIDTH))
                while hits:
                    host = np.uint64(first + trailing_zeros(hits))
                    hits &= hits - 1
                    row = np.uint64(start) + host
                    insert(keys, row, make_key(max(bounds[slot, host], 0), picks[at + slot]))
                    reaches[host] = square_of(keys[row, keys.shape[1] - 1])


def visit(
    queries: scan.Queries,
    visitors: np.ndarray,
    cells: np.ndarray,
    hosts: Hosts,
    host_keys: np.ndarray | None = None,
) -> None:
    """Offer the rows of `cells[i]` to the list of query `visitors[i]`, and the query to theirs.

    The cells ascend. The result does not depend on the order in which visits are made.
    """
    host_keys = queries.keys[:0] if host_keys is None else host_keys
    starts = np.searchsorted(cells, np.arange(len(hosts.cells), dtype=cells.dtype))
    _visit(queries, visitors, starts, hosts, host_keys, _Workspace.to(hosts))


def visit_all(queries: scan.Queries, hosts: Hosts, host_keys: np.ndarray | None = None) -> None:
    cells, visitors = np.indices((len(hosts.centers), len(queries.rows)), np.int32).reshape(2, -1)
    visit(queries, visitors, cells, hosts, host_keys)


def nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Each row's nearest centre, by codes if they repay the coding."""
    if len(centers) < _MANY or centers.size < _MANY**2 or centers.shape[1] < _STEP:
        return scan.nearest(rows, centers)
    nobody, keys = np.zeros(len(rows), np.int32), empty_keys(len(rows), 1)
    visit_all(scan.Queries(pad(rows), nobody, keys), as_one_cell(centers))
    return np.minimum(np.iinfo(np.int32).max - found_of(keys[:, 0]).clip(0), len(centers) - 1)


@njit(nogil=True, cache=True, _nrt=False)
def _visit(
    queries: scan.Queries,
    visitors: np.ndarray,
    starts: np.ndarray,
    hosts: Hosts,
    host_keys: np.ndarray,
    work: _Workspace,
) -> None:
    rows, k = queries.rows, queries.keys.shape[1]
    for cell in range(len(starts) - 1):
        lo, hi = starts[cell], starts[cell + 1]
        for host in range(hosts.cells[cell + 1] - hosts.cells[cell] if hi > lo else 0):
            row = hosts.cells[cell] + host
            work.reaches[host] = square_of(host_keys[row, k - 1]) if len(host_keys) else -np.inf
        for at in range(lo, hi, 4):
            for slot in range(min(4, hi - at)):
                _encode(rows, np.int64(visitors[at + slot]), hosts.centers[cell], work, slot)
            for query in visitors[at + 4 : at + 8]:
                simd.prefetch(queries.selves, query)
                simd.prefetch(queries.keys, query * k)
                simd.prefetch(queries.keys, query * k + k - 1)
                for column in range(0, rows.shape[1], _STEP):
                    simd.prefetch(rows, query * rows.shape[1] + column)
            _bound(hosts, cell, work)
            for slot in range(min(4, hi - at)):
                query, size = (
                    np.uint32(visitors[at + slot]),
                    hosts.cells[cell + 1] - hosts.cells[cell],
                )
                # A list with room would take every host, only to drop most of them again.
                has_room = queries.keys[query, k - 1] == EMPTY and k < _LANES < size
                least = np.float32(-np.inf)
                most = _low_bound(work, slot, size, k + 1) if has_room else np.float32(np.inf)
                while least < np.inf:
                    _measure(queries, _Turn(query, slot, cell, least, most), hosts, host_keys, work)
                    least, most = most, np.float32(np.inf)


@njit(forceinline=True, _nrt=False)
def _low_bound(work: _Workspace, slot: int, size: int, count: int) -> np.float32:
    """A bound that a few more than `count` hosts are under: of each lane's least, that many are."""
    start, lowest = slot * work.bounds.shape[1], simd.full(np.float32(np.inf), _WIDTH)
    for first in range(0, size, _LANES):
        lowest = simd.minimum(lowest, simd.load(work.bounds, start + first, _WIDTH))
    simd.store(work.lowest, 0, lowest)
    found = np.float32(-1e38)
    for lane in range(_LANES):
        bound = work.lowest[lane]
        found = max(found, bound if simd.count_bits(simd.below(lowest, bound)) <= count else found)
    return found


@njit(forceinline=True, _nrt=False)
def _measure(
    queries: scan.Queries, turn: _Turn, hosts: Hosts, host_keys: np.ndarray, work: _Workspace
) -> None:
    """Measure the hosts whose bound is within the reach of the query, or within their own."""
    (rows, selves, keys), (query, slot, cell, least, most) = queries, turn
    start, last = hosts.cells[cell], keys.shape[1] - 1
    for first in range(0, hosts.cells[cell + 1] - start, _LANES):
        lowest = simd.load(work.bounds, slot * work.bounds.shape[1] + first, _WIDTH)
        reach = simd.full(square_of(keys[query, last]), _WIDTH)
        reach = simd.maximum(simd.load(work.reaches, first, _WIDTH), reach)
        hits = simd.below(lowest, simd.minimum(reach, simd.full(most, _WIDTH)))
        hits &= ~simd.below(lowest, least)
        while hits:
            host = np.uint64(first + trailing_zeros(hits))
            hits &= hits - 1
            row = np.uint64(start) + host
            square = _square_between(rows, query, hosts.rows, row)
            # A pair whose bound is too high is always left out, so that chance plays no part.
            if square >= work.bounds[slot, host] and hosts.numbers[row] != selves[query]:
                offer(keys, query, make_key(square, hosts.numbers[row]))
                if square <= work.reaches[host]:
                    offer(host_keys, row, make_key(square, selves[query]))
                    work.reaches[host] = square_of(host_keys[row, last])


@njit(forceinline=True, _nrt=False)
def _square_between(left: np.ndarray, first: int, right: np.ndarray, second: int) -> float:
    stride, sums = left.shape[1], simd.zeros(left, _COLUMNS)
    for column in range(0, stride, _STEP):
        step = simd.load(left, np.int64(first) * stride + column, _COLUMNS)
        step = step - simd.load(right, np.int64(second) * stride + column, _COLUMNS)
        sums = sums + step * step
    return simd.total(sums)
