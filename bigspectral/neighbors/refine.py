"""Improves rough lists by a beam search from each row along the lists themselves.

A neighbour's neighbours are likely neighbours, as in NN-descent. Each block works on its own
rows and the halo that they list, so this needs no more memory than a block does.
"""

from collections.abc import Iterable

import numpy as np
from numba import njit

from bigspectral.blocks import Block, Blocks, Engine, Wanted, fetch
from bigspectral.blocks.stored import Checkpoint
from bigspectral.graph.blocked import localize
from bigspectral.neighbors import scan
from bigspectral.neighbors.lists import EMPTY, found_of, insert, make_key, squares_of, to_keys
from bigspectral.neighbors.table import Table
from bigspectral.numerics import simd

_LANES = 16
_WIDTH = simd.lanes(_LANES)
# Links per row, its own list and then rows that list it, in multiples of k.
_LINKS = 3
# Rows expanded at once, so that many distances are in flight while memory answers.
_FRONT = 4
# Set in the key of a beam entry that has been expanded.
_DONE = 1 << 31


def refine(
    engine: Engine, table: Table, lists: Blocks, beam: int, checkpoint: Checkpoint | None
) -> Blocks:
    starts = table.bounds[:-1].tolist()
    local = engine.map(_find_listed_rows, lists, starts)
    wanted = Wanted.of(engine, local, table.bounds)
    rows, keys = fetch(table.blocks, "tiles", wanted, scan.take_rows), fetch(lists, "keys", wanted)
    return engine.map_durably(
        checkpoint, _follow_neighbors, table.blocks, lists, local, rows, keys, starts, beam=beam
    )


def _find_listed_rows(lists: Block, start: int) -> Block:
    columns, halo = localize(found_of(lists["keys"]), start, len(lists["keys"]))
    return {"columns": columns, "halo": halo}


def _follow_neighbors(
    table: Block,
    lists: Block,
    local: Block,
    halo_rows: Iterable[np.ndarray],
    halo_keys: Iterable[np.ndarray],
    start: int,
    beam: int,
) -> Block:
    (size, k), halo = local["columns"].shape, local["halo"]
    n_columns = table["tiles"].shape[1]
    rows = simd.aligned_zeros((size + len(halo), -(-n_columns // _LANES) * _LANES))
    scan.unpack(table["tiles"], size, rows)
    links = np.full((len(rows), _LINKS * k), -1, np.int32)
    links[: (filled := size), :k] = local["columns"]
    for some_rows, some_keys in zip(halo_rows, halo_keys, strict=True):
        span = slice(filled, filled := filled + len(some_rows))
        rows[span, :n_columns] = some_rows
        links[span, :k] = _within_reach(found_of(some_keys), start, size, halo)
    counts = np.full(len(rows), k, np.int32)
    _add_reverse_links(links, counts, k)
    keys = to_keys(local["columns"], squares_of(lists["keys"]))
    candidates = np.empty((_FRONT + 1) * links.shape[1], np.int32)
    scratch = np.empty((1, beam), np.int64), candidates, np.empty(len(candidates), np.float32)
    _beam_search(rows, links, counts, keys, np.full(len(rows) + 1, -1, np.int32), *scratch)
    numbers = np.concatenate([np.arange(start, start + size), halo, [-1]], dtype=np.int32)
    return {"keys": to_keys(numbers.take(found_of(keys)), squares_of(keys))}


def _within_reach(found: np.ndarray, start: int, size: int, halo: np.ndarray) -> np.ndarray:
    """Row numbers as this block's columns, or −1 for rows that are neither own nor halo."""
    columns, outside = localize(found, start, size)
    places = np.minimum(np.searchsorted(halo, outside), len(halo) - 1)
    reachable = np.where(halo[places] == outside, size + places, -1)
    is_outside = columns >= size
    columns[is_outside] = reachable[columns[is_outside] - size]
    return columns


@njit(nogil=True, cache=True)
def _add_reverse_links(links: np.ndarray, counts: np.ndarray, k: int) -> None:
    for row in range(len(links)):
        for slot in range(k):
            other = links[row, slot]
            if other >= 0 and counts[other] < links.shape[1]:
                is_new = True
                for place in range(k):
                    is_new &= links[other, place] != row
                links[other, counts[other]] = row
                counts[other] += is_new


@njit(nogil=True, cache=True)
def _beam_search(
    rows: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
    keys: np.ndarray,
    seen: np.ndarray,
    beam: np.ndarray,
    candidates: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Improve `keys` in place. `seen[row + 1]` is the last query that met the row."""
    (size, k), width = keys.shape, beam.shape[1]
    for query in range(size):
        seen[0] = seen[query + 1] = query
        for place in range(width):
            beam[0, place] = keys[query, place] if place < k else EMPTY
            seen[np.int32(beam[0, place]) + 1] = query
        count = _add_unseen(links, counts, query, seen, query, candidates, np.int64(0))
        while True:
            n_expanded = 0
            for place in range(width):
                if n_expanded < _FRONT and not beam[0, place] & _DONE:
                    pivot = beam[0, place] & (_DONE - 1)
                    count = _add_unseen(links, counts, pivot, seen, query, candidates, count)
                    beam[0, place] |= _DONE
                    n_expanded += 1
            if not count + n_expanded:
                break
            for at in range(count):
                squares[at] = _square_between(rows, query, candidates[at])
            for at in range(count):
                other = candidates[at]
                key, mirrored = make_key(squares[at], other), make_key(squares[at], query)
                if key < beam[0, width - 1]:
                    insert(beam, np.int64(0), key)
                if other < size and mirrored < keys[other, k - 1]:
                    _offer(keys, links, other, mirrored)
            count = 0
        for place in range(k):
            keys[query, place] = EMPTY if beam[0, place] == EMPTY else beam[0, place] & ~_DONE
            links[query, place] = np.int32(keys[query, place])


@njit(forceinline=True)
def _add_unseen(
    links: np.ndarray,
    counts: np.ndarray,
    row: int,
    seen: np.ndarray,
    query: int,
    candidates: np.ndarray,
    count: int,
) -> int:
    for slot in range(counts[row]):
        candidates[np.uint64(count)] = other = links[np.uint64(row), slot]
        count += seen[np.uint32(other + 1)] != query
        seen[np.uint32(other + 1)] = query
    return count


@njit(forceinline=True)
def _square_between(rows: np.ndarray, first: int, second: int) -> float:
    stride, sums = rows.shape[1], simd.zeros(rows, _WIDTH)
    for column in range(0, stride, _LANES):
        step = simd.load(rows, first * stride + column, _WIDTH)
        step = step - simd.load(rows, second * stride + column, _WIDTH)
        sums = sums + step * step
    return simd.total(sums)


@njit(forceinline=True)
def _offer(keys: np.ndarray, links: np.ndarray, row: int, key: int) -> None:
    is_new = True
    for place in range(keys.shape[1]):
        is_new &= np.int32(keys[row, place]) != np.int32(key)
    if is_new:
        insert(keys, row, key)
        for place in range(keys.shape[1]):
            links[row, place] = np.int32(keys[row, place])
