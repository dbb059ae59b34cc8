"""The steps of k-means on rows in memory."""

import numpy as np

from bigspectral.numerics.groups import group_sums

# Scores per batch, sized to stay in cache.
_BATCH = 1 << 17


def nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Each row's nearest centre. It expands the distance, so rows should be roughly centred."""
    centers = centers.astype(rows.dtype, copy=False)
    half_norms = np.einsum("ij,ij->i", centers, centers) / 2
    columns = np.ascontiguousarray(centers.T)
    labels = np.empty(len(rows), np.int32)
    step = max(256, _BATCH // len(centers))
    for start in range(0, len(rows), step):
        scores = rows[start : start + step] @ columns
        scores -= half_norms
        labels[start : start + step] = scores.argmax(axis=1)
    return labels


def spread_centers(
    rows: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """k-means++, keeping the best of a few draws for each centre."""
    norms = np.einsum("ij,ij->i", rows, rows)
    distances, chances = np.full(len(rows), np.inf), weights
    chosen: list[int] = []
    for draws in rng.random((count, 2 + int(np.log(count)))):
        ladder = np.cumsum(chances)
        drawn = np.searchsorted(ladder, draws * ladder[-1])
        options = (norms[drawn, None] + norms - 2 * rows[drawn] @ rows.T).clip(0, distances)
        best = (options @ weights).argmin() if chosen else 0
        chosen.append(drawn[best])
        distances = options[best]
        chances = weights * distances
    return rows[chosen]


def move_centers(
    rows: np.ndarray, weights: np.ndarray | None, centers: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Move each centre to the mean of its rows and the weight that it has `seen`, both in place.

    Returns each row's centre. One that has no rows stays put.
    """
    labels = nearest(rows, centers)
    sums = group_sums(rows if weights is None else rows * weights[:, None], labels, len(centers))
    sums += seen[:, None] * centers
    seen += np.bincount(labels, weights, len(centers))
    np.divide(sums, seen[:, None], out=centers, where=seen[:, None] > 0, casting="same_kind")
    return labels


def lloyd(
    rows: np.ndarray, centers: np.ndarray, iterations: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Centres after this many Lloyd steps, or fewer if nearly no row changes."""
    centers, labels = centers.copy(), np.full(len(rows), -1)
    for _ in range(iterations):
        previous, labels = labels, move_centers(rows, weights, centers, np.zeros(len(centers)))
        if np.count_nonzero(labels != previous) <= len(rows) // 1000:
            break
    return centers
