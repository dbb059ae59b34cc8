"""Aggregates and connects the rows of a network, whose groups may lie across any number of blocks.

No order of a network's rows keeps its edges inside their blocks. So the caller holds a value for
every row, and each task looks up those of its own columns.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bigspectral.blocks import Blocks, Engine, Held, Values, joined, slices
from bigspectral.blocks.records import Block
from bigspectral.graph import coarsening
from bigspectral.graph.blocked import Graph, localize, sum_entries
from bigspectral.graph.graph_blocks import Csr, Entries, GraphBlock
from bigspectral.numerics.groups import find_root, number_trees, offsets
from bigspectral.numerics.kernels import njit


def for_all[B: Block](engine: Engine, graph: Graph, whole: B) -> Blocks[B]:
    """A task argument that gives one record, about all rows, to each of the graph's blocks."""
    return [engine.share(whole) if len(graph.blocks) > 1 else Held(whole)] * len(graph.blocks)


def at_columns(block: GraphBlock, start: int, values: np.ndarray) -> np.ndarray:
    """A new array of the values at a block's columns, from those of all rows."""
    return np.concatenate([values[start : start + block.n_rows], values.take(block.halo)])


def even_bounds(costs: np.ndarray, n_blocks: int) -> np.ndarray:
    """The bounds of at most `n_blocks` runs of rows that cost about the same."""
    ends = offsets(costs)
    return np.unique(np.searchsorted(ends, np.linspace(0, ends[-1], n_blocks + 1)))


def localize_all(
    columns: np.ndarray, start: int, size: int, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `localize`, but through a table of all rows, which is quicker if many are in the halo."""
    columns = columns.astype(np.int32, copy=False)
    if size == n_rows:
        return columns, columns[:0].copy()
    if n_rows > 8 * len(columns):
        return localize(columns, start, size)
    local, halo = np.empty_like(columns), np.empty(min(len(columns), n_rows) + 1, np.int32)
    count = _localize(columns.view(np.uint32), start, size, np.zeros(n_rows, np.int32), local, halo)
    return local, halo[:count].copy()


@njit(nogil=True, cache=True)
def _localize(
    columns: np.ndarray,
    start: int,
    size: int,
    places: np.ndarray,
    local: np.ndarray,
    halo: np.ndarray,
) -> int:
    for column in columns:
        places[column] = 1
    count = 0
    for row in range(len(places)):
        if start <= row < start + size:
            places[row] = row - start
        else:
            halo[count], is_used, places[row] = row, places[row], size + count
            count += is_used
    for entry in range(len(columns)):
        local[entry] = places[columns[entry]]
    return count


def merge(engine: Engine, graph: Graph, groups: np.ndarray) -> Graph:
    """The edges between int32 groups of rows, in as few blocks as will hold them."""
    count, shared = int(groups.max()) + 1, for_all(engine, graph, Values(groups))
    if len(graph.blocks) == 1:
        (edges,) = engine.collect(_merge_block, graph.blocks, shared, graph.starts, count=count)
        return _held(engine, GraphBlock(groups[:0], *edges))
    parts = engine.map(_list_entries, graph.blocks, shared, graph.starts, count=count)
    costs = np.ones(count, np.int64)
    for present, sizes in engine.stream(_row_sizes, parts):
        costs[present] += sizes
    room = max((graph.n_entries + graph.n_rows) / len(graph.blocks), coarsening.GATHER_BELOW)
    bounds = even_bounds(costs, int(np.ceil(costs.sum() / room)))
    pieces = slices(parts, Entries, np.array(engine.collect(_find_cuts, parts, bounds=bounds)))
    blocks = engine.map(
        _add_up, pieces, bounds[:-1].tolist(), np.diff(bounds).tolist(), count=count
    )
    return Graph.of(engine, blocks, bounds) if len(blocks) > 1 else _held(engine, blocks[0].load())


def _held(engine: Engine, block: GraphBlock) -> Graph:
    return replace(Graph.of(engine, [Held(block)], offsets([block.n_rows])), gathered=True)


def _merge_block(block: GraphBlock, shared: Values, start: int, count: int) -> Csr:
    groups, room = at_columns(block, start, shared.x), len(block.indices) + 1
    rows, columns, weights = (np.empty(room, kind) for kind in (np.int32, np.int32, np.float32))
    end = _find_crossings(block.csr.unsigned(), groups, rows, columns, weights)
    return sum_entries(rows[:end], columns[:end], weights[:end], (count, count), loops=False)


@njit(nogil=True, cache=True)
def _find_crossings(
    csr: Csr, groups: np.ndarray, rows: np.ndarray, columns: np.ndarray, totals: np.ndarray
) -> int:
    indptr, indices, weights = csr
    end = np.uint64(0)
    for row in range(len(indptr) - 1):
        group = groups[row]
        for entry in range(indptr[row], indptr[row + 1]):
            other = groups[indices[entry]]
            rows[end], columns[end], totals[end] = group, other, weights[entry]
            end += np.uint64(other != group)
    return int(end)


def _list_entries(block: GraphBlock, shared: Values, start: int, count: int) -> Entries:
    edges = _merge_block(block, shared, start, count)
    return Entries(edges.entry_rows(), edges.indices, edges.weights)


def _row_sizes(entries: Entries) -> tuple[np.ndarray, np.ndarray]:
    rows = entries.rows
    firsts = np.flatnonzero(np.diff(rows, prepend=np.int32(-1)) != 0)
    return rows[firsts], np.diff(firsts, append=len(rows))


def _find_cuts(entries: Entries, bounds: np.ndarray) -> np.ndarray:
    return np.searchsorted(entries.rows, bounds.astype(np.int32))


def _add_up(pieces: Iterable[Entries], start: int, size: int, count: int) -> GraphBlock:
    entries = joined(pieces)
    columns, halo = localize_all(entries.columns, start, size, count)
    rows, shape = entries.rows - np.int32(start), (size, size + len(halo))
    return GraphBlock(halo, *sum_entries(rows, columns, entries.weights, shape, loops=False))


def connected_parts(engine: Engine, graph: Graph, keys: np.ndarray) -> np.ndarray:
    """Each row's connected part of the rows that share its key, numbered by their first rows."""
    shared = for_all(engine, graph, Values(keys.astype(np.int64, copy=False)))
    return join_pairs(engine.stream(_span_block, graph.blocks, shared, graph.starts), graph.n_rows)


def join_pairs(pairs: Iterable[tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray:
    """The connected part of each of so many nodes, numbered by their first nodes."""
    parents = np.arange(count, dtype=np.int32)
    for tails, heads in pairs:
        _join_pairs(tails, heads, parents)
    number_trees(parents)
    return parents


def _span_block(block: GraphBlock, shared: Values, start: int) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.concatenate([np.arange(start, start + block.n_rows, dtype=np.int32), block.halo])
    tails, heads = span_columns(block, start, at_columns(block, start, shared.x), 0)
    return numbers[tails], numbers[heads]


def span_columns(
    block: GraphBlock, start: int, keys: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of columns that connect whatever the edges to earlier rows of the same key do.

    Edges to columns before `first` are passed over.
    """
    end = block.n_rows + int(np.searchsorted(block.halo, np.int32(start)))
    parents = join_columns(block.csr, keys, first, end)
    joins = np.flatnonzero(parents != np.arange(len(keys), dtype=np.int32))
    return joins, parents[joins]


def join_columns(csr: Csr, keys: np.ndarray, first: int, end: int) -> np.ndarray:
    """A forest over the columns, in which a parent never follows its child.

    Each row joins the columns from `first` on that have its int64 key and are earlier rows, or are
    in the halo before `end`.
    """
    parents = np.arange(len(keys), dtype=np.int32)
    ties = np.empty(np.diff(csr.indptr).max(initial=0) + 1, np.int32)
    _join_columns(csr.unsigned(), keys, first, end, parents, ties)
    return parents


@njit(nogil=True, cache=True, _nrt=False)
def _join_columns(
    csr: Csr, keys: np.ndarray, first: int, end: int, parents: np.ndarray, ties: np.ndarray
) -> None:
    indptr, indices, _ = csr
    size = len(indptr) - 1
    for row in range(size):
        # Listing the ties first keeps a branch that cannot be predicted out of the loop.
        root, key = find_root(parents, row), keys[row]
        n_earlier = n_ties = np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            column = ties[n_earlier] = indices[entry]
            is_earlier = (column < row) | ((size <= column) & (column < end))
            n_earlier += np.uint64(is_earlier & (column >= first))
        for tie in range(n_earlier):
            column = ties[n_ties] = ties[tie]
            n_ties += np.uint64(keys[column] == key)
        for tie in range(n_ties):
            if parents[ties[tie]] != root:
                other = find_root(parents, np.int64(ties[tie]))
                parents[max(root, other)] = root = min(root, other)


@njit(nogil=True, cache=True)
def _join_pairs(tails: np.ndarray, heads: np.ndarray, parents: np.ndarray) -> None:
    for pair in range(len(tails)):
        first, second = find_root(parents, tails[pair]), find_root(parents, heads[pair])
        parents[max(first, second)] = min(first, second)
