"""Reads a user's own affinities or distances into blocks in locality order."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Block, Blocks, Engine, joined, slices, take_rows
from bigspectral.graph.blocked import Graph, localize
from bigspectral.graph.ordering import LINKS, invert, locality_order, strongest_links
from bigspectral.graph.symmetry import as_symmetric, symmetrize
from bigspectral.inputs.rows import Chunk, Rows
from bigspectral.inputs.survey import Survey, read, surveyed_windows
from bigspectral.numerics.groups import offsets

# A graph this small stays in cache in any order.
_SMALL_ROWS = 20_000
# A row costs about as much memory and time as this many entries.
_ROW_COST = 16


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
    starts, unit = found.bounds[:-1].tolist(), weight_unit(found)
    if n_blocks == 1 and rows.shape[0] <= _SMALL_ROWS:
        order = np.arange(rows.shape[0], dtype=np.int32)
    else:
        order = locality_order(
            np.concatenate(
                engine.collect(
                    _find_links, surveyed_windows(engine, rows, found), starts, unit=unit
                )
            )
        )
    costs = offsets(found.row_entries[order] + _ROW_COST)
    bounds = np.unique(np.searchsorted(costs, np.linspace(0, costs[-1], n_blocks + 1)))
    places = engine.share({"places": invert(order)})
    sources = engine.map(
        _route_entries,
        surveyed_windows(engine, rows, found),
        starts,
        [places] * len(starts),
        bounds=bounds,
        unit=unit,
    )
    pieces = slices(sources, ("rows", "columns", "weights"), np.array(engine.pick(sources, "cuts")))
    directed = engine.map(_collect_entries, pieces, bounds[:-1].tolist(), np.diff(bounds).tolist())
    del sources, pieces
    if found.is_symmetric:
        return as_symmetric(engine, directed, bounds), order
    return symmetrize(engine, directed, bounds, average=True), order


def _find_links(window: Any, start: int, unit: float) -> np.ndarray:
    matrix = csr_array(read(window))
    return strongest_links(matrix.indptr, matrix.indices, matrix.data / unit, start)


def _route_entries(
    window: Any, start: int, shared: Block, bounds: np.ndarray, unit: float
) -> Block:
    matrix, places = csr_array(read(window)), shared["places"]
    numbers = places[start : start + matrix.shape[0]]
    by_place = np.argsort(numbers)
    matrix, numbers = matrix[by_place], numbers[by_place]
    return {
        "rows": np.repeat(numbers, np.diff(matrix.indptr)),
        "columns": places.take(matrix.indices),
        "weights": (matrix.data / unit).astype(np.float32),
        "cuts": matrix.indptr[np.searchsorted(numbers, bounds)],
    }


def _collect_entries(pieces: Iterable[Block], start: int, size: int) -> Block:
    entries = joined(pieces)
    columns, halo = localize(entries["columns"], start, size)
    return entries | {
        "rows": entries["rows"] - np.int32(start),
        "columns": columns,
        "halo": halo,
        "mass": np.ones(size),
    }


def nearest_entries(chunk: Chunk, k: int, start: int | None) -> Block:
    """`found` and `distances` of each row's k smallest entries, ignoring the diagonal if `start`.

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
    return {"found": found, "distances": distances}


def read_lists(
    engine: Engine, rows: Rows, found: Survey, k: int, n_blocks: int
) -> tuple[Blocks, np.ndarray, np.ndarray]:
    """Neighbour lists from a matrix of distances, their block bounds, and their input numbers."""
    sources = engine.map(
        _read_distances, surveyed_windows(engine, rows, found), found.bounds[:-1].tolist(), k=k
    )
    order = locality_order(np.concatenate(engine.collect(_closest_links, sources)))
    bounds = np.unique(np.linspace(0, len(order), n_blocks + 1).astype(np.int64))
    parts = [
        take_rows(engine, sources, key, found.bounds, np.split(order, bounds[1:-1]))
        for key in ("found", "distances")
    ]
    places = engine.share({"places": invert(order)})
    return engine.map(_renumber_lists, *parts, [places] * len(parts[0])), bounds, order


def _read_distances(window: Any, start: int, k: int) -> Block:
    return nearest_entries(read(window), k, start)


def _closest_links(lists: Block) -> np.ndarray:
    return lists["found"][:, :LINKS].copy()


def _renumber_lists(found: Block, distances: Block, shared: Block) -> Block:
    numbers = np.where(found["found"] < 0, np.int32(-1), shared["places"][found["found"]])
    return distances | {"found": numbers, "original": np.full(len(numbers), -1, np.int32)}
