"""The classic roundings of the eigenvectors. Each is fitted on a sample and applied by block."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.numerics.groups import group_sums
from bigspectral.numerics.kmeans import lloyd, move_centers, nearest, spread_centers
from bigspectral.numerics.seeds import generator

# k-means restarts on one batch of rows, then takes mini-batch steps on further ones.
_BATCH_ROWS, _ROWS_PER_CLUSTER, _N_BATCHES = 4096, 10, 16
# Values in the sample, unless one batch needs more.
_SAMPLE_VALUES = 4_000_000
# scikit-learn's number.
_RESTARTS = 10
# Fewer restarts are made once rows × clusters × columns × restarts would pass this.
_RESTART_WORK = 2e8
# A bound for roundings that never quite settle.
_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class _Assigned(Values):
    #: The sum of the rows' squared distances to their centres.
    inertia: np.ndarray


def round_vectors(
    engine: Engine, vectors: Blocks[Values], method: str, count: int, seed: int
) -> tuple[Blocks, float | None]:
    """A label per row, and for k-means the sum of squared distances to the centres."""
    batch = max(_BATCH_ROWS, _ROWS_PER_CLUSTER * count)
    lengths, widths, squares = zip(*engine.collect(_measure_vectors, vectors), strict=True)
    totals = {"n_rows": sum(lengths), "squares": sum(squares) or 1.0}
    size = int(np.clip(_SAMPLE_VALUES / widths[0], batch, _N_BATCHES * batch))

    def sample(size: int) -> tuple[np.ndarray, np.ndarray]:
        numbers = range(len(vectors))
        parts = engine.collect(_sample_rows, vectors, numbers, size=size, seed=seed, **totals)
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    rows, weights = sample(batch if method == "kmeans" else size)
    rng = generator(seed, method)
    if method == "kmeans":
        mean = np.average(rows, axis=0, weights=weights)
        centers = _restarted_centers(rows - mean, weights, count, rng)
        if totals["n_rows"] > batch:
            rows, weights = sample(size)
            seen = np.zeros(count)
            for part in np.array_split(rng.permutation(len(rows)), size // batch):
                move_centers(rows[part] - mean, weights[part], centers, seen)
        found = engine.map(_nearest_centers, vectors, centers=centers, mean=mean)
        return found, float(sum(engine.pick(found, "inertia")))
    find_axes, signed = _ROTATIONS[method]
    axes = find_axes(rows[:, :count], weights, rng)
    return engine.map(_nearest_axes, vectors, axes=axes, signed=signed), None


def _measure_vectors(vectors: Values) -> tuple[int, int, float]:
    x = vectors.x
    return len(x), x.shape[1], float(np.einsum("ij,ij", x, x, dtype=np.float64))


def _sample_rows(
    vectors: Values, number: int, n_rows: int, squares: float, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their inverse chances. Long rows mark small clusters, so they are favoured."""
    x = vectors.x
    if n_rows <= size:
        return x.astype(np.float64), np.ones(len(x))
    chances = np.minimum(size / 2 * (1 / n_rows + np.einsum("ij,ij->i", x, x) / squares), 1)
    taken = generator(seed, "rounding", number).random(len(x)) < chances
    return x[taken].astype(np.float64), 1 / chances[taken]


def _restarted_centers(
    rows: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    restarts = int(np.clip(_RESTART_WORK / (rows.size * count), 1, _RESTARTS))

    def converged() -> np.ndarray:
        return lloyd(rows, spread_centers(rows, weights, count, rng), _MAX_ITERATIONS, weights)

    def cost(centers: np.ndarray) -> float:
        return float(weights @ np.square(rows - centers[nearest(rows, centers)]).sum(axis=1))

    return min((converged() for _ in range(restarts)), key=cost)


def _nearest_centers(vectors: Values, centers: np.ndarray, mean: np.ndarray) -> _Assigned:
    rows = vectors.x - mean.astype(vectors.x.dtype)
    labels = nearest(rows, centers)
    rows -= centers.astype(rows.dtype)[labels]
    return _Assigned(labels, np.array(np.einsum("ij,ij", rows, rows, dtype=np.float64)))


def _pivot_axes(rows: np.ndarray, *_: object) -> np.ndarray:
    """The rotation that best aligns the axes with the pivot rows (Damle, Minden and Ying)."""
    pivots = qr(rows.T, mode="r", pivoting=True)[1][: rows.shape[1]]
    return _nearest_rotation(rows[pivots].T)


def _discrete_axes(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rotation that brings the unit rows closest to indicator vectors (Yu and Shi)."""
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    count = rows.shape[1]
    chosen, overlap = [rng.integers(len(rows))], np.zeros(len(rows))
    while len(chosen) < count:
        overlap += np.abs(rows @ rows[chosen[-1]])
        overlap[chosen[-1]] = np.inf
        chosen.append(overlap.argmin())
    axes, labels, weighted = rows[chosen].T, np.full(len(rows), -1), rows * weights[:, None]
    for _ in range(_MAX_ITERATIONS):
        previous, labels = labels, (rows @ axes).argmax(axis=1)
        if np.array_equal(labels, previous):
            break
        axes = _nearest_rotation(group_sums(weighted, labels, count).T)
    return axes


#: The roundings besides k-means: what finds their axes, and whether a row's sign on those counts.
_ROTATIONS: dict[str, tuple[Callable, bool]] = {
    "cluster_qr": (_pivot_axes, False),
    "discretize": (_discrete_axes, True),
}


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _nearest_axes(vectors: Values, axes: np.ndarray, signed: bool) -> Values:
    scores = vectors.x[:, : len(axes)] @ axes.astype(vectors.x.dtype)
    return Values((scores if signed else np.abs(scores)).argmax(axis=1).astype(np.int32))
