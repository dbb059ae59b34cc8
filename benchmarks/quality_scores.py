"""How well labels match the classes, and each other."""

import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix


def scores(truth: np.ndarray, runs: list[np.ndarray]) -> dict:
    """Means over the runs, on the rows that have a class, and each run's count of clusters."""
    known = truth >= 0
    measures = {"ari": adjusted_rand_score, "f1": class_f1, "nmi": normalized_mutual_info_score}
    means = {
        name: round(float(np.mean([measure(truth[known], labels[known]) for labels in runs])), 4)
        for name, measure in measures.items()
    }
    return means | {"counts": [len(np.unique(labels[labels >= 0])) for labels in runs]}


def class_f1(truth: np.ndarray, labels: np.ndarray) -> float:
    """The mean, over classes of five rows or more, of the best F1 against any one cluster."""
    shared = contingency_matrix(truth, labels)
    sizes = shared.sum(axis=1)
    f1 = 2 * shared / (sizes[:, None] + shared.sum(axis=0))
    return float(f1.max(axis=1)[sizes >= 5].mean())


def ari_outside_division(coarse: np.ndarray, fine: np.ndarray) -> float:
    """The ARI without the divided cluster: that of `coarse` with the largest second piece."""
    second_pieces = np.sort(contingency_matrix(coarse, fine), axis=1)[:, -2]
    outside = coarse != np.unique(coarse)[second_pieces.argmax()]
    return adjusted_rand_score(coarse[outside], fine[outside])
