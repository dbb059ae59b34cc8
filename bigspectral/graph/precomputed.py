"""Reads a user's own affinities or distances into blocks in locality order."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import (
    Blocks,
    Engine,
    Nearest,
    NeighborLists,
    Pieces,
    Values,
    joined,
    shuffle,
    take_rows,
)
from bigspectral.graph.blocked import Graph, localize
from bigspectral.graph.graph_blocks import Csr, DirectedEdges, Entries, GraphBlock
from bigspectral.graph.merging import even_bounds, localize_all
from bigspectral.graph.ordering import (
    LINKS,
    invert,
    is_small_world,
    locality_order,
    strongest_links,
)
from bigspectral.graph.symmetry import as_symmetric, symmetrize
from bigspectral.inputs.rows import Chunk, Rows
from bigspectral.inputs.survey import Survey, read, surveyed_windows
from bigspectral.numerics.groups import offsets

# A graph this small stays in cache in any order.
_SMALL_ROWS = 20_000
# A row costs about as much memory and time as this many entries.
_ROW_COST = 16
# A graph is ragged if this share of its rows has under half the mean number of entries.
_RAGGED_SHARE = 0.1
# Most edges of a network cross between any blocks, so its blocks are few: of so many entries.
# Each also looks up values of all the rows, so it has at least a third as many entries as those.
_NETWORK_ENTRIES = 4_000_000
# Under this many, a second block costs more than its thread gains.
_THREADED_ENTRIES = 1_000_000


@dataclass(frozen=True)
class _Routed(Entries):
    #: Where the entries of each block of the graph start.
    cuts: np.ndarray


def is_ragged(row_entries: np.ndarray) -> bool:
    """Whether many nodes have few edges, as in a social network and never in a neighbour graph."""
    is_sparse = (row_entries > 0) & (row_entries < row_entries.mean() / 2)
    return bool(is_sparse.mean() > _RAGGED_SHARE)


def has_network_degrees(found: Survey) -> bool:
    """Whether the degrees are a network's, which vary as much as chance gives or more, unlike
    those of a mesh or a neighbour graph.
    """
    entries = found.row_entries
    assert entries is not None
    return is_ragged(entries) or (found.is_unweighted and entries.var() > 0.92 * entries.mean())


def count_blocks(found: Survey, planned: int) -> int:
    """A network's blocks come in pairs, which are swept side by side."""
    assert found.row_entries is not None
    entries = found.row_entries.sum(dtype=float) * (2 - found.is_symmetric)
    pairs = 1 + int(entries / max(_NETWORK_ENTRIES, len(found.row_entries) / 3) / 2)
    return min(planned, 2 * pairs if entries > _THREADED_ENTRIES else 1)


def weight_unit(found: Survey) -> float:
    """A power of two by which weights are divided, if float32 could not hold their products."""
    return (
        1.0
        if 1e-6 < found.largest < 1e12 or not found.largest
        else float(2 ** np.ceil(np.log2(found.largest)))
    )


def read_graph(
    engine: Engine, rows: Rows, found: Survey, n_blocks: int
) -> tuple[Graph, np.ndarray]:
    """W over `weight_unit`, averaged with its transpose if need be, and its rows' input numbers."""
    assert found.row_entries is not None
    if has_network_degrees(found) or (n_blocks == 1 and rows.shape[0] <= _SMALL_ROWS):
        graph = _read_as_given(engine, rows, found, n_blocks)
        if n_blocks == 1 or is_small_world(engine, graph, int(found.row_entries.argmax())):
            if not found.is_symmetric:
                directed = engine.map(_list_entries, graph.blocks)
                graph = symmetrize(engine, directed, graph.bounds, average=True)
            return graph, np.arange(rows.shape[0], dtype=np.int32)
        del graph
    starts, unit = found.bounds[:-1].tolist(), weight_unit(found)
    windows = surveyed_windows(engine, rows, found)
    order = locality_order(np.concatenate(engine.collect(_find_links, windows, starts, unit=unit)))
    bounds = even_bounds(found.row_entries[order] + _ROW_COST, n_blocks)
    places = [engine.share(Values(invert(order)))] * len(starts)
    windows = surveyed_windows(engine, rows, found)
    sources = engine.map(_route_entries, windows, starts, places, bounds=bounds, unit=unit)
    pieces = shuffle(engine, sources, Entries)
    directed = engine.map(_collect_entries, pieces, bounds[:-1].tolist(), np.diff(bounds).tolist())
    del sources, pieces
    if found.is_symmetric:
        return as_symmetric(engine, directed, bounds), order
    return symmetrize(engine, directed, bounds, average=True), order


def _read_as_given(engine: Engine, rows: Rows, found: Survey, n_blocks: int) -> Graph:
    assert found.row_entries is not None
    bounds = even_bounds(found.row_entries + _ROW_COST, n_blocks)
    windows, spans = surveyed_windows(engine, rows, found), list(pairwise(bounds.tolist()))
    firsts = np.searchsorted(found.bounds, bounds[:-1], "right") - 1
    ends = np.searchsorted(found.bounds, bounds[1:])
    chunks = [Pieces(windows[first:end]) for first, end in zip(firsts, ends, strict=True)]
    starts = found.bounds[firsts].tolist()
    return Graph.of(
        engine, engine.map(_read_block, chunks, starts, spans, unit=weight_unit(found)), bounds
    )


def _read_block(windows: Iterable, first: int, span: tuple[int, int], unit: float) -> GraphBlock:
    """The graph block of the rows in the span, from chunks that start at row `first`."""
    parts = []
    for window in windows:
        part = chunk = csr_array(read(window))
        if first < span[0] or first + chunk.shape[0] > span[1]:
            part = chunk[max(span[0] - first, 0) : span[1] - first]
        weights = (part.data if unit == 1 else part.data / unit).astype(np.float32, copy=False)
        has_zeros = not weights.all()
        part = csr_array((weights, part.indices, part.indptr), part.shape, copy=has_zeros)
        if has_zeros:
            part.eliminate_zeros()
        parts.append((np.diff(part.indptr), part.indices, part.data))
        first += chunk.shape[0]
    sizes, columns, weights = (
        np.concatenate(arrays) if len(parts) > 1 else arrays[0]
        for arrays in zip(*parts, strict=True)
    )
    indices, halo = localize_all(columns, span[0], len(sizes), chunk.shape[1])
    csr = Csr(offsets(sizes), indices, weights)
    return GraphBlock(halo, *csr, volume=csr.degrees(), mass=np.ones(len(sizes)))


def _list_entries(block: GraphBlock) -> DirectedEdges:
    return DirectedEdges(
        block.halo, block.csr.entry_rows(), block.indices, block.weights, block.mass
    )


def _find_links(window: Any, start: int, unit: float) -> np.ndarray:
    matrix = csr_array(read(window))
    return strongest_links(matrix.indptr, matrix.indices, matrix.data / unit, start)


def _route_entries(
    window: Any, start: int, shared: Values, bounds: np.ndarray, unit: float
) -> _Routed:
    matrix, places = csr_array(read(window)), shared.x
    numbers = places[start : start + matrix.shape[0]]
    by_place = np.argsort(numbers)
    matrix, numbers = matrix[by_place], numbers[by_place]
    return _Routed(
        rows=np.repeat(numbers, np.diff(matrix.indptr)),
        columns=places.take(matrix.indices),
        weights=(matrix.data / unit).astype(np.float32),
        cuts=matrix.indptr[np.searchsorted(numbers, bounds)],
    )


def _collect_entries(pieces: Iterable[Entries], start: int, size: int) -> DirectedEdges:
    entries = joined(pieces)
    columns, halo = localize(entries.columns, start, size)
    rows = entries.rows - np.int32(start)
    return DirectedEdges(halo, rows, columns, entries.weights, np.ones(size))


def nearest_entries(chunk: Chunk, k: int, start: int | None) -> Nearest:
    """Each row's k smallest entries, ignoring the diagonal if `start`.

    Every entry of a dense row is a distance; of a sparse row, every stored one, zeros included.
    """
    if isinstance(chunk, np.ndarray):
        sizes, values = np.full(len(chunk), chunk.shape[1]), chunk.reshape(-1)
        columns = np.tile(np.arange(chunk.shape[1], dtype=np.int32), len(chunk))
    else:
        sizes, values, columns = np.diff(chunk.indptr), chunk.data, chunk.indices
    rows = np.repeat(np.arange(len(sizes)), sizes)
    values = np.abs(values, dtype=np.float32)
    if start is not None:
        values[columns == start + rows] = np.inf
    order = np.argsort(rows << 32 | values.view(np.int32), kind="stable")
    ranks = np.arange(len(rows)) - offsets(sizes)[rows]
    kept = (ranks < k) & np.isfinite(values[order])
    found, distances = (
        np.full((len(sizes), k), -1, np.int32),
        np.full((len(sizes), k), np.inf, np.float32),
    )
    found[rows[kept], ranks[kept]], distances[rows[kept], ranks[kept]] = (
        columns[order[kept]],
        values[order[kept]],
    )
    return Nearest(found, distances)


def read_lists(
    engine: Engine, rows: Rows, found: Survey, k: int, n_blocks: int
) -> tuple[Blocks[NeighborLists], np.ndarray, np.ndarray]:
    """Neighbour lists from a matrix of distances, their block bounds, and their input numbers."""
    sources = engine.map(
        _read_distances, surveyed_windows(engine, rows, found), found.bounds[:-1].tolist(), k=k
    )
    order = locality_order(np.concatenate(engine.collect(_closest_links, sources)))
    bounds = np.unique(np.linspace(0, len(order), n_blocks + 1).astype(np.int64))
    parts = [
        take_rows(engine, sources, found.bounds, np.split(order, bounds[1:-1]), field)
        for field in ("found", "distances")
    ]
    places = engine.share(Values(invert(order)))
    return engine.map(_renumber_lists, *parts, [places] * len(parts[0])), bounds, order


def _read_distances(window: Any, start: int, k: int) -> Nearest:
    return nearest_entries(read(window), k, start)


def _closest_links(lists: Nearest) -> np.ndarray:
    return lists.found[:, :LINKS].copy()


def _renumber_lists(found: Values, distances: Values, shared: Values) -> NeighborLists:
    numbers = np.where(found.x < 0, np.int32(-1), shared.x[found.x])
    return NeighborLists(numbers, distances.x, np.full(len(numbers), -1, np.int32))
