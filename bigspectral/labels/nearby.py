"""Groups surplus components by where they lie, about which the graph says nothing."""

import numpy as np
from scipy.spatial.distance import cdist

#: Beyond this many components the cut's own grouping stands, as merging takes cubic time.
MOST_COMPONENTS = 1000


def group_components(centers: np.ndarray, masses: np.ndarray, n_solid: int, k: int) -> np.ndarray:
    """Each component's cluster: Ward's method on the first `n_solid`, and strays by distance."""
    means, weights = centers[:n_solid].copy(), masses[:n_solid].copy()
    owners = np.arange(n_solid)

    def ward(row: int) -> np.ndarray:
        squares = np.square(means - means[row]).sum(axis=1)
        costs = squares * weights * weights[row] / (weights + weights[row])
        return np.where((owners == np.arange(n_solid)) & (owners != row), costs, np.inf)

    costs = np.array([ward(row) for row in range(n_solid)])
    for _ in range(n_solid - k):
        kept, gone = divmod(int(costs.argmin()), n_solid)
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=weights[[kept, gone]])
        weights[kept] += weights[gone]
        owners[owners == gone] = kept
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = ward(kept)
    clusters = np.unique(owners, return_inverse=True)[1].astype(np.int32)
    return np.append(clusters, clusters[cdist(centers[n_solid:], centers[:n_solid]).argmin(axis=1)])
