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


def lloyd(rows: np.ndarray, centers: np.ndarray, iterations: int) -> np.ndarray:
    """Centres after at most this many Lloyd steps. One that loses all its rows stays put."""
    centers = centers.copy()
    previous = None
    for _ in range(iterations):
        labels = nearest(rows, centers)
        if previous is not None and np.array_equal(labels, previous):
            break
        counts = np.bincount(labels, minlength=len(centers))
        used = counts > 0
        centers[used] = group_sums(rows, labels, len(centers))[used] / counts[used, None]
        previous = labels
    return centers
