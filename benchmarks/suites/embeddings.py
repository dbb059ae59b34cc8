"""Real vectors without labels, beside the tools that people cluster them with."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.markdown import duration, gigabytes, grid, number, score
from benchmarks.processes import isolated, timed

#: Clusters asked of each file, which gives both a few hundred rows a cluster.
CLUSTERS = {"words": 1000, "tokens": 300}
_PROBES, _NEIGHBORS = 2000, 10
_WARM_UP_ROWS = 6000

#: Labels, with −1 for noise, and for a method that has a graph, what gives it off the clock.
Outcome = tuple[np.ndarray, Callable[[], Any] | None]


def ours(X: np.ndarray, k: int, **settings: Any) -> Outcome:
    from bigspectral import SpectralClustering

    model = SpectralClustering(k, metric="cosine", random_state=0, **settings).fit(X)
    return model.labels_, lambda: model.affinity_matrix_


def descent_and_plm(X: np.ndarray, _: int) -> Outcome:
    import networkit
    from pynndescent import NNDescent

    found = NNDescent(X, metric="cosine", n_neighbors=15).neighbor_graph[0][:, 1:]
    starts = np.arange(0, found.size + 1, found.shape[1])
    W = sparse.csr_array((np.ones(found.size), found.clip(0).ravel(), starts), (len(X),) * 2)
    W = W.maximum(W.T)
    ends = tuple(end.astype(np.uint64) for end in sparse.triu(W, 1).coords)
    graph = networkit.Graph(len(X))
    graph.addEdges(ends)
    return np.array(networkit.community.PLM(graph).run().getPartition().getVector()), lambda: W


def evoc(X: np.ndarray, _: int) -> Outcome:
    from evoc import EVoC

    return EVoC().fit_predict(X), None


def faiss_kmeans(X: np.ndarray, k: int) -> Outcome:
    import faiss

    means = faiss.Kmeans(X.shape[1], k, spherical=True, seed=0)
    means.train(X)
    return means.assign(X)[1], None


def super_kmeans(X: np.ndarray, k: int) -> Outcome:
    from superkmeans import SuperKMeans

    means = SuperKMeans(k, X.shape[1], angular=True)
    return means.assign(X, means.train(X)).astype(int), None


METHODS = {
    "bigspectral": ours,
    "bigspectral, `n_components=0`": partial(ours, n_components=0),
    "PyNNDescent, PLM": descent_and_plm,
    "EVoC": evoc,
    "faiss": faiss_kmeans,
    "SuperKMeans": super_kmeans,
}


def _write_true_pairs(path: Path, rows: Path) -> None:
    """Random rows, each beside each of its exact neighbours."""
    from sklearn.neighbors import NearestNeighbors

    X = np.load(rows)
    probes = np.random.default_rng(0).permutation(len(X))[:_PROBES]
    found = NearestNeighbors(n_neighbors=_NEIGHBORS + 1).fit(X).kneighbors(X[probes])[1]
    np.save(path, [probes.repeat(_NEIGHBORS), found[:, 1:].ravel()])


def measure(method: Callable, rows: Path, pairs: Path, k: int) -> dict:
    X = np.load(rows)
    method(X[:_WARM_UP_ROWS], 10)
    (labels, graph), figures = timed(lambda: method(X, k), repeat=False)
    first, second = np.load(pairs)
    shares = np.unique(labels[labels >= 0], return_counts=True)[1] / len(labels)
    return figures | {
        "clusters": len(shares),
        "noise": float(np.mean(labels < 0)),
        "edges": graph and float(np.mean(graph()[first, second] > 0)),
        "together": float(np.mean((labels[first] == labels[second]) & (labels[first] >= 0))),
        "by_chance": float(shares @ shares),
    }


def prepare(bench: Bench, name: str) -> tuple[Path, Path]:
    """The file's rows at unit length, which k-means needs, and their true pairs."""
    from sklearn.preprocessing import normalize

    def write(path: Path) -> None:
        X = np.load(bench.embeddings / f"{name}.npy")
        np.save(path, normalize(X[: bench.rows(len(X))].astype(np.float32)))

    rows = inputs.cached(bench, f"{name}.npy", write)
    return rows, inputs.cached(bench, f"{name}-pairs.npy", partial(_write_true_pairs, rows=rows))


def compare(bench: Bench, name: str) -> dict | None:
    if bench.embeddings is None:
        return None
    files, k = prepare(bench, name), max(10, round(CLUSTERS[name] * bench.scale))
    return {title: isolated(measure, method, *files, k) for title, method in METHODS.items()}


CELLS = {name: partial(compare, name=name) for name in CLUSTERS}


def table(results: dict[str, dict]) -> str:
    header = ["Seconds", "Peak, GB", "Clusters", "Noise", "Edges", "Together", "By chance"]
    return "\n\n".join(
        grid(
            [name, *header], [_line(title, run, cell["bigspectral"]) for title, run in cell.items()]
        )
        for name, cell in results.items()
    )


def _line(title: str, run: dict, default: dict) -> list[str]:
    time = duration(run, None if run is default else default)
    sizes = gigabytes(run["peak"]), f"{run['clusters']:,}", number(run["noise"] or None, ".0%")
    return [title, time, *sizes, *(score(run, key) for key in ("edges", "together", "by_chance"))]
