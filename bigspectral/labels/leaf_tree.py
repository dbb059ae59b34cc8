"""Builds the tree over the leaves: their merges within the clusters, and then between them."""

from dataclasses import dataclass

import numpy as np

from bigspectral.labels.border_linkage import merge_groups
from bigspectral.labels.bridges import Bridges
from bigspectral.labels.chance import Chance
from bigspectral.labels.count import weigh
from bigspectral.labels.leaves import Leaves
from bigspectral.numerics.groups import find_root
from bigspectral.numerics.kernels import njit


@dataclass(frozen=True)
class Tree:
    """A linkage matrix in SciPy's format, and the scores of some of its counts."""

    linkage: np.ndarray
    scores: dict[int, float]


def build_tree(leaves: Leaves, bridges: Bridges, is_joined: np.ndarray, chance: Chance) -> Tree:
    """Join all the leaves. The strays in `is_joined` are clusters only at the finest counts."""
    groups, clusters, n = leaves.graph, leaves.clusters, len(leaves.clusters)
    strays, solids = leaves.of_groups[bridges.strays], leaves.of_groups[bridges.solids]
    merges = merge_groups(groups, chance, clusters)
    components = merges.labels(0)
    is_first = np.isin(components, components[strays[is_joined, 0]])
    pairs = merges.pairs()
    within, across = np.split(pairs, [len(pairs) - merges.n_across])
    # Only a rounding of the embedding leaves a cluster in several parts for the stars to join.
    joins = [_stars(components)[is_first], strays[is_joined], within, _stars(clusters), strays]
    linkage, counts = _join(np.concatenate([*joins, across, solids]), n)

    starts = np.cumsum([len(part) for part in joins])
    counts = np.r_[counts[starts[1] : starts[2]], counts[starts[4] :][: len(across)]][::-1]
    masses = np.delete(np.bincount(components, groups.graph.masses), components[strays[:, 0]])
    scores = weigh(merges, masses, chance).scores
    return Tree(
        linkage, {k: s for k, s in zip(counts.tolist(), scores.tolist(), strict=False) if k}
    )


def _stars(labels: np.ndarray) -> np.ndarray:
    """Pairs that join each leaf to the first with its label."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(labels)), firsts[places]])


@njit(nogil=True, cache=True)
def _join_in_turn(
    pairs: np.ndarray, parents: np.ndarray, linkage: np.ndarray, counts: np.ndarray
) -> None:
    n = made = len(linkage) + 1
    for pair in range(len(pairs)):
        first, second = find_root(parents, pairs[pair, 0]), find_root(parents, pairs[pair, 1])
        if first != second:
            for side, child in enumerate((min(first, second), max(first, second))):
                parents[child], linkage[made - n, side] = made, child
                linkage[made - n, 3] += 1 if child < n else linkage[child - n, 3]
            counts[pair], made = 2 * n - made, made + 1


def _join(pairs: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The tree that joins the pairs in turn, whose height at k clusters is log(n / k).

    Also, per pair, the clusters that there were before it; 0 if it was joined already.
    """
    linkage, counts = np.zeros((n - 1, 4)), np.zeros(len(pairs), np.int64)
    _join_in_turn(pairs.astype(np.int32), np.arange(2 * n, dtype=np.int32), linkage, counts)
    linkage[:, 2] = np.log(n / np.arange(n - 1, 0, -1))
    return linkage, counts


def linkage_of(pairs: np.ndarray, n: int) -> np.ndarray:
    """The linkage matrix that joins these pairs of n leaves in turn."""
    return _join(pairs, n)[0]
