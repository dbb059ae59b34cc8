"""Edge weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bigspectral.numerics import simd
from bigspectral.numerics.kernels import njit

# At the last neighbour the local weight has fallen to exp(−_DECAY).
_DECAY = 4.0


class Weighting(NamedTuple):
    """How distances become weights."""

    #: Whether each row has a scale of its own. Otherwise the weights are `fixed_weights`.
    is_adaptive: bool
    gamma: float | None
    #: Turns searched distances into those of the user's metric.
    to_metric: Callable[[np.ndarray], np.ndarray]

    def fixed(self, distances: np.ndarray) -> np.ndarray:
        return fixed_weights(self.to_metric(distances), self.gamma)

    def of_new_rows(self, distances: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """Weights that matter only beside the others of their own row."""
        if self.is_adaptive:
            return local_weights(distances, radius[:, None])
        spans = np.nan_to_num(self.to_metric(distances), posinf=0)
        # Relative to the nearest, so that a far row's weights do not all round to zero.
        return fixed_weights(np.sqrt(np.maximum(spans**2 - spans[:, :1] ** 2, 0)), self.gamma)


def fixed_weights(distances: np.ndarray, gamma: float | None) -> np.ndarray:
    """exp(−γ·d²), or 1 with no γ."""
    if gamma is None:
        return np.ones(distances.shape, np.float32)
    return np.exp(-gamma * np.square(distances, dtype=np.float64)).astype(np.float32)


def local_weights(distances: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """exp(−4·d²/r²): a Gaussian on each row's own scale r, the distance to its last neighbour.

    >>> np.log(local_weights(np.array([0.0, 1, 2]), np.array(2.0))).round(6).tolist()
    [0.0, -1.0, -4.0]
    """
    ratios = distances / np.maximum(radius, np.float32(1e-30))
    np.minimum(ratios, 2, out=ratios)
    ratios *= ratios
    ratios *= -_DECAY
    return np.exp(ratios, out=ratios)


def neighbor_weights(
    distances: np.ndarray, radius: np.ndarray, columns: np.ndarray, lists: np.ndarray
) -> np.ndarray:
    """Local weights times the share of neighbours that the two rows have in common.

    `lists` holds the neighbours of a block's own rows and then of its halo, and `columns` says
    which of those lists belongs to each neighbour. Both are padded with −1.
    """
    weights = local_weights(distances, radius[:, None])
    _scale_by_overlap(weights, columns, lists)
    return weights


@njit(nogil=True, cache=True)
def _scale_by_overlap(weights: np.ndarray, columns: np.ndarray, lists: np.ndarray) -> None:
    k = columns.shape[1]
    # Each row's list is hashed into this table, so that a lookup is one comparison.
    seen = np.full(1 << 16, -2, np.int32)
    for row in range(len(columns)):
        for slot in range(k):
            # The next row's neighbours, whose lists may be anywhere.
            simd.prefetch(lists, max(columns[min(row + 1, len(columns) - 1), slot], 0) * k)
            if lists[row, slot] >= 0:
                seen[lists[row, slot] & 0xFFFF] = lists[row, slot]
        for slot in range(k):
            other = columns[row, slot]
            if other >= 0:
                shared = 1
                for place in range(k):
                    shared += seen[lists[other, place] & 0xFFFF] == lists[other, place]
                weights[row, slot] *= shared / k
        for slot in range(k):
            seen[lists[row, slot] & 0xFFFF] = -2
