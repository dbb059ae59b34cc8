"""What a partition costs.

A cluster of mass m, which is the share p of all mass, is tied to each other cluster by the weight
of the edges between them. With `cut` the sum of those ties and `tie` their Euclidean norm, it costs

    log((tie + floor) / s) − log(1 − cut / s) − valley − small · log(k·p),    s = m · (1 − p).

That is the log odds of its conductance, except that one strong tie counts for more than many weak
ones. `valley` is how far the log density falls at its border. Every cluster has the same say,
whatever its size. The sizes cost k · prior(KL), where KL is log k less their entropy.
Weights are in mean degrees, and the mean mass of a row is 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from bigspectral.labels.borders import Borders
from bigspectral.numerics.kernels import njit

#: Bounds the reward for a border with no edges. A ragged network needs more, being full of small
#: fragments that only chance has cut off.
FLOOR, RAGGED_FLOOR = 0.1, 3.0
# The floor grows with the root of the mean cluster's rows beyond this, as a plane's borders do.
_FLOOR_ROWS = 1000
# A border that is no better than chance has odds of 1 to this, in place of infinity.
_CHANCE = 0.02
# A valley counts up to this depth, or up to the second over the dimension: along a line, any cut is
# thin. It counts by half for a cluster of the third's mass.
_DEEPEST, _DEEPEST_ON_LINE, _VALLEY_ROWS = 1.2, 3.6, 50
# A row's edges are light if it lies apart, but a cluster of one has no inside to hold together.
_LONE_ROW = 0.9
# prior(KL) = _SLOPE · KL + _EVEN · log(KL + NEARLY_EVEN). The logarithm rewards sizes that come
# out nearly even, and hardly pushes those that do not.
_SLOPE, _EVEN, NEARLY_EVEN = 0.2, 0.11, 0.01
# Rows in space have many chance clumps, so each small cluster must be a little more distinct.
_SMALL = 0.6


class Criterion(NamedTuple):
    """What the cost of one cluster depends on, beside the cluster."""

    floor: float
    #: The mass of all nodes.
    total: float
    #: The number of clusters, and Σ p log p over them.
    n_clusters: float
    negentropy: float
    #: The weight that counts as 1.
    mean_degree: float
    #: Mass that counts for nothing in each cluster.
    discount: float = 0.0
    deepest: float = _DEEPEST
    slope: float = _SLOPE
    #: The weight of the log of how many times smaller than the mean a cluster is.
    small: float = 0.0

    @classmethod
    def of(cls, sizes: np.ndarray, mean_degree: float = 1.0, is_ragged: bool = False) -> Criterion:
        """For clusters of these masses."""
        total = float(sizes.sum())
        growth = max(1.0, total / len(sizes) / _FLOOR_ROWS) ** 0.5
        floor = (RAGGED_FLOOR if is_ragged else FLOOR) * growth
        negentropy = -float(entr(sizes / total).sum())
        return cls(floor, total, float(len(sizes)), negentropy, float(mean_degree))

    def in_space(self, dimension: float) -> Criterion:
        """The same for rows that have positions."""
        return self._replace(
            small=_SMALL, discount=_LONE_ROW, deepest=max(_DEEPEST, _DEEPEST_ON_LINE / dimension)
        )


class Partition(NamedTuple):
    """A cluster for each node; for each cluster its mass, its cut and its tie, squared."""

    labels: np.ndarray
    sizes: np.ndarray
    cuts: np.ndarray
    squares: np.ndarray


@njit(nogil=True, cache=True, error_model="numpy")
def border_cost(size: float, cut: float, tie: float, criterion: Criterion) -> float:
    """One cluster's cost, but for its valley; 0 for an empty one."""
    if size <= 0:
        return 0.0
    spread = (
        max(size - criterion.discount, 0.01 * size)
        * max(1 - size / criterion.total, 1e-9)
        * criterion.mean_degree
    )
    conductance = (tie + criterion.floor * criterion.mean_degree) / spread
    odds = conductance / max(1 - cut / spread, _CHANCE)
    return np.log(odds) - criterion.small * np.log(size * criterion.n_clusters / criterion.total)


@njit(nogil=True, cache=True)
def valley(size: float, cut: float, fall: float, criterion: Criterion) -> float:
    """The reward for a fall in log density at the border, trusted less for a few rows."""
    depth = min(max(fall, -1.0), criterion.deepest) if cut > 0 else criterion.deepest
    return depth * size / (size + _VALLEY_ROWS)


@njit(nogil=True, cache=True, error_model="numpy")
def negentropy(size: float, criterion: Criterion) -> float:
    """One cluster's p log p."""
    return size / criterion.total * np.log(size / criterion.total) if size > 0 else 0.0


@njit(nogil=True, cache=True, error_model="numpy")
def size_cost(change: float, criterion: Criterion) -> float:
    """The cost of all sizes, once Σ p log p has changed by this much."""
    divergence = np.maximum(np.log(criterion.n_clusters) + criterion.negentropy + change, 0.0)
    prior = criterion.slope * divergence + _EVEN * np.log(divergence + NEARLY_EVEN)
    return criterion.n_clusters * prior


@njit(nogil=True, cache=True)
def total_cost(borders: Borders, criterion: Criterion) -> float:
    total = size_cost(0.0, criterion)
    for cluster in range(len(borders.sizes)):
        size, cut = borders.sizes[cluster], borders.cuts[cluster]
        total += border_cost(size, cut, np.sqrt(borders.squares[cluster]), criterion)
        total -= valley(size, cut, borders.inner[cluster] - borders.outer[cluster], criterion)
    return total
