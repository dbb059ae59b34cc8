"""Search in memory for what the cell scan cannot do: wide sparse rows, and other metrics."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import HERE, Blocks, Engine, Held
from bigspectral.blocks.refs import resolve
from bigspectral.inputs.demands import complete_rows
from bigspectral.inputs.rows import Chunk, Rows, stack
from bigspectral.inputs.survey import Survey, read, surveyed_windows
from bigspectral.neighbors.descent import nn_descent, smallest
from bigspectral.neighbors.lists import empty_keys, to_keys
from bigspectral.neighbors.probes import N_PROBES
from bigspectral.neighbors.projection import Projection, row_hashes
from bigspectral.neighbors.search import Method
from bigspectral.neighbors.space import EUCLIDEAN_METRICS, Space
from bigspectral.neighbors.table import Table, first_equal
from bigspectral.neighbors.table_blocks import Keys, WholeBlock
from bigspectral.numerics.groups import offsets
from bigspectral.numerics.kernels import njit
from bigspectral.numerics.seeds import generator

# Sparse rows this narrow take little more room dense.
_NARROW = 256
# Above this many rows PyNNDescent repays compiling for the metric, which it does in every process.
_EXACT_ROWS = 30_000
# Distances computed at once.
_BATCH = 1 << 22


def needs_pairwise(rows: Rows, space: Space) -> bool:
    if space.metric not in EUCLIDEAN_METRICS:
        return True
    stays_whole = not space.is_projected or (
        space.projection != "auto" and space.projection >= rows.shape[1]
    )
    return rows.nnz is not None and rows.shape[1] > _NARROW and stays_whole and space.uses_neighbors


def whole_table(rows: Rows, found: Survey, projection: Projection, metric: str) -> Table:
    """A table that is one `WholeBlock`."""
    chunks, numbers = [], []
    for window, start in zip(surveyed_windows(HERE, rows, found), found.bounds, strict=False):
        chunk = read(resolve(window))
        index = np.arange(start, start + chunk.shape[0], dtype=np.int32)
        if (complete := complete_rows(chunk, start, omit=True)) is not None:
            chunk, index = chunk[complete], index[complete]
        chunks.append(prepare(chunk, projection, metric))
        numbers.append(index)
    data = stack(chunks)
    if isinstance(data, np.ndarray):
        matrix, sketch = {"rows": data}, data
    else:
        matrix = {
            name: np.asarray(getattr(data, name)) for name in ("data", "indices", "indptr", "shape")
        }
        sketch = data @ generator(0, "sketch").standard_normal((data.shape[1], 4), np.float32)
    first = first_equal(row_hashes(sketch))
    original = np.where(first == np.arange(len(first)), -1, first).astype(np.int32)
    block = WholeBlock(original, np.concatenate(numbers), np.array((original < 0).sum()), **matrix)
    return Table(projection, [Held(block)], offsets([len(first)]), is_pairwise=True)


def prepare(chunk: Chunk, projection: Projection, metric: str) -> Chunk:
    rows = projection.prepare(chunk)
    return (
        rows
        if isinstance(rows, np.ndarray) or metric in ("euclidean", "cosine")
        else rows.toarray()
    )


def search_pairwise(
    engine: Engine, table: Table, metric: str, k: int, method: str, seed: int
) -> tuple[Blocks[Keys], Method]:
    block = table.blocks[0].load()
    distinct = np.flatnonzero(block.original < 0)

    if method == "auto" or len(distinct) <= 4 * k:
        method = "exact" if len(distinct) <= _EXACT_ROWS else "nndescent"
    probes = generator(seed, "probes").permutation(len(distinct))[
        : None if method == "exact" else N_PROBES
    ]
    rows = block.matrix[distinct]
    parts = np.array_split(probes, min(engine.threads, len(probes)))
    exact = engine.collect(
        nearest_pairwise,
        [rows[part] for part in parts],
        parts,
        rows=rows,
        metric=metric,
        k=k,
    )
    found, distances = (np.concatenate(arrays) for arrays in zip(*exact, strict=True))
    recall = 1.0
    if method == "nndescent":
        engine.progress.say(
            "PyNNDescent compiles for this kind of data in every process, for up to a minute."
        )
        last = distances[:, -1:]
        metric = "euclidean" if metric == "cosine" else metric
        found, distances = nn_descent(rows, k, metric, seed, effort=2)
        recall, probes = float(np.mean(distances[probes] <= last * 1.001)), np.arange(len(distinct))
    keys = empty_keys(len(block.original), k)
    keys[distinct[probes]] = to_keys(np.append(distinct, -1)[found], distances**2)
    return [Held(Keys(keys))], Method(method, recall)


def nearest_pairwise(
    queries: Chunk, selves: np.ndarray | None, rows: Chunk, metric: str, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Exact neighbours of the queries among the rows, leaving out row `selves[i]` for query i."""
    measure = _measure(rows, metric)
    step, parts = max(1, _BATCH // rows.shape[0]), []
    for start in range(0, queries.shape[0], step):
        distances = measure(queries[start : start + step])
        if not np.isfinite(distances).all():
            raise ValueError(f"metric={metric!r} is undefined for some of these rows.")
        if selves is not None:
            distances[np.arange(len(distances)), selves[start : start + step]] = np.inf
        best = np.argpartition(distances, min(k, rows.shape[0]) - 1, axis=1)[:, :k]
        parts.append(smallest(best, np.take_along_axis(distances, best, 1), k))
    found, distances = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return found, np.maximum(distances, 0).astype(np.float32)


def _measure(rows: Chunk, metric: str) -> Callable[[Chunk], np.ndarray]:
    if isinstance(rows, np.ndarray):
        from pynndescent.distances import named_distances

        return lambda queries: _all_pairs(queries, rows, named_distances[metric])
    columns = rows.T.tocsr().astype(np.float64)
    norms = columns.power(2).sum(axis=0)

    def sparse_distances(queries: Chunk) -> np.ndarray:
        queries = csr_array(queries, dtype=np.float64)
        squares = queries.power(2).sum(axis=1)[:, None] + norms - 2 * (queries @ columns).toarray()
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    return sparse_distances


@njit(nogil=True)
def _all_pairs(queries: np.ndarray, rows: np.ndarray, distance: Callable) -> np.ndarray:
    out = np.empty((len(queries), len(rows)))
    for i in range(len(queries)):
        for j in range(len(rows)):
            out[i, j] = distance(queries[i], rows[j])
    return out
