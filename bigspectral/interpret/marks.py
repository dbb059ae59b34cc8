"""The columns that set each cluster apart, in their own units."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array

from bigspectral.inputs.rows import Chunk

#: Some rows, their labels, and how many rows each stands for.
Piece = tuple[Chunk, np.ndarray, np.ndarray]

# As many as fit one line of the report.
_MARKS = 3
# After a cluster's first mark, another must be this many standard deviations from the mean.
_NOTABLE = 0.25


def column_means(pieces: Iterable[Piece], shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Each cluster's means, and the means and deviations of all. Missing values are left out."""
    sums, counts = np.zeros(shape), np.zeros(shape, np.float32)
    sizes, squares, origin = np.zeros(shape[0]), np.zeros(shape[1]), np.zeros(shape[1])
    for chunk, labels, weights in pieces:
        rows = np.flatnonzero(labels >= 0)
        if not len(rows):
            continue
        values, weights = chunk[rows].astype(np.float64), weights[rows]
        present, places = np.unique(labels[rows], return_inverse=True)
        members = csr_array((weights, (places, np.arange(len(rows)))))
        if isinstance(values, np.ndarray):
            # Squares about zero would lose the spread of a column such as a timestamp.
            is_missing = ~np.isfinite(values)
            origin = np.where(is_missing[0], 0, values[0]) if not sizes.any() else origin
            values = np.where(is_missing, 0, values - origin)
            counts[present] -= members @ is_missing
        sizes[present] += members.sum(axis=1)
        sums[present] += members @ values
        squares += weights @ values**2
    totals = sizes.sum() + counts.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        overall = sums.sum(axis=0) / totals
        deviations = np.sqrt(np.maximum(squares / totals - overall**2, 0))
        sums /= sizes[:, None] + counts
    return sums + origin, overall + origin, deviations


def describe_marks(
    means: np.ndarray, overall: np.ndarray, deviations: np.ndarray, names: Sequence[str]
) -> list[list[str]]:
    """Per cluster, the columns whose mean is most standard deviations from that of all rows."""
    scale = np.where(deviations > 0, deviations, np.inf)
    marks = []
    for mean in means:
        distances = np.nan_to_num(np.abs(mean - overall) / scale)
        best = np.argpartition(-distances, min(_MARKS, len(names)) - 1)[:_MARKS]
        least = max(min(_NOTABLE, distances.max()), 1e-6)
        chosen = [i for i in best[np.argsort(-distances[best])] if distances[i] >= least]
        marks.append([_describe(names[i], mean[i], overall[i], scale[i]) for i in chosen])
    return marks


def _describe(name: str, mean: float, overall: float, deviation: float) -> str:
    """To about a hundredth of the deviation."""
    decimals = 1 - int(np.floor(np.log10(deviation)))
    style = f",.{max(decimals, 0)}f" if abs(decimals) < 9 else ".4g"
    way = "high" if mean > overall else "low"
    return f"{name}: {way}, {mean:z{style}} (overall {overall:z{style}})"
