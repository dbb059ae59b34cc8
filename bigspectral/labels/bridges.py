"""Links between components, about whose distances the graph says nothing."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import squareform

from bigspectral.labels.hierarchy import apply_merges, first_leaves
from bigspectral.numerics import kmeans

# Groups are in locality order. More than the first are compared in windows of the second, each of
# which keeps the third's share of its branches for the next round.
_AT_ONCE, _WINDOW, _KEPT = 2048, 512, 0.25
# A bridge this many times longer than the last marks a level.
_GAP = 3
# However many its rows, a component with under this share of a mean cluster is a stray.
_SPECK = 0.002


def count_solid(rows: np.ndarray, stray_rows: int, n_clusters: int | None) -> int:
    """How many components, which come largest first, are more than strays."""
    largest = max(stray_rows, _SPECK * rows.sum() / max(n_clusters or 0, 4))
    if rows[rows <= largest].sum() > rows.sum() / 2:
        # Where small components are the rule, they are the clusters.
        largest = 1
    return max(1, int(np.count_nonzero(rows > largest)))


@dataclass(frozen=True)
class Bridges:
    """Pairs of groups that join all the components into one."""

    #: For each stray in turn: one of its groups, and the group that it would join.
    strays: np.ndarray
    #: A spanning tree of the other components, shortest first.
    solids: np.ndarray
    #: Counts of those components after which the next bridge is several times longer.
    gaps: list[int]

    @classmethod
    def without_positions(cls, components: np.ndarray, n_solid: int, host: int) -> Bridges:
        """From each group's component. Strays join `host`, and the smallest others join first."""
        firsts = np.unique(components, return_index=True)[1]
        chain = np.column_stack([firsts[1:n_solid], firsts[: n_solid - 1]])[::-1]
        return cls(
            np.column_stack([firsts[n_solid:], np.full(len(firsts) - n_solid, host)]), chain, []
        )

    @classmethod
    def between(cls, components: np.ndarray, n_solid: int, means: np.ndarray) -> Bridges:
        """From each group's component and mean row: the nearest join first."""
        firsts = np.unique(components, return_index=True)[1]
        strays, solid = firsts[n_solid:], np.flatnonzero(components < n_solid)
        means -= np.median(means[solid[:: 1 + len(solid) // _AT_ONCE]], axis=0)
        hosts = solid[kmeans.nearest(means[strays], means[solid])] if len(strays) else strays
        pairs, lengths = _single_linkage(solid, components, means)
        # Windows may join the same components twice.
        order = np.argsort(lengths, kind="stable")
        ends, ranks = np.unique(np.sort(pairs[order], axis=1), axis=0, return_index=True)
        tree = minimum_spanning_tree(coo_array((ranks + 1.0, tuple(ends.T)), (n_solid, n_solid)))
        kept = order[np.sort(tree.data).astype(int) - 1]
        gaps = n_solid - 1 - np.flatnonzero(lengths[kept][1:] > _GAP * lengths[kept][:-1])
        return cls(np.column_stack([strays, hosts]), firsts[pairs[kept]], gaps.tolist())


def _single_linkage(
    groups: np.ndarray, components: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of components that join all of the groups, and the length of each link."""
    pairs, lengths = [np.empty((0, 2), np.int32)], [np.empty(0)]
    while len(np.unique(components[groups])) > 1:
        is_last, left = len(groups) <= _AT_ONCE, []
        for window in np.array_split(groups, 1 if is_last else len(groups) // _WINDOW):
            points, owners = means[window], components[window]
            norms = np.einsum("ij,ij->i", points, points)
            squares = np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)
            squares[owners[:, None] == owners] = -1
            merges = linkage(squareform(squares, checks=False), "single")
            merges = merges if is_last else merges[: -int(_KEPT * len(window))]
            children = merges[:, :2].astype(np.int64)
            pairs.append(owners[first_leaves(children, len(window))])
            lengths.append(np.sqrt(merges[:, 2].clip(0)))
            left.append(
                window[np.unique(apply_merges(children, len(window)), return_index=True)[1]]
            )
        groups = np.concatenate(left)
    return np.concatenate(pairs), np.concatenate(lengths)
