"""A layout of a graph in the plane, in which neighbours stay together.

The forces are UMAP's with a Cauchy kernel: a row is drawn to its neighbours, and pushed away from
rows chosen at random. They settle the coarsest graph from a spectral start, and each finer graph
starts where the coarser one ended. So the rows themselves, which cost most, need few sweeps.
"""

from collections.abc import Iterable

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.graph import coarsening
from bigspectral.graph.blocked import Graph, extended
from bigspectral.graph.graph_blocks import Aggregates, Csr, GraphBlock
from bigspectral.numerics.dense_eigen import lowest_pairs
from bigspectral.numerics.kernels import njit
from bigspectral.numerics.seeds import generator

# Few enough for a dense spectral start.
_COARSEST_ROWS = 300
# Each row feels this many repellers in a sweep, from a pool that is drawn afresh for each sweep.
_REPELLERS = 64
_POOL = 8192
# The push of all rows, against the pull of a row's neighbours.
_REPULSION = 5.0
# A level gets the sweeps that this many pulls and pushes pay for, within these bounds.
_WORK = 300_000_000
_SWEEPS = (8, 120)
# The scale at which UMAP starts, whose forces these are.
_START_RADIUS = 10.0


def lay_out(engine: Engine, graph: Graph, seed: int) -> np.ndarray:
    """Two float32 coordinates for each row of the graph."""
    if graph.n_rows <= _COARSEST_ROWS or graph.n_entries + graph.n_rows < coarsening.GATHER_BELOW:
        # Many quick sweeps are not worth a round of tasks each.
        graph = graph.gather(engine)
    levels = coarsening.coarsen(engine, graph, _COARSEST_ROWS)
    coarsest = levels[-1].coarse if levels else graph
    points = coarsest.split(_spectral_start(engine, coarsest, seed))
    points = _settle(engine, coarsest, points, seed)
    while levels:
        level = levels.pop()
        points = engine.map(_inherit, level.up(points), level.groups, level.fine.starts, seed=seed)
        if level.fine.has_edges:
            points = _settle(engine, level.fine, points, seed)
    return engine.gather(points)


def _spectral_start(engine: Engine, graph: Graph, seed: int) -> np.ndarray:
    """The second and third eigenvectors, with a faint edge between all rows to join components."""
    points = generator(seed, "map").normal(0, 0.05, (graph.n_rows, 2))
    if graph.n_rows > 3 and graph.n_entries:
        weights = graph.to_csr(engine).toarray().astype(np.float64)
        weights = weights / weights.mean() + 0.05
        degrees = np.diag(weights.sum(axis=1))
        vectors = lowest_pairs(degrees - weights, degrees, 1, 3)[1]
        # By rank, or the few rows that an eigenvector singles out would stay far from the rest.
        points += 4 * vectors.argsort(axis=0).argsort(axis=0) / len(vectors) - 2
    return (_START_RADIUS / 2 * points).astype(np.float32)


def _inherit(coarse: Values, groups: Aggregates, start: int, seed: int) -> Values:
    """Rows start beside their coarse row. One that has none has no edges, and starts anywhere."""
    group, rng = groups.group, generator(seed, "map start", start)
    points = rng.standard_normal((len(group), 2), np.float32)
    points[group >= 0] = coarse.x[group[group >= 0]] + 0.1 * points[group >= 0]
    # Not far out, or one small island would leave most of the picture empty.
    lengths = np.hypot(*points[group < 0].T)[:, None]
    points[group < 0] *= 1.5 * _START_RADIUS / np.hypot(lengths, 1)
    return Values(points)


def _settle(engine: Engine, graph: Graph, points: Blocks[Values], seed: int) -> Blocks[Values]:
    if not graph.n_rows:
        return points
    rng = generator(seed, "map sweeps", graph.n_rows)
    sweeps = int(np.clip(_WORK // (graph.n_entries + _REPELLERS * graph.n_rows), *_SWEEPS))
    for rate in np.linspace(2, 0, sweeps, endpoint=False, dtype=np.float32):
        chosen = np.sort(rng.integers(graph.n_rows, size=min(_POOL, graph.n_rows + _REPELLERS)))
        owned = np.split(chosen, np.searchsorted(chosen, graph.bounds[1:-1]))
        pool = np.concatenate(engine.collect(_take, points, owned, graph.starts))
        pool = pool[rng.permutation(len(pool))].T.copy()
        halos = graph.halos(points)
        points = engine.map(_sweep, graph.blocks, points, halos, pool=pool, rate=rate)
    return points


def _take(points: Values, rows: np.ndarray, start: int) -> np.ndarray:
    return points.x[rows - start]


def _sweep(
    block: GraphBlock, points: Values, halo: Iterable, pool: np.ndarray, rate: float
) -> Values:
    moved = np.array(extended(block, points.x, halo))
    _move_rows(block.csr, moved, pool, rate)
    return Values(moved[: block.n_rows].copy())


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _move_rows(csr: Csr, points: np.ndarray, pool: np.ndarray, rate: float) -> None:
    indptr, indices, weights = csr
    one, softening = np.float32(1), np.float32(0.01)
    repulsion, room = np.float32(_REPULSION / _REPELLERS), pool.shape[1] - _REPELLERS
    for row in range(len(indptr) - 1):
        x, y = points[row, 0], points[row, 1]
        pull_x = pull_y = push_x = push_y = np.float32(0)
        degree = np.float32(1e-30)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            other = np.uint32(indices[entry])
            dx, dy = points[other, 0] - x, points[other, 1] - y
            # The weights are made for cutting. As they are, they tear clusters into strands.
            weight = np.sqrt(weights[entry])
            pull = weight / (one + dx * dx + dy * dy)
            pull_x += pull * dx
            pull_y += pull * dy
            degree += weight
        # A row's repellers lie side by side, so that this loop runs on vectors.
        first = row * 67 % room
        for slot in range(_REPELLERS):
            dx, dy = x - pool[0, np.uint64(first + slot)], y - pool[1, np.uint64(first + slot)]
            square = dx * dx + dy * dy
            push = one / ((softening + square) * (one + square))
            push_x += push * dx
            push_y += push * dy
        points[row, 0] = x + rate * (pull_x / degree + repulsion * push_x)
        points[row, 1] = y + rate * (pull_y / degree + repulsion * push_y)
