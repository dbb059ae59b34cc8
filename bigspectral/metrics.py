"""Scores of a clustering, against true labels or on its graph."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csr_array

#: The most cells that a confusion matrix may have.
_MAX_CELLS = 25_000_000


class Confusion(NamedTuple):
    """Rows counted by class (down) and cluster (across). It prints as a table."""

    counts: np.ndarray
    classes: np.ndarray
    clusters: np.ndarray
    #: Rows that the best one-to-one matching of clusters to classes gets right.
    n_matched: int

    def __str__(self) -> str:
        table = [["class \\ cluster", *map(str, self.clusters)]]
        table += [
            [str(c), *map(str, row)] for c, row in zip(self.classes, self.counts, strict=True)
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths, strict=True)) for row in table)


def confusion(truth: Any, labels: Any) -> Confusion:
    """The confusion matrix with the names of its rows and columns.

    Classes are in sorted order. Clusters follow the classes that they match, so that a good
    clustering is heavy on the diagonal. Rows whose true label is −1 are noise and are left out.
    The cluster −1, of omitted rows, matches no class and comes last.
    """
    truth, labels = _as_labels(truth), _as_labels(labels)
    if len(truth) != len(labels):
        raise ValueError(f"There are {len(truth):,} true labels for {len(labels):,} rows.")
    known = ~_is_noise(truth)
    if not known.any():
        raise ValueError("No row has a true label other than -1, which marks noise.")
    classes, down = np.unique(truth[known], return_inverse=True)
    clusters, across = np.unique(labels[known], return_inverse=True)
    if (cells := len(classes) * len(clusters)) > _MAX_CELLS:
        raise ValueError(
            f"{len(classes):,} classes by {len(clusters):,} clusters are too many to compare. "
            "Are the true labels ids or measurements?"
        )
    counts = np.bincount(down * len(clusters) + across, minlength=cells).reshape(len(classes), -1)
    omitted = _is_noise(clusters)
    real = np.flatnonzero(~omitted)
    rows, columns = linear_sum_assignment(counts[:, real], maximize=True)
    matched = real[columns]
    order = np.concatenate([matched, np.setdiff1d(real, matched), np.flatnonzero(omitted)])
    return Confusion(counts[:, order], classes, clusters[order], int(counts[rows, matched].sum()))


def confusion_matrix(truth: Any, labels: Any) -> np.ndarray:
    """Counts with a row per class and a column per cluster, in the order of `confusion`.

    >>> confusion_matrix(["cat", "cat", "dog"], [1, 1, 0])
    array([[2, 0],
           [0, 1]])
    """
    return confusion(truth, labels).counts


def accuracy(truth: Any, labels: Any) -> float:
    """The share of rows that are right under the best one-to-one matching of clusters to classes.

    Rows whose true label is −1 are left out. Rows whose cluster is −1 count as wrong.

    >>> accuracy([0, 0, 1, 1, -1], [1, 1, 0, 1, 0])
    0.75
    """
    table = confusion(truth, labels)
    return table.n_matched / int(table.counts.sum())


def conductance(affinity: Any, labels: Any) -> np.ndarray:
    """For each cluster S, cut(S) / min(vol(S), vol(rest)), where vol sums the degrees.

    Clusters are in sorted order, without −1. A cluster with no edges out has conductance 0.

    >>> conductance([[0, 2, 0], [2, 0, 1], [0, 1, 0]], [0, 0, 1])
    array([1., 1.])
    """
    graph, labels = csr_array(affinity), _as_labels(labels)
    n = len(labels)
    if graph.shape != (n, n):
        raise ValueError(f"The affinity has shape {graph.shape}, but there are {n:,} labels.")
    clusters, codes = np.unique(labels, return_inverse=True)
    members = csr_array((np.ones(n), (np.arange(n), codes)))
    between = coo_array(members.T @ graph @ members)
    volume = np.bincount(between.row, between.data, len(clusters))
    cut = np.bincount(between.row, between.data * (between.row != between.col), len(clusters))
    smaller = np.minimum(volume, volume.sum() - volume)
    return np.divide(cut, smaller, out=np.zeros(len(cut)), where=smaller > 0)[~_is_noise(clusters)]


def _as_labels(values: Any) -> np.ndarray:
    labels = np.asarray(values).ravel()
    return labels.astype(str) if labels.dtype.kind in "OS" else labels


def _is_noise(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "UT":
        return labels == "-1"
    return (labels == -1) | np.isnan(labels)
