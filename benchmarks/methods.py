"""bigspectral and its peers. Each takes rows and gives labels, and seconds per stage if known.

Imports are local, so that a process holds only the libraries of the method that it measures.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_hexdigest

from benchmarks.inputs import Data
from benchmarks.processes import isolated, timed

Outcome = tuple[np.ndarray, dict[str, float]]


def ours(X: Any, data: Data) -> Outcome:
    from bigspectral import SpectralClustering

    model = SpectralClustering(data.n_clusters, random_state=0, **data.settings).fit(X)
    return model.labels_, model.report_.timings


def expert(X: Any, data: Data) -> Outcome:
    """The fastest spectral clustering that we could assemble from existing parts."""
    from pynndescent import NNDescent
    from scipy.sparse.linalg import eigsh
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.decomposition import PCA

    ends, W = {"start": time.perf_counter()}, X
    if "affinity" not in data.settings:
        X = PCA(50, random_state=0).fit_transform(X) if X.shape[1] > 50 else X
        ends["projection"] = time.perf_counter()
        # No seed, which would cost PyNNDescent some of its parallelism.
        found = NNDescent(X, n_neighbors=10).neighbor_graph[0]
        ends["neighbors"] = time.perf_counter()
        starts = np.arange(0, found.size + 1, 10, dtype=np.int32)
        W = sparse.csr_array(
            (np.ones(found.size, np.float32), found.ravel(), starts), (len(X),) * 2
        )
        W = W.maximum(W.T)
    scale = sparse.diags_array(W.sum(axis=1) ** -0.5)
    normalized = scale @ W @ scale
    ends["graph"] = time.perf_counter()
    vectors = scale @ eigsh(normalized, data.n_clusters, which="LA", tol=1e-3)[1]
    ends["spectrum"] = time.perf_counter()
    labels = MiniBatchKMeans(data.n_clusters, n_init=3, random_state=0).fit_predict(vectors)
    ends["labels"] = time.perf_counter()
    return labels, dict(zip(list(ends)[1:], np.diff(list(ends.values())).tolist(), strict=True))


def scikit_learn(X: Any, data: Data) -> Outcome:
    from sklearn.cluster import SpectralClustering

    return SpectralClustering(
        data.n_clusters,
        affinity=data.settings.get("affinity", "nearest_neighbors"),
        n_neighbors=10,
        eigen_solver="amg",
        n_jobs=-1,
        random_state=0,
    ).fit_predict(X), {}


def dask_ml(X: Any, data: Data) -> Outcome:
    import dask.array as da
    from dask_ml.cluster import SpectralClustering

    model = SpectralClustering(
        data.n_clusters,
        n_components=min(500, len(X) // 2),
        gamma=1 / float(X[:1000].var(axis=0).sum()),
        random_state=0,
        # Its own k-means is slower, and fails on a cluster under current Dask.
        assign_labels="sklearn-kmeans",
    )
    return np.asarray(model.fit(da.from_array(X, chunks=(20_000, -1))).labels_), {}


PEERS = {"expert": expert, "scikit-learn": scikit_learn}

# Enough rows for the compiled methods to take the route that large data takes.
_WARM_UP_ROWS = {ours: 15_000, expert: 5_000, dask_ml: 12}


def measure(method: Callable, data: Data, limit: float = 0, warm: bool = True) -> dict:
    """Time and score a method in this process, after a warm-up on the first rows."""
    if warm:
        method(data.load(_WARM_UP_ROWS.get(method, 300)), data.but(n_clusters=2))
    X = data.source or data.load()

    def fit() -> Outcome:
        return method(data.load() if data.source and method is not ours else X, data)

    (labels, stages), figures = timed(fit, limit, repeat=warm)
    figures |= {"stages": stages, "labels": xxh3_64_hexdigest(labels.tobytes())}
    return figures | data.scores(labels)


def measure_ours(data: Data) -> dict:
    """Our figures from a fresh process, and from a second one if the first had to compile."""
    figures, has_compiled = isolated(_watching_the_compiler, data)
    return isolated(measure, ours, data) if has_compiled else figures


def _watching_the_compiler(data: Data) -> tuple[dict, bool]:
    from numba.core import event

    with event.install_recorder("numba:compile") as recorder:
        return measure(ours, data), bool(recorder.buffer)
