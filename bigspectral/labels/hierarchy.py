"""The nested clusters of a fit, at any count."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from bigspectral.blocks.per_row import RowValues
from bigspectral.numerics.groups import rank_by_size
from bigspectral.numerics.kernels import njit

# Rows counted at a time, so that leaves that are in a store stay there.
_BATCH = 1 << 20


@dataclass(frozen=True, repr=False)
class Hierarchy:
    """One tree over the rows, whose leaves are the finest clusters."""

    #: Each input row's finest cluster, as int32; −1 for an omitted row.
    leaves: RowValues
    #: The tree over the finest clusters, in the format of `scipy.cluster.hierarchy.linkage`.
    linkage: np.ndarray
    #: The counts at which the data show clusters, ascending.
    levels: list[int]

    @property
    def finest(self) -> int:
        """The largest count that `labels` gives."""
        return len(self.linkage) + 1

    def labels(self, k: int) -> np.ndarray:
        """Each row's cluster when there are k, the largest first; −1 for an omitted row."""
        return np.append(self.leaf_labels(k), np.int32(-1))[self.leaves]

    def leaf_labels(self, k: int, sizes: np.ndarray | None = None) -> np.ndarray:
        """As `labels`, for each finest cluster in place of each row. Their `sizes` may be given."""
        if not isinstance(k, Integral) or not 1 <= k <= self.finest:
            raise ValueError(f"The hierarchy has from 1 to {self.finest:,} clusters; got {k!r}.")
        clusters = cut_tree(self.linkage[:, :2].astype(np.int64), k)
        if sizes is None:
            parts = (self.leaves[i : i + _BATCH] for i in range(0, len(self.leaves), _BATCH))
            sizes = np.sum([count_leaves(part, self.finest) for part in parts], axis=0)
        return rank_by_size(np.bincount(clusters, sizes))[clusters]

    def __repr__(self) -> str:
        return f"Hierarchy(levels={self.levels}, finest={self.finest})"


def count_leaves(leaves: np.ndarray, finest: int) -> np.ndarray:
    return np.bincount(leaves + 1, minlength=finest + 1)[1:]


def cut_tree(children: np.ndarray, k: int) -> np.ndarray:
    """Each leaf's cluster once all but the last k − 1 merges are made."""
    return apply_merges(children[: len(children) + 1 - k], len(children) + 1)


def first_leaves(children: np.ndarray, n: int) -> np.ndarray:
    """For each merge over n leaves, one leaf from each of its children."""
    leaves = np.r_[:n, children[:, 0]]
    while (leaves >= n).any():
        leaves = leaves[leaves]
    return leaves[children]


def apply_merges(children: np.ndarray, n: int) -> np.ndarray:
    """The cluster of each of n leaves after these merges, numbered by first leaf."""
    roots, numbers = np.arange(n + len(children)), np.full(n + len(children), -1, np.int32)
    labels = np.empty(n, np.int32)
    _number_roots(np.ascontiguousarray(children, np.int64), roots, numbers, labels)
    return labels


@njit(nogil=True, cache=True, _nrt=False)
def _number_roots(
    children: np.ndarray, roots: np.ndarray, numbers: np.ndarray, labels: np.ndarray
) -> None:
    for merge in range(len(children) - 1, -1, -1):
        roots[children[merge, 0]] = roots[children[merge, 1]] = roots[len(labels) + merge]
    count = 0
    for leaf in range(len(labels)):
        if numbers[roots[leaf]] < 0:
            numbers[roots[leaf]], count = count, count + 1
        labels[leaf] = numbers[roots[leaf]]
