"""bigspectral's runs in the quality benchmark. Each gives figures by the name of their method."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.quality_data import Case
from benchmarks.quality_scores import ari_outside_division, scores
from bigspectral import SpectralClustering
from bigspectral.metrics import accuracy

GIVEN, CHOSEN, BEST_LEVEL = "bigspectral", "bigspectral, auto", "Best level"


def over_seeds(case: Case, n_seeds: int = 3) -> dict[str, dict]:
    return _figures(case, list(_fits(case, n_seeds)))


def with_steadiness(case: Case) -> dict[str, dict]:
    """Also the chosen count on five seeds, and what each step from k to k + 1 leaves alone."""
    models = list(_fits(case, 5))
    starts = {*range(2, 16), *range(max(case.n_classes - 2, 2), case.n_classes + 2)}
    labels = {k: models[0].recluster(k).labels_ for k in starts | {k + 1 for k in starts}}
    steadiness = {
        "counts": [int(model.n_clusters_) for model in models],
        "steps": {k: round(ari_outside_division(labels[k], labels[k + 1]), 4) for k in starts},
    }
    return _figures(case, models[:3]) | {"steadiness": steadiness}


def on_images(case: Case) -> dict[str, dict]:
    """The least and the greatest of each figure over ten seeds."""
    runs: dict[str, list] = {GIVEN: [], CHOSEN: []}
    for chosen in _fits(case, 10):
        for method, model in (GIVEN, chosen.recluster(case.n_classes)), (CHOSEN, chosen):
            labels, sure = model.labels_, np.argsort(model.confidence_)[len(case.y) // 10 :]
            accuracies = accuracy(case.y, labels), accuracy(case.y[sure], labels[sure])
            runs[method].append((model.n_clusters_, scores(case.y, [labels])["nmi"], *accuracies))
    names = "count", "nmi", "accuracy", "confident"
    return {
        method: {
            name: [round(float(end), 4) for end in (values.min(), values.max())]
            for name, values in zip(names, np.transpose(found), strict=True)
        }
        for method, found in runs.items()
    }


def _fits(case: Case, n_seeds: int) -> Iterator[SpectralClustering]:
    for seed in range(n_seeds):
        yield SpectralClustering(n_components=0, random_state=seed, **case.settings).fit(case.X)


def _figures(case: Case, models: list[SpectralClustering]) -> dict[str, dict]:
    # `recluster` gives the labels of a fit with that count, without a second neighbour search.
    runs = {
        GIVEN: [model.recluster(case.n_classes).labels_ for model in models],
        CHOSEN: [model.labels_ for model in models],
        BEST_LEVEL: [_best_level(case, model) for model in models],
    }
    return {method: scores(case.y, labels) for method, labels in runs.items()}


def _best_level(case: Case, model: SpectralClustering) -> np.ndarray:
    tree, known = model.hierarchy_, case.y >= 0
    levels = map(tree.labels, tree.levels)
    return max(levels, key=lambda labels: adjusted_rand_score(case.y[known], labels[known]))
