"""Links between components, about whose distances the graph says nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bigspectral.numerics import kmeans

# Groups are in locality order, and each is compared with this many near it in that order.
_WINDOW = 2048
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
    def of(
        cls,
        components: np.ndarray,
        n_solid: int,
        host: int,
        locate: Callable[[], np.ndarray] | None,
    ) -> "Bridges":
        """From each group's component and, if `locate` gives it, its mean row.

        Without positions, strays join the group `host`, and the smallest components join first.
        """
        firsts = np.unique(components, return_index=True)[1]
        strays = firsts[n_solid:]
        if locate is None or len(firsts) == 1:
            chain = np.column_stack([firsts[1:n_solid], firsts[: n_solid - 1]])[::-1]
            return cls(np.column_stack([strays, np.full(len(strays), host)]), chain, [])
        means, solid = locate(), np.flatnonzero(components < n_solid)
        means -= np.median(means[solid], axis=0)
        hosts = solid[kmeans.nearest(means[strays], means[solid])]
        if len(solid) > _WINDOW:
            solid = np.sort(firsts[:n_solid])
        # Windows overlap, so that together their trees join everything.
        starts = range(0, max(len(solid) - 1, 1), _WINDOW - 1)
        trees = [_spanning_tree(solid[at : at + _WINDOW], means, components) for at in starts]
        pairs = np.concatenate(trees)
        lengths = np.linalg.norm(means[pairs[:, 0]] - means[pairs[:, 1]], axis=1)
        order = np.argsort(lengths, kind="stable")
        gaps = n_solid - 1 - np.flatnonzero(lengths[order][1:] > 3 * lengths[order][:-1])
        return cls(np.column_stack([strays, hosts]), pairs[order], gaps.tolist())


def _spanning_tree(groups: np.ndarray, means: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Prim's algorithm, taking a whole component at a time."""
    points, owners = means[groups], components[groups]
    norms = np.einsum("ij,ij->i", points, points)
    squares = norms[:, None] + norms - 2 * points @ points.T
    nearest, sources = np.full(len(groups), np.inf), np.zeros(len(groups), int)
    is_left, newest = np.ones(len(groups), bool), 0
    pairs: list[tuple[int, int]] = []
    while True:
        members = np.flatnonzero(owners == owners[newest])
        is_left[members] = False
        if not is_left.any():
            return groups[np.array(pairs, np.int64).reshape(-1, 2)]
        closest = squares[members].min(axis=0)
        sources = np.where(closest < nearest, members[squares[members].argmin(axis=0)], sources)
        nearest = np.minimum(nearest, closest)
        newest = int(np.where(is_left, nearest, np.inf).argmin())
        pairs.append((sources[newest], newest))
