"""The clusters that a graph shows by itself: branches that hold together more than they leak.

A branch's *contrast* is log(inner / outer), with `outer` the conductance of its border and
`inner` that of the split between its two children. Its *margin* is the same comparison as a
difference of square roots of weights, the scale on which the noise of a sum of edges is even.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from bigspectral.labels.dendrogram import Dendrogram

#: A branch is as thin as a plane if its heaviest split, squared, is under this share of its mass.
THIN = 0.1

# Keeps the contrast of a connected component finite, in mean degrees.
_FLOOR = 0.001
# The weakest split of a long, thin cluster is a chance bottleneck, so its heaviest has this say.
_WIDEST = 0.15
# Chance gaps give clumps of up to this mass × contrast among 500 rows, and more among more rows.
_CHANCE, _CHANCE_GROWTH = 70.0, 0.35
# A margin and a contrast that chance does not reach.
_CERTAIN_MARGIN, _CERTAIN_CONTRAST = 2.3, 0.65
# The end of any strip has a contrast of log 4, so a thin branch needs more.
_THIN_CONTRAST = 1.7
# A branch keeps half its evidence if certain clusters besides the largest hold this share of it.
_DIVIDED = 0.075


@dataclass(frozen=True)
class Evidence:
    """Per branch of a tree, how much of a cluster it is."""

    tree: Dendrogram
    contrast: np.ndarray
    #: Its mass times a factor from 0 to 1.
    own: np.ndarray
    #: The most evidence that disjoint branches in it have together, and how many they are.
    best: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, tree: Dendrogram, mean_degree: float, stray_size: int) -> "Evidence":
        table = np.zeros((7, len(tree.sizes)))
        total = float(tree.sizes[: tree.n_nodes].sum())
        limits = total, float(stray_size), _CHANCE * (total / 500) ** _CHANCE_GROWTH
        links, cuts = tree.links / mean_degree, tree.cuts / mean_degree
        _weigh(tree.children, links, tree.sizes, cuts, limits, table)
        return cls(tree, table[0], table[1], table[2], table[3].astype(int))

    @property
    def count(self) -> int:
        """How many natural clusters the whole graph has."""
        return int(self.counts[self.tree.roots()].sum())

    def candidates(self) -> dict[int, float]:
        """Evidence per unit of mass for the best count, and for those one change away from it."""
        tree, n = self.tree, self.tree.n_nodes
        roots = tree.roots()
        best, count = self.best[roots].sum(), self.count
        # A change either joins the clusters of one branch, or replaces a cluster by its parts.
        inside = tree.branch_owners((self.own > 0) & (self.own == self.best))[n:]
        is_cluster = inside == np.arange(n, len(self.own))
        new_counts = np.where(is_cluster, self.counts[tree.children].sum(axis=1), 1)
        new_scores = np.where(is_cluster, self.best[tree.children].sum(axis=1), self.own[n:])
        changes = np.flatnonzero((is_cluster | (inside < 0)) & (new_scores > 0))
        counts = (count + new_counts - self.counts[n:])[changes]
        scores = (best + new_scores - self.best[n:])[changes]
        found = {count: best}
        for change in np.argsort(-scores, kind="stable"):
            found.setdefault(int(counts[change]), scores[change])
        return {count: float(score / tree.sizes[roots].sum()) for count, score in found.items()}


@njit(nogil=True, cache=True, error_model="numpy")
def _weigh(
    children: np.ndarray,
    links: np.ndarray,
    sizes: np.ndarray,
    cuts: np.ndarray,
    limits: tuple[float, float, float],
    table: np.ndarray,
) -> None:
    total, stray_size, chance = limits
    contrasts, own, best, counts = table[0], table[1], table[2], table[3]
    # The mass of the certain clusters in a branch, and of the largest of them.
    certain, largest, widest = table[4], table[5], table[6]
    n = len(sizes) - len(children)
    for branch in range(len(sizes)):
        size = sizes[branch]
        is_component = cuts[branch] < 1e-3 * _FLOOR
        # A node has no split to compare with, so it counts only if it is cut off.
        inner = size if is_component else 0.0
        if branch >= n:
            a, b = children[branch - n, 0], children[branch - n, 1]
            link = links[branch - n] + _FLOOR
            best[branch], counts[branch] = best[a] + best[b], counts[a] + counts[b]
            certain[branch], largest[branch] = certain[a] + certain[b], max(largest[a], largest[b])
            widest[branch] = max(widest[a], widest[b], link)
            inner = link * size * size / (sizes[a] * sizes[b])
            inner *= (4 * widest[branch] / inner) ** _WIDEST
        outer = (cuts[branch] + _FLOOR) / max(1 - size / total, 1e-12)
        contrast = contrasts[branch] = np.log(inner / outer)
        if size <= stray_size or contrast <= 0:
            continue
        margin = np.sqrt(inner) - np.sqrt(outer)
        is_divided = certain[branch] - largest[branch] > _DIVIDED * size
        needed = _THIN_CONTRAST if widest[branch] ** 2 < THIN * size else _CERTAIN_CONTRAST
        if margin > _CERTAIN_MARGIN and contrast > needed and not is_divided:
            certain[branch] = largest[branch] = size
        if is_component or size * contrast > chance or margin > _CERTAIN_MARGIN:
            # Light borders are limited by their margin, and heavy ones by their contrast.
            firmness = np.tanh(min(margin / 2 + contrast / 8 - 0.27, 1.25 * contrast))
            own[branch] = size * max(firmness, 0.0) * (0.5 if is_divided else 1.0)
            if own[branch] > best[branch]:
                best[branch], counts[branch] = own[branch], 1
