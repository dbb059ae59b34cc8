"""Cluster quality beside scikit-learn, k-means, HDBSCAN and Leiden, all with default settings.

Prints Markdown tables of the adjusted Rand index (ARI), with the count found in brackets for
the methods that are not told it. DATA is a folder with features/, text/, graphs/, shapes/ and
mnist/, as docs/quality.md describes.
"""

import argparse
import random
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import igraph
import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from benchmarks.quality_data import Case, generated_sets, idx_images, real_sets, shape_sets
from bigspectral import SpectralClustering
from bigspectral.metrics import accuracy


def ours(case: Case, seed: int) -> np.ndarray:
    return (
        SpectralClustering(case.n_classes, random_state=seed, **case.settings).fit(case.X).labels_
    )


def ours_auto(case: Case, seed: int) -> np.ndarray:
    return SpectralClustering(random_state=seed, **case.settings).fit(case.X).labels_


def scikit_learn(case: Case, seed: int) -> np.ndarray:
    affinity = case.settings.get("affinity", "nearest_neighbors")
    model = cluster.SpectralClustering(case.n_classes, affinity=affinity, random_state=seed)
    return model.fit_predict(case.X.astype(float) if case.is_network else _features(case))


def kmeans(case: Case, seed: int) -> np.ndarray:
    return cluster.KMeans(case.n_classes, n_init=10, random_state=seed).fit_predict(_features(case))


def hdbscan(case: Case, seed: int) -> np.ndarray:
    X = _features(case)
    if sparse.issparse(X):
        X = normalize(TruncatedSVD(50, random_state=seed).fit_transform(X))
    return cluster.HDBSCAN(copy=True).fit_predict(X)


def leiden(case: Case, seed: int) -> np.ndarray:
    links = case.X if case.is_network else kneighbors_graph(_features(case), 10)
    edges = np.transpose(sparse.triu(links + links.T, 1).nonzero())
    random.seed(seed)
    found = igraph.Graph(len(case.y), edges).community_leiden("modularity", n_iterations=-1)
    return np.array(found.membership)


def _features(case: Case):
    """Text and a network's rows at unit length, where Euclidean distance ranks as cosine does."""
    return normalize(sparse.csr_matrix(case.X, dtype=float)) if case.settings else case.X


METHODS: dict[str, Callable[[Case, int], np.ndarray]] = {
    "bigspectral": ours,
    "scikit-learn": scikit_learn,
    "k-means": kmeans,
    "bigspectral-auto": ours_auto,
    "HDBSCAN": hdbscan,
    "Leiden": leiden,
}
COUNTING = {"bigspectral-auto", "HDBSCAN", "Leiden"}


def compare(cases: Iterable[Case], methods: list[str], n_seeds: int) -> None:
    """A row per set: the mean ARI over seeds, and the first seed's count."""
    _print_header("Set", "Classes", *methods, "NMI of the first")
    scores, hits = [], []
    for case in cases:
        known = case.y >= 0
        runs = [[METHODS[name](case, seed) for seed in range(n_seeds)] for name in methods]
        scores.append([_mean(adjusted_rand_score, case.y, found, known) for found in runs])
        counts = [len(np.unique(found[0][found[0] >= 0])) for found in runs]
        hits.append(np.equal(counts, case.n_classes))
        nmi = _mean(normalized_mutual_info_score, case.y, runs[0], known)
        _print_row(case.name, case.n_classes, *_cells(methods, scores[-1], counts), f"{nmi:.3f}")
    right = [f"{count} right" for count in np.sum(hits, axis=0)]
    _print_row("**Mean**", "", *_cells(methods, np.mean(scores, axis=0), right), "")


def images(folder: Path, fashion: Path | None, n_seeds: int) -> None:
    """Accuracy on whole image sets, over seeds and settings."""
    mnist = idx_images("MNIST", folder / "mnist")
    training = Case("MNIST, 60,000", mnist.X[:60_000], mnist.y[:60_000])
    runs = [(mnist, {}), (training, {}), (mnist, {"n_clusters": "auto"})]
    runs += [(mnist, {"n_neighbors": count}) for count in (8, 15, 20)]
    runs += [(idx_images("Fashion-MNIST", fashion), {})] if fashion else []
    _print_header("Set", "Settings", "Clusters", "Accuracy", "NMI", "Most confident 90%")
    for case, settings in runs:
        results = []
        for seed in range(n_seeds):
            model = SpectralClustering(**{"n_clusters": 10} | settings, random_state=seed)
            labels = model.fit(case.X).labels_
            sure = np.argsort(model.confidence_)[len(labels) // 10 :]
            nmi = normalized_mutual_info_score(case.y, labels)
            scores = accuracy(case.y, labels), nmi, accuracy(case.y[sure], labels[sure])
            results.append((model.n_clusters_, *scores))
        spans = zip(np.min(results, axis=0), np.max(results, axis=0), (0, 3, 3, 3), strict=True)
        cells = [f"{low:.{digits}f} to {high:.{digits}f}" for low, high, digits in spans]
        _print_row(case.name, ", ".join(f"{k}={v}" for k, v in settings.items()), *cells)


def _mean(score: Callable, truth: np.ndarray, runs: list[np.ndarray], known: np.ndarray) -> float:
    return float(np.mean([score(truth[known], labels[known]) for labels in runs]))


def _cells(methods: list[str], scores: Iterable[float], counts: Iterable) -> list[str]:
    return [
        f"{score:.3f} ({count})" if name in COUNTING else f"{score:.3f}"
        for name, score, count in zip(methods, scores, counts, strict=True)
    ]


def _print_header(*titles: str) -> None:
    print()
    _print_row(*titles)
    _print_row(*["---"] * len(titles))


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    suites = ["real", "shapes", "generated", "images"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3, help="runs per set and method")
    parser.add_argument("--draw", type=int, default=100, help="the seed of the generated sets")
    parser.add_argument("--fashion", type=Path, help="a folder with Fashion-MNIST's four files")
    options = parser.parse_args()
    # The peers warn about every disconnected graph.
    warnings.filterwarnings("ignore", module="sklearn")
    sets = {
        "real": real_sets(options.data),
        "shapes": shape_sets(options.data),
        "generated": generated_sets(options.draw),
    }
    for suite in options.suites:
        if suite == "images":
            images(options.data, options.fashion, options.seeds)
        else:
            compare(sets[suite], options.methods, options.seeds)


if __name__ == "__main__":
    main()
