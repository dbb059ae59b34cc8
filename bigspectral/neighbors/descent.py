"""The one place that calls PyNNDescent."""

import threading
import warnings

import numba
import numpy as np

from bigspectral.inputs.rows import Chunk

# numba's own thread pool aborts the process if two threads enter it.
_LOCK = threading.Lock()
# A wider graph than asked for converges to better neighbours.
_SPARE_NEIGHBORS = 5


def nn_descent(
    rows: Chunk, k: int, metric: str, seed: int, effort: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k approximate neighbours, itself excluded, padded with −1 and infinity."""
    # numba's first choice, GNU OpenMP, kills a child that is forked once its threads have started.
    if numba.config.THREADING_LAYER == "default":
        numba.config.THREADING_LAYER = "forksafe"
    from pynndescent import NNDescent
    from scipy.sparse import csr_matrix

    n = rows.shape[0]
    data = rows if isinstance(rows, np.ndarray) else csr_matrix(rows)
    with _LOCK, warnings.catch_warnings():
        # Unfilled slots are handled below, and recall is measured.
        warnings.filterwarnings("ignore", "Failed to correctly find n_neighbors")
        found, distances = NNDescent(
            data,
            metric=metric,
            n_neighbors=min(n, effort * (k + 1 + _SPARE_NEIGHBORS)),
            random_state=seed % 2**31,
            # Each thread has its own random stream, so their number would decide the graph.
            n_jobs=1,
        ).neighbor_graph
    distances = np.where((found < 0) | (found == np.arange(n)[:, None]), np.inf, distances)
    return smallest(found, distances.astype(np.float32), k)


def load_descent() -> None:
    """Load or compile the Euclidean kernels, whose memory then stays with the process."""
    nn_descent(np.random.default_rng(0).random((100, 2), np.float32), 5, "euclidean", 0)


def smallest(found: np.ndarray, distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest of each row's candidates, in order, padded with −1 and infinity."""
    padding = ((0, 0), (0, max(0, k - found.shape[1])))
    found, distances = np.pad(found, padding), np.pad(distances, padding, constant_values=np.inf)
    best = np.argsort(distances, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(distances, best, 1)
    return np.where(np.isinf(distances), -1, np.take_along_axis(found, best, 1)).astype(
        np.int32
    ), distances
